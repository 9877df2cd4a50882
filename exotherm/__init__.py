"""What users touch: commands, offline runs and campaigns."""
