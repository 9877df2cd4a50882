"""Refuses a plant file that reads well but describes a plant that cannot work."""

import numpy as np

from twin.compiler.sections.loops import moved_by
from twin.description.entries import Entry
from twin.description.expressions import evaluate, fields_in
from twin.description.flowsheet import Flowsheet, Instrument, Loop
from twin.library.units.stirred_tank import stoichiometry
from twin.simulation.linear import signal_lags

_FASTEST_RUNAWAY_PER_S = 20.0


def check_structure(file: Entry, sheet: Flowsheet) -> None:
    _check_reactants(file)
    _check_wiring(file, sheet)
    _check_setpoints(file, sheet, derived=False)


def _check_reactants(file: Entry) -> None:
    """A reactant that is never there would stop its reaction without a word."""
    reactions = [(x["equation"], stoichiometry(x["equation"])) for unit in file["units"] for x in unit["reactions"]]
    places = [place for x in file["units"] for place in (*x["feeds"], x["initial"], x["cold"], x["hot"], x["feed"])]
    places += [part for unit in file["units"] for part in (unit["states"], unit["variables"])] + [*file["starts"]]
    present = {entry.key.rpartition(".")[2].lower() for place in places for entry in place}
    present |= {name.lower() for _, named in reactions for name, coefficient in named.items() if coefficient > 0}
    for equation, named in reactions:
        for name in (name for name, coefficient in named.items() if coefficient < 0 and name.lower() not in present):
            raise equation.error(
                f"{name} is never fed, charged or made, so nothing would react. Give its concentration in a feed or "
                "under `initial`. A solvent in large excess can be left out of the equation."
            )


def _check_wiring(file: Entry, sheet: Flowsheet) -> None:
    """Each loop's output must have a path to its measurement, which no other loop holds."""
    uses = {state.field: fields_in(state.rate) for state in sheet.states}
    uses |= {name: fields_in(target) for name, (target, _) in signal_lags(sheet, 0).items()}
    uses |= {f"{valve.field}.opening": [f"{valve.field}.position"] for valve in sheet.valves.values()}
    uses |= {f"{loop.field}.op": [f"loop.{loop.master}.op"] for loop in sheet.loops.values() if loop.master}
    loops = [loop for loop in sheet.loops.values() if not loop.is_hand_station]
    for loop in loops:
        measured, causes = sheet.instruments[loop.name].measures, [f"sensor.{loop.name}.reading"]
        for name in causes:
            causes += [used for used in uses.get(name, ()) if used not in causes]
        entry, what = file["loops"][loop.name], file["instruments"][loop.name]["measures"].text[:60]
        if f"{loop.field}.op" not in causes:
            able = [valve.name for valve in sheet.valves.values() if f"{valve.field}.position" in causes]
            advice = f"Valves that can: {', '.join(able)}." if able else "No valve can."
            raise entry["moves"].error(f"{moved_by(loop)} cannot move {what}, which {loop.name} measures. {advice}")
        first = next(other for other in loops if sheet.instruments[other.name].measures is measured)
        if first is not loop:
            raise entry.error(f"{first.name} holds {what} too, and the two would fight. Make one an indicator.")


def check_design(values: dict[str, float], file: Entry, sheet: Flowsheet) -> None:
    """Every setpoint, output and reading must be within its range, and the trips must be of use."""
    setpoints = [loop["setpoint"] for loop in file["loops"]]
    _check_trips(values, file, sheet, setpoints)
    _check_setpoints(file, sheet, derived=True)
    for loop in reversed(sheet.loops.values()):
        _check_output(values, file, sheet, loop, setpoints)
    for each in sheet.instruments.values():
        reading, slack = values[f"{each.field}.reading"], 1e-9 * (each.high - each.low)
        if not each.low - slack <= reading <= each.high + slack:
            given = file["instruments"][each.name]["range"]
            raise given.error(
                f"{each.tag} is {reading:.5g} {each.unit} at the design point, outside its range of {_range(each)}."
                + given[int(reading > each.high)].worked_out,
                *setpoints,
            )


def _check_setpoints(file: Entry, sheet: Flowsheet, derived: bool) -> None:
    """A stated range is checked before the steady state is sought, and a derived one is known only after."""
    for loop in (loop for loop in sheet.loops.values() if not (loop.is_hand_station or loop.master)):
        entry, unit = file["loops"][loop.name], sheet.instruments[loop.name].unit
        stated = entry["setpoint_range"] or file["instruments"][loop.name]["range"]
        if (stated or derived) and not loop.sp_low <= loop.setpoint <= loop.sp_high:
            allowed = f"{loop.name}'s setpoint range, {loop.sp_low:g} to {loop.sp_high:g} {unit}"
            limit = stated[int(loop.setpoint > loop.sp_high)]
            raise entry["setpoint"].error(f"is {loop.setpoint:g} {unit}. Allowed: {allowed}.{limit.worked_out}", limit)


