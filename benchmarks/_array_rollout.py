"""One step's equations in the peers of benchmarks/rollouts.py. Each walks the same trees that our compiler does."""

import operator
import os
import subprocess

import numpy as np

from twin.description.expressions import nodes

PLAIN = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "quotient": operator.truediv}
PLAIN |= {"<": operator.lt, "<=": operator.le, "==": operator.eq, "power": operator.pow, "same": lambda x: x}


def walk(updates, state, operations):
    done = {}
    for node in nodes(updates.values()):
        if node.args:
            done[node] = operations[node.op](*(done[arg] for arg in node.args))
        else:
            done[node] = state[node.name] if node.op == "field" else node.value
    return {name: done[value] for name, value in updates.items()}


def split(banks):
    """The fields that a step changes, with their equations, and the values of all fields."""
    updates = {name: value for name, value in banks.lanes.updates.items() if value.name != name}
    return updates, {name: banks[name].ravel().copy() for name in banks.lanes.fields}


def with_jax(banks, steps, wanted, folder):
    import jax
    import jax.numpy as xp

    jax.config.update("jax_enable_x64", True)

    def mix(bits):
        bits = (bits ^ (bits >> xp.uint64(30))) * xp.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> xp.uint64(27))) * xp.uint64(0x94D049BB133111EB)
        return bits ^ (bits >> xp.uint64(31))

    def normal(seed, clock_ms, source):
        key = mix(mix(seed.astype(xp.uint64) + xp.uint64(1)) + clock_ms.astype(xp.uint64))
        bits, low = mix(key + xp.uint64(int(source) * 0x9E3779B97F4A7C15 % 2**64)), xp.uint64(0x00FF00FF00FF00FF)
        pairs = (bits & low) + ((bits >> xp.uint64(8)) & low)
        total = ((pairs * xp.uint64(0x0001000100010001)) >> xp.uint64(48)).astype(xp.float64)
        z = (total - 1020) / (8 * (256**2 - 1) / 12) ** 0.5
        return z + z * (z * z - 3) / 150

    operations = PLAIN | {name: getattr(xp, name) for name in ("abs", "sqrt", "floor", "exp", "log", "where")}
    operations |= {name: getattr(xp, f"logical_{name}") for name in ("and", "or", "not")}
    operations |= {"min": xp.minimum, "max": xp.maximum, "normal": normal}
    updates, start = split(banks)
    start = jax.device_put(start)

    @jax.jit
    def rolled(start):
        def step(_, state):
            stepped = walk(updates, start | state, operations)
            return {name: value + xp.zeros_like(state[name]) for name, value in stepped.items()}

        end = jax.lax.fori_loop(0, steps, step, {name: start[name] for name in updates})
        return [end[name] for name in wanted]

    return lambda: np.array(jax.block_until_ready(rolled(start)))


def with_casadi(banks, steps, wanted, folder):
    """As C, compiled for this processor. CasADi has no whole numbers to make noise from, so it is spared that work."""
    import casadi

    operations = PLAIN | {name: getattr(casadi, name) for name in ("sqrt", "floor", "exp", "log")}
    operations |= {name: getattr(casadi, f"logic_{name}") for name in ("and", "or", "not")}
    operations |= {"min": casadi.fmin, "max": casadi.fmax, "abs": casadi.fabs, "where": casadi.if_else}
    updates, start = split(banks)
    groups = list(updates), [name for name in start if name not in updates]
    symbols = {name: casadi.SX.sym("x") for name in start}
    stepped = walk(updates, symbols, operations | {"normal": lambda *_: 0.0})
    inputs = [casadi.vcat([symbols[name] for name in group]) for group in groups]
    step = casadi.Function("step", inputs, [casadi.vcat(list(stepped.values()))], {"cse": True})
    # Three nested loops, since a fold would hold the constant fields once for every step.
    for level, count in enumerate((10, 10, steps // 100)):
        state, constants = (casadi.MX.sym("x", len(group)) for group in groups)
        end = state
        for _ in range(count):
            end = step(end, constants)
        step = casadi.Function(f"steps{level}", [state, constants], [end])
    library = folder / f"{banks.lanes.plant.name}.so"
    if not library.exists():
        generator = casadi.CodeGenerator("rollout.c")
        generator.add(step)
        flags = [
            "-O3",
            "-march=native",
            "-ffinite-math-only",
            "-fno-signed-zeros",
            "-fno-math-errno",
            "-shared",
            "-fPIC",
        ]
        subprocess.run(["cc", *flags, generator.generate(f"{folder}/"), "-o", library, "-lm"], check=True)
    rolled = casadi.external(step.name(), str(library)).map(banks["tripped"].size, "thread", os.cpu_count())
    arguments = [casadi.DM(np.array([start[name] for name in group])) for group in groups]
    return lambda: rolled(*arguments).full()[[groups[0].index(name) for name in wanted]]
