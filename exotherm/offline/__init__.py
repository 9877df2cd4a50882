"""Runs with no server and no clock, as fast as possible."""
