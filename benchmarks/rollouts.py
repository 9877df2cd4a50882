"""Fifteen-minute rollouts per second: ours, and the same equations, step and precision in JAX and in NumPy.

Every plant has its own noise and a fouling jacket. The JAX version is jitted, vectorised over the plants and looped
by `fori_loop`; it may use every core, where ours uses one. Compiling is not timed, each figure is the best of five
by the wall clock, and the final temperatures must agree. 64 plants is one verdict of the gate. JAX is no dependency:
`pip install jax` adds its column.
"""

import importlib.util
import timeit

import _array_rollout as peer
import numpy as np
from twin.plc.state import PLANT, STATE, design_state

from supervisor.planning.rollouts import LANE, Rollout
from twin.config.settings import bundled_plant

SECONDS = 900
STEPS = round(SECONDS / peer.STEP_S)
plant = bundled_plant()


def plants(count):
    states = np.tile(design_state(plant), (count, 1))
    states[:, STATE.index["seed"]] = np.arange(count)
    states[:, STATE.index["reactor.disturbances.heat_transfer.per_min"]] = np.linspace(0, -0.4, count)
    return Rollout.of(states)


def as_arrays(start):
    return {name.removeprefix("state.").removeprefix("reactor."): start[name].ravel().copy() for name in LANE.names}


def ours(start):
    parameters = PLANT.pack(plant)

    def run():
        rollout = start.fork()
        rollout.run(parameters, SECONDS)
        return rollout["state.reactor.vessel.temperature"].ravel()

    return run


def with_numpy(start):
    def run():
        state = as_arrays(start)
        for _ in range(STEPS):
            state = peer.step(np, plant, state)
        return state["vessel.temperature"]

    return run


def with_jax(start):
    import jax

    jax.config.update("jax_enable_x64", True)
    state = jax.device_put(as_arrays(start))
    wanted = ("vessel.temperature", "vessel.produced", "peak_k", "tripped")

    @jax.jit
    def rolled(state):
        end = jax.lax.fori_loop(0, STEPS, lambda _, state: peer.step(jax.numpy, plant, state), state)
        return [end[name] for name in wanted]

    return lambda: np.asarray(jax.block_until_ready(rolled(state))[0])


peers = {"NumPy": (with_numpy, 10)} | ({"JAX": (with_jax, 2)} if importlib.util.find_spec("jax") else {})
for count in (64, 640, 6400):
    start = plants(count)
    expected = (run := ours(start))()
    own_s = min(timeit.repeat(run, number=1, repeat=5))
    print(f"{count:5} plants   Exotherm {count / own_s:7.0f}/s", end="")
    for name, (make, target) in peers.items():
        np.testing.assert_allclose((run := make(start))(), expected, rtol=0, atol=1e-6)
        peer_s = min(timeit.repeat(run, number=1, repeat=5))
        verdict = "met" if peer_s / own_s >= target else "MISSED"
        print(f"   {name} {count / peer_s:6.0f}/s, ours {peer_s / own_s:4.1f}x (target {target}x: {verdict})", end="")
    print(flush=True)
