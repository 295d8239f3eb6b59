import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from envscale.study import estimates

# Each has its median at 100.
SHAPES = {
    "normal": lambda random, size: random.normal(100, 5, size),
    "uniform": lambda random, size: random.uniform(90, 110, size),
    "skewed": lambda random, size: 100 * 2 ** (-0.2) / random.uniform(size=size) ** 0.2,
    "two speeds": lambda random, size: random.choice([80, 120], size) + random.normal(0, 1, size),
}


def ratio(top, bottom):
    return estimates.ratio(estimates.Repeats(top), estimates.Repeats(bottom))


def mean_ratio(pairs):
    return estimates.mean_ratio([tuple(map(estimates.Repeats, pair)) for pair in pairs])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sizes", [(3, 3), (3, 4), (3, 10), (5, 5), (20, 20), (55, 55)])
def test_one_distribution_gets_a_verdict_no_more_often_than_the_level(shape, sizes):
    random, trials = np.random.default_rng(1), 1500
    a, b = (SHAPES[shape](random, (trials, size)).tolist() for size in sizes)
    verdicts = [estimates.verdict(ratio(*pair)) for pair in zip(a, b, strict=True)]
    false = trials - verdicts.count("cannot tell")
    assert stats.binomtest(false, trials, 0.05, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize("repeats", [3, 5, 10])
def test_a_real_change_is_found_and_its_interval_covers_it(repeats):
    a, b = np.random.default_rng(2).normal(100, 2, (2, 500, repeats))
    found = [ratio(list(top * 0.8), list(low)) for top, low in zip(a, b, strict=True)]
    assert np.mean([estimates.verdict(each) == "slower" for each in found]) > 0.98
    assert np.mean([each.low <= 0.8 <= each.high for each in found]) >= 0.935


@pytest.mark.parametrize("repeats", [3, 5, 6, 25])
def test_the_interval_covers_the_median(repeats):
    samples = np.random.default_rng(3).lognormal(math.log(100), 0.1, (2000, repeats))
    found = [estimates.median(list(row)) for row in samples]
    assert 0.935 <= np.mean([each.low <= 100 <= each.high for each in found]) <= 0.98


@pytest.mark.parametrize("sizes", [(4, 4), (3, 7), (9, 6), (20, 25)])
def test_the_rank_interval_ends_where_mann_and_whitney_reject(sizes):
    random = np.random.default_rng(4)
    top, bottom = (random.normal(100, 5, size) for size in sizes)
    low = ratio(list(top), list(bottom)).low
    outside, inside = (
        stats.mannwhitneyu(top / (low * nudge), bottom, method="exact").pvalue
        for nudge in (1 - 1e-9, 1 + 1e-9)
    )
    assert outside <= 0.05 < inside


@pytest.mark.parametrize("few", [[1000], [1000, 1001]])
def test_too_few_repeats_cannot_tell_however_large_the_change(few):
    assert estimates.median(few).low is None
    assert estimates.verdict(ratio(few, [1, 1.1, 1.2, 1.3])) == "cannot tell"


def test_equal_constants_cannot_tell():
    assert estimates.verdict(ratio([7.1] * 3, [7.1] * 3)) == "cannot tell"
    assert estimates.verdict(mean_ratio([([7.1] * 3, [7.1] * 3)] * 2)) == "cannot tell"


def test_the_geometric_mean_is_covered():
    random, truths = np.random.default_rng(5), np.array([1, 2, 4, 32])
    covered = 0
    for _ in range(300):
        tops, bottoms = random.lognormal(0, 0.05, (2, 4, 3))
        pairs = list(zip((tops * truths[:, None]).tolist(), bottoms.tolist(), strict=True))
        mean = mean_ratio(pairs)
        assert mean.high / mean.low < 1.5
        covered += mean.low <= 4 <= mean.high
    assert covered >= 0.94 * 300


RLIABLE = json.loads((Path(__file__).parent / "data/rliable.json").read_text())["cases"]


@pytest.mark.parametrize("case", RLIABLE)
def test_the_iqm_and_its_interval_are_rliables(case):
    """Two bootstraps draw differently, so their bounds agree only to a share of the width."""
    value, low, high = RLIABLE[case]["iqm"]
    ours = estimates.interquartile_mean(RLIABLE[case]["envs"])
    assert ours.value == pytest.approx(value, rel=1e-12)
    assert ours[1:] == pytest.approx((low, high), abs=0.02 * (high - low))


def test_a_mean_has_students_interval():
    values = [3, -1, 4, 1.5, -9]
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert estimates.mean(values) == pytest.approx((-0.3, *expected))
