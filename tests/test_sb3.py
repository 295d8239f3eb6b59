"""The Stable-Baselines3 adapter, against Stable-Baselines3's own `DummyVecEnv`."""

import contextlib
import copy
import functools
import json
import subprocess
import sys
import threading
import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import NoAsyncCallError
from gymnasium.wrappers import TimeLimit
from requirements import need_module

import envscale

# Importing torch takes seconds, so one worker runs them all.
pytestmark = pytest.mark.xdist_group("torch")


@pytest.fixture(scope="module")
def sb3():
    need_module("stable_baselines3")
    import stable_baselines3
    import torch

    torch.set_num_threads(1)
    return stable_baselines3


@pytest.fixture
def pool_vec_env(sb3):
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(
            contextlib.closing(envscale.sb3.PoolVecEnv(*args, **kwargs))
        )


def dummy_vec_env(sb3, env, num_envs, **kwargs):
    factory = functools.partial(gymnasium.make, env, **kwargs) if isinstance(env, str) else env
    return sb3.common.vec_env.DummyVecEnv([factory] * num_envs)


def switchboard(action_space):
    """A factory of an env with Dict observations and uneven infos. Local, to pickle by value."""

    class Switchboard(gymnasium.Env):
        def __init__(self):
            self.observation_space = spaces.Dict(
                {"level": spaces.Box(0, 99, (2,), np.float64), "turn": spaces.Discrete(99)}
            )
            self.action_space, self.gain, self.lock = action_space, 1, threading.Lock()

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.turn = (options or {}).get("turn", 0)
            return self.observe(), {"start": self.turn}

        def step(self, action):
            self.turn += 1
            reward = self.gain * float(spaces.flatten(action_space, action)[0])
            info = {"odd": {"name": f"turn {self.turn}", "pair": np.ones(2)}} if reward else {}
            return self.observe(), reward, bool(self.np_random.random() < 0.2), False, info

        def observe(self):
            return {"level": self.np_random.random(2), "turn": self.turn}

        def scaled(self, value, offset=0):
            return self.gain * value + offset

    return lambda: TimeLimit(Switchboard(), 4)


def assert_runs_alike(ours, theirs, steps=40, seed=3):
    """Returns the infos of the steps that ended an episode."""
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert ours.seed(seed) == theirs.seed(seed)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    theirs.action_space.seed(seed)
    endings = []
    for _ in range(steps):
        actions = np.array([theirs.action_space.sample() for _ in range(ours.num_envs)])
        got, expected = ours.step(actions), theirs.step(actions)
        for info in (*got[3], *expected[3]):
            info.get("episode", {}).pop("t", None)  # the wall clock
        np.testing.assert_equal(got, expected)
        np.testing.assert_equal(ours.unwrapped.reset_infos, theirs.unwrapped.reset_infos)
        assert [each.dtype for each in got[1:3]] == [each.dtype for each in expected[1:3]]
        endings += [info for info, done in zip(got[3], got[2], strict=True) if done]
    np.testing.assert_equal(ours.reset(), theirs.reset())  # the seeds were used once
    return endings


@pytest.mark.parametrize(
    ("env_id", "engine"),
    [("CartPole-v1", "native"), ("Hopper-v5", "native"), ("FrozenLake-v1", "process")],
)
def test_it_returns_what_dummy_vec_env_does(env_id, engine, sb3, pool_vec_env):
    limit = {"max_episode_steps": 6 if engine == "process" else 18}
    ours = pool_vec_env(env_id, 5, num_threads=2, **limit)
    assert ours.pool.engine == engine
    endings = assert_runs_alike(ours, dummy_vec_env(sb3, env_id, 5, **limit), steps=80)
    assert {info["TimeLimit.truncated"] for info in endings} == {False, True}


@pytest.mark.parametrize(
    "action_space", [spaces.MultiBinary(3), spaces.Dict({"a": spaces.Discrete(2)})], ids=str
)
def test_dict_observations_and_uneven_infos(action_space, sb3, pool_vec_env):
    factory = switchboard(action_space)
    ours = pool_vec_env(factory, 3, num_threads=1)
    assert assert_runs_alike(ours, dummy_vec_env(sb3, factory, 3))


