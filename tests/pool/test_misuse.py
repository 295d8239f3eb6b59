"""Every mistake, on every engine, ends in a clear exception, and the pool stays usable."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from equality import assert_same
from gymnasium import spaces
from gymnasium.error import (
    AlreadyPendingCallError,
    ClosedEnvironmentError,
    NoAsyncCallError,
    ResetNeeded,
)
from tasks import ATARI, LANES, PROCESS, TIME_LIMIT, Case, play, random_actions

import envscale

DISCRETE = [Case("CartPole-v1", "native"), ATARI[0], PROCESS[0]]
CONTINUOUS = [Case("Ant-v5", "native"), LANES[0], PROCESS[1]]
CONTINUOUS += [Case("dm_control/finger-turn_easy-v0", "native"), Case("written/Reach-v0", "lanes")]
DISCRETE += [Case("written/Switch-v0", "native")]
every_engine = pytest.mark.parametrize("case", DISCRETE + CONTINUOUS, ids=str)


def good_actions(envs, rows=4):
    return random_actions(envs.single_action_space, 1, rows)[0]


def assert_refused_without_harm(envs, mistakes):
    """Each (call, error, words) raises every time, and changes no env."""
    envs.reset(seed=0)
    expected = envs.step(good_actions(envs))
    envs.reset(seed=0)
    for call, error, words in mistakes * 2:
        with pytest.raises(error, match=words):
            call()
    assert_same(envs.step(good_actions(envs)), expected)


def bad_actions(space, good):
    def with_value(value, dtype=None):
        actions = good.astype(dtype or good.dtype)
        actions[2:3].flat[-1] = value
        return actions

    yield good[:3], ValueError, "shape"
    yield np.concatenate([good, good]), ValueError, "shape"
    yield np.stack([good, good], axis=-1), ValueError, "shape"
    yield [[0], [0, 1], [], 0], ValueError, "shape"
    yield None, ValueError, "shape"
    yield good.astype(str), TypeError, "must be"
    yield good.astype(complex), TypeError, "must be"
    if isinstance(space, spaces.Discrete):
        for value in (-1, space.n, 99, 1 << 30, 1 << 32, -(1 << 63)):
            yield with_value(value), ValueError, "env 2.*outside"
        yield with_value(1 << 63, np.uint64), ValueError, "env 2.*outside"
        for value in (0.7, np.nan):
            yield with_value(value, float), TypeError, "integers"
    else:
        for dtype in (np.float16, np.float32, np.float64):
            for value in (np.nan, np.inf, -np.inf):
                yield with_value(value, dtype), ValueError, r"(?s)env 2.*not finite"


@every_engine
def test_bad_actions(case):
    with case.make(4) as envs:
        mistakes = [
            (lambda call=call, actions=actions: call(actions), error, words)
            for actions, error, words in bad_actions(envs.single_action_space, good_actions(envs))
            for call in (envs.step, envs.send)
        ]
        assert_refused_without_harm(envs, mistakes)


@every_engine
def test_actions_in_any_layout_and_sampled_ones_work(case):
    with case.make(4) as envs:
        good = good_actions(envs).astype(np.float64 if case in CONTINUOUS else np.int64)
        frozen = good.copy()
        frozen.flags.writeable = False
        unaligned = np.frombuffer(b"\0" + good.tobytes(), good.dtype, offset=1).reshape(good.shape)
        swapped = good.astype(good.dtype.newbyteorder())
        results = []
        for actions in (good, good.tolist(), good.repeat(2, 0)[::2], frozen, unaligned, swapped):
            envs.reset(seed=0)
            results.append(envs.step(actions))
            assert_same(results[-1], results[0])
        assert envs.step(envs.action_space.sample())[0] in envs.observation_space


@every_engine
def test_bad_env_ids_seeds_and_masks(case):
    with case.make(4, batch_size=2) as envs:
        two = good_actions(envs, 2)
        mistakes = [
            (lambda: envs.send(two, [0, 4]), ValueError, "no env 4"),
            (lambda: envs.send(two, [0, 10**6]), ValueError, "no env 1000000"),
            (lambda: envs.send(two, [0, 1 << 32]), ValueError, "no env"),
            (lambda: envs.send(two, [-1, 0]), ValueError, "no env -1"),
            (lambda: envs.send(two, [1, 1]), ValueError, "env 1 is named more than once"),
            (lambda: envs.send(two, [0.0, 1.0]), TypeError, "integers"),
            (lambda: envs.send(two, [0, 1, 2]), ValueError, "shape"),
            (lambda: envs.send(two, []), ValueError, "one or more"),
            (lambda: envs.get_state([7]), ValueError, "no env 7"),
            (envs.recv, NoAsyncCallError, "nothing is pending"),
            (lambda: envs.reset(seed=-1), ValueError, "seed"),
            (lambda: envs.reset(seed=0.5), TypeError, "seed"),
            (lambda: envs.async_reset(seed=[1, 2]), ValueError, "one per env"),
            (lambda: envs.reset(options={"reset_mask": [0, 1, 0, 1]}), TypeError, "bools"),
            (lambda: envs.reset(options={"reset_mask": [True]}), ValueError, "shape"),
            (lambda: envs.reset(options={"reset_mask": [False] * 4}), ValueError, "no env"),
        ]
        assert_refused_without_harm(envs, mistakes)


@every_engine
def test_calls_out_of_order(case):
    envs = case.make(4, batch_size=2)
    actions = good_actions(envs)
    calls = [lambda: envs.step(actions), lambda: envs.send(actions), envs.get_state, envs.render]
    for call in [*calls, lambda: envs.reset(options={"reset_mask": np.arange(4) < 2})]:
        with pytest.raises(ResetNeeded, match="never had a reset"):
            call()

    first = envs.reset(seed=0)
    envs.send(actions[:1], [3])
    for call in calls:
        with pytest.raises(AlreadyPendingCallError, match="env 3 is still pending"):
            call()
    with pytest.raises(NoAsyncCallError, match="partial=True"):
        envs.recv()
    assert_same(envs.reset(seed=0), first)  # which drops what was pending
    with pytest.raises(NoAsyncCallError):
        envs.recv(partial=True)

    envs.send(actions)
    envs.close()
    envs.close()
    for call in [*calls, envs.recv, envs.reset, envs.async_reset]:
        with pytest.raises(ClosedEnvironmentError):
            call()


@every_engine
def test_an_ended_env_is_not_stepped_while_autoreset_is_disabled(case):
    with case.make(4, autoreset_mode="Disabled") as envs:
        envs.reset(seed=0)
        with pytest.raises(ResetNeeded, match="reset_mask"):
            for _ in range(TIME_LIMIT + 2):
                result = envs.step(good_actions(envs))
        envs.set_state(envs.get_state())
        with pytest.raises(ResetNeeded, match="reset_mask"):
            envs.send(good_actions(envs))
        ended = result[2] | result[3]
        envs.async_reset(options={"reset_mask": ended})
        assert envs.recv(partial=True)[4]["env_id"].tolist() == np.flatnonzero(ended).tolist()
        envs.step(good_actions(envs))


@every_engine
def test_foreign_and_damaged_states(case):
    with envscale.make("Acrobot-v1", 4) as other:
        other.reset()
        foreign = other.get_state()
    with case.make(4) as envs:
        envs.reset(seed=5)
        state = envs.get_state()
        states = [(foreign, "another task"), (envs.get_state([0, 1]), "holds 2"), (b"", "not a")]
        for place in np.random.default_rng(0).integers(len(state), size=20):
            flipped = state[:place] + bytes([state[place] ^ 4]) + state[place + 1 :]
            states += [(flipped, "damaged"), (state[:place], "damaged")]
        mistakes = [(lambda s=s: envs.set_state(s), ValueError, words) for s, words in states]
        mistakes.append((lambda: envs.set_state({}), TypeError, "get_state"))
        assert_refused_without_harm(envs, mistakes)


@every_engine
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_refused_and_harms_nothing(case):
    with case.make(4, num_threads=2) as envs:

        def step_in_child():
            if (child := os.fork()) == 0:
                refused = False
                try:
                    envs.step(good_actions(envs))
                except RuntimeError as error:
                    refused = "fork" in str(error)
                    envs.close()
                finally:
                    os._exit(refused)
            raise ChildProcessError(
                f"refused: {os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}"
            )

        assert_refused_without_harm(envs, [(step_in_child, ChildProcessError, "refused: 1")])


@pytest.mark.parametrize("case", [CONTINUOUS[0], PROCESS[0]], ids=str)
def test_exit_without_close_is_clean_in_a_forked_child_and_its_parent(case):
    program = f"""
