"""Times as Slurm writes them, and as users give them for a time limit."""

import math
import re

from envscale.errors import UsageError
from envscale.study.units import seconds_with_units

_CLOCK = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})")
_DAY_SECONDS = 86_400


def slurm_seconds(text: str) -> int | None:
    """The six forms of `sbatch --time` in seconds; None for anything else."""
    match = _CLOCK.fullmatch(text.strip())
    if match is None:
        return None
    days, fields = match[1], match[2].split(":")
    units = (3600, 60, 1) if days or len(fields) == 3 else (60, 1)
    clock = sum(int(field) * unit for field, unit in zip(fields, units, strict=False))
    return clock + int(days or 0) * _DAY_SECONDS


def limit_seconds(key: str, text: str) -> float:
    """A time as Slurm reads it, where a bare number is minutes, or with units."""
    seconds = slurm_seconds(text) or seconds_with_units(text)
    if not seconds or seconds > 365 * _DAY_SECONDS:
        raise UsageError(
            f"{key}={text[:80]!r} is not a time limit above zero and up to a year; "
            "write 90 (minutes), 90m, 1h30m, 1:30:00 or 1-00:00:00"
        )
    return seconds


def slurm_minutes(key: str, text: str) -> int:
    """A time limit in whole minutes, rounded up as Slurm does."""
    return math.ceil(limit_seconds(key, text) / 60)
