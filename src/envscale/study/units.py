"""Times as people write them."""

import re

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


def seconds_with_units(text: str) -> float | None:
    """`90m`, `1h30m` or `2 s` in seconds; None for anything else."""
    text = text.strip().lower()[:100]
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _SPELLINGS for _, unit in parts):
        return None
    return round(sum(float(n) * _SECONDS_IN[_SPELLINGS[unit]] for n, unit in parts), 12)
