"""A run that keeps its checkpoints, and continues from them."""

import os
import random
import shlex
import signal
import time
from pathlib import Path

import psutil
import pytest
from descendants import assert_all_end
from repeats import run_repeat
from saving import (
    SAVED,
    SAVER,
    await_saver,
    await_step,
    diary,
    joined_steps,
    learner,
    lives,
    wrapped,
)

from envscale.jobs.evidence import conditions
from envscale.launcher.run.processes import OutOfTimeError, interruptible
from envscale.study.attempts import Attempt, Attempts
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

RUN = ("run", "workers=1", "out=study")
FLAKY = "sleep 0.2; echo >> {0}/tries; [ $(wc -l < {0}/tries) -ge 2 ]"


def attempt(folder, *command, duration=0, **node):
    cell = CellSpec(EnvSpec("x"), MethodSpec("command"), 1, 1, 1, duration, command=command)
    return run_repeat(cell, folder=folder / "0", **node)


@pytest.mark.parametrize("way", ["{checkpoints}", "$ENVSCALE_CHECKPOINTS", "unnamed"])
def test_checkpoints_last_through_a_failure_and_the_times_are_summed(tmp_path, way):
    command = ("sh", "-c", FLAKY.format(way))
    if way == "unnamed":
        (tmp_path / "train.sh").write_text(FLAKY.format("$ENVSCALE_CHECKPOINTS"))
        command = ("sh", str(tmp_path / "train.sh"))
    assert attempt(tmp_path, *command).status == "failed"
    [sample] = attempt(tmp_path, *command).samples
    parts = [Attempt.read(tmp_path / name) for name in ("0.try1", "0")]
    assert [part.ending for part in parts] == ["failed", "finished"]
    assert min(part.seconds for part in parts) > 0.2
    assert sample.seconds == sum(part.seconds for part in parts)
    assert sample.cpu_seconds == sum(part.cpu_seconds for part in parts)


def test_without_checkpoints_only_the_last_attempt_is_timed(tmp_path):
    command = ("sh", "-c", FLAKY.format(tmp_path))
    attempt(tmp_path, *command)
    [sample] = attempt(tmp_path, *command).samples
    assert sample.seconds == Attempt.read(tmp_path / "0").seconds


def test_a_run_whose_result_was_removed_starts_afresh(desk):
    script = "ls {checkpoints} >> found; touch {checkpoints}/model"
    assert desk.envscale(*RUN, "--", "sh", "-c", script).status == 0
    [path] = desk.folder.glob("study/results/*")
    path.unlink()
    assert desk.envscale("resume", "study").status == 0
    [latest] = desk.folder.glob("study/cells/*/0")
    assert Path("found").read_text() == "" and Attempts(latest).counted() == [latest]
    assert (latest.with_suffix(".try1") / "0.checkpoints/model").exists()


@pytest.mark.slow
def test_the_summed_time_is_bounded_and_a_resume_gives_it_again(tmp_path):
    def lasting(seconds):
        return attempt(tmp_path, "sh", "-c", f"sleep {seconds}; false {{checkpoints}}", timeout=2)

    assert "exited with status 1" in lasting(1.2).reason
    assert "stopped at timeout=2 s over all its attempts" in lasting(1.2).reason
    assert "exited with status 1" in lasting(1.2).reason


@pytest.mark.parametrize("script", ["sleep 0.3", "sleep 0.3 # {checkpoints}"])
def test_duration_stops_nothing(tmp_path, script):
    assert attempt(tmp_path, "sh", "-c", script, duration=0.1).status == "ok"


