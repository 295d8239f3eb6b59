"""`envscale exec`: ranks that share the user's terminal, and get its signals."""

import os
import signal
import subprocess
from collections.abc import Sequence

from envscale.launcher.run import keeper
from envscale.launcher.run.binding import Binding
from envscale.launcher.run.processes import ProcessSet, handling

_FROM_A_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGCONT, signal.SIGWINCH)


def run_on_each(
    bindings: Sequence[Binding], command: Sequence[str], task: int = 0, tasks: int = 1
) -> int:
    """Wait for every rank. Returns the exit status of the first that failed, as a shell would.

    This process is number `task` of `tasks` that each start as many ranks.
    """
    with ProcessSet() as processes:
        running = {}
        for rank, binding in enumerate(bindings):
            stdin = None if rank == 0 else subprocess.DEVNULL
            number, total = task * len(bindings) + rank, tasks * len(bindings)
            environment = binding.environment(rank, number, total)
            process = processes.start(command, binding, environment, stdin)
            running[process.pid] = process

        def suspend(_: int) -> None:
            processes.send(signal.SIGSTOP)  # SIGTSTP does nothing in a session without a terminal
            os.kill(os.getpid(), signal.SIGSTOP)

        failure = 0
        with (
            handling((*_FROM_A_TERMINAL, *keeper.RELAY_REQUESTS), processes.send),
            handling([signal.SIGTSTP], suspend),
        ):
            while running:
                pid, status = os.wait()
                if ended := running.pop(pid, None):
                    ended.returncode = os.waitstatus_to_exitcode(status)
                    failure = failure or ended.returncode
    return 128 - failure if failure < 0 else failure
