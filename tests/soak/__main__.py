"""`make soak`: a plant day with twenty clients, while each process and InfluxDB is killed, frozen and disconnected."""

import asyncio
import functools
import pickle
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from tests.soak import checks
from tests.soak.run import EVERY_BLOW, draw_blows, soak
from tests.soak.subjects import SUBJECTS


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("--plant", type=click.Choice(SUBJECTS), default="reactor", show_default=True)
@click.option("--hours", type=float, help="Of plant time.  [default: 24 for the reactor, and 4 for a batch]")
@click.option("--rounds", default=7, show_default=True, help=f"Each has {len(EVERY_BLOW)} blows, one of every kind.")
def main(seed, plant, hours, rounds):
    hours = hours or SUBJECTS[plant].hours
    folder, began = Path(tempfile.mkdtemp(prefix="exotherm-soak-")), time.monotonic()
    print(f"The state and the logs are in {folder}, and stay there if the soak fails.", flush=True)
    blows, say = draw_blows(seed, hours * 3600, rounds), functools.partial(print, flush=True)
    evidence = asyncio.run(soak(folder, SUBJECTS[plant], seed, hours * 3600, blows, say))
    (folder / "evidence.pickle").write_bytes(pickle.dumps(evidence))
    print(f"\n{evidence.plant_s / 3600:.1f} plant hours and {len(blows)} blows in {time.monotonic() - began:.0f} s")
    if not report(evidence):
        sys.exit(1)
    shutil.rmtree(folder)


def report(evidence):
    kills = [blow.began_us for blow in evidence.blows if (blow.how, blow.target) == ("kill", "twin")]
    lost = checks.lost_samples(evidence)
    oldest_us = max((min(abs(kill - stamp) for kill in kills) for _, stamp in lost), default=0)
    print(f"Trips: {dict(Counter(trip.new for trip in checks.trips(evidence)))}")
    print(f"Supervisor's writes: {len(checks.supervisor_writes(evidence))}")
    print(f"Journal: {sum(map(len, evidence.journal.values()))} samples, {len(evidence.events)} events")
    print(f"Seen by a client: {len(evidence.seen)}; lost: {len(lost)}, at most {oldest_us / 1e6:.2f} s before a kill")
    for name, (early, late) in checks.memory_mb(evidence).items():
        print(f"Memory of the {name}: {early:.1f} MB, then {late:.1f} MB")
    found = {check.__name__.replace("_", " "): list(check(evidence)) for check in checks.CHECKS}
    for name, breaches in found.items():
        print(f"{'FAILED' if breaches else 'ok':8}{name}", *breaches[:10], sep="\n          ")
    return not any(found.values())


if __name__ == "__main__":
    main()
