"""What is specific to the C pool: threads, failures, memory, and users' own C envs."""

import dataclasses
import gc
import os
import runpy
import signal
import subprocess
import sys
import threading
import time

import gymnasium
import numpy as np
import psutil
import pytest
from equality import assert_same
from gymnasium import spaces
from requirements import REPOSITORY

import envscale

WORK, FAIL, SLEEP_50_MS, SLEEP_3_S_IN_A_WORKER = range(4)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    library = tmp_path_factory.mktemp("probe") / "libprobe.so"
    source = REPOSITORY / "tests/support/probe_env.c"
    include = f"-I{envscale.get_include()}"
    subprocess.run(["cc", "-shared", "-fPIC", include, source, "-o", library], check=True)
    observations = spaces.Box(0, 1 << 62, (2,), np.int64)
    return envscale.CEnv(library, "probe_family", observations, spaces.Discrete(4))


class PythonCorridor(gymnasium.Env):
    observation_space = spaces.Box(-5, 5, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = int(self.np_random.uniform(-3, 3))
        return np.float32([self.position]), {}

    def step(self, action):
        self.position += 1 if action else -1
        info = {"distance": 5.0 - self.position}
        return np.float32([self.position]), self.position == 5, abs(self.position) == 5, False, info


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_c_example_equals_the_same_env_in_python(tmp_path, mode):
    corridor = runpy.run_path(REPOSITORY / "examples/corridor.py")["build"](tmp_path)
    reference = gymnasium.vector.SyncVectorEnv(
        [lambda: gymnasium.wrappers.TimeLimit(PythonCorridor(), 50)] * 5, autoreset_mode=mode
    )
    with envscale.make(corridor, 5, autoreset_mode=mode) as envs:
        assert_same(envs.reset(seed=3), reference.reset(seed=3))
        for actions in np.random.default_rng(0).integers(2, size=(300, 5)):
            assert_same(envs.step(actions), reference.step(actions))


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"library": "absent.so"}, OSError, "absent.so"),
        ({"symbol": "absent"}, ValueError, "exports no 'absent'"),
        ({"symbol": "future_family"}, ValueError, "ES_FAMILY_ABI"),
        ({"observation_space": spaces.Box(0, 1, (3,))}, ValueError, "observation_size"),
        ({"action_space": spaces.Discrete(9)}, ValueError, "choice_count"),
        ({"action_space": spaces.Text(2)}, TypeError, "must be of arrays"),
        ({"info_keys": ["extra"]}, ValueError, "info_count"),
    ],
)
def test_a_c_env_that_does_not_fit_its_description_is_refused(probe, change, error, words):
    with pytest.raises(error, match=words):
        envscale.make(dataclasses.replace(probe, **change))


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_failed_env_is_named_and_restarts_while_the_others_go_on(probe, asynchronous):
    with envscale.make(probe, 3) as envs:

        def step(actions):
            return (envs.send(actions), envs.recv())[1] if asynchronous else envs.step(actions)

        envs.reset()
        with pytest.raises(envscale.EnvError, match="env 1 failed: asked to fail") as caught:
            step([WORK, FAIL, WORK])
        assert caught.value.env_ids == (1,)
        assert caught.value.result[3].tolist() == [False, True, False]
        assert step([WORK] * 3)[0][:, 0].tolist() == [2, 0, 2]


def test_every_thread_steps_envs(probe):
    with envscale.make(probe, 16, num_threads=4) as envs:
        envs.reset()
        assert set(envs.step([SLEEP_50_MS] * 16)[0][:, 1]) == {0, 1, 2, 3}


def start_slow_env(envs, env_id):
    envs.send([SLEEP_3_S_IN_A_WORKER], [env_id])
    time.sleep(0.5)  # until a worker has taken it, since the caller would not sleep


def test_recv_does_not_wait_for_a_slow_env(probe):
    with envscale.make(probe, 3, batch_size=2, num_threads=2) as envs:
        envs.reset()
        start_slow_env(envs, 0)
        envs.send([WORK, WORK], [1, 2])
        assert envs.recv()[4]["env_id"].tolist() == [1, 2]


def test_ctrl_c_ends_a_blocked_recv_and_loses_nothing(probe):
    with envscale.make(probe, 2, batch_size=1, num_threads=2) as envs:
        envs.reset()
        start_slow_env(envs, 1)
        # The timer is a Python thread, so this also shows that recv lets go of the GIL.
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        started = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            envs.recv()
        assert time.monotonic() - started < 1.1
        assert envs.recv()[4]["env_id"].tolist() == [1]


def test_workers_are_pinned_only_on_request_and_the_caller_never():
    allowed = tuple(sorted(os.sched_getaffinity(0)))
    with envscale.make("CartPole-v1", 8, cpus=[allowed[0], allowed[-1], allowed[0]]) as envs:
        assert [worker.cpus for worker in envs.placement()] == [allowed, allowed[-1:], allowed[:1]]
    with envscale.make("CartPole-v1", 8, num_threads=3) as envs:
        assert [worker.cpus for worker in envs.placement()] == [allowed] * 3


def test_a_forgotten_pool_ends_its_threads():
    envs = envscale.make("CartPole-v1", 4096, batch_size=64, num_threads=4)
    workers = {worker.task_id for worker in envs.placement()[1:]}
    envs.async_reset()
    del envs
    gc.collect()
    time.sleep(0.1)  # the kernel lists a thread for a moment after its join
    assert not workers & {thread.id for thread in psutil.Process().threads()}


@pytest.mark.parametrize(("env_id", "num_envs"), [("CartPole-v1", 5000), ("Acrobot-v1", 300)])
def test_64_threads_give_what_one_gives(env_id, num_envs):
    one, many = (envscale.make(env_id, num_envs, num_threads=count) for count in (1, 64))
    assert_same(many.reset(seed=0), one.reset(seed=0))
    for actions in np.random.default_rng(0).integers(2, size=(200, num_envs)):
        assert_same(many.step(actions), one.step(actions))


def run_python(program):
    return subprocess.run(
        [sys.executable, "-c", program], check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.slow
def test_memory_is_flat_over_a_million_steps():
    growth = run_python("""
import envscale, numpy, psutil
envs = envscale.make("CartPole-v1", 4, batch_size=2, num_threads=2, autoreset_mode="SameStep")
actions = numpy.ones(4, int)
def resident_after(steps):
    envs.reset()
    for _ in range(steps):
        envs.step(actions)
    envs.async_reset()
    for _ in range(steps // 20):
        envs.send(actions[:2], envs.recv()[4]["env_id"])
    return psutil.Process().memory_info().rss
before = resident_after(10_000)
print(resident_after(1_000_000) - before)
""")
    assert int(growth) < 500_000  # under a byte per step


def test_the_library_loads_none_of_the_suite():
    loaded = run_python("import envscale, sys; envscale.make('CartPole-v1'); print(*sys.modules)")
    assert not {"hydra", "submitit", "h5py", "pandas", "matplotlib", "mujoco"} & set(loaded.split())
