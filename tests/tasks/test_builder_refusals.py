"""Nothing is mistaken for an unmodified env, and the process engine is not taken in silence."""

import functools
import re
import warnings

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium import wrappers as w
from gymnasium.envs.classic_control import AcrobotEnv, PendulumEnv, pendulum

import envscale
from envscale import hints
from envscale.errors import UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")


@pytest.fixture(autouse=True)
def nothing_said_yet(monkeypatch):
    monkeypatch.setattr(hints, "_said", set())


def swing(**kwargs):
    return gymnasium.make("Pendulum-v1", **kwargs)


def hop():
    return gymnasium.make("Hopper-v5")


def changed(build, change):
    def builder():
        change(env := build())
        return env

    return builder


class Doubled(w.ClipAction):
    def action(self, action):
        return 2 * action


class Heavy(PendulumEnv):
    pass


@pytest.mark.parametrize(
    ("builder", "words"),
    [
        (lambda: w.TimeAwareObservation(swing()), "wrapper TimeAwareObservation does not run"),
        (lambda: Doubled(swing()), "Doubled, a subclass of ClipAction"),
        (lambda: type("Late", (w.TimeLimit,), {})(swing(), 3), "Late is a subclass of TimeLimit"),
        (lambda: w.TimeLimit(Heavy(), 3), "Heavy is not a task that runs in C"),
        (changed(swing, lambda e: setattr(e.unwrapped, "m", 2.0)), r"PendulumEnv\.m was changed"),
        (changed(swing, lambda e: setattr(e.unwrapped, "step", print)), "step has been replaced"),
        (changed(swing, lambda e: setattr(e, "step", e.env.step)), "TimeLimit.step has been"),
        (changed(swing, lambda e: (e.reset(), e.step([1.0]))), "was changed"),
        (changed(hop, lambda e: e.unwrapped.model.body_mass.fill(2)), "model was changed"),
        (changed(hop, lambda e: e.unwrapped.model.opt.gravity.fill(0)), "model was changed"),
        (changed(hop, lambda e: e.unwrapped.init_qpos.fill(1)), "init_qpos was changed"),
        (changed(AcrobotEnv, lambda e: setattr(e, "dt", 0.1)), "dt was changed"),
        (changed(lambda: w.ClipAction(swing()), lambda e: setattr(e, "func", abs)), "func has"),
        (lambda: w.NormalizeReward(w.TransformReward(swing(), np.float32)), "not on a float32"),
        (lambda: functools.reduce(lambda e, _: w.ClipAction(e), range(70), swing()), "at most 64"),
        ([swing, swing, lambda: w.ClipReward(swing(), 0, 1)], "env 2 differs .* its wrappers"),
        ([lambda g=g: w.NormalizeReward(swing(), g) for g in (0.9, 1)], "env 1 .*Reward's gamma"),
        ([swing, lambda: swing(max_episode_steps=3)], "env 1 differs .* its time limit"),
        ([swing, lambda: w.TimeLimit(Heavy(), 200)], "env 1: Heavy"),
    ],
)
def test_what_c_cannot_equal_is_refused_by_name(builder, words):
    with pytest.raises(UnsupportedError, match=f"{words}.*engine='process'"):
        envscale.make(builder, engine="native")


@pytest.mark.parametrize(
    ("owner", "name", "env"),
    [
        (PendulumEnv, "step", "Pendulum-v1"),
        (PendulumEnv, "step", swing),
        (pendulum, "angle_normalize", "Pendulum-v1"),
        (w.TimeLimit, "step", swing),
        (gymnasium.ActionWrapper, "step", lambda: w.ClipAction(swing())),
    ],
)
def test_a_patched_class_is_refused(monkeypatch, owner, name, env):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, functools.wraps(original)(lambda *a: original(*a)))
    with pytest.raises(UnsupportedError, match=f"{name} has been replaced"):
        envscale.make(env, engine="native")


def test_a_changed_constant_of_a_class_is_refused(monkeypatch):
    monkeypatch.setattr(AcrobotEnv, "LINK_MASS_1", 2.0)
    with pytest.raises(UnsupportedError, match="Acrobot-v1 differs from Gymnasium"):
        envscale.make("Acrobot-v1", engine="native")


@pytest.mark.parametrize("engine", ["native", "process"])
def test_builders_whose_spaces_differ_are_refused_by_index(engine):
    with pytest.raises(ValueError, match=r"same observation_space.*env 2"):
        builders = [functools.partial(gymnasium.make, name) for name in ["Acrobot-v1"] * 2]
        builders.append(functools.partial(gymnasium.make, "MountainCar-v0"))
        envscale.make(builders, engine=engine, num_threads=1)


