import shlex

import pytest
from made_up_results import around, result, study
from requirements import REPOSITORY

from envscale.analysis.output.console import print_study
from envscale.study.sample import Conditions

# The overview on EnvPool's benchmark page: laptop, workstation, tpu_vm, dgx_a100.
PAGE = """
forloop 4,893 7,914 3,993 4,640
subprocess 15,863 47,699 46,910 71,943
sample_factory 28,216 138,847 222,327 707,494
envpool_sync 37,396 133,824 170,380 427,851
envpool_async 49,439 200,428 359,559 891,286
envpool_numa_async - - 373,169 1,069,922
forloop 12,861 20,298 10,474 11,569
subprocess 36,586 105,432 87,403 163,656
sample_factory 62,510 309,264 461,515 1,573,262
envpool_sync 66,622 380,950 296,681 949,787
envpool_async 105,126 582,446 887,540 2,363,864
envpool_numa_async - - 896,830 3,134,287
"""
TABLES = ("overview", "scaling", "single", "ratios", "best", "fit", "cost", "cells")


def test_the_published_figures_give_the_pages_own_overview(envscale):
    text = envscale("report", REPOSITORY / "analysis/published.csv", "--table", "overview")
    expected = [int(word.replace(",", "")) for word in PAGE.split() if word[0].isdigit()]
    rows = [line.split() for line in text.splitlines()]
    shown = [word for row in rows if row and row[0] in PAGE.split() for word in row[1:]]
    figures = [float(w.replace("k", "e3").replace("M", "e6")) for w in shown if w != "-"]
    assert figures == [float(f"{figure:.3g}") for figure in expected]
    records = envscale.records("overview", REPOSITORY / "analysis/published.csv")
    assert sorted(round(row["fps"]) for row in records) == pytest.approx(sorted(expected), abs=1)
    assert ["method", "laptop", "workstation", "tpu_vm", "dgx_a100"] in rows


def test_the_published_single_env_speedups(envscale):
    rows = envscale.records("single", "--reference", "--where", "method=forloop,envpool*")
    ants = [
        round(r["vs_forloop"], 2) for r in rows if r["env"] == "ant" and r["method"] != "forloop"
    ]
    assert ants == [1.27, 1.32, 1.38, 1.45]


def test_the_reference_stands_beside_ones_own_and_is_marked(tmp_path, envscale):
    folder = study(tmp_path / "s", [result("envpool_sync", hardware="laptop")])
    text = envscale("report", folder, "--reference", "--table", "overview", "--where", "env=ant")
    assert text.splitlines()[1].split()[:4] == ["method", "laptop", "laptop", "(published)"]
    assert text.count("\nenvpool_sync") == 1
    assert "Published by EnvPool" in text and "older" in text


def test_scaling_has_speedup_efficiency_and_the_ratio_to_the_for_loop(tmp_path, envscale):
    cells = [result("forloop", count, around(50), frame_skip=5) for count in (1, 2)]
    cells += [result(workers=n, rates=around(r), frame_skip=5) for n, r in ((2, 200), (8, 600))]
    last = envscale.records("scaling", study(tmp_path / "s", cells))[-1]
    assert (last["fps"], last["speedup"], last["efficiency"]) == (3000, 3, 0.75)
    assert last["vs_forloop_low"] < last["vs_forloop"] == 12 < last["vs_forloop_high"]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    ("status", "advice"),
    [("missing", "envscale resume"), ("failed", "out of memory"), ("unavailable", "pip install")],
)
def test_a_cell_without_a_figure_shows_in_every_table(tmp_path, envscale, table, status, advice):
    gap = result("native_sync", status=status, reason=advice, hardware="detect")
    folder = study(tmp_path / "s", [result("forloop", hardware="detect"), gap])
    text = envscale("report", folder, "--table", table, status=int(status == "failed"))
    assert (
        any("native" in line and status in line for line in text.splitlines()) or table == "ratios"
    )
    assert text.count(status) >= 2 and advice in " ".join(text.split())
    assert "detect" not in text or table == "cells"  # It belongs with the study's other cells.


def test_a_wide_interval_is_given_by_its_ends(tmp_path, envscale):
    text = envscale("report", study(tmp_path / "s", [result(rates=(500, 1000, 2000))]))
    assert "1.00k [0.179, 5.59]" in text


def test_a_best_figure_says_that_other_cells_failed(tmp_path, capsys):
    print_study(
        study(tmp_path / "s", [result(), result(workers=2, status="failed", reason="hung")])
    )
    text = capsys.readouterr().out
    assert "(1 failed)" in text and "workers 2: failed: hung" in text


