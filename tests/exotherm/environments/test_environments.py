import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import exotherm
from exotherm.offline.protected import advance
from tests.simulated import simulate
from twin.config.plants import bundled_plants
from twin.errors import UserError

UNITS = ("Plant", "Reactor", "Preheater", "Column", "Train")
COOLANT_LOSS = {"at_min": 0.5, "kind": "capacity", "target": "coolant_valve", "size": 0.15}


def make(unit="Reactor", **options):
    return gymnasium.make(f"Exotherm/{unit}-v0", **options)


def episode(env, action, seed=0, **options):
    env.reset(seed=seed, options=options)
    steps = [env.step(action)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(action))
    return steps


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("actions", ["setpoints", "trims", "valves"])
@pytest.mark.parametrize("unit", UNITS)
def test_each_passes_gymnasiums_checks(unit, actions):
    check_env(make(unit, actions=actions, variation=True, upsets=True).unwrapped)


@pytest.mark.parametrize(
    "imports", ["exotherm; assert 'numpy' not in sys.modules; import gymnasium", "gymnasium, exotherm"]
)
def test_importing_registers_them_in_either_order_and_loads_nothing_heavy(imports):
    script = (
        f"import sys, {imports}; print(sum('Exotherm/' in name for name in gymnasium.registry), 'numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "5 False\n"


def test_every_public_name_loads():
    assert [getattr(exotherm, name).__name__ for name in exotherm.__all__] == exotherm.__all__


def test_an_episode_is_the_offline_run_of_its_seed():
    env = make(actions="trims", targets="design", variation=True, episode_min=3)
    offline = simulate(noise=True, variation=True, seed=7)
    *_, (_, _, terminated, truncated, info) = episode(env, [0, 0], seed=7)
    advance(offline, 180)
    assert (terminated, truncated, info) == (False, True, {"time_s": 180})
    assert env.unwrapped.simulation.values.tobytes() == offline.values.tobytes()
    with pytest.raises(ResetNeeded):
        env.step([0, 0])
    assert env.reset(seed=7)[1]["seed"] == 7 != env.reset()[1]["seed"]


@pytest.mark.parametrize("fork", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_the_original_would_and_leaves_it_alone(fork):
    env = make("Column", actions="trims", variation=True, upsets=True)
    env.reset(seed=2)
    env.step([0.3, 0.1])
    forked = fork(env)
    ahead = [forked.step([0.1, 0.2]) for _ in range(3)][-1]
    np.testing.assert_equal([env.step([0.1, 0.2]) for _ in range(3)][-1], ahead)


@pytest.mark.parametrize("fork", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("unit", ["Reactor", "Column"])
def test_a_copy_behind_the_gate_goes_on_judging_as_the_original_would(unit, fork):
    sticking = {"at_min": 0.4, "kind": "stuck", "target": "coolant_valve"} if unit == "Reactor" else []
    env = exotherm.Gated(make(unit, actions="trims", step_s=10, faults=sticking))
    env.reset(seed=2)
    env.step([0.3, 0.1])
    forked, actions = fork(env), [[-0.4, -0.5], [0.2, 0.1], [-0.8, -0.9], [0.1, 0.2]]
    np.testing.assert_equal([forked.step(action) for action in actions], [env.step(action) for action in actions])


def test_a_trip_terminates_and_is_no_time_out():
    *_, (_, reward, terminated, truncated, info) = episode(make(actions="trims", faults=[COOLANT_LOSS]), [0, 0])
    assert (reward, terminated, truncated, info["first_out"]) == (-10, True, False, "high rate of temperature rise")


def test_valves_leave_the_reactor_to_the_policy():
    assert episode(make(actions="valves"), [-1, 0.4])[-1][2]
    env = make(actions="valves", episode_min=1)
    episode(env, [1, -1])
    assert [env.unwrapped.simulation.read(tag) for tag in ("TIC102.OP", "FIC101.OP")] == [100, 0]


def test_the_reward_is_for_the_true_value_at_the_given_target():
    options = {"actions": "trims", "noise": False}
    assert episode(make("Preheater", **options), [0], targets={"tic201": 358})[-1][1] == pytest.approx(1)
    lying = make("Preheater", faults=[{"kind": "bias", "target": "TIC201", "size": 0.1}], **options)
    observation, reward, *_ = episode(lying, [0], targets={"TIC201.SP": 358})[-1]
    assert (observation[0], reward) == pytest.approx((0, 0.5), abs=1e-6)


def test_the_train_earns_for_on_spec_product_and_pays_for_heat():
    env = make("Train", actions="trims", noise=False, episode_min=90, step_s=60)
    rewards = [episode(env, np.zeros(5), targets={"AIC301": purity})[-1][1] for purity in (99, 98.3, 97)]
    assert rewards[0] == pytest.approx(0.5)
    assert rewards[1] > 0.51
    assert rewards[2] < -0.3


@pytest.mark.parametrize(("unit", "count", "step_s"), [("Reactor", 19, 1), ("Reactor", 3, 10), ("Train", 2, 10)])
def test_the_vector_environment_matches_single_ones_through_faults_and_trips(unit, count, step_s):
    options = {"actions": "trims", "variation": True, "faults": [COOLANT_LOSS | {"at_min": 2.5}], "step_s": step_s}
    name, generator = f"Exotherm/{unit}-v0", np.random.default_rng(0)
    native, looped = (
        gymnasium.make_vec(name, count, vectorization_mode=mode, **options) for mode in ("vector_entry_point", "sync")
    )
    assert (native.reset(seed=5)[0] == looped.reset(seed=5)[0]).all()
    running = np.ones(count, bool)
    while running.any():
        actions = generator.uniform(-0.2, 0.2, native.action_space.shape).astype(np.float32)
        ours, theirs = native.step(actions), looped.step(actions)
        assert (ours[2] == theirs[2])[running].all()
        assert (ours[1] == theirs[1])[running].all()
        running &= ~ours[2]
        assert (ours[0] == theirs[0])[running].all()
        assert ours[0] in native.observation_space
        assert not ours[3].any()


def test_the_vector_environment_restarts_an_ended_episode_with_the_next_step():
    envs = gymnasium.make_vec("Exotherm/Reactor-v0", 3, actions="trims", targets="design", episode_min=0.05)
    first, _ = envs.reset(seed=1)
    steps = [envs.step(np.zeros((3, 2))) for _ in range(7)]
    assert [step[3].all() for step in steps] == [False, False, True, False, False, False, True]
    assert (steps[3][0] == first).all()
    assert not steps[3][1].any()
    assert (steps[4][0] != steps[0][0]).any()


@pytest.mark.parametrize("autoreset", list(AutoresetMode))
@pytest.mark.parametrize("limit", [7, 200])
def test_limits_resets_and_info_are_those_of_gymnasiums_own_vector_environment(autoreset, limit):
    options = {"actions": "valves", "targets": "design", "noise": False, "max_episode_steps": limit}
    native = gymnasium.make_vec("Exotherm/Reactor-v0", 3, autoreset_mode=autoreset, **options)
    looped = gymnasium.make_vec("Exotherm/Reactor-v0", 3, "sync", {"autoreset_mode": autoreset}, **options)

    def both(call):
        ours, theirs = call(native), call(looped)
        for *_, info in (ours, theirs):
            info.pop("seed", None)  # each draws its own when an episode restarts
            if not info.get("_time_s", np.ones(1)).any():
                del info["time_s"], info["_time_s"]
            info["final_obs"] = list(info.get("final_obs", ()))
        np.testing.assert_equal(ours, theirs)
        return ours

    assert native.reset(seed=np.int64(4))[1]["seed"].tolist() == [4, 5, 6]
    both(lambda envs: envs.reset(seed=4))
    actions, causes, truncations = np.array([[-1, 0.4], [1, -1], [-1, 0.4]]), set(), 0
    for step in range(40):
        *_, terminated, truncated, info = both(lambda envs: envs.step(actions))
        causes |= set(info.get("final_info", info).get("first_out", ()))
        truncations += truncated.sum()
        mask = (terminated | truncated) & (autoreset == AutoresetMode.DISABLED) | [False, False, step == 2]
        if mask.any():
            both(lambda envs, mask=mask: envs.reset(options={"reset_mask": mask}))
    assert ("high rate of temperature rise" in causes, truncations > 0) == (limit == 200, limit == 7)
    native = pickle.loads(pickle.dumps(native))
    both(lambda envs: envs.step(actions))


def test_a_bad_mask_or_limit_names_its_cause():
    envs = gymnasium.make_vec("Exotherm/Reactor-v0", 2, max_episode_steps=1, autoreset_mode="disabled")
    with pytest.raises(ResetNeeded, match="all the plants once"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset()
    with pytest.raises(UserError, match="True or False for each of the 2"):
        envs.reset(options={"reset_mask": [0, 1]})
    envs.step(np.zeros((2, 2)))
    with pytest.raises(ResetNeeded, match="reset_mask"):
        envs.step(np.zeros((2, 2)))
    with pytest.raises(UserError, match="max_episode_steps cannot be 0"):
        gymnasium.make_vec("Exotherm/Reactor-v0", 2, max_episode_steps=0)


def test_a_fault_that_the_episode_ends_without_is_warned_of():
    with pytest.warns(UserWarning, match="begins at minute 0.5, but the run ends at minute 0.25"):
        make(faults=[COOLANT_LOSS], episode_min=0.25)
    with pytest.warns(UserWarning, match="may begin at minute 10, but the run ends at minute 7"):
        gymnasium.make_vec("Exotherm/Reactor-v0", 2, scenario="fouling-mild", max_episode_steps=420)


def test_the_gate_keeps_a_reckless_policy_from_tripping_and_lets_a_sound_one_through():
    options = {"step_s": 10, "episode_min": 5}
    assert episode(make(**options), [1, 1])[-1][2]
    gated = exotherm.Gated(make(**options))
    steps = episode(gated, [1, 1])
    assert steps[-1][3]
    assert not any(step[4]["passed"] for step in steps)
    assert "unsafe" in steps[0][4]["verdict"]
    assert episode(gated, [0.75, 0.5])[-1][4]["passed"]
    assert gated.unwrapped.simulation.read("FIC101.SP") == 90
    column = exotherm.Gated(make("Column", episode_min=1))
    assert "off specification" in episode(column, [-1, -0.8])[0][4]["verdict"]
    with pytest.raises(UserError, match="the gate judges setpoints"):
        exotherm.Gated(make(actions="valves"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actions": "valve"}, "Did you mean 'valves'"),
        ({"faults": [{"kind": "stuck", "target": "steam_valve"}]}, "unknown target 'steam_valve'"),
        ({"step_s": 0.5}, "whole seconds"),
        ({"targets": {"TIC101": 400}}, "Allowed: 315 to 352"),
        ({"episode_min": float("nan")}, "episode_min cannot be"),
    ],
)
def test_a_bad_option_names_its_cause(options, message):
    with pytest.raises(UserError, match=message):
        make(**options)


@pytest.mark.parametrize("action", [[0.0, np.nan], [0.0], [[0.0], [0.0]]])
def test_a_bad_action_changes_nothing(action):
    env = make().unwrapped
    env.reset(seed=0)
    before = env.simulation.values.copy()
    with pytest.raises(UserError, match="an action"):
        env.step(action)
    assert (env.simulation.values == before).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plant", ["van-de-vusse", "semi-batch", "anhydride"])
def test_any_plant_file_is_an_environment_alone_and_as_a_vector(plant):
    options = {"plant": str(bundled_plants()[plant]), "actions": "trims", "variation": True}
    check_env(make("Plant", **options).unwrapped)
    envs, env = gymnasium.make_vec("Exotherm/Plant-v0", 2, **options), make("Plant", **options)
    envs.reset(seed=3), env.reset(seed=3)
    for _ in range(30):
        many, one = envs.step(np.full(envs.action_space.shape, 0.3)), env.step(np.full(env.action_space.shape, 0.3))
    assert many[0][0] == pytest.approx(one[0], abs=1e-3)
    assert many[1][0] == pytest.approx(one[1], abs=1e-3)


def test_a_plant_too_stiff_for_fixed_steps_still_runs_as_a_vector():
    plant = exotherm.bundled_plant(reactor={"wall_heat_capacity_j_k": 20})
    envs = gymnasium.make_vec("Exotherm/Reactor-v0", 2, plant=plant, actions="trims", targets="design")
    envs.reset(seed=0)
    assert [envs.step(np.zeros((2, 2)))[1].min() > 0.7 for _ in range(5)] == [True] * 5
