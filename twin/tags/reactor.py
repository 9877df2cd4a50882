"""The reactor's tags, fault targets and movable setpoints."""

from twin.config.plant import Plant
from twin.tags.alarms import Alarm, AlarmKind, Priority, bad_input
from twin.tags.declarations import (
    PROCESS_FAULTS,
    VALVE_FAULTS,
    FaultTarget,
    Kind,
    Mode,
    Movable,
    Tag,
    Unit,
)
from twin.tags.loops import Instrumentation

MODULES = {
    "TIC101": "Reactor temperature",
    "TIC102": "Jacket temperature",
    "FIC101": "Feed flow",
    "FI102": "Coolant flow",
    "TI103": "Coolant supply temperature",
    "AI101": "Concentration of A",
    "R101": "Reactor performance, from measurements",
    "Startup": "Start-up sequence",
}
_REACTOR = Instrumentation("reactor", MODULES)


def reactor_unit(plant: Plant) -> Unit:
    limits, control = plant.supervisor_limits, plant.control
    movables = (
        Movable("TIC101.SP", limits.temperature_low_k, limits.temperature_high_k),
        Movable("FIC101.SP", limits.feed_low_l_min, limits.feed_high_l_min),
    )
    instruments = _instruments(plant)
    tags = (
        *instruments,
        *_REACTOR.loop("TIC101", control.tic101, "K", "jacket temperature setpoint", "K", movable=True),
        *_REACTOR.loop("TIC102", control.tic102, "K", "coolant valve command", "%", slave=True),
        *_REACTOR.loop("FIC101", control.fic101, "L/min", "feed valve command", "%", movable=True),
        *_performance(plant),
        Tag("Startup.Active", "The start-up sequence is raising the setpoints", "reactor.starting", Kind.FLAG),
    )
    targets, alarms = _fault_targets(instruments), _alarms(plant, instruments)
    return Unit("Reactor", "Jacketed stirred tank, A to B", MODULES, tags, targets, movables, alarms)


def _temperature_range(plant: Plant) -> tuple[float, float]:
    return plant.jacket.coolant_temperature_k - 20, plant.trip.temperature_k + 110


def _instruments(plant: Plant) -> tuple[Tag, ...]:
    instrument = _REACTOR.instrument
    coldest, hottest = _temperature_range(plant)
    return (
        instrument("TIC101", "K", coldest, hottest),
        instrument("TIC102", "K", coldest, coldest + 100),
        instrument("FIC101", "L/min", 0, plant.valves.feed_max_l_min),
        instrument("FI102", "L/min", 0, plant.valves.coolant_max_l_min),
        instrument("TI103", "K", coldest, coldest + 50),
        instrument("AI101", "mol/L", 0, 1.5 * plant.reactor.feed_concentration_mol_l),
    )


def _performance(plant: Plant) -> list[Tag]:
    truth = _REACTOR.truth
    richest = 1.5 * plant.reactor.feed_concentration_mol_l
    most = richest * plant.valves.feed_max_l_min
    coldest, hottest = _temperature_range(plant)
    margins = (plant.trip.temperature_k - hottest, plant.trip.temperature_k - coldest)
    return [
        Tag(
            "R101.Production",
            "B leaving the reactor, from the feed flow, the analyser and the design feed concentration",
            "reactor.measured_production",
            unit="mol/min",
            high=most,
            bad_field="reactor.measured_production_bad",
        ),
        Tag(
            "R101.Margin",
            "Measured distance below the trip temperature",
            "reactor.measured_margin",
            unit="K",
            low=margins[0],
            high=margins[1],
            bad_field="reactor.sensors.tic101.failed",
        ),
        truth("T", "True reactor temperature", "vessel.temperature", "K", coldest, hottest),
        truth("Tj", "True jacket temperature", "vessel.jacket_temperature", "K", coldest, hottest),
        truth("CA", "True concentration of A", "vessel.reactant", "mol/L", 0, richest),
        truth("Production", "True flow of B leaving the reactor", "production", "mol/min", 0, most),
        truth("Produced", "B that has left the reactor in this run", "vessel.produced", "mol", 0, 1e9),
        truth("Margin", "True distance below the trip temperature", "margin", "K", *margins),
        truth("Peak", "Highest true reactor temperature in this run", "vessel.peak", "K", coldest, hottest),
    ]


