"""Learning curves, rankings and comparisons by a program's metric."""

import math
import random
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_up_results import run_of_command, training_study
from scipy import stats

from envscale.analysis import curves
from envscale.analysis.stats.scores import Question, Score, Scores
from envscale.study.curve import Column
from envscale.study.resultfile import write_result

VERSION_2 = Path(__file__).parents[2] / "study/data/cell.v2.h5"
FAILED = {"status": "failed", "reason": "exited with 1"}


def logged(slope, steps=(10, 20, 30, 40), offset=0):
    return [{"steps": x, "return": slope * x + offset} for x in steps]


def scored(folder, by_rate, **settings):
    """A run for each score of each learning rate; None fails."""
    runs = [
        (
            {"seed": seed, "params": {"lr": lr}} | settings | (FAILED if score is None else {}),
            [{"steps": 1, "return": 0}, {"steps": 2, "return": score}],
        )
        for lr, scores in by_rate.items()
        for seed, score in enumerate(scores)
    ]
    return training_study(folder, runs)


def band(envscale, folder, *words, status=0):
    rows = envscale.records("curves", folder, *words, status=status)
    return [(row["x"], row["value"], row["n"]) for row in rows]


@pytest.mark.parametrize(
    "runs",
    [
        [({"seed": n}, logged(n)) for n in (1, 2, 6)],
        [({"params": {"seed": n}}, logged(n)) for n in (1, 2, 6)],
        [({"params": {"train": {"random_seed": n}}}, logged(n)) for n in (1, 2, 6)],
        [({}, logged(1), logged(2), logged(6))],
        [({"seed": n}, logged(n), logged(n)) for n in (1, 2, 6)],
        [({"seed": n, "hardware": f"h{n}", "cpu_model": f"c{n}"}, logged(n)) for n in (1, 2, 6)],
    ],
    ids=["seed", "params.seed", "nested", "repeats", "both", "on three kinds of node"],
)
def test_a_band_is_over_the_seeds_however_they_are_named(tmp_path, envscale, runs):
    folder = training_study(tmp_path / "s", runs)
    assert band(envscale, folder) == [(x, 2 * x, 3) for x in (10, 20, 30, 40)]
    assert band(envscale, folder, "--stat", "mean")[0] == (10, 30, 3)


@pytest.mark.parametrize("key", ["env", "params.env", "params.env_id"])
def test_each_env_has_a_panel_and_the_iqm_spans_them(tmp_path, envscale, key):
    def named(env, lr):
        if key == "env":
            return {"env": env, "params": {"lr": lr}}
        return {"params": {"lr": lr, key.removeprefix("params."): env}}

    runs = [
        (named(env, lr) | {"seed": seed}, logged(0, offset=base + 10 * lr + seed))
        for env, base in (("a", 0), ("b", 4))
        for lr in (1, 2)
        for seed in range(3)
    ]
    folder = training_study(tmp_path / "s", runs, ("python", "{env.id}" * (key == "env")))
    rows = envscale.records("best", folder, "--metric", "return", "--stat", "iqm")
    assert [(row["env"], row["setting"], row["n"], row["winner"]) for row in rows] == [
        *((env, f"lr={lr}", 3, False) for env in "ab" for lr in (2, 1)),
        *(("all envs", f"lr={lr}", 6, lr == 2) for lr in (2, 1)),
    ]
    assert rows[-1]["value"] == stats.trim_mean([10, 11, 12, 14, 15, 16], 0.25)


@pytest.mark.parametrize("lines", [7, 2000])
def test_runs_that_log_at_other_steps_meet_on_one_grid(tmp_path, envscale, lines):
    dice = np.random.default_rng(lines)
    steps = [np.linspace(0, 1e6, lines) + dice.uniform(0, 4e5 / lines, lines) for _ in range(3)]
    runs = [({"seed": n}, logged(2, x.tolist(), n)) for n, x in enumerate(steps)]
    found = band(envscale, training_study(tmp_path / "s", runs))
    assert len(found) == min(lines, 200) and {n for _, _, n in found} == {3}
    assert all(y == pytest.approx(2 * x + 1) for x, y, _ in found[1:-1])


