"""Which GPUs Slurm has granted, in the terms of the launcher, which knows no scheduler."""

import os


def declare_grant() -> None:
    """Call it before the machine is read. `launcher.topology.gpus` describes the variable."""
    os.environ.pop("ENVSCALE_JOB_GPUS", None)  # it may be that of the job that sent this one
    if "SLURM_JOB_ID" in os.environ:
        of_job = os.environ.get("SLURM_JOB_GPUS", "")
        os.environ["ENVSCALE_JOB_GPUS"] = os.environ.get("SLURM_STEP_GPUS", of_job)
