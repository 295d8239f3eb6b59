import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from training import SMALL, loop, train, trainer

import envscale
from envscale.errors import UsageError
from envscale.train.config import compose
from envscale.train.world import World

pytestmark = pytest.mark.xdist_group("torch")

VERSION_1 = Path(__file__).parent / "data" / "version-1"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def no_export(monkeypatch):
    """It takes seconds, and has tests of its own."""
    monkeypatch.setattr(loop().checkpoint, "export_policy", lambda out: None)


def test_a_run_writes_its_curve_three_times_and_then_is_finished(
    tmp_path, monkeypatch, capsys, no_export
):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.setenv("ENVSCALE_METRICS", str(tmp_path / "study.jsonl"))
    out = tmp_path / "out"
    assert train("CartPole-v1", out, "steps=320") == 0
    lines = lines_of(out / "metrics.jsonl")
    assert lines == lines_of(tmp_path / "study.jsonl")
    assert [line["steps"] for line in lines] == list(range(32, 321, 32))
    assert lines[0]["return"] is None and lines[-1]["return"] > 8 and lines[-1]["seconds"] > 0
    event = EventAccumulator(str(out)).Reload().Scalars("return")[-1]
    assert (event.step, event.value) == (320, pytest.approx(lines[-1]["return"]))

    saved = (out / "checkpoint.pt").read_bytes()
    assert train("CartPole-v1", out, "steps=320") == 0
    assert "is finished: 320 steps" in capsys.readouterr().out
    assert (out / "checkpoint.pt").read_bytes() == saved


def test_sigterm_saves_and_the_same_command_goes_on(tmp_path, monkeypatch, no_export):
    collect = loop().Trainer.collect

    def collect_and_be_stopped(self):
        if self.steps == 64:
            os.kill(os.getpid(), signal.SIGTERM)
        return collect(self)

    monkeypatch.setattr(loop().Trainer, "collect", collect_and_be_stopped)
    assert train("Pendulum-v1", tmp_path, "steps=160") == 128 + signal.SIGTERM
    assert loop().checkpoint.read(tmp_path)["metrics"]["steps"] == 96
    with (tmp_path / "metrics.jsonl").open("a") as file:  # as after a kill
        file.write('{"steps": 128, "seconds": 1}\n{"steps": 1')
    assert train("Pendulum-v1", tmp_path, "steps=160") == 0
    lines = lines_of(tmp_path / "metrics.jsonl")
    assert [line["steps"] for line in lines] == [32, 64, 96, 128, 160]
    assert np.all(np.diff([line["seconds"] for line in lines]) > 0)


def test_a_finished_run_does_not_pass_for_another(tmp_path, monkeypatch, capsys, no_export):
    out = tmp_path / "out"
    train("CartPole-v1", out, "steps=32")
    assert train("CartPole-v1", out, "steps=32", "workers=1", "timeout=9") == 0
    with pytest.raises(UsageError, match=r"finished, with clip=0\.2, not 0\.1; .* raise steps"):
        train("CartPole-v1", out, "steps=32", "clip=0.1")
    assert train("CartPole-v1", out, "steps=64", "clip=0.1") == 0
    assert "trained with clip=0.2, not 0.1" in capsys.readouterr().out

    monkeypatch.setenv("ENVSCALE_CHECKPOINTS", str(out))
    assert train("CartPole-v1", out, "steps=64", "clip=0.1") == 0
    monkeypatch.setenv("ENVSCALE_CHECKPOINTS", str(tmp_path / "of-another-cell"))
    with pytest.raises(UsageError, match=r"out=\{checkpoints\}"):
        train("CartPole-v1", out, "steps=64", "clip=0.1")


