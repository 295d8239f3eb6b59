"""What is pooled and what is kept apart, and what a figure says of the runs behind it."""

import json
import math
from dataclasses import replace

import pytest
from made_up_results import around, result, run_of_command, study

from envscale.analysis import load
from envscale.study.result import Software

FORMATS = ("table", "md", "latex", "html", "csv", "json")
TABLES = ("overview", "scaling", "ratios", "single", "best", "fit", "cost", "cells")
IN_GIT = {"software": Software(untracked="u")}


def said(envscale, *words, status=0):
    return " ".join(envscale("report", *words, status=status).replace("\\_", "_").split())


def seconds(envscale, *words, status=0):
    return [round(row["seconds"]) for row in envscale.records("scaling", *words, status=status)]


@pytest.mark.parametrize(
    ("one", "other", "times"),
    [
        (IN_GIT, IN_GIT, [20]),
        (IN_GIT, {"software": Software(untracked="v")}, [10, 30]),
        (IN_GIT, {}, [10, 30]),
        ({}, {}, [10, 30]),
    ],
)
def test_studies_of_a_program_are_pooled_only_if_its_code_is_known(
    tmp_path, envscale, one, other, times
):
    a = study(tmp_path / "a", [run_of_command(1, [10], provenance=one)])
    b = study(tmp_path / "b", [run_of_command(1, [30], provenance=other)])
    envscale("merge", a, b, "-o", tmp_path / "all.h5")
    envscale("report", a, b, "-o", tmp_path / "all.csv")
    for paths in ([a, b], [tmp_path / "all.h5"], [tmp_path / "all.csv"]):
        assert len(seconds(envscale, *paths)) == len(times)
    assert ("--pool study" in said(envscale, a, b)) == (len(times) == 2)
    assert ("n=2" in said(envscale, a, b)) == (len(times) == 1)
    assert len(seconds(envscale, a, b, "--pool", "study")) == 1


def test_two_studies_of_one_name_stay_apart(tmp_path, envscale):
    for time in (10, 30):
        folder = study(tmp_path / "s", [run_of_command(1, [time])], [f"timeout={time}"])
        envscale("merge", folder, "-o", tmp_path / f"{time}.h5")
        folder.rename(tmp_path / str(time))
    assert seconds(envscale, tmp_path / "10.h5", tmp_path / "30.h5") == [10, 30]


def test_two_tables_of_a_user_stay_apart(tmp_path, envscale):
    for name, rate in (("a", 10), ("b", 30)):
        (tmp_path / f"{name}.csv").write_text(f"method,workers,fps\nm,1,{rate}\n")
    rows = envscale.records("scaling", tmp_path / "a.csv", tmp_path / "b.csv")
    assert [row["fps"] for row in rows] == [10, 30]


@pytest.mark.parametrize("column", ["host", "study", "caveat", "frame_skip"])
def test_rows_that_differ_in_a_fact_stay_apart(tmp_path, envscale, column):
    (tmp_path / "a.csv").write_text(f"workers,fps,{column}\n1,10,1\n1,30,4\n")
    assert [row["fps"] for row in envscale.records("scaling", tmp_path / "a.csv")] == [10, 30]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"params": {"x": 1}}, {"params": {"x": 1.0}}),
        ({"params": {"x": 1}}, {"params": {"x": True}}),
        ({"params": {"x": 1}}, {"params": {"x": "1"}}),
        ({"params": {"x": ""}}, {"params": {}}),
        ({"params": {"x": 1}}, {"options": {"x": 1}}),
        ({"kwargs": {"x": 0}}, {"kwargs": {"x": False}}),
    ],
)
def test_values_that_look_alike_are_not(tmp_path, envscale, one, other):
    cells = [run_of_command(1, [10], **one), run_of_command(1, [30], **other)]
    assert seconds(envscale, study(tmp_path / "s", cells)) == [10, 30]


