"""Each module turns one section of a plant file into its part of the flowsheet."""
