"""Unit types, valves, instruments and control blocks. Each equation of a plant is written here once."""
