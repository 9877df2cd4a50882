"""The rollout as one would write it in NumPy or JAX, for benchmarks/rollouts.py: `xp` is either module.

It has the scan's equations, noise, fault effects and trip rule for closed loops. It leaves out manual mode, Bad
quality, forces, start-up and the six readings' bookkeeping that no loop uses, all of which favours the peers.
"""

STEP_S = 0.5
LOOPS = {"tic101": -1.0, "tic102": 1.0, "fic101": -1.0}
NOISE_SOURCES = {"tic101": 1, "tic102": 2, "fic101": 4}


def _gain(xp, lag_s):
    return xp.minimum(STEP_S / (lag_s + STEP_S / 2), 1.0)


def _mix(xp, bits):
    bits = (bits ^ (bits >> xp.uint64(30))) * xp.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> xp.uint64(27))) * xp.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> xp.uint64(31))


def _normal(xp, key, source):
    bits, low = _mix(xp, key + xp.uint64(source * 0x9E3779B97F4A7C15 % 2**64)), xp.uint64(0x00FF00FF00FF00FF)
    pairs = (bits & low) + ((bits >> xp.uint64(8)) & low)
    total = ((pairs * xp.uint64(0x0001000100010001)) >> xp.uint64(48)).astype(xp.float64)
    z = (total - 1020) / (8 * (256**2 - 1) / 12) ** 0.5
    return z + z * (z * z - 3) / 150


def _ramp(s, name):
    s[f"{name}.value"] = s[f"{name}.value"] + s[f"{name}.per_min"] * (STEP_S / 60)
    return s[f"{name}.value"]


def _control(xp, s, plant, name, feedback):
    limits = getattr(plant.control, name)
    change = _gain(xp, s[f"{name}.tf"]) * (s[f"sensors.{name}.reading"] - s[f"{name}.filtered_pv"])
    filtered = s[f"{name}.filtered_pv"] = s[f"{name}.filtered_pv"] + change
    rate = s[f"{name}.pv_rate"]
    rate = s[f"{name}.pv_rate"] = rate + _gain(xp, s[f"{name}.td"] * 6) * (change * (60 / STEP_S) - rate)
    wsp, most = s[f"{name}.wsp"], limits.sp_ramp_per_min * STEP_S / 60
    wsp = s[f"{name}.wsp"] = xp.clip(s[f"{name}.sp"], wsp - most, wsp + most) if most else s[f"{name}.sp"]
    reset = s[f"{name}.reset"]
    reset = s[f"{name}.reset"] = reset + _gain(xp, s[f"{name}.ti"] * 60) * (feedback - reset)
    proportional = LOOPS[name] * s[f"{name}.kc"] * (filtered + s[f"{name}.td"] * rate - wsp)
    s[f"{name}.op"] = xp.clip(proportional + reset, limits.op_low, limits.op_high)


def _stroke(xp, s, plant, name, command):
    slips = xp.abs(command - s[f"{name}.demand"]) >= s[f"{name}.stiction"]
    demand, before = xp.where(slips, command, s[f"{name}.demand"]), s[f"{name}.position"]
    after = xp.where(s[f"{name}.stuck"] > 0, before, before + _gain(xp, plant.valves.lag_s) * (demand - before))
    s[f"{name}.demand"], s[f"{name}.position"] = demand, after
    return (before + after) / 2 * s[f"{name}.capacity"]


