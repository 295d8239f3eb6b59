"""A user's own program as a cell."""

import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from descendants import assert_all_end, eventually
from hypothesis import given, settings
from hypothesis import strategies as st
from repeats import run_repeat

from envscale.jobs.program.command import words_for
from envscale.launcher.topology import detect, parse_synthetic
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec, PlannedPlacement, RankSpec

LAPTOP = "hardware=laptop"
AMDAHL = (sys.executable, "-S", str(Path(__file__).parents[2] / "support/amdahl.py"))
METRIC = 'echo "$1" >> "$ENVSCALE_METRICS"'


def cell_of(*command, workers=1, method="command", **fields):
    names = EnvSpec("program"), MethodSpec(method)
    return CellSpec(*names, workers, workers, workers, command=command, **fields)


def run(tmp_path, *command, timeout=None, machine=None, notify=print, **fields):
    cell = cell_of(*command, **fields)
    return run_repeat(cell, 0, machine, tmp_path / "0", timeout=timeout, notify=notify)


def planned_words(desk, *arguments):
    cells = desk.plan(LAPTOP, *arguments)["cells"]
    return [shlex.split(cell["numactl"][0])[3:] for cell in cells]


def test_placeholders_are_filled_and_other_braces_are_kept(desk):
    axes = ("workers=2", "seed=7", "params.lr=1e-3,3e-4", "params.net={sizes:[8,8],norm:true}")
    words = ["-w={workers}", "{seed}/{params.lr}", "{params.net.sizes}", "{params.net.norm}"]
    kept = ['{"a":{"b":1}}', "${HOME}", "{}", "--", "-m"]
    first, second = planned_words(desk, *axes, "--", "echo", *words, "{{seed}}", *kept)
    assert first == ["echo", "-w=2", "7/0.001", "[8,8]", "true", "{seed}", *kept]
    assert second[2] == "7/0.0003"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text() | st.sampled_from(["{seed}", "a b", "$(x)", "\\1", ""]))
def test_a_value_stays_one_argument(text):
    rank = RankSpec(cell_of("a", "{params.x}", params={"x": text}), PlannedPlacement(1), 1, 1)
    assert words_for(rank, 0, 1) == ["a", text]


def test_a_program_runs_once_on_all_cpus_unless_it_takes_workers(desk):
    [whole] = desk.plan(LAPTOP, "--", "true")["cells"]
    assert (whole["env"], whole["workers"], whole["repeats"]) == ("true", 12, 1)
    curve = desk.plan(LAPTOP, "--", *AMDAHL, "{workers}")["cells"]
    assert [(c["env"], c["workers"]) for c in curve] == [("amdahl.py", n) for n in (1, 2, 4, 8, 12)]


def test_a_sweep_file_holds_a_command(desk, monkeypatch):
    monkeypatch.setenv("DATA", "a b")
    sweep = "command: echo ${oc.env:DATA} {params.n} {env.id}\nworkers: 1\nenv: ant\n"
    desk.write("s.yaml", sweep + "params: {n: [1, '${workers}0']}")
    assert planned_words(desk, "sweep=s.yaml") == [
        ["echo", "a b", n, "Ant-v5"] for n in ("1", "10")
    ]
    assert planned_words(desk, "sweep=s.yaml", "params.n=1", "--", "true") == [["true"]]


def test_each_numa_node_gets_its_share(desk):
    axes = ("hardware=tpu_vm", "workers=5", "method=command_numa")
    [cell] = desk.plan(*axes, "--", "echo", "{rank}/{num_ranks}:{workers}")["cells"]
    assert [line.split()[2:] for line in cell["numactl"]] == [
        ["--preferred=0", "echo", "0/2:3"],
        ["--preferred=1", "echo", "1/2:2"],
    ]


def test_a_programs_worker_counts_share_a_job(desk):
    axes = ("workers=1,2", "seed=0,1", "duration=8m")
    plan = desk.plan(LAPTOP, *axes, "--", "echo", "{workers}", "{seed}")
    seeds = {cell["id"]: cell["seed"] for cell in plan["cells"]}
    assert [[seeds[each] for each in job] for job in plan["arrays"][0]["jobs"]] == [[0, 0], [1, 1]]


