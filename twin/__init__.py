"""The plant, its PLC and its OPC UA server."""
