"""Commands that start the processes, and set up their volumes and certificates."""
