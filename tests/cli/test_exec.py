import os
import signal
import subprocess
import sys

import psutil
import pytest
from descendants import assert_all_end, eventually

from envscale.cli import main
from envscale.launcher.placement import RankPlacement
from envscale.launcher.run.binding import Binding
from envscale.launcher.run.foreground import run_on_each

CPU = min(os.sched_getaffinity(0))
THREE_RANKS = [Binding(RankPlacement((CPU,), (7,), "none", True), ())] * 3
FAMILY = "setsid sleep 600 & sh -c 'sleep 600; :' & echo ready; while :; do wait; done"


@pytest.fixture
def start():
    """`envscale exec -- sh -c SCRIPT`, once the script has printed a line."""
    started = []

    def with_default_signals():  # a background job inherits some as ignored
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)

    def start(script):
        command = [
            sys.executable,
            "-m",
            "envscale",
            "exec",
            "--workers=1",
            "--",
            "sh",
            "-c",
            script,
        ]
        launcher = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, preexec_fn=with_default_signals
        )
        started.append(launcher)
        assert launcher.stdout.readline() == "ready\n"
        eventually(lambda: catches(launcher.pid, signal.SIGTSTP))
        return launcher

    yield start
    for launcher in started:
        launcher.kill()
        launcher.communicate()


def catches(pid, number):
    with open(f"/proc/{pid}/status") as status:  # noqa: PTH123
        caught = next(line.split()[1] for line in status if line.startswith("SigCgt"))
    return int(caught, 16) >> (number - 1) & 1


def family_of(launcher):
    def complete():
        family = psutil.Process(launcher.pid).children(recursive=True)
        return [process.name() for process in family].count("sleep") == 2 and family

    return eventually(complete)


def test_each_rank_is_bound_and_knows_its_place(capfd, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "9")
    names = "$ENVSCALE_RANK/$ENVSCALE_NUM_RANKS $ENVSCALE_CPUS $ENVSCALE_NUMA_NODES"
    mask = "$(grep Cpus_allowed_list /proc/self/status | cut -f2)"
    script = f"echo {names} {mask} $OMP_NUM_THREADS $MKL_NUM_THREADS"
    assert run_on_each(THREE_RANKS, ["sh", "-c", script]) == 0
    lines = sorted(capfd.readouterr().out.splitlines())
    assert lines == [f"{rank}/3 {CPU} 7 {CPU} 1 9" for rank in range(3)]


def test_the_users_omp_count_is_not_overridden_through_another_library(capfd, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    assert main(["exec", "--workers=1", "--", "printenv", "OPENBLAS_NUM_THREADS"]) == 0
    assert capfd.readouterr().out == "3\n"


@pytest.mark.parametrize(("ending", "status"), [("exit 7", 7), ("kill -SEGV $$", 139)])
def test_one_failure_is_the_exit_status_and_the_others_finish(capfd, ending, status):
    script = f"if [ $ENVSCALE_RANK = 1 ]; then {ending}; fi; sleep 0.2; echo finished"
    assert run_on_each(THREE_RANKS, ["sh", "-c", script]) == status
    assert capfd.readouterr().out == "finished\n" * 2


def test_arguments_arrive_untouched(capfd):
    words = ["--workers", "--", "$HOME; a b", ""]
    assert main(["exec", "--workers=1", "--", "printf", "[%s]", *words]) == 0
    assert capfd.readouterr().out == "[--workers][--][$HOME; a b][]"


def test_the_command_starts_with_clean_signals(capfd):
    assert main(["exec", "--workers=1", "--", "grep", "^Sig[BI]", "/proc/self/status"]) == 0
    blocked, ignored = (int(line.split()[1], 16) for line in capfd.readouterr().out.splitlines())
    assert blocked == 0
    assert not ignored >> (signal.SIGPIPE - 1) & 1


def test_standard_input_and_inherited_files_pass_through(tmp_path):
    script = '"$0" -m envscale exec -- sh -c \'[ $ENVSCALE_RANK != 0 ] || cat >&3\' 3>"$1"'
    command = ["sh", "-c", script, sys.executable, tmp_path / "copy"]
    subprocess.run(command, input=b"hello", check=True)
    assert (tmp_path / "copy").read_text() == "hello"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP])
def test_signals_reach_the_command(start, number):
    launcher = start(f"trap 'echo caught; exit 42' {number:d}; {FAMILY}")
    family = family_of(launcher)
    launcher.send_signal(number)
    assert (launcher.stdout.read(), launcher.wait()) == ("caught\n", 42)
    assert_all_end(family)


@pytest.mark.parametrize("suspended", [False, True])
def test_nothing_outlives_a_launcher_that_is_killed_outright(start, suspended):
    launcher = start(FAMILY)
    family = family_of(launcher)
    if suspended:
        launcher.send_signal(signal.SIGTSTP)
        eventually(lambda: all(each.status() == psutil.STATUS_STOPPED for each in family[:2]))
    launcher.kill()
    assert_all_end(family)


def test_dry_run_prints_the_lines_and_runs_nothing(capfd):
    assert main(["exec", "--dry-run", "--workers=1", "--memory=none", "--", "echo", "a b"]) == 0
    line = capfd.readouterr().out
    assert line.startswith("numactl --physcpubind=")
    assert line.endswith(" echo 'a b'\n")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "needs a command"),
        (["--"], "needs a program"),
        (["true"], "put `--` before a program"),
        (["--", "no-such-program"], "cannot run 'no-such-program'"),
        (["--workers", "100000", "--", "true"], "no room for 100,000 workers"),
        (["--reserve", "100000", "--", "true"], "reserve=100000"),
        (["--memory", "near", "--", "true"], "invalid choice"),
    ],
)
def test_refusals(capfd, arguments, complaint):
    assert main(["exec", *arguments]) == 2
    assert complaint in capfd.readouterr().err
