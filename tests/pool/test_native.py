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
from c_envs import compile_env
from descendants import eventually
from equality import assert_same
from gymnasium import spaces
from requirements import REPOSITORY
from tasks import working_threads

import envscale

WORK, FAIL, SLEEP_50_MS, SLEEP_3_S_IN_A_WORKER = range(4)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    source = REPOSITORY / "tests/support/probe_env.c"
    library = compile_env(source, tmp_path_factory.mktemp("probe") / "libprobe.so")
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


def test_threads_follow_the_measured_cost_and_not_the_familys_guess(probe):
    with envscale.make(
        dataclasses.replace(probe, symbol="modest_family"), 4, num_threads=2
    ) as envs:
        envs.reset()
        assert not envs.step([SLEEP_50_MS] * 4)[0][:, 1].any()
        assert envs.step([SLEEP_50_MS] * 4)[0][:, 1].any()
    with envscale.make(probe, 4, num_threads=2) as envs:  # which guesses a millisecond
        envs.reset()
        threads = [envs.step([WORK] * 4)[0][:, 1] for _ in range(2000)]
        assert np.any(threads[1000:], axis=1).mean() < 0.02


def test_neither_a_guess_nor_a_stall_scatters_the_ids_of_a_cheap_async_pool(probe):
    """Scattered ids never gather again, and cost such a pool up to half its rate."""
    actions = np.full(4096, WORK)
    with envscale.make(probe, 8192, batch_size=4096, num_threads=2) as envs:
        envs.async_reset()
        for step in range(600):
            ids = envs.recv()[4]["env_id"]
            actions[0] = SLEEP_50_MS if step % 100 == 50 else WORK
            envs.send(actions, ids)
        assert working_threads(envs) == 2
    assert np.count_nonzero(np.diff(ids) != 1) <= 4096 / 64


@pytest.mark.parametrize(
    "disguise",
    [
        lambda a: np.repeat(a, 2)[::2],
        lambda a: a.astype(">i8"),
        lambda a: a.astype(np.int32),
        lambda a: np.frombuffer(b"." + a.tobytes(), np.int64, offset=1),
        lambda a: np.broadcast_to(a, a.shape),
        np.ma.array,
        np.ndarray.tolist,
    ],
    ids=["strided", "swapped", "int32", "unaligned", "read-only", "subclass", "list"],
)
def test_actions_of_any_layout_step_alike_and_reuse_the_results_memory(disguise):
    plain, other = (envscale.make("CartPole-v1", 6) for _ in range(2))
    assert_same(plain.reset(seed=0), other.reset(seed=0))
    addresses = set()
    for step, actions in enumerate(np.random.default_rng(0).integers(2, size=(40, 6))):
        result = other.step(disguise(actions) if step % 3 else actions)
        assert_same(result, plain.step(actions))
        addresses.add(result[0].ctypes.data)
    assert len(addresses) == 2


def test_a_rollout_names_the_envs_that_failed_in_any_step(probe):
    with envscale.make(probe, 3) as envs:
        envs.reset()
        with pytest.raises(envscale.EnvError, match="envs 2, 0 failed; env 2: asked") as caught:
            envs.rollout([[WORK, WORK, FAIL], [WORK, WORK, WORK], [FAIL, WORK, FAIL]])
        assert caught.value.result[3].tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 1]]


def test_seeds_of_any_size_give_gymnasiums_envs():
    rng = np.random.default_rng(0)
    seeds = [int.from_bytes(rng.bytes(size)) for size in range(1, 41)]
    seeds += [2**bits - 2 for bits in (32, 64, 128, 160)]  # which carry when the id is added
    reference = gymnasium.make_vec("CartPole-v1", 3, vectorization_mode="sync")
    with envscale.make("CartPole-v1", 3) as envs:
        envs.reset()
        drawn = envs.np_random_seed
        assert len({*drawn, *envscale.make("CartPole-v1", 3).np_random_seed}) == 6
        reference.reset(seed=list(drawn))
        assert_same(envs.reset(), reference.reset())
        for seed in [*seeds, [seeds[20], None, 1]]:
            assert_same(envs.reset(seed=seed), reference.reset(seed=seed))
            known = [each if each < 2**128 - 1 else -1 for each in reference.np_random_seed]
            assert envs.np_random_seed == tuple(known)
        assert_same(envs.reset(seed=np.uint64([7, 2**63, 0])), reference.reset(seed=[7, 2**63, 0]))
        with pytest.raises(ValueError, match="32,768 bits"):
            envs.reset(seed=1 << 40000)


def test_final_observations_stay_the_users_however_they_are_kept():
    build = [lambda: gymnasium.make("CartPole-v1", max_episode_steps=11)] * 120
    reference = gymnasium.vector.SyncVectorEnv(build, autoreset_mode="SameStep")
    envs = envscale.make("CartPole-v1", 120, max_episode_steps=11, autoreset_mode="SameStep")
    assert_same(envs.reset(seed=0), reference.reset(seed=0))
    rng, kept = np.random.default_rng(0), []
    for step in range(100):
        actions = np.arange(120) % 2 if step % 50 < 40 else rng.integers(2, size=120)
        info, expected = envs.step(actions)[4], reference.step(actions)[4]
        assert_same(info, expected)
        if "final_obs" in info:
            row = info["_final_obs"].argmax()
            way = rng.integers(8)
            part = [lambda f: f, lambda f: f[1:], lambda f, r=row: f[r], lambda f, r=row: f[r][1:]]
            if way < len(part):
                kept.append((part[way](info["final_obs"]), part[way](expected["final_obs"])))
            elif way == 4:
                info["final_obs"][:] = "the user's own"
    assert len(kept) > 8
    for ours, theirs in kept:
        assert_same(ours, theirs)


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
    # The kernel lists a thread for a moment after its join.
    eventually(lambda: not workers & {thread.id for thread in psutil.Process().threads()})


@pytest.mark.parametrize(
    ("env_id", "engine", "num_envs"),
    [
        ("CartPole-v1", "native", 20000),
        ("Acrobot-v1", "native", 1500),
        pytest.param("Ant-v5", "native", 64, marks=pytest.mark.slow),
        ("Ant-v5", "lanes", 200),
        pytest.param("ALE/Pong-v5", "native", 64, marks=pytest.mark.slow),
    ],
)
def test_64_threads_give_what_one_gives(env_id, engine, num_envs):
    one, many = (envscale.make(env_id, num_envs, engine=engine, num_threads=n) for n in (1, 64))
    assert_same(many.reset(seed=0), one.reset(seed=0))
    for step in range(1000):
        actions = one.action_space.sample()
        assert_same(many.step(actions), one.step(actions))
        if step > 15 and working_threads(many) >= 8:
            break
    assert working_threads(many) >= 8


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
