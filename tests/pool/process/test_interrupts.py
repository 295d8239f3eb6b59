"""Making or closing a process pool leaves nothing behind, wherever it is cut short."""

import gc
import signal
from pathlib import Path

import psutil
import pytest
from interrupts import at_line
from python_envs import Faulty

import envscale
from envscale.pool.process import engine, recipe, workers
from envscale.pool.settings import check_settings


def held():
    gc.collect()
    maps = Path("/proc/self/maps").read_text().count("memfd:envscale")
    return {child.pid for child in psutil.Process().children()}, psutil.Process().num_fds(), maps


@pytest.mark.slow
def test_an_interrupted_make_or_close_leaves_nothing(monkeypatch):
    envscale.make(Faulty, 1).close()
    before, arguments = (
        held(),
        (recipe.recipe_for([Faulty], {}), check_settings(2, None, 2, None, "next_step", True)),
    )
    with monkeypatch.context() as patch:
        # Nobody waits for a worker to start up: the first wait is an interrupt too.
        patch.setattr(workers, "_SECONDS_TO_FINISH_STEP", 0)
        patch.setattr(workers.Workers, "_check_alive", lambda _: signal.raise_signal(signal.SIGINT))
        for line in range(130):
            at_line(line, lambda: engine.ProcessPool(*arguments))
            assert held() == before, line
    for line in range(0, 90, 9):
        envs = envscale.make(Faulty, 1)
        at_line(line, envs.close)
        envs.close()
        assert held() == before, line


def test_a_failed_make_leaves_nothing():
    before = held()
    with pytest.raises(ZeroDivisionError):
        envscale.make(lambda: 1 / 0, 1)
    assert held() == before
