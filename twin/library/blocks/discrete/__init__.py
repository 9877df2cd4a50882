"""The discrete side of a scan: on/off equipment, safety transmitters, the latches of the matrix, and sequences."""
