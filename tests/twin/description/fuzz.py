"""Spoils plant files at random. Each must be read and run, or be refused with its line.

The tests try a few dozen. For more: `python -m tests.twin.description.fuzz MINUTES [FIRST_SEED]`.
"""

import itertools
import os
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

from tests.twin.description.example import GLYCOL, plant_from
from twin.config.plants import bundled_plants
from twin.config.scenario import Scenario
from twin.errors import UserError
from twin.simulation.simulation import Simulation

ODD = ["0", "-1", "1e308", "1e-300", "nan", "[]", "{}", "[1, 2]", "{a: b}", "[[1]]", "true", "''", "~", "T", "1/0", "é"]
ODD += ["0 s", "0 K", "0 L", "1e30 L", "-5 %", "1e9 s", "R101.T", "TIC101.PV", "K^9", "none", "0 m3/h", "[0, 0]"]
TOKEN = re.compile(r"(?<=[:,\[] )[^,{}\[\]\n#:]+(?=[,}\]\n#])|[\w.]+")
NUMBER = re.compile(r"(?<![\w.])\d+(\.\d+)?")
SIGNS = "()[]{}:,-+*/^<>=&!|%#'\" \t\n\\.0"


def spoilt(text, draw):
    """With a value, word, number or sign replaced, or a line dropped, repeated or moved."""
    text = re.sub(r"(?m)^\s*#.*\n", "", text)
    for _ in range(draw.choice((1, 1, 2))):
        tokens, lines, kind = [*TOKEN.finditer(text)], text.splitlines(keepends=True), draw.random()
        if kind < 0.2:
            line = lines.pop(draw.randrange(len(lines)))
            for _ in range(draw.choice((0, 0, 0, 1, 2))):
                lines.insert(draw.randrange(len(lines)), line)
            text = "".join(lines)
        elif kind < 0.3:
            place = draw.randrange(len(text))
            text = text[:place] + draw.choice(SIGNS) + text[place + draw.randrange(2) :]
        elif kind < 0.5:
            old = draw.choice([*NUMBER.finditer(text)])
            new = float(old[0]) * draw.choice((0, -1, 1e-9, 1e-3, 0.1, 10, 1e3, 1e9))
            text = f"{text[: old.start()]}{new:g}{text[old.end() :]}"
        else:
            old, new = draw.choice(tokens), draw.choice((draw.choice(ODD), draw.choice(tokens)[0]))
            text = text[: old.start()] + new + text[old.end() :]
    return text


def samples():
    return {"glycol": GLYCOL} | {name: path.read_text(encoding="utf-8") for name, path in bundled_plants().items()}


def outcome(folder, text):
    try:
        plant = plant_from(folder, text)
    except UserError as error:
        if not str(error).startswith(os.fspath(folder)):
            raise
        return "refused"
    try:
        Simulation(plant, Scenario()).advance(2)
    except UserError:
        return "stopped"
    return "ran"


def main(minutes, first_seed=0):
    warnings.simplefilter("error", RuntimeWarning)
    folder, counts, ends = Path(tempfile.mkdtemp()), Counter(), time.monotonic() + 60 * float(minutes)
    for seed, (name, text) in enumerate(itertools.cycle(samples().items()), int(first_seed)):
        if time.monotonic() > ends:
            break
        began, text = time.process_time(), spoilt(text, random.Random(seed))
        try:
            counts[outcome(folder, text)] += 1
            assert time.process_time() - began < 20, "it took over 20 s"
        except Exception:  # noqa: BLE001 - each is a finding
            counts["FAILED"] += 1
            (kept := folder / f"{name}-{seed}.yaml").write_text(text, encoding="utf-8")
            print(kept, traceback.format_exc(-2), flush=True)
    print(dict(counts))
    return bool(counts["FAILED"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