def test_an_axis_that_the_program_cannot_see_is_pointed_out(desk):
    err = desk.envscale("plan", "seed=0,1", "params.a=1,2", "--", "echo", "{params.a}").err
    assert "the command has no {seed}" in err and "params.a" not in err
    err = desk.envscale("plan", "params.a={n:1},{n:2}", "--", "echo", "{params.a.n}").err
    assert "the command has no" not in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-- echo {wokers}", "unknown placeholder 'wokers'; did you mean 'workers'?"),
        ("params.lr=1 -- echo {params.rate}", "unknown placeholder 'params.rate'"),
        ("-- echo {seed:03d}", "takes no format"),
        ("-- no-such-program", "not on the PATH"),
        ("-- 'echo hello'", "a word of its own"),
        ("-- sh absent.sh", "cannot run 'absent.sh'"),
        ("workers=1 --", "needs a program"),
        ("workers=1 python train.py", "put `--` before a program"),
        ("params.lr=1", "params are for a program"),
        ("method=command", "needs a program"),
        ("sweep=scaling -- true", "method=forloop steps envs"),
        ("pause=1ms -- true", "pause is for envs"),
        ("out=~nobody-at-all/a -- true", "no such user's home"),
        ("workers=100000 -- true", "no room"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(desk, arguments, message):
    assert message in desk.refusal("run", *shlex.split(arguments))
    assert not (desk.folder / "outputs").exists()


def test_a_run_is_confined_and_measured(tmp_path):
    script = """
import json, os, time
memory = b"x" * 50_000_000
while time.process_time() < 0.3: pass
with open(os.environ["ENVSCALE_METRICS"], "a") as metrics:
    print(json.dumps(dict(loss=9, cpus=len(os.sched_getaffinity(0)), name="text")), file=metrics)
    print(json.dumps(dict(loss=2, eval=dict(mean="1.5"), bad=float("nan"))), file=metrics)
time.sleep(0.3)
"""
    notices = []
    outcome = run(tmp_path, sys.executable, "-S", "-c", script, notify=notices.append)
    [sample] = outcome.samples
    metrics = {"loss": 2, "cpus": 1, "eval.mean": 1.5, "bad": float("nan")}
    assert sample.extras == pytest.approx(metrics, nan_ok=True)
    assert notices[-1] == "the metric bad ended as nan"
    assert 0.3 <= sample.cpu_seconds <= sample.seconds - 0.25
    assert 50e6 < sample.peak_memory_bytes < 100e6
    assert [thread.cpus for thread in sample.observed.threads] == [sample.planned.cpus]
    assert sample.observed.mismatches == ()


@pytest.mark.slow
def test_a_timer_reports_its_split(tmp_path):
    script = """
import time
from envscale.diagnose import Timer
timer = Timer()
with timer.env: time.sleep(0.1)
with timer.learning: time.sleep(0.9)
"""
    [sample] = run(tmp_path, sys.executable, "-c", script).samples
    assert sample.split["learning"] >= 0.9 and 0.1 <= sample.split["env"] < 0.9
    assert "learner_bound" in [cause.name for cause in sample.causes]


@pytest.mark.parametrize(
    ("script", "exit_status", "reason"),
    [
        ("exit 3", 3, "exited with status 3"),
        ("kill -TERM $$", -15, "was killed by SIGTERM"),
        ("sleep 100", None, "was stopped at timeout=2 s"),
        (METRIC, 0, "line 1 of its metrics is not a JSON object: 'loss=1'"),
    ],
)
def test_a_failure_is_told_with_the_last_output(tmp_path, script, exit_status, reason):
    orphan = 'setsid sleep 100 & echo $! > "$ENVSCALE_FOLDER/pid"'
    outcome = run(tmp_path, "sh", "-c", f"{orphan}; echo bye; {script}", "sh", "loss=1", timeout=2)
    assert (outcome.status, outcome.exit_status, outcome.log) == ("failed", exit_status, "bye\n")
    assert reason in outcome.reason and outcome.reason.endswith("its last output: bye")
    assert not psutil.pid_exists(int((tmp_path / "0/pid").read_text()))


def test_one_rank_that_fails_ends_the_others(tmp_path):
    if detect().cpus[:2] != (0, 1):
        pytest.skip("the made-up machine needs CPUs 0 and 1")
    two = {"machine": parse_synthetic("Package:2 Core:1 PU:1"), "workers": 2}
    two |= {"method": "command_numa", "placement": {"rank_per": "package", "memory": "none"}}
    outcome = run(tmp_path, "sh", "-c", "[ {rank} = 1 ] && exit 4; sleep 100", **two)
    assert outcome.reason.startswith("rank 1 exited with status 4")


def test_another_try_starts_with_an_empty_folder(tmp_path):
    for earlier in range(3):
        [sample] = run(tmp_path, "mkdir", "{folder}/checkpoint").samples
        assert sample.earlier_attempts == earlier
    assert (tmp_path / "0.try1/checkpoint").exists()


def test_a_study_goes_on_past_a_failure_and_resumes_and_extends(desk):
    command = ("--", "sh", "-c", 'echo run {params.n}; [ ! -e "fail-{params.n}" ]')
    trap = desk.write("fail-1")
    assert desk.envscale("run", "workers=1", "params.n=1,2", "out=study", *command).status == 1
    assert [(r.status, r.exit_status) for r in desk.results()] == [("failed", 1), ("ok", 0)]
    logs = desk.envscale("logs", "study").out
    assert logs.count("\nrun 1\n") == 1 and "exited with status 1" in logs and "run 2" not in logs
    assert desk.envscale("logs", "study", "params.n=2").out.endswith("<==\nrun 2\n")
    assert "no cell matches" in desk.refusal("logs", "study", "params.n=9")
    assert "repeats: 1 of 2 done" in desk.envscale("status", "study").out
    trap.unlink()
    assert desk.envscale("resume", "study").status == 0
    assert desk.envscale("extend", "study", "params.n=3").status == 0
    assert [result.spec.params["n"] for result in desk.results()] == [1, 2, 3]
    assert [result.summary().earlier_attempts for result in desk.results()] == [(1,), (0,), (0,)]


@pytest.mark.slow
def test_extend_refuses_params_that_now_resolve_otherwise(desk, monkeypatch):
    monkeypatch.setenv("DATA", "old")
    request = ("params.data=${oc.env:DATA}", "out=study", "--", "echo", "{params.data}{seed}")
    assert desk.envscale("run", *request).status == 0
    monkeypatch.setenv("DATA", "new")
    assert "has changed since the study was made" in desk.refusal("extend", "study", "seed=1")


@pytest.mark.slow
def test_logs_and_status_follow_a_running_study(desk):
    trap = desk.write("hang-2")
    axes = ("workers=1", "seed=1,2", "repeats=2", "out=study")
    study = desk.start("run", *axes, "--", *AMDAHL, "{workers}", "{seed}", "0")
    program = desk.await_start("2")
    eventually(lambda: "training with 1 workers" in desk.envscale("logs", "study").out)
    status = desk.envscale("status", "study").out
    assert "repeats: 2 of 4 done" in status and f"process {study.pid} on" in status
    assert "s of work left" in status and "seed=2 (0 of 2 repeats)" in status
    follower = desk.start("logs", "--follow", "study", "seed=2")
    assert "seed=2" in follower.stdout.readline()
    trap.unlink()
    assert follower.stdout.read().count("training with") == 2
    assert (study.wait(), follower.wait()) == (0, 0)
    assert_all_end([program])


@pytest.mark.slow
def test_an_envs_output_and_traceback_are_in_its_logs(desk):
    env = (
        "import gymnasium\ndef make(fail):\n    print('building', flush=True)\n    assert not fail"
    )
    desk.write("loud.py", env + "\n    return gymnasium.make('CartPole-v1')")
    axes = ("env.id=loud:make", "env.kwargs.fail=false,true", "method=forloop", "workers=1")
    desk.envscale("run", *axes, "duration=0.05", "warmup=0", "repeats=1", "out=study")
    assert "building" in desk.envscale("logs", "study", "done").out
    failed = desk.envscale("logs", "study").out
    assert failed.count("\nbuilding\n") == 1 and "assert not fail" in failed


def peak_kilobytes(*command):
    """A small process stands between, since a child starts with its parent's high-water mark."""
    measure = "import subprocess as s, sys, resource as r; s.run(sys.argv[1:], stdout=s.DEVNULL,"
    measure += "check=True); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", measure, sys.executable, "-m", "envscale", *command]
    return int(subprocess.check_output(command))


@pytest.mark.slow
def test_a_gigabyte_of_output_does_not_fill_memory(desk):
    flood = ("sh", "-c", "yes | head -c 1000000000")
    try:
        assert peak_kilobytes("run", "out=study", "--", *flood) < 300_000
        assert peak_kilobytes("logs", "study") < 300_000
        assert desk.envscale("logs", "-n2", "study").out.endswith("<==\ny\ny\n")
    finally:
        [log] = desk.folder.glob("study/cells/*/0/rank-0.log")
        size = log.stat().st_size
        log.unlink()
    assert size == 10**9


@pytest.mark.parametrize(("axes", "threads"), [({"workers": 1}, "1 1"), ({}, "7 5")])
def test_swept_workers_beat_exported_thread_counts(tmp_path, monkeypatch, axes, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.setenv("MKL_NUM_THREADS", "5")
    seen = tmp_path / "seen"
    run(tmp_path, "sh", "-c", f"echo $OMP_NUM_THREADS $MKL_NUM_THREADS > {seen}", axes=axes)
    assert seen.read_text().strip() == threads
