"""Start saver.py, and read what became of it."""

import shlex
import sys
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
