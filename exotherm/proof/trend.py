"""A failed check as a timing diagram, laid out for the page to draw as SVG."""

from typing import NamedTuple

from exotherm.proof.matrix import Matrix
from exotherm.proof.results import Result

WIDTH, HEIGHT = 700, 26


class Lane(NamedTuple):
    """`lines` are paths by their class: input, limit, bad, expected or observed."""

    name: str
    scale: str
    lines: dict[str, str]


class Trend(NamedTuple):
    lanes: list[Lane]
    steps: list[tuple[float, int]]  # where each step begins, and its number
    seconds: float


def trend(result: Result, matrix: Matrix) -> Trend:
    samples, cause = result.samples, result.check.cause
    first, last = samples[0].scan - 1, samples[-1].scan
    edges = [round((scan - first) / (last - first) * WIDTH, 1) for scan in (first, *(each.scan for each in samples))]

    def path(shares: list[float | None]) -> str:
        """Each value is drawn over the scans that led up to its sample."""
        return "".join(
            f"{'L' if at and shares[at - 1] is not None else 'M'}{edges[at]} {HEIGHT * (1 - share):.1f}H{edges[at + 1]}"
            for at, share in enumerate(shares)
            if share is not None
        )

    lanes = []
    limits = {
        signal: vote.limit for way in cause.ways for vote in way.votes + way.permissives for signal in vote.signals
    }
    for signal, limit in limits.items():
        levels = [sample.inputs[signal.key] for sample in samples]
        numbers = [level for level in levels if not isinstance(level, str)]
        low, high = (0, 1) if signal.is_flag else (min([limit, *numbers]), max([limit, *numbers]))
        span = (high - low) or 1
        lines = {
            "input": path([None if isinstance(level, str) else (level - low) / span for level in levels]),
            "bad": path([0.5 if isinstance(level, str) else None for level in levels]),
            "limit": "" if signal.is_flag else f"M0 {HEIGHT * (1 - (limit - low) / span):.1f}H{WIDTH}",
        }
        lanes.append(Lane(signal.name, "off, on" if signal.is_flag else f"{low:.5g} to {signal.shown(high)}", lines))
    for element in (each for each in matrix.elements if each in cause.effects or each in result.problems):
        lines = {
            "expected": path([float(element in sample.expected) for sample in samples]),
            "observed": path([float(element in sample.observed) for sample in samples]),
        }
        lanes.append(Lane(element, "free, tripped", lines))
    starts = {sample.step: edges[at] for at, sample in reversed(list(enumerate(samples))) if sample.step >= 0}
    return Trend(lanes, [(x, step + 1) for step, x in starts.items()], round((last - first) * matrix.scan_s, 6))
