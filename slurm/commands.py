"""Slurm's commands, run in an environment that cannot change their meaning."""

import os
import re
import subprocess
from collections.abc import Mapping

from envscale.errors import UsageError

_PATIENCE_SECONDS = 120
# Inside a job these describe that job, and would leak into a new one. SBATCH_* beat the script,
# and the others filter what their commands print.
_DROPPED = ("SLURM", "SRUN_", "SBATCH_", "SUBMITIT_", "SQUEUE_", "SINFO_", "SACCT_", "SCANCEL_")
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_SACK_SOCKET")


class SlurmError(UsageError):
    """A command failed. The message has Slurm's own reason."""


def clean_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in environment.items() if k in _KEPT or not k.startswith(_DROPPED)}


def ask(program: str, *arguments: str, script: str = "", cluster: str | None = None) -> str:
    try:
        done = subprocess.run(
            [program, *([f"--clusters={cluster}"] if cluster else []), *arguments],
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


def rows_of(answer: str, columns: int) -> list[list[str]]:
    """A table with | between its columns, less the line with which --clusters may head it."""
    lines = (line for line in answer.splitlines() if "|" in line)
    return [(line + "|" * columns).split("|")[:columns] for line in lines]


def cluster_settings(cluster: str | None) -> dict[str, str]:
    answer = ask("scontrol", "show", "config", cluster=cluster)
    return dict(re.findall(r"^(\w+) *= *(.*)", answer, re.MULTILINE))


def place_name(cluster: str | None, partition: str) -> str:
    """The label of the results that are measured there."""
    return f"{cluster}:{partition}" if cluster else partition


def one_line(complaint: str) -> str:
    return "; ".join(dict.fromkeys(filter(None, map(str.strip, complaint.splitlines()))))
