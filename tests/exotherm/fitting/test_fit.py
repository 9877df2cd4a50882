import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from exotherm.cli import main
from exotherm.fitting.estimation import correlation_length
from exotherm.fitting.fit import fit
from exotherm.fitting.plant_file import write_plant
from exotherm.fitting.result import Estimate, Fit
from exotherm.fitting.unknowns import unknowns_of
from exotherm.logs.log import Log, Series
from exotherm.logs.mapping import loggable
from exotherm.offline.runner import run
from twin.config.plants import bundled_plants, load_plant
from twin.config.scenario import Scenario
from twin.errors import UserError
from twin.simulation.simulation import Simulation

RIG = Path(__file__).parents[4] / "shared/reference/lab-reactor"
TANK = """\
# Our pilot tank
parameters:
  UA: {value: 2 kW/K, uncertainty: 40 %}  # from the vendor
  k: {value: 0.5 1/min, uncertainty: 30 %}
  unused: {value: 3 kg, uncertainty: 10 %}
scan: 0.5 s
units:
  R1:
    type: stirred_tank
    volume: 100 L
    heat_capacity: 4 kJ/(L*K)
    reactions:
      - {equation: A -> B, rate: k * exp(3000 K * (1 / 60 °C - 1 / T)) * A, heat: -80 kJ/mol}
    feeds:
      main: {valve: FV1, temperature: 50 °C, A: 2 mol/L}
    jacket: {valve: TV1, heat_transfer: UA, volume: 20 L, supply: 15 °C}
valves:
  FV1: 40 L/min
  TV1: {flow: 40 L/min, lag: 3 s}
instruments:
  TIC1: {measures: R1.T, unit: °C, aliases: [TT_1]}
  TI2: {measures: R1.Tj, unit: °C}
  FIC1: {measures: FV1, unit: L/min}
loops:
  TIC1: {moves: TV1, setpoint: 60 °C}
  FIC1: {moves: FV1, setpoint: 20 L/min}
trips:
  hot: {when: R1.T > 80 °C, close: [FV1], open: [TV1]}
supervisor:
  moves: {TIC1.SP: [50 °C, 65 °C], FIC1.SP: [0 L/min, 25 L/min]}
"""
TANK_STEPS = [(2, "FIC1.SP", 16), (8, "TIC1.SP", 57), (14, "FIC1.SP", 22)]
TRUTH = {"UA": 2.5, "k": 0.42}
REACTOR_STEPS = [(1, "TIC101.SP", 348.5), (4, "FIC101.SP", 96), (7, "TIC101.SP", 349.5)]


def log_of(plant, steps, minutes=20, keep=lambda tag: True, **scenario):
    actions = [{"at_min": minute, "write": tag, "value": value} for minute, tag, value in steps]
    result = run(
        Simulation(plant, Scenario.model_validate({"duration_min": minutes, "actions": actions} | scenario)), None
    )
    times = np.arange(len(result.table), dtype=float)
    return Log("log", None, {tag: Series(times, result.column(tag)) for tag in loggable(plant) if keep(tag)}, [])


def assert_holds(result, truth):
    found = {each.unknown.name: each for each in result.estimates}
    for name, value in truth.items():
        assert found[name].identified
        assert found[name].interval[0] <= value <= found[name].interval[1]


