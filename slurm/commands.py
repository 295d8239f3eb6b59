"""Slurm's commands, run in an environment that cannot change their meaning."""

import os
import subprocess
from collections.abc import Mapping

from envscale.errors import UsageError

_PATIENCE_SECONDS = 120
# Inside a job these describe that job, and would leak into a new one. SBATCH_* beat the script,
# and the others filter what their commands print.
_DROPPED = ("SLURM", "SRUN_", "SBATCH_", "SUBMITIT_", "SQUEUE_", "SINFO_", "SACCT_", "SCANCEL_")
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")


class SlurmError(UsageError):
    """A command failed. The message has Slurm's own reason."""


def clean_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in environment.items() if k in _KEPT or not k.startswith(_DROPPED)}


def ask(program: str, *arguments: str, script: str = "") -> str:
    try:
        done = subprocess.run(
            [program, *arguments],
            env=clean_environment(os.environ),
            input=os.fsencode(script),
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
    except FileNotFoundError:
        raise SlurmError(
            f"Slurm's {program} is not on the PATH; use `envscale run` on this machine, or try "
            "Slurm with `python -m envscale.slurm.sandbox -- envscale submit --wait`"
        ) from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{program} gave no answer in {_PATIENCE_SECONDS} s") from None
    if done.returncode != 0:
        raise SlurmError(one_line(done.stderr.decode(errors="replace")) or f"{program} failed")
    return done.stdout.decode(errors="replace")


def one_line(complaint: str) -> str:
    return "; ".join(dict.fromkeys(filter(None, map(str.strip, complaint.splitlines()))))
