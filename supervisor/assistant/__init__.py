"""What a language model or an outside agent can see of the plant and ask of it."""
