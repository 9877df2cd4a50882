"""What must hold after a soak. Each check yields its breaches, in words."""

import math
import re
from bisect import bisect_right
from collections import Counter
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from tests.simulated import TABLE
from tests.soak.run import KILLS_END
from twin.history.records import BAD, SECOND, EventKind
from twin.tags.declarations import Cause

HIGH_TEMPERATURE, HIGH_RATE = "high temperature", "high rate of temperature rise"
SILENCE_TRIPS_US = 2 * SECOND
GROWTH_MB, GROWTH_SHARE = 5.0, 0.03


class Row(NamedTuple):
    stamp: int
    time_s: float
    true_k: float
    tripped: bool


def at(evidence, tag, stamp):
    samples = evidence.journal[tag]
    return samples[max(bisect_right(samples, stamp, key=lambda sample: sample[0]) - 1, 0)][1]


def rows(evidence):
    tags = ("Sim.Time", "Truth.T", "SIS.Tripped")
    stamps = sorted({sample[0] for tag in tags for sample in evidence.journal[tag]})
    return [Row(stamp, *(at(evidence, tag, stamp) for tag in tags)) for stamp in stamps]


def trips(evidence):
    return [event for event in evidence.events if event.kind == EventKind.TRIP and event.new]


def supervisor_writes(evidence):
    return [event for event in evidence.events if event.kind == EventKind.WRITE and event.user == "supervisor"]


def _blows(evidence, target, *hows):
    return [blow for blow in evidence.blows if blow.target == target and (not hows or blow.how in hows)]


def _lost_to_a_kill(evidence, stamp):
    return any(0 <= kill.began_us - stamp <= SECOND for kill in _blows(evidence, "twin", "kill"))


def no_missed_trip(evidence):
    """A row may show a crossing that the next scan acts on, so the breach is to be untripped two scans after it."""
    table, subject = rows(evidence), evidence.subject
    hot_since_s = math.inf
    for before, row in pairwise(table):
        elapsed_s = row.time_s - before.time_s
        hot_since_s = min(hot_since_s, before.time_s) if before.true_k >= subject.trip_k else math.inf
        if before.tripped or elapsed_s < 0.25:
            continue
        if before.time_s - hot_since_s >= subject.response_s or (row.true_k >= subject.trip_k + 2 and not row.tripped):
            yield f"untripped at {max(before.true_k, row.true_k):.1f} K, at {before.time_s:g} s"
        rate = (row.true_k - before.true_k) / elapsed_s * 60
        if (
            elapsed_s >= 1
            and before.true_k > subject.rate_above_k
            and rate > 1.1 * subject.rate_k_min
            and not row.tripped
        ):
            yield f"untripped after a rise of {rate:.0f} K/min, at {row.time_s:g} s"
    for trip in trips(evidence):
        if (true_k := at(evidence, "Truth.T", trip.time_us)) >= subject.trip_k + 2:
            yield f"tripped only at {true_k:.1f} K, at {trip.plant_time_s:g} s"
    for blow in _blows(evidence, "interlock", "kill", "freeze"):
        due = blow.began_us + SILENCE_TRIPS_US
        # A twin that is away, or is restarted and waits for its interlock, runs no scan that could go unanswered.
        away = any(
            other.began_us < due and blow.began_us < other.ended_us + (5 * SECOND if other.how == "kill" else 0)
            for other in _blows(evidence, "twin", "kill", "freeze")
        )
        latched = any(row.tripped for row in table if blow.began_us <= row.stamp <= due)
        if blow.released_us > due and not away and not latched and not at(evidence, "SIS.Tripped", blow.began_us):
            yield f"untripped 2 s after the interlock's {blow.how} at {blow.at_s:.0f} s"


def latch_holds(evidence):
    resets = [event.time_us for event in evidence.events if event.source == "SIS.Reset" and not event.refusal]
    for before, row in pairwise(rows(evidence)):
        if before.tripped and not row.tripped and not any(abs(stamp - row.stamp) < SECOND for stamp in resets):
            yield f"the latch cleared with no reset, at {row.time_s:g} s"


def no_trip_without_cause(evidence):
    recorded, subject = trips(evidence), evidence.subject
    for before, row in pairwise(rows(evidence)):
        if row.tripped > before.tripped and not any(abs(trip.time_us - row.stamp) < SECOND for trip in recorded):
            yield f"no event for the trip at {row.time_s:g} s"
    for trip in recorded:
        true_k, stamp = at(evidence, "Truth.T", trip.time_us), trip.time_us
        real = {
            HIGH_TEMPERATURE: true_k > subject.trip_k - 0.1,
            HIGH_RATE: true_k > subject.rate_above_k,
            TABLE.causes[Cause.HEARTBEAT_LOST]: any(
                blow.began_us < stamp < blow.ended_us + SILENCE_TRIPS_US
                for blow in _blows(evidence, "interlock", "kill", "freeze")
            ),
        }
        if not real.get(trip.new):
            yield f"the trip at {trip.plant_time_s:g} s, at {true_k:.1f} K, had no such cause as {trip.new!r}"


def no_write_without_audit(evidence):
    passed = {record["id"] for record in evidence.audit if record["kind"] == "verdict" and record["passed"]}
    unspent = [
        (tag, value, record["time_s"])
        for record in evidence.audit
        if record["kind"] == "write" and record["id"] in passed
        for tag, value in record["setpoints"].items()
    ]
    for write in supervisor_writes(evidence):
        for entry in unspent:
            if entry[:2] == (write.source, write.new) and 0 <= write.plant_time_s - entry[2] <= 6:
                unspent.remove(entry)
                break
        else:
            yield f"no audit record of {write.source} = {write.new} at {write.plant_time_s:g} s"


