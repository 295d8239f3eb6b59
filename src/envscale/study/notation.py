"""How a figure is written: three significant digits by default, and its interval in its unit."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from envscale.study.estimates import Estimate

_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
_LISTED = 6
_DIGITS = ContextVar[int | None]("digits", default=None)


@contextlib.contextmanager
def significant(digits: int | None) -> Iterator[None]:
    """Every figure that is written in the block has so many digits."""
    token = _DIGITS.set(digits)
    try:
        yield
    finally:
        _DIGITS.reset(token)


@dataclass(frozen=True)
class Notation:
    """`unit_for` gives the size and sign of the unit that suits a value."""

    unit_for: Callable[[float], tuple[float, str]]
    two_digits_below: float = 0.0

    def __call__(self, value: float) -> str:
        size, sign = self.unit_for(value)
        return self._digits(value / size) + sign * math.isfinite(value)

    def interval(self, estimate: Estimate) -> str:
        """As in 39.0M [35.1, 42.0]. Empty where there is none."""
        if estimate.low is None or estimate.high is None:
            return ""
        size, _ = self.unit_for(estimate.value)
        return f"[{self._digits(estimate.low / size)}, {self._digits(estimate.high / size)}]"

    def whole(self, estimate: Estimate) -> str:
        return f"{self(estimate.value)} {self.interval(estimate)}".rstrip()

    def _digits(self, value: float) -> str:
        if math.isinf(value) or not value:
            return "∞" if value else "0"
        digits = _DIGITS.get() or (2 if abs(value) < self.two_digits_below else 3)
        short = f"{value:.{digits - 1}e}"
        exponent = int(short.partition("e")[2])
        if not -5 < exponent < 6:
            return short
        return f"{float(short):,.{max(0, digits - 1 - exponent)}f}"


def _prefixed(value: float) -> tuple[float, str]:
    size = abs(float(f"{value:.{_DIGITS.get() or 3}g}"))
    return next((prefix for prefix in _PREFIXES if prefix[0] <= size < 1e15), (1.0, ""))


number = Notation(_prefixed)
plain = Notation(lambda _: (1.0, ""))
rough = Notation(lambda _: (1.0, ""), two_digits_below=math.inf)
times = Notation(lambda _: (1.0, "x"), two_digits_below=0.995)
percent = Notation(lambda _: (0.01, "%"), two_digits_below=99.5)


def tick(value: float) -> str:
    """A round value on an axis, without the zeros that a measured one has."""
    size, sign = _prefixed(value)
    return f"{value / size:g}{sign}"


def time_setting(seconds: float) -> str:
    """A time as it is typed in an override."""
    size, unit = (1.0, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "us")
    return f"{seconds / size:g}{unit}" if seconds else "0"


def listed(names: Iterable[object], separator: str = ", ") -> str:
    """The first few distinct names, and how many more there are."""
    distinct = [str(name) for name in dict.fromkeys(names)]
    more = f" and {len(distinct) - _LISTED:,} more" if len(distinct) > _LISTED else ""
    return separator.join(distinct[:_LISTED]) + more