@pytest.mark.slow
def test_a_monitor_inside_each_env(sb3, pool_vec_env):
    monitor = sb3.common.monitor.Monitor

    def factory():
        return monitor(gymnasium.make("CartPole-v1"))

    ours = pool_vec_env(factory, 3, num_threads=1)
    endings = assert_runs_alike(ours, dummy_vec_env(sb3, factory, 3))
    assert ours.env_is_wrapped(monitor) == [True] * 3
    assert endings and all("episode" in info for info in endings)


def test_the_vec_wrappers_see_no_difference(sb3, pool_vec_env):
    def wrapped(envs):
        wrappers = sb3.common.vec_env
        return wrappers.VecFrameStack(wrappers.VecNormalize(wrappers.VecMonitor(envs)), 2)

    ours, theirs = pool_vec_env("CartPole-v1", 4), dummy_vec_env(sb3, "CartPole-v1", 4)
    endings = assert_runs_alike(wrapped(ours), wrapped(theirs))
    assert endings and all(info["episode"]["l"] == info["episode"]["r"] for info in endings)


@pytest.mark.parametrize(
    "options", [{"low": 0.1, "high": 0.2}, [{"low": 0.1, "high": 0.2}, {}, {"low": -0.2}]], ids=str
)
def test_reset_options(options, sb3, pool_vec_env):
    ours, theirs = pool_vec_env("CartPole-v1", 3), dummy_vec_env(sb3, "CartPole-v1", 3)
    ours.set_options(options)
    theirs.set_options(options)
    assert_runs_alike(ours, theirs, steps=5)


def test_attributes_and_methods_of_python_envs(pool_vec_env):
    envs = pool_vec_env(switchboard(spaces.MultiBinary(3)), 3, num_threads=2)
    envs.set_attr("gain", 5, indices=[2, 0])
    envs.set_attr("gain", 2, indices=-1)
    assert envs.get_attr("gain") == [5, 1, 2]
    assert envs.get_attr("gain", np.int64(1)) == [1]
    assert envs.env_method("scaled", 10, offset=1, indices=[2, 0]) == [21, 51]
    assert envs.has_attr("lock") and not envs.has_attr("key")
    assert envs.env_is_wrapped(TimeLimit, [1]) == [True]
    assert envs.env_is_wrapped(gymnasium.wrappers.ClipAction) == [False] * 3
    with pytest.raises(AttributeError, match="key"):
        envs.get_attr("key")
    with pytest.raises(ValueError, match="there is no env 3"):
        envs.get_attr("gain", 3)

    envs.set_options([{"turn": 1}, {}, {"turn": 2}])
    assert envs.reset()["turn"].tolist() == [1, 0, 2]
    assert envs.reset_infos == [{"start": 1}, {"start": 0}, {"start": 2}]
    flags = np.array([[1, 0, 0], [0, 1, 1], [1, 1, 0]], np.float32)  # as a policy gives them
    assert envs.step(flags)[1].tolist() == [5, 0, 2]
    with pytest.raises(TypeError, match="integers"):
        envs.step(flags / 2)


def test_attributes_of_native_envs(sb3, pool_vec_env):
    envs = pool_vec_env("CartPole-v1", 2)
    assert envs.get_attr("spec", 1)[0].id == envs.spec.id == "CartPole-v1"
    assert envs.has_attr("render_mode") and not envs.has_attr("gravity")
    assert envs.env_is_wrapped(TimeLimit) == [True, True]
    assert envs.env_is_wrapped(sb3.common.monitor.Monitor) == [False, False]
    with pytest.raises(AttributeError, match="engine='process'"):
        envs.set_attr("gravity", 1.0)


