"""When a job's cells have run enough, and who takes turns with whom. The measuring is made up."""

import dataclasses
import itertools
import math
import time

import pytest

from envscale.launcher.dispatch import job, nodes
from envscale.launcher.dispatch.runs import Job, Launcher, Run, RunFolder
from envscale.launcher.dispatch.scheduler import Allocation
from envscale.launcher.grouping import MOST_IN_A_SET, with_allowances
from envscale.launcher.run.sets import CrowdedError
from envscale.study import estimates
from envscale.study.folder import Origin, Study, create_study
from envscale.study.result import CellResult
from envscale.study.resultfile import read_summary
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec


class Bench:
    """Each set takes ten seconds. The host's speed swings, and a cell's own by `noise`."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.sets, self.now = folder, [], 0.0
        self.noise, self.room, self.killed_at, self.shy = 0.01, math.inf, None, None
        self._runs = itertools.count(1)
        monkeypatch.chdir(folder.parent)
        monkeypatch.setattr(nodes, "run_set", self._run_set)
        monkeypatch.setattr(time, "monotonic", lambda: self.now)

    def run(self, cells):
        origin = Origin(config={"hardware": {"name": "detect"}})
        study = Study(self.folder, tuple(with_allowances(cells)), origin)
        if not self.folder.exists():
            create_study(study)
        run = Run(next(self._runs), Launcher.this_process(), (Job(tuple(c.id for c in cells)),))
        folder = RunFolder(self.folder, run.number)
        with folder.dispatching(run):
            job.Worker(study, folder, 0, Allocation()).work()
        return [read_summary(study.result_path(cell.id)) for cell in cells]

    def _run_set(self, repeats, *_):
        if len(repeats) > self.room:
            raise CrowdedError
        if len(self.sets) == self.killed_at:
            raise KeyboardInterrupt
        set_id = f"set-{len(self.sets)}" if len(repeats) > 1 else ""
        self.sets.append([cell.num_envs for cell, _ in repeats])
        self.now += 10
        sign = (-1) ** len(self.sets)

        def result(cell, number):
            if set_id and cell.id == self.shy:
                return CellResult(cell, "failed", whole_windows="it failed beside the others")
            seconds = (2 + sign) * (1 + sign * self.noise * (cell.num_envs % 2))
            sample = RankSample(number, 0, 0, cell.num_envs, seconds, set_id=set_id)
            return CellResult(cell, "ok", samples=(sample,))

        return [result(cell, number) for cell, number in repeats]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    return Bench(tmp_path / "study", monkeypatch)


def cells(count=2, **settings):
    env, method = EnvSpec("CartPole-v1"), MethodSpec("forloop")
    return [CellSpec(env, method, 1, n, n, **settings) for n in range(1, count + 1)]


def margin(summaries):
    rates = [estimates.Repeats(s.frames_per_second, s.sets, True) for s in summaries]
    return estimates.widest_margin(rates)


def test_a_killed_job_loses_no_set_and_doubles_none(bench):
    bench.killed_at = 2
    with pytest.raises(KeyboardInterrupt):
        bench.run(cells(repeats=4))
    bench.killed_at = None
    first, second = bench.run(cells(repeats=4))
    assert first.sets == second.sets == ("set-0", "set-1", "set-2", "set-3")


@pytest.mark.parametrize(("noise", "sets"), [(0.001, 4), (0.06, 11)])
def test_precision_repeats_until_the_ratios_are_tight(bench, noise, sets):
    bench.noise = noise
    summaries = bench.run(cells(precision=0.05, max_time=1000))
    assert len(bench.sets) == sets and margin(summaries) <= 0.05


def test_max_time_ends_a_precision_that_is_out_of_reach_also_after_a_resume(bench):
    bench.noise, bench.killed_at = 0.3, 3
    with pytest.raises(KeyboardInterrupt):
        bench.run(cells(precision=0.01, max_time=75))
    bench.killed_at = None
    summaries = bench.run(cells(precision=0.01, max_time=75))
    assert [len(each.sets) for each in summaries] == [7, 7] and margin(summaries) > 0.01


def test_time_that_one_comparison_leaves_goes_to_the_next(bench):
    bench.noise = 0.3
    goal = {"precision": 0.01, "max_time": 200}
    easy = [dataclasses.replace(c, num_envs=2 * c.num_envs, pause=1e-3) for c in cells(**goal)]
    summaries = bench.run([*easy, *cells(**goal)])
    assert [len(each.sets) for each in summaries] == [4, 4, 16, 16]


def test_too_little_time_still_gives_one_repeat(bench):
    assert [len(each.sets) for each in bench.run(cells(repeats=5, max_time=1))] == [1, 1]


def test_cells_that_do_not_fit_together_are_parted_and_say_so(bench):
    bench.room = 2
    summaries = bench.run(cells(3, repeats=2))
    assert bench.sets == [[1, 2], [3]] * 2
    assert ["memory" in each.whole_windows for each in summaries] == [False, False, True]


def test_a_cell_that_fails_only_in_a_set_takes_whole_windows(bench):
    bench.shy = cells(3, repeats=2)[0].id
    shy, *others = bench.run(cells(3, repeats=2))
    assert (shy.status, shy.sets, shy.whole_windows) == (
        "ok",
        ("", ""),
        "it failed beside the others",
    )
    assert others[0].sets == others[1].sets and all(others[0].sets)


def test_a_large_comparison_is_several_sets_and_turn_0_is_none(bench):
    *many, last = cells(MOST_IN_A_SET + 3, repeats=1)
    bench.run([*many, dataclasses.replace(last, turn=0)])
    assert list(map(len, bench.sets)) == [25, 25, 1]


def curves(duration, **settings):
    """Three envs, each at one and two workers. A cell's tens are its env, its ones its workers."""
    envs = map(EnvSpec, ("Ant-v5", "CartPole-v1", "Hopper-v5"))
    return [
        CellSpec(env, MethodSpec("native_sync"), w, tens + w, tens + w, duration, **settings)
        for tens, env in zip((10, 20, 30), envs, strict=True)
        for w in (1, 2)
    ]


@pytest.mark.parametrize(
    ("cells", "room", "sets"),
    [
        (curves(0.2, repeats=1), 9, [[11, 12, 21, 22, 31, 32]]),
        (curves(2, repeats=1), 9, [[11, 12, 21, 22], [31, 32]]),
        (curves(0.2, repeats=1), 3, [[11, 12], [21, 22], [31, 32]]),
        (curves(0.2, repeats=1, max_time=1), 9, [[11, 12], [21, 22], [31, 32]]),
        ([*curves(0.2, repeats=1)[:3], *curves(0.2, repeats=1)[4:]], 9, [[11, 12, 31, 32], [21]]),
    ],
    ids=["short", "longer", "crowded", "timed", "one worker count"],
)
def test_short_curves_share_their_sets_and_are_parted_between_envs(bench, cells, room, sets):
    bench.room = room
    bench.run(cells)
    assert sorted(bench.sets) == sets
