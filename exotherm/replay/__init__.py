"""`exotherm replay`: the supervisor on a log."""
