"""Wherever a signal falls in a call, the call happens whole or not at all."""

import contextlib
import copy
import gc
import itertools
import time

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.error import ClosedEnvironmentError, NoAsyncCallError
from interrupts import at_line

import envscale

ENV, ENVS, LIMIT = "CartPole-v1", 4, 3
SENT = [3, 1]
MODES = ["NextStep", "SameStep", "Disabled"]


def make(engine, mode):
    settings = {"batch_size": len(SENT), "num_threads": 2, "max_episode_steps": LIMIT}
    return envscale.make(ENV, ENVS, engine=engine, autoreset_mode=mode, **settings)


class Model:
    """The pool's calls on Gymnasium's own envs. A result is a row per env."""

    def __init__(self, mode):
        build = [lambda: gymnasium.make(ENV, max_episode_steps=LIMIT)]
        self.envs = [
            gymnasium.vector.SyncVectorEnv(build, autoreset_mode=mode) for _ in range(ENVS)
        ]
        self.pending = {}

    def async_reset(self, seed, options=None):
        if options is None:
            self.pending = {}
        for i in np.flatnonzero((options or {}).get("reset_mask", [True] * ENVS)).tolist():
            observation, _ = self.envs[i].reset(seed=None if seed is None else seed + i)
            self.pending[i] = (observation[0].tobytes(), 0.0, False, False)

    def reset(self, seed, options=None):
        self.async_reset(seed, options)
        self.pending = {}

    def send(self, actions, ids):
        for action, i in zip(actions, ids, strict=True):
            self.pending[i] = rows_of(self.envs[i].step(np.array([action])), [i])[i]

    def recv(self):
        received, self.pending = self.pending, {}
        return received

    def step(self, actions):
        self.send(actions, range(ENVS))
        return self.recv()

    def rollout(self, actions):
        for row in actions:
            self.step(row)

    def get_state(self, ids):
        return copy.deepcopy(self.envs[ids[0]])

    def set_state(self, state, ids):
        for i in ids:
            self.envs[i] = copy.deepcopy(state)


def rows_of(result, ids):
    observations, *rest, _ = result
    rows = zip(
        map(np.ndarray.tobytes, observations), *(part.tolist() for part in rest), strict=True
    )
    return dict(zip(ids, rows, strict=True))


def future(envs, actions, mode):
    """What is pending, and then some steps with their resets."""
    is_model = isinstance(envs, Model)
    seen = [envs.recv() if is_model else {}]
    with contextlib.suppress(NoAsyncCallError):
        while not is_model:
            result = envs.recv(partial=True)
            seen[0] |= rows_of(result, result[4]["env_id"].tolist())
    for row in actions:
        seen.append(envs.step(row) if is_model else rows_of(envs.step(row), range(ENVS)))
        ended = np.array([seen[-1][i][2] or seen[-1][i][3] for i in range(ENVS)])
        if mode == "Disabled" and ended.any():
            envs.reset(seed=None, options={"reset_mask": ended})
    return seen


def scenes(rng, mode):
    """Each call by name, and whether envs are pending before it."""
    actions = rng.integers(2, size=(3, ENVS))
    seed, mask = int(rng.integers(1000)), {"reset_mask": np.array([True, False, True, False])}
    yield "step", False, lambda envs, _: envs.step(actions[0])
    yield "step of a list", False, lambda envs, _: envs.step(actions[0].tolist())
    yield "send", False, lambda envs, _: envs.send(actions[0, :2], SENT)
    yield "recv", True, lambda envs, _: envs.recv()
    yield "reset", True, lambda envs, _: envs.reset(seed=seed)
    yield "masked reset", False, lambda envs, _: envs.reset(seed=seed, options=mask)
    yield "async_reset", True, lambda envs, _: envs.async_reset(seed)
    yield "masked async_reset", True, lambda envs, _: envs.async_reset(seed, mask)
    yield "get_state", True, lambda envs, _: envs.get_state([0])
    yield "set_state", True, lambda envs, state: envs.set_state(state, [0, 2])
    if mode != "Disabled":
        yield "rollout", False, lambda envs, _: envs.rollout(actions)
        yield "ending step", False, lambda envs, _: envs.step(actions[1])


