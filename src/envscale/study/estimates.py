"""Medians and ratios with intervals. One value is one process, never one timing inside it."""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.95
MIN_REPEATS = 3
MIN_SEQUENTIAL_REPEATS = 4
RESAMPLES = 20_000
# Ranking all pairs is quadratic, and with more repeats than this a mean is normal anyway.
_MOST_RANKED = 200
# Past this many pairs the rank test's normal approximation is as good as counting.
_MAX_EXACT_PAIRS = 2500


class Repeats(NamedTuple):
    """A cell's rates, one for each repeat."""

    values: Sequence[float]
    sets: Sequence[str] = ()  # the set in which each took turns; "" for a whole window
    sequential: bool = False  # whether `precision=` decided how many there are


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

    def times(self, factor: float) -> "Estimate":
        value, low, high = self
        return Estimate(value * factor, low and low * factor, high and high * factor)

    def inverse(self, work: float = 1.0) -> "Estimate":
        """The time for so much work at this rate."""
        value, low, high = self
        return Estimate(work / value, high and work / high, low and work / low)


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
    return _covering(middle, centre, t_quantile(count - 1, level) * math.sqrt(variance))


def signed_median(values: Sequence[float]) -> Estimate:
    """Of values that may be negative, so that a few get Student's t without logarithms."""
    middle = statistics.median(values)
    if _median_rank(len(values), LEVEL):
        return median(values)
    _, low, high = mean(values)
    if low is None or high is None:
        return Estimate(middle)
    return Estimate(middle, min(middle, low), max(middle, high))


def mean(values: Sequence[float], level: float = LEVEL) -> Estimate:
    """With Student's t."""
    return difference(values, None, level)


def difference(
    values: Sequence[float], others: Sequence[float] | None, level: float = LEVEL
) -> Estimate:
    """Of the means of independent samples, with the smaller one's degrees of freedom."""
    sides = [values] if others is None else [values, others]
    value = statistics.mean(values) - statistics.mean(others or [0])
    if (count := min(map(len, sides))) < MIN_REPEATS:
        return Estimate(value)
    error = math.hypot(*(statistics.stdev(side) / math.sqrt(len(side)) for side in sides))
    reach = t_quantile(count - 1, level) * error
    return Estimate(value, value - reach, value + reach)


