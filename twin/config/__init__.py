"""What users write: settings, plant parameters and scenarios."""
