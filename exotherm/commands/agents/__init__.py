"""Commands for language models, outside agents and learned workers."""
