"""Which nodes are slower than the others with their CPU model.

At each cell, a node's mean log rate is set against the others' median, with Student's t.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from envscale.study.estimates import LEVEL, Estimate, t_quantile

TOLERANCE = 0.05  # sound chips of one model differ by a few percent


def against_the_others(rates: Mapping[str, Sequence[float]], tests: int) -> dict[str, Estimate]:
    """Each of two or more nodes' rate as a share of the others' median.

    The intervals are so wide that `tests` of them hold all together (Bonferroni).
    """
    logs = [np.log(each) for each in rates.values()]
    counts = np.array([len(each) for each in logs])
    means = np.array([each.mean() for each in logs])
    squares = np.array([each.var() for each in logs]) * counts
    freedom = counts.sum() - len(logs)
    # A few repeats tell little of a node's noise, so it is taken to be at least that of all.
    pooled = squares.sum() / max(1, freedom)
    variances = np.maximum(pooled, squares / np.maximum(1, counts - 1)) / counts
    quantile = t_quantile(max(1, freedom), 1 - (1 - LEVEL) / tests)
    of_median = min(1.0, math.pi / 2 / (len(logs) - 1))  # its variance, beside that of one node
    shares = {}
    for at, node in enumerate(rates):
        share = math.exp(means[at] - np.median(np.delete(means, at)))
        variance = variances[at] + of_median * np.delete(variances, at).mean()
        reach = math.exp(min(100.0, quantile * math.sqrt(variance)))
        is_known = counts[at] > 1
        shares[node] = (
            Estimate(share, share / reach, share * reach) if is_known else Estimate(share)
        )
    return shares
