"""How fast and how honest `exotherm fit` is. Run: python -m benchmarks.fitting [speed|coverage|mismatch [CASE...]]"""

import math
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from exotherm.campaign import mismatch
from exotherm.campaign.scoring import score_run
from exotherm.campaign.tasks import Task
from exotherm.campaign.watching import watch
from exotherm.fitting.fit import fit
from exotherm.fitting.plant_file import write_plant
from exotherm.fitting.search import estimate
from exotherm.fitting.unknowns import unknowns_of
from exotherm.logs.log import Log, Series
from exotherm.logs.mapping import loggable
from exotherm.offline.runner import run
from supervisor.perception.detector import Detector
from twin.config.plants import load_plant
from twin.config.scenario import Scenario
from twin.description.plant import Plant
from twin.errors import UserError
from twin.simulation.simulation import Simulation

REACTOR_STEPS = [(5, "TIC101.SP", 349), (13, "FIC101.SP", 97), (21, "TIC101.SP", 347.5), (29, "FIC101.SP", 100)]
REACTOR_STEPS += [(37, "TIC101.SP", 348.5), (45, "FIC101.SP", 96), (53, "TIC101.SP", 349.5)]
REACTOR_DRAWS = {
    "reactor.reaction_heat_j_mol": (46_000, 54_000),
    "reactor.heat_transfer_j_min_k": (46_000, 54_000),
    "reactor.pre_exponential_per_min": (6.6e10, 7.8e10),
    "jacket.volume_l": (14, 28),
    "valves.lag_s": (0.6, 1.5),
    "valves.coolant_rangeability": (1, 4),
    "instruments.temperature_lag_s": (0.6, 1.5),
    "instruments.temperature_noise_k": (0.03, 0.07),
    "instruments.flow_noise_l_min": (0.2, 0.5),
}


def hour(plant: Plant, steps: list[tuple[int, str, float]], **scenario: Any) -> Log | None:
    """What a historian would have of one hour. None if the plant tripped."""
    actions = [{"at_min": minute, "write": tag, "value": value} for minute, tag, value in steps]
    result = run(Simulation(plant, Scenario.model_validate({"duration_min": 60, "actions": actions} | scenario)), None)
    times = np.arange(len(result.table), dtype=float)
    series = {tag: Series(times, result.column(tag)) for tag in loggable(plant)}
    return None if result.simulation.state.tripped else Log("hour", None, series, [])


def coverage(draws: int = 20, seed: int = 0) -> None:
    """The open-loop unstable reactor, with nine hidden values and the seed's own feed and model errors."""
    plant, held, identified = load_plant("reactor"), Counter[str](), Counter[str]()
    while draws:
        generator, truth = np.random.default_rng(seed := seed + 1), dict[str, dict[str, float]]()
        for name, ends in REACTOR_DRAWS.items():
            truth.setdefault(name.split(".")[0], {})[name.split(".")[1]] = float(generator.uniform(*ends))
        try:
            log = hour(plant, REACTOR_STEPS, seed=seed, variation=True, truth=truth)
        except UserError:  # its cooling cannot hold the design point
            continue
        if log:
            draws -= 1
            for each in fit(plant, [log]).estimates:
                if each.identified and (name := each.unknown.name) in REACTOR_DRAWS:
                    value = truth[name.split(".")[0]][name.split(".")[1]]
                    identified[name] += 1
                    held[name] += (inside := each.interval[0] <= value <= each.interval[1])
                    if not inside:
                        print(f"  seed {seed}: {name} is {value:.4g}, outside {each.interval}")
            print(f"seed {seed}: {held.total()} of {identified.total()} intervals hold the truth", flush=True)
    for name in REACTOR_DRAWS:
        print(f"{name:36} {held[name]} of {identified[name]}")


