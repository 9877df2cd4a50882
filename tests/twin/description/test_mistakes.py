"""Every mistake in a plant file names its line, its key and its cause."""

import random
import re

import pytest

from tests.twin.description.example import GLYCOL, plant_from, refusal
from tests.twin.description.fuzz import outcome, samples, spoilt
from twin.config.settings import bundled_plant
from twin.errors import UserError

MISTAKES = [
    ("500 gal", "500", "R101.volume", "Give it a unit"),
    ("500 gal", "500 kg", "R101.volume", "should be a volume (L), but is a mass"),
    ("k0 *", "ko *", "rate", "Did you mean 'k0'?"),
    ("* oxide", "* oxide * water", "rate", "one factor too many: a concentration"),
    ("oxide: 2.9", "oxid: 2.9", "main.oxid", "Did you mean 'oxide'?"),
    ("valve: FV101", "valve: FV11", "main.valve", "Did you mean 'FV101'?"),
    ("18 m3/h", "18 t/h", "valves.FV101", "Divide it by a density"),
    ("oxide + water", "oxide + water + base", "equation", "base is never fed"),
    ("uncertainty: 10 %", "uncertainty: 10", "k0.uncertainty", "needs a unit"),
    ("value: 13.6 kW/K, ", "", "UA.value", "is missing"),
    ("loops:", "loop:", "loop", "Did you mean 'loops'?"),
    ("12.5 m3/h", "20 m3/h", "FIC101.setpoint", "needs FV101 at 111.1 %"),
    ("range: [0, 3]", "range: [0, 0.5]", "AI101.range", "outside its range of 0 to 0.5 mol/L"),
    ("72 degC", "50 degC", "when", "would trip at its design point, where R101.T is 59 degC"),
    ("72 degC", "470 degC", "when", "no trip can stop"),
    ("close: [FV101], open: [TV102]", "close: [FV101, TV102]", "close[2]", "List it under `open`"),
    ("moves: TV102", "moves: TV102, action: reverse", "TIC102.action", "raising TV102 lowers TIC102"),
    ("TIC102.SP,", "TIC102.SP, action: direct, gain: 4, reset: 5 min,", "TIC101.action", "its action is reverse"),
    ("moves: FV101", "moves: TV102", "FIC101.moves", "the two would fight"),
    ("supervisor:", "alarms: {TIC101.HI: {above: 70 degC - 5 degC}}\nsupervisor:", "HI.above", "no reading can show"),
]


@pytest.mark.parametrize(("right", "wrong", "key", "cause"), MISTAKES, ids=[each[1] for each in MISTAKES])
def test_a_mistake_is_blamed_on_its_line(tmp_path, right, wrong, key, cause):
    line = GLYCOL[: GLYCOL.index(right)].count("\n") + 1
    message = refusal(tmp_path, GLYCOL.replace(right, wrong, 1))
    assert re.match(rf", line {line}: [\w .\[\]]*{re.escape(key)}: ", message), message
    assert cause in message


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("59 degC", "20 degC", "out of reach with TV102 fully open"),
        ("measures: FV101", "measures: TV102", "loops.FIC101.moves: FV101 cannot move TV102"),
        ("measures: R101.Tj", "measures: R101.T", "loops.TIC102: TIC101 holds R101.T too"),
        ("unit: degC, noise", "unit: degC, range: [0, 65], noise", "when: the limit of 72 degC is outside TIC101's"),
    ],
)
def test_parts_that_disagree_are_named(tmp_path, right, wrong, words):
    assert words in refusal(tmp_path, GLYCOL.replace(right, wrong))


HOT_OIL = {
    "reactor": {"feed_temperature_k": 450, "pre_exponential_per_min": 2.78e8},
    "design_point": {"temperature_k": 450},
    "control": {"tic101": {"sp_high": 458, "op_high": 440}, "tic102": {"sp_high": 440}},
    "trip": {"temperature_k": 460, "rate_above_k": 445},
    "supervisor_limits": {"temperature_high_k": 452},
}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"trip": {"temperature_k": 470}}, r"plant.trip.temperature_k: before it reached 470 K"),
        ({"reactor": {"volume_l": 0.1}}, r"plant.reactor.volume_l: .*cannot be held.*Check the units"),
        ({"design_point": {"feed_l_min": 125}}, r"feed_l_min: .*supervisor_limits.feed_high_l_min"),
        (HOT_OIL, r"TIC102.PV is 400.* 270 to 370 K.*instruments.jacket_span_k"),
    ],
)
def test_a_setting_is_blamed_rather_than_the_bundled_file(changes, words):
    with pytest.raises(UserError, match=words):
        bundled_plant(**changes)


def test_a_file_that_extends_another_keeps_its_units_and_takes_the_blame(tmp_path):
    plant_from(tmp_path, GLYCOL, "base.yaml")
    plant = plant_from(tmp_path, "extends: base.yaml\nparameters: {UA: 12}")
    assert (plant.parameters["UA"].value, plant.parameters["UA"].unit) == (12, "kW/K")
    assert plant.flowsheet.disturbances["UA"].can_fail
    message = refusal(tmp_path, "extends: reactor\nparameters:\n  trip: {temperature_k: 340}")
    assert message.startswith(", line 3: parameters.trip.temperature_k: the plant would trip")


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}*a{n}]\n" for n in range(12))
DOUBLING = "".join(f"  p{n + 1}: p{n} + p{n}\n" for n in range(200))


@pytest.mark.parametrize(
    "text",
    [
        ALIAS_BOMB,
        "a: &a [*a]",
        GLYCOL + "#" * 200_000,
        GLYCOL.replace("parameters:\n", "parameters:\n  p0: 1\n" + DOUBLING),
        GLYCOL.replace("-> glycol", "-> " + " + ".join(f"s{n}" for n in range(50))),
    ],
    ids=["alias bomb", "alias circle", "size", "doubling", "species"],
)
def test_a_file_past_the_limits_is_refused(tmp_path, text):
    assert "limit of" in refusal(tmp_path, text)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["glycol", "semi-batch"])
def test_a_spoilt_file_is_read_or_refused_with_its_line(tmp_path, name):
    outcomes = [outcome(tmp_path, spoilt(samples()[name], random.Random(seed))) for seed in range(30)]
    assert outcomes.count("refused") > 10
