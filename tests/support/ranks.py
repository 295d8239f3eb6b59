"""Run a rank as the launcher does, without the launcher."""

import contextlib
import os
import subprocess
import time

from envscale.jobs.methods import METHODS
from envscale.jobs.protocol import (
    Counted,
    Finish,
    Prepare,
    Prepared,
    Ready,
    Turn,
    decode,
    encode,
    rank_command,
)
from envscale.launcher.run.envs import with_default_options
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec, PlannedPlacement, share_out


def rank_spec(env, method, workers=1, num_envs=None, batch_size=None, cpus=None, **cell):
    env = EnvSpec(env) if isinstance(env, str) else env
    method = MethodSpec(method) if isinstance(method, str) else method
    shape = METHODS[method.name].shape(env, workers, num_envs, batch_size)
    spec = CellSpec(env, method, workers, *shape, **{"duration": 0.1, "warmup": 0.02, **cell})
    return share_out(spec, [PlannedPlacement(workers, tuple(cpus or ()))])[0]


@contextlib.contextmanager
def started(rank, **popen):
    with subprocess.Popen(
        rank_command(rank.cell.method),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        **popen,
    ) as process:
        try:
            if rank.placement.cpus:
                os.sched_setaffinity(process.pid, rank.placement.cpus)
            process.stdin.write(encode(with_default_options(rank)))
            yield process
        finally:
            process.stdin.close()
            try:
                process.wait(60)
            finally:
                process.kill()


def run_rank(rank, **popen):
    """Its sample, or its failure."""
    with started(rank, **popen) as process:
        answer = decode(process.stdout.readline())
        if isinstance(answer, Ready):
            process.stdin.write(encode(Prepare()))
            answer = decode(process.stdout.readline())
        if isinstance(answer, Prepared):
            whole = Turn(time.time() + rank.cell.warmup, rank.cell.duration, whole=True)
            process.stdin.write(encode(whole))
            answer = decode(process.stdout.readline())
        if isinstance(answer, Counted):
            process.stdin.write(encode(Finish()))
            answer = decode(process.stdout.readline())
        return answer
