"""A stand-in for a training script, of which 40% of the work is serial.

It sleeps in place of working, so that its time is known whatever else the machine does. It logs
each start to `started` as trap_env does, and hangs while a file `hang-SEED` exists,
or under Slurm `hang-SEEDNODE`.
"""

import json
import os
import random
import sys
import time
from pathlib import Path

SERIAL_SHARE = 0.4
STEPS = 1_000_000

workers, seed, seconds = int(sys.argv[1]), sys.argv[2], float(sys.argv[3])
with Path("started").open("a") as log:
    print(seed, os.getpid(), file=log)
print(f"training with {workers} workers")
while Path(f"hang-{seed}{os.environ.get('SLURMD_NODENAME', '')}").exists():
    time.sleep(0.05)
noise = random.Random(f"{workers} {seed} {os.environ['ENVSCALE_FOLDER'][-1]}").gauss(1, 0.03)
time.sleep(seconds * noise * (SERIAL_SHARE + (1 - SERIAL_SHARE) / workers))
with Path(os.environ["ENVSCALE_METRICS"]).open("a") as metrics:
    print(json.dumps({"steps": STEPS, "return": 10 * int(seed)}), file=metrics)
