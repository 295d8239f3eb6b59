import dataclasses
import os
import shlex
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from descendants import alive
from repeats import run_repeat
from requirements import need_program

from envscale.launcher.run.barrier import Barrier
from envscale.launcher.run.mismatches import find_mismatches
from envscale.launcher.run.processes import Interrupted, interruptible
from envscale.launcher.topology import detect
from envscale.launcher.topology.model import Part
from envscale.study.sample import ObservedPlacement, ObservedThread
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec, PlannedPlacement

SCRIPTED_RANK = Path(__file__).parent / "data/scripted_rank.py"
# A grandchild in a session of its own that ignores SIGTERM: the hardest kind to be rid of.
SPAWN = """
child = subprocess.Popen(["sh", "-c", "trap '' TERM; setsid sleep 600 & echo $!; wait"], stdout=-1)
open({path!r}, "w").write(f"{{os.getpid()}} {{child.pid}} {{int(child.stdout.readline())}}")
"""


@pytest.fixture(scope="module")
def machine():
    return detect()


@pytest.fixture(scope="module")
def two_ranks(machine):
    """This machine as if each of two CPUs were a node, with real memory only on the first."""
    if len(machine.cpus) < 2:
        pytest.skip("two CPUs are needed")
    first, second = (frozenset([cpu]) for cpu in machine.cpus[:2])
    memory = (Part(first, os_index=machine.nodes[0]), Part(second, os_index=1023))
    cores = (Part(first), Part(second))
    return dataclasses.replace(machine, memory=memory, all_cores=cores, quota=None)


@pytest.fixture
def scripted(tmp_path):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, str(SCRIPTED_RANK)])}\n")
    python.chmod(0o755)

    def cell(workers=1, **stages):
        method = MethodSpec("native_numa", str(python), stages)
        return CellSpec(EnvSpec("CartPole-v1"), method, workers, 8, 4, duration=0.01, warmup=0)

    return cell


def cpus_of(sample):
    return [int(name.split()[1]) for name in sample.extras if name.startswith("cpu ")]


def survivors(path):
    pids = [int(pid) for pid in path.read_text().split()]
    return [pid for pid in pids if psutil.pid_exists(pid) and alive(psutil.Process(pid))]


def test_real_ranks_run_where_they_were_planned(two_ranks):
    need_program("numactl")
    cell = CellSpec(EnvSpec("CartPole-v1"), MethodSpec("native_numa"), 2, 8, 4, 0.05, warmup=0)
    notices = []
    outcome = run_repeat(cell, 1, two_ranks, notify=notices.append)
    assert (outcome.status, outcome.reason, notices) == ("ok", "", [])
    flags = [f"--preferred={two_ranks.nodes[0]}", "--localalloc"]
    for sample, cpu, flag in zip(outcome.samples, two_ranks.cpus, flags, strict=True):
        assert sample.planned.prefix[1:] == (f"--physcpubind={cpu}", flag)
        assert {thread.cpus for thread in sample.observed.threads} == {(cpu,)}
        assert (sample.repeat, sample.num_envs, sample.observed.mismatches) == (1, 4, ())
        assert sample.steps > 0


def test_a_rank_that_escapes_its_cpus_is_flagged(two_ranks, tmp_path):
    planned, other = two_ranks.cpus
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec taskset -c {other} {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    method = MethodSpec("forloop", str(python))
    cell = CellSpec(EnvSpec("CartPole-v1"), method, 1, 1, 1, 0.05, 0, placement={"pin": False})
    [sample] = run_repeat(cell, 0, two_ranks).samples
    assert f"may run on CPUs {other}, beyond {planned}" in sample.observed.mismatches[0]


def on_two_nodes(cell, machine, folder):
    def on_node(node):
        barrier = Barrier(folder / "barrier", node, 2)
        both = dataclasses.replace(cell, nodes=2)
        return run_repeat(both, 0, machine, folder / "logs", barrier=barrier)

    with ThreadPoolExecutor(2) as nodes:
        return list(nodes.map(on_node, range(2)))


def test_no_rank_of_any_node_starts_before_all_are_ready(scripted, two_ranks, tmp_path):
    cell = scripted(2, setup="time.sleep(0.3 * spec.rank * spec.node); print('up', flush=True)")
    samples = [s for result in on_two_nodes(cell, two_ranks, tmp_path) for s in result.samples]
    assert [(s.node, s.rank) for s in samples] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    [start] = {sample.started_at for sample in samples}
    assert start >= max(sample.extras["ready_at"] for sample in samples)
    assert {log.name for log in tmp_path.glob("logs/*")} == {f"rank-{n}.log" for n in range(4)}
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("barrier/*")} == {0o600}


