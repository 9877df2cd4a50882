"""What heats or cools a tank's liquid: a jacket, a coil, its wall, the surroundings and a heater.

jacket    Vj·ρCp·dTj/dt = Σ q·ρCp·(T_supply − Tj) + UA·(T − Tj) + duty
film      1/UA = (1 − s + s·(q/q_design)^−0.8) / UA_design
wall      Cw·dTw/dt = 2·UA·(T − Tw) + 2·UA·(Tj − Tw)
coil      Q = q·ρCp·(1 − exp(−UA/(q·ρCp)))·(T_supply − T)
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from twin.description.entries import Entry, Scope
from twin.description.expressions import Expr, exp, field, most, number
from twin.description.flowsheet import DesignValue, Disturbance, ProcessState
from twin.library.process import WATER_HEAT_CAPACITY, Process, state, state_field


class HeatTransfer:
    def __init__(self, tank: Entry, process: Process, disturbance: Callable[..., Disturbance]) -> None:
        self._tank, self._process, self._name = tank, process, tank.key
        fouling = f"The {'jacket' if tank['jacket'] else 'coil'} is fouling"
        self._fouling = replace(
            disturbance("heat_transfer", "The heat transfer", "%", -100, 200, 25), when_down=fouling
        )
        self._warmer = disturbance("coolant_temperature", "The coolant's temperature", "K", -100, 100, 7)
        self._wall_capacity = process.constants.read(tank["wall"]["heat_capacity"], "J/K", 0, low=0)
        self._rates: dict[str, Expr] = {}
        name, jacket = tank.key, tank["jacket"]
        if jacket["temperature"]:
            process.variable(f"{name}.Tj", "K", lambda: self._supply(jacket["temperature"]))
        elif jacket:
            process.variable(f"{name}.Tj", "K", lambda: state_field(f"{name}.Tj"))
        if self._wall_capacity.constant:
            process.variable(f"{name}.Tw", "K", lambda: state_field(f"{name}.Tw"))
        for utility in (tank["coil"], jacket):
            if utility["supply"]:
                process.variable(f"{name}.supply", "K", lambda entry=utility["supply"]: self._supply(entry))  # type: ignore[misc]

    def _supply(self, entry: Entry) -> Expr:
        return self._process.disturbed(self._process.local_scope(self._name).temperature(entry), self._warmer)

    def _conductance(self, entry: Entry, scope: Scope) -> Expr:
        return self._process.disturbed(scope.read(entry["heat_transfer"], "W/K", low=0), self._fouling)

    def into_liquid(self, scope: Scope, share: Expr) -> Expr:
        """In W. `share` is the part of the design heat transfer that the liquid's level and stirring leave."""
        tank, T, wall = self._tank, state_field(f"{self._name}.T"), state_field(f"{self._name}.Tw")
        heat, has_wall = scope.read(tank["heat_input"], "kW", 0), bool(self._wall_capacity.constant)
        if tank["jacket"]:
            UA, Tj = self._conductance(tank["jacket"], scope) * share / self._film(scope), scope["Tj"].expr
            from_jacket = (2 * UA * (Tj - wall)) if has_wall else UA * (Tj - T)
            to_liquid = 2 * UA * (wall - T) if has_wall else from_jacket
            if not tank["jacket"]["temperature"]:
                self._rates["Tj"] = self._jacket_warming(scope, Tj, from_jacket)
        else:
            from_jacket = number(0)
            to_liquid = scope.read(tank["wall"]["heat_transfer"], "W/K", low=0) * (wall - T) if has_wall else number(0)
        if has_wall:
            self._rates["Tw"] = (from_jacket - to_liquid) / self._wall_capacity
        if coil := tank["coil"]:
            carried = most(self._process.flow(coil, scope) * _heat_capacity(coil, scope), 1e-12)
            effectiveness = 1 - exp(-self._conductance(coil, scope) * share / carried)
            heat += carried * effectiveness * (self._supply(coil["supply"]) - T)
        if loss := tank["heat_loss"]:
            heat += scope.read(loss["heat_transfer"], "W/K", low=0) * (scope.temperature(loss["ambient"]) - T)
        return heat + to_liquid

    def _film(self, scope: Scope) -> Expr:
        """The resistance, against that at the design flow."""
        jacket = self._tank["jacket"]
        share = self._process.constants.read(jacket["film_share"], "", 0, low=0, high=1)
        if not share.constant:
            return number(1)
        flow = self._process.flow(jacket, scope)
        if jacket["design_flow"]:
            design = self._process.constants.read(jacket["design_flow"], "L/min", positive=True)
        else:
            design = field(f"design.{self._name}.jacket_flow")
            volume = self._process.constants.read(jacket["volume"], "L", positive=True).constant
            self._process.design_values.append(DesignValue(design.name, volume / 60, design - flow))
        return 1 - share + share * most(flow / design, 1e-4) ** -0.8

    def _jacket_warming(self, scope: Scope, Tj: Expr, given_up: Expr) -> Expr:
        jacket = self._tank["jacket"]
        volume = self._process.constants.read(jacket["volume"], "L", positive=True)
        if not (jacket["supply"] or jacket["duty"]):
            raise jacket.error("needs a supply with its valve or flow, a duty, or a temperature.")
        warming = (scope.read(jacket["duty"], "kW", 0) - given_up) / (volume * _heat_capacity(jacket, scope))
        if jacket["supply"] or jacket["valve"] or jacket["flow"]:
            warming += self._process.flow(jacket, scope) / volume * (self._supply(jacket["supply"]) - Tj)
        if heating := jacket["heating"]:
            warming += self._process.flow(heating, scope) / volume * (scope.temperature(heating["supply"]) - Tj)
        return warming

    def states(self, liquid_k: float) -> Iterator[ProcessState]:
        jacket_k = self._process.constants.temperature(self._tank["initial"]["jacket_temperature"], liquid_k).constant
        for item, rate in self._rates.items():
            yield state(f"{self._name}.{item}", rate, jacket_k if item == "Tj" else liquid_k, 100.0, "K")


def _heat_capacity(utility: Entry, scope: Scope) -> Expr:
    return scope.read(utility["heat_capacity"], "J/(L*K)", WATER_HEAT_CAPACITY, low=1e2, high=1e8)
