"""What the preheater and the column declare."""

from twin.config.plant import Plant, Train
from twin.tags.alarms import Alarm, AlarmKind, Priority, bad_input
from twin.tags.declarations import PROCESS_FAULTS, VALVE_FAULTS, Constraint, FaultTarget, Mode, Movable, Tag, Unit
from twin.tags.loops import Instrumentation

_PREHEATER = Instrumentation(
    "preheater",
    {
        "TIC201": "Preheated feed temperature",
        "FI201": "Column feed flow",
        "TI202": "Cooled bottoms temperature",
        "E201": "Preheater performance, from measurements",
    },
)
_COLUMN = Instrumentation(
    "column",
    {
        "AIC301": "Distillate purity",
        "AIC302": "B in the bottoms",
        "LIC301": "Reflux drum level",
        "LIC302": "Sump level",
        "FI301": "Reflux flow",
        "FI302": "Boil-up",
        "FI303": "Distillate flow",
        "FI304": "Bottoms flow",
        "C301": "Train performance, from measurements",
    },
)
_NOT_PRODUCING = (("SIS.Tripped", 1), ("Startup.Active", 1), ("FIC101.OP", 0))


def train_units(plant: Plant, train: Train) -> list[Unit]:
    return [_preheater(plant, train), _column(train)]


def _preheater(plant: Plant, train: Train) -> Unit:
    unit, loop = _PREHEATER, train.preheater.tic201
    coldest, hottest = plant.jacket.coolant_temperature_k - 20, train.mixture.boiling_a_k + 90
    most_feed = 1.5 * plant.reactor.feed_concentration_mol_l * plant.valves.feed_max_l_min
    most_kw = round(most_feed * train.mixture.heat_capacity_j_mol_k * 100 / 60_000)
    instruments = (
        unit.instrument("TIC201", "K", coldest, hottest),
        unit.instrument("FI201", "mol/min", 0, most_feed),
        unit.instrument("TI202", "K", coldest, hottest),
    )
    tags = (
        *instruments,
        *unit.loop("TIC201", loop, "K", "bypass valve command", "%", movable=True),
        Tag(
            "E201.Recovered",
            "Heat that the feed takes from the bottoms",
            "preheater.measured_recovered_kw",
            unit="kW",
            low=-most_kw,
            high=most_kw,
            bad_field="preheater.measured_recovered_bad",
        ),
        unit.truth("Recovered", "True heat recovered", "recovered_kw", "kW", -most_kw, most_kw),
        unit.truth("Preheated", "True preheated feed temperature", "exchanger.feed_temperature", "K", coldest, hottest),
    )
    targets = (
        *map(unit.sensor_faults, instruments),
        FaultTarget("bypass_valve", VALVE_FAULTS, "preheater.bypass_valve"),
        FaultTarget("preheater_heat_transfer", PROCESS_FAULTS, "preheater.heat_transfer", "%", (-100, 200)),
    )
    alarms = (
        Alarm(
            "TIC201.DEV",
            AlarmKind.DEVIATION,
            "TIC201.PV",
            "The preheated feed is off its setpoint. Check the bypass valve, and the exchanger for fouling.",
            Priority.LOW,
            low=-3,
            high=3,
            reference="TIC201.WSP",
            deadband=0.5,
            on_delay_s=600,
            suppressed_by=(*_NOT_PRODUCING, ("TIC201.MODE", Mode.MAN)),
        ),
        *(bad_input(tag.name, tag.description, Priority.LOW) for tag in instruments),
    )
    movables = (Movable("TIC201.SP", loop.sp_low, loop.sp_high),)
    description = "Counter-current heat recovery"
    return Unit("Preheater", description, dict(unit.modules), tags, targets, movables, alarms)


