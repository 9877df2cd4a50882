"""The address space: nodes, their live values, and events."""
