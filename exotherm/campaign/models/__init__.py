"""A language model under evaluation, as a proposer of setpoints and as a diagnoser."""
