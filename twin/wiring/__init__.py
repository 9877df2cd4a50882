"""Which tag is wired to which place in a PLC, and how it is scaled. The bridge and the Modbus server share it."""
