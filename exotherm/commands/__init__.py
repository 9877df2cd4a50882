"""Every click command defined in a module here or below joins `exotherm`. Heavy imports go inside the command."""
