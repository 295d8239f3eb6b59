"""`envscale train` as a command: its ranks, and how a run ends."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from descendants import assert_all_end, eventually
from mpi import loopback_only, ranks_below
from requirements import REPOSITORY, need_module, need_program

from envscale.launcher.topology import parse_synthetic
from envscale.train import launch
from envscale.train.config import compose

ENDLESS = ("steps=1e12", "num_envs=16", "least_share=1", "out=run")


def test_more_workers_than_cpus_or_envs_are_refused(desk):
    cpus = len(os.sched_getaffinity(0))
    refusal = desk.refusal("train", "CartPole-v1", f"workers={cpus + 1}")
    assert f"no room for {cpus + 1} workers" in refusal
    refusal = desk.refusal("train", "CartPole-v1", "workers=2", "num_envs=1")
    assert "2 workers need an env each, and num_envs is 1" in refusal


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("PMI_RANK=1 PMI_SIZE=4", "started 4 times on 1 node"),
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2", "started 2 times"),
        ("ENVSCALE_RANK=0 ENVSCALE_NUM_RANKS=2", "started 2 times"),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NUM_NODES=2", "4 times on 2 nodes"),
        ("SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=1", "not on a node of job 7"),
    ],
)
def test_it_is_refused_where_it_would_train_twice_or_on_a_login_node(
    desk, monkeypatch, variables, expected
):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    assert expected in desk.refusal("train", "CartPole-v1")


@pytest.mark.parametrize("module", ["torch", "tensorboard", "mpi4py"])
def test_a_missing_package_names_the_extra(desk, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert "pip install 'envscale[train]'" in desk.refusal("train", "CartPole-v1", "workers=2")


def test_the_default_is_a_rank_a_core_or_a_cell_s_workers(monkeypatch, capsys):
    monkeypatch.setattr(launch, "detect", lambda: parse_synthetic("Package:2 Core:4 PU:2"))
    large, small = (compose("CartPole-v1", [f"num_envs={n}"]) for n in (4096, 64))
    assert launch._workers_per_node(large, nodes=2) == 8
    assert capsys.readouterr().err == ""
    assert launch._workers_per_node(small, nodes=2) == small.most_workers() // 2 < 8
    assert "raise num_envs" in capsys.readouterr().err
    monkeypatch.setenv("ENVSCALE_CPUS", "0-15")
    assert launch._workers_per_node(small, nodes=2) == 16


@pytest.fixture
def start(desk):
    """Gives the command, all its processes and its ranks, once it has trained a little."""
    need_module("torch")
    shutil.copy(REPOSITORY / "tests/support/failing_env.py", desk.folder)
    started = []

    def start(*overrides, env="CartPole-v1", workers=2, stderr=subprocess.PIPE):
        metrics = desk.folder / "run/metrics.jsonl"
        before = metrics.read_text() if metrics.exists() else ""
        words = [*loopback_only(), sys.executable, "-m", "envscale", "train", env, *ENDLESS]
        words += [f"workers={workers}", *overrides]
        command = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=stderr, text=True)
        started.append(command)

        def has_trained():
            assert command.poll() is None, command.communicate()
            return metrics.exists() and len(metrics.read_text()) > len(before)

        eventually(has_trained, timeout=200)
        family = psutil.Process(command.pid).children(recursive=True)
        return command, family, ranks_below(family)

    yield start
    for command in started:
        command.kill()
        command.communicate()


def ending(command, family):
    out, err = command.communicate(timeout=100)
    assert_all_end(family)
    return command.returncode, out, err


@pytest.mark.slow
def test_ranks_have_a_core_each_open_no_port_and_end_with_their_parent(start, monkeypatch):
    need_program("numactl")
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    terminal, its_end = pty.openpty()
    command, family, ranks = start(stderr=its_end)
    masks = [rank.cpu_affinity() for rank in ranks]
    assert [len(mask) for mask in masks] == [1, 1] and masks[0] != masks[1]
    for rank in ranks:
        assert rank.environ()["OMP_NUM_THREADS"] == rank.environ()["MKL_NUM_THREADS"] == "1"
    for table in ("tcp", "tcp6", "udp", "udp6"):  # of the whole namespace
        assert Path(f"/proc/{command.pid}/net/{table}").read_text().splitlines()[1:] == []
    eventually(lambda: b"steps in" in os.read(terminal, 1 << 16))  # the progress bar

    command.send_signal(signal.SIGTSTP)
    stopping = [*ranks, psutil.Process(command.pid)]  # which stops itself last
    eventually(lambda: all(each.status() == psutil.STATUS_STOPPED for each in stopping))
    command.send_signal(signal.SIGCONT)
    eventually(lambda: all(rank.status() != psutil.STATUS_STOPPED for rank in ranks))
    command.kill()
    assert_all_end(family)
    os.close(terminal)
    os.close(its_end)


@pytest.mark.slow
def test_a_signal_saves_it_and_the_same_command_goes_on(start, desk):
    saved = 0
    # Some sites send SIGTERM to every process of a job.
    for workers, number, to_all in [(1, signal.SIGINT, False), (2, signal.SIGTERM, True)]:
        command, family, _ = start("engine=process", workers=workers)
        for process in [command, *(family if to_all else [])]:
            process.send_signal(number)
        status, out, err = ending(command, family)
        assert (status, err) == (128 + number, "") and "Stopped" in out
        assert (f"Going on from {saved:,} steps" in out) == bool(saved)
        last = (desk.folder / "run/metrics.jsonl").read_text().splitlines()[-1]
        assert saved < (saved := json.loads(last)["steps"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "cause"),
    [
        (signal.SIGKILL, r"was killed by SIGKILL, .*memory.*"),
        (signal.SIGSEGV, r"was killed by SIGSEGV .*\n  at .*\.py:\d+ in .*"),
        (signal.SIGSTOP, r"was stopped by a signal, and has not gone on for 5 s"),
    ],
)
def test_a_rank_that_dies_or_is_stopped_ends_the_run_with_the_cause(start, number, cause):
    command, family, ranks = start("timeout=5")
    ranks[1].send_signal(number)
    status, _, err = ending(command, family)
    assert status == 1 and re.fullmatch(f"envscale: rank 1 {cause}\n", err), err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ("raise", r"KeyError: 'as told'\n  at .*failing_env.py:\d+ in step"),
        ("segfault", r"SIGSEGV.*\n  at .*"),
        ("hang", r"no progress for 5 s; raise timeout=.*\n  at .*"),
    ],
)
def test_an_env_that_fails_in_one_rank_ends_the_run_with_the_cause(start, desk, order, cause):
    command, family, _ = start("timeout=5", env="failing_env:make")
    desk.write("draft", order).rename("order")
    began = time.monotonic()
    status, _, err = ending(command, family)
    warning, rest = err.split("\n", 1)
    assert warning.startswith("envscale: these envs are stepped in Python")
    stack = r"Fatal Python error(?s:.*)" if order == "segfault" else ""  # the env's worker's own
    assert status == 1 and re.fullmatch(rf"{stack}envscale: rank \d.*{cause}\n", rest), err
    assert order != "hang" or time.monotonic() - began > 4


@pytest.mark.slow
@pytest.mark.alone
def test_the_benchmark_prints_its_model():
    """The model is fitted to a difference of two short times, which noise can make negative."""
    need_module("torch")
    script = [REPOSITORY / "benchmarks/train_scaling.py", "--repeats=1", "--duration=1"]
    words = [*loopback_only(), sys.executable, *script, "--networks", "64x64"]
    table = subprocess.check_output(words, text=True)
    assert re.search(r"against one\*\* \| \d", table) and re.search(r"64x the batch \| \d", table)
