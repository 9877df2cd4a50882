"""Writes 160 scenarios of random faults into the folder given, for `exotherm evaluate`. Every second one has two."""

import json
import random
import sys
from pathlib import Path

# The largest of each, in the tag's units. The three sensors that close a loop are drawn twice as often.
SENSORS = {
    "TIC101": {"drift": 1.5, "bias": 6, "noise": 0.5},
    "TIC102": {"drift": 2, "bias": 10, "noise": 0.8},
    "FIC101": {"drift": 4, "bias": 25, "noise": 4},
    "FI102": {"drift": 5, "bias": 30, "noise": 5},
    "TI103": {"drift": 1, "bias": 8, "noise": 1},
    "AI101": {"drift": 0.03, "bias": 0.2, "noise": 0.05},
}
VALVE_SIZES = {"stiction": (2, 35, 1), "capacity": (0, 0.6, 2)}  # from, to, and decimals
CHANGES = (
    ("heat_transfer", -60, -5),
    ("catalyst_activity", -40, 60),
    ("feed_concentration", -25, 35),
    ("feed_temperature", -15, 30),
    ("coolant_temperature", -5, 25),
)
draw = random.Random(1)


def sensor_fault():
    target = draw.choice([name for name in SENSORS for _ in range(2 if "C" in name else 1)])
    kind = draw.choice(("drift", "drift", "bias", "noise", "freeze", "fail"))
    if kind in ("freeze", "fail"):
        return {"target": target, "kind": kind}
    signs = {"drift": (-1, -1, 1), "bias": (-1, 1)}.get(kind)
    share = draw.choice(signs) * draw.uniform(0.1, 1) if signs else draw.uniform(0.2, 1)
    return {"target": target, "kind": kind, "size": round(share * SENSORS[target][kind], 3)}


def valve_fault():
    target = draw.choice(("coolant_valve", "coolant_valve", "feed_valve"))
    kind = draw.choice(("stiction", "stuck", "capacity", "capacity"))
    if kind == "stuck":
        return {"target": target, "kind": kind}
    low, high, decimals = VALVE_SIZES[kind]
    return {"target": target, "kind": kind, "size": round(draw.uniform(low, high), decimals)}


def process_fault():
    target, low, high = draw.choice(CHANGES)
    step = {"target": target, "kind": "change", "size": round(draw.uniform(low, high), 1)}
    return step | ({"over_min": draw.choice((1, 2, 5, 10, 15))} if draw.random() < 0.8 else {})


def fault():
    onset, place = round(draw.uniform(2, 10), 2), draw.random()
    what = sensor_fault() if place < 0.4 else valve_fault() if place < 0.62 else process_fault()
    return {"at_min": onset} | what | ({"for_min": draw.choice((2, 5, 8))} if draw.random() < 0.2 else {})


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for number in range(160):
    scenario = {"duration_min": 25, "variation": True, "faults": [fault() for _ in range(1 + number % 2)]}
    (folder / f"r{number:03}.json").write_text(json.dumps(scenario))
