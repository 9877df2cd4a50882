"""An operator's commands to a sequence, and the states in which each is refused."""

from twin.compiled import Array
from twin.description.logic import Sequence
from twin.description.plant import Plant
from twin.errors import Refusal, Refused, choose
from twin.library.blocks.discrete import sequences
from twin.plc.blocks import between_scans, value_of
from twin.simulation.state import STATE
from twin.tags.logic import HeldBy, SequenceState

_UNDER_WAY = (SequenceState.RUNNING, SequenceState.HELD)


def start(values: Array, plant: Plant, name: str) -> None:
    """From its first step. The built-in start-up does nothing if it is done, and never resets a running plant."""
    sequence = _find(plant, name)
    if sequence.stated:
        _require(values, plant, sequence, "started", *(set(SequenceState) - set(_UNDER_WAY)))
    _check_free(values, plant, sequence)
    if not value_of(values, plant, sequence.permissive):
        raise Refused(Refusal.WRONG_MODE, f"{sequence.name} starts only with {sequence.permissive_text}.")
    if not sequence.stated:
        wanted = {field: value.constant for field, value in sequence.steps[0].settings.items() if field != "starting"}
        for loop in (loop for loop in plant.flowsheet.loops.values() if f"{loop.field}.mode" in wanted):
            if values[plant.index[f"sensor.{loop.name}.failed"]]:
                raise Refused(Refusal.WRONG_MODE, f"{loop.name}.PV is Bad, so its loop cannot be closed.")
        if not (changed := [field for field, value in wanted.items() if values[plant.index[field]] != value]):
            return
        was_cut_short = _state(values, plant, sequence) in (SequenceState.HELD, SequenceState.ABORTED)
        if not was_cut_short and all(field.endswith((".sp", ".target")) for field in changed):
            raise Refused(
                Refusal.WRONG_MODE,
                "The plant is running with its loops closed, so a start-up would only replace its setpoints. "
                "Write those that you want changed.",
            )
    with between_scans(values, plant) as registers:
        registers[f"{sequence.field}.held_by"] = HeldBy.NONE
        sequences.enter(registers, sequence, {1: 1})


def hold(values: Array, plant: Plant, name: str) -> None:
    _require(values, plant, sequence := _find(plant, name), "held", SequenceState.RUNNING)
    with between_scans(values, plant) as registers:
        sequences.hold(registers, sequence, HeldBy.OPERATOR)


def resume(values: Array, plant: Plant, name: str) -> None:
    _require(values, plant, sequence := _find(plant, name), "resumed", SequenceState.HELD)
    _check_free(values, plant, sequence)
    step = sequence.steps[int(values[plant.index[f"{sequence.field}.step"]]) - 1]
    if value_of(values, plant, step.blind):
        raise Refused(Refusal.WRONG_MODE, f"{sequence.name} waits for {step.row.transition}, and a reading is Bad.")
    with between_scans(values, plant) as registers:
        sequences.resume(registers, sequence)


def abort(values: Array, plant: Plant, name: str) -> None:
    _require(values, plant, sequence := _find(plant, name), "aborted", *_UNDER_WAY)
    with between_scans(values, plant) as registers:
        sequences.abort(registers, sequence, 1)


def _find(plant: Plant, name: str) -> Sequence:
    known = plant.flowsheet.logic.sequences
    return known[choose(name, known, "sequence")]


def _state(values: Array, plant: Plant, sequence: Sequence) -> SequenceState:
    return SequenceState(int(values[plant.index[f"{sequence.field}.state"]]))


def _require(values: Array, plant: Plant, sequence: Sequence, done: str, *allowed: SequenceState) -> None:
    if (state := _state(values, plant, sequence)) not in allowed:
        raise Refused(Refusal.WRONG_MODE, f"{sequence.name} is {state.name.lower()}, so it cannot be {done}.")


def _check_free(values: Array, plant: Plant, sequence: Sequence) -> None:
    state = STATE.view(values)
    if state.tripped and (sequence.on_trip != "continue" or not sequence.stated):
        raise Refused(Refusal.WRONG_MODE, "The plant is tripped. Reset it first.")
    if state.outside.active and not sequence.stated:
        raise Refused(Refusal.WRONG_MODE, "An outside controller has the valves. Switch Controller.Enabled off first.")
    if value_of(values, plant, sequence.hold_when):
        raise Refused(Refusal.WRONG_MODE, f"{sequence.name} stays on hold with {sequence.hold_when_text}.")
    for other in plant.flowsheet.logic.sequences.values():
        shared = other is not sequence and set(other.moved) & set(sequence.moved) - {"starting"}
        if shared and (standing := _state(values, plant, other)) in _UNDER_WAY:
            advice = "Resume or abort it." if standing == SequenceState.HELD else "Wait for its end, or abort it."
            words = f"The sequence {other.name} is {standing.name.lower()}, and moves the same equipment. {advice}"
            raise Refused(Refusal.WRONG_MODE, words)