import envscale, os, sys, threading
envs = envscale.make({case.env_id!r}, 8, engine={case.engine!r}, num_threads=2)
envs.reset()
if os.fork() == 0:
    sys.exit()
assert os.wait()[1] == 0
envs.step(envs.action_space.sample())
envs.async_reset()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


@every_engine
def test_a_second_thread_is_refused(case):
    inside, leave = threading.Event(), threading.Event()
    with case.make(4) as envs:

        class SlowActions:
            def __array__(self, dtype=None, copy=None):
                inside.set()
                leave.wait(60)
                return good_actions(envs)

        envs.reset(seed=0)
        first = threading.Thread(target=envs.step, args=(SlowActions(),))
        first.start()
        inside.wait(60)
        try:
            for call in (lambda: envs.step(good_actions(envs)), envs.reset, envs.close):
                with pytest.raises(RuntimeError, match="another thread"):
                    call()
        finally:
            leave.set()
            first.join()
        envs.step(good_actions(envs))


@pytest.mark.parametrize("case", [DISCRETE[0], CONTINUOUS[0], PROCESS[0]], ids=str)
@pytest.mark.usefixtures("no_garbage")
def test_a_reset_heals_the_pool_wherever_ctrl_c_falls(case):
    with case.make(4, batch_size=2, num_threads=2) as envs:
        actions = random_actions(envs.single_action_space, 3, 4)
        envs.reset(seed=0)
        expected = play(envs, actions)
        for delay in np.random.default_rng(0).uniform(0, 0.003, 60):
            timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
            with pytest.raises(KeyboardInterrupt):
                timer.start()
                deadline = time.monotonic() + 60
                while time.monotonic() < deadline:
                    envs.async_reset()
                    for _ in range(5):
                        envs.send(actions[0, :2], envs.recv()[4]["env_id"])
                    envs.reset()
                    play(envs, actions)
            envs.reset(seed=0)
            assert_same(play(envs, actions), expected)


