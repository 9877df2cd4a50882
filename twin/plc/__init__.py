"""The soft PLC: control blocks, the scan and the rules for writes."""
