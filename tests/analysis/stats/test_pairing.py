"""Ratios of cells that took turns, pauses, precision, and what `extend` adds."""

import pytest
from made_up_results import around, result, study

DRIFT = (1.0, 0.5, 1.6, 0.8)


def in_turns(method, factor, workers=1, turns="set", **settings):
    jitter = (1, 1.01, 0.99, 1) if factor > 1 else (1, 1, 1, 1)
    rates = [100 * factor * drift * own for drift, own in zip(DRIFT, jitter, strict=True)]
    return result(method, workers, rates, turns=turns, **settings)


def contest(turns="set", **settings):
    sides = (("forloop", 1, 1), ("native_sync", 2, 1), ("native_sync", 3, 2))
    return [in_turns(*side, turns=turns, **settings) for side in sides]


@pytest.mark.parametrize("kept_as", ["", "all.h5", "cells.csv"])
def test_the_drift_cancels_in_every_ratio(tmp_path, envscale, kept_as):
    path = study(tmp_path / "s", contest())
    if kept_as:
        envscale("merge" if kept_as == "all.h5" else "report", path, "-o", tmp_path / kept_as)
        path = tmp_path / kept_as
    for table, key, truth in [
        ("overview", "vs_forloop", 3),
        ("ratios", "ratio", 3),
        ("scaling", "speedup", 1.5),
        ("scaling", "efficiency", 0.75),
        ("single", "vs_forloop", 2),
    ]:
        row = envscale.records(table, path)[-1]
        assert 0.97 * truth < row[f"{key}_low"] <= row[key] <= row[f"{key}_high"] < 1.03 * truth
    text = envscale("report", path)
    assert "Ratios are paired" in text and "Fastest: native_sync." in text
    assert "3.00x [2.96, 3.04]" in text
    assert envscale.err == ""


def test_whole_windows_are_said_and_noise_gets_its_repeats(tmp_path, envscale):
    text = envscale("report", study(tmp_path / "s", contest(turns="")))
    assert "from whole windows" in text and "paired" not in text and "cannot tell among" in text
    assert "noise in 3 of 3 cells" in envscale.err and "repeats would bring" in envscale.err


def test_added_repeats_are_pooled_and_stay_paired(tmp_path, envscale):
    folder = study(tmp_path / "s", [*contest(), *map(shifted, contest()[:2])])
    once = envscale.records("single", study(tmp_path / "once", contest()))[-1]
    twice = envscale.records("single", folder)[-1]
    assert once["vs_forloop_low"] < twice["vs_forloop_low"] < 2 < twice["vs_forloop_high"]
    assert "pooled" not in envscale("report", folder)


def shifted(cell):
    rates = [1.3 * sample.steps_per_second for sample in cell.samples]
    return result(cell.spec.method.name, rates=rates, turns="later", first_repeat=4)


def test_without_a_for_loop_the_first_method_is_the_baseline(tmp_path, envscale):
    folder = study(tmp_path / "s", [in_turns("lanes", 30), in_turns("envpool_sync", 1)])
    text = envscale("report", folder, "--table", "overview")
    assert "vs envpool_sync" in text and "30.0x [29.6, 30.4]" in text


def test_cells_with_different_pauses_are_never_compared(tmp_path, envscale):
    rates = {("envpool_sync", 0): 100, ("native_sync", 0): 900}
    rates |= {("envpool_sync", 0.0005): 40, ("native_sync", 0.0005): 80}
    cells = [
        result(method, rates=around(rate), pause=pause, env=env)
        for (method, pause), rate in rates.items()
        for env in ("ant", "pong")
    ]
    folder = study(tmp_path / "s", cells)
    rows = envscale.records("ratios", folder)
    assert {(row.get("group"), round(row["ratio"])) for row in rows} == {
        (None, 9),
        ("pause=500us", 2),
    }
    for wanted, rate in (("0", 900), ("0.5ms", 80), ("0.0005", 80)):
        assert envscale.records("overview", folder, "--where", f"pause={wanted}")[1]["fps"] == rate
    tight, paused = (study(tmp_path / n, [cells[at]]) for n, at in (("a", 0), ("b", -4)))
    envscale("compare", tight, paused, status=2)
    assert "no cell in common" in envscale.err


@pytest.mark.parametrize(("precision", "warned"), [(0.005, True), (0.05, False)])
def test_a_precision_that_was_not_reached_says_what_was(tmp_path, envscale, precision, warned):
    envscale("report", study(tmp_path / "s", contest(precision=precision)))
    reached = "precision=0.5% was not reached on ant. With 4 repeats, ant reached 1.7%; about "
    assert (reached in envscale.err) if warned else not envscale.err
