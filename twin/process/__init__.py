"""The physics, the instruments and their faults."""
