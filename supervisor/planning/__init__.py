"""Rollouts, the gate that judges setpoints by them, and the planner that picks setpoints."""
