"""MPI may listen on every interface, so tests run it in a network that has only loopback."""

import contextlib
import functools
import os
import subprocess
import sys
from pathlib import Path

import psutil
from requirements import missing, need_module, need_program

# Slurm's name look-ups fail unless there is an address other than 127.0.0.1.
_SET_UP = '"$0" link set lo up && "$0" address add 127.0.0.2/8 dev lo && exec "$@"'


@functools.cache
def loopback_only():
    """The words to put before a command. It keeps the process id of the first."""
    need_module("mpi4py")
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    words = (need_program("unshare"), *as_user, "--net", "sh", "-c", _SET_UP, need_program("ip"))
    trial = subprocess.run([*words, "true"], capture_output=True, text=True)
    if trial.returncode:
        missing(f"a network namespace is not allowed ({trial.stderr.strip()})")
    return words


def run_ranks(count, *arguments, timeout=120):
    """What `python ARGUMENT...` prints on so many ranks, which are not bound and may share CPUs."""
    prefix = loopback_only()
    mpiexec = Path(sys.executable).with_name("mpiexec.gforker")
    # Without heavy yield, a rank that waits keeps the CPU from the one that it waits for.
    settings = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "OMP_NUM_THREADS": "1"}
    settings["MPIEXEC_TIMEOUT"] = str(timeout)
    done = subprocess.run(
        [*prefix, mpiexec, "-n", str(count), sys.executable, *map(str, arguments)],
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ranks_below(processes):
    """Those of them that are the ranks of `envscale train`, in order."""
    ranks = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.cmdline()[1:4] == ["-P", "-m", "envscale.train.rank"]:
                ranks.append(process)
    return sorted(ranks, key=lambda each: int(each.environ().get("PMI_RANK", 0)))
