"""The plant, its PLC and its OPC UA server."""

PACKAGES = ("twin", "interlock", "supervisor", "exotherm")  # all of Exotherm's own
