"""Runs side by side on two of this machine's cores."""

import itertools
import json
import os
import random
import signal
import time

import psutil
import pytest
from descendants import assert_all_end, eventually

from envscale.launcher.dispatch.scheduler import Allocation
from envscale.launcher.run.processes import OutOfTimeError
from envscale.launcher.topology import detect

RUN = ("run", "workers=1", "concurrent=true", "out=study")
# It notes its process, waits while the file `hang` is there, and takes a moment to save.
SAVER = (
    "trap 'echo {seed} >> signalled; sleep 0.5; echo {seed} >> saved; exit' TERM; "
    "echo $$ >> pids; while [ -e hang ]; do sleep 0.05; done"
)


@pytest.fixture(autouse=True)
def two_cores():
    if len(cores := detect().cores) < 2:
        pytest.skip("it takes two cores")
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores[0].cpus + cores[1].cpus)
    yield
    os.sched_setaffinity(0, before)


def lines(desk, name):
    path = desk.folder / name
    return sorted(path.read_text().split()) if path.exists() else []


@pytest.mark.slow
@pytest.mark.alone
def test_eight_runs_take_four_turns_and_never_share_a_cpu(desk):
    script = "date +%s.%N; grep Cpus_allowed_list /proc/self/status; sleep 3; date +%s.%N"
    assert desk.envscale(*RUN, "seed=range(8)", "--", "sh", "-c", script).status == 0
    logs = (path.read_text().split() for path in desk.folder.glob("study/cells/*/0/rank-0.log"))
    runs = sorted((int(cpu), float(began), float(ended)) for began, _, cpu, ended in logs)
    assert len(runs) == 8
    for (cpu, _, ended), (next_cpu, began, _) in itertools.pairwise(runs):
        assert cpu != next_cpu or ended < began
    assert max(run[2] for run in runs) - min(run[1] for run in runs) == pytest.approx(12, rel=0.1)


def test_a_failure_and_a_timeout_hold_up_no_other_run(desk):
    """The first saves until the last has run."""
    script = (
        "case {seed} in 0) trap 'until [ -e last ]; do sleep 0.05; done; touch saved' TERM; "
        "sleep 9 & wait;; 1) sleep 0.7; exit 3;; 2) sleep 0.7;; 3) touch last;; esac"
    )
    desk.envscale(*RUN, "seed=range(4)", "repeats=2", "timeout=2", "--", "sh", "-c", script)
    assert desk.states() == ["failed", "failed", "done", "done"]
    assert "timeout" in desk.reasons()[0] and "status 3" in desk.reasons()[1]
    assert [[s.repeat for s in each.samples] for each in desk.results()] == [[], [], [0, 1], [0, 1]]
    assert (desk.folder / "saved").exists()


def test_with_time_for_one_turn_it_fills_the_machine_and_no_more_begin(desk, monkeypatch):
    checks = itertools.count()

    def check_time_for(*_):
        if next(checks):  # under Slurm too, the first always passes
            raise OutOfTimeError

    monkeypatch.setattr(Allocation, "check_time_for", check_time_for)
    desk.envscale(*RUN, "seed=range(3)", "--", "echo", "{seed}")
    assert desk.states() == ["done", "done", "missing"]


def test_shared_times_are_marked_and_stay_apart(desk):
    axes = ("concurrent=true,false", "seed=0,1")
    assert desk.envscale(*RUN, *axes, "--", "echo", "{seed}").status == 0
    report = ("report", "study", "--pool", "seed", "--table", "scaling")
    rows = json.loads(desk.envscale(*report, "--format", "json").out)["tables"]["scaling"]
    found = sorted((row["shared"], row["marks"], row["repeats"]) for row in rows)
    assert found == [(False, "", 2), (True, "§", 2)]
    assert "§ Shared times" in desk.envscale(*report).out
    assert "--pool concurrent" in desk.refusal(*report, "--pool", "concurrent")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["env=cartpole"], "is for a program"),
        (["nodes=2", "--", "true"], "on one node"),
        (["precision=5%", "--", "true"], "give repeats="),
    ],
)
def test_what_cannot_run_side_by_side_is_refused(desk, words, message):
    assert message in desk.refusal(*RUN, *words)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "cancel"])
def test_all_live_runs_show_in_the_status_and_may_save(desk, how):
    desk.write("hang")
    launcher = desk.start(*RUN, "seed=range(3)", "duration=100", "--", "sh", "-c", SAVER)
    eventually(lambda: len(lines(desk, "pids")) == 2)
    family = psutil.Process(launcher.pid).children(recursive=True)
    assert desk.states() == ["running", "running", "queued"]
    assert desk.status()["jobs"][0]["seconds_of_work"] == pytest.approx(200, rel=0.1)
    if how == "cancel":
        desk.envscale("cancel", "study")
    else:
        launcher.send_signal(signal.Signals[how])
    assert "Traceback" not in launcher.communicate()[1]
    assert lines(desk, "signalled") == lines(desk, "saved") == ["0", "1"]
    assert_all_end(family)
    assert desk.states() == ["missing"] * 3


@pytest.mark.slow
def test_after_kills_at_random_moments_each_run_counts_once(desk):
    rng = random.Random(0)
    script = "echo $$ >> pids; setsid sleep 77 & echo $! >> pids; sleep 0.3 # {seed}"
    words = (*RUN, "seed=range(8)", "repeats=2", "--", "sh", "-c", script)
    for _ in range(4):
        started = len(lines(desk, "pids"))
        launcher = desk.start(*words)
        eventually(lambda started=started: len(lines(desk, "pids")) > started)
        time.sleep(rng.uniform(0, 0.7))
        launcher.kill()
        launcher.wait()
        eventually(lambda: not any(map(psutil.pid_exists, map(int, lines(desk, "pids")))), 10)
        words, kept = ("resume", "study"), desk.files()
    assert desk.envscale(*words).status == 0
    assert [[sample.repeat for sample in each.samples] for each in desk.results()] == [[0, 1]] * 8
    assert kept.items() <= desk.files().items()