def _column(train: Train) -> Unit:
    unit, design = _COLUMN, train.column
    instruments = (
        unit.instrument("AIC301", "%", 0, 100),
        unit.instrument("AIC302", "%", 0, 100),
        unit.instrument("LIC301", "%", 0, 100),
        unit.instrument("LIC302", "%", 0, 100),
        unit.instrument("FI301", "mol/min", 0, design.reflux_max_mol_min),
        unit.instrument("FI302", "mol/min", 0, design.boilup_max_mol_min),
        unit.instrument("FI303", "mol/min", 0, design.draw_max_mol_min),
        unit.instrument("FI304", "mol/min", 0, design.draw_max_mol_min),
    )
    tags = (
        *instruments,
        *unit.loop("AIC301", design.aic301, "%", "distillate drawn, against the B that is fed", "%", movable=True),
        *unit.loop("AIC302", design.aic302, "%", "boil-up per mol of feed", "mol/mol", movable=True),
        *unit.loop("LIC301", design.lic301, "%", "reflux valve command", "%"),
        *unit.loop("LIC302", design.lic302, "%", "bottoms valve command", "%"),
        *_performance(train),
    )
    valves = ("reflux_valve", "steam_valve", "distillate_valve", "bottoms_valve")
    targets = (
        *map(unit.sensor_faults, instruments),
        *(FaultTarget(valve, VALVE_FAULTS, f"column.{valve}") for valve in valves),
        FaultTarget("volatility", PROCESS_FAULTS, "column.volatility", "%", (-100, 50)),
    )
    movables = tuple(
        Movable(f"{name}.SP", loop.sp_low, loop.sp_high)
        for name, loop in (("AIC301", design.aic301), ("AIC302", design.aic302))
    )
    constraints = (
        Constraint("AIC301.PV", "the distillate would be off specification", low=design.specification_percent),
        Constraint("FI302.PV", "the reboiler would have no reserve", high=0.95 * design.boilup_max_mol_min),
        Constraint("LIC301.PV", "the drum would run dry or overflow", low=10, high=95),
        Constraint("LIC302.PV", "the sump would run dry or overflow", low=10, high=95),
    )
    alarms = (*_alarms(train), *(bad_input(tag.name, tag.description, Priority.MEDIUM) for tag in instruments))
    description = "Binary distillation, B overhead"
    return Unit("Column", description, dict(unit.modules), tags, targets, movables, alarms, constraints)


def _performance(train: Train) -> list[Tag]:
    def measured(name: str, text: str, field: str, unit: str, high: float, bad: str) -> Tag:
        return Tag(f"C301.{name}", text, f"column.{field}", unit=unit, high=high, bad_field=f"column.{bad}")

    most_kw = round(1.5 * train.column.boilup_max_mol_min * train.mixture.vaporisation_heat_j_mol / 60_000)
    most, truth = train.column.draw_max_mol_min, _COLUMN.truth
    return [
        measured(
            "Energy", "Heat bought: reboiler and trim heater", "measured.heat_kw", "kW", most_kw, "measured_heat_bad"
        ),
        measured("Purity", "B in the distillate", "sensors.aic301.reading", "%", 100, "sensors.aic301.failed"),
        measured("OnSpec", "B in on-spec distillate", "measured.on_spec", "mol/min", most, "measured_on_spec_bad"),
        measured(
            "SpecificEnergy",
            "Heat bought per mol of on-spec B; Bad while none is made",
            "specific_heat",
            "kJ/mol",
            round(3000 * most_kw / most),
            "specific_heat_bad",
        ),
        truth("Energy", "True heat bought", "actual.heat_kw", "kW", 0, most_kw),
        truth("Purity", "True B in the distillate", "sensors.aic301.sensed", "%", 0, 100),
        truth("Bottoms", "True B in the bottoms", "sensors.aic302.sensed", "%", 0, 100),
        truth("OnSpec", "True flow of B in on-spec distillate", "actual.on_spec", "mol/min", 0, most),
        truth("HeatBought", "Heat bought in this run", "heat_bought_mj", "MJ", 0, 1e9),
        truth("OnSpecProduced", "On-spec B made in this run", "on_spec_mol", "mol", 0, 1e9),
    ]


def _alarms(train: Train) -> list[Alarm]:
    def level(loop: str, vessel: str, valves: str) -> list[Alarm]:
        pv, advice = f"{loop}.PV", f"Check the {valves} valves."
        high, low = f"The {vessel} is about to overflow. {advice}", f"The {vessel} is running dry. {advice}"
        return [
            Alarm(f"{loop}.HI", AlarmKind.HIGH, pv, high, Priority.MEDIUM, high=90, deadband=5, on_delay_s=10),
            Alarm(f"{loop}.LO", AlarmKind.LOW, pv, low, Priority.MEDIUM, low=12, deadband=3, on_delay_s=10),
        ]

    return [
        Alarm(
            "AIC301.LO",
            AlarmKind.LOW,
            "AIC301.PV",
            "The distillate is off specification. Draw less of it, or lower the feed.",
            Priority.MEDIUM,
            low=train.column.specification_percent,
            deadband=0.05,
            on_delay_s=90,
            suppressed_by=_NOT_PRODUCING,
        ),
        Alarm(
            "AIC302.DEV",
            AlarmKind.DEVIATION,
            "AIC302.PV",
            "B is being lost in the bottoms. Check the steam, or lower the feed.",
            Priority.LOW,
            high=2,
            reference="AIC302.WSP",
            deadband=0.3,
            on_delay_s=300,
            suppressed_by=(*_NOT_PRODUCING, ("AIC302.MODE", Mode.MAN)),
        ),
        *level("LIC301", "reflux drum", "reflux and distillate"),
        *level("LIC302", "sump", "bottoms and steam"),
    ]
