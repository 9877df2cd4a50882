"""do-mpc's extended Kalman filter and multi-stage robust controller as a policy, on a plant's own equations.

The filter follows the process, its disturbances and the thermometer's offset, each with its trend. The controller
moves the supervisor's setpoints, so its model holds the PID loops with their limits and ramps. It branches once, into
the estimate and two worse plants. Lags of a second or two are left out of it, and a flow loop is taken to be perfect.
"""

import operator
import warnings
from dataclasses import dataclass
from functools import cache

import casadi
import numpy as np

from exotherm import Decision
from supervisor.perception.followed import followed
from supervisor.planning.setpoints import is_flow_loop, movable_setpoints
from twin.description.expressions import evaluate, fields_in, nodes

with warnings.catch_warnings(action="ignore"):
    import do_mpc
casadi.GlobalOptions.setNumpyMode(-1)  # do-mpc relies on the older behaviour


@dataclass(frozen=True)
class Tuning:
    """Sizes are in each field's own unit: %, K, or for a valve's capacity a share of the estimate."""

    filter_period_s: int
    wander: dict[str, tuple[float, float]]  # how far an unknown and its trend per minute walk in a minute
    step_s: int
    steps: int
    period_s: int  # it also solves at once when an estimate has moved by more than `surprise`
    surprise: dict[str, float]
    trend_s: float  # trends, and the branches' errors, level off in about this time
    branches: tuple[dict[str, float], ...]
    back_off_k: float
    most_cooling: float | None  # % of the valves that a trip opens: an unstable plant needs a reserve
    move_cost: float
    pull: float  # the cost of a setpoint that is its whole range from the design point, in design productions


TUNINGS = {
    "reactor": Tuning(
        filter_period_s=2,
        wander={
            "change.feed_concentration.value": (0.3, 0),
            "change.feed_temperature.value": (0.3, 0),
            "change.catalyst_activity.value": (0.05, 0),
            "change.heat_transfer.value": (0.3, 0.7),
            "change.coolant_temperature.value": (0.3, 0),
            "sensor.TIC101.offset.value": (0.05, 0.15),
        },
        step_s=20,
        steps=9,
        period_s=20,
        surprise={"change.heat_transfer.value": 2, "valve.coolant_valve.capacity": 0.5, "state.R101.T": 2},
        trend_s=90,
        branches=(
            {"change.heat_transfer.value": -2, "valve.coolant_valve.capacity": -0.05},
            {"change.feed_concentration.value": 2, "sensor.TIC101.offset.value": -0.5},
        ),
        back_off_k=5,
        most_cooling=95,
        move_cost=20,
        pull=1,
    ),
    "van-de-vusse": Tuning(
        filter_period_s=10,
        wander={
            "change.feed_concentration.value": (1, 1),
            "change.feed_temperature.value": (0.3, 0.5),
            "change.k1.value": (0.5, 0.1),
            "change.k2.value": (0.05, 0),
            "change.k3.value": (0.05, 0),
            "change.UA.value": (2, 0),
            "valve.cooler.capacity": (0.1, 0),
            "sensor.TIC101.offset.value": (0.02, 0.01),
        },
        step_s=60,
        steps=15,
        period_s=60,
        surprise={"valve.cooler.capacity": 0.3, "state.R101.T": 1},
        trend_s=300,
        branches=(
            {"change.feed_temperature.value": 1, "valve.cooler.capacity": -0.1},
            {"change.feed_concentration.value": 5, "sensor.TIC101.offset.value": -0.3},
        ),
        back_off_k=1.5,
        most_cooling=None,
        move_cost=5,
        pull=1,
    ),
}
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "power": operator.pow}
OPERATIONS |= {"exp": casadi.exp, "sqrt": casadi.sqrt, "min": casadi.fmin, "max": casadi.fmax, "same": lambda x: x}
NO_READING = 1e6  # do-mpc's filter takes every measurement each time, so a missing one gets this much more noise
CLOCK = "clock"  # a state, since do-mpc would make a staircase of a trend, and each stair would kick the loops
VARIATION_S = 150  # the feed settles on its seed's values in this time, so the filter lets it move faster


