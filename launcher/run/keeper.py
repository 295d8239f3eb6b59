"""Run one command, and see to it that nothing it started outlives it or the launcher.

    python -I -S keeper.py LAUNCHER_PID CPU,CPU,... COMMAND...

A parent-death signal reaches only a child, and a grandchild can leave its process group. So this
small process stands between: it adopts every orphan below it, and ends them all when the command
ends, when the launcher dies, or on STOP_REQUEST. It then exits just as the command did.

SIGTERM reaches each process once. After it they may take as long as they need to save their work,
since whoever sent it also decides when the time is up.
"""

import contextlib
import ctypes
import math
import os
import resource
import signal
import sys
import time

STOP_REQUEST = signal.SIGRTMIN
# The signals that go to the command alone, as its workers may have no handler for them, each with
# the launcher's request for it. One that comes here as itself was sent to every process, as some
# Slurm sites do, so the command has it already.
RELAY_REQUESTS = {
    int(signal.SIGTERM): signal.SIGRTMIN + 1,
    int(signal.SIGUSR1): signal.SIGRTMIN + 2,
    int(signal.SIGUSR2): signal.SIGRTMIN + 3,
}
# Slurm signals a job's processes one by one, so one may hear this much later than another.
SIGNAL_LAG_SECONDS = 0.25
# Names a file for the command's seconds, its CPU seconds and its largest process's peak in bytes.
REPORT_VARIABLE = "ENVSCALE_KEEPER_REPORT"

_REQUESTED = {request: number for number, request in RELAY_REQUESTS.items()}
_AWAITED = {signal.SIGCHLD, signal.SIGCONT, STOP_REQUEST, *RELAY_REQUESTS, *_REQUESTED}
_ENDED_BY_SIGTERM = (-signal.SIGTERM, 128 + signal.SIGTERM)  # the second is a shell's way
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# Time for helpers, such as multiprocessing's resource tracker, to remove shared memory.
_CLEAN_UP_SECONDS = 1.0
_SAME_SIGNAL_SECONDS = 5.0  # a request that follows its signal this closely is an echo of it


def main(launcher: int, cpus: list[int], command: list[str]) -> None:
    inherited_block = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)  # the one signal that wakes a suspended process
    keeper, report = os.getpid(), os.environ.pop(REPORT_VARIABLE, None)
    began = time.monotonic()
    child = os.fork()
    if child == 0:
        _become(command, cpus, keeper, inherited_block)
    descendants = _Descendants(child, launcher)
    exit_code = descendants.wait_for_command()
    seconds = time.monotonic() - began
    descendants.end_the_rest()
    if descendants.may_be_saving:  # a wrapper script dies at once, and its program goes on
        seconds = time.monotonic() - began
    if report:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        with contextlib.suppress(OSError), open(report, "w") as file:  # noqa: PTH123
            print(seconds, used.ru_utime + used.ru_stime, 1024 * used.ru_maxrss, file=file)
    _exit_with(exit_code)


def _become(
    command: list[str], cpus: list[int], keeper: int, blocked: set[int | signal.Signals]
) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != keeper:
        os._exit(1)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    try:
        if cpus:
            os.sched_setaffinity(0, cpus)
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


class _Descendants:
    def __init__(self, command: int, launcher: int) -> None:
        self._command: int | None = command  # until it has ended
        self._launcher = launcher
        self._stop_requested = False
        self.may_be_saving = False
        self._had_sigterm: set[int] = set()
        self._sent_to_all_at: dict[int, float] = {}

    def wait_for_command(self) -> int:
        command = self._command
        assert command is not None
        while not self._must_stop():
            self._handle(signal.sigwait(_AWAITED))
            exit_codes, others_remain = _reap()
            if command in exit_codes:
                self._command = None
                if others_remain and exit_codes[command] in _ENDED_BY_SIGTERM:
                    self._await_if_sent_to_all(signal.SIGTERM)
                return exit_codes[command]
        os.kill(command, signal.SIGKILL)
        self._command = None
        return -signal.SIGKILL

    def end_the_rest(self) -> None:
        """Each one that ends hands its children to this process, so repeat until none is left."""
        kill_at = time.monotonic() + _CLEAN_UP_SECONDS
        known: set[int] = set()
        while _reap()[1]:
            if self.may_be_saving and not self._must_stop():  # its wrapper script has died
                kill_at = time.monotonic() + _CLEAN_UP_SECONDS
            for pid in _children():
                with contextlib.suppress(PermissionError):
                    if time.monotonic() > kill_at:
                        os.kill(pid, signal.SIGKILL)
                    elif pid not in known:
                        known.add(pid)
                        if pid not in self._had_sigterm:
                            os.kill(pid, signal.SIGTERM)
                        os.kill(pid, signal.SIGCONT)  # it may have been stopped between its turns
            if received := signal.sigtimedwait(_AWAITED, 0.25 if self.may_be_saving else 0.05):
                self._handle(received.si_signo)

    def _must_stop(self) -> bool:
        return self._stop_requested or os.getppid() != self._launcher

    def _handle(self, number: int) -> None:
        if number == STOP_REQUEST:
            self._stop_requested = True
        elif number in RELAY_REQUESTS:
            self._note_sent_to_all(number)
        elif number in _REQUESTED:
            self._relay(_REQUESTED[number])

    def _note_sent_to_all(self, number: int) -> None:
        self._sent_to_all_at[number] = time.monotonic()
        if number == signal.SIGTERM:
            self.may_be_saving = True
            self._had_sigterm |= _all_processes()

    def _await_if_sent_to_all(self, number: int) -> bool:
        if time.monotonic() - self._sent_to_all_at.get(number, -math.inf) < _SAME_SIGNAL_SECONDS:
            return True
        if signal.sigtimedwait({number}, SIGNAL_LAG_SECONDS):
            self._note_sent_to_all(number)
            return True
        return False

    def _relay(self, number: int) -> None:
        self.may_be_saving |= number == signal.SIGTERM
        if self._command is not None and not self._await_if_sent_to_all(number):
            os.kill(self._command, number)


def _reap() -> tuple[dict[int, int], bool]:
    """The exit codes of the children that have ended, and whether any is left."""
    exit_codes: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return exit_codes, False
        if pid == 0:
            return exit_codes, True
        exit_codes[pid] = os.waitstatus_to_exitcode(status)


def _all_processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208 (pathlib loads slowly)


def _children() -> set[int]:
    children = set()
    for pid in _all_processes():
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.add(pid)
    return children


def _exit_with(exit_code: int) -> None:
    if exit_code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # keep the command's core file
        if exit_code != -signal.SIGKILL:
            signal.signal(-exit_code, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {-exit_code})
        os.kill(os.getpid(), -exit_code)
    os._exit(exit_code)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *(ctypes.c_ulong(each) for each in (value, 0, 0, 0)))


if __name__ == "__main__":
    main(int(sys.argv[1]), [int(cpu) for cpu in sys.argv[2].split(",") if cpu], sys.argv[3:])
