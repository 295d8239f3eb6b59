"""A mistake is refused before any work. What merely cannot run says what to do instead."""

import subprocess
import sys

import pytest
from ranks import rank_spec, run_rank
from requirements import REPOSITORY

from envscale.cli import main
from envscale.errors import UsageError
from envscale.jobs.availability import check_cell, method_named, why_unavailable
from envscale.jobs.methods import COMMAND_METHODS, METHODS
from envscale.study.spec import EnvSpec, MethodSpec

PEERS = ["rllib", "rllib_ppo", "sample_factory", "brax"]


def cell(env="Ant-v5", method="forloop", **shape):
    return rank_spec(env, method, **shape).cell


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return str(folder / "bin/python")


def test_each_method_has_a_config_file_and_a_row_in_the_manual():
    files = {path.stem for path in (REPOSITORY / "conf/method").glob("*.yaml")}
    assert files == {*METHODS, *COMMAND_METHODS}
    manual = (REPOSITORY / "docs/configs.md").read_text()
    for method in METHODS.values():
        assert all(f"`{name}`" in manual for name in (method.name, *method.options))


def test_an_unknown_method_gets_the_nearest_name():
    with pytest.raises(UsageError, match="native_sync"):
        method_named("nativ_sync")


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (EnvSpec("Antt-v5"), "Ant-v5"),
        (EnvSpec("Breakout-v5"), "did you mean 'ALE/Breakout-v5'"),
        (EnvSpec("Ant-v5", kwargs={"frameskip": 2}), "frame_skip"),
        (EnvSpec("Ant-v5", action_scale=2), "from 0 to 1"),
        (EnvSpec("Ant-v5", action_scale=float("nan")), "from 0 to 1"),
        (EnvSpec("ALE/Pong-v5", kwargs={"frame_skip": 2}), "frameskip"),
        (EnvSpec("ALE/Pong-v5", kwargs={"stack_num": 0}), "at least 1"),
        (EnvSpec("ALE/Pong-v5", kwargs={"grayscale": "no"}), "a value like True"),
        (EnvSpec("ALE/Pong-v5", kwargs={"repeat_action_probability": 2}), "from 0 to 1"),
        (EnvSpec("my_env.py:make"), "write my_env:make_env"),
        (EnvSpec("no_such_module:make"), "no module 'no_such_module'"),
    ],
)
def test_a_mistake_in_the_env(env, message):
    with pytest.raises(UsageError, match=message):
        check_cell(cell(env))


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("forloop", {"pin": True}, "has no options"),
        ("envpool_sync", {"pinn": True}, "'pin'"),
        ("envpool_sync", {"threads": -1}, "cannot be -1"),
        ("native_sync", {"simd": "avx"}, "avx2"),
        ("rllib_ppo", {"num_epochs": 2.5}, "a value like 30"),
        ("rllib_ppo", {"lr": float("nan")}, "cannot be nan"),
    ],
)
def test_a_mistake_in_the_options(method, options, message):
    with pytest.raises(UsageError, match=message):
        check_cell(cell(method=MethodSpec(method, options=options)))


@pytest.mark.parametrize(
    ("env", "method", "advice"),
    [
        ("CartPole-v1", "ale_vector", "env=pong"),
        ("CartPole-v1", "brax", "env=ant"),
        ("CartPole-v1", "lanes", "method=native_sync"),
        ("FrozenLake-v1", "native_sync", "method=process"),
        ("json:loads", "envpool_async", "method=process"),
        (EnvSpec("ALE/Pong-v5", kwargs={"maxpool": False}), "forloop", "method=ale_vector"),
        ("CartPole-v1", MethodSpec("rllib_ppo", options={"num_epochs": 0}), "num_epochs"),
    ],
)
def test_a_method_that_cannot_run_the_env(env, method, advice):
    assert advice in why_unavailable(cell(env, method))


@pytest.mark.parametrize("method", ["forloop", "subprocess", "process", "native_numa", "lanes"])
def test_the_built_in_methods_are_available(method):
    assert why_unavailable(cell(method=method)) is None


@pytest.mark.parametrize("method", PEERS)
def test_a_missing_peer_says_how_to_make_it(method, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVSCALE_PEERS", str(tmp_path))
    reason = why_unavailable(cell(method=method))
    assert f"python -m envscale.jobs.peers {METHODS[method].peer}" in reason
    assert str(tmp_path) in reason


def test_a_missing_package_is_named_by_the_launcher_and_by_the_rank(bare_python):
    rank = rank_spec("Ant-v5", MethodSpec("envpool_sync", bare_python))
    advice = f"envpool is not installed; run `{bare_python} -m pip install envpool`"
    assert why_unavailable(rank.cell) == advice
    failure = run_rank(rank)
    assert (failure.status, failure.reason) == ("unavailable", advice)


def test_an_interpreter_that_is_no_python():
    reason = why_unavailable(cell(method=MethodSpec("forloop", "/bin/true")))
    assert "not a working Python 3.11 or later" in reason


def test_an_unavailable_method_is_a_row_and_no_failure(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ENVSCALE_PEERS", str(tmp_path))
    monkeypatch.setenv("ENVSCALE_LOCK", str(tmp_path / "lock"))
    study = ["env=cartpole", "method=forloop,rllib", "workers=1", "duration=0.05", "repeats=1"]
    assert main(["run", *study, f"out={tmp_path / 'study'}"]) == 0
    printed = capsys.readouterr().out
    assert "unavailable" in printed and "peers" in printed