def test_atari_keeps_the_last_frames_and_info(pool_vec_env):
    limit = {"max_num_frames_per_episode": 60, "noop_max": 0}
    envs = pool_vec_env("ALE/Pong-v5", 2, **limit)
    envs.seed(0)
    envs.reset()
    with envscale.make("ALE/Pong-v5", 2, **limit) as plain:
        plain.reset(seed=0)
        for _ in range(20):
            observations, _, dones, infos = envs.step(np.array([2, 3]))
            last, _, _, truncated, info = plain.step(np.array([2, 3]))
            if truncated.any():
                break
        assert dones.all() and infos[1]["TimeLimit.truncated"]
        assert infos[1]["episode_frame_number"] == info["episode_frame_number"][1] >= 60
        np.testing.assert_array_equal(infos[1]["terminal_observation"], last[1])
        np.testing.assert_array_equal(observations, plain.step(np.array([0, 0]))[0])


def test_a_lost_atari_life_is_an_ending_without_a_reset(pool_vec_env):
    envs = pool_vec_env("ALE/Breakout-v5", life_loss_info=True)
    envs.seed(0)
    envs.reset()
    steps = (envs.step(np.array([1])) for _ in range(200))
    observations, _, _, (info,) = next(step for step in steps if step[2][0])
    assert info["lives"] == 4 and not info["TimeLimit.truncated"]
    np.testing.assert_array_equal(info["terminal_observation"], observations[0])


def test_pictures(sb3, pool_vec_env):
    need_module("pygame")
    ours = pool_vec_env("CartPole-v1", 2, render_mode="rgb_array")
    theirs = dummy_vec_env(sb3, "CartPole-v1", 2, render_mode="rgb_array")
    assert_runs_alike(ours, theirs, steps=2)
    np.testing.assert_array_equal(ours.render(), theirs.render())


def test_misuse(pool_vec_env):
    for name in ("autoreset_mode", "batch_size", "copy"):
        with pytest.raises(TypeError, match=f"leave out {name}"):
            pool_vec_env("CartPole-v1", 2, **{name: 1})
    envs = pool_vec_env("CartPole-v1", 2)
    with pytest.raises(TypeError, match="makes its own pool"):
        pool_vec_env(envs.pool)
    envs.reset()
    with pytest.raises(NoAsyncCallError, match="step_async"):
        envs.step_wait()
    with pytest.raises(ValueError, match="env 1"):
        envs.step(np.array([0, 2]))
    assert envs.step(np.array([0, 1]))[1].tolist() == [1, 1]
    envs.set_options([{}])
    with pytest.raises(ValueError, match="one per env"):
        envs.reset()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_agents_are_refused(pool_vec_env):
    need_module("pettingzoo")
    from pettingzoo.classic import rps_v2

    with pytest.raises(TypeError, match="no agent axis"):
        pool_vec_env(rps_v2.parallel_env, num_threads=1)


def test_without_stable_baselines3_the_error_names_the_extra():
    code = "import sys; sys.modules['stable_baselines3'] = None; import envscale.sb3"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install stable-baselines3" in result.stderr


@pytest.mark.slow
def test_ppo_solves_cartpole(sb3, pool_vec_env):
    from stable_baselines3.common.evaluation import evaluate_policy

    envs = sb3.common.vec_env.VecMonitor(pool_vec_env("CartPole-v1", 16, num_threads=1))
    settings = {"n_steps": 64, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98}
    model = sb3.PPO("MlpPolicy", envs, learning_rate=1e-3, seed=0, **settings)
    plain = sb3.common.env_util.make_vec_env("CartPole-v1", 10, seed=100)
    for _ in range(15):
        model.learn(10_000, reset_num_timesteps=False)
        if evaluate_policy(model, plain, 20)[0] >= gymnasium.spec("CartPole-v1").reward_threshold:
            return
    pytest.fail("not solved in 150,000 steps")


@pytest.mark.parametrize(
    ("env_id", "engine"),
    [("CartPole-v1", "native"), pytest.param("FrozenLake-v1", "process", marks=pytest.mark.slow)],
)
def test_it_is_a_vec_env_cls_for_make_vec_env(env_id, engine, sb3):
    make_vec_env = functools.partial(sb3.common.env_util.make_vec_env, env_id, 3, seed=1)
    ours = make_vec_env(vec_env_cls=envscale.sb3.PoolVecEnv, vec_env_kwargs={"num_threads": 1})
    with contextlib.closing(ours):
        assert (ours.pool.engine, ours.num_envs) == (engine, 3)
        assert ours.env_is_wrapped(sb3.common.monitor.Monitor) == [True] * 3
        assert ours.env_is_wrapped(TimeLimit) == [True] * 3
        endings = assert_runs_alike(ours, make_vec_env())
        assert endings and all("episode" in info for info in endings)


