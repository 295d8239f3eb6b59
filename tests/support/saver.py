"""A stand-in for a training script that saves on SIGTERM: `saver.py SECONDS`.

It writes what happens to it to `diary-RANK`. With 0 seconds it has no handler.
"""

import os
import signal
import sys
import time
from pathlib import Path

seconds = float(sys.argv[1])
signals = []


def note(text):
    with Path(f"diary-{os.environ['ENVSCALE_RANK']}").open("a") as diary:
        print(text, file=diary)


def on_sigterm(*_):
    signals.append(note("SIGTERM"))


if seconds:
    signal.signal(signal.SIGTERM, on_sigterm)
note(os.getpid())
while not signals:
    time.sleep(0.05)
time.sleep(seconds)
note("saved")
