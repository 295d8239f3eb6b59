"""A broken env or command is reported, and nothing is left running."""

import contextlib
import json
import signal
import subprocess
import sys

import psutil
import pytest
from descendants import assert_all_end, eventually
from diagnosis import COMMAND, FOLDER, diagnose

from envscale.cli import main

QUICK = ("--seconds", 0.5, "--workers", 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "either an env"),
        (["--"], "needs a program"),
        (["CartPole-v1", "--", "true"], "either an env"),
        (["python", "train.py"], "unrecognized arguments"),
        (["--", "no-such-program"], "not on the PATH"),
        (["--workers", "2", "--", "true"], "--workers is for an env"),
        (["CartPole-v1", "--workers", "1"], "--workers must be from 2"),
        (["CartPole-v1", "--seconds", "nan"], "--seconds must be from"),
        (["CartPole-v1", "--timeout", "0"], "--timeout must be from"),
        (["CartPole-v1", "--kwargs", "size=8"], "JSON object"),
        (["CartPole-v1", "--kwargs", "[" * 100_000], "JSON object"),
    ],
)
def test_bad_usage(arguments, words, capsys):
    assert main(["diagnose", *arguments]) == 2
    assert words in capsys.readouterr().err


def test_an_unknown_env_gets_the_nearest_name():
    done = diagnose("planted_envs:Helthy")
    assert (done.returncode, done.stdout) == (2, "")
    assert "did you mean 'Healthy'" in done.stderr and "Traceback" not in done.stderr


def test_a_failed_import_shows_its_own_traceback(tmp_path):
    (tmp_path / "maze.py").write_text("size = 8\nimport no_such_simulator\n")
    done = diagnose("maze:Maze", cwd=tmp_path)
    assert done.returncode == 2
    assert 'maze.py", line 2' in done.stderr and "no_such_simulator" in done.stderr
    assert "probe.py" not in done.stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [("Raises", ["KeyError: 'no such wheel'", "in work"]), ("Crashes", ["SIGKILL"])],
)
def test_an_env_that_fails_is_reported(name, words):
    done = diagnose(f"planted_envs:{name}", "--json", *QUICK)
    assert (done.returncode, done.stdout) == (1, "")
    assert all(word in done.stderr for word in ["failed while stepping", *words]), done.stderr


def test_a_failed_trial_does_not_lose_the_diagnosis():
    done = diagnose("planted_envs:OnePerProcess", *QUICK)
    assert done.returncode == 1 and "already running" in done.stderr
    assert "One env per worker" in done.stdout


def hanging(folder):
    return "planted_envs:Hangs", "--workers", "2", "--kwargs", json.dumps({"argument": str(folder)})


def recorded(folder):
    """The processes that the hanging envs have noted, if they still exist."""
    for file in folder.iterdir():
        with contextlib.suppress(psutil.NoSuchProcess):
            yield psutil.Process(int(file.name))


@pytest.mark.slow
def test_a_hang_ends_in_a_time_out_that_shows_where(tmp_path):
    done = diagnose(*hanging(tmp_path), "--timeout", 15)
    assert done.returncode == 1
    assert "timed out after 15 s" in done.stderr and "in wait_for_ever" in done.stderr
    assert len(list(tmp_path.iterdir())) == 4 and not list(recorded(tmp_path))


def test_an_import_that_hangs_times_out(tmp_path):
    (tmp_path / "maze.py").write_text("import time\ntime.sleep(600)\n")
    done = diagnose("maze:Maze", "--timeout", 2, cwd=tmp_path)
    assert done.returncode == 1
    assert "while importing" in done.stderr and 'maze.py", line 2' in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_diagnosis_that_is_ended(
    number, tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("scratch")))
    with subprocess.Popen([*COMMAND, *hanging(tmp_path)], cwd=FOLDER) as command:
        try:
            eventually(lambda: len(list(tmp_path.iterdir())) == 4)
            family = psutil.Process(command.pid).children(recursive=True)
        finally:
            command.send_signal(number)
    assert_all_end(family)


def test_a_command_keeps_its_flags_and_its_output_stays_out_of_the_json():
    done = diagnose("--json", "--", "sh", "-c", 'echo "$@"; exit 3', "sh", "--seconds", "--")
    report = json.loads(done.stdout)
    assert (done.returncode, report["exit_status"], report["causes"]) == (1, 3, [])
    assert "--seconds --\n" in done.stderr and "exited with status 3" in done.stderr


def test_a_stopped_command_is_still_reported_and_leaves_nothing(tmp_path):
    script = f"setsid sleep 600 & touch {tmp_path}/$!; exec sleep 600"
    with subprocess.Popen([*COMMAND, "--", "sh", "-c", script], stdout=subprocess.PIPE) as command:
        try:
            eventually(lambda: list(tmp_path.iterdir()))
        finally:
            command.terminate()
        assert command.stdout.read() and command.wait() == 0
    assert not list(recorded(tmp_path))


def test_a_commands_timer_reaches_the_report():
    program = (
        "import time, envscale.diagnose\ntimer = envscale.diagnose.Timer()\n"
        "with timer.learning: time.sleep(0.1)"
    )
    report = json.loads(diagnose("--json", "--", sys.executable, "-c", program).stdout)
    assert report["timer"]["learning"] >= 0.1
    assert report["causes"][0]["name"] == "learner_bound"