def translated(expr, values):
    done = {}
    for node in nodes([expr]):
        if node.value is not None:
            done[node] = node.value
        else:
            done[node] = OPERATIONS[node.op](*(done[arg] for arg in node.args)) if node.args else values[node.name]
    return done[expr]


def soft_max(a, b, width):
    return (a + b + casadi.sqrt((a - b) ** 2 + width**2)) / 2


def soft_clamp(value, low, high):
    width = 0.1 * (high - low)
    return soft_max(value, low, width) + high - soft_max(value, high, width)


def process_states(plant):
    """Those that matter to a trip, a reading or the product."""
    sheet = plant.flowsheet
    states = {state.field: state for state in sheet.states if not state.is_total}
    used = set(fields_in(sheet.temperature, sheet.product, *(each.measures for each in sheet.instruments.values())))
    for _ in states:
        used |= set(fields_in(*(states[name].rate for name in used & states.keys())))
    return {name: state for name, state in states.items() if name in used}


def key(field):
    return field.replace(".", "_")


class Estimator:
    """A metered valve's flow is an input, which keeps stiction and the valve's curve out of the balances."""

    def __init__(self, plant, tuning):
        sheet, self.tuning, self.plant = plant.flowsheet, tuning, plant
        states, period_s = process_states(plant), tuning.filter_period_s
        self.meters = {valve: followed(plant).instruments[at] for valve, at in followed(plant).meters.items()}
        self.full = {
            valve: evaluate(meter.true_value, plant.design | {f"valve.{valve}.opening": 1})
            for valve, meter in self.meters.items()
        }
        self.sensors = [each for each in sheet.instruments.values() if each not in self.meters.values()]
        trends = [f"{name}.trend" for name, (_, trend) in tuning.wander.items() if trend]
        self.names = [*states, *tuning.wander, *trends]

        model = do_mpc.model.Model("discrete")
        x = casadi.vcat([model.set_variable("_x", key(name)) for name in self.names])
        u = model.set_variable("_u", "openings", (len(sheet.valves), 1))
        values = plant.design | dict(zip(self.names, casadi.vertsplit(x), strict=True))
        for at, valve in enumerate(sheet.valves.values()):
            values[f"{valve.field}.opening"] = u[at] * values[f"{valve.field}.capacity"]
        rates = casadi.vcat(
            [
                translated(states[n].rate, values) if n in states else values.get(f"{n}.trend", 0) / 60
                for n in self.names
            ]
        )
        for sensor in self.sensors:
            shown = translated(sensor.true_value, values) + values[f"{sensor.field}.offset.value"]
            # A reading is the period's mean, so it is half a period old besides its lag.
            age_s = sensor.lag_s.constant + period_s / 2
            model.set_meas(sensor.name, shown - age_s * casadi.jtimes(shown, x, rates))
        f = casadi.Function("rates", [x, u], [rates])
        k1 = f(x, u)
        k2 = f(x + period_s / 2 * k1, u)
        k3 = f(x + period_s / 2 * k2, u)
        after = x + period_s / 6 * (k1 + 2 * k2 + 2 * k3 + f(x + period_s * k3, u))
        for at, name in enumerate(self.names):
            model.set_rhs(key(name), after[at])
        model.setup()

        self.ekf = do_mpc.estimator.EKF(model)
        self.ekf.settings.t_step = period_s
        self.ekf.setup()
        self.ekf.x0 = np.array([plant.design.get(name, 0.0) for name in self.names])
        walks = {name: 1e-3 * state.typical for name, state in states.items()}
        walks |= {name: walk for name, (walk, _) in tuning.wander.items()}
        walks |= {f"{name}.trend": walk for name, (_, walk) in tuning.wander.items()}
        variances = np.array([walks[name] ** 2 for name in self.names])
        spreads = {f"{each.field}.value": each for each in sheet.disturbances.values()}
        ranges = np.array([np.ptp(spreads[name].variation) / 2 if name in spreads else 0 for name in self.names])
        arrives = np.array([name in spreads and spreads[name].arrives_min > 0 for name in self.names])
        self.ekf.P0 = np.diag(variances + ranges**2 * ~arrives)
        self.ekf.set_initial_guess()
        self.walk, self.early_walk = (np.diag(v * period_s / 60) for v in (variances, ranges**2 * arrives))

        self.values = dict(zip(self.names, self.ekf.x0.cat.full().ravel(), strict=True))
        self.positions = {name: plant.design[f"{valve.field}.position"] / 100 for name, valve in sheet.valves.items()}
        self.passed = {name: np.full(2, self.positions[name]) for name in self.meters}
        self.readings, self.openings, self.last = [], [], np.full(len(self.sensors), np.nan)

    def update(self, measurements):
        openings = []
        for name, valve in self.plant.flowsheet.valves.items():
            command, before = measurements.series(f"{valve.loop}.OP").mean() / 100, self.positions[name]
            self.positions[name] += (command - before) * -np.expm1(-1 / valve.lag_s.constant)
            opening = position = (before + self.positions[name]) / 2
            if name in self.meters:
                opening = measurements.series(self.meters[name].tag).mean() / self.full[name]
                # Its capacity is the flow over the position, in the last two seconds or so that it was open.
                self.passed[name] += min(2 * position, 0.6) * (np.array([opening, position]) - self.passed[name])
                self.values[f"{valve.field}.capacity"] = min(np.divide(*self.passed[name]), 1)
            openings.append(opening)
        self.openings.append(openings)
        self.readings.append(
            [measurements[each.tag] if each.period_s else measurements.series(each.tag).mean() for each in self.sensors]
        )
        if len(self.readings) == self.tuning.filter_period_s:
            self.correct(measurements.time_s)

    def correct(self, time_s):
        sampled = np.array([bool(each.period_s) for each in self.sensors])
        y = np.where(sampled, self.readings[-1], np.mean(self.readings, axis=0))
        missing = np.isnan(y) | (sampled & (y == self.last))
        noise = np.array([each.noise.constant for each in self.sensors]) * np.where(missing, NO_READING, 1)
        walk = self.walk + self.early_walk * (time_s < VARIATION_S)
        u = np.mean(self.openings, axis=0)
        x = self.ekf.make_step(np.nan_to_num(y)[:, None], u[:, None], walk, np.diag(noise**2))
        self.ekf.data.init_storage()  # its log is copied whole at each step
        self.values |= dict(zip(self.names, x.ravel(), strict=True))
        self.readings, self.openings, self.last = [], [], y


