"""Named access, from Python, to the parts of a plant's state vector."""

from collections.abc import Mapping

from twin.compiled import Array, Layout
from twin.library.blocks import pid, scan


class Outside:
    """An outside controller's hold on the valves."""

    enabled: bool
    active: bool


class State:
    """What every plant's state begins with."""

    clock_ms: float
    time_s: float
    seed: float
    noise_scale: float
    tripped: bool
    first_out: float
    trip_time_s: float
    trip_demand: float
    trips_bypassed: bool
    supervisor_mode: float
    overrides: float
    starting: bool
    outside: Outside


class LoopState:
    mode: float
    sp: float
    target: float
    wsp: float
    op: float
    kc: float
    ti: float
    td: float
    tf: float
    filtered_pv: float
    pv_rate: float
    reset: float
    tracking: bool
    forced: bool


STATE = Layout(State)
_LOOP = Layout(LoopState)
assert (STATE.names, _LOOP.names) == (scan.SYSTEM_FIELDS, pid.FIELDS)


def loop_state(values: Array, index: Mapping[str, int], loop: str) -> LoopState:
    """Assignments write through."""
    return _LOOP.view(values[index[f"loop.{loop}.mode"] :])
