"""Start bound processes that cannot be left behind, and say how they ended."""

import contextlib
import math
import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import FrameType

from envscale.launcher.run import keeper
from envscale.launcher.run.binding import UNBOUND, Binding

Process = subprocess.Popen[bytes]

# Slurm sends SIGTERM or SIGUSR2 to a job that it wants to end.
INTERRUPTIONS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2, signal.SIGHUP)
GRACE_SECONDS = 120.0  # from SIGTERM to SIGKILL by default, where envscale ends a program

_STOP_TIMEOUT_SECONDS = 30


class Interrupted(KeyboardInterrupt):
    """The work was told to end. That says nothing about it, so it is not recorded as a failure."""

    def __init__(self, signal_number: int, kill_wait: float = math.inf) -> None:
        """A program has `kill_wait` seconds to save; by default, the signal's sender decides."""
        super().__init__(signal_number)
        self.signal_number, self.kill_wait = signal_number, kill_wait

    def __str__(self) -> str:
        return f"interrupted by {signal_name(self.signal_number)}"


class OutOfTimeError(Interrupted):
    """The work must stop now if the job is to be requeued before its time limit."""

    def __init__(self, kill_wait: float = math.inf) -> None:
        super().__init__(signal.SIGUSR2, kill_wait)  # as if the scheduler had warned of it

    def __str__(self) -> str:
        return "the job's time limit was near"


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


@contextlib.contextmanager
def interruptible(kill_wait_after: Callable[[int], float] = lambda _: math.inf) -> Iterator[None]:
    """The first of INTERRUPTIONS raises Interrupted, and after that only Ctrl-C does.

    Schedulers and terminals send their signals more than once, which must not cut saving short.
    """
    received = []

    def interrupt(number: int) -> None:
        received.append(number)
        is_first = len(received) == 1 and not _is_saving_for_the_time_limit()
        if is_first or number == signal.SIGINT:
            raise Interrupted(number, kill_wait_after(number))

    def send_again(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised within a finalizer."""
        if isinstance(dropped.exc_value, Interrupted):
            received.clear()
            arguments = threading.get_ident(), dropped.exc_value.signal_number
            timer = threading.Timer(0.1, signal.pthread_kill, arguments)
            restore.callback(timer.cancel)
            timer.start()
        else:
            earlier(dropped)

    with handling(INTERRUPTIONS, interrupt), contextlib.ExitStack() as restore:
        earlier, sys.unraisablehook = sys.unraisablehook, send_again
        restore.callback(setattr, sys, "unraisablehook", earlier)
        yield


def _is_saving_for_the_time_limit() -> bool:
    """The signal may come while another exception is handled within that one."""
    error = sys.exception()
    while error is not None and not isinstance(error, OutOfTimeError):
        error = error.__context__
    return error is not None


class ProcessSet:
    """Processes that are gone, with all their descendants, once the `with` block is left."""

    def __init__(self) -> None:
        self._keepers: list[Process] = []
        self._terminated = False

    def start(
        self,
        command: Sequence[str],
        binding: Binding = UNBOUND,
        environment: Mapping[str, str] = os.environ,
        stdin: int | None = None,
        output: int | None = None,
        own_session: bool = True,
        errors: int | None = None,
    ) -> Process:
        """The process returned is the command's keeper, which leads their process group."""
        own_mask = "" if binding.prefix else ",".join(map(str, binding.placement.cpus))
        kept = [sys.executable, "-I", "-S", keeper.__file__, str(os.getpid()), own_mask]
        process = subprocess.Popen(
            [*kept, *binding.prefix, *command],
            env=environment,
            stdin=stdin,
            stdout=output,
            stderr=output if errors is None else errors,
            bufsize=0,
            close_fds=output is not None,  # a user's command keeps what its shell opened for it
            start_new_session=own_session,
            process_group=None if own_session else 0,
        )
        self._keepers.append(process)
        return process

    def send(self, number: int) -> None:
        """Signal each command: with its children if a terminal would, and otherwise alone."""
        for process in self._keepers:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    if number in keeper.RELAY_REQUESTS:
                        os.kill(process.pid, keeper.RELAY_REQUESTS[number])
                    else:
                        os.killpg(process.pid, number)

    def terminate(self) -> bool:
        """Whether the commands have ended after SIGTERM, which only the first call sends."""
        if not self._terminated:
            self._terminated = True
            self.send(signal.SIGTERM)
        return all(process.poll() is not None for process in self._keepers)

    def __enter__(self) -> "ProcessSet":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        # Tell them all before waiting for any: a second Ctrl-C can then leave nothing behind.
        for process in self._keepers:
            process.send_signal(keeper.STOP_REQUEST)
            process.send_signal(signal.SIGCONT)
        for process in self._keepers:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_TIMEOUT_SECONDS)
            if process.returncode in (None, -signal.SIGKILL):  # the keeper itself may be the victim
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()
        self._keepers.clear()  # their ids may soon be another's


def allow_most_files() -> None:
    """Raise the limit on open files, for this process and for those that it starts."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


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