@pytest.fixture
def troubled(tmp_path):
    diverged = logged(1, (10, 20)) + logged(math.nan, (30, 40))
    runs = [({}, logged(1)), ({}, diverged), (FAILED, logged(1, (10,))), ({}, logged(1, (10, 20)))]
    runs += [({"status": "missing"}, logged(1, (10, 20, 30))), ({}, [{"steps": 1, "loss": 2}])]
    numbered = [(settings | {"seed": seed}, lines) for seed, (settings, lines) in enumerate(runs)]
    return training_study(tmp_path / "s", numbered)


@pytest.mark.parametrize("form", ["table", "html"])
def test_no_troubled_run_vanishes(troubled, envscale, form):
    assert band(envscale, troubled, status=1) == [
        (10, 10, 5),
        (20, 20, 4),
        (30, 30, 2),
        (40, 40, 1),
    ]
    words = ("report", troubled, "--table", "curves", "--format", form)
    text = " ".join(envscale(*words, status=1).split())
    assert (
        "seed=1 has NaN or infinity, first at 30.0; seed=2 failed at 10.0; seed=3 ends at 20.0; "
        "seed=4 is unfinished at 30.0; seed=5 has no return by steps"
    ) in text
    assert "of 6" in text and "exited with 1" in text
    assert form == "table" or ("Dashed" in text and "Crosses" in text and "<svg" in text)


def test_every_line_outlives_the_folder_in_a_merged_file(troubled, envscale, tmp_path):
    before = curves(troubled).query("status != 'missing'")
    shutil.rmtree(troubled / "cells")
    envscale("merge", troubled, "-o", tmp_path / "all.h5")
    shutil.rmtree(troubled)
    after = curves(tmp_path / "all.h5")
    columns = ["seed", "steps", "return", "loss"]
    np.testing.assert_array_equal(before[columns].astype(float), after[columns].astype(float))
    assert after.seed.tolist() == [0] * 4 + [1] * 4 + [2] + [3] * 2 + [5]
    assert band(envscale, tmp_path / "all.h5", status=1)[0] == (10, 10, 4)


@pytest.mark.parametrize("status", ["ok", "missing"])
def test_repeats_that_extend_added_count_on(tmp_path, envscale, status):
    runs = [({}, logged(1), logged(2)), ({"first_repeat": 2, "status": status}, logged(3))]
    folder = training_study(tmp_path / "s", runs)
    assert curves(folder).query("steps == 10").repeat.tolist() == [0, 1, 2]
    envscale("merge", folder, "-o", tmp_path / "all.h5")
    assert max(curves(tmp_path / "all.h5").repeat) == (2 if status == "ok" else 1)


def test_the_largest_float_counts_as_infinity(tmp_path, envscale):
    folder = scored(tmp_path / "s", {1: [1, 2, 3, sys.float_info.max, -sys.float_info.max]})
    assert band(envscale, folder)[-1] == (2, 2, 3)
    [row] = envscale.records("best", folder, "--metric", "return")
    assert (row["value"], row["n"]) == (2, 3) and "seed=3 ended as 1.79" in row["left_out"]


def test_a_study_with_no_result_yet_has_curves(tmp_path, envscale):
    folder = training_study(tmp_path / "s", [({"status": "missing"}, logged(1))])
    with next(folder.rglob("*.metrics.jsonl")).open("a") as file:
        file.write('{"steps": 50, "retu')
    assert band(envscale, folder, "--metric", "return")[-1] == (40, 40, 1)
    page = envscale("report", folder, "--format", "html")
    assert page.index("<section") == page.index('<section id="curves"')


def test_x_is_any_metric_and_carries_over_to_lines_without_it(tmp_path, envscale):
    lines = [{"global_step": 5, "hours": 1}, {"eval": 7}, {"global_step": 9, "hours": 3, "eval": 8}]
    folder = training_study(tmp_path / "s", [({}, lines)])
    assert band(envscale, folder, "--metric", "eval") == [(5, 7, 1), (9, 8, 1)]
    assert band(envscale, folder, "--metric", "eval", "--x", "hours") == [(1, 7, 1), (3, 8, 1)]
    for option in ("--metric", "--x"):
        envscale("report", folder, option, "evl", status=2)
        assert "unknown metric 'evl'; choose from global_step, hours, eval" in envscale.err


