"""The evaluation of policies on many runs at once."""
