"""The passes, the checksum of a task's hooks, and what only the built-in tasks may do."""

import math

import numpy as np
import pytest
import written_tasks
from gymnasium.spaces import Box

from envscale import EnvError
from envscale.mujoco.exact.engine import Engine
from envscale.mujoco.language.builtin import BuiltinTask
from envscale.mujoco.language.compiler.allocate import allocate
from envscale.mujoco.language.compiler.graph import Graph, Op, TraceError
from envscale.mujoco.language.compiler.schedule import Address, schedule
from envscale.mujoco.language.compiler.simplify import simplify
from envscale.mujoco.language.compiler.verify import verify
from envscale.mujoco.language.rules import Rules
from envscale.mujoco.language.tracing import numpy_math
from envscale.pool.native import NativePool
from envscale.pool.settings import check_settings
from envscale.pool.task import Task


def load(graph, offset=0):
    return graph.add(Op.LOAD, detail=Address(2, offset))


def store(graph, value, offset=0):
    return graph.add(Op.STORE, value, detail=Address(4, offset))


def test_simplify_shares_folds_and_drops_but_keeps_every_draw():
    graph = Graph()
    x = load(graph)
    first, _, third = (graph.add(Op.RANDOM) for _ in range(3))
    graph.add(Op.SQRT, x)
    once, again = (graph.add(Op.MULTIPLY, x, graph.add(Op.ADD, 1.0, 2.0)) for _ in range(2))
    stored = store(graph, graph.add(Op.SUBTRACT, once, graph.add(Op.DIVIDE, again, 1.0)))
    simplify(graph)
    ops = [Op.LOAD, *[Op.RANDOM] * 3, Op.MULTIPLY, Op.SUBTRACT, Op.STORE]
    assert [node.op for node in graph.nodes] == ops
    assert graph.nodes[1:4:2] == [first, third]
    assert (once.inputs, stored.inputs[0].inputs) == ([x, 3.0], [once, once])


@pytest.mark.parametrize(
    ("op", "constant"),
    [(Op.ADD, 0.0), (Op.SUBTRACT, -0.0), (Op.MULTIPLY, 0.0), (Op.MAXIMUM, math.nan)],
)
def test_simplify_keeps_what_changes_a_zero_or_a_nan(op, constant):
    graph = Graph()
    stored = store(graph, graph.add(op, load(graph), constant))
    simplify(graph)
    assert stored.inputs[0].op is op


def test_like_operations_share_an_instruction_and_registers_are_used_again():
    graph = Graph()
    for offset in range(10):
        value = load(graph, offset)
        for _ in range(5):
            value = graph.add(Op.SQRT, graph.add(Op.NEGATE, value))
        store(graph, value, offset)
    runs = schedule(graph, [])
    assert [len(run) for run in runs] == [10] * 12
    assert len(set(allocate(runs).values())) == 10


@pytest.mark.parametrize(
    ("build", "fault"),
    [
        (lambda graph: graph.add(Op.SELECT, load(graph), 1.0, 2.0), "takes TRUTH, not REAL"),
        (lambda graph: graph.add(Op.LOOKUP, 0.5), "takes WHOLE, not REAL"),
        (lambda graph: graph.add(Op.SQRT, store(graph, 1.0)), "not NOTHING"),
        (lambda graph: graph.add(Op.ADD, 1.0), "takes 2 values"),
        (lambda graph: (store(graph, load(graph)), graph.nodes.reverse()), "not made before"),
    ],
)
def test_verify_refuses(build, fault):
    graph = Graph()
    build(graph)
    with pytest.raises(TraceError, match=fault):
        verify(graph)


def identity(task):
    return Rules(task).identities("task")[0]


def test_a_tasks_identity_follows_its_hooks_and_not_the_machine(monkeypatch):
    original = identity(written_tasks.Reach())
    assert identity(written_tasks.Reach(noise=0.02)) != original
    for fused in (False, True):
        monkeypatch.setattr(numpy_math, "dot_is_fused", lambda *_, fused=fused: fused)
        assert identity(written_tasks.Reach()) == original


class Starter(BuiltinTask):
    draws_from_random_state = True

    def __init__(self, reset):
        self.reset = reset

    def reward(self, env):
        return 0

    def observe(self, env):
        return env.qpos[:2]


class Bare(Task):
    identity = "a start"
    action_space, observation_space = Box(-1, 1, (2,)), Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, reset):
        self.rules = Rules(Starter(reset).on(written_tasks.model(), 1))

    def family(self, num_threads):
        self.engine = Engine(self.rules, self.rules.model, num_threads)
        return self.engine.family


def first_observations(reset, count=1):
    settings = check_settings(count, None, 1, None, "next_step", True)
    with NativePool(Bare(reset), settings, "native") as envs:
        return envs.reset(seed=0)[0]


def test_loops_and_conditions_draw_as_python_would():
    def reset(env):
        limit = env.uniform(0.1, 0.3)  # it must outlast every turn

        def attempt():
            repeats = env.uniform() > limit
            env.qpos[0] += np.exp(env.normal()) * env.randint(5)
            return repeats

        env.retry(attempt)
        with env.when(env.uniform() < 0.5):
            env.qpos[1] = env.normal()

    for seed, observation in enumerate(first_observations(reset, 20)):
        rng, total, repeats = np.random.RandomState(seed), 0, True
        limit = rng.uniform(0.1, 0.3)
        while repeats:
            repeats = rng.uniform() > limit
            total += np.exp(rng.randn()) * rng.randint(5)
        assert observation.tolist() == [total, rng.randn() if rng.uniform() < 0.5 else 0]


def test_a_search_that_cannot_succeed_fails_the_env():
    with pytest.raises(EnvError, match="no starting pose"):
        first_observations(lambda env: env.retry(lambda: env.uniform() < 2))


def test_a_value_cannot_leave_a_condition():
    def reset(env):
        with env.when(env.uniform() < 0.5):
            inside = env.uniform()
        env.qpos[0] = inside

    with pytest.raises(TraceError, match="made inside `when`"):
        Bare(reset)


@pytest.mark.parametrize("name", ["ctrl", "xpos"])
def test_c_refuses_a_reset_that_reads_what_is_not_there_yet(name):
    def reset(env):
        env.qpos[0] = getattr(env, name).sum()

    with pytest.raises(ValueError, match="outside the env's arrays"):
        Bare(reset)
