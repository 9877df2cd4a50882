"""Reads plant data as historians and people save it. `exotherm.logs.reading.read_logs` is the way in."""