def _range(instrument: Instrument) -> str:
    return f"{instrument.low:g} to {instrument.high:g} {instrument.unit}"


def _check_output(values: dict[str, float], file: Entry, sheet: Flowsheet, loop: Loop, setpoints: list[Entry]) -> None:
    output, top, low, high = values[f"{loop.field}.op"], sheet.with_masters((loop.name,))[0], loop.op_low, loop.op_high
    if loop.slave:
        low, high = max(low, sheet.loops[loop.slave].sp_low), min(high, sheet.loops[loop.slave].sp_high)
    if low - 1e-9 <= output <= high + 1e-9:
        return

    def at(each: Loop) -> str:
        return f"{each.name} at {values[f'{each.field}.sp']:.5g} {sheet.instruments[each.name].unit}"

    through = f", to keep {at(loop)}" if loop.master else ""
    own = not loop.op_low <= output <= loop.op_high
    limits = file["loops"][loop.name]["output_range"] if own else file["loops"][loop.slave or ""]["setpoint_range"]
    advice = limits[int(output > high)].worked_out
    if loop.valve and output > 100:
        advice = " The valve is too small for that."
    else:
        advice += " Check the units of the volumes, flows and kinetics, and the sign of each heat of reaction."
    raise file["loops"][top.name]["setpoint"].error(
        f"cannot be held: {at(top)} needs {moved_by(loop)} at {output:.4g} {loop.output_unit}{through}. "
        f"Allowed: {low:g} to {high:g} {loop.output_unit}." + advice,
        *setpoints,
    )


def _check_trips(values: dict[str, float], file: Entry, sheet: Flowsheet, setpoints: list[Entry]) -> None:
    for trip in sheet.trips:
        entry, watched = file["trips"][trip.name]["when"], sheet.watched[trip.limits[0].signal]
        shown = next((x for x in sheet.instruments.values() if x.measures is watched.value), None) or watched
        if voters := trip.limits[0].voters:
            shown = sheet.sensors.get(sheet.watched[voters[0]].name.removesuffix(".PV")) or watched
        limits = (*trip.limits, *trip.permissives)
        now = [0.0 if x.on_rate else values[f"{sheet.watched[x.signal].field}.now"] for x in limits]
        if all(value >= x.value if x.upper else value <= x.value for x, value in zip(limits, now, strict=True)):
            there = f"{shown.measure.from_si(now[0]):.5g} {shown.unit}" * (not trip.limits[0].on_rate) or "still"
            raise entry.error(f"the plant would trip at its design point, where {watched.name} is {there}.", *setpoints)
        if not trip.lone_limit:
            continue
        limit = trip.limits[0].value
        words = f"{shown.measure.from_si(limit):g} {shown.unit}"
        if isinstance(shown, Instrument) and not shown.low <= shown.measure.from_si(limit) <= shown.high:
            raise entry.error(
                f"the limit of {words} is outside {shown.name}'s range of {_range(shown)}, so nobody would see it near."
            )
        for state in (
            x for x in sheet.states if x.field == watched.value.name and x.unit == "K" and trip.limits[0].upper
        ):
            kelvins = np.linspace(values[state.field], limit, 30)
            rates = [evaluate(state.rate, values | {state.field: kelvin}) for kelvin in kelvins]
            if (growth := np.max(np.diff(rates) / np.diff(kelvins))) > _FASTEST_RUNAWAY_PER_S:
                raise entry.error(
                    f"before it reached {words}, a runaway would double every {1000 * np.log(2) / growth:.2g} ms, "
                    "which no trip can stop. Lower the limit, or check the units of the kinetics."
                )


def check_trip_actions(file: Entry, sheet: Flowsheet) -> None:
    """A trip must move a valve the same way as the loop on the tripped value would. It needs the loops' actions."""
    for trip, limit in ((trip, trip.limits[0]) for trip in sheet.trips if len(trip.limits) == 1):
        guards = (x for x in sheet.loops.values() if not (x.is_hand_station or x.master or limit.on_rate))
        for top in (x for x in guards if sheet.instruments[x.name].measures is sheet.watched[limit.signal].value):
            loop, opens = top, top.direct == limit.upper
            while loop.slave:
                loop = sheet.loops[loop.slave]
                opens = opens != loop.direct
            wrong, right = ("close", "open") if opens else ("open", "close")
            for entry in (x for x in file["trips"][trip.name][wrong] if x.text.lower() == (loop.valve or "").lower()):
                raise entry.error(
                    f"to {wrong} {loop.valve} would drive {top.name} further past the limit. List it under `{right}`."
                )
