"""The supervisor: it perceives from measurements, plans, gates and writes setpoints."""
