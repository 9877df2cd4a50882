"""Turns timed faults into the fields of the state that the scan reads."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from twin.config.scenario import Fault, draw
from twin.description.flowsheet import Flowsheet
from twin.tags.declarations import PROCESS_FAULTS, SENSOR_FAULTS, SIZED_FAULTS, VALVE_FAULTS, FaultTarget

_MOST_LISTED = 20


@dataclass(frozen=True)
class Scheduled:
    """A fault on the grid of scans. A hidden one is part of the seed's variation, and no fault to the user."""

    fault: Fault
    start: int
    ramp_end: int
    end: float
    hidden: bool = False

    def active(self, scan: int) -> bool:
        return self.start <= scan < self.end


def schedule(fault: Fault, scan_s: float, hidden: bool = False) -> Scheduled:
    start = round(fault.at_min * 60 / scan_s)
    end = math.inf if fault.until_min is None else max(round(fault.until_min * 60 / scan_s), start + 1)
    return Scheduled(fault, start, start + round(fault.over_min * 60 / scan_s), end, hidden)


def timetable(faults: Iterable[Scheduled], scan: int) -> str:
    """Those that have not ended, earliest first, as in "TI1 fail, from 60 s to 90 s; ..."."""

    def line(fault: Fault) -> str:
        end = "" if fault.until_min is None else f" to {round(fault.until_min * 60, 2):.10g} s"
        return f"{fault}, from {round(fault.at_min * 60, 2):.10g} s{end}"

    left = sorted((entry for entry in faults if entry.end > scan), key=lambda entry: entry.start)
    more = [f"{len(left) - _MOST_LISTED} more"] * (len(left) > _MOST_LISTED)
    return "; ".join([line(entry.fault) for entry in left[:_MOST_LISTED]] + more)


def variation(sheet: Flowsheet, seed: int) -> list[Fault]:
    """The unmeasured disturbances and the model error that `seed` stands for."""
    return [
        Fault(kind="change", target=each.name, size=draw(seed, each.name, *each.variation), over_min=each.arrives_min)
        for each in sheet.disturbances.values()
        if any(each.variation)
    ]


def hidden_targets(sheet: Flowsheet) -> dict[str, FaultTarget]:
    """An uncertain parameter varies with the seed, even if no fault can change it."""
    return {name: FaultTarget(name, PROCESS_FAULTS, each.field) for name, each in sheet.disturbances.items()}


def effect(target: FaultTarget, faults: Iterable[Scheduled], scan: int, scan_s: float) -> dict[str, float]:
    """The target's fields at `scan`. Offsets and changes add, noise adds in quadrature, capacities multiply."""
    active = [entry for entry in faults if entry.fault.target == target.name and entry.active(scan)]

    def sizes(kind: str) -> list[float]:
        return [entry.fault.size or 0.0 for entry in active if entry.fault.kind == kind]

    ramps = [_ramp(entry, scan, scan_s) for entry in active]
    level, slope = math.fsum(level for level, _ in ramps), math.fsum(slope for _, slope in ramps)
    if set(target.kinds) >= set(SENSOR_FAULTS):
        dead = sizes("fail") + sizes("broken_wire")
        fields = {
            "offset.value": level,
            "offset.per_min": slope,
            "extra_noise": math.hypot(*sizes("noise")),
            "frozen": bool(sizes("freeze")),
            "repaired": not dead,
        }
        if dead:
            fields["failed"] = True
        if "broken_wire" in target.kinds:
            fields["broken_wire"] = bool(sizes("broken_wire"))
    elif target.kinds == VALVE_FAULTS:
        fields = {
            "stiction": max(sizes("stiction"), default=0.0),
            "stuck": bool(sizes("stuck")),
            "capacity": math.prod(sizes("capacity")),
        }
    elif target.kinds == PROCESS_FAULTS:
        fields = {"value": level, "per_min": slope}
    else:  # discrete equipment has a field for each kind
        fields = {
            kind: max(sizes(kind), default=0) if kind in SIZED_FAULTS else bool(sizes(kind)) for kind in target.kinds
        }
    return {f"{target.field}.{name}": float(value) for name, value in fields.items()}


def _ramp(entry: Scheduled, scan: int, scan_s: float) -> tuple[float, float]:
    """The level now, and its change per minute."""
    size, elapsed_min = entry.fault.size or 0.0, (scan - entry.start) * scan_s / 60
    if entry.fault.kind == "drift":
        return size * elapsed_min, size
    if entry.fault.kind not in ("bias", "change"):
        return 0.0, 0.0
    if scan >= entry.ramp_end:
        return size, 0.0
    slope = size / ((entry.ramp_end - entry.start) * scan_s / 60)
    return slope * elapsed_min, slope
