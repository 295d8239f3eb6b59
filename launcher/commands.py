"""Run a user's own command once for each rank of a placement."""

import os
import signal
import subprocess
from collections.abc import Sequence

from envscale.launcher import keeper
from envscale.launcher.binding import Binding
from envscale.launcher.processes import Process, ProcessSet, handling, with_thread_counts
from envscale.system.cpu_list import format_list

_FROM_A_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGCONT, signal.SIGWINCH)


def run_on_each(bindings: Sequence[Binding], command: Sequence[str]) -> int:
    """Wait for every rank. Returns the exit status of the first that failed, as a shell would."""
    with ProcessSet() as processes:
        for rank, binding in enumerate(bindings):
            stdin = None if rank == 0 else subprocess.DEVNULL
            processes.start(command, binding, _environment(rank, bindings), stdin)

        def suspend(_: int) -> None:
            processes.send(signal.SIGSTOP)  # SIGTSTP does nothing in a session without a terminal
            os.kill(os.getpid(), signal.SIGSTOP)

        with (
            handling((*_FROM_A_TERMINAL, *keeper.RELAYED), processes.send),
            handling([signal.SIGTSTP], suspend),
        ):
            exit_code = _first_failure(processes.processes)
    return 128 - exit_code if exit_code < 0 else exit_code


def _environment(rank: int, bindings: Sequence[Binding]) -> dict[str, str]:
    placement = bindings[rank].placement
    return with_thread_counts(os.environ, len(placement.cpus)) | {
        "ENVSCALE_RANK": str(rank),
        "ENVSCALE_NUM_RANKS": str(len(bindings)),
        "ENVSCALE_CPUS": ",".join(map(str, placement.cpus)),
        "ENVSCALE_NUMA_NODES": format_list(placement.nodes),
    }


def _first_failure(processes: Sequence[Process]) -> int:
    running = {process.pid: process for process in processes}
    failure = 0
    while running:
        pid, status = os.wait()
        if process := running.pop(pid, None):
            process.returncode = os.waitstatus_to_exitcode(status)
            failure = failure or process.returncode
    return failure
