"""dm_control's suite, against dm_control itself with no adapter of ours in between.

`make test-dm-control` runs every task, and two whole episodes of each.
"""

import pickle

import numpy as np
import pytest
from equality import assert_same
from mujoco_tasks import assert_runs_alike, native
from requirements import need_module
from tasks import DM_CONTROL_IDS, WHOLE_SUITE

import envscale
from envscale.errors import UnsupportedError
from envscale.mujoco import control_env, library
from envscale.pool import moved_names
from envscale.pool.process import description, snapshots
from envscale.tasks import registry

QUICK = ("finger-turn_hard", "manipulator-insert_peg", "quadruped-fetch", "lqr-lqr_6_2")
QUICK += ("cartpole-two_poles", "humanoid-stand", "swimmer-swimmer6")
SLOWEST = ("dog-stand", "dog-walk", "dog-trot")  # they take dog run's path


def name_of(env_id):
    return "-".join(registry.dm_control_tasks()[env_id])


every_task = pytest.mark.parametrize(
    "env_id",
    [
        pytest.param(env_id, marks=[] if name_of(env_id) in QUICK else pytest.mark.slow)
        for env_id in DM_CONTROL_IDS
        if WHOLE_SUITE or name_of(env_id) not in SLOWEST
    ],
)


@pytest.fixture(autouse=True)
def suite():
    need_module("dm_control")
    with library.silenced_warnings():
        from dm_control import suite

        yield suite


def load(suite, env_id, seed):
    return suite.load(*registry.dm_control_tasks()[env_id], task_kwargs={"random": seed})


def assert_env_is(observations, row, time_step, where):
    assert observations.keys() == time_step.observation.keys()
    for name, expected in time_step.observation.items():
        assert_same(observations[name][row, ...], np.asarray(expected), f"{where}, {name}")


def step_both(ours, theirs, actions, row, where):
    result = ours.step(actions)
    expected = theirs.step(actions[row])
    assert_env_is(result[0], row, expected, where)
    assert_same(result[1][row, ...], np.asarray(expected.reward or 0.0), f"{where}, reward")
    return result, expected


@every_task
def test_resets_steps_and_far_off_states(env_id, suite):
    """Random actions seldom earn a reward, so each episode also jumps to another's poses."""
    rng, theirs = np.random.default_rng(0), load(suite, env_id, 6)
    episodes = 3 if "dog" in env_id or "cheetah" in env_id else 25 if "manipulator" in env_id else 8
    with native(env_id, 2, 2) as ours:
        for episode in range(episodes):
            observations, _ = ours.reset(seed=None if episode else 5)
            assert_env_is(observations, 1, theirs.reset(), f"reset {episode}")
            for step in range(3):
                actions = rng.uniform(-1.2, 1.2, ours.action_space.shape)
                step_both(ours, theirs, actions, 1, f"episode {episode}, step {step}")
            qpos = ours.qpos[::-1] * rng.random() + theirs.physics.model.qpos0 * 0.5
            qvel = rng.normal(size=ours.qvel.shape) * rng.choice([0.1, 3])
            if episode % 2:
                qpos = np.tile(theirs.physics.model.qpos0, (2, 1))
            ours.qpos, ours.qvel = qpos, qvel
            theirs.physics.data.qpos[:], theirs.physics.data.qvel[:] = qpos[1], qvel[1]
            theirs.physics.forward()
            try:
                step_both(ours, theirs, actions, 1, f"episode {episode}, after the jump")
            except envscale.EnvError as error:  # a fluid's forces can be too much for the step
                if 1 in error.env_ids:
                    with pytest.raises(RuntimeError, match="Physics state is invalid"):
                        theirs.step(actions[1])


@pytest.mark.slow
@pytest.mark.parametrize("env_id", DM_CONTROL_IDS if WHOLE_SUITE else ["WalkerWalk-v1"])
def test_two_whole_episodes_at_any_thread_count(env_id, suite):
    theirs, rng = load(suite, env_id, 12), np.random.default_rng(1)
    with (
        native(env_id, 2, 2) as ours,
        native(env_id, 1, 1) as alone,
    ):
        assert_env_is(ours.reset(seed=11)[0], 1, first := theirs.reset(), "reset")
        assert_env_is(alone.reset(seed=12)[0], 0, first, "reset")
        endings = 0
        for step in range(2002):
            actions = rng.uniform(-1, 1, ours.action_space.shape) * (0.3 if step > 1000 else 1)
            result, expected = step_both(ours, theirs, actions, 1, f"step {step}")
            assert (result[2][1], result[3][1]) == (False, expected.last())
            observations, rewards, *_ = alone.step(actions[1:])
            assert_env_is(observations, 0, expected, f"step {step} on one thread")
            assert rewards[0] == result[1][1]
            endings += expected.last()
    assert endings == (0 if "lqr" in env_id else 2)


