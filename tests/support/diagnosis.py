"""Run `envscale diagnose` as a user would, in the folder that has the planted envs."""

import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
COMMAND = [sys.executable, "-m", "envscale", "diagnose"]


def diagnose(*arguments, prefix=(), cwd=FOLDER):
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    command = [*prefix, *COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
