"""Ratios of cells that took turns, and the rule by which `precision=` stops."""

import math

import numpy as np
import pytest

from envscale.study import estimates
from envscale.study.estimates import Repeats


def in_sets(values, first=0, sequential=False):
    return Repeats(list(values), [f"s{first + n}" for n in range(len(values))], sequential)


def test_noise_that_hits_a_whole_set_cancels():
    host = [1.0, 0.5, 0.9, 0.6]
    top = [2 * speed * own for speed, own in zip(host, [1.01, 1 / 1.01] * 2, strict=True)]
    paired = estimates.ratio(in_sets(top), in_sets(host))
    reach = 3.182446 * math.log(1.01) / math.sqrt(3)
    assert paired == pytest.approx((2, 2 * math.exp(-reach), 2 * math.exp(reach)))
    assert estimates.ratio(Repeats(top), Repeats(host)).margin > 0.5


def test_only_shared_sets_are_paired_whatever_their_order():
    top = Repeats([30, 20, 10, 99, 7], ["c", "b", "a", "x", ""])
    bottom = Repeats([1, 2, 3, 5], ["a", "b", "c", ""])
    assert estimates.paired_ratios(top, bottom) == [10, 10, 10]
    assert estimates.paired_ratios(in_sets([1, 2, 3]), in_sets([1, 2, 3], first=1)) == []
    assert estimates.ratio(in_sets([6]), in_sets([3])) == pytest.approx((2, None, None))


@pytest.mark.parametrize("noise", [0.03, 0.08, 0.12])
def test_stopping_at_a_precision_keeps_the_coverage(noise):
    random, trials, covered = np.random.default_rng(0), 1500, 0
    for _ in range(trials):
        logs = random.normal(0, noise, 200)
        for count in range(estimates.MIN_SEQUENTIAL_REPEATS, 200):
            sides = [in_sets(v, sequential=True) for v in (np.exp(logs[:count]), [1] * count)]
            if estimates.widest_margin(sides) <= 0.07:
                break
        found = estimates.ratio(*sides)
        covered += found.low <= 1 <= found.high
    assert covered / trials >= 0.95 - 2 * math.sqrt(0.95 * 0.05 / trials)


def test_a_mean_of_paired_ratios_covers_as_it_claims():
    random, covered = np.random.default_rng(1), 0
    for _ in range(600):
        hosts = np.exp(random.normal(0, 0.4, (3, 4)))
        pairs = [(in_sets(2 * h * np.exp(random.normal(0, 0.03, 4))), in_sets(h)) for h in hosts]
        found = estimates.mean_ratio(pairs)
        assert found.margin < 0.1
        covered += found.low <= 2 <= found.high
    assert covered / 600 >= 0.93


def test_the_repeats_that_would_do_are_the_fewest_that_reach_the_margin():
    def margin(count):
        return math.sinh(estimates.t_quantile(count - 1, 0.95) * 0.1 / math.sqrt(count))

    needed = estimates.repeats_needed(margin(3), 3, 0.05)
    assert margin(needed) <= 0.05 < margin(needed - 1)
