"""Seeded random plant files: a row of tanks of every kind, fed through a custom unit, with a recycle.

`Tank.rates` has their equations a second time, in moles where the library has concentrations and pressures.
"""

import math
import random

import numpy as np
import pytest

from tests.simulated import simulate
from tests.twin.library.plant_files import assert_balances_close, balances, free_plant, radau, true

SPECIES = "ABCD"
MASS, ENTHALPY = np.array([1, 2, 3, 3]), np.array([0, -5e3, -45e3, -60e3])  # kg/mol and J/mol
REACTIONS = {  # the coefficients, and the rate law for the file and for the test
    "A + B -> C": ([-1, -1, 1, 0], "A * B / 1 mol/L", lambda c: c[0] * c[1] / 1000),
    "2 A <=> B": ([-2, 1, 0, 0], "(A^2 / 1 mol/L - B / 4)", lambda c: c[0] ** 2 / 1000 - c[1] / 4),
    "C -> D + 0.01 gas": ([0, 0, -1, 1], "C / (1 + C / 2 mol/L)", lambda c: c[2] / (1 + c[2] / 2000)),
    "3 A -> D": ([-3, 0, 0, 1], "A * sqrt(B / 1 mol/L)", lambda c: c[0] * math.sqrt(c[1] / 1000)),
}
CP, WATER, R, ATM, LATENT, MOLAR_VOLUME = 3e6, 4.18e6, 8.314462618, 101_325, 35e3, 18e-6
FRESH, SECONDS = 1e-3, 300