def after_a_fit(*names: str) -> None:
    """Each mismatch is fitted on one seed's healthy hour, and the supervisor then meets faults on another seed.

    A healthy run and every severe fault are diagnosed, and one fault in turn is run under `planner` and `told`.
    """
    plant, folder, windows, pairs = load_plant("reactor"), Path(tempfile.mkdtemp()), [], []
    # A detector adds only words to a diagnosis, so the described plant's serves for each fitted one.
    cases, conditions, detector = mismatch.load_cases(plant), mismatch.severe_conditions(plant), Detector.load(plant)
    conditions["nominal"] = conditions["nominal"].model_copy(update={"duration_min": 12})
    faults = [name for name in reversed(conditions) if conditions[name].faults]
    for turn, name in enumerate(names or cases):
        logs = (hour(plant, REACTOR_STEPS, seed=seed, variation=True, **cases[name]) for seed in range(100, 110))
        runs = (list(mismatch.mismatched(plant, {name: cases[name]}, conditions, [seed])) for seed in range(1, 10))
        scenarios = next(({x[1]: x[2] for x in each} for each in runs if len(each) == len(conditions)), None)
        if not (scenarios and (log := next(filter(None, logs), None))):
            print(f"{name}: the healthy plant trips on every seed that was tried")
            continue
        write_plant(fit(plant, [log]), path := folder / f"{name}.yaml")
        believed, fault = load_plant(str(path)), faults[turn % len(faults)]
        tasks = (Task(score_run, plant, detector, scenarios[fault], x, believed=believed) for x in ("planner", "told"))
        pairs.append([score_run(task)["row"] for task in tasks])
        print(name, fault, *(f"tripped {x['tripped']}, made {x['production']:.3f};" for x in pairs[-1]))
        for scenario in scenarios.values():
            windows += watch(Task(watch, plant, detector, scenario, "none", believed=believed))["windows"]
        truths, named = ([each[key] for each in windows] for key in ("truth", "diagnosis"))
        ours, told = (sum(pair[place]["production"] for pair in pairs) for place in (0, 1))
        print(
            f"  {len(pairs)} so far: {sum(a['tripped'] > b['tripped'] for a, b in pairs)} trips that told avoids, "
            f"{ours / told:.1%} of told's production, macro-F1 "
            f"{f1_score(truths, named, labels=list({*truths}), average='macro'):.3f} over {len(windows)} windows; "
            f"errors {dict(Counter((a, b) for a, b in zip(truths, named, strict=True) if a != b))}",
            flush=True,
        )


def speed() -> None:
    """Van de Vusse's reactor: both get the same hour, closed loops, first guesses, six parameters, lags and start."""
    plant = load_plant("van-de-vusse")
    truth = {
        "k1": 1.32e12,
        "k2": 1.26e12,
        "k3": 9.2e9,
        "UA": 850,
        "feed_concentration": 5.25,
        "feed_temperature": 104.4,
    }
    steps = [(5, "FIC101.SP", 120), (15, "TIC101.SP", 112), (30, "FIC101.SP", 150), (45, "TIC101.SP", 114)]
    log = hour(plant, steps, truth=truth)
    assert log is not None
    fit(plant, [log])
    unknowns, times = unknowns_of(plant), [time.process_time()]
    estimate(plant, unknowns, [log], lambda _: None).covariance()
    times.append(time.process_time())
    ours = fit(plant, [log]).logs[0].traces
    times.append(time.process_time())
    theirs = with_scipy(plant, log, steps)
    search, whole, peer = np.diff([*times, time.process_time()])
    print(f"exotherm, estimates and intervals  {search:6.2f} s  {peer / search:5.1f} times as fast")
    print(f"  with noise and experiments too   {whole:6.2f} s  {peer / whole:5.1f} times as fast")
    print(f"least_squares around solve_ivp     {peer:6.2f} s")
    for tag, error in theirs.items():
        print(f"{tag:10} rms error {ours[tag].rmse:.4f}, and SciPy's {error:.4f}")


