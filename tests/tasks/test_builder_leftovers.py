"""What a builder leaves behind is kept in C, cannot be read, or sends the envs to processes."""

import copy
import gc
import threading
import types

import gymnasium
import numpy as np
import pytest
from equality import assert_same
from gymnasium import wrappers as w
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers.utils import RunningMeanStd
from tasks import play

import envscale
from envscale import UnsupportedError, hints

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")
ACTIONS = np.ones((12, 2, 1), np.float32)


@pytest.fixture(autouse=True)
def nothing_said_yet(monkeypatch):
    monkeypatch.setattr(hints, "_said", set())


def swing(**kwargs):
    return gymnasium.make("Pendulum-v1", **kwargs)


def assert_equals_sync(new_builder, engine):
    """Each side gets a builder of its own, since those have memories."""
    reference = SyncVectorEnv([new_builder()] * 2)
    with envscale.make(new_builder(), 2, num_threads=1) as envs:
        assert envs.engine == engine
        assert_same(*([each.reset(seed=0), play(each, ACTIONS)] for each in (envs, reference)))


@pytest.mark.parametrize("wrap", [lambda env: env, w.ClipAction], ids=["bare", "wrapped"])
@pytest.mark.parametrize("engine", ["auto", "lanes", "process"])
def test_seeded_spaces_draw_as_in_gymnasium(wrap, engine):
    def build():
        env = wrap(gymnasium.make("InvertedPendulum-v5"))
        env.action_space.seed(7)
        env.observation_space.seed(8)
        return env

    draws = []
    for envs in (SyncVectorEnv([build] * 2), envscale.make(build, 2, engine=engine, num_threads=1)):
        names = (
            "single_action_space",
            "action_space",
            "single_observation_space",
            "observation_space",
        )
        draws.append([getattr(envs, name).sample() for name in names])
        envs.close()
    assert_same(*draws)


def test_each_builder_is_called_once_and_a_trial_leaves_no_trace():
    def new_builder():
        gravities, rng = iter([1.0, 9.0]), np.random.default_rng(0)
        return lambda: w.TransformReward(swing(g=next(gravities)), lambda r: r + rng.random())

    assert_equals_sync(new_builder, "native")


def test_a_function_that_cannot_be_copied_is_tried_on_another_env():
    def build():
        lock, bonuses = threading.Lock(), (bonus for bonus in range(99))
        return w.TransformReward(swing(), lambda r: r + next(bonuses) + lock.locked())

    assert_equals_sync(lambda: build, "native")


def test_the_usual_builder_needs_no_garbage_collection(monkeypatch):
    def build():
        env = w.RecordEpisodeStatistics(w.FlattenObservation(gymnasium.make("Hopper-v5")))
        env = w.NormalizeReward(w.NormalizeObservation(w.ClipAction(env)))
        return w.TransformReward(env, lambda reward: np.clip(reward, -10, 10))

    monkeypatch.setattr(gc, "collect", pytest.fail)
    with envscale.make(build, 3) as envs:
        assert envs.engine == "native"


@pytest.mark.parametrize("engine", ["auto", "native"])
def test_an_env_that_the_program_holds_cannot_be_read(engine):
    held = []

    def build():
        env = w.ClipAction(swing())
        held.append((env, env.unwrapped._get_obs))
        return env

    with envscale.make(build, 2, engine=engine) as envs:
        assert envs.engine == "native"
    for env, method in held:
        assert env.action_space == envs.single_action_space != env.unwrapped.action_space
        for use in (
            lambda env=env: getattr(env.unwrapped, "state", None),
            lambda env=env: setattr(env.unwrapped, "g", 1.0),
            lambda env=env: env.step([0.0]),
            method,
        ):
            with pytest.raises(UnsupportedError, match="engine='process'"):
                use()
        env.close()


def reading(part):
    def build():
        env = w.RecordEpisodeStatistics(w.NormalizeObservation(gymnasium.make("Hopper-v5")))
        env.reset(seed=0)
        held = part(env)
        return w.TransformReward(env, lambda reward: reward + (held is None))

    return build


def through_a_method():
    env = swing()

    class Shaper:
        def __call__(self, reward):
            return reward + env.unwrapped.state[0]

    return w.TransformReward(env, Shaper())


PACKAGE = types.ModuleType("package")
PACKAGE.inner = types.ModuleType("package.inner")