@pytest.mark.parametrize(
    ("env", "kwargs", "error", "words"),
    [
        ([], {}, ValueError, "empty"),
        ([swing, swing], {"num_envs": 3}, ValueError, "no multiple of the 2"),
        ([swing, swing()], {}, TypeError, "env 1 must be an id, a Task, or a callable"),
        ("Pendulum-v1", {"g": "ten", "engine": "process"}, ValueError, "cannot step with"),
        ("Hopper-v5", {"ctrl_cost_weight": None}, ValueError, "cannot step with"),
        (
            lambda: w.TransformReward(swing(), lambda reward: reward[0]),
            {"engine": "native"},
            ValueError,
            "fails in its first steps",
        ),
        (
            lambda: w.RecordEpisodeStatistics(w.RecordEpisodeStatistics(swing())),
            {"engine": "native"},
            ValueError,
            "fails in its first steps",
        ),
        ("ALE/Pong-v5", {"preset": "sb3", "engine": "process"}, ValueError, "only in C"),
        (
            lambda: w.TransformObservation(w.DtypeObservation(swing(), np.int32), np.cos, None),
            {"engine": "native"},
            ValueError,
            "is float64, which its space would cut to int32",
        ),
        (
            lambda: w.TransformObservation(swing(), lambda o: o if o[0] > 0 else [0, 0, 0], None),
            {"engine": "native"},
            ValueError,
            "returns float32 and int64 in turn",
        ),
        (
            lambda: w.TransformObservation(swing(), lambda obs: obs[:2], None),
            {"engine": "native"},
            ValueError,
            r"shape \(2,\), but its space has \(3,\)",
        ),
    ],
)
def test_a_mistake_is_refused_at_make(env, kwargs, error, words):
    with pytest.raises(error, match=words):
        envscale.make(env, **kwargs)


@pytest.mark.usefixtures("no_garbage")
def test_auto_says_once_what_keeps_an_env_out_of_c():
    def builder():
        return gymnasium.wrappers.TimeAwareObservation(gymnasium.make("Pendulum-v1", g=2.0))

    with pytest.warns(envscale.SlowPathWarning, match="but the wrapper TimeAware") as said:
        envs = envscale.make(builder)
    with envs:
        assert envs.get_attr("g") == (2.0,)
    assert said[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        envscale.make(builder).close()


@pytest.mark.parametrize(
    ("env", "engine", "advice"),
    [
        ("CartPole-v1", "lanes", "pass engine='native'"),
        ("FrozenLake-v1", "lanes", "pass engine='process'"),
    ],
)
def test_a_refusal_names_an_engine_that_has_the_env(env, engine, advice):
    with pytest.raises(envscale.UnsupportedError) as caught:
        envscale.make(env, engine=engine)
    assert caught.value.advice == advice and "engine=" not in caught.value.reason
    assert str(caught.value).endswith(advice)


def test_a_preprocessed_game_never_falls_back_to_raw_frames():
    with pytest.raises(UnsupportedError, match=r"cannot have both$"):
        envscale.make(["ALE/Pong-v5", "CartPole-v1"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "kwargs", "words"),
    [
        ("Pendulum-v1", {"g": np.float32(9)}, "but g is a float32"),
        (lambda: gymnasium.make("FrozenLake-v1"), {}, None),
        ("FrozenLake-v1", {}, None),
        ("Pendulum-v1", {"engine": "process"}, None),
    ],
)
def test_the_hint_names_the_change(env, kwargs, words):
    with warnings.catch_warnings(record=True, action="always") as said:
        envscale.make(env, **kwargs).close()
    hinted = [str(each.message) for each in said if each.category is envscale.SlowPathWarning]
    assert len(hinted) == bool(words)
    assert not words or re.search(words, hinted[0])


@pytest.mark.slow
def test_a_callback_or_a_patch_that_the_workers_lack_is_told(monkeypatch):
    mujoco.set_mjcb_passive(lambda model, data: None)
    try:
        with pytest.warns(UserWarning, match="mjcb_passive is set in this process, but not"):
            envscale.make("Hopper-v5").close()
    finally:
        mujoco.set_mjcb_passive(None)
    monkeypatch.setattr(PendulumEnv, "_get_obs", lambda self: np.zeros(3))
    with pytest.warns(UserWarning, match="_get_obs is the function .* here"):
        envscale.make("Pendulum-v1", engine="process").close()
