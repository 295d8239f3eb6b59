"""What a description records, C computes to NumPy's last bit."""

import mujoco
import numpy as np
import pytest
from equality import assert_same
from gymnasium.spaces import Box

from envscale import EnvError
from envscale.mujoco.exact.engine import Engine
from envscale.mujoco.language.description import Description, Outcome
from envscale.mujoco.language.rules import Rules
from envscale.mujoco.language.values import join
from envscale.pool.native import NativePool
from envscale.pool.settings import check_settings
from envscale.pool.task import Task

MODEL = """<mujoco><worldbody><body><joint name="a"/><geom size="1"/></body></worldbody>
<actuator><motor joint="a"/></actuator></mujoco>"""
COUNT = 300


class Calculator(Description):
    """Observes `formula` of random numbers."""

    reads_new_state = draws_from_random_state = True

    def __init__(self, formula):
        self.formula = formula

    def start(self, env):
        env.memory("numbers", COUNT)[:] = env.normal(COUNT)

    def observe(self, env):
        return join(*self.formula(env.memory("numbers", COUNT)))

    def score(self, env):
        return Outcome(0)


class DescribedTask(Task):
    identity = "a calculator"
    action_space = Box(-1, 1, (1,))

    def __init__(self, description):
        self.rules = Rules(description, mujoco.MjModel.from_xml_string(MODEL), 1)
        shape = (self.rules.pointer.observation_count,)
        self.observation_space = Box(-np.inf, np.inf, shape, np.float64)

    def family(self, num_threads):
        self.engine = Engine(self.rules, self.rules.model, num_threads)
        return self.engine.family


def pool_of(description, num_envs=1):
    settings = check_settings(num_envs, None, 1, None, "next_step", True)
    return NativePool(DescribedTask(description), settings, "native")


FORMULAS = {
    "sums": lambda x: [x[:count].sum() for count in (1, 7, 8, 21, 128, 129, 300)] + [x[::3].mean()],
    "functions": lambda x: [np.exp(x), np.tanh(x), np.log1p(abs(x)), np.arctan2(x, x[::-1])],
    "squares": lambda x: [x**2, *(each**2 for each in x)],
    "products": lambda x: [
        x[:3].dot(x[3:12].reshape(3, 3)),
        x[:9].reshape(3, 3).dot(x[9:18].reshape(3, 3)),
        x[[5, 1, 9]].dot(x[[0, 7, 8]]),
        x[:6].prod(),
    ],
    "a result used again": lambda x: [(y := x[:4] * 3)[2], y[[3, 0]], y[:3].dot(y[:3]), y, y.min()],
    "comparisons": lambda x: [(x > 0) & ~(x >= 1), x[::2].clip(-0.5, 0.2)],
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas(name):
    with pool_of(Calculator(FORMULAS[name]), 20) as envs:
        observations, _ = envs.reset(seed=0)
    for seed, observation in enumerate(observations):
        expected = FORMULAS[name](np.random.RandomState(seed).randn(COUNT))
        assert_same(observation, np.hstack([np.ravel(part) for part in expected]))


def test_a_search_that_cannot_succeed_fails_the_env():
    class Hopeless(Calculator):
        def start(self, env):
            env.retry(lambda: env.random() < 2)

    with (
        pool_of(Hopeless(lambda x: [x])) as envs,
        pytest.raises(EnvError, match="no starting pose"),
    ):
        envs.reset(seed=0)


def test_python_cannot_branch_on_a_value():
    with pytest.raises(TypeError, match="where"):
        pool_of(Calculator(lambda x: [x if x[0] > 0 else -x]))