def test_the_registry_has_the_whole_suite_under_both_ids(suite):
    tasks = registry.dm_control_tasks()
    assert set(tasks.values()) == set(suite.ALL_TASKS)
    assert len(tasks) == 2 * len(suite.ALL_TASKS)
    assert tasks["HumanoidCMUWalk-v1"] == tasks["dm_control/humanoid_CMU-walk-v0"]


def test_flat_observations_are_dm_controls(suite):
    theirs = suite.load("walker", "run", {"random": 0}, {"flat_observation": True})
    with native("WalkerRun-v1", 1, flat_observation=True) as ours:
        assert_same(ours.reset(seed=0)[0][0], theirs.reset().observation["observations"])


def test_an_action_repeat_adds_up_the_rewards(suite):
    theirs, action = load(suite, "HopperStand-v1", 0), np.full((1, 4), 0.1)
    with native("HopperStand-v1", 1, action_repeat=8) as ours:
        assert ours.spec.max_episode_steps == 125
        ours.reset(seed=0)
        theirs.reset()
        ours.qpos = theirs.physics.data.qpos[:] = np.zeros(7)
        theirs.physics.forward()
        observations, rewards, *_ = ours.step(action)
        steps = [theirs.step(action[0]) for _ in range(8)]
        assert_env_is(observations, 0, steps[-1], "the last step")
        assert rewards[0] == sum(step.reward for step in steps) > 1
    assert assert_runs_alike("CartpoleSwingup-v1", 8, action_repeat=3, max_episode_steps=3) == 4


def test_lqr_ends_at_rest():
    with native("LqrLqr21-v1", action_repeat=3) as envs:
        assert envs.spec.max_episode_steps is None
        envs.reset(seed=0)
        envs.qpos = [[0, 0], [1, 0]]
        _, rewards, terminated, _, _ = envs.step(np.zeros((2, 1)))
        assert (terminated.tolist(), rewards[0]) == ([True, False], 1)


@pytest.mark.parametrize(
    ("env_id", "constant", "value", "message"),
    [
        ("WalkerWalk-v1", "walker._WALK_SPEED", 2, "dm_control .* in the reward"),
        ("FingerSpin-v1", "finger._SPIN_VELOCITY", 14.0, "_SPIN_VELOCITY, which is 14.0"),
        ("FishSwim-v1", "fish._JOINTS", ["tail1"], "its observations"),
    ],
)
def test_a_dm_control_with_another_task_is_noticed(env_id, constant, value, message, monkeypatch):
    monkeypatch.setattr(f"dm_control.suite.{constant}", value)
    with pytest.raises(UnsupportedError, match=message):
        native(env_id)


@pytest.mark.slow
def test_quadruped_escape_runs_on_the_process_engine(suite, monkeypatch):
    with pytest.raises(UnsupportedError, match="terrain"):
        native("QuadrupedEscape-v1")
    theirs = load(suite, "QuadrupedEscape-v1", 3)
    monkeypatch.setattr(type(theirs.physics), "contexts", None)  # it would ask for a display
    with envscale.make("QuadrupedEscape-v1", num_threads=1) as ours:
        assert ours.engine == "process"
        assert_env_is(ours.reset(seed=3)[0], 0, theirs.reset(), "reset")
        step_both(ours, theirs, np.full(ours.action_space.shape, 0.1), 0, "step")
        state, expected = ours.get_state(), ours.reset()
        ours.set_state(state)
        assert_same(ours.reset(), expected)


def test_the_time_limit_is_the_installed_dm_controls(monkeypatch):
    monkeypatch.setattr("dm_control.suite.walker._CONTROL_TIMESTEP", 0.05)
    with native("WalkerWalk-v1") as envs:
        assert envs.spec.max_episode_steps == 500
    assert control_env.make_env("WalkerWalk-v1").spec.max_episode_steps == 500


