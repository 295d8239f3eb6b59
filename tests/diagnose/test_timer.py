import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from envscale.diagnose import Timer
from envscale.diagnose.split import FOLDER_VARIABLE, Split, published_split, split_causes


@pytest.fixture
def spend(monkeypatch):
    spent = []
    monkeypatch.setattr("envscale.diagnose.timer.perf_counter", lambda: sum(spent))
    return spent.append


def test_time_counts_for_the_innermost_block_from_the_first_to_the_last(spend):
    timer = Timer()
    assert "Nothing" in str(timer)
    spend(100)
    with timer.learning:
        spend(5)
        with timer.env:
            spend(2)
        spend(1)
    spend(1)
    with pytest.raises(KeyError), timer.inference:
        spend(1)
        raise KeyError
    spend(100)
    assert timer.split == Split(env=2, inference=1, learning=6, other=1)
    assert timer.split.max_speedup == 1.25
    assert "at most 1.25x" in str(timer) and "learner_bound" in str(timer)
    assert "`envscale train ENV`" in str(timer)
    timer.reset()
    with timer.env:
        spend(3)
    assert timer.split == Split(env=3)
    assert "more workers can help" in str(timer)


@pytest.mark.parametrize(("parallel", "names"), [(False, ["learner_bound"]), (True, [])])
def test_a_loop_that_every_worker_runs_is_not_bound_by_its_learner(
    spend, tmp_path, monkeypatch, parallel, names
):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    timer = Timer(parallel=parallel)
    with timer.learning:
        spend(5)
    published = published_split(tmp_path)
    assert published == timer.split and published.learning == 5
    assert [cause.name for cause in split_causes(published)] == names
    assert ("more workers can help" in str(timer)) == parallel


def test_work_that_sync_waits_for_counts_for_the_block_that_queued_it(spend):
    queued = []
    timer = Timer(sync=lambda: queued and spend(queued.pop()))
    with timer.learning:
        queued.append(4)
    with timer.env:
        spend(1)
    assert timer.split == Split(env=1, learning=4)


def test_a_second_thread_is_refused():
    timer = Timer()
    with timer.env, ThreadPoolExecutor(1) as other, pytest.raises(RuntimeError, match="its own"):
        other.submit(timer.learning.__enter__).result()


@pytest.mark.parametrize(
    ("split", "names"),
    [
        (Split(), []),
        (Split(env=6, inference=2, learning=2), []),
        (Split(env=1, learning=9), ["learner_bound"]),
        (Split(env=1, inference=5, learning=4), ["inference_bound", "learner_bound"]),
        (Split(env=1, other=3), ["loop_overhead"]),
    ],
)
def test_causes(split, names):
    assert [cause.name for cause in split_causes(split)] == names


def test_the_timer_loads_no_library():
    program = "import sys, envscale.diagnose; assert not {'numpy', 'psutil'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
