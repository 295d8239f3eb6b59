"""Cells that share the machine as one set, with real processes."""

import dataclasses
import gc
import itertools
import re
import shutil
from pathlib import Path

import psutil
import pytest
from repeats import run_together

from envscale.launcher.run import sets
from envscale.launcher.run.envs import EnvRepeat
from envscale.launcher.run.rotation import CpuRotation
from envscale.launcher.topology import detect
from envscale.launcher.topology.synthetic import parse_synthetic
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parent / "data/diarists.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    earlier = set(psutil.Process().children(recursive=True))  # a zombie has no command line
    yield
    left = set(psutil.Process().children(recursive=True)) - earlier
    assert not [p for p in left if "boot.py" in str(p.cmdline())]


def cell(tag, kind="Diarist", duration=0.3, **settings):
    env = EnvSpec(f"diarists:{kind}", kwargs={"tag": tag})
    return CellSpec(env, MethodSpec("forloop"), 1, 1, 1, duration, warmup=0.01, **settings)


def run(*cells, timeout=None):
    return run_together(cells, 2, timeout=timeout)


def diary():
    return Path("diary").read_text()


def test_cells_take_short_turns_in_changing_order_and_count_their_durations():
    cells = cell("a"), cell("b"), cell("c", duration=0.15, pause=0.002)
    samples = [outcome.samples[0] for outcome in run(*cells)]
    order = "".join(tag for tag, _ in itertools.groupby(diary()))
    assert min(map(order.count, "ab")) >= 3
    assert {"ab", "ba"} <= {order[at : at + 2] for at in range(len(order))}
    assert len({sample.set_id for sample in samples} - {""}) == 1
    for each, sample in zip(cells, samples, strict=True):
        assert sample.repeat == 2 and sample.seconds >= each.duration
        assert diary().count(each.env.kwargs["tag"]) == sample.steps + sample.warmup_steps
    assert samples[2].steps_per_second < 1 / 0.002


def test_compared_cells_take_their_turns_next_to_each_other(monkeypatch):
    def pair(tag):
        return [dataclasses.replace(cell(tag, duration=0.15), seed=seed) for seed in (0, 1)]

    monkeypatch.setattr(EnvRepeat, "draw_turn_seconds", lambda _: 0.025)
    outcomes = run(*pair("a"), *pair("b"))
    # Six, unless the machine stalled a cell, which then counts for longer.
    rounds = int(max(outcome.samples[0].seconds for outcome in outcomes) / 0.025)
    turns_of_a_subject = len(list(itertools.groupby(diary())))
    assert turns_of_a_subject <= 2 * (1 + rounds)  # with the warm-up


def test_envs_and_their_workers_step_with_the_usual_garbage_collector():
    methods = map(MethodSpec, ("forloop", "subprocess"))
    run(*(dataclasses.replace(cell("a", "Collector"), method=method) for method in methods))
    assert set(diary().splitlines()) == {str(gc.get_threshold())}


def test_a_cell_that_spins_in_a_session_of_its_own_is_quiet_in_the_others_turns():
    run(cell("a"), cell("s", "Spinner"))
    steps = diary()[diary().index("a") : diary().rindex("a")]
    assert steps.count("!") > 10
    assert not re.search(
        "a{5}!+a", steps
    )  # a stop may arrive as the next turn begins, not within it


@pytest.mark.slow
def test_a_cell_that_crashes_or_hangs_in_its_turn_fails_alone():
    good, crashed, hung = run(cell("a"), cell("b", "Crasher"), cell("c", "Hanger"), timeout=8)
    assert good.status == "ok" and good.samples[0].seconds >= 0.3
    assert "SIGSEGV" in crashed.reason and "hung while stepping" in hung.reason


def test_a_cell_that_cannot_start_beside_another_is_left_for_later():
    found = run(cell("a", "Exclusive"), cell("b", "Exclusive"))
    assert {each.whole_windows or each.status for each in found} == {
        "it failed beside the others",
        "ok",
    }


def test_a_set_that_takes_half_of_the_memory_is_given_up(monkeypatch):
    left = itertools.chain([100, 90], itertools.repeat(49))
    monkeypatch.setattr(sets, "available_bytes", lambda: next(left))
    with pytest.raises(sets.CrowdedError):
        run(cell("a"), cell("b"))


def test_a_one_worker_cell_takes_its_turns_on_the_cpus_of_the_wider_ones():
    if len(detect().cores) < 2:
        pytest.skip("two cores are needed")
    wide = CellSpec(EnvSpec("CartPole-v1"), MethodSpec("native_sync"), 2, 8, 8, 0.05, 0)
    [narrow], [beside] = (outcome.samples for outcome in run(cell("a", "CpuLogger"), wide))
    assert narrow.toured_cpus == beside.planned.cpus and not beside.toured_cpus
    assert set(diary().splitlines()) == {str({cpu}) for cpu in beside.planned.cpus}
    assert not narrow.observed.mismatches


def test_a_rotation_stays_on_its_own_kind_of_core():
    machine = parse_synthetic("pack:2 numa:1 l3:2 core:2 pu:2")
    assert CpuRotation(0, range(16), machine).cpus == (0, machine.cores[1].cpus[0])
    assert CpuRotation(0, [0], machine).cpus == (0,)


def test_an_env_that_would_make_up_for_its_stops_leaves_the_set():
    cells = cell("a", duration=0.05), cell("p", "Paced", duration=0.05)
    steady, paced = run_together(cells, untried=[cells[1].id])
    assert steady.status == "ok" and paced.whole_windows == "its env keeps to the wall clock"
