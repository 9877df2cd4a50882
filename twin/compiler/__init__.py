"""From a plant file to its equations, and from equations to machine code."""
