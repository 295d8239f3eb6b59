"""Medians and ratios with intervals. One value is one process, never one timing inside it."""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LEVEL = 0.95
MIN_REPEATS = 3
# Past this many pairs the rank test's normal approximation is as good as counting.
_MAX_EXACT_PAIRS = 2500


class Estimate(NamedTuple):
    """A value, and its interval where there were enough repeats to give one."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def margin(self) -> float | None:
        """Half the interval's width, as a share of the value."""
        if self.low is None or self.high is None:
            return None
        return (self.high - self.low) / 2 / self.value


def median(samples: Sequence[float], level: float = LEVEL) -> Estimate:
    """Order statistics bound the median if there are enough; else Student's t on logarithms."""
    ordered = sorted(samples)
    count = len(ordered)
    middle = statistics.median(ordered)
    if count < MIN_REPEATS:
        return Estimate(middle)
    if rank := _median_rank(count, level):
        return Estimate(middle, ordered[rank - 1], ordered[-rank])
    centre, variance = _log_mean(ordered)
    return _covering(middle, centre, _t_quantile(count - 1, level) * math.sqrt(variance))


def ratio(top: Sequence[float], bottom: Sequence[float], level: float = LEVEL) -> Estimate:
    """The ratio of two medians.

    The interval inverts the Mann-Whitney test, which holds for any distribution, if the samples
    are large enough for it to reach the level. Else it is Student's t on logarithms, with the
    smaller side's degrees of freedom: Welch's would claim too much from three repeats.
    """
    value = statistics.median(top) / statistics.median(bottom)
    fewest = min(len(top), len(bottom))
    if fewest < MIN_REPEATS:
        return Estimate(value)
    if rank := _pair_rank(len(top), len(bottom), level):
        pairs = np.sort(np.divide.outer(top, bottom), axis=None)
        return Estimate(value, min(value, float(pairs[rank - 1])), max(value, float(pairs[-rank])))
    (top_mean, top_variance), (bottom_mean, bottom_variance) = _log_mean(top), _log_mean(bottom)
    reach = _t_quantile(fewest - 1, level) * math.sqrt(top_variance + bottom_variance)
    return _covering(value, top_mean - bottom_mean, reach)


def mean_ratio(
    pairs: Sequence[tuple[Sequence[float], Sequence[float]]], level: float = LEVEL
) -> Estimate:
    """The geometric mean of several ratios. Its interval is for these pairs, not for others."""
    value = statistics.geometric_mean(ratio(top, bottom).value for top, bottom in pairs)
    if any(len(side) < MIN_REPEATS for pair in pairs for side in pair):
        return Estimate(value)
    centre, variances, freedoms = 0.0, [], []
    for top, bottom in pairs:
        (top_mean, top_variance), (bottom_mean, bottom_variance) = _log_mean(top), _log_mean(bottom)
        centre += top_mean - bottom_mean
        variances.append(top_variance + bottom_variance)
        freedoms.append(min(len(top), len(bottom)) - 1)
    total = sum(variances)
    unevenness = sum(part**2 / freedom for part, freedom in zip(variances, freedoms, strict=True))
    reach = _t_quantile(total**2 / unevenness, level) * math.sqrt(total) if unevenness else 0.0
    return _covering(value, centre / len(pairs), reach / len(pairs))


def verdict(change: Estimate, tolerance: float = 0.0) -> str:
    """Faster or slower only if the whole interval lies beyond the tolerance."""
    if change.low is not None and change.low > 1 + tolerance:
        return "faster"
    if change.high is not None and change.high < 1 - tolerance:
        return "slower"
    return "cannot tell"


def spread(samples: Sequence[float]) -> float:
    """The standard deviation as a share of the mean; 0 for a single value."""
    if len(samples) < 2:
        return 0.0
    mean = sum(samples) / len(samples)
    return math.sqrt(sum((sample / mean - 1) ** 2 for sample in samples) / (len(samples) - 1))


def _log_mean(samples: Sequence[float]) -> tuple[float, float]:
    """The mean of the logarithms, and the variance of that mean."""
    logs = [math.log(sample) for sample in samples]
    mean = sum(logs) / len(logs)
    return mean, sum((log - mean) ** 2 for log in logs) / (len(logs) - 1) / len(logs)


def _covering(value: float, log_centre: float, log_reach: float) -> Estimate:
    log_reach = min(log_reach, 100.0)  # As good as unbounded, and exp cannot overflow.
    low, high = math.exp(log_centre - log_reach), math.exp(log_centre + log_reach)
    return Estimate(value, min(value, low), max(value, high))


@functools.lru_cache(maxsize=256)
def _t_quantile(freedom: float, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))


@functools.lru_cache(maxsize=256)
def _median_rank(count: int, level: float) -> int:
    """The largest k whose k-th lowest and k-th highest values bound the median; 0 if none do."""
    outcomes, ways, below, rank = 2**count, 1, 1, 0
    while below / outcomes <= (1 - level) / 2:
        rank += 1
        ways = ways * (count - rank + 1) // rank
        below += ways
    return rank


@functools.lru_cache(maxsize=256)
def _pair_rank(first: int, second: int, level: float) -> int:
    """The same among the ratios of all pairs, from the distribution of Mann and Whitney's U."""
    tail, pairs = (1 - level) / 2, first * second
    if pairs > _MAX_EXACT_PAIRS:
        deviation = math.sqrt(pairs * (first + second + 1) / 12)
        return max(0, int(statistics.NormalDist(pairs / 2, deviation).inv_cdf(tail)))
    # The counts of U are the coefficients of a Gaussian binomial, built a factor at a time.
    ways = [1] + [0] * pairs
    for factor in range(1, first + 1):
        for u in range(pairs, second + factor - 1, -1):
            ways[u] -= ways[u - second - factor]
        for u in range(factor, pairs + 1):
            ways[u] += ways[u - factor]
    allowed = tail * math.comb(first + second, first)
    return sum(1 for below in itertools.accumulate(ways) if below <= allowed)
