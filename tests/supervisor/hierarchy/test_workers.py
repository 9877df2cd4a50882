import json
from dataclasses import replace

import numpy as np
import pytest

from exotherm.environments.single import PlantEnv
from exotherm.learning.comparison import compare, worker_options
from exotherm.offline import runner
from exotherm.offline.coordinated import GOAL_AT_S, Coordinated
from supervisor.core import Supervisor
from supervisor.hierarchy.goal import TrainGoal
from supervisor.hierarchy.network import BUNDLED_WORKERS
from tests.simulated import PLANT, TRAIN, simulate
from twin.errors import UserError

CREW = Supervisor(TRAIN, None).team
COLUMN = CREW.workers[-1]


def coordinated(*faults, weights=BUNDLED_WORKERS, minutes=3, hours=24.0, **scenario):
    policy = Coordinated(TRAIN, lambda reports: TrainGoal(save_energy_percent=5, hours=hours), [weights])
    train = simulate(*faults, plant=TRAIN, noise=True, duration_min=GOAL_AT_S / 60 + minutes, **scenario)
    run = runner.run(train, policy)
    assert not any(write.refusal for write in run.writes)
    return run, policy, policy.team.reports(train.measurements())


def test_the_bundled_workers_are_small_and_say_what_made_them():
    for worker in CREW.workers:
        assert worker.load(BUNDLED_WORKERS).made_by["command"].startswith(f"exotherm train {worker.task.unit} --steps")
    assert sum(path.stat().st_size for path in BUNDLED_WORKERS.iterdir()) < 100_000


def test_the_columns_worker_beats_pid_on_unseen_seeds():
    result = compare("column", PLANT, BUNDLED_WORKERS, range(12))
    assert result["winner"] == "worker"
    assert result["worker"]["mean_absolute_error"]["AIC302"] < result["pid"]["mean_absolute_error"]["AIC302"]


def test_a_live_worker_sees_what_it_saw_in_training():
    env = PlantEnv("column", **worker_options("column", PLANT))
    targets = env.reset(seed=3)[1]["targets"]
    observation = [env.step([0.1, -0.2]) for _ in range(5)][-1][0]
    env.simulation.write("AIC301.SP", 99.5)
    assert (COLUMN.observe(env.simulation.measurements(), targets) == observation).all()


def test_workers_trim_until_an_input_fails_and_the_targets_end_with_the_goal():
    fault = {"at_min": 7.5, "kind": "fail", "target": "FI301"}
    run, policy, _ = coordinated(fault, minutes=4.5, hours=4 / 60)
    reasons = [decision.reason for _, decision in run.decisions]
    for unit in ("reactor", "preheater", "column"):
        assert f"From the {unit} worker: A trim toward the coordinator's targets" in reasons
    assert "From the column worker: The PID loops take over, as FI301.PV is Bad" in reasons
    bottoms, target = run.column("AIC302.SP"), policy.found.targets["AIC302.SP"]
    assert (bottoms[310], bottoms[500], bottoms[-1]) == (target, target, 1)
    assert 0 < abs(bottoms[430] - target) <= 0.8
    assert (run.column("TIC101.SP")[-1], run.column("FIC101.SP")[-1]) == (350, 100)


def test_a_reckless_worker_never_passes_the_gate_and_a_missing_one_leaves_its_unit_to_pid(tmp_path):
    network = CREW.workers[0].load(BUNDLED_WORKERS)
    flat_out = [(np.zeros((2, len(network.observation))), np.ones(2))]
    replace(network, layers=flat_out).save(tmp_path / "reactor.json")
    run, policy, reports = coordinated(weights=tmp_path, minutes=1.5)
    assert (run.column("TIC101.SP").max(), run.column("FIC101.SP").max()) == (350, 100)
    assert reports["reactor"].in_charge == "PID loops, as the gate refused 5 of its moves in a row"
    assert reports["column"].in_charge == "PID loops"
    assert "The preheater is left to its PID loops: cannot read" in policy.troubles[0]


def test_the_planner_still_saves_the_reactor_under_the_workers():
    run, _, reports = coordinated({"at_min": 6, "kind": "capacity", "target": "coolant_valve", "size": 0.15})
    assert not run.simulation.state.tripped
    assert run.column("FIC101.SP")[-1] < 80
    assert reports["reactor"].in_charge == "PID loops, as the planner has moved its setpoints"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "needs a newer Exotherm"),
        ({"observation": ["x"]}, "other observations"),
        ({"layers": []}, "damaged"),
        ({"layers": [{"weights": [[1.0]], "bias": [0.0]}]}, "damaged"),
        ({"layers": [{"weights": [[float("nan")] * 12] * 2, "bias": [0.0, 0.0]}]}, "damaged"),
    ],
)
def test_a_bad_weight_file_is_refused(tmp_path, change, message):
    (tmp_path / "column.json").write_text(
        json.dumps(json.loads((BUNDLED_WORKERS / "column.json").read_text()) | change)
    )
    with pytest.raises(UserError, match=message):
        COLUMN.load(tmp_path)
