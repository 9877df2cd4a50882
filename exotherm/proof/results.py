"""Judges what a check recorded, and sums the results up by the matrix's cells."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from exotherm.proof.checks import Check
from exotherm.proof.matrix import Cause, Matrix
from exotherm.proof.oracle import Inputs


class Sample(NamedTuple):
    """After a scan: what the logic was given, and which elements it should hold and does hold.

    `step` counts from 0, and is -1 in the set-up.
    """

    scan: int
    step: int
    inputs: Inputs
    expected: frozenset[str]
    observed: frozenset[str]


@dataclass
class Result:
    """`problems` are by element, or under "" if they are no one element's. `responses` are in plant seconds."""

    check: Check
    samples: list[Sample] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    responses: dict[str, float] = field(default_factory=dict)
    skipped: str = ""
    wall_s: float = 0.0

    @property
    def outcome(self) -> str:
        return "failed" if self.problems else "skipped" if self.skipped else "passed"

    @property
    def demand(self) -> str:
        """What the matrix asked for, in a word."""
        trips = any(sample.expected - self.samples[0].expected for sample in self.samples)
        return ("must trip" if trips else "must not trip") * bool(self.samples)

    @property
    def message(self) -> str:
        """Elements with the same problem are named together."""
        alike: dict[str, list[str]] = {}
        for element, problem in self.problems.items():
            alike.setdefault(problem, []).append(element)
        return " ".join(problem.replace("{}", ", ".join(names), 1) for problem, names in alike.items()) or self.skipped


def judge(result: Result, matrix: Matrix, allowance: int) -> None:
    """An element may follow the oracle up to `allowance` scans late, and never early."""
    for element in matrix.elements:
        if problem := _problem(result, matrix, element, allowance):
            result.problems[element] = problem
    for step in (number for number, step in enumerate(result.check.steps) if step.timed):
        samples = [sample for sample in result.samples if sample.step == step]
        before = next(sample for sample in reversed(result.samples) if sample.step < step)
        for element in result.check.cause.effects.keys() - before.observed:
            due = next((each.scan for each in samples if element in each.expected), None)
            done = next((each.scan for each in samples if element in each.observed), None)
            if due is not None and done is not None:
                since_demand = done - due + matrix.scans(result.check.cause.delay_s) + 1
                result.responses[element] = round(since_demand * matrix.scan_s, 6)


def _problem(result: Result, matrix: Matrix, element: str, allowance: int) -> str | None:
    samples, check = result.samples, result.check
    changed_at, before = samples[0].scan - allowance, element in samples[0].expected
    for place, sample in enumerate(samples):
        expected, observed = element in sample.expected, element in sample.observed
        changed_at, before = (changed_at if expected == before else sample.scan), expected
        if expected == observed or sample.scan - changed_at < allowance:
            continue
        if sample.step < 0:
            return f"Before the check, with a reset given, {{}} {'was not' if expected else 'stayed'} tripped."
        rest = [each for each in samples[place:] if each.step == sample.step]
        due = next((each.scan for each in rest if element in each.expected), None)
        if observed and due is not None and sample.step and check.steps[sample.step - 1].loose:
            continue
        step = f"Step '{check.steps[sample.step].text}':"
        was_held = element in samples[place - 1].observed
        if observed and due is not None and not was_held:
            return f"{step} {{}} tripped {(due - sample.scan) * matrix.scan_s:g} s before the delay had passed."
        if observed:
            return f"{step} {{}} {'stayed tripped' if was_held else 'tripped'}, and must not."
        if was_held:
            return f"{step} {{}} was released, and must stay tripped."
        if late := next((each.scan for each in rest if element in each.observed), None):
            return f"{step} {{}} tripped {(late - changed_at - allowance) * matrix.scan_s:g} s later than allowed."
        return f"{step} {{}} did not trip."
    return None


class Cell(NamedTuple):
    """`action` is empty where the cause must leave the element alone. `outcome` is passed, failed or untested."""

    action: str
    outcome: str
    response_s: float | None


@dataclass
class Proof:
    """`logic` says in words what was tested."""

    matrix: Matrix
    logic: str
    allowance_s: float
    began: datetime
    results: list[Result] = field(default_factory=list)

    def count(self, outcome: str) -> int:
        return sum(result.outcome == outcome for result in self.results)

    def cell(self, cause: Cause, element: str) -> Cell:
        """A cell is proved only where its cause was seen to trip alone, so that no other cause hides it."""
        own = [result for result in self.results if result.check.cause == cause]
        responses = [result.responses[element] for result in own if element in result.responses]
        alone = any(result.responses and element not in result.samples[-1].expected for result in own)
        seen = responses if element in cause.effects else alone
        outcome = "failed" if any(element in result.problems for result in own) else "passed" if seen else "untested"
        return Cell(cause.effects.get(element, ""), outcome, max(responses, default=None))