def _fault_targets(instruments: tuple[Tag, ...]) -> tuple[FaultTarget, ...]:
    def process(name: str, unit: str, low: float, high: float) -> FaultTarget:
        return FaultTarget(name, PROCESS_FAULTS, f"reactor.disturbances.{name}", unit, (low, high))

    return (
        *map(_REACTOR.sensor_faults, instruments),
        FaultTarget("coolant_valve", VALVE_FAULTS, "reactor.coolant_valve"),
        FaultTarget("feed_valve", VALVE_FAULTS, "reactor.feed_valve"),
        process("heat_transfer", "%", -100, 200),
        process("catalyst_activity", "%", -100, 500),
        process("feed_concentration", "%", -100, 200),
        process("feed_temperature", "K", -100, 100),
        process("coolant_temperature", "K", -100, 100),
    )


def _alarms(plant: Plant, instruments: tuple[Tag, ...]) -> tuple[Alarm, ...]:
    trip_k, design_k = plant.trip.temperature_k, plant.design_point.temperature_k
    margin_k = trip_k - design_k
    feed_band = plant.valves.feed_max_l_min / 30
    tripped = (("SIS.Tripped", 1),)
    not_producing = (*tripped, ("Startup.Active", 1), ("FIC101.OP", 0))

    def wide_open(loop: str, message: str, priority: Priority) -> Alarm:
        return Alarm(
            f"{loop}.SAT",
            AlarmKind.SATURATION,
            f"{loop}.OP",
            message,
            priority,
            high=99,
            deadband=5,
            on_delay_s=20,
            suppressed_by=(*tripped, (f"{loop}.MODE", Mode.MAN)),
        )

    return (
        Alarm(
            "TIC101.HIHI",
            AlarmKind.HIGH_HIGH,
            "TIC101.PV",
            "The reactor is about to trip on temperature. Cut the feed.",
            Priority.URGENT,
            high=trip_k - 0.3 * margin_k,
            deadband=0.5,
        ),
        Alarm(
            "TIC101.HI",
            AlarmKind.HIGH,
            "TIC101.PV",
            "The reactor temperature is high. Lower the feed and the temperature setpoint.",
            Priority.HIGH,
            high=trip_k - 0.6 * margin_k,
            deadband=0.5,
            on_delay_s=1,
        ),
        Alarm(
            "TIC101.LO",
            AlarmKind.LOW,
            "TIC101.PV",
            "The reactor is cold and unreacted feed is building up. Cut the feed before heating it.",
            Priority.MEDIUM,
            low=min(plant.supervisor_limits.temperature_low_k, design_k) - 5,
            deadband=1,
            on_delay_s=15,
            suppressed_by=not_producing,
        ),
        # The hot side only: nothing but the reaction heats, so every feed cut leaves the reactor below its setpoint.
        Alarm(
            "TIC101.DEV",
            AlarmKind.DEVIATION,
            "TIC101.PV",
            "The reactor is hotter than its setpoint. Check the cooling and lower the feed.",
            Priority.HIGH,
            high=2.5,
            reference="TIC101.WSP",
            deadband=0.5,
            on_delay_s=2,
            suppressed_by=(*tripped, ("Startup.Active", 1), ("TIC101.MODE", Mode.MAN)),
        ),
        Alarm(
            "FIC101.DEV",
            AlarmKind.DEVIATION,
            "FIC101.PV",
            "The feed flow is off its setpoint. Check the feed valve.",
            Priority.MEDIUM,
            low=-feed_band,
            high=feed_band,
            reference="FIC101.WSP",
            deadband=feed_band / 4,
            on_delay_s=15,
            suppressed_by=(*tripped, ("FIC101.MODE", Mode.MAN)),
        ),
        Alarm(
            "TI103.HI",
            AlarmKind.HIGH,
            "TI103.PV",
            "The coolant supply is warm. Lower the feed.",
            Priority.MEDIUM,
            high=plant.jacket.coolant_temperature_k + 3,
            deadband=0.5,
            on_delay_s=5,
        ),
        wide_open("TIC102", "The coolant valve is wide open: no cooling is in reserve. Lower the feed.", Priority.HIGH),
        wide_open("FIC101", "The feed valve is wide open. Check the supply or lower the setpoint.", Priority.LOW),
        *(
            bad_input(tag.name, tag.description, Priority.HIGH if "IC" in tag.module else Priority.LOW)
            for tag in instruments
        ),
    )
