"""Each kind of plant's numerics, behind one interface. The train's are imported only when it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from twin.compiled import Array, Layout, kernel
from twin.config.plant import Plant
from twin.plc.scan import scan_and_record
from twin.plc.state import PLANT, STATE, design_state


@dataclass(frozen=True)
class Numerics:
    """Every layout begins with the reactor's `State`, and all parameters with its `Plant`."""

    layout: Layout[Any]
    parameters: Callable[[Plant], Array]
    design_state: Callable[[Plant], Array]
    scan: Callable[[Array, Array, Array, float], None]  # values, parameters, the last second's states, trip demand
    direct_loops: tuple[str, ...]  # those whose output rises with their PV
    # For a plant with units after the reactor: all of it around a reactor's state, given the tags' values ...
    around: Callable[[Plant, Array, Callable[[str], float]], Array] | None = None
    # ... and scans with no interlock: values, parameters, how many, and the step in seconds.
    run_ahead: Callable[[Array, Array, int, float], None] | None = None


@kernel
def _scan(values: Array, parameters: Array, recent: Array, trip_demand: float) -> None:
    scan_and_record(values, parameters, recent, trip_demand)


REACTOR = Numerics(STATE, PLANT.pack, design_state, _scan, ("TIC102",))


def numerics(kind: str) -> Numerics:
    if kind == "reactor":
        return REACTOR
    from twin.train.numerics import TRAIN_NUMERICS

    return TRAIN_NUMERICS


def field_index(field: str) -> int:
    """A field's place, which is the same in every plant that has it."""
    return STATE.index[field] if field in STATE.index else numerics("train").layout.index[field]