@pytest.mark.parametrize(
    ("env_id", "keys"),
    [
        ("dm_control/walker-walk-v0", ["height", "orientations", "velocity"]),
        ("WalkerWalk-v1", ["orientations", "height", "velocity"]),
        ("dm_control/cheetah-run-v0", ["position", "velocity"]),
    ],
)
def test_each_id_has_its_own_order_of_keys(env_id, keys):
    with native(env_id) as envs:
        assert list(envs.single_observation_space) == list(envs.reset(seed=0)[0]) == keys
    assert list(control_env.make_env(env_id).observation_space) == keys


@pytest.mark.parametrize(
    ("kwargs", "in_c"),
    [
        ({"task_kwargs": {"time_limit": 0.075}}, True),
        ({"task_kwargs": {"time_limit": 0.07}, "visualize_reward": True}, True),
        ({"environment_kwargs": {"flat_observation": True}}, True),
        ({"task_kwargs": {"random": 3, "time_limit": 0.03}}, False),
        ({"environment_kwargs": {"n_sub_steps": 200}}, False),
    ],
    ids=str,
)
def test_shimmys_arguments_are_dm_controls(kwargs, in_c, suite):
    env_id, task_kwargs = "dm_control/pendulum-swingup-v0", kwargs.get("task_kwargs", {})
    seeded = {**kwargs, "task_kwargs": {"random": 3, **task_kwargs}}
    theirs, ours = (
        suite.load("pendulum", "swingup", **seeded),
        control_env.make_env(env_id, **kwargs),
    )
    observation, _ = ours.reset(seed=None if "random" in task_kwargs else 3)
    assert_same(observation, dict(theirs.reset().observation))
    for _ in range(10):
        observation, _, _, truncated, _ = ours.step([0.5])
        expected = theirs.step([0.5])
        assert_same((observation, truncated), (dict(expected.observation), expected.last()))
        if truncated:
            break
    if in_c:
        assert_runs_alike(env_id, 10, **kwargs)
    else:
        with pytest.raises(UnsupportedError, match="and C takes only"):
            native(env_id, **kwargs)


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "2"])
def test_a_bad_time_limit_is_refused(seconds):
    with pytest.raises(ValueError, match="time_limit must be a positive number"):
        envscale.make("dm_control/pendulum-swingup-v0", task_kwargs={"time_limit": seconds})


def test_shimmys_other_pictures(monkeypatch):
    def draw(camera_id=0, depth=False, height=4):
        return np.full((height, 2) if depth else (height, 2, 3), camera_id + 1, np.uint8)

    def picture(mode):
        env = control_env.ControlEnv("FishSwim-v1", render_mode=mode, render_kwargs={"height": 1})
        monkeypatch.setattr(env.physics, "render", draw)
        return env.render()

    assert picture("depth_array").shape == (1, 2)
    assert picture("multi_camera")[:, ::2, 0].tolist() == [[1, 2, 3], [4, 5, 0]]


@pytest.mark.parametrize(
    ("name", "kwargs", "identity"),
    [
        ("walker-walk", {}, "Python ControlEnv f7a42779"),
        ("cheetah-run", {"flat_observation": True}, "Python CheetahRunEnv fdb611e6"),
        ("cheetah-run", {"flat_observation": False}, "Python CheetahRunEnv 359aece3"),
    ],
)
def test_the_process_engine_knows_the_identities_that_releases_wrote(name, kwargs, identity):
    env = control_env.make_env(f"dm_control/{name}-v0", **kwargs)
    assert identity in description.describe(env, kwargs).identities


def test_a_state_with_keys_in_dm_controls_order_still_loads():
    old, new = map(control_env.make_env, ("WalkerWalk-v1", "dm_control/walker-walk-v0"))
    observation, _ = old.reset(seed=0)
    state = snapshots.save(old, [observation[key] for key in old.observation_space])
    env, loaded_observation = snapshots.load(state, new)
    assert list(env.observation_space) == list(new.observation_space)
    assert_same(loaded_observation, [observation[key] for key in new.observation_space])


def test_the_process_engines_first_cheetah_states_still_load():
    """They are pickles of this class, with only these attributes."""
    env = control_env.ControlEnv("CheetahRun-v1", flat_observation=True)
    env.reset(seed=0)
    stored_name = b"cenvscale.pool.tasks.mujoco.cheetah_run_env\nCheetahRunEnv\n."
    old = object.__new__(moved_names.load_stored(stored_name))
    names = ("_env", "physics", "render_mode", "_render_kwargs")
    vars(old).update(pickle.loads(pickle.dumps({name: vars(env)[name] for name in names})))
    assert_same(old.reset(seed=1), env.reset(seed=1))
    assert_same(old.step(np.ones(6)), env.step(np.ones(6)))
