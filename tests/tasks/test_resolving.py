"""A task is chosen by what Gymnasium resolves, not by how its id is spelt."""

import builtins
import copy
import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from equality import assert_same
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.envs.registration import EnvSpec
from requirements import need_module
from tasks import random_actions

import envscale
from envscale.tasks import registry

pytestmark = pytest.mark.filterwarnings("ignore:.*(latest versioned|out of date)")


@pytest.fixture
def register(monkeypatch):
    def add(spec):
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return spec.id

    return add


def assert_equals_make_vec(env, *mode, **kwargs):
    reference = gymnasium.make_vec(env, 2, *mode, **kwargs)
    with envscale.make(env, 2, **kwargs) as envs:
        assert envs.engine == "native"
        assert envs.spec.id == reference.spec.id
        assert_same(envs.reset(seed=1), reference.reset(seed=1))
        for actions in random_actions(envs.single_action_space, 12, 2):
            assert_same(envs.step(actions), reference.step(actions))


def test_the_registry_names_gymnasiums_entry_points():
    import ale_py

    gymnasium.register_envs(ale_py)
    for entry in registry.entries().values():
        if entry.entry_point is not None:
            assert gymnasium.spec(entry.id).entry_point == entry.entry_point


def test_the_registry_imports_no_simulator_and_no_numpy():
    code = "import sys, envscale.tasks.registry as table; table.entries(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "gymnasium", "envscale._native"} & set(loaded)


@pytest.mark.parametrize("name", ["CartPole", "gymnasium.envs:CartPole-v1", "Hopper", "Hopper-v4"])
def test_a_prefix_or_no_version_is_the_same_task(name):
    assert_equals_make_vec(name, "sync")


@pytest.mark.parametrize("name", ["ale_py:ALE/Pong-v5", "ALE/Pong"])
def test_auto_gives_make_vecs_atari_under_any_spelling(name):
    __import__("ale_py")
    assert_equals_make_vec(name)


@pytest.mark.parametrize(
    "entry_point",
    [PendulumEnv, "gymnasium.envs.classic_control:PendulumEnv"],
    ids=["class", "re-export"],
)
@pytest.mark.parametrize("limit", [5, None])
def test_an_alias_brings_its_arguments_and_time_limit(register, entry_point, limit):
    spec = EnvSpec("Moon-v0", entry_point, max_episode_steps=limit, kwargs={"g": 1.6})
    assert_equals_make_vec(spec, "sync")
    assert_equals_make_vec(register(spec), "sync", max_episode_steps=None)
    assert_equals_make_vec(spec.id, "sync", g=3.0, max_episode_steps=3)


def test_an_alias_of_a_game_brings_its_arguments(register):
    __import__("ale_py")
    pong = gymnasium.spec("ALE/Pong-v5")
    kwargs = pong.kwargs | {"game": "breakout", "frameskip": 2}
    assert_equals_make_vec(register(dataclasses.replace(pong, kwargs=kwargs)))


def test_a_task_id_that_was_registered_again_is_what_it_now_names(register):
    register(dataclasses.replace(gymnasium.spec("Pendulum-v1"), id="CartPole-v1"))
    assert_equals_make_vec("CartPole-v1", "sync")


@pytest.mark.parametrize(("env_id", "name"), [("Pendulum-v1", "g"), ("Hopper-v5", "frame_skip")])
def test_an_alias_never_inherits_what_the_task_id_was_given(register, env_id, name):
    original = gymnasium.spec(env_id)
    alias = register(dataclasses.replace(original, id="Alias-v0"))
    register(dataclasses.replace(original, kwargs={name: 2}))
    assert_equals_make_vec(env_id, "sync")
    if env_id == "Pendulum-v1":
        assert_equals_make_vec(alias, "sync")
    else:
        with pytest.raises(ValueError, match="registered again, with frame_skip"):
            envscale.make(alias, engine="native")


@pytest.mark.parametrize("env", ["CartPole-v1", "Ant-v5", "Pong-v5"])
@pytest.mark.parametrize(
    ("name", "advice"), [("dtype", "DtypeObservation"), ("env_type", "leave it out")]
)
def test_another_librarys_argument_gets_what_does_its_job(env, name, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        envscale.make(env, **{name: "x"})


def test_the_process_engines_spec_has_the_arguments():
    with envscale.make("Pendulum-v1", engine="process", max_episode_steps=7, g=2.0) as envs:
        assert (envs.spec.max_episode_steps, envs.spec.kwargs) == (7, {"g": 2.0})
        envs.reset(seed=0)
        state = envs.get_state()
    with envscale.make("Pendulum-v1", max_episode_steps=7, g=2.0) as envs:
        for needs_python in (lambda: envs.set_state(state), lambda: envs.get_attr("g")):
            with pytest.raises((ValueError, AttributeError), match="engine='process'"):
                needs_python()
        envs.reset(seed=0)
        state = envs.get_state()
    with (
        envscale.make("Pendulum-v1", engine="process") as envs,
        pytest.raises(ValueError, match="engine='native'"),
    ):
        envs.set_state(state)


@pytest.mark.slow
def test_the_process_engines_spec_has_dm_controls_time_limit():
    need_module("dm_control")
    with envscale.make("dm_control/pendulum-swingup-v0", engine="process", action_repeat=4) as envs:
        assert envs.spec.max_episode_steps == 250
        with copy.deepcopy(envs) as other:
            assert_same(other.reset(seed=0), envs.reset(seed=0))


def test_the_errors_that_the_docs_name_import_from_envscale():
    docs = " ".join(page.read_text() for page in Path(__file__).parents[2].glob("docs/*.md"))
    named = set(re.findall(r"`(?:envscale\.)?(\w+(?:Error|Warning|Needed))`", docs))
    ours = named - set(dir(builtins)) - {"JaxRuntimeError"}
    assert "SlowPathWarning" in ours
    assert all(issubclass(getattr(envscale, name), Exception) for name in ours)