@pytest.mark.parametrize("name", ["metrics.jsonl", "policy.pt2"])
def test_a_new_run_replaces_no_file_of_the_users(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match=f"would replace .*{name}"):
        train("CartPole-v1", tmp_path, "steps=1")
    with pytest.raises(UsageError, match="is a file"):
        train("CartPole-v1", tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_a_run_that_ended_before_its_first_checkpoint_starts_again(tmp_path, no_export):
    with pytest.raises(FloatingPointError):
        train("train_envs:Count", tmp_path, "kwargs.nan_after=20")
    assert train("CartPole-v1", tmp_path, "steps=1") == 0
    assert [line["steps"] for line in lines_of(tmp_path / "metrics.jsonl")] == [32]


def test_without_target_kl_a_run_goes_on_at_the_whole_rate():
    with trainer("CartPole-v1", "target_kl=1e-12") as first:
        first.iterate()
        assert first.iterate()["learning_rate"] < first.config.learning_rate
        config = compose("CartPole-v1", [*SMALL, "target_kl=null"])
        with loop().Trainer(config, first.world, first.state()) as second:
            assert second.iterate()["learning_rate"] == config.learning_rate


def test_a_checkpoint_holds_all_that_the_next_update_depends_on(tmp_path):
    with trainer("Hopper-v5", "target_kl=1e-6") as first:
        first.iterate()
        loop().checkpoint.write(tmp_path, first.state())
        with loop().Trainer(first.config, first.world, loop().checkpoint.read(tmp_path)) as second:
            first.collector.reset(first.steps)
            assert first.iterate() | {"seconds": 0} == second.iterate() | {"seconds": 0}
    assert first.learner.weights.equal(second.learner.weights)


def test_a_checkpoint_of_version_1_plays_and_goes_on(tmp_path, no_export):
    loop()
    env, policy = gymnasium.make("CartPole-v1"), envscale.train.load(VERSION_1)
    observation, _ = env.reset(seed=0)
    for _ in range(200):
        observation, _, fell, _, _ = env.step(policy(observation[None])[0])
        assert not fell
    with pytest.raises(ValueError, match=r"shape \[N, 4\], not \(4,\)"):
        policy(observation)
    out = shutil.copytree(VERSION_1, tmp_path / "out")
    steps = loop().checkpoint.read(out)["metrics"]["steps"]
    assert train("CartPole-v1", out, f"steps={steps + 1}") == 0
    assert lines_of(out / "metrics.jsonl")[-1]["steps"] == steps + 32


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["Acrobot-v1"], "env=CartPole-v1, not Acrobot-v1"),
        (["CartPole-v1", "hidden=[9]"], r"hidden=\[8\], not \[9\]"),
        (["CartPole-v1", "seed=1"], "seed=0, not 1"),
        (["CartPole-v1", "kwargs.sutton_barto_reward=true"], "kwargs={}"),
    ],
)
def test_a_checkpoint_is_refused_for_another_run(tmp_path, words, message):
    out = shutil.copytree(VERSION_1, tmp_path / "out")
    with pytest.raises(UsageError, match=message):
        train(words[0], out, *words[1:])


def test_a_checkpoint_is_refused_once_the_envs_spaces_have_changed():
    with trainer("CartPole-v1") as run, pytest.raises(UsageError, match="other spaces"):
        loop().Trainer(compose("Acrobot-v1", SMALL), run.world, run.state())


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_damaged_foreign_or_later_checkpoint_is_refused_and_kept(tmp_path):
    checkpoint, path = loop().checkpoint, tmp_path / "checkpoint.pt"
    good, state = (VERSION_1 / path.name).read_bytes(), checkpoint.read(VERSION_1)
    at = good.index(state["learner"]["adam_moments"].numpy().tobytes())
    checkpoint.write(tmp_path, state | {"code": MakesAFolder(tmp_path / "ran")})
    method = good.index(b"PK\1\2") + 10  # of the first file's compression
    changed = [good[:at] + b"1234" + good[at + 4 :], good[:method] + b"\10" + good[method + 1 :]]
    for content in (path.read_bytes(), b"", good[:-100], *changed):
        path.write_bytes(content)
        with pytest.raises(UsageError, match="is damaged, or no checkpoint"):
            train("CartPole-v1", tmp_path)
        assert path.read_bytes() == content
    assert not (tmp_path / "ran").exists()
    checkpoint.write(tmp_path, state | {"version": 2})
    with pytest.raises(UsageError, match="version 2; upgrade"):
        envscale.train.load(tmp_path)


def test_a_nan_stops_the_run_and_leaves_the_last_good_checkpoint(tmp_path):
    with pytest.raises(FloatingPointError, match="loss is not finite after 64 steps"):
        train("train_envs:Count", tmp_path, "kwargs.nan_after=20", "checkpoint_seconds=0")
    state = loop().checkpoint.read(tmp_path)
    assert state["metrics"]["steps"] == 64
    assert all(each.isfinite().all() for each in state["agent"].values())


