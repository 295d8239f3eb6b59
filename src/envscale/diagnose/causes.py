"""Which causes matter, and the wording that all rules share."""

from collections.abc import Iterable

from envscale.study.sample import Cause

MIN_LOSS = 0.15
# Every loop spends some time on handing over and on learning, so those must be larger to count.
MIN_USUAL_LOSS = 1 / 3


def ranked(causes: Iterable[Cause | None]) -> list[Cause]:
    """Those that matter, largest first."""
    large = (cause for cause in causes if cause is not None and cause.loss >= MIN_LOSS)
    return sorted(large, key=lambda cause: -cause.loss)


def time_text(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{_three_digits(seconds / size)} {unit}"
    return f"{_three_digits(seconds * 1e6)} us"


def size_text(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{_three_digits(count / size)} {unit}"
    return f"{count:.0f} B"


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{round(number, 2):.3g}"
