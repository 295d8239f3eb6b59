"""Start bound processes that cannot be left behind, and say how they ended."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import FrameType

from envscale.launcher.run import keeper
from envscale.launcher.run.binding import Binding
from envscale.system.math_threads import MATH_THREAD_VARIABLES

Process = subprocess.Popen[bytes]

# Slurm sends SIGTERM or SIGUSR2 to a job that it wants to end.
INTERRUPTIONS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2, signal.SIGHUP)
# From SIGTERM to SIGKILL, where it is envscale that ends a program. It is Slurm's default too.
KILL_WAIT_SECONDS = 30.0

_STOP_TIMEOUT_SECONDS = 30
_POLL_SECONDS = 0.02


class Interrupted(KeyboardInterrupt):
    """The work was told to end. That says nothing about it, so it is not recorded as a failure."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number

    def __str__(self) -> str:
        return f"interrupted by {signal_name(self.signal_number)}"


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    """Handle these signals for a while, except any that is ignored, as under nohup."""

    def on_signal(number: int, _frame: FrameType | None) -> None:
        handler(number)

    with contextlib.ExitStack() as restore:
        for number in numbers:
            if signal.getsignal(number) != signal.SIG_IGN:
                restore.callback(signal.signal, number, signal.signal(number, on_signal))
        yield


def interruptible() -> contextlib.AbstractContextManager[None]:
    """Inside this, each of INTERRUPTIONS raises Interrupted."""

    def interrupt(number: int) -> None:
        raise Interrupted(number)

    return handling(INTERRUPTIONS, interrupt)


def with_thread_counts(environment: Mapping[str, str], threads: int) -> dict[str, str]:
    """Size the math libraries' pools, where the user has not."""
    # Most of them fall back on OMP_NUM_THREADS, so a count of ours would override the user's.
    outermost = environment.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    count = outermost if outermost.isdigit() else str(threads)
    return {**environment, **{v: count for v in MATH_THREAD_VARIABLES if not environment.get(v)}}


class ProcessSet:
    """Processes that are gone, with all their descendants, once the `with` block is left."""

    def __init__(self) -> None:
        self.processes: list[Process] = []
        self._terminated = False

    def start(
        self,
        command: Sequence[str],
        binding: Binding,
        environment: Mapping[str, str],
        stdin: int | None = None,
        output: int | None = None,
        own_session: bool = True,
    ) -> Process:
        """The process returned is the command's keeper, which leads their process group."""
        own_mask = "" if binding.prefix else ",".join(map(str, binding.placement.cpus))
        kept = [sys.executable, "-I", "-S", keeper.__file__, str(os.getpid()), own_mask]
        process = subprocess.Popen(
            [*kept, *binding.prefix, *command],
            env=environment,
            stdin=stdin,
            stdout=output,
            stderr=output,
            bufsize=0,
            close_fds=output is not None,  # a user's command keeps what its shell opened for it
            start_new_session=own_session,
            process_group=None if own_session else 0,
        )
        self.processes.append(process)
        return process

    def send(self, number: int) -> None:
        """Signal each command: with its children if a terminal would, and otherwise alone."""
        for process in self.processes:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    if number in keeper.RELAY_REQUESTS:
                        os.kill(process.pid, keeper.RELAY_REQUESTS[number])
                    else:
                        os.killpg(process.pid, number)

    def terminate(self, timeout: float = math.inf) -> None:
        """Wait for the commands to end after SIGTERM, which only the first call sends."""
        if not self._terminated:
            self._terminated = True
            self.send(signal.SIGTERM)
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline and any(p.poll() is None for p in self.processes):
            time.sleep(_POLL_SECONDS)

    def __enter__(self) -> "ProcessSet":
        return self

    def __exit__(self, *_: object) -> None:
        # Tell them all before waiting for any: a second Ctrl-C can then leave nothing behind.
        for process in self.processes:
            process.send_signal(keeper.STOP_REQUEST)
            process.send_signal(signal.SIGCONT)
        for process in self.processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_TIMEOUT_SECONDS)
            if process.returncode in (None, -signal.SIGKILL):  # the keeper itself may be the victim
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                pipe.close()


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    if exit_code == -signal.SIGKILL:
        return "was killed by SIGKILL, which usually means that memory ran out"
    return f"was killed by {signal_name(-exit_code)} ({signal.strsignal(-exit_code)})"
