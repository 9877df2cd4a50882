"""Modbus TCP, for PLCs with no OPC UA client."""