@pytest.mark.slow
def test_a_run_that_is_edited_between_attempts_has_a_code_of_its_own(desk):
    """Seed 0 runs the old script, 1 both, and 2 only the new. Each writes to a file it names."""
    script = "echo >> log; [ $1 = 0 ] || [ -e go ]"
    desk.write("train.sh", script)
    command = ("--", "sh", "train.sh", "{seed}", "{checkpoints}", "log")
    desk.envscale(*RUN, "seed=0,1", *command)
    desk.write("train.sh", f"{script} # edited")
    desk.envscale("extend", "study", "seed=2")
    desk.write("go")
    assert desk.envscale("resume", "study").status == 0
    codes = {each.spec.seed: each.samples[0].code for each in desk.results()}
    assert len(set(codes.values())) == 3
    assert [codes[seed].startswith("mixed-") for seed in range(3)] == [False, True, False]


@pytest.mark.slow
def test_finished_repeats_outlast_a_change_of_cpu_and_the_result_names_both(desk, monkeypatch):
    script = "echo {repeat} >> starts; [ {repeat} = 0 ] || [ -e go ] # {checkpoints}"
    monkeypatch.setattr(conditions, "cpu_model", lambda: "Rome")
    desk.envscale(*RUN, "repeats=2", "--", "sh", "-c", script)
    monkeypatch.setattr(conditions, "cpu_model", lambda: "Genoa")
    desk.write("go")
    assert desk.envscale("resume", "study").status == 0
    assert Path("starts").read_text().split() == ["0", "1", "1"]
    assert desk.results()[0].summary().cpu_model == "Genoa and Rome"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "starts"),
    [
        ("true", 3),
        ("""echo '{"steps": 5}' >> $ENVSCALE_METRICS""", 4),  # it starts from nothing each time
        ("""echo '{"steps": '$(wc -l < starts)'}' >> $ENVSCALE_METRICS""", 5),
        ("""echo '{"loss": 1}' >> $ENVSCALE_METRICS""", 5),
        ("echo >> {checkpoints}/model", 5),
        ("echo same > {checkpoints}/model", 4),
        ("wc -l < starts > {checkpoints}/model", 5),  # overwritten, with as many bytes
        ("""echo >> {checkpoints}/model; echo '{"steps": 5}' >> $ENVSCALE_METRICS""", 4),
    ],
)
def test_three_requeues_without_progress_end_a_run(desk, script, starts):
    command = ("sh", "-c", f"echo >> starts; {script}; false {{checkpoints}}")
    for requeues in range(5):
        reason = attempt(desk.folder, *command, requeues=requeues).reason
    assert Path("starts").read_text().count("\n") == starts
    assert ("no new metrics line" in reason) == (starts < 5)
    assert "exited with status 1" in attempt(desk.folder, *command).reason  # as after `resume`


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "expected"), [("1", SAVED), ("1000", ["SIGTERM"])])
def test_near_the_limit_it_has_the_grace_whatever_signal_follows(desk, seconds, expected):
    def check_time(grace):
        await_saver()
        raise OutOfTimeError(grace)

    stopper = f"(until grep -qs SIGTERM diary-0; do sleep 0.1; done; kill {os.getpid()}) &"
    script = f"{stopper} exec {shlex.join(SAVER)} {seconds} {{checkpoints}}"
    with interruptible(), pytest.raises(OutOfTimeError):
        attempt(desk.folder, "sh", "-c", script, grace=2, check_time_to_save=check_time)
    assert diary() == expected


@pytest.mark.slow
def test_the_time_that_it_saves_behind_a_dead_wrapper_counts(desk):
    def check_time(grace):
        await_saver()
        time.sleep(1)
        raise OutOfTimeError(grace)

    with pytest.raises(OutOfTimeError):
        attempt(desk.folder, *wrapped(1.5), "{checkpoints}", check_time_to_save=check_time)
    assert diary() == SAVED and Attempt.read(desk.folder / "0").seconds > 1 + 1.5