@pytest.mark.parametrize(
    "software",
    [{"governor": "powersave"}, {"modules": ("cuda/12",)}, {"environment": {"LD_PRELOAD": "a.so"}}],
)
def test_other_system_software_is_another_measurement(tmp_path, envscale, software):
    a = study(tmp_path / "a", [result(rates=[10])])
    b = study(tmp_path / "b", [result(rates=[30], provenance={"software": Software(**software)})])
    assert [row["fps"] for row in envscale.records("scaling", a, b)] == [10, 30]


def test_studies_with_other_settings_make_no_curve(tmp_path, envscale):
    a = study(tmp_path / "a", [result(workers=1, options={"pin": True})])
    b = study(tmp_path / "b", [result(workers=2, options={"pin": False})])
    assert [row["speedup"] for row in envscale.records("scaling", a, b)] == [1, 1]


def test_files_behind_placeholders_count_only_for_the_same_settings(tmp_path, envscale):
    def run(workers, time, files, **settings):
        return run_of_command(workers, [time], sample={"code": f"c+{files}"}, **settings)

    curve = [run(1, 30, "one"), run(2, 10, "two")]
    rows = envscale.records("scaling", study(tmp_path / "a", curve))
    assert [row["speedup"] for row in rows] == pytest.approx([1, 3])
    edited = study(tmp_path / "b", [run(1, 30, "one"), run(1, 10, "edited", first_repeat=1)])
    assert seconds(envscale, edited) == [30, 10]


@pytest.fixture
def seeds(tmp_path):
    """Of seven, one diverges, one writes nothing, one fails and one has not run."""
    scores = [{"score": 100}, {"score": math.nan}, {"score": 102}, {}, {"score": 104}]
    cells = [run_of_command(1, [9 + seed], score, seed=seed) for seed, score in enumerate(scores)]
    for seed, status in ((5, "failed"), (6, "missing")):
        cells.append(run_of_command(1, [], seed=seed, status=status, reason="crashed"))
    return study(tmp_path / "s", cells)


@pytest.mark.parametrize("form", FORMATS)
def test_seeds_without_a_value_are_counted_and_named(seeds, envscale, form):
    text = said(
        envscale, seeds, "--pool", "seed", "--table", "measures", "--format", form, status=1
    )
    assert "seed=1 ended as nan; seed=3 wrote no value; seed=5 failed; seed=6 is missing" in text
    assert "n=3 of 7" in text or form in ("csv", "json")


def test_the_records_count_the_seeds(seeds, envscale, tmp_path):
    envscale("merge", seeds, "-o", tmp_path / "all.h5")
    for path in (seeds, tmp_path / "all.h5"):
        [row] = envscale.records("measures", path, "--pool", "seed", status=1)
        assert (row["measure.score"], row["n.score"], row["repeats"]) == (102, 3, 5)


@pytest.mark.parametrize("table", ["overview", "scaling", "best", "fit", "cost", "usage"])
@pytest.mark.parametrize("form", ["table", "csv"])
def test_every_table_names_a_seed_that_failed(seeds, envscale, table, form):
    text = said(envscale, seeds, "--pool", "seed", "--table", table, "--format", form, status=1)
    assert "seed=5" in text and "seed=6" in text
    assert "(1 failed, 1 missing)" in text or form == "csv"
    assert "n=5" in text or form == "csv" or table == "fit"


def test_a_plot_counts_the_seeds(seeds, envscale):
    svg = said(envscale, seeds, "--pool", "seed", "--format", "svg", "--size", "12x3", status=1)
    assert "n=5" in svg and "1 failed" in svg and "seed=5" in svg


def test_a_metric_that_one_repeat_lacks_is_kept(tmp_path, envscale):
    made = run_of_command(1, [9, 9, 9])
    extras = [{"score": 1}, {}, {"score": math.inf}]
    samples = [replace(each, extras=own) for each, own in zip(made.samples, extras, strict=True)]
    folder = study(tmp_path / "s", [replace(made, samples=tuple(samples))])
    for table in ("measures", "cells"):
        [row] = envscale.records(table, folder)
        assert row["measure.score"] == 1
        assert row["left_out.score"] == "repeat 1 wrote no value; repeat 2 ended as inf"
    assert "n=1 of 3" in said(envscale, folder)


