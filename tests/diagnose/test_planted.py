"""Each cause is planted, and is named first."""

import contextlib
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import psutil
import pytest
from descendants import eventually
from diagnosis import diagnose

import envscale

CPUS = sorted(os.sched_getaffinity(0))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.alone,
    pytest.mark.skipif(len(CPUS) < 2, reason="nothing scales on one CPU"),
]


def others_seconds():
    """CPU time used by anything but this test's children."""
    system, ours = psutil.cpu_times(), resource.getrusage(resource.RUSAGE_CHILDREN)
    return system.user + system.nice + system.system + system.steal - ours.ru_utime - ours.ru_stime


def report_of(*arguments, prefix=()):
    start, others = time.monotonic(), others_seconds()
    done = diagnose("--json", "--seconds", 2.5, *arguments, prefix=prefix)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert all(cause["evidence"] and cause["advice"] for cause in report["causes"])
    report["was_disturbed"] = (others_seconds() - others) / (time.monotonic() - start) > 0.03
    return report


def names(report):
    """Without a busy machine, where this test has seen for itself that it was one."""
    excused = ["busy_machine"] if report["was_disturbed"] else []
    return [cause["name"] for cause in report["causes"] if cause["name"] not in excused]


def assert_first(cause, *arguments, prefix=()):
    """None for no cause. Only a run that something else disturbed gets another try."""
    for _ in range(3):
        report = report_of(*arguments, prefix=prefix)
        if (first := next(iter(names(report)), None)) == cause or not report["was_disturbed"]:
            break
    assert first == cause, json.dumps(report, indent=1)
    return report


def env(name):
    return f"planted_envs:{name}", "--workers", 2


def loop(name):
    return "--", sys.executable, "planted_loops.py", name


@pytest.mark.parametrize(
    ("cause", "name"),
    [
        ("stragglers", "Uneven"),
        ("slow_reset", "SlowReset"),
        ("large_observations", "Large"),
        ("large_infos", "Talkative"),
        ("thread_oversubscription", "Threaded"),
        ("thread_oversubscription", "Matrices"),
        ("env_too_cheap", "TwoAgents"),
    ],
)
def test_an_env(cause, name):
    assert_first(cause, *env(name))


@pytest.mark.parametrize("name", ["Healthy", "Sleeping"])
def test_a_healthy_env_gets_no_alarm(name):
    report = assert_first(None, *env(name))
    assert [len(rung["busy"]) for rung in report["scaling"]] == [1, 2]
    assert report["step_seconds"]["median"] > 0.0009
    assert report["observation_bytes"] == 4


def test_a_cheap_env_and_every_configuration_can_be_pasted():
    report = assert_first("env_too_cheap", "CartPole-v1", "--workers", 2)
    tried = report["configurations"]
    assert len(tried) == 4
    assert report["best"] == max(tried, key=lambda one: one["steps_per_second"])
    advice = {cause["name"]: cause["advice"] for cause in report["causes"]}["env_too_cheap"]
    for code in [advice.split("`")[1], *(one["code"] for one in tried)]:
        with contextlib.closing(eval(code, {"envscale": envscale, "gymnasium": gymnasium})) as envs:
            assert envs.reset()[0].shape[1] == 4


def test_a_task_is_tried_compiled_too():
    tried = report_of("written_tasks:Reach", "--workers", 2)["configurations"]
    assert ["'native'" in one["code"] for one in tried].count(True) == 1

    eval(tried[-1]["code"], {"envscale": envscale, "gymnasium": gymnasium}).close()


def test_a_lock(tmp_path):
    kwargs = json.dumps({"argument": str(tmp_path / "lock")})
    assert_first("serial_lock", *env("Locked"), "--kwargs", kwargs)


def test_a_mask():
    assert_first("cpu_mask", "planted_envs:Healthy", prefix=["taskset", "-c", str(CPUS[0])])


@pytest.fixture
def in_half_a_cpu():
    """A command prefix that enters a new cgroup."""
    for root, file, limit in [
        ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "50000"),
        ("/sys/fs/cgroup", "cpu.max", "50000 100000"),
    ]:
        group = Path(root, f"envscale-test-{os.getpid()}")
        if not (Path(root, "cgroup.procs").exists() and os.access(root, os.W_OK)):
            continue
        group.mkdir()
        try:
            if (group / file).exists():
                (group / file).write_text(limit)
                yield ["sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"]
                return
        finally:
            eventually(lambda group=group: not (group / "cgroup.procs").read_text())
            group.rmdir()
    pytest.skip("this user may not make a cgroup with a CPU quota")


@pytest.mark.parametrize("subject", [env("Healthy"), loop("healthy")], ids=["env", "loop"])
def test_a_quota(in_half_a_cpu, subject):
    assert_first("cpu_quota", *subject, prefix=in_half_a_cpu)


def test_a_busy_machine():
    # Each ends by itself if this test is killed.
    hog = ["timeout", "120", sys.executable, "-c", "while True: pass"]
    hogs = [subprocess.Popen(hog) for _ in range(2 * len(CPUS))]
    try:
        report = report_of(*loop("healthy"))
    finally:
        for process in hogs:
            process.terminate()
            process.wait()
    assert report["causes"][0]["name"] == "busy_machine"


@pytest.mark.parametrize(
    ("cause", "name"),
    [
        (None, "healthy"),
        ("cpu_mask", "masked"),
        ("inference_bound", "inference"),
        ("stragglers", "straggler"),
        ("env_too_cheap", "cheap"),
        ("serial_lock", "locked"),
        ("thread_oversubscription", "threads"),
        ("inference_bound", "timed"),
    ],
)
def test_a_loop(cause, name):
    assert_first(cause, *loop(name))


def test_a_learner_is_found_in_its_process():
    report = assert_first("learner_bound", *loop("learner"))
    learner, *workers = report["processes"]
    assert learner["one_core_share"] > 0.5 and len(workers) == 2
    assert f"process {learner['pid']}" in str(report["causes"])


@pytest.mark.parametrize(
    ("cause", "name", "words"),
    [
        ("learner_bound", "pool_learner", "its workers slept"),
        ("single_process", "pool_of_one_thread", "raise `num_threads`"),
    ],
)
def test_a_loop_on_our_pool_gets_advice_that_fits(cause, name, words):
    assert words in str(assert_first(cause, *loop(name))["causes"])
