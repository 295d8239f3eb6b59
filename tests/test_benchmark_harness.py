"""benchmarks/harness.py, against known answers."""

import argparse
import importlib

import pytest
from requirements import REPOSITORY


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    return importlib.import_module("harness")


def test_a_machine_that_slows_down_leaves_the_ratio_true(harness):
    now = 0.0

    def side(seconds_a_call):
        def run(calls):
            nonlocal now
            slowdown = 1 if now < 3 else 2
            now += calls * seconds_a_call * slowdown
            return 8 * calls

        return run

    rates = harness.take_turns({"quick": side(1e-4), "slow": side(3e-4)}, 2.0, lambda: now)
    assert 8 / 2e-4 < rates["quick"] < 8 / 1e-4
    assert rates["quick"] / rates["slow"] == pytest.approx(3, rel=0.02)


@pytest.mark.slow
def test_each_repeat_is_a_fresh_process_and_pairs_its_sides(harness, tmp_path, monkeypatch):
    source = "import os\ndef measure(args): return {'a': os.getpid(), 'b': 2 * os.getpid()}"
    (tmp_path / "process_ids.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    measure = importlib.import_module("process_ids").measure
    found = harness.repeated(measure, argparse.Namespace(repeats=3))
    assert len(set(found["a"].values)) == 3
    assert harness.ratio(found["b"], found["a"]) == "2.00x [2.00, 2.00]"