def test_a_metric_named_like_a_bound_keeps_its_column(tmp_path, envscale):
    metrics = {"return_low": 50, "return": 100, "return_high": 150}
    cells = [
        run_of_command(1, [9], {name: value + seed for name, value in metrics.items()}, seed=seed)
        for seed in (-1, 0, 1)
    ]
    [row] = envscale.records("measures", study(tmp_path / "s", cells), "--pool", "seed")
    assert {name: row[f"measure.{name}"] for name in metrics} == metrics
    assert 97 < row["low.return"] < 100 < row["high.return"] < 103


MARKED = {
    "*": ({"unsettled": "no reset came"}, "not the long-run rate: no reset came"),
    "‡": ({"earlier_attempts": 2}, "earlier attempts"),
}


@pytest.fixture(scope="module", params=MARKED)
def marked(request, tmp_path_factory):
    sample, note = MARKED[request.param]
    cells = [result("forloop", rates=around(10), sample=sample)]
    cells += [result(workers=1, rates=around(20)), result(workers=2, sample=sample)]
    return study(tmp_path_factory.mktemp("marked") / "s", cells), request.param, note


@pytest.mark.parametrize("table", TABLES)
def test_a_mark_is_in_every_table_and_format(marked, envscale, table):
    folder, mark, note = marked
    text = said(envscale, folder, "--table", table)
    assert note in text and text.count(mark) > 1
    for form in ("md", "latex"):
        assert note in said(envscale, folder, "--table", table, "--format", form)
    document = json.loads(envscale("report", folder, "--table", table, "--format", "json"))
    assert note in " ".join(document["notes"])
    rows = envscale.rows("report", folder, "--table", table)
    if table == "cells":
        assert [row["unsettled"] + row["earlier_attempts"] != "0" for row in rows] == [1, 0, 1]
    else:
        assert mark in [row["marks"] for row in rows]


def test_a_ratio_to_a_marked_figure_is_marked(marked, envscale):
    folder, mark, _ = marked
    text = said(envscale, folder, "--table", "overview", "--where", "workers=1")
    assert f"20.0 [19.5, 20.5] 2.00x [1.93, 2.07] {mark}" in text
    assert f"] {mark} cannot tell" in " ".join(envscale("compare", folder, folder).split())


@pytest.mark.parametrize("table", ["overview", "scaling", "ratios"])
def test_a_mark_is_in_every_plot(marked, envscale, table):
    folder, mark, note = marked
    svg = said(envscale, folder, "--table", table, "--format", "svg", "--size", "12x3")
    assert note in svg and f"{mark} -->" in svg.replace(") -->", " -->")


def test_a_mark_outlasts_pooling_merging_and_csv(marked, envscale, tmp_path):
    folder, _, note = marked
    more = study(tmp_path / "more", [result("forloop", rates=around(11))])
    envscale("merge", more, folder, "-o", tmp_path / "all.h5")
    envscale("report", more, folder, "-o", tmp_path / "all.csv")
    for path in (tmp_path / "all.h5", tmp_path / "all.csv"):
        text = said(envscale, path, "--table", "overview", "--where", "method=forloop")
        assert note in text and "n=6" in text
        frame = load(path)
        assert list((frame.unsettled != "") | (frame.earlier_attempts > 0)) == [0, 1, 0, 1]


def test_where_takes_a_number_as_it_was_typed(tmp_path, envscale):
    cells = [run_of_command(1, [time], params={"lr": lr}) for time, lr in ((10, 1e-3), (30, 3e-4))]
    folder = study(tmp_path / "s", cells)
    assert seconds(envscale, folder, "--where", "params.lr=1e-3") == [10]
    assert seconds(envscale, folder, "--where", "params.lr!=1e-3") == [30]
