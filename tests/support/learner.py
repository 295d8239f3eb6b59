"""A stand-in for training that can continue: `learner.py STEPS SECONDS_A_STEP`.

It saves every tenth step and on SIGTERM, after which it exits with 0. It stays at step N while the
file `hold-N` exists. `lives-RANK` gets its pid and age at every step, as a second clock.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

born, stops = time.monotonic(), []
signal.signal(signal.SIGTERM, lambda *_: stops.append(True))
steps, pause, rank = int(sys.argv[1]), float(sys.argv[2]), os.environ["ENVSCALE_RANK"]
checkpoint = Path(os.environ["ENVSCALE_CHECKPOINTS"], f"step-{rank}")
step = int(checkpoint.read_text()) if checkpoint.exists() else 0
print("starting from", step)


def append(path, line):
    with Path(path).open("a") as file:
        print(line, file=file)


while step < steps and not stops:
    time.sleep(pause)
    if not Path(f"hold-{step}").exists():
        step += 1
        append(os.environ["ENVSCALE_METRICS"], json.dumps({"steps": step, "return": 2 * step}))
    if step % 10 == 0 or stops:
        checkpoint.with_suffix(".new").write_text(str(step))
        checkpoint.with_suffix(".new").replace(checkpoint)
    append(f"lives-{rank}", f"{os.getpid()} {time.monotonic() - born} {step}")