def through_a_module():
    PACKAGE.inner.env = env = swing()
    return w.TransformReward(env, lambda reward: PACKAGE.inner.env.unwrapped.state[0])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (through_a_method, "has no 'state'"),
        (through_a_module, "has no 'state'"),
        (reading(lambda env: {"data": env.unwrapped.data}), "shares its HopperEnv.data"),
        (reading(lambda env: env.unwrapped.data.qpos[:2]), "shares its HopperEnv.data"),
        (reading(lambda env: env.unwrapped.data.body(1).xpos), "shares its HopperEnv.data"),
        (reading(lambda env: env.unwrapped.model.opt.gravity), "shares its HopperEnv.model"),
        (reading(lambda env: env.np_random), "shares its HopperEnv._np_random"),
        (reading(lambda env: env.env.obs_rms), "shares its NormalizeObservation.obs_rms"),
        (reading(lambda env: env.return_queue), "return_queue"),
    ],
)
def test_a_function_that_reads_its_env_is_refused(build, words):
    with pytest.raises(UnsupportedError, match=f"{words}.*engine='process'"):
        envscale.make(build, engine="native")


def reading_late():
    env, rewards = gymnasium.make("Pendulum-v1"), []

    def shaped(reward):
        rewards.append(reward)
        return reward if len(rewards) < 10 else env.unwrapped.state[0]

    return gymnasium.wrappers.TransformReward(env, shaped)


def test_a_late_read_fails_in_c_and_so_auto_takes_processes():
    with envscale.make(reading_late, 2, engine="native") as envs:
        envs.reset(seed=0)
        with pytest.raises(UnsupportedError, match=r"'state'.*engine='process'"):
            play(envs, ACTIONS)
    with pytest.warns(envscale.SlowPathWarning, match="your code holds a Python env"):
        assert_equals_sync(lambda: reading_late, "process")


def test_a_function_may_read_the_spaces_of_its_env():
    def build():
        env = swing()
        return w.TransformObservation(env, lambda obs: obs / env.observation_space.high, None)

    with envscale.make(build, engine="native") as envs, copy.deepcopy(envs) as other:
        assert_same(envs.reset(seed=0), SyncVectorEnv([build]).reset(seed=0))
        assert_same(envs.reset(seed=0), other.reset(seed=0))


@pytest.mark.slow
def test_functions_that_share_a_variable_are_called_in_gymnasiums_order():
    def build():
        last = {}
        env = w.TransformReward(gymnasium.make("Pendulum-v1"), lambda r: r + last["obs"][0])
        return w.TransformObservation(env, lambda obs: last.update(obs=obs) or obs, None)

    with pytest.warns(envscale.SlowPathWarning, match="another order"):
        assert_equals_sync(lambda: build, "process")


@pytest.mark.slow
def test_plain_arithmetic_on_a_number_that_another_function_sets_keeps_gymnasiums_order():
    def build():
        last = 0.0

        def note(reward):
            nonlocal last
            last = float(reward)
            return reward

        return w.TransformObservation(w.TransformReward(swing(), note), lambda o: o + last, None)

    with pytest.warns(envscale.SlowPathWarning, match="another order"):
        assert_equals_sync(lambda: build, "process")


def test_floats_that_follow_whole_numbers_are_not_cut():
    def build(stacks=False):
        calls = []

        def blank_at_first(observation):
            calls.append(None)
            return np.zeros(3, int) if len(calls) < 11 else observation

        env = w.TransformObservation(swing(), blank_at_first, None)
        return w.FlattenObservation(env) if stacks else env

    assert_equals_sync(lambda: build, "native")
    assert_equals_sync(lambda: lambda: build(stacks=True), "native")


def test_statistics_are_shared_only_while_they_are_frozen():
    shared = RunningMeanStd(shape=(3,), dtype=np.float32)
    shared.mean += 0.5

    def build(updates=False):
        env = w.NormalizeObservation(swing())
        env.obs_rms, env.update_running_mean = shared, updates
        return env

    assert_equals_sync(lambda: build, "native")
    with pytest.raises(UnsupportedError, match=r"obs_rms.*share only a copy"):
        envscale.make(build, 2, engine="native", updates=True)
    assert shared.count < 1


@pytest.mark.slow
def test_auto_leaves_an_env_of_the_program_as_it_is():
    env = swing()
    with pytest.warns(envscale.SlowPathWarning, match="your code has made"):
        envscale.make(lambda: env).close()
    assert_same(env.reset(seed=0), swing().reset(seed=0))


@pytest.mark.slow
def test_workers_get_a_builder_as_it_was_before_auto_called_it():
    calls = []

    def build():
        np.random.seed(0)
        env = gymnasium.make("FrozenLake-v1")
        env.earlier_calls = len(calls)
        calls.append(None)
        return env

    np.random.seed(1)
    with envscale.make(build) as envs:
        assert envs.get_attr("earlier_calls") == (0,)
    assert np.random.random() == np.random.RandomState(1).random()
