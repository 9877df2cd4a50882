"""Sequences of steps, with the states of ISA-88: idle, running, held, complete and aborted.

The scan runs them, and an operator's command runs the same lines between two scans.
"""

from collections.abc import Mapping

from twin.description.expressions import Expr, Operand, any_of, least, number, where
from twin.description.logic import Sequence, Settings
from twin.library.blocks.registers import Registers
from twin.tags.logic import HeldBy, SequenceState

_FIELDS = ("state", "step", "time_s", "held_by")


def fields(sequence: Sequence) -> list[str]:
    return [*(f"{sequence.field}.{item}" for item in _FIELDS), *_kept(sequence).values()]


def _kept(sequence: Sequence) -> dict[str, str]:
    """The fields that a hold or a trip may change, each with the field that saves its value until the resume."""
    names = [*(name for name in sequence.moved if name.endswith((".cmd", ".mode", "starting"))), *sequence.on_hold]
    return {name: f"{sequence.field}.kept.{name}" for name in names}


def run(registers: Registers, sequence: Sequence, step_s: float) -> None:
    """One scan. At most one transition fires, and none in the scan that holds the sequence."""
    own, now = registers.block(sequence.field), registers.now()
    running = own.state.equals(SequenceState.RUNNING)
    own.time_s += where(running, step_s, 0)
    entered, late, blind = dict[int, Expr](), number(0), number(0)
    for place, step in enumerate(sequence.steps, 1):
        here = running & own.step.equals(place)
        free = here & (own.time_s > step.wait_s - step_s / 2) if step.wait_s else here
        for condition, target in step.transitions:
            entered[target] = entered.get(target, number(0)) | (free & now(condition))
            free &= ~now(condition)
        late = _either(late, free & (own.time_s > step.timeout_s - step_s / 2) if step.timeout_s else number(0))
        blind = _either(blind, here & now(step.blind))
    tripped = running & registers["tripped"] if sequence.on_trip != "continue" else number(0)
    reason = where(running & now(sequence.hold_when), HeldBy.CONDITION, where(late, HeldBy.TIMEOUT, HeldBy.NONE))
    reason = where(tripped, HeldBy.TRIP, where(blind, HeldBy.BAD_INPUT, reason))
    hold(registers, sequence, reason)
    if sequence.on_trip == "abort":
        abort(registers, sequence, registers["tripped"] & own.state.equals(SequenceState.HELD))
    enter(registers, sequence, {target: condition & ~reason for target, condition in entered.items()})


def _either(a: Expr, b: Expr) -> Expr:
    """What can never hold stays a plain zero, so that nothing is compiled for it."""
    return a if b.value == 0 else a | b


def enter(registers: Registers, sequence: Sequence, conditions: Mapping[int, Operand]) -> None:
    """Begin the step whose condition holds. The number after the last step's completes the sequence."""
    own = registers.block(sequence.field)
    for target, condition in conditions.items():
        ends = target > len(sequence.steps)
        own.state = where(condition, SequenceState.COMPLETE if ends else SequenceState.RUNNING, own.state)
        own.step = where(condition, 0 if ends else target, own.step)
        _write(registers, {} if ends else sequence.steps[target - 1].settings, condition)
    own.time_s = where(any_of(conditions.values()), 0, own.time_s)


def hold(registers: Registers, sequence: Sequence, reason: Operand) -> None:
    own = registers.block(sequence.field)
    for name, kept in _kept(sequence).items():
        registers[kept] = where(reason, registers[name], registers[kept])
    own.state, own.held_by = where(reason, SequenceState.HELD, own.state), where(reason, reason, own.held_by)
    _write(registers, sequence.on_hold, reason)


def resume(registers: Registers, sequence: Sequence) -> None:
    """After a trip the loops come back on their start-up ramps. After a timeout the step gets its time again."""
    own = registers.block(sequence.field)
    _write(registers, {name: registers[kept] for name, kept in _kept(sequence).items()}, 1)
    registers["starting"] |= own.held_by.equals(HeldBy.TRIP)
    for place, step in enumerate(sequence.steps, 1):
        late = own.held_by.equals(HeldBy.TIMEOUT) & own.step.equals(place)
        own.time_s = where(late, least(own.time_s, step.wait_s), own.time_s)
    own.state, own.held_by = SequenceState.RUNNING, HeldBy.NONE


def abort(registers: Registers, sequence: Sequence, condition: Operand) -> None:
    own = registers.block(sequence.field)
    own.state, own.held_by = where(condition, SequenceState.ABORTED, own.state), where(condition, 0, own.held_by)
    _write(registers, sequence.on_hold | sequence.on_abort, condition)


def _write(registers: Registers, settings: Settings, condition: Operand) -> None:
    """Like an operator's write, it cancels what the supervisor has on its way."""
    now = registers.now()
    for name, value in settings.items():
        registers[name] = where(condition, now(value), registers[name])
    if settings:
        registers["overrides"] += where(condition, 1, 0)
