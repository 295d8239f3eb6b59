"""examples/ppo.py, run as a user runs it."""

import json
import os
import subprocess
import sys

import pytest
from requirements import REPOSITORY, need_module

pytestmark = pytest.mark.slow


def returns(*arguments, **variables):
    """The mean return that each line reports, None before any episode has ended."""
    need_module("torch")
    command = [sys.executable, REPOSITORY / "examples" / "ppo.py", *arguments]
    output = subprocess.check_output(command, text=True, env=os.environ | variables)
    scores = [line.split()[-1] for line in output.splitlines()]
    return [None if score == "-" else float(score) for score in scores]


def test_it_learns_cartpole():
    scores = returns("CartPole-v1", "--steps=80000")
    assert scores[0] < 50 and max(scores) >= 475


def test_a_cheetah_trained_on_lanes_runs_in_gymnasium(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo leaves a log
    arguments = "--engine=lanes", "--steps=200000", "--workers=2", "--seed=1", "--evaluate=2"
    scores = returns("HalfCheetah-v5", *arguments, ENVSCALE_METRICS="metrics")
    metrics = json.loads((tmp_path / "metrics").read_text())
    assert scores[-1] > 1000  # a cheetah that stands still gets 0
    assert [round(metrics[name], 1) for name in ("return", "evaluation")] == scores[-2:]


def test_it_plays_a_game_of_pong():
    assert -21 <= returns("ALE/Pong-v5", "--steps=1536", "--num-envs=1")[-1] <= -10
