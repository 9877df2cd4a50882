"""Policies by name."""

from supervisor.policy import Policy
from twin.errors import choose
from twin.simulation import Simulation

POLICIES = ("none",)


def make_policy(name: str, simulation: Simulation) -> Policy | None:
    choose(name, POLICIES, "policy")
    return None
