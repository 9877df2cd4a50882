"""A plant file becomes a checked description and its tag table. Nothing here loads numerics."""
