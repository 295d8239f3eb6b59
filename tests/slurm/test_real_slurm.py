"""Studies on Debian's Slurm, in the throw-away cluster, with and without accounting."""

import contextlib
import functools
import json
import os
import shlex
import sys
import time
from importlib.resources import files
from pathlib import Path

import pytest
from descendants import assert_all_end, eventually
from sandboxes import ask, assert_resume_runs_only, connect, hanging_job, running
from studies import BRIEF, trapped

from envscale.launcher.topology import detect

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm")]

on_both = pytest.mark.parametrize("slurm", ["plain", "accounting"], indirect=True)


@pytest.fixture(scope="module")
def clusters():
    """Starts each kind of cluster when it is first asked for."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda kind: stack.enter_context(running(kind == "accounting")))


@pytest.fixture
def slurm(request, clusters, desk, monkeypatch):
    connect(desk, monkeypatch, lambda: clusters(getattr(request, "param", "plain")))
    yield ask
    ask("scancel", f"--user={os.getuid()}")
    eventually(lambda: not ask("squeue", "--noheader"))


def ending_of(desk):
    job = desk.status()["cells"][0]["job"]
    return ask("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")


@on_both
def test_a_study_outlives_its_submitter(desk, slurm):
    gate = desk.write("hang-a")
    chunks = ("slurm.pack=1s", "slurm.max_array=2")
    submitter = desk.start("submit", "--wait", *trapped("a", "b", "c"), *chunks, "out=study")
    assert "queued 3 cells in 3 jobs" in submitter.stderr.readline()
    desk.await_start("a")
    submitter.kill()
    gate.unlink()

    eventually(lambda: not slurm("squeue", "--noheader"), timeout=120)
    answer = desk.in_new_process("status", "study")
    assert answer.status == 0 and "3 cells: 3 done" in answer.out
    rows = desk.rows()
    assert [(row["hardware"], row["status"]) for row in rows] == [("sandbox", "ok")] * 3
    assert all(float(row["fps"]) > 0 for row in rows)
    for result in desk.results():
        assert result.provenance.slurm["exclusive"] == "true"
        assert result.provenance.slurm["node"] in ("node1", "node2")
    first, second, third = (cell["job"] for cell in desk.status()["cells"])
    assert second == first.replace("_0", "_1") != first and "_" not in third


def test_a_two_node_cell_reports_the_sum_and_fails_as_one(desk, slurm):
    desk.write("crash-b")
    assert desk.envscale("submit", "--wait", *trapped("b", "a"), "nodes=2", "out=study").status == 1
    crashed, whole = desk.results()
    assert crashed.status == "failed" and not crashed.samples
    first, second = whole.samples
    assert (first.node, second.node) == (0, 1)
    assert whole.provenance.slurm["node_list"] == "node[1-2]"
    assert abs(first.started_at - second.started_at) < 1
    total = first.steps_per_second + second.steps_per_second
    assert whole.summary().steps_per_second == pytest.approx([total])


@on_both
def test_resume_after_a_crash(desk, slurm):
    trap = desk.write("crash-a")
    answer = desk.envscale("submit", "--wait", *trapped("a", "b"), "out=study")
    assert answer.status == 1 and "SIGSEGV" in answer.err
    assert desk.states() == ["failed", "done"] and "SIGSEGV" in desk.reasons()[0]
    assert ending_of(desk) == "FAILED"  # or mail-type=FAIL would send nothing
    trap.unlink()
    assert_resume_runs_only(desk, "a")
    assert ending_of(desk) == "COMPLETED"


@on_both
def test_resume_after_a_cancel(desk, slurm):
    _, rank = hanging_job(desk)
    assert "the rest is in the queue" in desk.envscale("resume", "study").err
    assert "cancelled 1 job" in desk.envscale("cancel", "study").err
    assert not slurm("squeue", "--noheader")
    assert_all_end([rank])
    assert desk.states() == ["done", "missing"] and desk.reasons()[1] == "cancelled"
    (desk.folder / "hang-b").unlink()
    assert_resume_runs_only(desk, "b")


@on_both
def test_the_reason_survives_when_the_queue_forgets_the_job(desk, slurm, request):
    job, _ = hanging_job(desk)
    slurm("scancel", job)
    eventually(lambda: not desk.status()["active"])
    desk.stub("squeue", "")
    if request.node.callspec.params["slurm"] == "accounting":  # then sacct alone must do
        for log in desk.folder.glob("study/runs/1/logs/*.out"):
            log.write_text("")
    eventually(lambda: desk.reasons() == ["", "cancelled"])
    (desk.folder / "bin/squeue").unlink()


@pytest.mark.parametrize(
    ("slurm", "event"),
    [("plain", "requeue"), ("accounting", "requeue"), ("plain", "pre-emption")],
    indirect=["slurm"],
)
def test_a_requeued_job_runs_only_what_is_missing(desk, slurm, event):
    job, rank = hanging_job(desk)
    kept = desk.files()
    if event == "requeue":
        slurm("scontrol", "requeue", job)
    else:
        slurm("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
    assert_all_end([rank])
    (desk.folder / "hang-b").unlink()
    assert desk.status()["active"]

    answer = desk.envscale("resume", "--wait", "study")
    assert answer.status == 0 and "nothing to resume" in answer.err
    assert desk.started() == "abb" and kept.items() < desk.files().items()
    assert [(len(r.samples), r.provenance.attempt) for r in desk.results()] == [(1, 0), (1, 1)]


def test_a_job_near_its_time_limit_requeues_itself_and_keeps_its_repeats(desk, slurm):
    # After one repeat of 26 s, a second does not fit safely in the minute.
    # As in a container, the job's Python has none of Slurm's commands.
    contained = f"slurm.python='env PATH=/nowhere {sys.executable}'"
    request = (*trapped("a"), "repeats=2", "slurm.time=1", contained, "out=study")
    trap = desk.write("hang-a")
    assert desk.envscale("submit", *request).status == 0
    job = desk.status()["cells"][0]["job"]
    rank = desk.await_start("a")
    eventually(lambda: time.time() > rank.create_time() + 26)
    trap.unlink()

    assert desk.envscale("resume", "--wait", "study").status == 0
    [result] = desk.results()
    assert desk.started() == "aa" and [sample.repeat for sample in result.samples] == [0, 1]
    assert (result.provenance.slurm["job_id"], result.provenance.attempt) == (job, 1)


def test_a_failing_setup_line_fails_the_job_and_setup_may_bring_the_env(desk, slurm):
    desk.write("modules/far_env.py", "from trap_env import make")
    setup = ["set -eu", "test -e licence && true", "export PYTHONPATH=$PWD/modules:$PWD"]
    desk.write("conf/site/mine.yaml", json.dumps({"setup": setup}))
    request = ("--config-dir", "conf", "site=mine", *trapped("a"), "env.id=far_env:make")
    answer = desk.envscale("submit", "--wait", *request, "out=study")
    assert answer.status == 1 and ending_of(desk) == "FAILED" and not desk.started()
    assert "slurm.setup failed with status 1: test -e licence && true" in answer.err

    desk.write("licence")
    assert desk.envscale("resume", "--wait", "study", "slurm.python=/no/python").status == 1
    assert "/no/python: No such file" in desk.reasons()[0]
    assert desk.envscale("resume", "--wait", "study", "slurm.python=null").status == 0


def test_a_cell_that_moves_is_labelled_by_where_it_ran_and_leaves_its_repeats(desk, slurm):
    trap = desk.write("hang-4")
    request = (*trapped("a", "b"), "repeats=2", "out=study")
    assert desk.envscale("submit", *request).status == 0
    desk.await_start("b", times=2)
    desk.envscale("cancel", "study")
    trap.unlink()
    assert desk.envscale("resume", "--wait", "study", "slurm.partition=urgent").status == 0
    assert desk.started() == "aabb" + "bb"
    assert [(row["hardware"], row["status"]) for row in desk.rows()] == [
        ("sandbox", "ok"),
        ("urgent", "ok"),
    ]


def test_compared_cells_take_turns_in_a_job_and_extend_adds_only_what_is_new(desk, slurm):
    pair = ("env=cartpole", "method=forloop,native_sync", *BRIEF, "out=study")
    assert desk.envscale("submit", "--wait", *pair).status == 0
    first, second = (result.summary().sets for result in desk.results())
    assert first == second and all(first)
    kept = desk.files()
    assert desk.envscale("extend", "--wait", "study", "env=cartpole,ant").status == 0
    assert desk.states() == ["done"] * 4 and kept.items() < desk.files().items()


def test_submitting_from_inside_an_array_job(desk, slurm):
    workers = min(2, detect().usable_cpu_count)  # more than the outer job has
    submit = [sys.executable, "-m", "envscale", "submit", *trapped("a"), f"workers={workers}"]
    step = shlex.join(["srun", "--cpu-bind=cores", *submit, "out=study"])
    slurm("sbatch", "--wait", "--array=3", "--cpus-per-task=1", f"--wrap={step}")
    assert desk.envscale("resume", "--wait", "study").status == 0
    [result] = desk.results()
    assert result.provenance.attempt == 0 and "array_job_id" not in result.provenance.slurm
    assert len(result.samples[0].planned.cpus) == workers


def test_part_of_a_node_from_a_site_file_and_with_awkward_text(desk, slurm):
    text = 'it\'s "$(touch hit)" `touch hit`; #SBATCH --hold é'
    site = {"partition": "sandbox", "cpus": 1, "time": "1:30:00", "setup": ["touch set-up"]}
    desk.write("conf/site/mine.yaml", json.dumps(site | {"extra": {"comment": text}}))
    request = ("--config-dir", "conf", "site=mine", *trapped("a"), f"out=s {text}")
    assert desk.envscale("submit", "--wait", *request).status == 0
    [result] = desk.results(f"s {text}")
    assert result.provenance.slurm["exclusive"] == "false"
    job = result.provenance.slurm["job_id"]
    shown = slurm("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%l %k")
    assert shown == f"1:30:00 {text}"
    assert Path("set-up").exists() and not list(desk.folder.rglob("hit"))


@pytest.mark.parametrize(
    ("override", "reason"),
    [
        ("slurm.partition=sandbax", "did you mean 'sandbox'? (Slurm says: invalid partition"),
        ("nodes=3", "Requested node configuration is not available"),
        ("slurm.cpus=100000", "Requested node configuration is not available"),
        ("slurm.mem=900T", "Requested node configuration is not available"),
        ("slurm.constraint=a100", "Invalid feature specification"),
        ("slurm.reservation=mine", "reservation is invalid"),
        ("slurm.extra.no-such-option=1", "unrecognized option"),
        ("slurm.time=2-0", "PartitionTimeLimit"),
        ("hardware.topology=Package:7 [NUMANode] Core:11 PU:1", "has 77 CPUs"),
        ("out=100%", "cannot write logs"),
    ],
)
def test_an_impossible_request_is_refused_before_anything_is_queued(desk, slurm, override, reason):
    before = set(desk.folder.iterdir())
    assert reason in desk.refusal("submit", *trapped("a"), override)
    assert not slurm("squeue", "--noheader") and set(desk.folder.iterdir()) == before


def test_the_plain_script_runs_a_study_and_then_resumes_it(desk, slurm, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    script = str(files("envscale.slurm") / "study.sbatch")
    trap = desk.write("crash-b")
    for states in (["done", "failed"], ["done", "done"]):
        slurm("sbatch", script, "study", *trapped("a", "b"))
        eventually(lambda: not slurm("squeue", "--noheader"), timeout=120)
        assert desk.states() == states
        trap.unlink(missing_ok=True)
    assert desk.started() == "abb"
