"""`exotherm bridge`: copies I/O between the plant and a PLC that is only a server."""
