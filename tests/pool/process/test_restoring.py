import dataclasses
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import envscale
from envscale.pool import states

SAVE = """\
import sys, envscale
with envscale.make("CartPole-v1", 2, num_threads=1, engine="process") as envs:
    envs.reset(seed=1)
    sys.stdout.buffer.write(envs.get_state())
"""
COUNTING = """\
import gymnasium

class Counting(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(100)
    resets = steps = 0

    def __init__(self, counts):
        self.counts = counts

    def reset(self, *, seed=None, options=None):
        Counting.resets += self.counts == "resets"
        return 0, {}

    def step(self, action):
        Counting.steps += self.counts == "steps"
        return 0, 0.0, False, False, {}
"""


class Logged(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, log):
        self.log = log

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def close(self):
        with self.log.open("a") as file:
            file.write("x")


def test_a_pickle_from_elsewhere_needs_allow_pickle():
    foreign = subprocess.run([sys.executable, "-c", SAVE], capture_output=True, check=True).stdout
    with envscale.make("CartPole-v1", 2, num_threads=1, engine="process") as envs:
        envs.reset(seed=1)
        own = envs.get_state()
        expected = envs.step(np.ones(2, int))[0]
        saved = states.unpack(own)
        altered = states.pack(dataclasses.replace(saved, envs=saved.envs[::-1]))
        for state in (foreign, altered):
            with pytest.raises(ValueError, match="allow_pickle=True"):
                envs.set_state(state)
        for state, allowed in ((own, False), (foreign, True)):
            envs.set_state(state, allow_pickle=allowed)
            assert np.array_equal(envs.step(np.ones(2, int))[0], expected)


def test_every_env_that_a_state_replaces_is_closed(tmp_path):
    with envscale.make(Logged, 2, num_threads=1, log=tmp_path / "closed") as envs:
        envs.reset(seed=0)
        envs.set_state(envs.get_state([0]))
        assert (tmp_path / "closed").read_text() == "xx"
    assert (tmp_path / "closed").read_text() == "xxxx"


@pytest.mark.parametrize("counts", ["resets", "steps"])
@pytest.mark.usefixtures("no_garbage")
def test_a_class_variable_that_envs_change_as_they_run_is_named_once(counts, tmp_path, monkeypatch):
    (tmp_path / "counting.py").write_text(COUNTING)
    monkeypatch.syspath_prepend(tmp_path)

    def run(envs):
        envs.reset(seed=0)
        for _ in range(20):
            envs.step(np.zeros(2, int))

    with (
        envscale.make("counting:Counting", 2, num_threads=1, counts=counts) as envs,
        pytest.warns(UserWarning, match=f"share .*Counting.{counts}") as caught,
    ):
        run(envs)
    assert len(caught) == 1