class Tank:
    def __init__(self, name, draw):
        def maybe(low, high):
            return draw.choice([0, draw.uniform(low, high)])

        self.name, self.capacity = name, draw.uniform(0.5, 2)
        self.outlet = draw.choice(["overflow", "overflow", "none", "pump"])
        self.volume = self.capacity * (draw.choice([1, 0.9]) if self.outlet == "overflow" else draw.uniform(0.5, 0.95))
        self.pump, self.T, self.start = draw.uniform(0.5, 1.2) * FRESH, draw.uniform(300, 330), [500, 800, 100, 0]
        self.reactions = {equation: draw.uniform(1e-3, 4e-3) for equation in draw.sample(list(REACTIONS), 2)}
        self.jacket, self.UA = draw.choice([None, "held", "cooled", "both"]), draw.uniform(2e3, 6e3)
        self.film = maybe(0.2, 0.8) if self.jacket in ("cooled", "both") else 0
        self.wall, self.coil, self.loss = maybe(1e5, 5e5), maybe(500, 3000), maybe(50, 300)
        self.heater, self.speed, self.headspace = maybe(1e3, 5e4), maybe(0.2, 1), maybe(0.2, 1)
        self.boils = bool(self.headspace) and draw.random() < 0.6
        self.has_level = self.outlet != "overflow" or self.volume < self.capacity or self.boils

    def file(self, feeds):
        initial = {"temperature": f"{self.T - 273.15} °C"} | {
            name: f"{value} mol/m3" for name, value in zip(SPECIES, self.start, strict=True)
        }
        jacket = {"heat_transfer": f"{self.UA} W/K", "volume": "100 L", "flow": "3.6 m3/h", "supply": "290 K"}
        jacket |= {"film_share": self.film, "design_flow": "120 L/min"}
        vapour = {"boiling_point": "360 K", "latent_heat": f"{LATENT} J/mol"} if self.boils else None
        return {
            "type": "stirred_tank",
            "volume": f"{self.capacity} m3",
            "heat_capacity": "3 kJ/(L*K)",
            "species": list(SPECIES),
            "outlet": f"{self.pump * 3600} m3/h" if self.outlet == "pump" else self.outlet,
            "initial": initial | ({"volume": f"{self.volume} m3"} if self.has_level else {}),
            "feeds": feeds,
            "reactions": [
                {
                    "equation": equation,
                    "rate": f"{k} 1/s * exp(15 - 4800 K / T) * {REACTIONS[equation][1]}",
                    "heat": f"{ENTHALPY @ REACTIONS[equation][0]} J/mol",
                }
                for equation, k in self.reactions.items()
            ],
            "jacket": {
                "held": {"heat_transfer": f"{self.UA} W/K", "temperature": "295 K"},
                "cooled": jacket,
                "both": jacket | {"heating": {"flow": "0.5 L/s", "supply": "90 degC"}, "duty": "-4 kW"},
            }.get(self.jacket),
            "wall": {"heat_capacity": f"{self.wall} J/K", "heat_transfer": "1 kW/K"} if self.wall else None,
            "coil": {"heat_transfer": f"{self.coil} W/K", "flow": "30 L/min", "supply": "285 K"} if self.coil else None,
            "heat_loss": {"heat_transfer": f"{self.loss} W/K", "ambient": "68 degF"} if self.loss else None,
            "heat_input": f"{self.heater} W",
            "agitator": {"speed": self.speed, "mixing_time": "30 s"} if self.speed else None,
            "headspace": {"volume": f"{self.headspace} m3", "vapour": vapour, "vent": "0.5 mol/(s*bar) * (P - 1 atm)"}
            if self.headspace
            else None,
        }

    def vapour_pressure(self, T):
        return ATM * math.exp(LATENT / R * (1 / 360 - 1 / T)) if self.boils else 0

    def gas_volume(self, V):
        return self.headspace + self.capacity - V

    def pressure(self, x):
        return x[4] * R * x[1] / self.gas_volume(x[0]) + self.vapour_pressure(x[1])

    def initial(self):
        """Volume, three temperatures, moles of gas, and moles of each species when mixed in and when not."""
        gas = (ATM - self.vapour_pressure(self.T)) * self.gas_volume(self.volume) / (R * self.T)
        return [self.volume, self.T, self.T, self.T, gas, *np.multiply(self.start, self.volume), 0, 0, 0, 0]

    def rates(self, x, feeds, recycled):
        """Also the stream that goes on. Each stream is a flow, a temperature and concentrations."""
        (V, T, Tj, Tw), moles, layer = x[:4], x[5:9], x[9:]
        fill, inflow, spilled = V / self.capacity, sum(feed[0] for feed in feeds), 0
        if self.outlet == "overflow":
            outflow = inflow * np.clip(100 * fill - 99, 0, 2)
        else:
            outflow, spilled = self.pump * (self.outlet == "pump"), inflow * np.clip(100 * fill - 100, 0, 2)
        outflow = max(outflow, recycled)
        extents = {e: V * k * math.exp(15 - 4800 / T) * REACTIONS[e][2](moles / V) for e, k in self.reactions.items()}
        made = sum(extent * np.array(REACTIONS[equation][0]) for equation, extent in extents.items())
        fed, washing = sum(flow * np.array(c) for flow, _, c in feeds), (outflow + spilled) / V
        mixed_in = layer * (self.speed / 30 + 1 / 36_000) if self.speed else fed

        share = fill * (0.3 + 0.7 * self.speed if self.speed else 1)
        UA = self.UA * share / (1 - self.film + self.film * 0.5**-0.8) if self.jacket else 0
        outside = 295 if self.jacket == "held" else Tj
        from_jacket = 2 * UA * (outside - Tw) if self.wall else UA * (outside - T)
        to_liquid = (2 * UA or 1000) * (Tw - T) if self.wall else from_jacket
        supplied = 1e-3 * WATER * (290 - Tj) + (self.jacket == "both") * (5e-4 * WATER * (363.15 - Tj) - 4000)
        heat = to_liquid + self.heater + self.loss * (293.15 - T) - ENTHALPY @ made
        heat += 5e-4 * WATER * (1 - math.exp(-self.coil * share / (5e-4 * WATER))) * (285 - T)
        heat += sum(flow * CP * (temperature - T) for flow, temperature, _ in feeds)

        vented = 0.5e-5 * (self.pressure(x) - ATM) if self.headspace else 0
        boiled = max(vented, 0) * self.vapour_pressure(T) / self.pressure(x) if self.boils else 0
        return [
            inflow - outflow - spilled - boiled * MOLAR_VOLUME,
            (heat - boiled * LATENT) / (CP * V),
            (supplied - from_jacket) / (0.1 * WATER),
            (from_jacket - to_liquid) / self.wall if self.wall else 0,
            0.01 * extents.get("C -> D + 0.01 gas", 0) - (vented - boiled),
            *(mixed_in - washing * moles + made),
            *(fed - mixed_in - washing * layer),
        ], (outflow - recycled, T, (moles + layer) / V)

    def held(self, weights):
        return " + ".join(f"{weight} * {self.name}.amount.{name}" for name, weight in weights.items())

    def carried(self, flow, weights):
        layers = ["", "unmixed."] if self.speed else [""]
        terms = (f"{weight} * {self.name}.{layer}{name}" for name, weight in weights.items() for layer in layers)
        return f"({flow}) * ({' + '.join(terms)})"


