"""Reads a plant file's discrete equipment, safety transmitters and sequences, and declares their tags."""
