"""Commands for a running plant, and for its history."""
