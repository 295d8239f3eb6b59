"""The measuring process, run for real."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ranks import rank_spec, run_rank, started

from envscale.jobs.protocol import Prepare, Ready, Turn, decode, encode
from envscale.study.spec import EnvSpec

DATA = Path(__file__).parent / "data"


def users_env(name, tmp_path, **cell):
    env = EnvSpec(f"tally:{name}", kwargs={"path": str(tmp_path / "tally")})
    return rank_spec(env, "forloop", **cell)


def test_a_sample_holds_the_window_and_its_evidence():
    cpus = sorted(os.sched_getaffinity(0))[:2]
    sample = run_rank(rank_spec("Ant-v5", "native_sync", len(cpus), 4, cpus=cpus))
    assert sample.steps == sum(sample.slice_steps) and sample.steps % 4 == 0
    assert sample.seconds == pytest.approx(sum(sample.slice_seconds)) and sample.seconds >= 0.1
    assert sample.frame_skip == 5 and sample.warmup_steps > 0
    assert {"python", "numpy", "envscale", "gymnasium", "mujoco", "simd"} <= set(sample.versions)
    pinned = {t.worker: t.cpus for t in sample.observed.threads if t.worker is not None}
    assert pinned == {worker: (cpu,) for worker, cpu in enumerate(cpus)}


def test_an_env_that_prints_reads_and_cannot_close_is_still_counted_truly(tmp_path):
    rank = users_env("Unruly", tmp_path, num_envs=3)
    sample = run_rank(rank, cwd=DATA, stderr=subprocess.DEVNULL)
    stepped = (tmp_path / "tally").read_bytes().lstrip(b"r")
    assert len(stepped) == sample.warmup_steps + sample.steps


@pytest.mark.parametrize(
    ("name", "reason", "traced"),
    [
        ("Quitter", "SystemExit: no more steps", "tally.py"),
        ("NOT_AN_ENV", "must name a class or function", "TypeError"),
        ("Absent", "has no attribute 'Absent'", "AttributeError"),
    ],
)
def test_a_broken_env_is_one_line_and_a_traceback(name, reason, traced, tmp_path):
    failure = run_rank(users_env(name, tmp_path), cwd=DATA)
    assert failure.status == "failed" and reason in failure.reason and traced in failure.traceback


def test_a_multi_agent_env_runs_in_the_process_engine_only():
    env = "envscale.jobs.two_agents:TwoAgents"
    refusal = run_rank(rank_spec(env, "forloop"))
    assert refusal.status == "unavailable" and "method=process" in refusal.reason
    assert run_rank(rank_spec(env, "process")).steps > 0


def test_a_rank_ends_when_its_launcher_goes():
    with started(rank_spec("CartPole-v1", "forloop", duration=600.0)) as process:
        assert isinstance(decode(process.stdout.readline()), Ready)
        process.stdin.write(encode(Prepare()) + encode(Turn(time.time(), 600.0)))
        process.stdin.close()
        assert process.wait(60) == 1


def test_a_rank_imports_no_package_until_its_method_does():
    code = "import sys, envscale.jobs.rank; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "gymnasium", "h5py", "hydra", "cffi"} & set(loaded)


@pytest.mark.parametrize("line", [b"", b"[]", b'{"kind": "Turn", "body": {"opens": "now"}}'])
def test_a_line_that_is_no_message(line):
    with pytest.raises(ValueError, match="not a rank's message"):
        decode(line)