def test_a_node_that_fails_does_not_leave_the_other_waiting(scripted, machine, tmp_path):
    cell = scripted(setup="assert spec.node == 0")
    first, second = on_two_nodes(cell, machine, tmp_path)
    assert (first.status, first.reason) == ("failed", "")
    assert second.reason.startswith("rank 1 exited with status 1 while setting up")


def test_an_env_leaves_a_log_only_if_it_prints_and_no_huge_one(scripted, machine, tmp_path):
    run_repeat(scripted(), 0, machine, tmp_path / "cell/0")
    assert not (tmp_path / "cell").exists()
    flood = "print('x' * 11_000_000, file=sys.stderr)"
    run_repeat(scripted(setup=flood), 0, machine, tmp_path / "cell/0")
    assert (tmp_path / "cell/0/rank-0.log").stat().st_size == 10 << 20


@pytest.mark.parametrize(
    ("stages", "status", "reason"),
    [
        ({"step": "os.kill(os.getpid(), 11)"}, "failed", "SIGSEGV (Segmentation fault) while step"),
        ({"setup": "os.kill(os.getpid(), 9)"}, "failed", "memory ran out"),
        (
            {"setup": "sys.exit('no GL')"},
            "failed",
            "setting up; its last output: no GL",
        ),
        ({"step": "sys.exit()"}, "failed", "status 0 while stepping"),
        ({"step": "say(protocol.Ready(1))"}, "failed", "Ready where Counted was due"),
        ({"setup": "say(protocol.Failure('unavailable', 'get it'))"}, "unavailable", "get it"),
    ],
)
def test_each_ending_has_its_reason(scripted, machine, stages, status, reason):
    outcome = run_repeat(scripted(**stages), 0, machine)
    assert (outcome.status, outcome.samples) == (status, ())
    assert reason in outcome.reason


def test_an_interpreter_that_is_not_there(machine):
    cell = CellSpec(EnvSpec("CartPole-v1"), MethodSpec("forloop", "/no/such/python"), 1, 1, 1)
    assert "/no/such/python" in run_repeat(cell, 0, machine).reason


def test_a_cell_that_does_not_fit_is_a_failure_with_a_reason(scripted, machine):
    outcome = run_repeat(scripted(len(machine.cpus) + 1), 0, machine)
    assert outcome.status == "failed"
    assert "no room" in outcome.reason


def test_a_hang_is_ended_even_if_the_rank_never_reads(scripted, machine):
    cell = scripted(padding="x" * 200_000)
    Path(cell.method.python).write_text("#!/bin/sh\nexec sleep 600\n")
    outcome = run_repeat(cell, 0, machine, timeout=0.3)
    assert outcome.reason == "rank 0 hung while setting up: no answer in 0.3 s"


def test_one_crash_ends_the_other_ranks_and_their_descendants(scripted, two_ranks, tmp_path):
    pids = tmp_path / "pids"
    cell = scripted(
        2,
        setup=f"if spec.rank == 0: exec({SPAWN.format(path=str(pids))!r})",
        step="os.abort() if spec.rank else time.sleep(600)",
    )
    assert run_repeat(cell, 0, two_ranks).reason.startswith("rank 1 was killed by SIGABRT")
    assert survivors(pids) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2])
def test_a_rank_that_slurm_ends_was_interrupted_and_did_not_crash(scripted, machine, number):
    with pytest.raises(Interrupted, match=number.name):
        run_repeat(scripted(step=f"os.kill(os.getpid(), {number:d})"), 0, machine)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR2])
def test_an_interrupted_launcher_leaves_nothing(scripted, machine, tmp_path, number):
    pids = tmp_path / "pids"
    step = f"os.kill({os.getpid()}, {number:d}); time.sleep(600)"
    before = signal.signal(number, signal.default_int_handler)  # a background job ignores SIGINT
    try:
        with pytest.raises(Interrupted, match=number.name), interruptible():
            run_repeat(scripted(setup=SPAWN.format(path=str(pids)), step=step), 0, machine)
    finally:
        assert signal.signal(number, before) is signal.default_int_handler
    assert survivors(pids) == []


