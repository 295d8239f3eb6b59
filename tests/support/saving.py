"""Start saver.py, and read what became of it."""

import shlex
import sys
import time
from pathlib import Path

import psutil
from descendants import eventually

SAVER = (sys.executable, "-S", str(Path(__file__).with_name("saver.py")))
SAVED = ["SIGTERM", "saved"]  # the diary of a program that had one signal, and time enough


def wrapped(seconds):
    """Under a shell that dies of SIGTERM at once, and passes nothing on."""
    return ("sh", "-c", f"{shlex.join(SAVER)} {seconds}; echo done")


def await_saver(rank=0):
    path = Path(f"diary-{rank}")
    eventually(lambda: path.exists() and path.read_text(), timeout=120)
    return psutil.Process(int(path.read_text().split()[0]))


def diary(rank=0):
    return Path(f"diary-{rank}").read_text().split()[1:]


def learner(steps, seconds_a_step):
    """The command of learner.py, which only names the folder that it finds in its environment."""
    script = str(Path(__file__).with_name("learner.py"))
    return (sys.executable, "-S", script, str(steps), str(seconds_a_step), "{checkpoints}")


def lives(rank=0):
    """For each of the learner's processes, by its pid: how long it ran, and its last step."""
    path = Path(f"lives-{rank}")
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return {int(pid): (float(age), int(step)) for pid, age, step in map(str.split, lines)}


def await_step(step, attempt=1, timeout=120):
    """The learner's process, once it has come so far."""

    def is_there():
        time.sleep(0.1)
        return len(found := [*lives().values()]) >= attempt and found[-1][1] >= step

    eventually(is_there, timeout=timeout)
    return psutil.Process([*lives()][-1])


def joined_steps(desk):
    """Of the curve that the study's result holds."""
    from envscale.analysis import curves

    return curves(desk.folder / "study")["steps"].tolist()
