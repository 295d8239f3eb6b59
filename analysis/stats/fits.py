"""Amdahl's law and the Universal Scalability Law (USL), fitted with their uncertainty.

Both are linear in the time that a unit of work takes on n workers:

    time(n) = serial + parallel / n + crosstalk * (n - 1)

Amdahl's law is the case without crosstalk. Errors are taken as relative. Each worker count is one
point, so a curve that the law describes badly gets wide intervals however often it was repeated.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from envscale.study.estimates import LEVEL, Estimate

Floats = NDArray[np.float64]

AMDAHL_POINTS = 3
USL_POINTS = 4
_DRAWS = 2000


class Fit:
    """From rows of (serial, parallel, crosstalk): the best fit, then draws from its uncertainty."""

    def __init__(self, rows: Floats) -> None:
        self._rows, (serial, parallel, crosstalk) = rows, rows.T
        self.serial_share = _estimate(serial / (serial + parallel))
        self.crosstalk = _estimate(crosstalk / (serial + parallel))  # the USL's kappa
        with np.errstate(divide="ignore"):  # The peak is infinite if the rate may rise for ever.
            self.peak_workers = _estimate(np.maximum(1, np.sqrt(parallel / crosstalk)))

    def rate(self, workers: float) -> Estimate:
        serial, parallel, crosstalk = self._rows.T
        return _estimate(1 / (serial + parallel / workers + crosstalk * (workers - 1)))


def _estimate(values: Floats) -> Estimate:
    best, drawn = float(values[0]), np.sort(values[1:])
    tail = int(len(drawn) * (1 - LEVEL) / 2)
    return Estimate(best, min(best, float(drawn[tail])), max(best, float(drawn[-1 - tail])))


def amdahl(workers: Sequence[int], rates: Sequence[float]) -> Fit | None:
    """None if there are too few worker counts to judge the fit by."""
    return _fit(workers, rates, terms=2) if len(set(workers)) >= AMDAHL_POINTS else None


def usl(workers: Sequence[int], rates: Sequence[float]) -> Fit | None:
    """None if there are too few worker counts to judge the fit by."""
    return _fit(workers, rates, terms=3) if len(set(workers)) >= USL_POINTS else None


def _fit(workers: Sequence[int], rates: Sequence[float], terms: int) -> Fit:
    counts = np.asarray(workers, dtype=float)
    times = 1 / np.asarray(rates, dtype=float)
    basis = np.column_stack([np.ones_like(counts), 1 / counts, counts - 1])[:, :terms]
    expected = times
    for _ in range(3):  # Weights from the measured times alone would favour the lucky points.
        design, target = basis / expected[:, None], times / expected
        best = _solve(design, target[None])
        expected = np.maximum(basis @ best[0], times / 100)
    # Refit to data made from the best fit, with noise as uncertain as so few points leave it.
    fitted = design @ best[0]
    random = np.random.default_rng(0)  # The same results always give the same report.
    variance = np.sum((target - fitted) ** 2) / random.chisquare(len(counts) - terms, (_DRAWS, 1))
    noise = np.sqrt(variance) * random.standard_normal((_DRAWS, len(counts)))
    draws = _solve(design, fitted + noise)
    floor = np.array([0, times.min() * 1e-12, 0])  # A trace of parallel work keeps shares defined.
    return Fit(np.maximum(np.pad(np.vstack([best, draws]), ((0, 0), (0, 3 - terms))), floor))


def _solve(design: Floats, targets: Floats) -> Floats:
    """Least squares with no negative term, for every row of `targets` at once.

    With at most three terms, trying each subset is far quicker than a solver call per row.
    """
    terms = design.shape[1]
    best, lowest = np.zeros((len(targets), terms)), np.sum(targets**2, axis=1)
    for used in itertools.product((0, 1), repeat=terms):
        found = targets @ np.linalg.pinv(design * used).T * used
        residual = np.sum((targets - found @ design.T) ** 2, axis=1)
        better = (found >= 0).all(axis=1) & (residual < lowest)
        best[better], lowest[better] = found[better], residual[better]
    return best