def test_a_counter_that_starts_over_is_not_the_default_x(tmp_path, envscale):
    lines = [{"steps": 10 * (n % 2), "episode": 5 * n, "return": n} for n in range(4)]
    folder = training_study(tmp_path / "a", [({}, lines)])
    assert band(envscale, folder) == [(5 * n, n, 1) for n in range(4)]
    both = training_study(tmp_path / "c", [({}, lines, [*lines, {"steps": 5}])])
    assert "unequal" not in envscale("report", both, "--metric", "return")
    text = envscale("report", folder, "--x", "steps")
    assert "repeat 0 goes back in steps" in text
    folder = training_study(tmp_path / "b", [({}, logged(1, (10, 20)) + logged(3, (10, 20)))])
    assert band(envscale, folder) == [(1, 10, 1), (2, 20, 1), (3, 30, 1), (4, 60, 1)]


@pytest.mark.parametrize(("word", "n"), [("{seed}", 1), ("{repeat}", 3)])
def test_copies_of_one_seed_name_no_winner(tmp_path, envscale, word, n):
    runs = [({"params": {"lr": lr}}, *[logged(lr)] * 3) for lr in (1, 2)]
    folder = training_study(tmp_path / "s", runs, ("python", "train.py", word))
    rows = envscale.records("best", folder, "--metric", "return")
    assert [(row["n"], row["winner"]) for row in rows] == [(n, n == 3), (n, False)]
    assert band(envscale, folder)[0] == (10, 10, n)


def test_a_ranking_says_if_its_runs_are_of_unequal_length(troubled, envscale):
    words = ("report", troubled, "--metric", "return", "--where")
    assert "end at steps=20.0 to 40.0" in envscale(*words, "seed=0,3")
    assert "unequal" not in envscale(*words, "seed=0,1")


@pytest.mark.parametrize(
    ("second", "words", "order", "winner"),
    [
        ([20, 21, 22], (), [2, 1], 2),
        ([20, 21, 22], ("--lowest",), [1, 2], 1),
        ([500, 500, 500], (), [2, 1], 2),
        ([12, 13, 14], (), [2, 1], None),
        ([20, 21], (), [2, 1], None),
        ([20, 21, 22], ("--stat", "iqm"), [2, 1], None),
        ([20, 21, 22, math.nan], (), [2, 1], None),
        ([20, 21, 22, None], (), [2, 1], None),
        ([math.nan, None], (), [1, 2], 1),
    ],
)
def test_a_winner_needs_all_its_seeds_and_an_interval_apart(
    tmp_path, envscale, second, words, order, winner
):
    folder = scored(tmp_path / "s", {1: [10, 11, 12], 2: second})
    rows = envscale.records("best", folder, "--metric", "return", *words, status=None in second)
    assert [row["params.lr"] for row in rows] == order
    assert [row["params.lr"] for row in rows if row["winner"]] == ([winner] if winner else [])


@pytest.mark.parametrize(("stat", "seeds"), [("median", 3), ("mean", 3), ("iqm", 5)])
def test_equal_settings_seldom_have_a_winner(stat, seeds):
    dice, scores, wins = random.Random(0), Scores(None, Question(stat=stat)), 0
    for _ in range(400):
        values = ([dice.gauss(0, 1) for _ in range(seeds)] for _ in range(2))
        estimates = (scores.asked.estimate(each, 1000) for each in values)
        pair = [Score(str(n), each, seeds, seeds, []) for n, each in enumerate(estimates)]
        wins += len(scores.ranked(pair)[1]) == 1
    assert wins <= 0.05 * 400


