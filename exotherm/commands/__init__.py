"""Every click command defined in a module here joins `exotherm`. Heavy imports go inside the command."""
