"""The steady state at a given reactor temperature, in closed form."""

import math
from dataclasses import dataclass

from twin.config.plant import Plant
from twin.process.reactor import Conditions


@dataclass(frozen=True)
class OperatingPoint:
    reactant: float
    temperature: float
    jacket_temperature: float
    feed_flow: float
    coolant_flow: float


def at_temperature(plant: Plant, temperature: float, given: Conditions) -> OperatingPoint:
    """Each balance solved in turn for CA, Tj and the coolant flow, which is infinite where none would do."""
    q, _, CAf, Tf, Tc, k0, UA = given
    reactor, T = plant.reactor, temperature
    k = k0 * math.exp(-reactor.activation_temperature_k / T)
    CA = q * CAf / (q + k * reactor.volume_l)
    duty = q * reactor.heat_capacity_j_l_k * (Tf - T) + reactor.reaction_heat_j_mol * k * CA * reactor.volume_l
    Tj = T - duty / UA
    qc = duty / (plant.jacket.heat_capacity_j_l_k * (Tj - Tc)) if Tj > Tc else math.inf
    return OperatingPoint(CA, T, Tj, q, qc)
