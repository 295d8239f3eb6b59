import re
from dataclasses import fields

import pytest
from requirements import REPOSITORY

from envscale.errors import UsageError
from envscale.train.config import Config, compose

PRESETS = sorted((REPOSITORY / "src/envscale/train/presets").glob("*.yaml"))


def test_overrides_beat_the_tasks_preset_which_beats_its_familys():
    config = compose("Ant-v5", ["steps=2e6", "hidden=[8,4]", "kwargs.ctrl_cost_weight=0.1"])
    assert (config.steps, config.hidden) == (2_000_000, [8, 4])
    assert config.kwargs == {"ctrl_cost_weight": 0.1}
    assert config.inputs == 27 and compose("Hopper-v5").inputs is None
    assert compose("ALE/Pong-v5").clip_rewards and not compose("my:Env").clip_rewards
    assert compose("my:Env", ["preset=atari"]).clip_rewards


def test_an_argument_of_the_env_joins_those_of_the_preset():
    config = compose("ALE/Pong-v5", ["+kwargs.frameskip=2"])
    assert config.kwargs == {"reward_clipping": False, "frameskip": 2}


@pytest.mark.parametrize("preset", PRESETS, ids=lambda path: path.stem)
def test_each_preset_keeps_two_workers_busy(preset):
    assert compose("my:Env", [f"preset={preset.stem}"]).most_workers() >= 2


def test_out_is_plain_text_and_by_default_the_runs_own(monkeypatch):
    assert compose("my:Env", ["out=a b/${c},[d]=é"]).out == "a b/${c},[d]=é"
    monkeypatch.delenv("ENVSCALE_CHECKPOINTS", raising=False)
    assert compose("ALE/Pong-v5", ["seed=3"]).out == "trained/ALE_Pong-v5-seed3"
    monkeypatch.setenv("ENVSCALE_CHECKPOINTS", "kept")
    assert compose("my:Env").out == "kept"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("learningrate=1", "did you mean 'learning_rate'"),
        ("steps", "KEY=VALUE"),
        ("steps=many", "cannot read steps=many"),
        ("seed=0,1", "sweeps"),
        ("seed=null", "cannot read seed=null"),
        ("hidden=256", r"hidden=256"),
        ("hidden=[64", "cannot read hidden"),
        ("hidden=[0]", "widths from 1"),
        ("hidden=[[1]]", "hidden"),
        ("hidden=" + "[" * 2000, "cannot read hidden"),
        ("num_envs=0", "num_envs=0 must be from 1"),
        ("discount=nan", "discount=nan must be from 0 to 1"),
        ("learning_rate=0", "above 0"),
        ("engine=${nothing}", "cannot read engine"),
        ("engine=???", "cannot read engine"),
        ("minibatches=1000", "over num_envs and rollout_steps"),
        ("preset=atary", "did you mean 'atari'"),
        ("kwargs.num_threads=2", "the trainer sets"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_override_gets_one_line(override, message):
    with pytest.raises(UsageError, match=message) as caught:
        compose("CartPole-v1", ["epochs=2", override])
    assert "\n" not in str(caught.value)


def test_the_manual_has_every_setting():
    named = re.findall(r"`(\w+)", (REPOSITORY / "docs/training.md").read_text())
    assert {each.name for each in fields(Config)} - {"env"} <= set(named)


def test_out_may_begin_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert compose("CartPole-v1", ["out=~/run"]).out == str(tmp_path / "run")
