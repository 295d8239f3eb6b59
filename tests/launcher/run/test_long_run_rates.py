"""The default study, on envs whose long-run rates are known."""

import shutil
import time
from pathlib import Path

import pytest

import envscale
from envscale.jobs.timing.long_run import TOLERANCE
from envscale.study import estimates

NUM_ENVS, STEP = 2, 0.004
SLACK = 0.04  # the loop's own time is in the figure, but not in the truth


def seconds_lost_a_step(calls=50):
    """What this machine adds just now, by waking late and in the exchange with a worker."""
    with envscale.make("planted_rates:Plain", NUM_ENVS, engine="process", num_threads=1) as envs:
        envs.reset()
        began = time.perf_counter()
        for _ in range(calls):
            envs.step([0] * NUM_ENVS)
        return (time.perf_counter() - began) / (calls * NUM_ENVS) - STEP


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize(
    ("name", "truth", "marked"),
    [
        ("Plain", 1 / STEP, False),
        ("SlowResets", 41 / (40 * STEP + 0.3), False),
        ("LongEpisodes", 2001 / (2000 * STEP + 0.5), True),
        ("RareSlowSteps", 1 / (STEP + 0.02 * 0.05), False),
        ("Paced", NUM_ENVS / (5 * STEP), False),
    ],
)
def test_the_interval_holds_the_truth_or_the_figure_is_marked(
    desk, monkeypatch, name, truth, marked
):
    shutil.copy(Path(__file__).parent / "data/planted_rates.py", desk.folder)
    # With one worker, both methods step the envs one after the other.
    cells = "method=forloop,process", "workers=1", f"num_envs={NUM_ENVS}"
    for study in ("study", "again"):  # a host that stalls for 0.1 s rightly earns a doubt
        answer = desk.envscale("run", f"env.id=planted_rates:{name}", *cells, f"out={study}")
        assert answer.status == 0, answer.err
        results = desk.results(study)
        if not any("slow call" in s.unsettled for result in results for s in result.samples):
            break
    monkeypatch.syspath_prepend(desk.folder)
    slack = min(max(SLACK, TOLERANCE + truth * seconds_lost_a_step()), 2 * SLACK)
    for result in results:
        doubts = [sample.unsettled for sample in result.samples if sample.unsettled]
        assert bool(doubts) == marked, doubts
        assert ("wall clock" in result.whole_windows) == (name == "Paced")
        if not marked:
            rate = estimates.median(result.summary().steps_per_second)
            assert rate.low * (1 - SLACK) <= truth <= rate.high * (1 + slack), (rate, slack)
    assert ("long-run rate" in answer.out) == marked


@pytest.mark.slow
def test_a_slow_reset_that_no_window_reaches_marks_the_figure(desk):
    shutil.copy(Path(__file__).parent / "data/planted_rates.py", desk.folder)
    cells = "method=forloop,process_async", "workers=1", f"num_envs={NUM_ENVS}"
    brief = "duration=0.1", "repeats=1", "out=study"
    answer = desk.envscale("run", "env.id=planted_rates:SometimesSlowResets", *cells, *brief)
    assert answer.status == 0 and "long-run rate" in answer.out
    assert [bool(result.samples[0].unsettled) for result in desk.results()] == [True, True]