@pytest.mark.slow
def test_through_ctrl_c_and_kills_there_is_one_curve_and_one_time(desk):
    ends = [signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL]
    draws = random.Random(0)
    holds = [40 * n + draws.randrange(1, 10) for n in range(1, 1 + len(ends))]  # past a checkpoint
    for step in holds:
        desk.write(f"hold-{step}")
    launcher = desk.start(*RUN, "--", *learner(200, 0.04))
    for number, (end, step) in enumerate(zip(ends, holds, strict=True), start=1):
        await_step(step, attempt=number)
        family = psutil.Process(launcher.pid).children(recursive=True)
        launcher.send_signal(end)
        launcher.communicate()
        assert_all_end(family)
        [cell] = desk.status()["cells"]
        assert (cell["state"], cell["attempts"]) == ("missing", number)  # even after exit status 0
        Path(f"hold-{step}").unlink()
        if number == len(ends):
            assert "4 attempts" in desk.envscale("status", "study").out
        launcher = desk.start("resume", "study")
    launcher.communicate()
    assert launcher.returncode == 0 and joined_steps(desk) == list(range(1, 201))

    [sample], ages = desk.results()[0].samples, [age for age, _ in lives().values()]
    assert sum(ages) - 2 * 1.1 < sample.seconds < sum(ages) + 2  # each kill may lose a second
    logs = desk.envscale("logs", "study").out
    starts = [int(line.split()[-1]) for line in logs.splitlines() if line.startswith("starting")]
    assert starts == [0, holds[0], 80, holds[2], 160]
    assert logs.count("; killed)") == 2 and "; interrupted by SIGINT)" in logs


def test_a_run_that_continues_may_be_longer_than_the_limit(desk):
    request = ("hardware=laptop", "slurm.time=4h", "duration=24h")
    [array] = desk.plan(*request, "--", "echo", "{checkpoints}")["arrays"]
    assert array["minutes"] == 240
    assert "longer than the time limit" in desk.envscale("plan", *request, "--", "echo").err
    too_long = desk.envscale("plan", *request, "grace=4h", "--", "echo", "{checkpoints}")
    assert too_long.status == 2 and "leaves a run no time" in too_long.err


@pytest.mark.parametrize("grace", ["0", "-1", "nan", "soon"])
def test_a_grace_is_a_time_above_zero(desk, grace):
    assert "grace must be" in desk.refusal("run", f"grace={grace}", "--", "true")


def test_the_first_format_of_an_attempts_record_opens():
    found = Attempt.read(Path(__file__).with_name("data") / "attempt-v1")
    assert (found.continues, found.seconds, found.ending) == (True, 47.5, "interrupted by SIGTERM")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("}", "", "is damaged"),
        ('"seconds":', '"seconds":"long","was":', "cannot be read"),
        ('"format_version":1', '"format_version":2', "upgrade envscale"),
    ],
)
def test_an_unreadable_record_fails_its_own_run_and_does_not_shorten_it(desk, old, new, cause):
    answer = desk.envscale(*RUN, "seed=0,1", "--", "sh", "-c", FLAKY.format("{checkpoints}"))
    assert answer.status == 1
    record, _ = desk.folder.glob("study/cells/*/0/rank-0.attempt.json")
    record.write_text(record.read_text().replace(old, new))
    assert desk.envscale("resume", "study").status == 1
    assert sorted(desk.states()) == ["done", "failed"]
    reason = "".join(desk.reasons())
    assert cause in reason and str(record.relative_to(desk.folder)) in reason
    assert desk.envscale("logs", "study").status == 0
    record.unlink()
    assert desk.envscale("resume", "study").status == 0


@pytest.mark.parametrize("left", [b"", bytes(300)])
def test_a_record_that_a_crash_emptied_is_as_none(tmp_path, left):
    (tmp_path / "rank-0.attempt.json").write_bytes(left)
    assert Attempt.read(tmp_path) == Attempt()


def test_a_signal_within_another_exception_does_not_cut_the_saving_short():
    with interruptible(), pytest.raises(OutOfTimeError):
        try:
            raise OutOfTimeError(1)
        finally:
            try:
                Path("no such file").read_text()
            except OSError:
                signal.raise_signal(signal.SIGTERM)