def exotherm(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def tank_file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("tank") / "tank.yaml").write_text(TANK, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def tank(tank_file):
    return load_plant(str(tank_file))


def save(log, path):
    rows = np.column_stack([next(iter(log.series.values())).times_s, *(each.values for each in log.series.values())])
    np.savetxt(path, rows, delimiter=",", header=",".join(["Sim.Time", *log.series]), comments="", fmt="%.8g")
    return path


def test_the_command_finds_hidden_values_and_writes_a_plant_with_the_users_comments(tank, tank_file, tmp_path):
    fitted = save(log_of(tank, TANK_STEPS, truth=TRUTH), tmp_path / "a&b.csv")
    checked = save(log_of(tank, [(3, "TIC1.SP", 63)], truth=TRUTH, seed=2), tmp_path / "other.csv")
    command = ["fit", fitted, "--check", checked, "--plant", tank_file, "--out", out := tmp_path / "out", "--json"]
    result = exotherm(*command)
    assert "Fitting, step 1" in result.stderr
    summary = json.loads(result.stdout)
    for name, value in TRUTH.items():
        assert summary["parameters"][name]["identified"]
        assert summary["parameters"][name]["low"] <= value <= summary["parameters"][name]["high"]
    assert "other.csv lies outside the fitted logs, so the model extrapolates: TIC1.PV" in summary["warnings"][0]
    assert not summary["parameters"]["unused"]["identified"]
    assert summary["rmse"]["other.csv"]["TT_1"] == summary["rmse"]["other.csv"]["TIC1.PV"] < 0.1
    text, page = ((out / name).read_text("utf-8") for name in ("plant.yaml", "report.html"))
    plant = load_plant(str(out / "plant.yaml"))
    assert "# Our pilot tank" in text
    assert "# from the vendor" in text
    assert plant.parameters["UA"].value == pytest.approx(summary["parameters"]["UA"]["value"], rel=1e-5)
    assert 0 < plant.parameters["UA"].uncertainty < 0.2
    assert plant.flowsheet.loops["TIC1"].gain == pytest.approx(tank.flowsheet.loops["TIC1"].gain)
    assert "a&amp;b.csv" in page
    assert "None of the compared tags depends on it" in page
    assert exotherm("check", out / "plant.yaml").exit_code == 0

    (out / "plant.yaml").write_text(text + "# my edit\n", encoding="utf-8")
    assert "is not as a fit left it" in exotherm(*command).stderr
    assert (out / "plant.yaml").read_text("utf-8").endswith("# my edit\n")


def ragged(whole, seed):
    generator, series = np.random.default_rng(seed), {}
    for tag, each in whole.series.items():
        if tag.endswith((".PV", ".SP", ".OP")):
            kept = (each.times_s >= 200) & ((each.times_s < 1000) | (each.times_s > 1400))
            kept &= (generator.random(len(kept)) < 0.5) | tag.endswith(".SP")
            values = np.where(generator.random(len(kept)) < 0.05 * tag.endswith(".PV"), np.nan, each.values)
            series[tag] = Series(each.times_s[kept] - 200, values[kept])
    return Log("ragged", None, series, [])


def test_intervals_hold_nine_times_in_ten_on_logs_that_start_midway_with_uneven_times_a_gap_and_bad_values(tank):
    held = []
    for seed in range(10):
        result = fit(tank, [ragged(log_of(tank, [*TANK_STEPS, (26, "FIC1.SP", 17)], 35, truth=TRUTH, seed=seed), seed)])
        assert sum(note.startswith("From") for note in result.logs[0].notes) == 2
        for each in (each for each in result.estimates if each.unknown.name in TRUTH):
            (low, high), value = each.interval, TRUTH[each.unknown.name]
            assert high - low < 0.05 * value
            held.append(low <= value <= high)
    assert sum(held) >= 18


def test_a_log_with_no_steps_gets_an_experiment_for_what_it_cannot_identify(tank):
    found = {each.unknown.name: each for each in fit(tank, [log_of(tank, [], 10, lambda x: x != "TI2.PV")]).estimates}
    assert not found["k"].identified
    assert ".SP steps from" in found["k"].advice


@pytest.mark.parametrize("endings", [(".PV", ".SP", ".OP"), (".PV",)])
def test_the_unstable_reactor_is_fitted_with_its_setpoints_or_without(endings):
    plant, truth = load_plant("reactor"), {"reactor": {"heat_transfer_j_min_k": 55_000}, "jacket": {"volume_l": 16}}
    result = fit(plant, [log_of(plant, REACTOR_STEPS, 10, lambda tag: tag.endswith(endings), truth=truth)])
    assert_holds(result, {"reactor.heat_transfer_j_min_k": 55_000})
    assert next(x.value for x in result.estimates if x.unknown.name == "jacket.volume_l") == pytest.approx(16, rel=0.1)
    assert result.logs[0].traces["TIC101.PV"].rmse < 0.07
    assert ("unstable" in result.logs[0].notes[-1]) == (len(endings) == 1)


@pytest.fixture(scope="module")
def cycling():
    steps = [(5, "TIC101.SP", 349), (13, "FIC101.SP", 97), (21, "TIC101.SP", 347.5), (29, "FIC101.SP", 100)]
    truth = {"instruments": {"temperature_lag_s": 2}}
    log = log_of(load_plant("reactor"), steps, 40, truth=truth, seed=100, variation=True)
    assert log.series["TIC102.OP"].values.std() > 12
    return log


def test_a_reactor_whose_loops_cycle_is_fitted_by_a_predictor(cycling):
    result = fit(load_plant("reactor"), [cycling])
    assert_holds(result, {"instruments.temperature_lag_s": 2, "reactor.heat_transfer_j_min_k": 50_000})
    found = {each.unknown.name: each.value for each in result.estimates}
    assert found["reactor.pre_exponential_per_min"] == pytest.approx(7.2e10, rel=0.05)
    assert found["reactor.wall_heat_capacity_j_k"] == 0
    assert "oscillate" in result.logs[0].notes[-1]
    assert not result.warnings


@pytest.mark.parametrize("more", [(), ("TIC101.PV", "FIC101.PV")])
def test_a_fit_that_does_not_follow_its_log_says_so_and_leaves_the_plant_as_described(cycling, more, tmp_path):
    series = {tag: cycling.series[tag] for tag in ("TIC101.SP", "FIC101.SP", "TIC102.PV", *more)}
    result = fit(plant := load_plant("reactor"), [Log("few", None, series, [])])
    assert "does not follow TIC10" in result.warnings[0]
    assert not any(each.identified for each in result.estimates)
    write_plant(result, tmp_path / "plant.yaml")
    assert unknowns_of(load_plant(str(tmp_path / "plant.yaml"))) == unknowns_of(plant)


@pytest.mark.parametrize("name", bundled_plants())
def test_every_bundled_plant_is_written_whole_with_its_fitted_values(name, tmp_path):
    plant = load_plant(name)
    estimates = [Estimate(each, 0.01, 0.1) for each in unknowns_of(plant) if each.guess]
    write_plant(Fit(plant, estimates, [], []), tmp_path / "plant.yaml")
    written = load_plant(str(tmp_path / "plant.yaml"))
    assert len(written.source.documents) == 1
    assert written.flowsheet.disturbances.keys() == plant.flowsheet.disturbances.keys()
    now = {each.name: each.guess for each in unknowns_of(written)}
    assert all(now[x.unknown.name] == pytest.approx(x.unknown.at(np.array(0.01)), rel=1e-5) for x in estimates)


def test_a_log_with_nothing_to_compare_is_refused(tank):
    with pytest.raises(UserError, match=r"no Good reading .* TIC1\.PV"):
        fit(tank, [log_of(tank, [], 1, keep=lambda tag: tag == "FIC1.PV")])


def test_correlated_residuals_count_as_fewer_samples():
    white = np.random.default_rng(0).normal(size=20_000)
    assert correlation_length([white]) < 1.1
    assert correlation_length([np.convolve(white, np.ones(20))]) == pytest.approx(20, rel=0.25)


@pytest.mark.skipif(not RIG.is_dir(), reason="the rig's logs are not part of the project")
def test_the_real_rig_is_predicted_on_a_run_that_was_not_fitted(tmp_path):
    logs = [RIG / f"run-{name}.csv" for name in ("22C", "27C", "42C")]
    result = exotherm(
        "fit", *logs, "--check", RIG / "run-steps.csv", "--plant", "anhydride", "--out", tmp_path, "--json"
    )
    summary = json.loads(result.stdout)
    assert summary["rmse"]["run-steps.csv"]["T200_PV"] <= 0.9
    assert not summary["parameters"]["activation_energy"]["identified"]
    assert "QI210.PV in run-42C.csv" in result.stderr
    assert exotherm("check", tmp_path / "plant.yaml").exit_code == 0
