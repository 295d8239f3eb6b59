"""A job step of MPI ranks, started from inside the job or from another step of it."""

import os

from envscale.errors import UsageError


def granted_nodes() -> int:
    """Of the step that this process is in, or else of its job; 1 outside a job."""
    if "SLURM_JOB_ID" in os.environ and "SLURMD_NODENAME" not in os.environ:
        raise UsageError(
            f"this shell is not on a node of job {os.environ['SLURM_JOB_ID']}; "
            "put `srun --ntasks-per-node=1` before the command"
        )
    of_job = os.environ.get("SLURM_JOB_NUM_NODES", "1")
    return int(os.environ.get("SLURM_STEP_NUM_NODES", of_job))


def srun_words(ranks_per_node: int, is_mpich: bool) -> list[str]:
    """Run them in a `clean_environment`. Each task gets all the job's CPUs on its node."""
    nodes = granted_nodes()
    names = os.environ.get("SLURM_STEP_NODELIST", os.environ["SLURM_JOB_NODELIST"])
    # MPICH speaks PMI-2, which every Slurm has. Any other MPI is the site's, as its default is.
    interface = os.environ.get("SLURM_MPI_TYPE", "pmi2" if is_mpich else "")
    return [
        "srun",
        f"--jobid={os.environ['SLURM_JOB_ID']}",
        f"--nodelist={names}",
        f"--nodes={nodes}",
        f"--ntasks={nodes * ranks_per_node}",
        f"--ntasks-per-node={ranks_per_node}",
        "--distribution=block",
        "--overlap",
        "--whole",
        "--cpu-bind=none",
        "--kill-on-bad-exit=1",
        "--input=0",
        "--quiet",
        *([f"--mpi={interface}"] if interface else []),
    ]


def own_task() -> tuple[int, int, str]:
    """Its number in the step, its number on its node, and that node's name."""
    number, on_node = (int(os.environ[f"SLURM_{name}"]) for name in ("PROCID", "LOCALID"))
    return number, on_node, os.environ["SLURMD_NODENAME"]
