"""Odd envs that Gymnasium's checker accepts, and envs that lean on the process around them."""

import functools
import multiprocessing
import random
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from equality import assert_same
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv
from python_envs import Faulty, Legacy, Odd, Sampler
from requirements import need_module

import envscale


def pool_of(builders, num_threads):
    return envscale.make(builders, num_threads=num_threads, engine="process")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_whatever_the_checker_accepts_runs():
    check_env(Odd(), skip_render_check=True)
    alone = [Odd() for _ in range(3)]
    with envscale.make(Odd, 3, num_threads=2) as envs:
        envs.reset(seed=0)
        for seed, env in enumerate(alone):
            env.reset(seed=seed)
        for _ in range(6):
            observations, rewards, *_, info = envs.step(np.zeros(3, int))
            for row, env in enumerate(alone):
                observation, reward, *_, own = env.step(0)
                for key, value in observation.items():
                    np.testing.assert_equal(observations[key][row], value)
                assert rewards[row] == reward
                np.testing.assert_equal(info["path"][row], own["path"])
                if not isinstance(info["event"], dict):
                    assert info["event"][row] == own["event"]
        assert observations["flags"].dtype == np.int8

        envs.set_attr("reward", [np.array([1.5]), np.array([[2]]), True])
        assert envs.step([0] * 3)[1].tolist() == [1.5, 2, 1]
        for reward in (np.ones(2), None, "1"):
            envs.set_attr("reward", [1, reward, 1])
            envs.reset()
            with pytest.raises(envscale.EnvError, match=r"env 1 failed.*reward must be one number"):
                envs.step([0] * 3)


def test_each_env_can_have_a_builder_of_its_own():
    builders = [functools.partial(gymnasium.make, "Pendulum-v1", g=g) for g in (1.0, 9.0, 4.0)]
    reference, actions = SyncVectorEnv(builders), np.ones((3, 1), np.float32)
    with pool_of(builders, 2) as envs:
        assert envs.get_attr("g") == (1.0, 9.0, 4.0)
        assert_same(envs.reset(seed=0), reference.reset(seed=0))
        assert_same(envs.step(actions), reference.step(actions))


@pytest.mark.parametrize(
    ("num_threads", "words"), [(1, r"env 1 has Discrete\(2\), and env 0 has Box"), (2, "env 1 has")]
)
def test_builders_whose_spaces_differ_are_refused_by_index(num_threads, words):
    with pytest.raises(ValueError, match=f"same action_space: {words}"):
        pool_of([Sampler, functools.partial(Sampler, actions=spaces.Discrete(2))], num_threads)


@pytest.mark.parametrize("torch", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_envs_that_seed_global_generators_run_as_if_each_had_a_process(torch):
    if torch:
        need_module("torch")
    states = random.getstate(), np.random.get_state()
    expected = []
    for seed in range(3):
        env = Legacy(torch)
        env.reset(seed=seed)
        expected.append([env.step(0)[0] for _ in range(5)])
    random.setstate(states[0]), np.random.set_state(states[1])
    with envscale.make(Legacy, 3, num_threads=1, torch=torch) as envs:
        envs.reset(seed=0)
        got = [envs.step([0] * 3)[0] for _ in range(2)]
        got += list(envs.rollout(np.zeros((3, 3), int))[0])
        assert_same(np.stack(got, axis=1), np.array(expected))


def test_a_seed_that_does_not_reach_the_envs_generator_is_reported():
    with envscale.make(Legacy, 2, num_threads=1, seeds=False) as envs:
        with pytest.warns(UserWarning, match="without seeding it"):
            first = envs.reset(seed=0)[0]
        assert (first[0] != first[1]).all()


def test_envs_share_neither_their_arguments_nor_their_options():
    class Greedy(Faulty):
        def __init__(self, tokens):
            self.token = tokens.pop()

        def reset(self, *, seed=None, options=None):
            return super().reset()[0], {"level": options.pop("level")}

    with envscale.make(Greedy, 2, num_threads=1, tokens=[1, 2]) as envs:
        assert envs.get_attr("token") == (2, 2)
        assert envs.reset(options={"level": 3})[1]["level"].tolist() == [3, 3]


def test_queues_pipes_and_shared_values_reach_the_workers():
    spawn = multiprocessing.get_context("spawn")
    queue, total, (ours, theirs) = spawn.Queue(), spawn.Value("i", 0), spawn.Pipe()

    class Reporter(Faulty):
        def __init__(self, *channels):
            self.channels = channels

        def report(self):
            queue, total, pipe = self.channels
            queue.put("queued")
            total.value += 1
            pipe.send("piped")

    with envscale.make(functools.partial(Reporter, queue, total, theirs), 2, num_threads=1) as envs:
        envs.call("report")
        assert [queue.get(timeout=60), ours.recv(), total.value] == ["queued", "piped", 2]


GRID = """
import argparse, sys, gymnasium, numpy as np
parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, default=3)
SIZE = parser.parse_args().size
WALLS = 1
np.random.seed(0)
class Grid(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(99)
    built = 0
    def __init__(self):
        Grid.built += 1
    def reset(self, *, seed=None, options=None):
        return SIZE + 10 * ('utf8' in sys._xoptions), {}
"""
TRAIN = """
import envscale, grid, multiprocessing
grid.WALLS, main = 5, lambda: None
grid.Grid.close = lambda self: None
print(envscale.make(grid.Grid, 2, num_threads=1).reset()[0].tolist())
"""


def test_workers_see_the_command_line_and_what_they_lack_or_share_is_reported(tmp_path):
    (tmp_path / "grid.py").write_text(GRID)
    (tmp_path / "train.py").write_text(TRAIN)
    command = [sys.executable, "-X", "utf8", "train.py", "--size", "7"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.stdout == "[17, 17]\n", done.stderr
    for words in (
        "train.py:5: UserWarning",
        "grid.WALLS is 5 here and 1 there",
        "grid.Grid.close is the function <lambda> of __main__ here and missing there",
        "share grid.Grid.built",
        "seed or draw from np.random when they are imported",
    ):
        assert words in done.stderr
    assert "SIZE" not in done.stderr and "__mp_main__" not in done.stderr