class Controller:
    """It keeps the design production if it can, near the design point. Every constraint is soft."""

    def __init__(self, plant, tuning):
        sheet, self.plant, self.tuning = plant.flowsheet, plant, tuning
        states, self.setpoints = process_states(plant), list(movable_setpoints(plant).values())
        self.loops = [loop for loop in sheet.loops.values() if not is_flow_loop(sheet, loop)]
        self.unknowns = list(dict.fromkeys([*tuning.wander, *(name for each in tuning.branches for name in each)]))
        scales = {name: state.typical for name, state in states.items()}
        scales |= {f"{loop.field}.reset": 100 for loop in self.loops}
        scales |= {f"{loop.field}.wsp": 100 for loop in self.loops if loop.ramp}
        scales[CLOCK] = tuning.step_s * tuning.steps
        self.names = list(scales)

        model = do_mpc.model.Model("continuous")
        values = plant.design | {name: model.set_variable("_x", key(name)) for name in self.names}
        values |= {each.field: model.set_variable("_u", each.loop) for each in self.setpoints}
        now, trend = (model.set_variable("_tvp", name, (len(self.unknowns), 1)) for name in ("now", "trend"))
        grown = casadi.tanh(values[CLOCK] / tuning.trend_s)
        expected = now + trend * tuning.trend_s / 60 * grown
        error = grown * model.set_variable("_p", "error", (len(self.unknowns), 1))
        for at, name in enumerate(self.unknowns):
            values[name] = expected[at] * (1 + error[at]) if name.endswith("capacity") else expected[at] + error[at]
        rates, demands = self.close_loops(values)
        rates[CLOCK] = casadi.SX(1)
        rates |= {name: translated(state.rate, values) for name, state in states.items()}
        for name in self.names:
            model.set_rhs(key(name), rates[name])

        made = translated(sheet.product, values) / evaluate(sheet.product, plant.design)
        cost = soft_max(1 - made, 0, 0.02)
        for each in self.setpoints:
            true_setpoint = values[each.field] - values[f"sensor.{each.loop}.offset.value"]
            cost += tuning.pull * ((true_setpoint - each.design) / each.span) ** 2
        x, dx = (casadi.vcat([source[name] for name in states]) for source in (values, rates))
        excesses = []
        for trip in sheet.trips:
            room = None  # a trip needs all of its limits crossed; a rate is held to half of its limit
            for limit in trip.limits:
                watched = translated(sheet.watched[limit.signal].value, values)
                if limit.on_rate:
                    own = 10 * (0.5 - casadi.jtimes(watched, x, dx) / limit.value)
                else:
                    own = limit.value - tuning.back_off_k - watched
                room = own if room is None else soft_max(room, own, 0.5)
            excesses.append(-room)
        if tuning.most_cooling:
            opened = [name for name, valve in sheet.valves.items() if valve.on_trip == "open"]
            excesses += [(demands[name] - tuning.most_cooling) / 100 for name in opened]
        model.set_expression("cost", cost)
        model.set_expression("excesses", casadi.vcat(excesses))
        model.setup()

        self.mpc = mpc = do_mpc.controller.MPC(model)
        options = {"print_level": 0, "sb": "yes", "max_iter": 100, "tol": 1e-4}
        options |= {"warm_start_init_point": "yes", "mu_init": 1e-3}
        mpc.set_param(
            n_horizon=tuning.steps,
            t_step=tuning.step_s,
            n_robust=1,
            collocation_deg=2,
            store_lagr_multiplier=False,
            store_solver_stats=[],
            nlpsol_opts={"print_time": False, "ipopt": options},
        )
        mpc.set_objective(lterm=model.aux["cost"], mterm=casadi.DM(0))
        mpc.set_rterm(**{each.loop: tuning.move_cost for each in self.setpoints})
        for at in range(len(excesses)):
            mpc.set_nl_cons(f"limit{at}", model.aux["excesses"][at], 0, soft_constraint=True, penalty_term_cons=2)
        for name, scale in scales.items():
            mpc.scaling["_x", key(name)] = scale
        for name, state in states.items():
            mpc.bounds["lower", "_x", key(name)] = 250 if state.unit == "K" else -0.1 * state.typical
            mpc.bounds["upper", "_x", key(name)] = 500 if state.unit == "K" else 5 * state.typical
        for each in self.setpoints:
            mpc.scaling["_u", each.loop] = each.span
            mpc.bounds["lower", "_u", each.loop], mpc.bounds["upper", "_u", each.loop] = each.low, each.high
        errors, self.expected = mpc.get_p_template(1 + len(tuning.branches)), mpc.get_tvp_template()
        for at, branch in enumerate(tuning.branches, 1):
            errors["_p", at, "error"] = [branch.get(name, 0) for name in self.unknowns]
        mpc.set_p_fun(lambda _: errors)
        mpc.set_tvp_fun(lambda _: self.expected)
        mpc.setup()

    def close_loops(self, values):
        """Adds the valves' openings to `values`. Gives the loops' rates, and what each valve is asked for, in %."""
        sheet, rates, demands = self.plant.flowsheet, {}, {}

        def reading(name):
            return translated(sheet.instruments[name].true_value, values) + values[f"sensor.{name}.offset.value"]

        for loop in sheet.loops.values():
            setpoint, opening = values[f"{loop.field}.sp"], f"valve.{loop.valve}.opening"
            if loop not in self.loops:
                full = evaluate(sheet.instruments[loop.name].true_value, self.plant.design | {opening: 1})
                values[opening] = setpoint / full
                continue
            if loop.ramp:
                working = values[f"{loop.field}.wsp"]
                gap = (setpoint - working) / (loop.ramp / 60 * self.tuning.step_s / 2)
                rates[f"{loop.field}.wsp"], setpoint = loop.ramp / 60 * gap / casadi.sqrt(1 + gap**2), working
            reset = values[f"{loop.field}.reset"]
            demand = reset + loop.gain * (1 if loop.direct else -1) * (reading(loop.name) - setpoint)
            output = soft_clamp(demand, loop.op_low, loop.op_high)
            rates[f"{loop.field}.reset"] = ((reading(loop.slave) if loop.slave else output) - reset) / (
                60 * loop.reset_min
            )
            if loop.slave:
                values[f"loop.{loop.slave}.sp"] = output
            else:
                values[opening], demands[loop.valve] = output / 100 * values[f"valve.{loop.valve}.capacity"], demand
        return rates, demands

    def start_from(self, values, setpoints):
        self.mpc.reset_history()
        self.mpc.x0, self.mpc.u0 = np.array([values.get(name, 0) for name in self.names]), np.array(setpoints)
        self.mpc.opt_x_num["_eps"] = 0
        self.mpc.set_initial_guess()
        self.mpc.flags["initial_run"] = False

    def solve(self, values):
        """The setpoints, and whether IPOPT converged."""
        estimates = [values.get(name + end, 0) for end in ("", ".trend") for name in self.unknowns]
        self.expected.master = casadi.DM(estimates * (self.tuning.steps + 1))
        moves = self.mpc.make_step(np.array([values.get(name, 0) for name in self.names])).ravel()
        return moves, self.mpc.solver_stats["success"]


