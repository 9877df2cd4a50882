"""The supervisor as a process: its link to the twin, its modes and its audit log."""
