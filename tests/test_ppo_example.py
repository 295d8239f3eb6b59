"""examples/ppo.py, run as a user runs it."""

import math
import subprocess
import sys

import pytest
from requirements import REPOSITORY, need_module

pytestmark = pytest.mark.slow


def returns(*arguments):
    """The mean return that each line reports, None before any episode has ended."""
    need_module("torch")
    command = [sys.executable, REPOSITORY / "examples" / "ppo.py", *arguments]
    scores = [line.split()[-1] for line in subprocess.check_output(command, text=True).splitlines()]
    return [None if score == "-" else float(score) for score in scores]


def test_it_learns_cartpole():
    scores = returns("CartPole-v1", "--steps=80000")
    assert scores[0] < 50 and max(scores) >= 475


def test_it_runs_on_ant():
    scores = returns("Ant-v5", "--steps=4096")
    assert len(scores) == 2 and math.isfinite(scores[-1])


def test_it_plays_a_game_of_pong():
    assert -21 <= returns("ALE/Pong-v5", "--steps=1536", "--num-envs=1")[-1] <= -10
