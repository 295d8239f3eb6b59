"""Run one command, and see to it that nothing it started outlives it or the launcher.

    python -I -S keeper.py LAUNCHER_PID CPU,CPU,... COMMAND...

A parent-death signal reaches only a child, and a grandchild can leave its process group. So this
small process stands between: it adopts every orphan below it, and ends them all when the command
ends, when the launcher dies, or on STOP_REQUEST. It then exits just as the command did.
"""

import contextlib
import ctypes
import os
import resource
import signal
import sys
import time

STOP_REQUEST = signal.SIGRTMIN
# Passed on to the command alone: its workers may have no handler for them.
RELAYED = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# Names a file for the command's seconds, its CPU seconds and its largest process's peak in bytes.
REPORT_VARIABLE = "ENVSCALE_KEEPER_REPORT"

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# Time for helpers, such as multiprocessing's resource tracker, to remove shared memory.
_GRACE_SECONDS = 1.0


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
    exit_code = _wait_for(child, launcher)
    seconds = time.monotonic() - began
    _end_descendants()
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


def _wait_for(child: int, launcher: int) -> int:
    while os.getppid() == launcher:
        number = signal.sigwait({signal.SIGCHLD, signal.SIGCONT, STOP_REQUEST, *RELAYED})
        if number == STOP_REQUEST:
            break
        if number in RELAYED:
            os.kill(child, number)
        exit_codes, _ = _reap()
        if child in exit_codes:
            return exit_codes[child]
    os.kill(child, signal.SIGKILL)
    return -signal.SIGKILL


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


def _end_descendants() -> None:
    """Each one that ends hands its own children to this process, so repeat until none is left."""
    deadline = time.monotonic() + _GRACE_SECONDS
    asked: set[int] = set()
    while _reap()[1]:
        patient = time.monotonic() < deadline
        for pid in _children() - (asked if patient else set()):
            asked.add(pid)
            with contextlib.suppress(PermissionError):
                os.kill(pid, signal.SIGTERM if patient else signal.SIGKILL)
                os.kill(pid, signal.SIGCONT)  # it may have been stopped between its turns
        signal.sigtimedwait({signal.SIGCHLD}, 0.05)


def _children() -> set[int]:
    children = set()
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (pathlib loads slowly)
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.add(int(name))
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
