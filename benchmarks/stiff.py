"""`t2` with no cooling, through its runaway and burst disk: our stiff solver against SciPy's, at equal accuracy.

SciPy gets the same equations as compiled code, which is faster than any that a user would write in Python. Accuracy is
the worst relative error of three results, against Radau at a tolerance of 1e-11: the temperature after 3.6 h, just
before the runaway, where errors have grown most; and the temperature and pressure after 4 h. For each accuracy, each
solver counts with its quickest tolerance that reaches it. Times are the best of several, in CPU time.
"""

import ctypes
import time
import timeit
import warnings
from functools import partial

import numpy as np
from scipy.integrate import odeint, solve_ivp

from twin.compiler.native import Function
from twin.config.plants import load_plant
from twin.description.expressions import Substitution
from twin.simulation.model import model_of

TIMES_S = (0, 3.6 * 3600, 4 * 3600)
TOLERANCES = 10.0 ** -np.arange(3, 11)

plant = load_plant("t2")
model, fields = model_of(plant), [state.field for state in plant.flowsheet.states]
T, P = fields.index("state.R101.T"), fields.index("state.R101.gas_pressure")
held = Substitution({name: plant.design[name] for name in plant.fields if name not in fields})
address = Function(fields, [held(state.rate) for state in plant.flowsheet.states]).address
state, slope = np.empty((2, len(fields)))
compiled = partial(
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(address), state.ctypes.data, slope.ctypes.data
)
start, typical = model.start()[model.places], np.minimum(model.typical, 1e30)


def rates(_, x):
    state[:] = x
    compiled()
    return slope.copy()


def results(before, after):
    return np.array([before[T], after[T], after[P]])


def ours(tolerance):
    values, found = model.start(), []
    for begin, end in ((0, 1), (1, 2)):
        model.integrate(values, TIMES_S[end] - TIMES_S[begin], tolerance)
        found.append(values[model.places])
    return results(*found)


def with_solve_ivp(method, tolerance):
    solution = solve_ivp(rates, TIMES_S[::2], start, method, TIMES_S[1:], rtol=tolerance, atol=tolerance * typical)
    return results(*solution.y.T) if solution.success else np.full(3, np.nan)


def with_odeint(tolerance):
    """The same LSODA, with less Python around it."""
    found, notes = odeint(
        rates, start, TIMES_S, rtol=tolerance, atol=tolerance * typical, tfirst=True, mxstep=50_000, full_output=True
    )
    return results(*found[1:]) if "successful" in notes["message"] else np.full(3, np.nan)


def error_and_seconds(solver, tolerance):
    error = np.abs(solver(tolerance) / exact - 1).max()
    repeats = 20 if solver in (ours, with_odeint) else 2
    return error, min(timeit.repeat(partial(solver, tolerance), timer=time.process_time, number=1, repeat=repeats))


warnings.simplefilter("ignore")  # at a loose tolerance a solver may give up, and then it does not count
exact = with_solve_ivp("Radau", 1e-11)
solvers = {"Exotherm": ours, "odeint": with_odeint}
solvers |= {method: partial(with_solve_ivp, method) for method in ("LSODA", "BDF", "Radau")}
runs = {name: [error_and_seconds(solver, tolerance) for tolerance in TOLERANCES] for name, solver in solvers.items()}
for accuracy in (1e-3, 1e-5, 1e-7):
    best = {name: min((s for error, s in found if error <= accuracy), default=np.inf) for name, found in runs.items()}
    times = "   ".join(f"{name} {1000 * seconds:.2f} ms" for name, seconds in best.items())
    own_s = best.pop("Exotherm")
    ratio = min(best.values()) / own_s
    print(f"error {accuracy:.0e}   {times}   ours {ratio:.1f}x (target 10x: {'met' if ratio >= 10 else 'MISSED'})")
