"""A program that must end early gets SIGTERM once, and time to save."""

import os
import signal

import psutil
import pytest
from descendants import assert_all_end
from repeats import run_repeat
from saving import SAVED, SAVER, await_saver, diary, wrapped

from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

RUN = ("run", "workers=1", "out=study", "--")
EXEC = ("exec", "--workers=1", "--")


def family_of(launcher):
    return [psutil.Process(launcher.pid), *psutil.Process(launcher.pid).children(recursive=True)]


@pytest.mark.slow
@pytest.mark.parametrize("start", [RUN, EXEC], ids=["run", "exec"])
@pytest.mark.parametrize("program", [(*SAVER, "1.5"), wrapped(1.5)], ids=["alone", "wrapped"])
@pytest.mark.parametrize("whom", ["the first process", "all, downwards", "all, upwards"])
def test_however_a_site_sends_sigterm(desk, start, program, whom):
    launcher = desk.start(*start, *program)
    await_saver()
    family = family_of(launcher)
    signalled = {"the first process": family[:1], "all, downwards": family}.get(whom, family[::-1])
    for process in signalled:
        os.kill(process.pid, signal.SIGTERM)
    launcher.communicate()
    assert diary() == SAVED
    assert_all_end(family)
    if start == RUN:  # though the program exited with 0
        assert desk.states() == ["missing"]


@pytest.mark.slow
def test_cancel_lets_it_save(desk):
    launcher = desk.start(*RUN, *SAVER, "1.5")
    await_saver()
    assert desk.envscale("cancel", "study").status == 0
    assert diary() == SAVED and launcher.wait() != 0


@pytest.mark.slow
@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL])
def test_after_ctrl_c_it_may_save_until_the_user_insists(desk, end):
    launcher = desk.start(*RUN, *SAVER, "1000")
    await_saver()
    family = family_of(launcher)
    os.killpg(launcher.pid, signal.SIGINT)
    assert any("Ctrl-C kills it" in line for line in launcher.stderr)
    launcher.send_signal(end)
    assert_all_end(family)
    assert diary() == ["SIGTERM"] and "Traceback" not in launcher.stderr.read()


@pytest.mark.slow
@pytest.mark.parametrize(("number", "expected"), [("INT", ["SIGTERM"]), ("TERM", SAVED)])
def test_envscale_limits_the_wait_only_where_no_site_does(desk, number, expected):
    stopper = f"(until [ -s diary-0 ]; do sleep 0.1; done; kill -{number} {os.getpid()}) &"
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # it may be ignored
    try:
        desk.envscale(
            "run", "grace=2", *RUN[1:], "sh", "-c", f'{stopper} exec "$@"', "sh", *SAVER, "4"
        )
    finally:
        signal.signal(signal.SIGINT, previous)
    assert diary() == expected


@pytest.mark.parametrize(
    ("seconds", "grace", "expected"), [("0.1", 60, SAVED), ("1000", 1, ["SIGTERM"])]
)
def test_a_timeout_is_sigterm_and_then_sigkill(desk, seconds, grace, expected):
    cell = CellSpec(EnvSpec("saver"), MethodSpec("command"), 1, 1, 1, command=(*SAVER, seconds))
    outcome = run_repeat(cell, timeout=2, grace=grace)
    assert "stopped at timeout" in outcome.reason and diary() == expected
