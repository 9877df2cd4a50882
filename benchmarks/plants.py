"""Every bundled plant through the real commands, and two plant files that nothing was tuned to.

Those two are seeded random networks of 10 and of 30 reactions. Each plant gets a new file that extends it and changes a
parameter by a hair, so nothing of it is in the cache. `up` is timed to its `Ready` line after that edit, and once more
unchanged. The second is then left idle in real time for its memory and CPU share, and stepped in lockstep with its
interlock and supervisor. `check` follows another edit. Each time is one run: wall seconds, then CPU seconds.
Name plants as arguments to run only those.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from _running import running_plant, timed
from rollouts import random_plant

from twin.config.plants import bundled_plants, load_plant

IDLE_S, STEPPED_S = 5, 60
NETWORKS = {"10-reactions": 10, "30-reactions": 30}


def edited(base, folder):
    name, parameter = next((name, each) for name, each in load_plant(base).parameters.items() if each.uncertainty)
    value = parameter.value * (1 + 1e-6 * random.random())
    for key in reversed(name.split(".")):
        value = {key: value}
    (path := folder / "edited.yaml").write_text(json.dumps({"extends": base, "parameters": value}))
    return path


def show(what, wall_s, cpu_s, target=""):
    print(f"  {what:38}{wall_s:7.1f} s{cpu_s:7.1f} s of CPU   {target}", flush=True)


def measure(base, folder):
    plant, state = ("--plant", edited(base, folder)), ("--state-dir", folder / "state")
    with running_plant(*plant, *state) as up:
        show("up, after an edit", *up.ready, "≤ 5 s")
    with running_plant(*plant, *state) as up:
        show("up, unchanged", *up.ready, "≤ 5 s")
        time.sleep(1)
        before = up.cpu_s()
        time.sleep(IDLE_S)
        print(f"  {'idle':38}{up.memory_mb():7.0f} MB{(up.cpu_s() - before) / IDLE_S:6.0%} of a core  ≤ 550 MB, 20 %")
        timed("speed", 0, *state)
        before = up.cpu_s()
        show(f"step {STEPPED_S}", timed("step", STEPPED_S, *state)[0], up.cpu_s() - before)
    for policy, minutes in (("none", 40), ("none", 400), ("planner", 40)):
        (scenario := folder / "healthy.yaml").write_text(f"duration_min: {minutes}\nvariation: true\n")
        show(f"run --policy {policy}, {minutes} min", *timed("run", scenario, *plant, "--policy", policy))
    show("check, after an edit", *timed("check", edited(base, folder)), "≤ 10 s")


if __name__ == "__main__":
    for name in sys.argv[1:] or (*bundled_plants(), *NETWORKS):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            print(name, flush=True)
            count = NETWORKS.get(name)
            measure(random_plant(Path(temporary, "network.yaml"), count + 2, count) if count else name, Path(temporary))
