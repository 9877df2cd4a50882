"""The wire formats of the servers that host language models."""
