"""Estimates a plant's parameters from its logs."""
