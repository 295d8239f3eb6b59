import numpy as np
import pytest
from made_up_results import around, result, study
from scipy import stats

from envscale.analysis.cell import Cell
from envscale.analysis.compare import compare


@pytest.fixture
def compared(tmp_path, envscale):
    def run(before, after, *words, status=0):
        a, b = study(tmp_path / "a", before), study(tmp_path / "b", after)
        run.text = " ".join(envscale("compare", a, b, *words, status=status).split())
        return envscale.rows("compare", a, b, *words, status=status)

    return run


@pytest.mark.parametrize(
    ("rates", "words", "verdict", "status"),
    [
        (around(150), [], "faster", 0),
        (around(80), [], "slower", 1),
        (around(99), [], "cannot tell", 0),
        (around(80), ["--tolerance", "25%"], "cannot tell", 0),
        (around(80), ["--level", "99.99"], "cannot tell", 0),
        ((10, 11), [], "cannot tell", 0),
    ],
)
def test_verdicts_and_exit_status(compared, rates, words, verdict, status):
    [row] = compared([result(rates=around(100))], [result(rates=rates)], *words, status=status)
    assert row["verdict"] == verdict
    assert float(row["ratio"]) == pytest.approx(np.median(rates) / 100)


def test_a_cell_that_no_longer_runs_fails_the_gate(compared):
    after = [result(status="failed", reason="crashed"), result(workers=4)]
    rows = compared([result(), result(workers=2)], after, status=1)
    assert [row["verdict"] for row in rows] == ["lost", "not compared", "not compared"]
    assert "crashed" in compared.text


def test_swept_settings_are_matched_and_other_differences_are_named(compared):
    before = [result(num_envs=envs, rates=around(envs)) for envs in (4, 8)]
    changed = {"versions": {"numpy": "2.4"}, "hardware": "rack"}
    after = [result(num_envs=envs, rates=around(2 * envs), **changed) for envs in (8, 4)]
    rows = compared(before, after)
    assert [float(row["ratio"]) for row in rows] == pytest.approx([2, 2, 2])
    assert rows[-1]["row"] == "geometric mean"
    assert "version.numpy differs: 2.0 in A and 2.4 in B" in compared.text
    assert "hardware differs: box in A and rack in B" in compared.text


def test_nothing_in_common_is_an_error(compared, envscale):
    compared([result("forloop")], [result("lanes")], status=2)
    assert "no cell in common" in envscale.err


@pytest.mark.parametrize("words", ["--level 0.95", "--level 100", "--tolerance nan", "--level x"])
def test_bad_options(compared, envscale, words):
    compared([result()], [result()], *words.split(), status=2)
    assert words.split()[0] in envscale.err


@pytest.mark.parametrize("repeats", [3, 8])
def test_the_level_holds_for_a_whole_study(repeats):
    random, false = np.random.default_rng(1), 0

    def side():
        rates = random.lognormal(5, 0.05, (12, repeats)).tolist()
        return [Cell("box", "ant", "m", n + 1, samples=tuple(r)) for n, r in enumerate(rates)]

    for _ in range(200):
        found = compare(side(), side(), level=0.95, tolerance=0)
        false += any(pair.verdict != "cannot tell" for pair in [*found.pairs, found.mean])
    assert stats.binomtest(false, 200, 0.05, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize(
    ("factors", "overall", "status"),
    [
        ((2, 2, 1), "faster", 0),
        ((9, 9, 0.8), "mixed", 1),
        ((9, 1, 1), "cannot tell", 0),
        ((0.96,) * 12, "cannot tell", 0),
        ((0.5, 0.5, 1), "slower", 1),
    ],
)
def test_the_overall_verdict_needs_its_cells(compared, factors, overall, status):
    before, after = (
        [result(workers=n + 1, rates=around(100 * factor)) for n, factor in enumerate(side)]
        for side in ([1] * len(factors), factors)
    )
    mean = compared(before, after, status=status)[-1]
    assert mean["verdict"] == overall
    assert not float(mean["ratio_low"]) < 1 < float(mean["ratio_high"])
