"""The short form of `make soak`, and for each of its checks, spoiled evidence that it must catch."""

import asyncio
from copy import deepcopy
from dataclasses import replace

import pytest

from tests.programs import posix_only
from tests.simulated import TABLE
from tests.soak import checks
from tests.soak.run import EVERY_BLOW, Blow, draw_blows, soak
from tests.soak.subjects import REACTOR
from twin.history.records import SECOND, EventKind
from twin.tags.declarations import Cause

pytestmark = posix_only

PLANT_S, FAULTS_FIRST_S = 600, 150


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    """Every kind of blow once, after two faults have had the plant to themselves."""
    blows = [
        replace(blow, at_s=blow.at_s + FAULTS_FIRST_S, length_s=min(blow.length_s, 3.0))
        for blow in draw_blows(1, PLANT_S - FAULTS_FIRST_S, rounds=1)
    ]
    return asyncio.run(soak(tmp_path_factory.mktemp("soak"), replace(REACTOR, fault_every_s=30), 1, PLANT_S, blows))


def test_the_full_form_has_a_hundred_blows_or_more_and_repeats_with_its_seed():
    from tests.soak.__main__ import main

    rounds = next(option.default for option in main.params if option.name == "rounds")
    blows = draw_blows(0, 86_400, rounds)
    assert len(blows) >= 100
    assert {(blow.how, blow.target) for blow in blows} == set(EVERY_BLOW)
    assert blows == draw_blows(0, 86_400, rounds) != draw_blows(1, 86_400, rounds)


# Memory has not settled in so short a run.
@pytest.mark.parametrize("check", [check for check in checks.CHECKS if check is not checks.flat_memory])
def test_a_short_soak_breaches_nothing(evidence, check):
    assert list(check(evidence)) == []


def rewrite(evidence, tag, change):
    evidence.journal[tag] = [(stamp, change(stamp, value), quality) for stamp, value, quality in evidence.journal[tag]]


def run_hot(evidence):
    rewrite(evidence, "Truth.T", lambda stamp, value: value + 15)


def ignore_a_frozen_interlock(evidence):
    began_us = evidence.journal["Sim.Time"][0][0] - 10 * SECOND
    evidence.blows.append(Blow("freeze", "interlock", 0, 5, False, began_us, *[began_us + 5 * SECOND] * 2))


def drop_the_latch(evidence):
    evidence.events = [event for event in evidence.events if event.source != "SIS.Reset"]
    stamp = checks.trips(evidence)[0].time_us
    evidence.journal["SIS.Tripped"] = [(stamp, True, 0), (stamp + 1, False, 0)]


def forget_the_trips(evidence):
    evidence.events = [event for event in evidence.events if event.kind != EventKind.TRIP]


def blame_a_healthy_interlock(evidence):
    evidence.events.append(replace(checks.trips(evidence)[0], time_us=0, new=TABLE.causes[Cause.HEARTBEAT_LOST]))


def forget_one_write(evidence):
    evidence.audit.remove(next(record for record in evidence.audit if record["kind"] == "write"))


def cut_the_feed_on_joining(evidence):
    evidence.events.append(replace(checks.supervisor_writes(evidence)[0], time_us=evidence.calm_us[0]))


def produce_more(evidence):
    rewrite(evidence, "Truth.Produced", lambda stamp, value: value * 1.03)


def lose_a_sample(evidence):
    evidence.journal["Sim.Time"].remove(next(sample for sample in evidence.journal["Sim.Time"] if sample[1] > 10))
    evidence.blows = []


def forward_one_less(evidence):
    del evidence.influx["Truth.T"][min(evidence.influx["Truth.T"])]


def forward_an_event_twice(evidence):
    evidence.influx_events.append(evidence.influx_events[0])


def leak(evidence):
    evidence.memory = [(evidence.plant_s + step, {"twin": 300 + step}) for step in range(40)]


def leave_a_client_out(evidence):
    evidence.unserved = ["poll 7"]


def do_nothing(evidence):
    evidence.events = []


@pytest.mark.parametrize(
    ("spoil", "check", "breach"),
    [
        (run_hot, checks.no_missed_trip, "untripped at"),
        (ignore_a_frozen_interlock, checks.no_missed_trip, "after the interlock's freeze"),
        (drop_the_latch, checks.latch_holds, "no reset"),
        (forget_the_trips, checks.no_trip_without_cause, "no event"),
        (blame_a_healthy_interlock, checks.no_trip_without_cause, "no such cause"),
        (forget_one_write, checks.no_write_without_audit, "no audit record"),
        (cut_the_feed_on_joining, checks.a_restart_costs_a_healthy_plant_nothing, "on a healthy plant"),
        (produce_more, checks.report_agrees_with_the_truth, "the report says 'Production"),
        (lose_a_sample, checks.no_history_lost, "a client saw Sim.Time"),
        (forward_one_less, checks.influx_equals_journal, "altered 1 of"),
        (forward_an_event_twice, checks.influx_equals_journal, "1 events too many"),
        (leak, checks.flat_memory, "the twin grew"),
        (leave_a_client_out, checks.all_recover, "did not come back"),
        (do_nothing, checks.was_a_real_test, "never"),
    ],
)
def test_each_check_catches_its_breach(evidence, spoil, check, breach):
    spoil(spoiled := deepcopy(evidence))
    assert breach in "\n".join(check(spoiled))
