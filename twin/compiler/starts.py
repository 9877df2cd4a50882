"""Works out a plant's named starting states."""

import numpy as np

from twin.compiler.logic.inputs import command, commanded
from twin.description.entries import Entry, Scope
from twin.description.expressions import evaluate
from twin.description.flowsheet import Flowsheet, ProcessState
from twin.errors import UserError
from twin.library.blocks.discrete.witness import TIMES
from twin.library.blocks.pid import closed_mode
from twin.library.blocks.scan import fields
from twin.simulation.steady import Steady
from twin.tags.declarations import Mode
from twin.tags.logic import NOT_YET


def start_entries(file: Entry) -> list[Entry]:
    """With none in the file, a plant starts steady unless one of its tanks is a batch."""
    is_batch = any(
        unit["outlet"].text.lower() == "none" or (unit["type"].text == "stirred_tank" and not unit["feeds"])
        for unit in file["units"]
    )
    return list(file["starts"]) or [Entry({"steady": not is_batch}, file.origin, ("starts", "design"))]


def initial_values(states: tuple[ProcessState, ...], given: dict[str, float]) -> dict[str, float]:
    """Each state's field, from the variables that users know. A tank's volume comes before its contents."""
    values: dict[str, float] = {}
    for state in states:
        values[state.field] = given.get(state.name, state.initial) / evaluate(
            state.variable, values | {state.field: 1.0}
        )
    return values


def start(
    entry: Entry, file: Entry, sheet: Flowsheet, constants: Scope, design: dict[str, float] | None
) -> dict[str, float]:
    """Every field. `design` is None for the design point itself, which decides the design values for all others."""
    states = {state.name: state for state in sheet.states if not state.is_total}
    items = {
        f"{loop.name}.{item}": loop
        for loop in sheet.loops.values()
        for item in ("SP", "OP", "MODE")
        if item == "OP" or not loop.is_hand_station
    }
    devices = commanded(file)
    known, what = [*states, *items, *devices], "state, loop setting or device" if devices else "state or loop setting"
    given = {key.choice(known, what, key.key.removesuffix(".CMD")): key for key in entry if key.key != "steady"}
    wanted = {name: _state_value(key, states[name], constants) for name, key in given.items() if name in states}
    values = dict.fromkeys(fields(sheet), 0.0) | initial_values(sheet.states, wanted)
    values |= {value.field: design[value.field] if design else value.guess for value in sheet.design_values}
    values |= {"noise_scale": 1.0, "outside.enabled": 1.0} | {
        f"{valve.field}.capacity": 1.0 for valve in sheet.valves.values()
    }
    values |= {f"{each.field}.cmd": float(each.initial) for each in sheet.logic.devices.values()}
    values |= {f"device.{name}.cmd": float(command(given[name], devices[name])) for name in given.keys() & devices}
    values |= {f"{each.field}.share": values[f"{each.field}.cmd"] for each in sheet.logic.devices.values()}
    values |= {f"{row.field}.{item}": NOT_YET for row in sheet.logic.rows for item in TIMES if sheet.logic.has_matrix}
    for loop in sheet.loops.values():
        own = {item: given.get(f"{loop.name}.{item}", Entry(None, entry.origin)) for item in ("SP", "OP", "MODE")}
        modes = [mode.name for mode in Mode if mode <= closed_mode(loop)]
        setpoint = (
            0.0
            if loop.is_hand_station
            else constants.shown(own["SP"], sheet.instruments[loop.name].unit, loop.setpoint)
        )
        output = loop.initial_op
        if loop.slave:
            output = evaluate(sheet.instruments[loop.slave].true_value, values)
        settings = {
            "mode": Mode[own["MODE"].choice(modes, "mode")] if own["MODE"] else closed_mode(loop),
            **dict.fromkeys(("sp", "target"), setpoint),
            "op": constants.shown(own["OP"], loop.output_unit, min(max(output, loop.op_low), loop.op_high)),
            **{"kc": loop.gain, "ti": loop.reset_min, "td": loop.derivative_min, "tf": loop.filter_s},
            "tracking": not entry["steady"],
        }
        for item, low, high in (("SP", loop.sp_low, loop.sp_high), ("OP", loop.op_low, loop.op_high)):
            if own[item].text and not low <= settings[item.lower()] <= high:
                raise own[item].error(f"is out of range. Allowed: {low:g} to {high:g}.")
        values |= {f"{loop.field}.{item}": float(value) for item, value in settings.items()}
    with entry.blamed():
        steady = Steady(sheet, tuple(values))
    vector = np.array([*values.values()])
    solved = steady.solve(vector, with_design_values=design is None) if entry["steady"] else steady.at_rest(vector)
    if solved is None:
        failure = _out_of_reach(entry, file, sheet, dict(zip(values, steady.at_rest(steady.furthest), strict=True)))
        # A reactor that has to light off first is found from a hotter guess.
        is_temperature = np.isin([*values], [state.field for state in sheet.states if state.unit == "K"])
        hotter = (steady.solve(vector + warmer * is_temperature, design is None) for warmer in (30, 100, 300))
        if (solved := next((found for found in hotter if found is not None), None)) is None:
            raise failure
    values = dict(zip(values, solved.tolist(), strict=True))
    for state in states.values():
        if not np.isfinite(evaluate(state.rate, values)):
            raise file["units"][state.name.partition(".")[0]].error(
                f"the rate of {state.name} is not finite at the start."
            )
    # The PLC's numbers come out as they would be typed, rather than with the solver's last bits.
    return values | {
        name: float(f"{value:.12g}")
        for name, value in values.items()
        if name.startswith(("loop.", "sensor.", "valve.", "calculated."))
    }


def _out_of_reach(start: Entry, file: Entry, sheet: Flowsheet, furthest: dict[str, float]) -> UserError:
    """Blames a valve that the search drove to its stop, if there is one."""
    problem, setpoints = "no steady state was found at the loops' setpoints", [x["setpoint"] for x in file["loops"]]
    for valve in sheet.valves.values():
        if not 0 <= (position := furthest[f"{valve.field}.position"]) <= 99:
            stop = "shut" if position < 0 else "fully open"
            reason = f"they are out of reach with {valve.name} {stop}"
            return file["valves"][valve.name].error(f"{problem}: {reason}.", *setpoints)
    return (file["loops"] or start).error(
        f"{problem}. Check that each can be reached, and that no tank fills or drains for ever. "
        "To start from the units' initial values instead, add `starts: {design: {steady: false}}`.",
        *setpoints,
    )


def _state_value(entry: Entry, state: ProcessState, constants: Scope) -> float:
    if state.unit == "K" and state.non_negative:
        return constants.temperature(entry).constant
    return constants.read(entry, state.unit, low=0 if state.non_negative else -np.inf).constant