def test_a_table_for_a_paper(tmp_path, envscale):
    folder = scored(tmp_path / "s", {1: [-1234.567] * 3, 2: [-9.87654] * 3})
    text = envscale("report", folder, "--metric", "return", "--digits", 5, "--format", "latex")
    assert r"setting & median return & n \\" in text
    assert r"lr=2 & \textbf{$-$9.8765}" in text and "$-$1,234.6" in text


@pytest.mark.parametrize(
    ("after", "words", "verdict", "status"),
    [
        ([100, 150, 200], (), "cannot tell", 0),
        ([89, 140, 191], (), "worse", 1),  # which only the pairing by seed can show
        ([89, 140, 191], ("--lowest",), "better", 0),
        ([89, 140, 191], ("--tolerance", "10"), "cannot tell", 0),
        ([-900, -901, -902, -903], (), "worse", 1),
        ([900, 900, 900, math.nan], (), "lost", 1),
        ([100, 150, None], (), "lost", 1),
        ([1, 2], (), "cannot tell", 2),
    ],
)
def test_compare_gates_on_a_score(tmp_path, envscale, after, words, verdict, status):
    a, b = scored(tmp_path / "a", {1: [100, 150, 200]}), scored(tmp_path / "b", {1: after})
    [row] = envscale.rows("compare", a, b, "--metric", "return", *words, status=status)
    assert (row["verdict"], row["mean_a"]) == (verdict, "150.0")


def test_compare_pools_any_key(tmp_path, envscale):
    a, b = (scored(tmp_path / str(s), {n: [s + n] for n in range(3)}) for s in (9, 5))
    [row] = envscale.rows("compare", a, b, "--metric", "return", "--pool", "params.lr", status=1)
    assert (row["difference"], row["n_b"]) == ("-4.0", "3")


def test_a_real_run_that_fails_keeps_its_curve(tmp_path, envscale, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(
        "import os, sys\n"
        "with open(os.environ['ENVSCALE_METRICS'], 'a') as file:\n"
        """    file.write('{"steps": 1, "a/b": 2}\\n{"steps": 2, "a/b": %s}\\n' % sys.argv[1])\n"""
        "sys.exit(int(sys.argv[1]))\n"
    )
    words = ("workers=1", "seed=0,1", "repeats=1", "out=s", "--", sys.executable, "train.py")
    envscale("run", *words, "{seed}", status=1)
    shutil.rmtree("s/cells")
    lines = curves("s")[["status", "steps", "a/b"]].to_numpy().tolist()
    assert lines == [["ok", 1, 2], ["ok", 2, 0], ["failed", 1, 2], ["failed", 2, 1]]


def test_a_repeat_that_fails_before_its_first_line_is_the_one_named(tmp_path, envscale):
    made = replace(run_of_command(1, [9], {"return": 1}), **FAILED)
    line = {"return": Column(np.array([0]), np.array([1.0]))}
    write_result(tmp_path / "a.h5", made, curves={(0, 0): line})
    text = envscale("report", tmp_path / "a.h5", "--table", "curves", status=1)
    assert "repeat 1 failed and has no return." in text and "1 of 2" in text


def test_ranks_are_averaged_and_an_edit_keeps_curves_apart(tmp_path, envscale):
    made = run_of_command(1, [9, 9], {"return": 1})
    samples = tuple(replace(each, code=str(each.repeat)) for each in made.samples)
    values = {(0, 0): 1.0, (0, 1): 3.0, (1, 0): 7.0}
    lines = {key: {"return": Column(np.array([0]), np.array([y]))} for key, y in values.items()}
    write_result(tmp_path / "a.h5", replace(made, samples=samples), curves=lines)
    envscale("merge", tmp_path / "a.h5", "-o", tmp_path / "all.h5")
    rows = envscale.records("curves", tmp_path / "all.h5")
    found = [(row["setting"], row["value"]) for row in rows]
    assert found == [("train.py (code=0)", 2), ("train.py (code=1)", 7)]


def test_a_file_of_version_2_still_reads():
    lines = curves(VERSION_2)[["repeat", "steps", "return", "eval/return"]].fillna(-1)
    assert lines.to_numpy().tolist() == [[0, 10, 1.5, -1], [0, 20, -1, 7], [1, 10, 2.5, -1]]
