import codecs
import contextlib
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from exotherm.offline.protected import advance
from tests.simulated import PLANT, TABLE
from twin.config.scenario import Action, Fault, Scenario, bundled_scenarios, load_scenario, parse_fault, parse_scenario
from twin.errors import UserError
from twin.simulation.simulation import Simulation

CLEAN = """\
duration_min: 10
seed: 10
noise: false
faults:
  - {at_min: 6, kind: drift, target: TIC101, size: -1.0}
  - at_min: 8
    kind: change
    target: heat_transfer
    size: -30
actions:
  - {at_min: 1, write: TIC102.MODE, value: auto}
"""
EXPECTED = Scenario(
    duration_min=10,
    seed=10,
    noise=False,
    faults=[
        Fault(at_min=6, kind="drift", target="TIC101", size=-1),
        Fault(at_min=8, kind="change", target="heat_transfer", size=-30),
    ],
    actions=[Action(at_min=1, write="TIC102.MODE", value=1)],
)
AS_SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "windows-1252": f"# 20 °C\n{CLEAN}".encode("cp1252"),
    "upper": CLEAN.upper().encode(),
    "lower": CLEAN.lower().encode(),
    "pasted": CLEAN.replace(": -", ": −").replace("  ", "\u00a0 ").encode(),
    "word-processor": CLEAN.replace(" -", " –").replace("drift", "“drift”").encode(),
    "leading-zero": CLEAN.replace(" 10", " 010").encode(),
    "spelling": CLEAN.replace("TIC101", "TIC101.PV").replace("heat_t", "Heat t").replace("false", "off").encode(),
    "json": json.dumps(yaml.safe_load(CLEAN), separators=(",", ":")).encode(),
    "json-with-tabs": json.dumps(yaml.safe_load(CLEAN), indent="\t").encode(),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form, tmp_path):
    (path := tmp_path / "mine.yaml").write_bytes(AS_SAVED[form])
    assert load_scenario(str(path), TABLE) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ("duration_min", "duraton_min", ["line 1: duraton_min", "Did you mean 'duration_min'?"]),
        ("min: 10", "min: 0", ["line 1: duration_min", "above 0 and at most 10080"]),
        ("min: 10", "min: 1e9", ["at most 10080"]),
        ("min: 10", "min: nan", ["line 1: duration_min", "finite"]),
        ("min: 10", "min: 1:30", ["line 1: duration_min", "'1:30'"]),
        ("noise: false", "seed: 4", ["line 2: seed", "again on line 3"]),
        ("drift", "drfit", ["line 5: faults[1].kind", "Did you mean 'drift'?", "drift, bias, noise, freeze, fail"]),
        ("drift", "stuck", ["faults[1].kind", "Allowed: drift"]),
        ("drift", "freeze", ["faults[1].size", "takes no size"]),
        ("TIC101", "TIC11", ["faults[1].target", "Did you mean 'TIC101'?"]),
        ("-1.0", "-1,5", ["line 5", "decimals with a point"]),
        ("-1.0", "-1, until_min: 5", ["faults[1].until_min", "minute 6"]),
        ("-30", "-130", ["line 9: faults[2].size", "-100 to 200 %"]),
        ("    size: -30\n", "", ["faults[2].size", "is missing"]),
        ("TIC102.MODE", "TIC102.PV", ["line 11: actions[1].write"]),
        ("auto", "atuo", ["actions[1].value", "Did you mean 'AUTO'?"]),
        ("    kind", "   kind", ["line 7", "not valid YAML"]),
    ],
)
def test_an_error_names_the_file_the_key_and_what_is_allowed(old, new, parts):
    with pytest.raises(UserError) as error:
        parse_scenario(CLEAN.replace(old, new), TABLE, "mine.yaml")
    for part in ("mine.yaml", *parts):
        assert part in str(error.value)


