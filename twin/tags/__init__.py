"""The tag table: every name that a client can use, and who may use it. Loads no numerics."""