def test_a_deep_copy_goes_on_alike(pool_vec_env):
    envs = pool_vec_env("ALE/Pong-v5", 2, max_num_frames_per_episode=60, noop_max=0)
    envs.reset()
    with contextlib.closing(copy.deepcopy(envs)) as other:
        assert assert_runs_alike(other, envs)


@pytest.mark.slow
def test_make_atari_env_runs_in_c(sb3):
    import ale_py

    gymnasium.register_envs(ale_py)
    make = functools.partial(sb3.common.env_util.make_atari_env, "BreakoutNoFrameskip-v4", 2)
    with contextlib.closing(make(vec_env_cls=envscale.sb3.PoolVecEnv)) as ours:
        assert ours.pool.engine == "native"
        endings = assert_runs_alike(ours, make(), steps=400)
    assert {"episode" in info for info in endings} == {False, True}  # lives, and whole games


@pytest.mark.parametrize(("kwargs", "has_monitor"), [({}, True), ({"episode_info": False}, False)])
def test_a_preset_tells_evaluate_policy_of_its_monitor(kwargs, has_monitor, sb3):
    from stable_baselines3.common.monitor import Monitor

    from envscale.sb3 import PoolVecEnv

    envs = PoolVecEnv("BreakoutNoFrameskip-v4", 2, preset="sb3", **kwargs)
    assert envs.env_is_wrapped(Monitor) == [has_monitor] * 2
    envs.close()


def test_the_pools_features_hold_inside_a_builders_wrappers(sb3, pool_vec_env):
    def build():
        env = gymnasium.wrappers.ClipAction(gymnasium.make("Hopper-v5"))
        return sb3.common.monitor.Monitor(env)

    ours, theirs = pool_vec_env([build] * 2), dummy_vec_env(sb3, build, 2)
    assert ours.pool.engine == "native"
    ours.pool.expand("dof_damping")[1] *= 3
    theirs.envs[1].unwrapped.model.dof_damping *= 3
    for envs in (ours, theirs):
        envs.seed(0)
        envs.reset()
    state, actions = ours.pool.get_state(), np.full((2, 3), 2, np.float32)
    expected = theirs.step(actions)[0]
    for _ in range(2):
        assert np.array_equal(ours.step(actions)[0], expected)
        assert np.array_equal(ours.pool.qpos[1], theirs.envs[1].unwrapped.data.qpos)
        ours.pool.set_state(state)


class SlowFive(gymnasium.Env):
    """An episode is five steps of a millisecond, and its return is 10."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        time.sleep(0.001)
        self.steps += 1
        return np.zeros(1, np.float32), 2.0, self.steps == 5, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "monitored"), [("PPO", True), ("SAC", False)])
def test_the_callback_times_training_and_logs_raw_returns(
    sb3, name, monitored, tmp_path, monkeypatch
):
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    from envscale.sb3 import MetricsCallback

    monkeypatch.setenv("ENVSCALE_METRICS", str(tmp_path / "metrics"))
    inner = DummyVecEnv([lambda: Monitor(SlowFive()) if monitored else SlowFive()])
    small = {"n_steps": 16, "n_epochs": 1} if name == "PPO" else {"train_freq": 8}
    small |= {} if name == "PPO" else {"learning_starts": 8, "buffer_size": 100}
    model = getattr(sb3, name)("MlpPolicy", VecNormalize(inner), batch_size=16, **small)
    callback = MetricsCallback(every=16)
    model.learn(32, callback).learn(16, callback, reset_num_timesteps=False)
    lines = list(map(json.loads, (tmp_path / "metrics").read_text().splitlines()))
    assert [(line["steps"], line["return"]) for line in lines] == [(16, 10), (32, 10), (48, 10)]
    assert any(key.startswith("train/") for key in lines[1])
    split = callback.timer.split
    assert split.env >= 0.048 and split.inference > 0 and split.learning > 0
    assert "step_wait" not in vars(inner)