def with_scipy(plant: Plant, log: Log, steps: list[tuple[int, str, float]]) -> dict[str, float]:
    """The equations as a SciPy user would write them, in hours, litres and kJ."""
    guess = np.array([1.287e12, 1.287e12, 9.043e9, 866.88, 5.1, 104.9, 2 / 3600, 2 / 3600])
    noise = {"TIC101.PV": 0.05, "TI102.PV": 0.05, "TI103.PV": 0.05, "FIC101.PV": 0.5, "AI101.PV": 0.005}
    hours, first = log.series["TIC101.PV"].times_s / 3600, {tag: x.values[0] for tag, x in log.series.items()}
    fresh = np.diff(log.series["AI101.PV"].values, prepend=0) != 0
    known = (first[tag] for tag in ("AI101.PV", "TIC101.PV", "TI102.PV", "TIC101.OP"))
    start = np.array([plant.design["state.R101.A"] / 1000, *known])
    ends = [0, *(minute * 60 for minute, _, _ in steps), 3600]

    ramp = plant.flowsheet.loops["TIC101"].ramp * 60 or 1e9

    def rates(t: float, x: Any, p: list[float], since: float, was: float, target: float, flow_sp: float) -> list[float]:
        temperature_sp = min(max(target, was - ramp * (t - since)), was + ramp * (t - since))
        A, B, T, Tj, read, read_j, feed, cooler, feed_reset, cooler_reset = x.tolist()
        k1, k2, k3, UA, A0, T0, valve_lag, lag = p
        arrhenius = math.exp(-9758.3 / (T + 273.15))
        r1, r2, r3 = k1 * arrhenius * A, k2 * arrhenius * B, k3 * math.exp(-8560 / (T + 273.15)) * A * A
        dilution, heat, capacity = 3.5 * feed / 10.01, UA * (Tj - T), 0.9342 * 3.01
        to_feed = min(max(0.15 * (flow_sp - 3.5 * feed) + feed_reset, 0), 100)
        to_cooler = min(max(20 * (read - temperature_sp) + cooler_reset, 0), 100)
        return [
            dilution * (A0 - A) - r1 - r3,
            r1 - r2 - dilution * B,
            dilution * (T0 - T) + (11 * r2 + 41.85 * r3 - 4.2 * r1 + heat / 10.01) / capacity,
            (-85 * cooler - heat) / 10,
            *((T - read) / lag, (Tj - read_j) / lag, (to_feed - feed) / valve_lag, (to_cooler - cooler) / valve_lag),
            *((to_feed - feed_reset) * 1200, (to_cooler - cooler_reset) * 15),
        ]

    def errors(factors: Any) -> dict[str, Any]:
        p, parts = (guess * factors[:8]).tolist(), []
        A, B, T, Tj, cooler = start * factors[8:]
        x = [A, B, T, Tj, T, Tj, *[first["FIC101.OP"], cooler] * 2]
        for begin, end in pairwise(ends):
            given = (
                p,
                hours[begin],
                *log.series["TIC101.SP"].values[[max(begin - 1, 0), begin]].tolist(),
                log.series["FIC101.SP"].values[begin],
            )
            at = hours[begin : end + 1]
            solved = solve_ivp(rates, at[[0, -1]], x, "LSODA", at, args=given, rtol=1e-6, atol=1e-8).y
            x = solved[:, -1]
            parts.append(solved[:, bool(parts) :])
        y = np.concatenate(parts, axis=1)
        simulated = dict(zip(noise, (y[4], y[5], p[5], 3.5 * y[6], y[1]), strict=True))
        found = {tag: log.series[tag].values - values for tag, values in simulated.items()}
        return found | {"AI101.PV": found["AI101.PV"][fresh]}

    def residuals(factors: Any) -> Any:
        return np.concatenate([values / noise[tag] for tag, values in errors(factors).items()])

    best = least_squares(residuals, np.ones(13), bounds=(0.1, 10), x_scale="jac", diff_step=1e-4, ftol=1e-4).x
    return {tag: float(np.sqrt(np.mean(values**2))) for tag, values in errors(best).items()}


if __name__ == "__main__":
    with threadpool_limits(1):
        part, *arguments = sys.argv[1:] or ["speed"]
        {"speed": speed, "coverage": coverage, "mismatch": after_a_fit}[part](*arguments)