PAST_A_LIMIT = {
    "size": "#" * 200_000,
    "aliases": "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(15)),
    "cycle": "faults: &loop [*loop]",
    "depth": "faults: " + "[" * 100_000,
    "entries": "faults: [&one {kind: stuck, target: feed_valve}" + ", *one" * 1000 + "]",
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(limit):
    with pytest.raises(UserError, match=r"limit of|deeper than|at most 1000"):
        parse_scenario(PAST_A_LIMIT[limit], TABLE)


def test_every_bundled_scenario_loads_and_a_near_miss_is_suggested():
    assert len([load_scenario(name.upper(), TABLE) for name in bundled_scenarios()]) == 12
    with pytest.raises(UserError, match="Did you mean 'drift-mild'"):
        load_scenario("drift_mild", TABLE)


@pytest.mark.parametrize("name", ["x" * 300, "a\0b", "~no-such-user/x.yaml", "."])
def test_a_name_that_cannot_be_a_file_is_a_plain_error(name):
    with pytest.raises(UserError, match="no scenario file"):
        load_scenario(name, TABLE)


def test_the_seed_draws_the_onset_within_its_window():
    (fault,) = load_scenario("analyser-freeze-mild", TABLE).faults
    timed = [fault.timed(seed, 0) for seed in range(100)]
    assert 5 <= min(one.at_min for one in timed) < 5.3
    assert 9.7 < max(one.at_min for one in timed) <= 10
    assert [one.until_min - one.at_min for one in timed] == pytest.approx([5] * 100)


@pytest.mark.parametrize("text", ["{kind: stuck, target: feed_valve}", "  - kind: stuck\n    target: feed_valve"])
def test_a_fault_on_its_own_starts_now_and_may_keep_its_dash(text):
    assert parse_fault(text, TABLE, 7) == Fault(kind="stuck", target="feed_valve", at_min=7)


def test_a_scenario_may_be_all_defaults_but_not_blank():
    assert parse_scenario("{}", TABLE) == Scenario()
    with pytest.raises(UserError, match="is empty"):
        parse_scenario("# nothing yet", TABLE)


@pytest.mark.parametrize(("at_min", "offsets"), [(0, [6, 12]), (1.5, [3, 9])])
def test_an_injected_fault_whose_onset_has_passed_starts_now_and_from_nothing(at_min, offsets):
    simulation = Simulation(PLANT, Scenario(noise=False))
    advance(simulation, 60)
    simulation.inject(Fault(kind="drift", target="FI102", size=6, at_min=at_min))
    with pytest.raises(UserError, match="until_min has passed"):
        simulation.inject(Fault(kind="freeze", target="FI102", until_min=0.5))
    healthy = simulation.read("FI102.PV")
    for offset in offsets:
        advance(simulation, 60)
        assert simulation.read("FI102.PV") - healthy == pytest.approx(offset, abs=0.02)


WORDS = [*Scenario.model_fields, *Fault.model_fields, *Action.model_fields]
SCALARS = (
    st.sampled_from(["drift", "change", "fail", "TIC101", "heat_transfer", "TIC101.SP", "nan", "1e400", "", None, True])
    | st.floats()
    | st.integers(-5, 400)
)
ENTRIES = st.dictionaries(st.sampled_from(WORDS), SCALARS | st.lists(SCALARS, max_size=2), max_size=5)
SHAPES = st.dictionaries(st.sampled_from(WORDS[:7]), SCALARS | ENTRIES | st.lists(ENTRIES | SCALARS, max_size=2))
DAMAGED = st.builds(
    lambda at, cut, text: CLEAN[:at] + text + CLEAN[at + cut :],
    st.integers(0, len(CLEAN)),
    st.integers(0, 8),
    st.text(max_size=3) | st.sampled_from([*"{}[]:,-&*!|>'\"%@`#?\n\t", '"\\UFFFFFFFF"', "\n---\n"]),
)


@given(SHAPES.map(json.dumps) | DAMAGED)
@settings(max_examples=400)
def test_any_text_gives_a_scenario_that_runs_or_a_user_error(text):
    with contextlib.suppress(UserError):
        simulation = Simulation(PLANT, parse_scenario(text, TABLE))
        advance(simulation, 1)
        assert simulation.time_s == 1
