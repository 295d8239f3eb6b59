"""Run a user's own command once for each rank of a placement."""

import os
import signal
import subprocess
from collections.abc import Sequence

from envscale.launcher.run import keeper
from envscale.launcher.run.binding import Binding
from envscale.launcher.run.processes import Process, ProcessSet, handling, with_thread_counts
from envscale.launcher.topology.gpus import with_only
from envscale.system.cpu_list import format_list

_FROM_A_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGCONT, signal.SIGWINCH)


def run_on_each(bindings: Sequence[Binding], command: Sequence[str]) -> int:
    """Wait for every rank. Returns the exit status of the first that failed, as a shell would."""
    task, tasks = _position_under_srun()
    with ProcessSet() as processes:
        for rank, binding in enumerate(bindings):
            stdin = None if rank == 0 else subprocess.DEVNULL
            numbers = rank, task * len(bindings) + rank, tasks * len(bindings)
            processes.start(command, binding, rank_environment(binding, *numbers), stdin)

        def suspend(_: int) -> None:
            processes.send(signal.SIGSTOP)  # SIGTSTP does nothing in a session without a terminal
            os.kill(os.getpid(), signal.SIGSTOP)

        with (
            handling((*_FROM_A_TERMINAL, *keeper.RELAY_REQUESTS), processes.send),
            handling([signal.SIGTSTP], suspend),
        ):
            exit_code = _first_failure(processes.processes)
    return 128 - exit_code if exit_code < 0 else exit_code


def rank_environment(binding: Binding, local_rank: int, rank: int, ranks: int) -> dict[str, str]:
    placement = binding.placement
    return with_thread_counts(with_only(placement.gpu, os.environ), len(placement.cpus)) | {
        "ENVSCALE_RANK": str(rank),
        "ENVSCALE_NUM_RANKS": str(ranks),
        "ENVSCALE_LOCAL_RANK": str(local_rank),
        "ENVSCALE_CPUS": ",".join(map(str, placement.cpus)),
        "ENVSCALE_NUMA_NODES": format_list(placement.nodes),
    }


def _position_under_srun() -> tuple[int, int]:
    """This task's number in its job step, and how many there are. Each runs an `exec` alike."""
    task, tasks = (os.environ.get(f"SLURM_{name}", "") for name in ("PROCID", "STEP_NUM_TASKS"))
    return (int(task), int(tasks)) if task.isdecimal() and tasks.isdecimal() else (0, 1)


def _first_failure(processes: Sequence[Process]) -> int:
    running = {process.pid: process for process in processes}
    failure = 0
    while running:
        pid, status = os.wait()
        if process := running.pop(pid, None):
            process.returncode = os.waitstatus_to_exitcode(status)
            failure = failure or process.returncode
    return failure
