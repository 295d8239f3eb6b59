"""`run`, `status`, `resume` and `cancel` on this machine, with real processes."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from descendants import assert_all_end
from studies import BRIEF, trapped


def hanging_study(desk, *overrides):
    """A launcher whose cell a is done and whose cell b hangs, and all its descendants."""
    desk.write("hang-b")
    launcher = desk.start("run", *trapped("a", "b", "c"), *overrides, "out=study")
    rank = desk.await_start("b")
    family = psutil.Process(launcher.pid).children(recursive=True)
    assert rank in family
    return launcher, family


def test_run_prints_the_table_and_stores_each_cell(desk):
    methods = "method=forloop,native_sync,ale_vector"
    status, out, err = desk.envscale("run", "env=cartpole", methods, *BRIEF, "out=study")
    assert status == 0
    assert "vs for-loop" in out and "native_sync" in out
    assert "3 cells: 2 done, 1 unavailable" in err
    loop, native, ale = desk.results()
    assert (loop.status, native.status, ale.status) == ("ok", "ok", "unavailable")
    assert "env=pong" in ale.reason
    assert native.config["duration"] == 0.05 and native.config["method"]["name"] == "native_sync"
    assert "<topology" in native.topology_xml
    assert native.samples[0].planned.cpus and not native.summary().mismatches
    assert not desk.links()

    before = desk.files()
    assert "envscale resume study" in desk.refusal("run", "out=study")
    assert "nothing to resume" in desk.envscale("resume", "study").err
    assert desk.files() == before


def test_a_crash_is_recorded_and_resume_runs_only_that_cell(desk):
    trap = desk.write("crash-a")
    status, _, err = desk.envscale("run", *trapped("a", "b"), "out=study")
    assert status == 1 and "SIGSEGV" in err
    assert desk.states() == ["failed", "done"]
    assert "trap_env.py" in desk.results()[0].log
    kept = desk.results()[1]

    trap.unlink()
    with contextlib.chdir("/"):  # the env's module is found where the study was made
        assert desk.envscale("resume", str(desk.folder / "study")).status == 0
    assert desk.started() == "aba"
    retried, untouched = desk.results()
    assert (retried.status, retried.provenance.attempt) == ("ok", 1)
    assert untouched == kept


@pytest.mark.slow
def test_a_hung_cell_and_one_that_raises_do_not_end_the_study(desk):
    desk.write("hang-a")
    desk.write("raise-b")
    assert desk.envscale("run", *trapped("a", "b", "c"), "timeout=10", "out=study").status == 1
    assert desk.states() == ["failed", "failed", "done"]
    hung, raised, _ = desk.reasons()
    assert "hung while stepping" in hung and raised == "RuntimeError: the pole is stuck"


def test_ctrl_c_leaves_no_process_and_keeps_finished_cells(desk):
    launcher, family = hanging_study(desk)
    assert desk.states() == ["done", "running", "queued"]
    assert "still running" in desk.refusal("resume", "study")

    os.killpg(launcher.pid, signal.SIGINT)
    _, err = launcher.communicate()
    assert launcher.returncode == 130
    assert "`envscale resume study`" in err and "Traceback" not in err
    assert_all_end(family)
    assert desk.states() == ["done", "missing", "missing"]
    assert desk.reasons()[1] == "interrupted"


def test_kill_9_leaves_no_process_and_no_repeat_is_lost_or_counted_twice(desk):
    desk.write("hang-3")
    launcher = desk.start("run", *trapped("a"), "seed=0,100", "repeats=2", "out=study")
    desk.await_start("a", times=3)
    family = psutil.Process(launcher.pid).children(recursive=True)
    launcher.kill()
    assert_all_end(family)
    assert desk.states() == ["missing", "missing"]  # their repeats take turns

    assert desk.envscale("resume", "study").status == 0
    assert desk.started() == "aaa" + "aa"
    for result in desk.results():
        assert [sample.repeat for sample in result.samples] == [0, 1]


@pytest.mark.slow
def test_kill_9_of_the_whole_group_leaves_no_process(desk):
    launcher, family = hanging_study(desk)
    os.killpg(launcher.pid, signal.SIGKILL)
    _, err = launcher.communicate()
    assert_all_end(family)
    assert launcher.returncode != 0 and "Traceback" not in err
    assert desk.states() == ["done", "missing", "missing"]
    assert desk.reasons()[1:] == ["its process was killed"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_other_signals_end_a_study_as_ctrl_c_does(desk, number):
    launcher, family = hanging_study(desk)
    launcher.send_signal(number)
    assert launcher.wait() == 128 + number
    assert_all_end(family)


@pytest.mark.slow
def test_cancel_from_another_shell(desk):
    launcher, family = hanging_study(desk)
    assert "cancelled 1 job" in desk.envscale("cancel", "study").err
    assert launcher.wait() != 0
    assert_all_end(family)
    assert desk.reasons() == ["", "cancelled", "cancelled"]
    assert "nothing to cancel" in desk.envscale("cancel", "study").err


@pytest.mark.slow
def test_a_second_study_waits_for_the_machine(desk):
    trap = desk.write("hang-a")
    first = desk.start("run", *trapped("a"), "out=first")
    desk.await_start("a")
    second = desk.start("run", *trapped("b"), "out=study")
    waiting = next(line for line in second.stderr if "waiting for another study" in line)
    assert f"{desk.folder}/lock\n" in waiting
    assert desk.states() == ["queued"]
    trap.unlink()
    assert (first.wait(), second.wait()) == (0, 0)


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_the_folder_is_new(desk, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "envscale", "run", *trapped("a")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal) as launcher:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as output, contextlib.suppress(OSError):
            while chunk := output.read(4096):
                shown += chunk
    assert launcher.returncode == 0
    assert b"0/1" in shown and b"frames/s" in shown
    [study] = Path("outputs").iterdir()
    assert desk.states(str(study)) == ["done"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("env=antt", "did you mean 'ant'?"),
        ("nodes=2", "use `envscale submit`"),
        ("hardware=dgx_a100", "use hardware=detect"),
        ("out=trap_env.py", "not an empty folder"),
        ("out=bin", "not an empty folder"),
        ("out=trap_env.py/study", "cannot create"),
    ],
)
def test_a_refused_run_writes_nothing(desk, override, message):
    before = set(desk.folder.rglob("*"))
    assert message in desk.refusal("run", *trapped("a"), override)
    assert set(desk.folder.rglob("*")) == before
