"""The command's own process: it counts the ranks, has them started, and says how they ended.

    envscale train -> mpiexec, or srun on several nodes -> a watcher for each rank -> the rank

A watcher that has an ending to report writes it to standard error, and the first one ends the run.
Closing their standard input asks them to save and stop. With one rank, this process is its watcher.
"""

import contextlib
import importlib.util
import os
import shutil
import signal
import site
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence

from envscale.errors import UsageError
from envscale.launcher.placement import PlacementRequest, capacity, place_each
from envscale.launcher.run.processes import INTERRUPTIONS, ProcessSet, describe_exit, handling
from envscale.launcher.topology import detect
from envscale.launcher.wording import say
from envscale.slurm.allocation import position_under_srun
from envscale.slurm.commands import clean_environment
from envscale.slurm.step import granted_nodes, srun_words
from envscale.system.cpus import allowed_cpus
from envscale.system.proc import process_tree
from envscale.system.text import counted
from envscale.train import watcher
from envscale.train.config import Config, compose
from envscale.train.rank import Ending, Run

_INSTALL = "pip install 'envscale[train]'"
SHARED_MEMORY_ONLY = {"UCX_TLS": "self,sm", "OMPI_MCA_btl": "^tcp"}  # so that no rank listens
_CLEAN_UP_SECONDS = 3  # in which mpiexec may end the other ranks, and remove its files
_ASK_VENDOR = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(MPI.get_vendor()[0])
"""


def launch(env: str, overrides: Sequence[str]) -> int:
    """Train, and return the exit status."""
    node, nodes = _own_node()
    if node > 0:
        return 0  # the first node starts the ranks of all
    config = compose(env, overrides)
    workers = _workers_per_node(config, nodes)
    for module in ("torch", "tensorboard", *(["mpi4py"] if workers * nodes > 1 else [])):
        if importlib.util.find_spec(module) is None:
            raise UsageError(f"training needs {module}: {_INSTALL}")
    terminal = os.ttyname(2) if os.isatty(2) else ""
    run = Run(env, overrides, workers, nodes, allowed_cpus(), config.timeout, terminal)
    received: list[int] = []

    def on_signal(number: int) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt  # without waiting for the checkpoint
        received.append(number)

    with handling(INTERRUPTIONS, on_signal), handling([signal.SIGTSTP], _suspend):
        if run.size == 1:
            ending = watcher.watch(run, 0, "the rank", lambda: bool(received))
        else:
            ending = _run_ranks(run, lambda: bool(received))
    if received and ending.status == 128 + signal.SIGTERM:
        return 128 + received[0]
    if ending.cause:
        say(f"envscale: {ending.cause}")
    return ending.status


def _own_node() -> tuple[int, int]:
    """Which node this is, and of how many. A study or srun starts the command once on each."""
    if "ENVSCALE_NUM_RANKS" in os.environ:
        copy, copies = (int(os.environ[f"ENVSCALE_{name}"]) for name in ("RANK", "NUM_RANKS"))
        nodes = granted_nodes() if copies > 1 else 1
    else:
        copy, copies = watcher.position_under_mpiexec() or position_under_srun()
        nodes = granted_nodes()
    if copies not in (1, nodes):
        raise UsageError(
            f"train was started {copies} times on {counted(nodes, 'node')}, and it starts its own "
            "ranks; start it once, or once on each node, and give workers="
        )
    return copy, nodes


def _workers_per_node(config: Config, nodes: int) -> int:
    topology, workers = detect(), config.workers
    if workers is None and "ENVSCALE_CPUS" in os.environ:
        workers = capacity(topology, PlacementRequest())  # a cell is confined to its workers
    if workers is None:
        cores = capacity(topology, PlacementRequest(smt="off"))
        workers = max(1, min(cores, config.most_workers() // nodes))
        if workers < cores:
            say(
                f"envscale: using {workers} of {cores} cores, since a smaller share of the work "
                "would not pay; raise num_envs to use more, or give workers="
            )
    place_each(topology, PlacementRequest(), workers)  # refuses more than there are CPUs
    if workers * nodes > config.num_envs:
        raise UsageError(
            f"{workers * nodes} workers need an env each, and num_envs is {config.num_envs}; "
            "raise num_envs, or lower workers"
        )
    return workers


def _run_ranks(run: Run, must_stop: Callable[[], bool]) -> Ending:
    environment = {k: v for k, v in clean_environment(os.environ).items() if k[:3] != "PMI"}
    environment |= {"UCX_HANDLE_ERRORS": "none"}  # its backtrace would bury the cause
    if run.nodes > 1:
        words = srun_words(run.workers, _mpi_vendor() == "MPICH")
    else:
        words = mpiexec_words(run.workers)
        environment |= SHARED_MEMORY_ONLY
    command = [*words, sys.executable, "-P", "-m", watcher.__name__, run.to_json()]
    with ProcessSet() as processes:
        # Some sites signal every process of a job, and mpiexec would kill ranks that are saving.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        process = processes.start(
            command, environment=environment, stdin=subprocess.PIPE, errors=subprocess.PIPE
        )
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        assert process.stdin and process.stderr
        with process.stderr as errors:
            while True:
                if must_stop():
                    process.stdin.close()
                if not watcher.is_readable(errors.fileno()):
                    continue
                if not (line := errors.readline().decode(errors="replace")):
                    break
                if ending := Ending.found_in(line):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(_CLEAN_UP_SECONDS)
                    return ending
                print(line, end="", file=sys.stderr, flush=True)
        status = process.wait()
    return Ending(1, f"{words[0]} {describe_exit(status)}") if status else Ending(0)


def _mpi_vendor() -> str:
    """Asked of another process, since the library takes over some signals when it is loaded."""
    done = subprocess.run([sys.executable, "-P", "-c", _ASK_VENDOR], capture_output=True, text=True)
    if done.returncode != 0:
        raise UsageError(f"mpi4py cannot load an MPI library: {_INSTALL}, or load your site's")
    return done.stdout.strip()


def mpiexec_words(ranks: int) -> list[str]:
    """MPICH's mpiexec listens on every interface, and its gforker on none."""
    vendor = _mpi_vendor()
    from_pip = os.pathsep.join([sysconfig.get_path("scripts"), f"{site.getuserbase()}/bin"])
    gforker = shutil.which("mpiexec.gforker", path=from_pip) if vendor == "MPICH" else None
    if not (found := gforker or shutil.which("mpiexec")):
        raise UsageError(f"mpiexec is not on the PATH: {_INSTALL}, or load your site's MPI")
    # Open MPI counts cores, and would refuse a rank on a core's second thread.
    return [found, *(["--oversubscribe"] if vendor == "Open MPI" else []), "-n", str(ranks)]


def _suspend(_: int) -> None:
    """Ctrl-Z. The terminal reaches only this process."""
    own, *below = process_tree()
    for number, pids in ((signal.SIGSTOP, [*below, own]), (signal.SIGCONT, below)):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