def begin(envs, name, has_pending):
    envs.reset(seed=1)
    state = envs.get_state([1])
    for _ in range(LIMIT - 1 if name == "ending step" else 1):
        envs.step(np.ones(ENVS, int))
    if has_pending:
        envs.send([0, 1], SENT)
    return state


def trials(envs, mode):
    """For each call: its name, the call, and Gymnasium's future without and with it."""
    rng = np.random.default_rng(0)
    later = rng.integers(2, size=(LIMIT + 1, ENVS))
    for name, has_pending, call in scenes(rng, mode):
        without, done = Model(mode), Model(mode)
        begin(without, name, has_pending)
        call(done, begin(done, name, has_pending))

        def run(line, *handler, name=name, has_pending=has_pending, call=call):
            state = begin(envs, name, has_pending)
            reached = at_line(line, lambda: call(envs, state), *handler)
            return reached, future(envs, later, mode)

        yield name, run, future(without, later, mode), future(done, later, mode)


every_pool = pytest.mark.parametrize(
    ("engine", "mode"),
    [
        *(("native", mode) for mode in MODES),
        *(pytest.param("process", mode, marks=pytest.mark.slow) for mode in MODES),
    ],
)


@every_pool
@pytest.mark.usefixtures("no_garbage")
def test_ctrl_c_at_any_line_leaves_a_call_whole_or_undone(engine, mode):
    with make(engine, mode) as envs:
        for name, run, without, done in trials(envs, mode):
            for line in itertools.count():
                reached, seen = run(line)
                assert seen in (without, done), f"{name}, at line {line}"
                assert line > 0 or seen == without
                if not reached:
                    break
            assert seen == done and line > 3
            assert (without == done) == (name == "get_state")


@pytest.mark.parametrize("engine", ["native", pytest.param("process", marks=pytest.mark.slow)])
def test_a_handlers_own_call_at_any_line_is_refused_or_harmless(engine):
    refusals = []

    def checkpoint():
        try:
            envs.get_state([0])
        except RuntimeError as error:
            refusals.append(error)

    with make(engine, "SameStep") as envs:
        for name, run, _, done in trials(envs, "SameStep"):
            for line in itertools.count():
                try:
                    reached, seen = run(line, checkpoint)
                except gymnasium.error.AlreadyPendingCallError:
                    assert "async_reset" in name  # the call had happened, so env 0 is pending
                    break
                assert seen == done, f"{name}, at line {line}"
                if not reached:
                    break
    assert bool(refusals) == (engine == "process")


class Intruding:
    """Actions that run `intrusion` in the middle of the call that reads them."""

    def __init__(self, intrusion):
        self.intrusion = intrusion

    def __array__(self, dtype=None, copy=None):
        self.intrusion()
        return np.zeros(ENVS, int)


@pytest.mark.parametrize("engine", ["native", "process"])
def test_a_nested_step_is_refused_and_a_nested_close_waits(engine):
    with make(engine, "NextStep") as envs:
        envs.reset()
        with pytest.raises((RuntimeError, ValueError), match="in the middle of another call"):
            envs.step(Intruding(envs.reset))
        assert envs.step(Intruding(envs.close))[1].tolist() == [1] * ENVS
        with pytest.raises(ClosedEnvironmentError):
            envs.reset()


def wait_for_threads(count):
    deadline = time.monotonic() + 30  # the kernel lists a thread for a moment after its join
    while psutil.Process().num_threads() > count:
        assert time.monotonic() < deadline, "a thread was left behind"
        time.sleep(0.001)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # in a finalizer
def test_ctrl_c_in_make_or_close_leaves_no_thread():
    make("native", "SameStep").close()
    gc.collect()
    threads, rng = psutil.Process().num_threads(), np.random.default_rng(0)
    line = 0
    while at_line(line, lambda: make("native", "SameStep")):
        wait_for_threads(threads)
        line += int(rng.integers(1, 16))
    assert line > 200
    for line in itertools.count():
        envs = make("native", "SameStep")
        envs.async_reset()
        reached = at_line(line, envs.close)
        envs.close()
        wait_for_threads(threads)
        if not reached:
            break