@cache
def controller(plant):
    return Controller(plant, TUNINGS[plant.name])


class RobustMPC:
    def __init__(self, plant):
        self.tuning = TUNINGS[plant.name]
        self.estimator, self.controller = Estimator(plant, self.tuning), controller(plant)
        self.resets = {loop: plant.design[f"{loop.field}.reset"] for loop in self.controller.loops}
        self.solved_s, self.solved_for, self.solves, self.failures = 0.0, plant.design, 0, 0
        self.controller.start_from(plant.design, [each.design for each in self.controller.setpoints])

    def decide(self, measurements):
        if measurements["SIS.Tripped"]:
            return None
        self.estimator.update(measurements)
        values = dict(self.estimator.values)
        for loop in self.resets:
            feedback = measurements.series(f"{loop.slave}.PV" if loop.slave else f"{loop.name}.OP").mean()
            self.resets[loop] += (feedback - self.resets[loop]) * -np.expm1(-1 / (60 * loop.reset_min))
            values[f"{loop.field}.reset"] = self.resets[loop]
            values[f"{loop.field}.wsp"] = measurements[f"{loop.name}.WSP"]
        if measurements.time_s < self.solved_s + self.tuning.period_s and not self.surprised(values):
            return None
        self.solved_s, self.solved_for, setpoints = measurements.time_s, values, self.controller.setpoints
        moves, converged = self.controller.solve(values)
        if not converged:
            self.controller.start_from(values, [measurements[each.tag] for each in setpoints])
            moves, converged = self.controller.solve(values)
        self.solves, self.failures = self.solves + 1, self.failures + (not converged)
        if not converged:  # an unfinished solution may only lower a setpoint
            moves = [min(move, measurements[each.tag]) for each, move in zip(setpoints, moves, strict=True)]
        return Decision(
            {each.tag: float(np.clip(move, each.low, each.high)) for each, move in zip(setpoints, moves, strict=True)}
        )

    def surprised(self, values):
        for name, size in self.tuning.surprise.items():
            now, then = values[name], self.solved_for[name]
            if (now < (1 - size) * then) if name.endswith("capacity") else abs(now - then) > size:
                return True
        return False