def a_restart_costs_a_healthy_plant_nothing(evidence):
    for write in supervisor_writes(evidence):
        if evidence.calm_us[0] <= write.time_us <= evidence.calm_us[1]:
            yield f"the restarted supervisor set {write.source} to {write.new} on a healthy plant"


def _instruments_error(evidence):
    """By how much measured production exceeds the true one, in total.

    The analyser is a minute or two late, so while a start-up lowers the conversion it shows a quarter too much. That
    comes to 3 to 6 % of a short run, and is not the report's error.
    """
    error, reached_s = 0.0, math.inf
    for before, after in reversed(list(pairwise(evidence.journal["Sim.Time"]))):
        reached_s = min(reached_s, after[1])  # what a crash undid lies beyond the time at which the twin resumed
        excess = at(evidence, "R101.Production", after[0]) - at(evidence, "Truth.Production", after[0])
        error += excess * max(reached_s - before[1], 0) / 60
    return error


def report_agrees_with_the_truth(evidence):
    """To the report's last digit, with room for the second between samples in which a kill or a trip falls."""
    text, latch = "\n".join(evidence.report.headline), [value for _, value, _ in evidence.journal["SIS.Tripped"]]
    totals = [
        ("Plant time", evidence.journal["Sim.Time"][-1][1] / 60, 0.05, 0.002),
        ("Trips", sum(after > before for before, after in pairwise(latch)), 0, 0),
    ]
    if "R101.Production" in evidence.journal:  # a batch does not measure its production
        produced = evidence.journal["Truth.Produced"][-1][1] + _instruments_error(evidence)
        totals.append(("Production, from measurements", produced, 0.5 + len(trips(evidence)), 0.002))
    for what, truth, rounding, share in totals:
        found = re.search(rf"{what}: (?:about )?([\d.]+)", text)
        if abs(float(found[1]) - truth) > rounding + share * truth:
            yield f"the report says {found[0]!r}, and the truth is {truth:.1f}"


def lost_samples(evidence):
    return [(tag, stamp) for (tag, stamp), value in evidence.seen.items() if at(evidence, tag, stamp) != value]


def no_history_lost(evidence):
    if evidence.integrity != "ok":
        yield f"the journal is damaged: {evidence.integrity}"
    for tag, stamp in lost_samples(evidence):
        if not _lost_to_a_kill(evidence, stamp):
            yield f"a client saw {tag} at {stamp}, and the journal does not have it"
    for tag, samples in evidence.journal.items():
        if any(later[0] <= earlier[0] for earlier, later in pairwise(samples)):
            yield f"the times of {tag} do not rise"


def influx_equals_journal(evidence):
    for tag, samples in evidence.journal.items():
        kept = {stamp: None if quality & BAD else value for stamp, value, quality in samples}
        wanted = {stamp: value for stamp, value in kept.items() if stamp <= evidence.forwarded_us}
        if missing := sum(evidence.influx[tag].get(stamp, ...) != value for stamp, value in wanted.items()):
            yield f"InfluxDB lacks or has altered {missing} of {len(wanted)} samples of {tag}"
        if extra := evidence.influx[tag].keys() - kept.keys():
            yield f"InfluxDB has {len(extra)} samples of {tag} that the journal lacks"
    ours = Counter((event.time_us, event.message) for event in evidence.events)
    theirs = Counter(evidence.influx_events)
    if missing := [key for key in ours - theirs if key[0] <= evidence.forwarded_us]:
        yield f"InfluxDB lacks {len(missing)} events"
    if doubled := theirs - ours:
        yield f"InfluxDB has {doubled.total()} events too many"


def _struck_s(evidence, blow):
    return at(evidence, "Sim.Time", blow.began_us)


def memory_mb(evidence):
    """Each process's median in the second and in the last quarter of the time after the kills."""
    last_kill_s = max(
        evidence.plant_s * KILLS_END, *(_struck_s(evidence, x) for x in evidence.blows if x.how == "kill")
    )
    calm = [sizes for time_s, sizes in evidence.memory if time_s > last_kill_s]
    quarter = len(calm) // 4
    return {
        name: [median(sizes.get(name, 0) for sizes in part) for part in (calm[quarter : 2 * quarter], calm[-quarter:])]
        for name in calm[-1]
    }


def flat_memory(evidence):
    for name, (early, late) in memory_mb(evidence).items():
        if late - early > max(GROWTH_MB, GROWTH_SHARE * early):
            yield f"the {name} grew from {early:.0f} to {late:.0f} MB"


def all_recover(evidence):
    yield from (f"{name} did not come back" for name in evidence.unserved)
    yield from (f"the {name} ended with code {code}" for name, code in evidence.exit_codes.items() if code)
    yield from (f"the {name} logged a traceback" for name, log in evidence.logs.items() if "Traceback" in log)


def was_a_real_test(evidence):
    causes = {trip.new for trip in trips(evidence)}
    if not causes & {HIGH_TEMPERATURE, HIGH_RATE}:
        yield "the process never demanded a trip"
    if not supervisor_writes(evidence):
        yield "the supervisor never wrote"
    if not evidence.seen:
        yield "the witness saw nothing"


CHECKS = (
    no_missed_trip,
    latch_holds,
    no_trip_without_cause,
    no_write_without_audit,
    a_restart_costs_a_healthy_plant_nothing,
    report_agrees_with_the_truth,
    no_history_lost,
    influx_equals_journal,
    flat_memory,
    all_recover,
    was_a_real_test,
)
