"""The keys that a plant file may have."""