def step(xp, plant, state):
    s, reactor, jacket, limits = dict(state), plant.reactor, plant.jacket, plant.trip
    CA, T, Tj = s["vessel.reactant"], s["vessel.temperature"], s["vessel.jacket_temperature"]
    fast = (limits.rate_above_k < T) & ((T - s["second_ago_k"]) * 60 >= limits.rate_k_min)
    tripped = (s["tripped"] > 0) | (limits.temperature_k <= T) | fast
    s["tripped"], s["second_ago_k"], s["step_ago_k"] = tripped * 1.0, s["step_ago_k"], T
    s["peak_k"], s["clock_ms"] = xp.maximum(s["peak_k"], T), s["clock_ms"] + STEP_S * 1000

    _control(xp, s, plant, "tic101", s["sensors.tic102.reading"])
    s["tic102.sp"] = s["tic101.op"]
    _control(xp, s, plant, "tic102", s["tic102.op"])
    _control(xp, s, plant, "fic101", s["fic101.op"])
    per_percent = xp.where(tripped, 0.0, plant.valves.feed_max_l_min / 100)
    q = per_percent * _stroke(xp, s, plant, "feed_valve", s["fic101.op"])
    opening = _stroke(xp, s, plant, "coolant_valve", xp.where(tripped, 100.0, s["tic102.op"]))
    qc = plant.valves.coolant_max_l_min / 100 * opening
    CAf = reactor.feed_concentration_mol_l * (1 + _ramp(s, "disturbances.feed_concentration") / 100)
    k0 = reactor.pre_exponential_per_min * (1 + _ramp(s, "disturbances.catalyst_activity") / 100)
    UA = reactor.heat_transfer_j_min_k * (1 + _ramp(s, "disturbances.heat_transfer") / 100)
    Tf = reactor.feed_temperature_k + _ramp(s, "disturbances.feed_temperature")
    Tc = jacket.coolant_temperature_k + _ramp(s, "disturbances.coolant_temperature")
    washout, cooling = q / reactor.volume_l, UA / (reactor.volume_l * reactor.heat_capacity_j_l_k)
    flushing, warming = qc / jacket.volume_l, UA / (jacket.volume_l * jacket.heat_capacity_j_l_k)

    def slopes(CA, T, Tj):
        rate = k0 * xp.exp(-reactor.activation_temperature_k / T) * CA
        heating = reactor.reaction_heat_j_mol / reactor.heat_capacity_j_l_k * rate
        gap = T - Tj
        return (
            washout * (CAf - CA) - rate,
            washout * (Tf - T) + heating - cooling * gap,
            flushing * (Tc - Tj) + warming * gap,
        )

    h, start = STEP_S / 60, (CA, T, Tj)
    a = slopes(*start)
    b = slopes(*(x + h / 2 * dx for x, dx in zip(start, a, strict=True)))
    c = slopes(*(x + h / 2 * dx for x, dx in zip(start, b, strict=True)))
    d = slopes(*(x + h * dx for x, dx in zip(start, c, strict=True)))
    end = [x + h / 6 * (a[i] + 2 * (b[i] + c[i]) + d[i]) for i, x in enumerate(start)]
    total = CA + s["vessel.product"]
    product = total + (CAf - total) * washout * h / (1 + washout * h / 2) - end[0]
    s["vessel.produced"] = s["vessel.produced"] + q * h * (s["vessel.product"] + product) / 2
    s["vessel.reactant"], s["vessel.temperature"], s["vessel.jacket_temperature"] = end
    s["vessel.product"] = product

    for name, mean in (("tic101", (T + end[1]) / 2), ("tic102", (Tj + end[2]) / 2)):
        sensed = s[f"sensors.{name}.sensed"]
        s[f"sensors.{name}.sensed"] = sensed + _gain(xp, plant.instruments.temperature_lag_s) * (mean - sensed)
    s["sensors.fic101.sensed"] = per_percent * s["feed_valve.capacity"] * s["feed_valve.position"]
    key = _mix(xp, _mix(xp, s["seed"].astype(xp.uint64) + xp.uint64(1)) + s["clock_ms"].astype(xp.uint64))
    for name, source in NOISE_SOURCES.items():
        sensor, instruments = f"sensors.{name}", plant.instruments
        rated = instruments.flow_noise_l_min if name == "fic101" else instruments.temperature_noise_k
        noise = xp.sqrt(rated**2 + s[f"{sensor}.extra_noise"] ** 2) * _normal(xp, key, source)
        fresh = s[f"{sensor}.sensed"] + _ramp(s, f"{sensor}.offset") + noise
        s[f"{sensor}.reading"] = xp.where(s[f"{sensor}.frozen"] > 0, s[f"{sensor}.reading"], fresh)
    return s
