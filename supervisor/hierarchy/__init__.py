"""Hierarchical control: a coordinator gives targets to a worker per unit. Both only propose to the gate."""