def test_a_folder_takes_one_run_at_a_time(tmp_path):
    with loop()._claimed(tmp_path, None), pytest.raises(UsageError, match="another run"):
        train("CartPole-v1", tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["CartPol-v1"], "did you mean 'CartPole-v1'"),
        (["CartPole-v1", "kwargs.gravity=1"], "gravity"),
        (["CartPole-v1", "activation=rellu"], "did you mean 'relu'"),
        (["written_tasks:Asymmetric", "actor_keys=[stat]"], "did you mean 'state'"),
        (["python_envs:Relay"], "several agents"),
        (["CartPole-v1", "num_envs=100000", "rollout_steps=10000000"], "lower num_envs"),
    ],
)
def test_what_cannot_be_trained_is_a_usage_error(words, message):
    with pytest.raises(UsageError, match=message):
        trainer(*words)


def normalized():
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1"))
    return gymnasium.wrappers.ClipAction(env)


@pytest.mark.parametrize("engine", ["native", "process"])
def test_statistics_that_the_policy_would_lack_are_refused(engine):
    config = dataclasses.replace(
        compose("Pendulum-v1", [*SMALL, f"engine={engine}"]), env=normalized
    )
    with pytest.raises(UsageError, match="NormalizeObservation"):
        loop().Trainer(config, World())


def test_a_policy_names_what_it_was_given_wrongly():
    with pytest.raises(UsageError, match="give the run's folder"):
        envscale.train.load(VERSION_1 / loop().checkpoint.NAME)
    with trainer("written_tasks:Asymmetric") as run, pytest.raises(ValueError, match="flat rows"):
        run.policy()(np.zeros((2, 13), np.float32))


def test_small_shares_are_named(tmp_path, monkeypatch, capsys, no_export):
    monkeypatch.setattr("envscale.train.world.World.size", 2)
    train("CartPole-v1", tmp_path, "steps=1")
    assert "only 8 samples of a minibatch" in (said := capsys.readouterr().err)
    assert "Raise num_envs" in said


PLAIN_PYTORCH = """
import sys
sys.modules["envscale"] = None
import numpy as np, torch
for out in sys.argv[1:]:
    policy = torch.export.load(f"{out}/policy.pt2").module()
    actions = policy.requires_grad_()(torch.from_numpy(np.load(f"{out}/rows.npy")))
    np.save(f"{out}/actions", actions.detach())
    if actions.is_floating_point():
        actions.sum().backward()
        assert all(parameter.grad.any() for parameter in policy.parameters())
"""


@pytest.mark.slow
def test_plain_pytorch_loads_the_policy(tmp_path):
    expected = {}
    for index, (env, count) in enumerate([("Pendulum-v1", 1), ("ALE/Pong-v5", 3)]):
        train(env, out := tmp_path / str(index), "steps=64")
        with envscale.make(env, count) as envs:
            observations = envs.reset(seed=0)[0]
        np.save(out / "rows", observations.reshape(count, -1))
        expected[out] = envscale.train.load(out)(observations)
    subprocess.run([sys.executable, "-c", PLAIN_PYTORCH, *expected], check=True)
    for out, actions in expected.items():
        np.testing.assert_allclose(np.load(out / "actions.npy"), actions, atol=1e-6)


@pytest.mark.slow
def test_a_checkpoint_is_whole_whenever_it_is_read_and_after_a_kill(tmp_path):
    read = loop().checkpoint.read
    settings = ["workers=1", "steps=1e9", "checkpoint_seconds=0", f"out={tmp_path}"]
    command = [sys.executable, "-m", "envscale", "train", "CartPole-v1", *SMALL, *settings]
    with subprocess.Popen(command, start_new_session=True) as process:
        seen = set()
        try:
            while len(seen) < 30:
                assert process.poll() is None
                if (tmp_path / "checkpoint.pt").exists():
                    seen.add(read(tmp_path)["metrics"]["steps"])
                time.sleep(0.002)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert read(tmp_path)["metrics"]["steps"] >= max(seen)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "settings", "least"),
    [
        ("CartPole-v1", ["target_return=475"], 475),
        ("HalfCheetah-v5", ["engine=lanes", "steps=2e5"], 1500),
    ],
)
def test_the_defaults_learn(tmp_path, env, settings, least, no_export):
    config = compose(env, [*settings, f"out={tmp_path}"])
    assert loop().train(config, loop().World()) == 0
    last = lines_of(tmp_path / "metrics.jsonl")[-1]
    assert config.target_return is None or last["steps"] < config.steps
    policy, envs = envscale.train.load(tmp_path), gymnasium.make_vec(env, 1, "sync")
    observations, total, is_over = envs.reset(seed=0)[0], 0, False
    while not is_over:
        observations, reward, terminated, truncated, _ = envs.step(policy(observations))
        total, is_over = total + reward[0], terminated[0] or truncated[0]
    assert total >= least