@pytest.mark.parametrize(
    ("one", "other", "label"),
    [
        ({}, {"versions": {"numpy": "1.26"}}, "numpy=1.26"),
        ({}, {"cpu_model": "Other CPU"}, "Other CPU"),
        ({}, {"hardware": "rack"}, "rack"),
        ({}, {"nodes": 4}, "nodes=4"),
        ({}, {"duration": 30}, "duration=30"),
        ({}, {"kwargs": {"frame_skip": 1}}, "frame_skip=1"),
        ({}, {"kwargs": {"max_episode_steps": None}}, "max_episode_steps=null"),
        ({"options": {"simd": "avx512"}}, {"options": {"simd": "avx2"}}, "simd=avx2"),
        ({"placement": {"smt": "last"}}, {"placement": {"smt": "off"}}, "smt=off"),
    ],
)
def test_unlike_cells_are_not_pooled(tmp_path, envscale, one, other, label):
    a = study(tmp_path / "a", [result(rates=around(100), **one)])
    b = study(tmp_path / "b", [result(rates=around(200), **other)])
    first, second = envscale.records("overview", a, b)
    assert (first["fps"], second["fps"]) == (100, 200)
    assert label in " ".join(second[key] for key in ("hardware", "env", "method"))


def test_like_cells_are_pooled_aloud_and_copies_count_once(tmp_path, envscale):
    a, b, copy = (
        study(tmp_path / name, [result(rates=rates)])
        for name, rates in (("a", (1, 2, 3)), ("b", (4, 5, 6)), ("copy", (1, 2, 3)))
    )
    assert [row["fps"] for row in envscale.records("overview", a, b, copy, a)] == [3.5]
    assert "are pooled" in " ".join(envscale("report", tmp_path).split())
    assert [row["fps"] for row in envscale.records("overview", a, b, "--by", "study")] == [2, 5]


@pytest.fixture
def shapes(tmp_path):
    cells = [
        result("native_async", workers, around(workers * envs), num_envs=envs, batch_size=2)
        for workers in (1, 2)
        for envs in (4, 16)
    ]
    return study(tmp_path / "s", [*cells, result("forloop", rates=around(1))])


def test_the_best_batch_shape_is_taken_aloud_unless_grouped_by(shapes, envscale):
    assert [row["fps"] for row in envscale.records("scaling", shapes)] == [1, 16, 32]
    assert "several batch shapes" in envscale("report", shapes)
    rows = envscale.records("overview", shapes, "--by", "num_envs")
    assert {row["group"]: row["fps"] for row in rows} == {
        "num_envs=4": 8,
        "num_envs=16": 32,
        "num_envs=1": 1,
    }


@pytest.mark.parametrize(
    ("conditions", "rates"),
    [
        (["num_envs=4"], [4, 8]),
        (["method=NATIVE*", "workers>1"], [8, 32]),
        (["num_envs!=4,16"], [1]),
        (["duration=2.0", "num_envs <= 1"], [1]),
    ],
)
def test_filters(shapes, envscale, conditions, rates):
    words = [word for condition in conditions for word in ("--where", condition)]
    assert [row["fps"] for row in envscale.records("cells", shapes, *words)] == rates


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--table overvew", "did you mean 'overview'"),
        ("--format jsn", "did you mean 'json'"),
        ("--where wokers=1", "did you mean 'workers'"),
        ("--by numenvs", "did you mean 'num_envs'"),
        ("--where workers=7", "workers is 1, 2"),
        ("--where workers", "KEY=VALUE"),
        ("--where workers<few", "needs a number"),
        ("--baseline forlop", "did you mean 'forloop'"),
        ("--table overview,best --format csv", "one table"),
        ("--table best --format svg", "has no plot"),
        ("-o report.docx", "add --format"),
    ],
)
def test_a_mistake_gets_one_line(shapes, envscale, words, message):
    assert envscale("report", shapes, *words.split(), status=2) == ""
    assert message in envscale.err and envscale.err.count("\n") == 1


@pytest.fixture
def contest(tmp_path):
    rates = {
        "ant": {"envpool_sync": 80, "envpool_async": 100, "native_sync": 200, "lanes": 3000},
        "pong": {"envpool_sync": 50, "envpool_async": 40, "native_sync": 90, "native_async": 400},
    }
    cells = [
        result(method, 2, around(rate), env=env)
        for env, methods in rates.items()
        for method, rate in methods.items()
    ]
    return study(tmp_path / "s", cells)


def test_ratios_set_each_engines_best_against_the_baselines_best(contest, envscale):
    rows = envscale.records("ratios", contest)
    assert {(row["row"], row["engine"], row["env"]): row["ratio"] for row in rows} == pytest.approx(
        {
            ("env", "native", "ant"): 2,
            ("env", "native", "pong"): 8,
            ("env", "lanes", "ant"): 30,
            ("geometric mean", "native", None): 4,
            ("lowest", "native", "ant"): 2,
            ("geometric mean", "lanes", None): 30,
            ("lowest", "lanes", "ant"): 30,
        }
    )
    assert all(row["ratio_low"] < row["ratio"] < row["ratio_high"] for row in rows)
    assert [row["baseline"] for row in rows[1:3]] == ["envpool_async", "envpool_sync"]


