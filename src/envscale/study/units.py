"""Times as people write them."""

import math
import re
from typing import NewType

from envscale.errors import UsageError

Seconds = NewType("Seconds", float)  # in a schema: a number, or a time with its unit
Share = NewType("Share", float)  # 0.05 or 5%

_SECONDS_IN = {"d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6}
_SPELLINGS = {
    **dict.fromkeys(["d", "day", "days"], "d"),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], "h"),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], "m"),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], "s"),
    **dict.fromkeys(["us", "\u00b5s", "\u03bcs"], "us"),
    "ms": "ms",
}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([a-z\u00b5\u03bc]+) ?")
_CLOCK = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})")
_MAX_MINUTES = 365 * 24 * 60


def seconds_with_units(text: str) -> float | None:
    """`90m`, `1h30m` or `2 s` in seconds; None for anything else."""
    text = text.strip().lower()[:100]
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _SPELLINGS for _, unit in parts):
        return None
    return round(sum(float(n) * _SECONDS_IN[_SPELLINGS[unit]] for n, unit in parts), 12)


def slurm_seconds(text: str) -> int | None:
    """The six forms of `sbatch --time` in seconds; None for anything else."""
    match = _CLOCK.fullmatch(text.strip())
    if match is None:
        return None
    days, fields = match[1], match[2].split(":")
    units = "hms" if days or len(fields) == 3 else "ms"
    clock = sum(int(field) * _SECONDS_IN[unit] for field, unit in zip(fields, units, strict=False))
    return int(clock + int(days or 0) * _SECONDS_IN["d"])


def limit_seconds(key: str, text: str) -> float:
    """A time as Slurm reads it, where a bare number is minutes, or with units."""
    seconds = slurm_seconds(text) or seconds_with_units(text)
    if not seconds or seconds > 60 * _MAX_MINUTES:
        raise UsageError(
            f"{key}={text[:80]!r} is not a time limit above zero and up to a year; "
            "write 90 (minutes), 90m, 1h30m, 1:30:00 or 1-00:00:00"
        )
    return seconds


def slurm_minutes(key: str, text: str) -> int:
    """A time limit in whole minutes, rounded up as Slurm does."""
    return math.ceil(limit_seconds(key, text) / 60)
