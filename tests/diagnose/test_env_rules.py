"""The rules, on made-up measurements of a machine with 8 cores."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

from envscale.diagnose import report
from envscale.diagnose.env.measurements import Calls, EnvMeasurements, HandOff, Rung
from envscale.diagnose.env.rules import env_causes, envs_per_worker, expected_slowest
from envscale.diagnose.usage import Load
from envscale.system.cpus import CpuLimits, cpu_limits

EIGHT = tuple(range(8))
MACHINE = CpuLimits(EIGHT, 8, EIGHT, 8, 8, None)
COUNT = 1000


def calls(cpu=1.0, blocked=0.0, waiting=0.0, reset=0.1):
    """In milliseconds. One call in 50 is a reset."""
    is_reset = np.arange(COUNT) % 50 == 49
    cpu = np.where(is_reset, reset, cpu)
    return Calls(
        (cpu + blocked + waiting) / 1e3, cpu / 1e3, np.full(COUNT, waiting) / 1e3, is_reset
    )


def sometimes(usual, rare, share=0.05, seed=0):
    return np.where(np.random.default_rng(seed).random(COUNT) < share, rare, usual)


def both(**times):
    return {"alone": calls(**times), "together": calls(**times)}


HEALTHY = EnvMeasurements(
    env="'Maze-v0'",
    machine=MACHINE,
    workers=8,
    workers_given=False,
    agents=None,
    observation_bytes=16,
    info_bytes=0,
    busy_threads=1,
    first_resets=np.array([1e-4]),
    load=Load(own=7.5),
    hand_off=HandOff(1e-4, 0, 0),
    ladder=[Rung(1, 900, (0.9,)), Rung(8, 7000, (0.9,) * 8)],
    **both(),
)
CASES = {
    "healthy": ({}, []),
    "sleeping": (both(cpu=0.01, blocked=1), []),
    "cheap": (both(cpu=0.01, reset=0.01), ["env_too_cheap"]),
    "cheap, with a small info": (
        both(cpu=0.01, reset=0.01) | {"hand_off": HandOff(1e-4, 0, 2e-4), "info_bytes": 40},
        ["env_too_cheap"],
    ),
    "uneven": (both(cpu=sometimes(1, 20)), ["stragglers"]),
    "slow reset": (both(reset=100), ["slow_reset"]),
    "both, by size": (both(cpu=sometimes(1, 20), reset=100), ["slow_reset", "stragglers"]),
    "images": (
        {"hand_off": HandOff(1e-4, 3e-3, 0), "observation_bytes": 10**7},
        ["large_observations"],
    ),
    "infos": ({"hand_off": HandOff(1e-4, 0, 3e-3), "info_bytes": 10**5}, ["large_infos"]),
    "lock": ({"together": calls(blocked=3.5)}, ["serial_lock"]),
    "threads, which also block": (
        {"busy_threads": 8, "together": calls(blocked=4, waiting=3)},
        ["thread_oversubscription"],
    ),
    "threads that fit": ({"busy_threads": 4, "workers": 2, "workers_given": True}, []),
    "bandwidth": ({"together": calls(cpu=2.5)}, ["shared_hardware"]),
    "a lower clock": ({"together": calls(cpu=1.25)}, []),
    "mask": (
        {
            "machine": replace(MACHINE, mask=(0,), cores=1),
            "workers": 2,
            "together": calls(waiting=1),
            "load": Load(own=1, waiting=1),
        },
        ["cpu_mask"],
    ),
    "a job's share of a node": ({"machine": replace(MACHINE, online=128)}, []),
    "a job of one CPU": ({"machine": CpuLimits((5,), 1, (5,), 1, 128, None)}, ["cpu_mask"]),
    "one thread of each core": (
        {"machine": CpuLimits(EIGHT, 8, tuple(range(16)), 8, 16, None)},
        [],
    ),
    "quota, whose stalls are no stragglers": (
        both(blocked=sometimes(0, 50))
        | {"machine": replace(MACHINE, quota=0.5), "load": Load(own=0.5, throttled=1)},
        ["cpu_quota"],
    ),
    "a quota that suffices": (
        {"machine": replace(MACHINE, quota=4), "workers": 4, "workers_given": True},
        [],
    ),
    "32 workers": ({"workers": 32, "workers_given": True}, ["too_many_workers"]),
    "32 that sleep": (both(cpu=0.1, blocked=1) | {"workers": 32, "workers_given": True}, []),
    "neighbours, whose delays are no stragglers": (
        both(waiting=sometimes(0, 20)) | {"load": Load(own=4, foreign=4, waiting=4)},
        ["busy_machine"],
    ),
    "a hypervisor": ({"load": Load(own=4, stolen=4)}, ["busy_machine"]),
    "neighbours that give way": ({"load": Load(own=4, foreign=4, waiting=0.1)}, []),
}


@pytest.mark.parametrize(("changes", "names"), CASES.values(), ids=CASES)
def test_causes(changes, names):
    found = replace(HEALTHY, **changes)
    causes = json.loads(json.dumps(report.env_data("Maze-v0", found), allow_nan=False))["causes"]
    assert [cause["name"] for cause in causes] == names
    assert all(0 < cause["loss"] < 1 and "`" in cause["advice"] for cause in causes)
    text = report.env_text("Maze-v0", found)
    assert ("No cause" in text) == (not names)
    assert all(code in text for cause in causes for code in cause["advice"].split("`")[1::2])


@pytest.mark.parametrize("seed", range(20))
def test_an_env_that_sleeps_unevenly_is_not_taken_for_a_lock(seed):
    alone, together = (calls(0.01, sometimes(1, 50, 0.02, 2 * seed + i)) for i in range(2))
    causes = env_causes(replace(HEALTHY, alone=alone, together=together))
    assert [cause.name for cause in causes] == ["stragglers"]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_expected_slowest_is_the_mean_over_all_draws(count):
    samples = np.random.default_rng(count).exponential(size=7)
    every = [max(draw) for draw in itertools.product(samples, repeat=count)]
    assert expected_slowest(samples, count) == pytest.approx(np.mean(every))


def test_cheaper_envs_get_more_to_a_worker_and_larger_observations_do_not():
    by_cost = [replace(HEALTHY, alone=calls(cost)) for cost in (0, 0.01, 0.1, 1000)]
    assert list(map(envs_per_worker, by_cost)) == [256, 256, 32, 4]
    assert envs_per_worker(replace(HEALTHY, **CASES["images"][0])) == 4


def test_advice_never_reaches_past_a_slurm_allocation(monkeypatch):
    monkeypatch.setattr("envscale.system.cpus.allowed_cpus", lambda: (2, 3))
    monkeypatch.setattr("envscale.system.cpus._widest_mask", lambda: EIGHT)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert cpu_limits().granted == (2, 3)
    monkeypatch.delenv("SLURM_CPUS_ON_NODE")
    assert cpu_limits().granted == EIGHT
