"""A report's work grows in step with its input. Calls are counted, since times are noisy."""

import cProfile
import pstats
import tracemalloc

import pytest

from envscale.analysis.report import TABLES

ROWS = {
    "cells": lambda n: f"env{n // 4},{('forloop', 'lanes')[n % 2]},{n % 4 // 2 + 1},box,0",
    "settings": lambda n: f"ant,{'forloop' if n % 3 else 'lanes'},1,box,{n}",
    "methods": lambda n: f"env{n // 2},{f'm{n}' if n % 2 else 'forloop'},1,box,0",
    "machines": lambda n: f"ant,{f'm{n}' if n % 2 else 'forloop'},1,box{n // 2},0",
    "workers": lambda n: f"ant,{('forloop', 'lanes')[n % 2]},{n // 2 + 1},box,0",
    "repeats": lambda n: f"ant,{('forloop', 'lanes')[n % 2]},1,box,0",
}


def report(envscale, path, kind, count):
    rows = (f"{ROWS[kind](n)},{100 + n % 7}\n" for n in range(count))
    path.write_text("env,method,workers,hardware,seed,fps\n" + "".join(rows))
    envscale("report", path, "--table", ",".join(TABLES))


@pytest.mark.parametrize("kind", ROWS)
def test_four_times_the_input_is_four_times_the_work(tmp_path, envscale, kind):
    report(envscale, tmp_path / "a.csv", kind, 12)
    calls = []
    for count in (40, 160):
        with cProfile.Profile() as profile:
            report(envscale, tmp_path / "a.csv", kind, count)
        calls.append(pstats.Stats(profile).total_calls)
    assert calls[1] < 4.2 * calls[0]


@pytest.mark.slow
def test_many_repeats_take_little_memory(tmp_path, envscale):
    report(envscale, tmp_path / "a.csv", "repeats", 12)
    tracemalloc.start()
    try:
        report(envscale, tmp_path / "a.csv", "repeats", 10_000)
        assert tracemalloc.get_traced_memory()[1] < 50e6  # all pairs of repeats would take 200 MB
    finally:
        tracemalloc.stop()
