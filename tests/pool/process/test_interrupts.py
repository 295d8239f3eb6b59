"""An interrupt at any line leaves a call whole or undone, and a pool's making or closing clean."""

import gc
import itertools
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium.error import NoAsyncCallError
from python_envs import Faulty

import envscale

ENGINE = str(Path(envscale.__file__).parent / "pool")


def interrupted(call, line):
    """Whether `call` had so many lines of the library to run."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(ENGINE):
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    try:
        sys.settrace(trace)
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


def future_of(envs):
    """Each env's pending result, if it has one, and the steps after it."""
    pending = {}
    with pytest.raises(NoAsyncCallError):
        while True:
            observations, *_, info = envs.recv(partial=True)
            pending |= dict(zip(info["env_id"].tolist(), observations.tolist(), strict=True))
    return sorted(pending.items()), pickle.dumps(envs.rollout(np.ones((2, 3), int))[:4])


@pytest.mark.slow
def test_each_call_happens_whole_or_not_at_all():
    ones = np.ones(3, int)
    with envscale.make("CartPole-v1", 3, num_threads=2, engine="process") as envs:
        envs.reset(seed=9)
        other, mask = envs.get_state([0]), np.array([True, False, True])
        for is_pending, call in [
            (False, lambda: envs.step(ones)),
            (False, lambda: envs.rollout([ones] * 2)),
            (False, lambda: envs.reset(seed=5, options={"reset_mask": mask})),
            (False, lambda: envs.send(ones[:2], [2, 0])),
            (False, lambda: envs.set_state(other)),
            (False, lambda: envs.set_attr("gravity", 1.0)),
            (False, envs.get_state),
            (True, envs.recv),
            (True, lambda: envs.reset(seed=5)),
            (True, lambda: envs.async_reset(seed=5)),
        ]:

            def future_after(action, is_pending=is_pending):
                envs.set_attr("gravity", 9.8)
                envs.reset(seed=0)
                if is_pending:
                    envs.send(ones)
                return action(), future_of(envs)

            allowed, seen = [future_after(action)[1] for action in (int, call)], []
            for line in itertools.count():
                was_hit, future = future_after(lambda c=call, n=line: interrupted(c, n))
                assert future in allowed, line
                seen.append(future)
                if not was_hit:
                    break
            assert all(future in seen for future in allowed)


def held():
    gc.collect()
    maps = Path("/proc/self/maps").read_text().count("memfd:envscale")
    return {child.pid for child in psutil.Process().children()}, psutil.Process().num_fds(), maps


@pytest.mark.slow
def test_an_interrupted_make_or_close_leaves_nothing(monkeypatch):
    from envscale.pool.process import children, crew, engine, mail

    envscale.make(Faulty, 1).close()
    before = held()
    with monkeypatch.context() as patch:
        # Only the lines that hold resources count, and nobody waits for a worker to start up.
        files = tuple(module.__file__ for module in (children, crew, engine, mail))
        patch.setitem(globals(), "ENGINE", files)
        patch.setattr(crew, "_SECONDS_TO_FINISH_STEP", 0)
        patch.setattr(crew.Crew, "_call_the_roll", lambda self: os.kill(os.getpid(), 2))
        for line in range(110):
            assert interrupted(lambda: envscale.make(Faulty, 2, num_threads=2), line)
            assert held() == before, line
    for line in range(0, 90, 9):
        envs = envscale.make(Faulty, 1)
        interrupted(envs.close, line)
        envs.close()
        assert held() == before, line


def test_a_failed_make_leaves_nothing():
    before = held()
    with pytest.raises(ZeroDivisionError):
        envscale.make(lambda: 1 / 0, 1)
    assert held() == before
