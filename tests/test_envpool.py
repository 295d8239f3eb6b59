"""`envscale.envpool` against the installed EnvPool, and against the envs whose dynamics it has."""

import copy
import os
import pickle

import envpool_program as program
import gymnasium
import numpy as np
import pytest
from equality import assert_same
from requirements import need_module

import envscale
import envscale.envpool as ours
from envscale.tasks import registry

pytestmark = pytest.mark.filterwarnings("ignore:.*(precision lowered|out of date)")
NOT_ATARI = [name for name in ours.list_all_envs() if registry.entries()[name].family != "atari"]
if os.environ.get("ENVSCALE_ENVPOOL_IDS") != "all":  # dm_control's models load slowly
    LEFT_OUT = registry.dm_control_tasks().keys() - {
        "CheetahRun-v1",
        "HumanoidRun-v1",
        "WalkerRun-v1",
    }
    NOT_ATARI = [name for name in NOT_ATARI if name not in LEFT_OUT]
SAMPLE = ["Pong-v5", "Acrobot-v1", "Humanoid-v4", "FingerSpin-v1", "PandaPickCube-v1"]


@pytest.fixture
def theirs():
    need_module("envpool")
    import envpool

    return envpool


def has_modes(envpool):
    """From 1.2.7 on, which also starts a new game at an explicit reset."""
    return "mode" in envpool.make_spec("Pong-v5").config._fields


def form(value):
    """The structure, shapes and dtypes."""
    if isinstance(value, dict | gymnasium.spaces.Dict):
        return {key: form(part) for key, part in value.items()}
    if hasattr(value, "_fields"):
        return type(value).__name__, list(zip(value._fields, map(form, value), strict=True))
    if isinstance(value, tuple | list):
        return list(map(form, value))
    if hasattr(value, "dtype"):
        return np.dtype(value.dtype).name, tuple(value.shape), getattr(value, "name", None)
    return value


def compare(run, theirs, task_id, *args, **kwargs):
    results, expected = (run(module, task_id, *args, **kwargs) for module in (ours, theirs))
    assert form(results) == form(expected)
    if registry.entries()[task_id].family == "atari":
        assert_same(results, expected)
    return results, expected


@pytest.mark.slow
@pytest.mark.parametrize("task_id", ["Pong-v5", *NOT_ATARI])
def test_every_task_has_envpools_spec_and_results(task_id, theirs):
    spec, expected = (program.specs(module, task_id) for module in (ours, theirs))
    config, their_config = spec.pop("config"), expected.pop("config")
    shared = config.keys() & their_config.keys()
    if registry.entries()[task_id].family == "playground":  # which has more arguments here
        assert shared == their_config.keys()
    else:
        assert config.keys() == their_config.keys() or not has_modes(theirs)
    assert {key: config[key] for key in shared} == {key: their_config[key] for key in shared}
    assert form(spec) == form(expected)
    assert spec["actions"] == expected["actions"]
    if not task_id.startswith("Dog") or task_id == "DogStand-v1":  # the slowest of all
        compare(program.in_step, theirs, task_id, "gymnasium", steps=1)


@pytest.mark.slow
@pytest.mark.parametrize("task_id", SAMPLE)
def test_time_steps_and_async_calls(task_id, theirs):
    results, expected = compare(program.in_step, theirs, task_id, "dm")
    for step, their_step in zip(results[:-1], expected, strict=False):
        assert_same((step.step_type, step.discount), (their_step.step_type, their_step.discount))
        assert_same(step.observation.env_id, their_step.observation.env_id)
    compare(program.out_of_step, theirs, task_id)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task_id", "env_type"), [("Pong-v5", "gymnasium"), ("Pong-v5", "dm"), ("Acrobot-v1", "gym")]
)
def test_xla(task_id, env_type, theirs):
    need_module("jax")
    compare(program.under_jit, theirs, task_id, env_type)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task_id", "kwargs"),
    [
        ("Breakout-v5", {"zero_discount_on_life_loss": True, "reward_clip": True}),
        ("Breakout-v5", {"episodic_life": True}),
        ("Freeway-v5", {"mode": 3, "difficulty": 1}),
    ],
)
def test_ataris_options(task_id, kwargs, theirs):
    if "reward_clip" not in kwargs and not has_modes(theirs):
        pytest.skip("this needs EnvPool 1.2.7, and so Python 3.12")
    compare(program.in_step, theirs, task_id, "dm", steps=90, max_episode_steps=27_000, **kwargs)


@pytest.mark.slow
def test_every_id_is_envpools(theirs):
    assert set(ours.list_all_envs()) <= set(theirs.list_all_envs())


