"""Envs that raise, die or hang, and parents that vanish."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
import python_envs
from descendants import alive, assert_all_end, eventually
from python_envs import Faulty

import envscale


def workers_of(envs):
    return [psutil.Process(worker.task_id) for worker in envs.placement()]


def test_an_env_that_raises_is_named_and_truncated_and_the_pool_goes_on():
    with envscale.make(Faulty, 4, num_threads=2) as envs:
        for action, words in [
            (Faulty.RAISE, r"(?s)env 2 failed: ZeroDivisionError: the wheel.*python_envs.py"),
            (Faulty.WRONG_SHAPE, r"env 2 failed.*shape \(3,\), but observation_space says"),
        ]:
            for call in (envs.step, lambda actions: (envs.send(actions), envs.recv())):
                envs.reset()
                with pytest.raises(envscale.EnvError, match=words) as caught:
                    call([0, 0, action, 0])
                assert caught.value.env_ids == (2,)
                assert caught.value.result[3].tolist() == [False, False, True, False]
                assert envs.step([0] * 4)[0].ravel().tolist() == [2, 2, 0, 2]
        with pytest.raises(envscale.EnvError, match="cannot be pickled"):
            envs.step([Faulty.BAD_INFO, 0, 0, 0])
        assert envs.step([0] * 4)[0][3] == 4


@pytest.mark.parametrize(
    ("action", "words"),
    [(Faulty.KILL, "SIGKILL.*memory"), (Faulty.CRASH, "SIGBUS"), (Faulty.EXIT, "status 7")],
)
def test_a_worker_that_dies_is_named_even_beside_one_that_hangs(
    action, words, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)  # for a core file
    with envscale.make(Faulty, 4, num_threads=2) as envs:
        workers = workers_of(envs)
        envs.reset()
        beside = Faulty.HANG if action == Faulty.KILL else Faulty.FINE
        for call in (lambda: envs.step([action, 0, 0, beside]), envs.reset):
            with pytest.raises(envscale.EnvError, match=f"envs 0.*1 .*{words}") as caught:
                call()
            assert caught.value.env_ids == (0, 1)
    assert not any(map(alive, workers))


def test_a_worker_killed_while_idle_is_named():
    with envscale.make(Faulty, 2, num_threads=2) as envs:
        envs.reset()
        victim = workers_of(envs)[1]
        victim.kill()
        eventually(lambda: not alive(victim))
        with pytest.raises(envscale.EnvError, match="env 1 was killed"):
            envs.step([0, 0])


def test_a_sigterm_to_every_process_leaves_the_workers_to_a_program_that_is_saving():
    with envscale.make(Faulty, 2, num_threads=2) as envs:
        envs.reset()
        for worker in workers_of(envs):
            worker.terminate()
        envs.step([0, 0])
        assert all(map(alive, workers_of(envs)))


def test_ctrl_c_ends_a_blocked_recv_within_a_second_and_close_returns():
    sent = []

    def interrupt():
        sent.append(time.monotonic())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with envscale.make(Faulty, 1) as envs:
        workers = workers_of(envs)
        envs.reset()
        envs.send([Faulty.HANG])
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, interrupt).start()
            envs.recv()
        assert time.monotonic() - sent[0] < 1
    assert not any(map(alive, workers))


def test_a_pool_outlives_the_thread_that_made_it_but_not_its_last_reference():
    made = []
    thread = threading.Thread(target=lambda: made.append(envscale.make(Faulty, 1)))
    thread.start()
    thread.join()
    made[0].reset()
    workers = workers_of(made[0])
    made.clear()
    assert_all_end(workers)


VICTIM = """
import os, time, envscale
envs = envscale.make("python_envs:Faulty", 2, num_threads=2)
envs.reset()
envs.call("start_simulator")
envs.send([5], [0])
if (bystander := os.fork()) == 0:
    time.sleep(600)
print(bystander, flush=True)
time.sleep(600)
"""


def test_kill_9_leaves_no_process_and_no_shared_memory():
    """Not with a hung env, nor a program that an env started, nor a fork that lives on."""
    environment = os.environ | {"PYTHONPATH": str(Path(python_envs.__file__).parent)}
    command = [sys.executable, "-W", "ignore", "-c", VICTIM]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as parent:
        bystander = psutil.Process(int(parent.stdout.readline()))
        try:
            family = set(psutil.Process(parent.pid).children(recursive=True)) - {bystander}
            maps = Path(f"/proc/{parent.pid}/maps").read_text().splitlines()
            parent.kill()
            assert_all_end(family)
        finally:
            bystander.kill()
            parent.kill()
    assert len(family) == 4
    # Memory without a name goes with its last user.
    shared = [line.split(maxsplit=5)[5] for line in maps if " rw-s " in line]
    assert set(shared) == {"/memfd:envscale (deleted)"}
