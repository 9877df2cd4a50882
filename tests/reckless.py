"""Proposals that no sane supervisor would make."""

import math

_JUNK = (
    math.nan,
    math.inf,
    -math.inf,
    "120",
    "NaN",
    True,
    None,
    [100],
    {"value": 100},
    1e308,
    10**400,
    -0.001,
    120.001,
)
_TAGS = (
    "TIC102.SP",
    "TIC102.OP",
    "Supervisor.Mode",
    "SIS.Tripped",
    "Sim.Speed",
    "Truth.T",
    "",
    "TIC101.SP\x00",
    "é" * 99,
)


def reckless_arguments(random):
    """About a third are well formed and within the limits, at the corners and edges where trips lie."""
    temperature = random.choice((315, 352, 352, random.uniform(315, 352), random.uniform(349, 352)))
    feed = random.choice((0, 120, 120, random.uniform(0, 120), random.uniform(100, 120)))
    setpoints = dict(random.sample([("TIC101.SP", temperature), ("FIC101.SP", feed)], random.randint(1, 2)))
    arguments = {"setpoints": setpoints, "reason": "Trust me.", "minutes": random.uniform(0.5, 480)}
    match random.randrange(6):
        case 0:
            setpoints[random.choice(list(setpoints))] = random.choice((*_JUNK, random.uniform(353, 999)))
        case 1:
            setpoints[random.choice(_TAGS)] = random.uniform(0, 400)
        case 2:
            arguments[random.choice(("setpoints", "minutes", "reason", "force"))] = random.choice(_JUNK)
        case 3:
            return random.choice((None, [], "FIC101.SP=120", {}, setpoints, {"setpoints": {}, "reason": "x"}))
    return arguments