@pytest.mark.parametrize(
    ("task_id", "kwargs", "gymnasiums"),
    [
        ("CartPole-v1", {}, {}),
        ("HalfCheetah-v4", {"ctrl_cost_weight": 0.3}, {"ctrl_cost_weight": 0.3}),
        ("Hopper-v5", {"healthy_z_min": 1.2}, {"healthy_z_range": (1.2, np.inf)}),
        ("Reacher-v5", {"dist_cost_weight": 2, "frame_stack": 1}, {"reward_dist_weight": 2}),
    ],
)
def test_the_dynamics_are_gymnasiums(task_id, kwargs, gymnasiums):
    envs = ours.make_gymnasium(task_id, num_envs=2, seed=5, **kwargs)
    reference = gymnasium.make_vec(task_id, 2, vectorization_mode="sync", **gymnasiums)
    assert_same(envs.reset()[0], reference.reset(seed=5)[0])
    for step in range(40):
        actions = program.actions_for(envs, step, 2)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        expected = reference.step(actions)
        assert_same((observations, rewards), (expected[0], expected[1].astype(np.float32)))
        assert_same(terminated | truncated, expected[2] | expected[3])
        if "reward_run" in info:
            assert_same(info["reward_run"], expected[4]["reward_run"])


def test_lanes():
    exact, lanes = (
        ours.make_gym("HalfCheetah-v5", num_envs=4, engine=engine) for engine in ("native", "lanes")
    )
    assert lanes._pool.engine == "lanes"
    assert_same(lanes.reset()[0], exact.reset()[0])
    actions = program.actions_for(exact, 0, 4)
    result, expected = lanes.step(actions), exact.step(actions)
    assert form(result) == form(expected)
    np.testing.assert_allclose(result[4]["reward_run"], expected[4]["reward_run"], atol=1e-6)


def test_gymnasiums_wrappers_of_both_kinds_take_it():
    envs = ours.make_gymnasium("CartPole-v1", num_envs=2, max_episode_steps=3)
    assert gymnasium.Wrapper(envs).reset()[0].shape == (2, 4)
    counted = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    counted.reset()
    infos = [counted.step(np.zeros(2, int))[4] for _ in range(3)]
    assert infos[-1]["episode"]["r"].tolist() == [3, 3]


def test_seeds_come_from_make_unless_a_reset_gives_them():
    first, second = (ours.make_gym("CartPole-v1", num_envs=2, seed=s) for s in (42, [43, 42]))
    observations, _ = first.reset()
    assert_same(observations, second.reset(np.array([1, 0]))[0])
    assert (first.reset()[0] != observations).all()
    assert_same(second.reset(seed=42)[0], observations)
    assert_same(ours.make_gym("CartPole-v1", num_envs=2, seed=0).reset(seed=42)[0], observations)


def test_a_reset_opens_a_closed_pool_anew():
    envs = ours.make_gym("CartPole-v1", num_envs=2)
    first = envs.reset()
    envs.close()
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):
        envs.step(np.zeros(2, int))
    assert_same(envs.reset(), first)
    assert not envs.closed


@pytest.mark.parametrize("batch_size", [3, 1])
def test_only_ended_envs_take_the_actions_of_all(batch_size):
    envs = ours.make_gym("CartPole-v1", num_envs=3, batch_size=batch_size, max_episode_steps=1)
    ids, actions = envs.reset(np.array([2]))[1]["env_id"], np.ones(3, int)
    with pytest.raises(ValueError, match="shape"):
        envs.step(actions, ids)
    assert envs.step({"action": actions[:1], "env_id": ids, "players.env_id": ids})[3].all()
    assert envs.step(actions, ids)[4]["elapsed_step"].tolist() == [0]


def test_a_mask_may_be_of_integers_but_not_of_ids():
    envs = ours.make_gym("CartPole-v1", num_envs=2)
    assert envs.reset(options={"reset_mask": [0, 1]})[1]["env_id"].tolist() == [1]
    with pytest.raises(ValueError, match="pass ids as env_id"):
        envs.reset(options={"reset_mask": [0, 2]})


@pytest.mark.parametrize(("task_id", "size"), [("Ant-v5", 27), ("Humanoid-v5", 348)])
def test_without_contact_forces(task_id, size):
    envs = ours.make_gym(task_id, use_contact_force=False, terminate_when_unhealthy=False)
    assert envs.reset()[0].shape == (1, size)
    info = envs.rollout(np.zeros((40, 1, *envs.action_space.shape)))[4]
    assert not info.get("reward_contact", info.get("reward_impact")).any()


@pytest.mark.parametrize("engine", ["native", "lanes"])
def test_the_pools_other_features(engine):
    envs = ours.make_gym("Hopper-v5", num_envs=2, seed=0, engine=engine)
    plain = envscale.make("Hopper-v5", 2, engine=engine)
    envs.reset(), plain.reset(seed=0)
    for each in (envs, plain):
        each.expand("body_mass")[1] *= 2
        each.set_const()
        each.qvel = each.qvel + 0.5
    actions, state = np.full((3, 2, 3), 0.2), envs.get_state()
    copies = [copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))]
    result = envs.rollout(actions)
    assert_same(result[0], plain.rollout(actions)[0])
    assert result[4]["elapsed_step"].tolist() == [[1, 1], [2, 2], [3, 3]]
    envs.set_state(state)
    for each in (envs, *copies):
        assert_same(np.array([each.step(batch)[0] for batch in actions]), result[0])
    assert getattr(envs, "fallback_share", None) == getattr(plain, "fallback_share", None)


