"""What `exotherm up` does: start the processes, keep them running, show what happens, and stop them."""
