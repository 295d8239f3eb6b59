"""The rules, on made-up samples of a machine with 8 cores."""

import json
from dataclasses import replace

import pytest

from envscale.diagnose import report
from envscale.diagnose.command.timeline import Watched
from envscale.diagnose.split import Split
from envscale.diagnose.usage import Load, ProcessUse
from envscale.system.cpus import CpuLimits

EIGHT = tuple(range(8))
MACHINE = CpuLimits(EIGHT, 8, EIGHT, 8, 8, None)
SHELL = ProcessUse(1, 0, "sh train.sh", 0, 0, 1, 0, 0, EIGHT)


def main(cpu, sleeps=0, waiting=0):
    return [SHELL, ProcessUse(2, 1, "python train.py", cpu, waiting, 1, 1, sleeps, EIGHT)]


def workers(cpu, count=4, sleeps=0, waiting=0, threads=1, mask=EIGHT, first=10):
    return [
        ProcessUse(pid, 2, "worker \x1b[2J", cpu, waiting, threads, threads, sleeps, mask)
        for pid in range(first, first + count)
    ]


def with_pool(cpu, pool):
    """One process, whose pool has three threads beside the caller."""
    return [ProcessUse(2, 1, "python train.py", cpu + 3 * pool, 0, 4, 1, 0, EIGHT, 3, 3 * pool)]


def watched(*seconds, machine=MACHINE, split=None, **load):
    run = Watched(machine, split, 0)
    for uses in seconds:
        own, waiting = sum(use.cpu for use in uses), sum(use.waiting for use in uses)
        run.add(1.0, uses, Load(own=own, waiting=waiting, **load))
    return run


SAMPLING = main(0.1, 100) + workers(0.9, sleeps=100)
LEARNING = main(1) + workers(0.01, sleeps=30)  # which is only their heartbeat


def steady(uses, **more):
    return watched(*[uses] * 10, **more)


CASES = {
    "healthy": (steady(SAMPLING), []),
    "too short": (watched(LEARNING), []),
    "empty": (watched(), []),
    "a long start-up": (watched(*[main(1)] * 5, *[SAMPLING] * 5), []),
    "a short update": (watched(*[SAMPLING] * 8, *[LEARNING] * 2), []),
    "learner": (watched(*[SAMPLING] * 2, *[LEARNING] * 8), ["learner_bound"]),
    "inference": (steady(main(0.9, 300) + workers(0.05, sleeps=300)), ["inference_bound"]),
    "inference, short of CPU": (
        steady(main(0.12, 15, waiting=0.85) + workers(0.001, sleeps=15)),
        ["inference_bound"],
    ),
    "inference, on its workers' CPU": (
        steady([replace(main(0.95)[1], exchanges=200), *workers(0.01, sleeps=100)]),
        ["inference_bound"],
    ),
    "learner, short of CPU": (
        steady(main(0.12, 1, waiting=0.85) + workers(0.001, sleeps=30)),
        ["learner_bound"],
    ),
    "cheap": (steady(main(0.6, 5000) + workers(0.15, sleeps=5000)), ["env_too_cheap"]),
    "cheap, on more cores": (
        steady(main(0.9, 5000) + workers(0.3, sleeps=5000)),
        ["env_too_cheap"],
    ),
    "quick inference": (steady(main(0.9, 3000) + workers(0.04, sleeps=1500)), ["inference_bound"]),
    "quick and healthy": (steady(main(0.2, 2500) + workers(0.85, sleeps=2500)), []),
    "in turn": (steady(main(0.01, 50) + workers(0.25, sleeps=50)), ["serial_lock"]),
    "one worker": (steady(main(0) + workers(0.01) + workers(1, 1, first=9)), ["stragglers"]),
    "no workers": (steady(main(1)), ["single_process"]),
    "our pool, stepping": (steady(with_pool(1, 0.9)), []),
    "our pool, learning": (watched(with_pool(1, 0.9), *[with_pool(1, 0)] * 6), ["learner_bound"]),
    "our pool, learning on threads": (steady(with_pool(4, 0)), ["learner_bound"]),
    "our pool, inference": (steady(with_pool(1, 0.05)), ["inference_bound"]),
    "idle": (steady(main(0.05)), ["mostly_idle"]),
    "mask": (steady(main(0) + workers(0.25, waiting=0.75, mask=(3,))), ["cpu_mask"]),
    "threads": (steady(main(0) + workers(2, waiting=6, threads=8)), ["thread_oversubscription"]),
    "32 workers": (steady(main(0) + workers(0.25, 32, waiting=0.75)), ["too_many_workers"]),
    "quota": (
        steady(main(0) + workers(0.25), machine=replace(MACHINE, quota=1), throttled=1),
        ["cpu_quota"],
    ),
    "neighbours": (steady(main(0) + workers(0.25, waiting=0.75), foreign=7), ["busy_machine"]),
    "the timer knows better": (
        steady(LEARNING, split=Split(env=1, inference=9)),
        ["inference_bound"],
    ),
    "envs in the only process": (steady(main(1), split=Split(env=10)), ["single_process"]),
}


@pytest.mark.parametrize(("run", "names"), CASES.values(), ids=CASES)
def test_causes(run, names):
    data = json.loads(json.dumps(report.command_data(["train"], run), allow_nan=False))
    assert [cause["name"] for cause in data["causes"]] == names
    text = report.command_text(["train"], run)
    assert all(name in text for name in names) and "\x1b" not in text


def test_the_one_busy_core_is_put_down_to_its_process():
    data = report.command_data(["train"], watched(*[SAMPLING] * 150, *[LEARNING] * 450))
    assert data["one_core_share"] == data["processes"][0]["one_core_share"] == 0.75
    assert (data["processes"][0]["pid"], len(data["processes"])) == (2, 6)
    assert data["busy_cores"] == pytest.approx([3.7] * 15 + [1.04] * 45)