@every_engine
def test_bad_arguments_to_make(case):
    for arguments, error, words in [
        ({"num_envs": 0}, ValueError, "num_envs must be from 1"),
        ({"num_envs": 10**12}, ValueError, "num_envs must be from 1"),
        ({"num_envs": 2.0}, TypeError, "num_envs must be a whole number"),
        ({"batch_size": 5}, ValueError, "batch_size"),
        ({"batch_size": -1}, ValueError, "batch_size"),
        ({"num_threads": -1}, ValueError, "num_threads"),
        ({"cpus": [max(os.sched_getaffinity(0)) + 1]}, ValueError, "outside this process's CPUs"),
        ({"cpus": [min(os.sched_getaffinity(0))], "num_threads": 2}, ValueError, "one per thread"),
        ({"cpus": 2}, TypeError, "list of CPU numbers"),
        ({"autoreset_mode": "SameStp"}, ValueError, "did you mean 'SameStep'"),
        ({"no_such_option": 1}, Exception, "no_such_option"),
    ]:
        with pytest.raises(error, match=words):
            case.make(**{"num_envs": 4} | arguments)


@pytest.mark.parametrize(
    ("env", "engine", "words"),
    [
        ("Cartpole-v1", "auto", "did you mean 'CartPole-v1'"),
        ("Antt-v5", "process", "did you mean 'Ant-v5'"),
        ("ALE/Pongg-v5", "native", "did you mean 'ALE/Pong-v5'"),
        ("CartPole-v1", "lane", "did you mean 'lanes'"),
        ("CartPole-v1", "lanes", "engine='native'"),
        ("Taxi-v4", "native", "engine='process'"),
    ],
)
def test_an_unknown_name_gets_the_nearest(env, engine, words):
    with pytest.raises(ValueError, match=words):
        envscale.make(env, engine=engine)


@pytest.mark.parametrize("env", ["CartPole-v1", "Ant-v5"])
def test_envpools_own_arguments_get_their_replacement(env):
    with pytest.raises(TypeError, match=r"reset\(seed="):
        envscale.make(env, 2, seed=42)
