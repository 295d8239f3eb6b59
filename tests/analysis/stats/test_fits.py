import math

import numpy as np
import pytest
from made_up_results import around, result, study

from envscale.analysis.stats import fits

WORKERS = np.array([1, 2, 4, 8, 16, 32, 64, 128])


def law(workers, serial, crosstalk=0.0):
    return 1000 * workers / (1 + serial * (workers - 1) + crosstalk * workers * (workers - 1))


def test_a_users_run_times_give_a_serial_share_near_60_percent(tmp_path, envscale):
    path = tmp_path / "ppo.csv"
    path.write_text("workers,seconds\n1,340\n2,290\n3,227\n4,253\n")
    [fit] = envscale.records("fit", path)
    assert fit["serial_share"] == pytest.approx(0.60, abs=0.02)
    assert fit["serial_share_low"] < 0.4 and fit["serial_share_high"] > 0.9
    shown = f"{fit['serial_share']:.0%} [{100 * fit['serial_share_low']:.0f}, "
    assert shown in envscale("report", path, "--table", "fit")


@pytest.mark.parametrize("serial", [0, 0.02, 0.5, 1])
def test_amdahl_is_recovered_exactly(serial):
    share = fits.amdahl(WORKERS, law(WORKERS, serial)).serial_share
    assert tuple(share) == pytest.approx((serial,) * 3, abs=1e-6)


def test_the_usl_is_recovered_exactly():
    fit = fits.usl(WORKERS, law(WORKERS, 0.03, 5e-4))
    assert (fit.serial_share.value, fit.crosstalk.value) == pytest.approx((0.03, 5e-4))
    assert fit.peak_workers.value == pytest.approx(math.sqrt(0.97 / 5e-4))
    assert fit.rate(256).value == pytest.approx(law(256, 0.03, 5e-4))


def test_intervals_cover_the_true_parameters_under_noise():
    random = np.random.default_rng(1)
    truths = (0.1, 0.03, 5e-4, math.sqrt(0.97 / 5e-4), law(256, 0.03, 5e-4))
    found = []
    for noise in random.lognormal(0, 0.03, (150, len(WORKERS))):
        amdahl = fits.amdahl(WORKERS, law(WORKERS, 0.1) * noise)
        usl = fits.usl(WORKERS, law(WORKERS, 0.03, 5e-4) * noise)
        found.append(
            (amdahl.serial_share, usl.serial_share, usl.crosstalk, usl.peak_workers, usl.rate(256))
        )
    values, lows, highs = np.moveaxis(np.array(found), 2, 0)
    assert np.median(values, axis=0) == pytest.approx(truths, rel=0.03)
    assert (np.mean((lows <= truths) & (truths <= highs), axis=0) >= 0.9).all()
    assert (np.median(highs / lows, axis=0) < 1.7).all()


@pytest.mark.parametrize("rates", [(1, 5, 30, 200), (200, 30, 5, 1), (1, 900, 1, 900), (5,) * 4])
def test_curves_that_obey_no_law_still_give_shares(rates):
    for fit in (fits.amdahl([1, 2, 3, 4], rates), fits.usl([1, 2, 3, 4], rates)):
        share = fit.serial_share
        assert 0 <= share.low <= share.value <= share.high <= 1
        assert fit.peak_workers.low >= 1


@pytest.mark.parametrize(("points", "unknown"), [(2, 4), (3, 2), (4, 0)])
def test_too_few_points_cannot_tell(tmp_path, envscale, points, unknown):
    counts = (1, 2, 4, 8)[:points]
    cells = [result(workers=count, rates=around(law(count, 0.03, 5e-4))) for count in counts]
    text = envscale("report", study(tmp_path / "s", cells), "--table", "fit")
    [row] = [line for line in text.splitlines() if line.startswith("native_sync")]
    assert row.count("cannot tell") == unknown
    assert ("projected" in row) == (points == 4)  # The peak, at 44, lies beyond what was measured.