def test_a_signal_that_comes_within_a_finalizer_still_interrupts():
    class Signalled:
        def __del__(self):
            signal.raise_signal(signal.SIGUSR2)

    earlier = sys.unraisablehook
    with pytest.raises(Interrupted, match="SIGUSR2"), interruptible():
        Signalled()
        time.sleep(30)
    assert sys.unraisablehook is earlier


def test_noise_neither_blocks_a_rank_nor_fills_the_log(scripted, machine):
    noise = "print('Loading modules'); print('x' * 3_000_000, 'the end', file=sys.stderr)"
    assert run_repeat(scripted(setup=noise), 0, machine).status == "ok"
    log = run_repeat(scripted(setup=noise, step="os.abort()"), 0, machine).log
    assert "the end" in log
    assert len(log) < 20_000


def test_a_crash_after_the_sample_is_only_a_notice(scripted, machine):
    notices = []
    outcome = run_repeat(scripted(close="os.abort()"), 0, machine, notify=notices.append)
    assert (outcome.status, len(outcome.samples)) == ("ok", 1)
    assert "after measuring, a rank of native_numa was killed by SIGABRT" in notices[-1]


def test_math_libraries_get_one_thread_whatever_the_shell_exports(scripted, machine, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "5")
    step = "extras.update({v: float(os.environ[f'{v}_NUM_THREADS']) for v in ('OMP', 'MKL')})"
    [sample] = run_repeat(scripted(step=step), 0, machine).samples
    assert (sample.extras["OMP"], sample.extras["MKL"]) == (1, 1)


@pytest.mark.parametrize("numactl", ["absent", "broken", "denied"])
def test_cpus_are_bound_and_the_fallback_recorded(
    scripted, two_ranks, tmp_path, monkeypatch, numactl
):
    if numactl != "absent":
        calls = "set_mempolicy,get_mempolicy,mbind"
        # As under Docker's seccomp profile.
        denied = [need_program("strace"), "-o", os.devnull, "-e", f"inject={calls}:error=EPERM"]
        words = (
            [*denied, need_program("numactl")] if numactl == "denied" else [shutil.which("false")]
        )
        (tmp_path / "numactl").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (tmp_path / "numactl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    notices = []
    outcome = run_repeat(scripted(2), 0, two_ranks, notify=notices.append)
    notice = {"absent": "not installed", "broken": "numactl failed", "denied": "was denied"}[
        numactl
    ]
    for sample, cpu in zip(outcome.samples, two_ranks.cpus, strict=True):
        assert cpus_of(sample) == [cpu]
        assert sample.planned.memory_policy == "default"
        assert sample.planned.prefix[1:] == (
            (f"--physcpubind={cpu}",) if numactl == "denied" else ()
        )
        assert notice in sample.planned.notes[0]
        assert sample.planned.notes[0] in notices


PLANNED = PlannedPlacement(2, cpus=(4, 5), memory_nodes=(1,), memory_policy="bind")


def observed(*threads, policy="bind:1", **pages):
    threads = tuple(ObservedThread(1, 1, "t", cpus, worker=worker) for cpus, worker in threads)
    return ObservedPlacement(threads, policy, {node[1:]: count for node, count in pages.items()})


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (observed(((4,), 0), ((5,), 1), ((4, 5), None), N1=1000, N0=2), ()),
        (observed(((4, 5), 1)), ("worker 1 may run on CPUs 4-5, not just on 5",)),
        (observed(((3, 4), None)), ("thread 't' may run on CPUs 3-4, beyond 4-5",)),
        (observed(policy="default"), ("the memory policy is default, not bind:1",)),
        (observed(N1=75, N3=25), ("25% of the buffers' pages are on node 3, not 1",)),
    ],
)
def test_mismatches(seen, expected):
    assert find_mismatches(PLANNED, seen) == expected


def test_many_misplaced_threads_make_a_short_list():
    found = find_mismatches(PLANNED, observed(*[((9,), None)] * 256))
    assert found[3:] == ("253 more threads are misplaced",)