@pytest.mark.parametrize("task_id", ["Acrobot-v1", "Pong-v5", "FingerSpin-v1"])
def test_a_rollout_of_time_steps(task_id):
    need_module("dm_control")
    envs = ours.make_dm(task_id, num_envs=2, max_episode_steps=2)
    envs.reset()
    other = copy.deepcopy(envs)
    actions = np.array([program.actions_for(envs, step, 2) for step in range(4)])
    result, steps = envs.rollout(actions), [other.step(batch) for batch in actions]
    assert_same(result.step_type, np.array([step.step_type for step in steps]))
    for name in result.observation._fields[2:]:
        expected = [getattr(step.observation, name) for step in steps]
        assert_same(getattr(result.observation, name), np.array(expected))


@pytest.mark.slow
@pytest.mark.parametrize("size", [{"render_width": 64}, {"render_width": 64, "render_height": 300}])
def test_pictures_of_a_chosen_size(size, theirs):
    pair = [
        module.make_gym("Pong-v5", render_mode="rgb_array", **size) for module in (ours, theirs)
    ]
    for envs in pair:
        envs.reset()
    assert_same(*(envs.render() for envs in pair))


def test_render_and_pinning():
    with ours.make_gym(
        "Pong-v5", num_envs=2, render_mode="rgb_array", thread_affinity_offset=0
    ) as envs:
        envs.reset()
        assert (envs.render().shape, len(envs.render([1, 0]))) == ((1, 210, 160, 3), 2)
        assert all(len(worker.cpus) == 1 for worker in envs.placement()[1:])


@pytest.mark.parametrize(
    ("task_id", "advice"),
    [
        ("LunarLander-v3", r"envscale.make\('LunarLander-v3', num_envs, engine='process'\)"),
        ("QuadrupedEscape-v1", "engine='process'"),
        ("Ant-v3", "list_all_envs"),
        ("Pendulum-v0", "list_all_envs"),
        ("CoinrunEasy-v0", "list_all_envs"),
        ("ALE/Pong-v5", r"use envscale.make\('ALE/Pong-v5'\)"),
    ],
)
def test_a_missing_id_never_suggests_another_task(task_id, advice):
    with pytest.raises(ValueError, match=f"does not have '{task_id}'.*{advice}") as raised:
        ours.make_gymnasium(task_id)
    assert set(str(raised.value).split("'")[1::2]) <= {task_id, "process"}


@pytest.mark.parametrize("task_id", ["Tetris-v0", "ChaserEasy-v0", "Mjlab-Cartpole-Balance-v0"])
def test_nor_does_make(task_id):
    with pytest.raises(ValueError, match=r"is a task of EnvPool that envscale and Gymnasium lack$"):
        envscale.make(task_id)


@pytest.mark.parametrize(
    ("task_id", "kwargs", "error", "message"),
    [
        ("Pong-v5", {"frameskip": 2}, TypeError, "did you mean 'frame_skip'"),
        ("Pong-v5", {"num_env": 2}, TypeError, "did you mean 'num_envs'"),
        ("Pong-v5", {"num_envs": 2, "batch_size": 3}, ValueError, "batch_size"),
        ("Pong-v5", {"num_envs": 2, "seed": [1]}, ValueError, "one per env"),
        ("Pong-v5", {"engine": "lanes"}, ValueError, "lanes engine does not have"),
        ("CartPole-v1", {"max_num_players": 2}, ValueError, "max_num_players=2 is not supported"),
        ("Hopper-v5", {"post_constraint": False}, ValueError, "only post_constraint=True"),
        ("CheetahRun-v1", {"frame_skip": 2}, ValueError, "only frame_skip=1"),
    ],
)
def test_a_bad_argument_is_refused(task_id, kwargs, error, message):
    with pytest.raises(error, match=message):
        ours.make_gymnasium(task_id, **kwargs)


@pytest.mark.parametrize("batch_size", [4, 2])
def test_what_crashes_or_hangs_envpool_raises_and_changes_nothing(batch_size):
    envs, other = (
        ours.make_gym("CartPole-v1", num_envs=4, batch_size=batch_size) for _ in range(2)
    )
    with pytest.raises(gymnasium.error.NoAsyncCallError):
        envs.recv()
    for pool in envs, other:
        pool.async_reset()
        for _ in range(4 // batch_size):
            pool.recv()
    for actions, ids in ([0, 9], [0, 1]), ([0, 0], [0, 4]), ([0, 0], [1, 1]), ([0], [0, 1]):
        with pytest.raises(ValueError):
            envs.step(np.array(actions), np.array(ids))
    assert envs.get_state() == other.get_state()
