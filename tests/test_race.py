"""benchmarks/trainers/race.py: its rules, its sweeps, and one update of each trainer."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from requirements import REPOSITORY, missing, need_module

from envscale.conf.config import load_config
from envscale.conf.plan import make_plan
from envscale.jobs.peers import is_installed
from envscale.launcher.topology.synthetic import parse_synthetic

FOLDER = REPOSITORY / "benchmarks/trainers"


def balances(seen):
    return (seen @ [0.1, 0.5, 10, 2] > 0).astype(int)


def falls(seen):
    return np.zeros(len(seen), int)


@pytest.fixture
def race(monkeypatch, tmp_path):
    """Gives CartPole's judge a policy after each second of training; returns what it recorded."""
    spec = importlib.util.spec_from_file_location("judge", FOLDER / "judge.py")
    rules = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(rules)
    clock = SimpleNamespace(now=7.0)
    rules.time = SimpleNamespace(time=lambda: clock.now, perf_counter=lambda: clock.now)
    monkeypatch.setenv("ENVSCALE_METRICS", str(tmp_path / "metrics"))

    def run(policies, limit):
        judge = rules.Judge(rules.Run("CartPole-v1", "", 1, 0, limit, {}, launched=0))
        for steps, policy in enumerate(policies, 1):

            def slowly(policy=policy):
                clock.now += 1000
                return policy

            clock.now += 1
            if judge.has_finished(steps, slowly):
                break
        return list(map(json.loads, (tmp_path / "metrics").read_text().splitlines()))

    return run


def test_the_clock_counts_neither_start_up_nor_evaluation(race):
    last = race([falls, falls, balances, falls], limit=10)[-1]
    assert (last["seconds"], last["startup"], last["reached"], last["return"]) == (3, 7, 1, 500)


def test_three_lucky_episodes_do_not_decide(race):
    def lucky(seen):
        return balances(seen) if len(seen) == 3 else falls(seen)

    assert [line["reached"] for line in race([lucky, balances], limit=10)] == [0, 1]


def test_evaluations_are_a_tenth_apart_and_none_counts_past_the_limit(race):
    lines = race([falls] * 20 + [balances] * 5, limit=20)
    assert [line["seconds"] for line in lines][-6:] == [11, 13, 15, 17, 19, 21]
    assert (lines[-1]["reached"], lines[-1]["return"]) == (0, 500)


@pytest.mark.parametrize(
    ("sweep", "sides", "seeds"), [("time_to_return", 12, 5), ("second_worker", 12, 3)]
)
def test_a_sweep_has_the_same_seeds_on_each_side(sweep, sides, seeds, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    config = load_config([f"sweep=benchmarks/trainers/{sweep}.yaml"])
    cells = make_plan(config, parse_synthetic("core:8 pu:1")).cells
    assert len(cells) == sides * seeds and {cell.seed for cell in cells} == set(range(seeds))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer", "module", "arguments"),
    [
        ("envscale", "mpi4py", "CartPole-v1 --workers=2 --set num_envs=4 rollout_steps=16"),
        (
            "sb3-subprocesses",
            "stable_baselines3",
            "Ant-v5 --set num_envs=2 n_steps=32 batch_size=64",
        ),
        ("rsl_rl", "rsl_rl", "CartPole-v1 --set num_envs=4 rollout_steps=16"),
        ("rllib", "", "HalfCheetah-v5 --set num_envs=2 train_batch_size=64 minibatch_size=64"),
    ],
)
def test_a_trainer_makes_one_update_and_is_over_its_limit(trainer, module, arguments, tmp_path):
    if module:
        need_module("torch")
        need_module(module)
    elif not is_installed(trainer):
        missing("`make peers` has not been run")
    command = [sys.executable, FOLDER / "race.py", trainer, "--limit=0", *arguments.split()]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | {"ENVSCALE_METRICS": "m"})
    line = json.loads((tmp_path / "m").read_text())
    assert line["steps"] == pytest.approx(64, abs=4)
    assert line["seconds"] > 0 and not line["reached"] and np.isfinite(line["return"])
