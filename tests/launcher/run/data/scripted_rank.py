"""A rank that speaks the protocol, and runs `method.options[STAGE]` as Python at each stage."""

import os
import signal
import subprocess
import sys
import time

from envscale.jobs import protocol
from envscale.study.sample import RankSample


def say(message):
    sys.stdout.buffer.write(protocol.encode(message))
    sys.stdout.flush()


def perform(stage):
    tools = {"os": os, "signal": signal, "subprocess": subprocess, "sys": sys, "time": time}
    exec(spec.cell.method.options.get(stage, ""), globals() | tools)


spec = protocol.decode(sys.stdin.readline())
extras = {}
perform("setup")
extras["ready_at"] = time.time()
say(protocol.Ready(os.getpid()))
sys.stdin.readline()
say(protocol.Prepared())
counted = 0.0
while isinstance(order := protocol.decode(sys.stdin.readline()), protocol.Turn):
    turn = order
    perform("step")
    counted += turn.seconds
    say(protocol.Counted(counted, 0.0, finished=counted >= spec.cell.duration))
extras |= {f"cpu {cpu}": 1.0 for cpu in os.sched_getaffinity(0)}
say(RankSample(spec.repeat, spec.node, spec.rank, 1, 1.0, started_at=turn.opens, extras=extras))
perform("close")