def test_each_ratio_stands_beside_both_its_figures(contest, envscale):
    lines = envscale("report", contest, "--table", "ratios", "--format", "md").splitlines()
    assert lines[2] == "| env | method | frames/s | envpool | ratio |"
    assert lines[4:8] == [
        "| ant | native | 200 [195, 205] | 100 [97.5, 103] async † | **2.00x** [1.93, 2.07] |",
        "| ant | lanes ≈ | 3.00k [2.93, 3.08] | 100 [97.5, 103] async † | **30.0x** [29.0, 31.1] |",
        "| pong | native | 400 [390, 410] | 50.0 [48.8, 51.3] sync | **8.00x** [7.72, 8.29] |",
        "| geometric mean of 2 | native |  |  | **4.00x** [3.94, 4.06] |",
    ]


def test_the_mean_counts_its_envs(tmp_path, envscale):
    rates = {"envpool_sync": [10] * 5, "ale_vector": [5, 5, 5, 5, 20], "native_sync": [20, 80, 0]}
    cells = [
        result(method, rates=around(rate), env=f"game{index}", status="ok" if rate else "missing")
        for method, each in rates.items()
        for index, rate in enumerate(each)
    ]
    text = envscale("report", study(tmp_path / "s", cells), "--baseline", "envpool,ale_vector")
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "game2 native missing 10.0 [9.75, 10.3] envpool_sync -" in lines
    assert (
        "game1 native 80.0 [78.0, 82.0] 10.0 [9.75, 10.3] envpool_sync 8.00x [7.72, 8.29]" in lines
    )
    assert "geometric mean of only 2 native 4.00x [3.94, 4.06]" in lines
    assert "The lowest ratio of native is on game0." in lines


def test_the_baseline_can_be_one_mode(contest, envscale):
    rows = envscale.records("ratios", contest, "--baseline", "envpool_sync", "--where", "env=ant")
    assert {row["engine"]: row["ratio"] for row in rows} == {
        "envpool": 1.25,
        "native": 2.5,
        "lanes": 37.5,
    }


@pytest.mark.parametrize("table", ["overview", "scaling", "ratios", "best", "fit", "cells"])
def test_other_work_and_tolerances_are_marked(contest, envscale, table):
    text = envscale("report", contest, "--table", table)
    assert "lanes ≈" in text and "≈ lanes: " in text
    assert "† envpool_sync, envpool_async: " in text


def test_a_methods_own_measures_are_shown(tmp_path, envscale):
    extras = {"learn_seconds": 7.5, "episode_return": -21, "unknown": float("nan")}
    folder = study(tmp_path / "s", [result("forloop"), result("subprocess", extras=extras)])
    text = envscale("report", folder)
    assert all(word in text for word in ("learn_seconds", "7.50", "episode_return", "-21.0"))
    assert envscale.records("measures", folder)[0]["measure.learn_seconds"] == 7.5


def test_the_best_settings_can_be_pasted(tmp_path, envscale):
    settings = {"kwargs": {"xml_file": "my ant,2.xml"}, "placement": {"smt": "off", "pin": True}}
    cells = [
        result("native_async", 2, around(rate), num_envs=envs, batch_size=4, **settings)
        for envs, rate in ((8, 100), (12, 300), (16, 200))
    ]
    [best] = envscale.records("best", study(tmp_path / "s", cells))
    assert shlex.split(best["overrides"]) == [
        *("env.id=Ant-v5", "method=native_async", "workers=2", "num_envs=12", "batch_size=4"),
        *('env.kwargs.xml_file="my ant,2.xml"', "placement.smt=off"),
    ]
    assert best["make"].startswith("envscale.make('Ant-v5', num_envs=12, batch_size=4")


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ({"rates": (80, 100, 120)}, "within 52%. About 65 repeats would bring that to 5%"),
        ({"rates": (100, 101)}, "too few repeats (2)"),
        ({"conditions": Conditions(throttled_seconds=250)}, "held it back for 25%"),
        ({"conditions": Conditions(thermal_throttles=3)}, "3 times for heat"),
        ({"conditions": Conditions(foreign_share=0.4)}, "other processes used 40%"),
        ({"conditions": Conditions(steal_share=0.2)}, "hypervisor took 20%"),
        ({"mismatches": ("worker 1 ran on CPU 7",)}, "worker 1 ran on CPU 7"),
    ],
)
def test_each_warning_names_its_figure_and_cell(tmp_path, envscale, trouble, words):
    calm = result("forloop", conditions=Conditions(foreign_share=0.01, throttled_seconds=0))
    envscale("report", study(tmp_path / "s", [calm, result(**trouble)]))
    [warning] = envscale.err.splitlines()
    assert words in warning and "1 of 2 cells" in warning
