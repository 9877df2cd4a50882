"""A -> B, first order, in a jacketed stirred tank. Time is in minutes.

dCA/dt = q/V·(CAf − CA) − k·CA                                     k = k0·exp(−E/R / T)
dT/dt  = q/V·(Tf − T) + (−ΔH)/(ρCp)·k·CA − UA/(V·ρCp)·(T − Tj)
dTj/dt = qc/Vj·(Tc − Tj) + UA/(Vj·ρcCpc)·(T − Tj)
"""

from typing import NamedTuple

from twin.compiled import inlined
from twin.config.plant import MAX_RATE_CONSTANT_PER_MIN, Plant


class Vessel:
    reactant: float  # CA, mol/L
    product: float  # CB, mol/L
    temperature: float  # T, K
    jacket_temperature: float  # Tj, K
    produced: float  # B that has left, mol
    peak: float  # highest T at any solver step, K


class Conditions(NamedTuple):
    """What the vessel is given, held over one step."""

    feed_flow: float
    coolant_flow: float
    feed_concentration: float
    feed_temperature: float
    coolant_temperature: float
    pre_exponential: float
    heat_transfer: float


def design_conditions(plant: Plant, feed_flow: float, coolant_flow: float) -> Conditions:
    reactor = plant.reactor
    return Conditions(
        float(feed_flow),
        float(coolant_flow),
        reactor.feed_concentration_mol_l,
        reactor.feed_temperature_k,
        plant.jacket.coolant_temperature_k,
        reactor.pre_exponential_per_min,
        reactor.heat_transfer_j_min_k,
    )


@inlined
def rate_constant(temperature: float, pre_exponential: float, activation_temperature: float) -> float:
    """Arrhenius, per minute. exp(x) is (e^(x/512))^512 by a series, which vectorises where a call does not."""
    x = activation_temperature * (-1 / 512) / temperature
    x2 = x * x
    power = (1 + x) + x2 * ((1 / 2 + x * (1 / 6)) + x2 * ((1 / 24 + x * (1 / 120)) + x2 * (1 / 720 + x * (1 / 5040))))
    for _ in range(9):
        power *= power
    return min(pre_exponential * power, MAX_RATE_CONSTANT_PER_MIN)


@inlined
def derivatives(CA: float, T: float, Tj: float, given: Conditions, plant: Plant) -> tuple[float, float, float]:
    """dCA/dt, dT/dt and dTj/dt."""
    q, qc, CAf, Tf, Tc, k0, UA = given
    V, rho_Cp, minus_dH = plant.reactor.volume_l, plant.reactor.heat_capacity_j_l_k, plant.reactor.reaction_heat_j_mol
    Vj, rho_Cp_c = plant.jacket.volume_l, plant.jacket.heat_capacity_j_l_k
    k = rate_constant(T, k0, plant.reactor.activation_temperature_k)
    return (
        q / V * (CAf - CA) - k * CA,
        q / V * (Tf - T) + minus_dH / rho_Cp * (k * CA) - UA / (V * rho_Cp) * (T - Tj),
        qc / Vj * (Tc - Tj) + UA / (Vj * rho_Cp_c) * (T - Tj),
    )


@inlined
def runge_kutta(
    CA: float, T: float, Tj: float, given: Conditions, plant: Plant, h: float
) -> tuple[float, float, float]:
    a = derivatives(CA, T, Tj, given, plant)
    b = derivatives(CA + h / 2 * a[0], T + h / 2 * a[1], Tj + h / 2 * a[2], given, plant)
    c = derivatives(CA + h / 2 * b[0], T + h / 2 * b[1], Tj + h / 2 * b[2], given, plant)
    d = derivatives(CA + h * c[0], T + h * c[1], Tj + h * c[2], given, plant)
    return (
        CA + h / 6 * (a[0] + 2 * (b[0] + c[0]) + d[0]),
        T + h / 6 * (a[1] + 2 * (b[1] + c[1]) + d[1]),
        Tj + h / 6 * (a[2] + 2 * (b[2] + c[2]) + d[2]),
    )


@inlined
def _step(vessel: Vessel, given: Conditions, plant: Plant, h: float) -> None:
    CA, T, Tj = runge_kutta(vessel.reactant, vessel.temperature, vessel.jacket_temperature, given, plant, h)
    # The reaction conserves A + B, so the total only washes through and B needs no second rate law.
    washed = given.feed_flow / plant.reactor.volume_l * h
    total = vessel.reactant + vessel.product
    total += (given.feed_concentration - total) * washed / (1 + washed / 2)
    vessel.produced += given.feed_flow * h * (vessel.product + total - CA) / 2
    vessel.reactant, vessel.product, vessel.temperature, vessel.jacket_temperature = CA, total - CA, T, Tj
    vessel.peak = max(vessel.peak, T)


@inlined
def integrate(vessel: Vessel, given: Conditions, plant: Plant, minutes: float, follow_runaway: bool) -> None:
    """Advance the vessel. A runaway is stiff: one fixed step would understate its peak and then diverge.

    Rollouts end at the trip limit, short of the stiff region, and do without the sub-steps.
    """
    if not follow_runaway:
        _step(vessel, given, plant, minutes)
        return
    reactor = plant.reactor
    remaining = minutes
    while remaining > 0:
        T = vessel.temperature
        k = rate_constant(T, given.pre_exponential, reactor.activation_temperature_k)
        heating = reactor.reaction_heat_j_mol / reactor.heat_capacity_j_l_k * k * abs(vessel.reactant)
        self_acceleration = heating * reactor.activation_temperature_k / (T * T)
        longest = 1 / (k + 10 * self_acceleration)
        h = longest if longest < remaining else remaining
        _step(vessel, given, plant, h)
        remaining -= h
