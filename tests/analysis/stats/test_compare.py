import itertools

import numpy as np
import pytest
from made_up_results import around, result, run_of_command, study
from scipy import stats

from envscale.analysis.cell import Cell
from envscale.analysis.frame import frame_of
from envscale.analysis.stats.compare import compare
from envscale.analysis.stats.series import arrange
from envscale.cli import main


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
        ((10, 11), [], "cannot tell", 2),
    ],
)
def test_verdicts_and_exit_status(compared, rates, words, verdict, status):
    [row] = compared([result(rates=around(100))], [result(rates=rates)], *words, status=status)
    assert row["verdict"] == verdict
    assert float(row["ratio"]) == pytest.approx(np.median(rates) / 100)


def test_a_cell_that_no_longer_runs_fails_the_gate(compared):
    after = [result(status="failed", reason="crashed"), result(workers=4)]
    rows = compared([result(), result(workers=2)], after, status=1)
    assert [row["verdict"] for row in rows] == ["lost", "lost", "not compared"]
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


def test_a_setting_that_one_side_left_alone_is_not_called_unknown(compared):
    compared([result(rates=around(100))], [result(rates=around(100), kwargs={"g": 5})])
    assert "env.kwargs.g differs: not set in A and 5 in B" in compared.text


def test_nothing_in_common_is_an_error(compared, envscale):
    compared([result("forloop")], [result("lanes")], status=2)
    assert "no cell in common" in envscale.err


@pytest.mark.parametrize(
    ("code", "words", "status"),
    [("a", "", 2), ("old", "", 2), ("a", "--where code!=old", 1), ("a", "--pool code", 0)],
)
def test_a_side_with_two_versions_of_the_code(compared, envscale, code, words, status):
    def runs(rate, code, **settings):
        return result(rates=around(rate), sample={"code": code}, **settings)

    after = [runs(100, "old"), runs(50, "new", first_repeat=3)]
    compared([runs(100, code)], after, *words.split(), status=status)
    assert ("B has new, old; leave one out" in envscale.err) == (status == 2)


@pytest.mark.parametrize("words", ["--level 0.95", "--level 100", "--tolerance nan", "--level x"])
def test_bad_options(compared, envscale, words):
    compared([result()], [result()], *words.split(), status=2)
    assert words.split()[0] in envscale.err


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [3, 8])
def test_the_level_holds_for_a_whole_study(repeats):
    rates = np.random.default_rng(1).lognormal(5, 0.05, (400, 12, repeats)).tolist()
    cells = [
        Cell(f"side {side}", "ant", "m", n + 1, samples=tuple(samples))
        for side, each in enumerate(rates)
        for n, samples in enumerate(each)
    ]
    series, false = arrange(frame_of(cells)), 0
    for before, after in zip(series[::2], series[1::2], strict=True):
        pairs, mean = compare([before], [after], level=0.95, tolerance=0)
        false += any(pair.verdict != "cannot tell" for pair in [*pairs, mean])
    assert stats.binomtest(false, 200, 0.05, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize(
    ("factors", "overall", "status"),
    [
        ((2, 2, 1), "faster", 0),
        ((9, 9, 0.8), "mixed", 1),
        ((9, 1, 1), "faster", 0),
        ((0.96,) * 12, "slower", 1),
        ((0.5, 0.5, 1.5), "slower", 1),
    ],
)
def test_the_mean_has_a_verdict_of_its_own(compared, factors, overall, status):
    before, after = (
        [result(workers=n + 1, rates=around(100 * factor)) for n, factor in enumerate(side)]
        for side in ([1] * len(factors), factors)
    )
    mean = compared(before, after, status=status)[-1]
    assert mean["verdict"] == overall
    assert not float(mean["ratio_low"]) < 1 < float(mean["ratio_high"])


def test_a_cell_that_b_lacks_fails_the_gate(compared):
    rows = compared([result(), result(workers=2)], [result()], status=1)
    assert [row["verdict"] for row in rows] == ["cannot tell", "lost"]


def test_a_cell_with_too_few_repeats_does_not_hide_the_mean(compared):
    before, after = (
        [result(workers=n + 1, rates=around(rate)[: 3 if n else 1]) for n in range(13)]
        for rate in (100, 96)
    )
    assert compared(before, after, status=1)[-1]["verdict"] == "slower"
    assert "over the 12 cells that have enough repeats" in compared.text


def test_seeds_are_repeats_and_what_each_costs_cancels(compared):
    before, after = (
        [run_of_command(1, [time], seed=seed) for seed, time in enumerate(times)]
        for times in ((10, 20, 40), (12, 24.2, 47.8))
    )
    [row] = compared(before, after, "--tolerance", "5", status=1)
    assert (row["verdict"], row["repeats_b"]) == ("slower", "3")


def test_a_seed_that_fails_only_in_b_fails_the_gate(compared):
    before = [run_of_command(1, [10 + seed / 10], seed=seed) for seed in range(4)]
    after = [*before[:3], run_of_command(1, [], seed=3, status="failed", reason="crashed")]
    [row] = compared(before, after, status=1)
    assert (row["verdict"], row["left_out_b"]) == ("lost", "seed=3 failed")


@pytest.mark.slow
@pytest.mark.parametrize(("speed", "fewest", "most"), [(0.9, 190, 200), (1.0, 0, 10)])
def test_the_gate_over_200_nights(tmp_path, capsys, speed, fewest, most):
    """24 cells, each with 3 repeats and 2% noise."""
    random, statuses = np.random.default_rng(0), []
    cells = list(itertools.product(("ant", "pong"), range(6), (1, 2)))
    paths = [tmp_path / "old.csv", tmp_path / "new.csv"]
    for _ in range(200):
        for path, factor in zip(paths, (1, speed), strict=True):
            rows = [
                f"{env},m{method},{workers},{1000 * factor * workers * noise:.1f}\n"
                for env, method, workers in cells
                for noise in random.normal(1, 0.02, 3)
            ]
            path.write_text("env,method,workers,fps\n" + "".join(rows))
        statuses.append(main(["compare", *map(str, paths), "--tolerance", "5"]))
        capsys.readouterr()
    assert set(statuses) <= {0, 1} and fewest <= statuses.count(1) <= most


def test_a_seed_that_fails_only_in_b_is_lost_although_another_recovered(tmp_path):
    for name, failed in (("a", 0), ("b", 1)):
        rows = [f"m,1,{s},,failed" if s == failed else f"m,1,{s},10{s},ok" for s in range(5)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["method,workers,seed,fps,status", *rows]))
    a, b = (str(tmp_path / name) for name in ("a.csv", "b.csv"))
    assert main(["compare", a, a]) == 0
    assert main(["compare", a, b]) == 1