def interquartile_mean(strata: Sequence[Sequence[float]], resamples: int = RESAMPLES) -> Estimate:
    """The mean of the middle half of all values, as in Agarwal et al. (2021).

    Its percentile bootstrap draws from each stratum as many as that has.
    """

    def middle_mean(values: NDArray[np.float64]) -> Any:
        count = values.shape[-1]
        return np.sort(values)[..., count // 4 : count - count // 4].mean(-1)

    value = float(middle_mean(np.concatenate(strata)))
    if min(map(len, strata)) < MIN_REPEATS:
        return Estimate(value)
    random = np.random.default_rng(0)  # The same results give the same report.
    means = [
        middle_mean(np.hstack([random.choice(each, (1000, len(each))) for each in strata]))
        for _ in range(resamples // 1000)
    ]
    low, high = np.quantile(means, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
    return Estimate(value, min(value, low), max(value, high))


def rate(repeats: Repeats, level: float = LEVEL) -> Estimate:
    """One cell's median."""
    return median(repeats.values, _level_for(level, repeats))


def paired_ratios(top: Repeats, bottom: Repeats) -> list[float]:
    """The ratio within each set that held both cells; none if the repeats should stand apart."""
    below = dict(zip(bottom.sets, bottom.values, strict=False))
    above = dict(zip(top.sets, top.values, strict=False))
    ratios = [value / below[name] for name, value in above.items() if name and name in below]
    enough = min(MIN_REPEATS, len(top.values), len(bottom.values))
    return ratios if len(ratios) >= enough else []


def ratio(top: Repeats, bottom: Repeats, level: float = LEVEL) -> Estimate:
    """How many times faster one cell is than another.

    For cells that took turns it is the geometric mean of the sets' own ratios, with Student's t on
    their logarithms: whatever slowed a whole set cancels. For others it is the ratio of medians.
    """
    level = _level_for(level, top, bottom)
    if not (ratios := paired_ratios(top, bottom)):
        return _ratio_apart(top.values, bottom.values, level)
    if len(ratios) < MIN_REPEATS:
        return Estimate(statistics.geometric_mean(ratios))
    centre, variance = _log_mean(ratios)
    return _covering(
        math.exp(centre), centre, t_quantile(len(ratios) - 1, level) * math.sqrt(variance)
    )


def mean_ratio(pairs: Sequence[tuple[Repeats, Repeats]], level: float = LEVEL) -> Estimate:
    """The geometric mean of several ratios. Its interval is for these pairs, not for others."""
    value = statistics.geometric_mean(ratio(top, bottom).value for top, bottom in pairs)
    if any(len(side.values) < MIN_REPEATS for pair in pairs for side in pair):
        return Estimate(value)
    level = _level_for(level, *itertools.chain(*pairs))
    centres, variances, freedoms = zip(*(_log_ratio(*pair) for pair in pairs), strict=True)
    total = sum(variances)
    unevenness = sum(part**2 / freedom for part, freedom in zip(variances, freedoms, strict=True))
    reach = t_quantile(total**2 / unevenness, level) * math.sqrt(total) if unevenness else 0.0
    return _covering(value, sum(centres) / len(pairs), reach / len(pairs))


def widest_margin(cells: Sequence[Repeats]) -> float:
    """What `precision=` bounds: the widest ratio of any two cells, or a lone cell's own rate."""
    found = [ratio(*pair) for pair in itertools.combinations(cells, 2)] or map(rate, cells)
    return max((math.inf if each.margin is None else each.margin for each in found), default=0.0)


def repeats_needed(margin: float, repeats: int, wanted: float) -> int:
    """About how many repeats would narrow to `wanted` the interval that `repeats` left."""
    noise = math.asinh(margin) * math.sqrt(repeats) / t_quantile(repeats - 1, LEVEL)
    needed = max(repeats, int((t_quantile(1e6, LEVEL) * noise / math.asinh(wanted)) ** 2))
    while t_quantile(needed - 1, LEVEL) * noise / math.sqrt(needed) > math.asinh(wanted):
        needed += 1
    return needed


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
    centre = sum(samples) / len(samples)
    return math.sqrt(sum((sample / centre - 1) ** 2 for sample in samples) / (len(samples) - 1))


def _level_for(level: float, *cells: Repeats) -> float:
    """A study that stops when its intervals look tight tends to stop on a lucky streak.

    Plain 95% intervals then hold the truth as seldom as 91 times in 100. With half the tail and
    MIN_SEQUENTIAL_REPEATS, they hold it at least 95 times, whatever the noise and the target.
    """
    return (1 + level) / 2 if any(cell.sequential for cell in cells) else level


def _ratio_apart(top: Sequence[float], bottom: Sequence[float], level: float) -> Estimate:
    """The interval inverts the Mann-Whitney test, which holds for any distribution, if the samples
    are large enough for it to reach the level. Else it is Student's t on logarithms, with the
    smaller side's degrees of freedom: Welch's would claim too much from three repeats.
    """
    value = statistics.median(top) / statistics.median(bottom)
    if min(len(top), len(bottom)) < MIN_REPEATS:
        return Estimate(value)
    if max(len(top), len(bottom)) <= _MOST_RANKED and (
        k := _pair_rank(len(top), len(bottom), level)
    ):
        pairs = np.sort(np.divide.outer(top, bottom), axis=None)
        return Estimate(value, min(value, float(pairs[k - 1])), max(value, float(pairs[-k])))
    centre, variance, freedom = _log_ratio(Repeats(top), Repeats(bottom))
    return _covering(value, centre, t_quantile(freedom, level) * math.sqrt(variance))


def _log_ratio(top: Repeats, bottom: Repeats) -> tuple[float, float, int]:
    """Its mean, that mean's variance, and the degrees of freedom."""
    if ratios := paired_ratios(top, bottom):
        return *_log_mean(ratios), len(ratios) - 1
    above, below = _log_mean(top.values), _log_mean(bottom.values)
    return above[0] - below[0], above[1] + below[1], min(len(top.values), len(bottom.values)) - 1


def _log_mean(samples: Sequence[float]) -> tuple[float, float]:
    """The mean of the logarithms, and the variance of that mean."""
    logs = [math.log(sample) for sample in samples]
    centre = sum(logs) / len(logs)
    return centre, sum((log - centre) ** 2 for log in logs) / (len(logs) - 1) / len(logs)


def _covering(value: float, log_centre: float, log_reach: float) -> Estimate:
    log_reach = min(log_reach, 100.0)  # As good as unbounded, and exp cannot overflow.
    low, high = math.exp(log_centre - log_reach), math.exp(log_centre + log_reach)
    return Estimate(value, min(value, low), max(value, high))


@functools.lru_cache(maxsize=256)
def t_quantile(freedom: float, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))


@functools.lru_cache(maxsize=256)
def _median_rank(count: int, level: float) -> int:
    """The largest k whose k-th lowest and k-th highest values bound the median; 0 if none do."""
    if count > _MOST_RANKED:
        return int(statistics.NormalDist(count / 2, math.sqrt(count) / 2).inv_cdf((1 - level) / 2))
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