def random_plant(seed, folder):
    draw = random.Random(seed)
    tanks = [Tank(f"R{number + 1}", draw) for number in range(draw.randint(1, 3))]
    recycle = draw.choice([0, 0.4 * FRESH])
    units = {}
    for tank, source in zip(tanks, ["H1", *(tank.name for tank in tanks)], strict=False):
        units[tank.name] = tank.file({"main": {"from": source}})
    if recycle:
        units["R1"]["feeds"]["recycle"] = {"from": tanks[-1].name, "flow": f"{recycle} m3/s"}
    units["H1"] = {
        "type": "equations",
        "states": {"T": {"initial": "300 K", "rate": "(320 K - T) / 1 min"}},
        "variables": {"outflow": "60 L/min", "A": "2 mol/L", "B": "1.5 mol/L"},
    }

    masses = {name: f"{mass} kg/mol" for name, mass in zip(SPECIES, MASS, strict=True)}
    enthalpies = {name: f"{heat} J/mol" for name, heat in zip(SPECIES, ENTHALPY, strict=True)}
    exits = {tank: f"{tank.name}.spilled" + f" + {tank.name}.outflow" * (tank is tanks[-1]) for tank in tanks}
    mass_in, energy_in, energy = "300 kg/min", "H1.outflow * (3 kJ/(L*K) * H1.T - 7500 J/L)", "0 J"
    for tank, flow in exits.items():
        name = tank.name
        mass_in += f" - {tank.carried(flow, masses)}"
        energy += f" + 3 kJ/(L*K) * {name}.volume * {name}.T + {tank.held(enthalpies)}"
        energy_in += f" - {tank.carried(flow, enthalpies)} - ({flow}) * 3 kJ/(L*K) * {name}.T - {name}.cooling"
        if tank.boils:
            boiled = f"max({name}.vented, 0) * {name}.vapour_pressure / {name}.P"
            energy_in += f" - {boiled} * ({LATENT} J/mol + 18 ml/mol * 3 kJ/(L*K) * {name}.T)"
    mass = " + ".join(tank.held(masses) for tank in tanks)
    calculations = balances(Mass=(mass, mass_in, "kg"), Energy=(energy, energy_in, "MJ"))
    return tanks, recycle, free_plant(folder, units, calculations=calculations, scan="0.5 s")


@pytest.mark.parametrize("seed", range(12))
def test_a_random_plant_closes_its_balances_and_agrees_with_radau(seed, tmp_path):
    tanks, recycle, plant = random_plant(seed, tmp_path)

    def rates(heater_k, *states):
        states, found = np.reshape(states, (len(tanks), -1)), [(320 - heater_k) / 60]
        last = states[-1]
        feeds = [(FRESH, heater_k, [2000, 1500, 0, 0]), (recycle, last[1], (last[5:9] + last[9:]) / last[0])]
        for tank, x in zip(tanks, states, strict=True):
            own, onward = tank.rates(x, feeds, recycle * (tank is tanks[-1]))
            found, feeds = found + own, [onward]
        return found

    simulation = simulate(plant=plant)
    assert_balances_close(simulation, SECONDS, "Mass", "Energy")
    expected = radau(rates, [300, *(x for tank in tanks for x in tank.initial())], SECONDS)
    for tank, x in zip(tanks, expected[1:].reshape(len(tanks), -1), strict=True):
        wanted = {"volume": x[0], "T": x[1]} | dict(zip(SPECIES, x[5:9] / x[0], strict=True))
        wanted |= {"Tj": x[2]} if tank.jacket in ("cooled", "both") else {}
        wanted |= {"Tw": x[3]} if tank.wall else {}
        wanted |= {"P": tank.pressure(x)} if tank.headspace else {}
        found = dict(zip(wanted, true(simulation, *(f"{tank.name}.{item}" for item in wanted)), strict=True))
        assert found == pytest.approx(wanted, rel=2e-6, abs=1e-6), tank.name
