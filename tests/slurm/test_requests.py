"""What is asked of Slurm, read from `envscale plan`. No cluster is needed."""

import json
import shlex
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envscale.launcher.grouping import estimated_seconds
from envscale.launcher.run.processes import OutOfTimeError
from envscale.launcher.topology import parse_synthetic
from envscale.slurm.allocation import GRANT_VARIABLE, SlurmAllocation
from envscale.slurm.commands import clean_environment
from envscale.slurm.config import SlurmConfig
from envscale.slurm.packing import pack
from envscale.slurm.site import Limits, Target
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

ONE_CELL = ("hardware=laptop", "env=ant", "method=forloop", "workers=2")


def options_of(desk, *overrides):
    [array] = desk.plan(*ONE_CELL, *overrides)["arrays"]
    lines = array["script"].splitlines()
    [srun] = [shlex.split(line) for line in lines if line.startswith("srun")]
    sbatch = [shlex.split(line)[1:] for line in lines if line.startswith("#SBATCH")]
    return [option for [option] in sbatch], srun


def test_whole_nodes_by_default(desk):
    sbatch, srun = options_of(desk)
    assert {"--exclusive", "--mem=0", "--ntasks=1", "--requeue"} <= set(sbatch)
    assert "--cpu-bind=none" in srun
    assert not any("cpus-per-task" in word or "wckey" in word for word in sbatch + srun)


@pytest.mark.parametrize(("override", "cpus"), [("slurm.cpus=6", 6), ("slurm.exclusive=false", 4)])
def test_part_of_a_node_is_asked_of_both_sbatch_and_srun(desk, override, cpus):
    sbatch, srun = options_of(desk, override)
    assert f"--cpus-per-task={cpus}" in set(sbatch) & set(srun)
    assert "--exclusive" not in sbatch and "--mem=0" not in sbatch


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "minutes"), [("90", 90), ("90m", 90), ("1:30:00", 90), ("1-00:00:00", 1440)]
)
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_time_limit_is_the_same_in_a_file_and_an_override(desk, text, minutes, quote):
    desk.write("conf/site/mine.yaml", f"time: {quote}{text}{quote}")
    for way in (["--config-dir", "conf", "site=mine"], [f"slurm.time={quote}{text}{quote}"]):
        assert f"--time={minutes}" in options_of(desk, *way)[0]


def test_extra_options_are_switches_or_have_a_value(desk):
    extra = ("comment=true", "contiguous=True", "hold=false", "no_requeue=null")
    sbatch, _ = options_of(desk, *(f"slurm.extra.{each}" for each in extra))
    assert {"--comment=true", "--contiguous", "--no-requeue"} <= set(sbatch)
    assert "--hold" not in sbatch and "--requeue" not in sbatch


def test_text_stays_one_word(desk):
    text = 'it\'s "$(touch hit)" `a`; b #SBATCH --hold'
    sbatch, srun = options_of(desk, f"slurm.extra.comment={text}", f"out=o {text}")
    assert f"--comment={text}" in sbatch and "--hold" not in sbatch
    assert srun[-1] == f"{desk.folder}/o {text}/runs/1/logs"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("slurm.partition=a\n#SBATCH --hold", "slurm.partition"),
        ("slurm.account=$(touch hit)", "slurm.account"),
        ("slurm.qos=a b", "slurm.qos"),
        ("slurm.constraint=a;b", "slurm.constraint"),
        ("slurm.reservation=`a`", "slurm.reservation"),
        ("slurm.mem=1G --hold", "slurm.mem"),
        ("slurm.time=5\ntouch hit", "slurm.time"),
        ("slurm.extra.comment=a\ntouch hit", "must be one line"),
        ("slurm.extra.a\ntouch hit=1", "not the name of an sbatch option"),
        ("slurm.extra.wra=touch hit", "envscale sets sbatch's --wrap"),
        ("slurm.extra.comment=", "has no value"),
        ("slurm.cluster='a,b'", "not the name of one cluster"),
        ("slurm.extra.clusters=b", "use slurm.cluster="),
        ("slurm.gpus=1 --hold", "slurm.gpus"),
        ("slurm.python=--prolog=hit python", "not a program"),
        ("slurm.python=python\ntouch hit", "not a program"),
        ("slurm.setup=if true; then", "bash cannot read"),
        ("slurm.extra.time=5", "use slurm.time="),
        ("slurm.setup=true\n#SBATCH --hold", "in slurm.extra"),
        ("out=a\ntouch hit", "choose another out="),
        ("out=a%x", "choose another out="),
        ("out=a\\b", "choose another out="),
        ("slurm.cpus=0", "at least 1"),
        ("slurm.cpus=1", "no room for 2 workers"),
        ("duration=2h", "raise slurm.time or lower duration"),
    ],
)
def test_nothing_becomes_shell_code_or_another_sbatch_line(desk, override, message):
    desk.cluster("main*|1:00:00|1|6|2|(null)")
    assert message in desk.refusal("submit", *ONE_CELL, override)


def test_the_site_gives_the_machine_the_limits_and_the_array_size(desk):
    nodes = ["main*|30:00|2|32|2|rome", "main*|30:00|2|64|2|milan,ib", "gpu|infinite|1|4|1|(null)"]
    desk.cluster(*nodes, settings="MaxArraySize = 1001\nSchedulerParameters = max_array_tasks=4")
    desk.stub("sbatch", "")
    axes = ("env=ant", "method=native_sync", "workers=cpus", "duration=5m", "seed=range(9)")
    plan = desk.plan("slurm.constraint=milan&ib", *axes)
    assert {cell["workers"] for cell in plan["cells"]} == {256}
    assert [len(array["jobs"]) for array in plan["arrays"]] == [4, 4, 1]
    assert all(15 < array["minutes"] <= 30 for array in plan["arrays"])


def test_reserved_cores_are_left_out_and_a_cpu_may_be_a_core(desk):
    node = "NodeName=n1 CoresPerSocket=32 CPUEfctv=56 CPUTot=64 AvailableFeatures=(null) Sockets=2"
    node += " RealMemory=1000 State=IDLE ThreadsPerCore=2 Partitions=main Reason=CPUTot=0"
    partition = "PartitionName=main Default=YES MaxTime=00:30:00 State=UP"
    desk.stub("scontrol", f"echo CLUSTER: far; echo {partition}; echo '{node}'")
    desk.stub("sbatch", '[ "$(grep -c -- --clusters=far)" = 1 ]')
    request = ("env=ant", "method=native_numa", "slurm.cluster=far", "slurm.exclusive=false")
    plan = desk.plan(*request, "workers=cpus")
    assert plan["hardware"] == "far:main" and plan["arrays"][0]["cpus"] == 56
    [cell] = plan["cells"]
    assert cell["workers"] == 112
    assert ["0-55" in cell["numactl"][0], "64-119" in cell["numactl"][1]] == [True, True]
    assert desk.plan(*request, "workers=48")["arrays"][0]["cpus"] == 48
    assert desk.plan(*request, "workers=cpus", "slurm.cpus=3")["cells"][0]["workers"] == 6


def partitions(desk, settings="", **limits):
    rows = [f"{name}|{limit}|1|6|2|(null)" for name, limit in limits.items()]
    desk.cluster(*rows, settings=settings)
    desk.stub("sbatch", '[ "$1" = --test-only ] || echo Submitted batch job 7')
    desk.stub("squeue", "")


@pytest.mark.parametrize(
    ("overrides", "time", "node_hours"),
    [
        (["slurm.partition=long"], 2880, 96),
        (["slurm.partition=long", "nodes=2"], 2880, 192),
        (["slurm.partition=short"], 30, 1),
        (["slurm.partition='short,long'"], 2880, 96),
        (["slurm.partition='short,long'", "slurm.time=3h"], 180, 6),
        (["slurm.partition=endless"], 0, None),
        (["slurm.partition=long", "duration=1h"], 79, pytest.approx(2, rel=0.01)),
    ],
)
def test_a_program_without_a_duration_gets_all_the_time_there_is(desk, overrides, time, node_hours):
    partitions(desk, short="30:00", long="2-00:00:00", endless="infinite")
    plan = desk.plan(*overrides, "seed=0,1", "--", "echo", "{seed}")
    [array] = plan["arrays"]
    assert f"--time={time}\n" in array["script"] and plan["node_hours"] == node_hours


def test_submit_says_what_a_program_without_a_duration_may_cost(desk):
    partitions(desk, long="2-00:00:00")
    err = desk.envscale("submit", "slurm.partition=long", "seed=0,1", "--", "echo", "{seed}").err
    assert "2 jobs, up to about 96.00 node-hours" in err and "all the time that it may have" in err


def test_no_limit_is_guessed_away_from_the_cluster(desk):
    [array] = desk.plan("--", "true")["arrays"]
    assert "--time" not in array["script"]
    assert "no known limit" in desk.envscale("plan", "--", "true").out


def test_a_site_that_enforces_every_partitions_limit_gets_the_shortest(desk):
    partitions(desk, "EnforcePartLimits = ALL", short="30:00", long="2-00:00:00")
    assert desk.plan("slurm.partition='short,long'", "--", "true")["arrays"][0]["minutes"] == 30


@pytest.mark.parametrize(
    "answer", ["41", "41;far", "your job 3 today\\nSubmitted batch job 41 on cluster far"]
)
@pytest.mark.parametrize(("seeds", "ids"), [("0", ["41"]), ("0,1", ["41_0", "41_1"])])
def test_the_id_is_found_in_what_a_wrapper_of_sbatch_prints(desk, answer, seeds, ids):
    partitions(desk, main="1:00:00")
    desk.stub("sbatch", f"printf '{answer}\\n'")
    request = ("slurm.partition=main", f"seed={seeds}", "out=study", "--", "echo", "{seed}")
    assert desk.envscale("submit", *request).status == 0
    assert [cell["job"] for cell in desk.status()["cells"]] == ids
    assert all((desk.folder / f"study/runs/1/logs/{each}_submitted.pkl").exists() for each in ids)


def test_an_answer_without_an_id_is_no_traceback(desk):
    partitions(desk, main="1:00:00")
    desk.stub("sbatch", "echo thanks")
    assert "no job id, only 'thanks'" in desk.refusal("submit", "slurm.partition=main", *ONE_CELL)


@pytest.mark.parametrize(("names", "state"), [("a", "stuck"), ("a,b", "waiting")])
def test_one_partitions_limit_does_not_doom_a_job_for_either(desk, names, state):
    partitions(desk, a="1:00:00", b="1:00:00")
    assert desk.envscale("submit", f"slurm.partition='{names}'", *ONE_CELL, "out=study").status == 0
    row = f"${{name#--name=}}|N/A|PENDING|PartitionNodeLimit|5:00|{names}"
    desk.stub("squeue", f'for name; do :; done; echo "{row}"')
    assert desk.status()["jobs"][0]["state"] == state


@pytest.mark.parametrize(
    ("sharing", "variable", "exclusive"),
    [("NO", "", "true"), ("OK", "", "false"), ("NO", "NO", "false"), ("NO", "NODE", "true")],
)
def test_exclusivity_is_read_as_each_release_tells_it(
    desk, monkeypatch, sharing, variable, exclusive
):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_EXCLUSIVE", variable)
    monkeypatch.setenv(GRANT_VARIABLE, f"0 5:00 {sharing}")
    assert SlurmAllocation(SlurmConfig(), desk.folder).provenance["exclusive"] == exclusive


@pytest.mark.parametrize(("left", "to_save"), [("2:08", 120), ("1:00", 55)])
def test_the_time_to_save_ends_before_the_limit(desk, monkeypatch, left, to_save):
    desk.stub("squeue", "")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv(GRANT_VARIABLE, f"{time.time()} {left} NO")
    with pytest.raises(OutOfTimeError) as raised:
        SlurmAllocation(SlurmConfig(), desk.folder).check_time_to_save(120)
    assert raised.value.kill_wait == pytest.approx(to_save, abs=1)


def run_script(desk, *overrides):
    """The batch script under bash, with an srun that prints its arguments."""
    [array] = desk.plan(*ONE_CELL, *overrides)["arrays"]
    desk.stub("srun", 'printf "%s\\n" "$@" "oom=$SLURM_OOM_KILL_STEP" "x=$X"')
    return subprocess.run(["bash", "-c", array["script"]], capture_output=True, text=True)


def test_the_nodes_python_is_words_and_never_shell_code(desk):
    done = run_script(desk, "slurm.python='apptainer exec \"my image.sif\" $(touch hit); python'")
    assert "\napptainer\nexec\nmy image.sif\n$(touch\nhit);\npython\n-u\n" in done.stdout
    assert "oom=0" in done.stdout and not (desk.folder / "hit").exists()


@pytest.mark.parametrize(
    ("setup", "failed"),
    [
        (["f() { false; true; }", "f", "# a comment", "export X=1"], None),
        (["if true", "then export \\", "X=1", "fi", "cat <<E", "it's", "E", "false || true"], None),
        (["false && true", "export X=1"], "false && true"),
        (["true", "source nowhere", "true"], "source nowhere"),
        (["no-such-module load 'a b'"], "no-such-module load 'a b'"),
    ],
)
def test_each_setup_command_must_succeed(desk, setup, failed):
    desk.write("conf/site/mine.yaml", json.dumps({"setup": setup}))
    done = run_script(desk, "--config-dir", "conf", "site=mine")
    assert (done.returncode == 0) == ("x=1" in done.stdout) == (failed is None)
    assert failed is None or done.stderr.endswith(f": {failed}\n")


@pytest.mark.parametrize(
    "words",
    ["--token {0}", "https://ada:{0}@localhost/x", "https://ada:{0}{0}{0}{0}{0}@localhost/x"],
)
def test_a_failed_setup_command_is_named_without_its_secret(desk, words):
    setup = [f"false {words.format('hunter2hunter2hunter2')}"]
    desk.write("conf/site/mine.yaml", json.dumps({"setup": setup}))
    done = run_script(desk, "--config-dir", "conf", "site=mine")
    assert "failed with status 1: false " in done.stderr and "hunter2" not in done.stderr


def test_a_plan_away_from_the_cluster_says_that_it_is_unchecked(desk):
    status, out, err = desk.envscale("plan", *ONE_CELL, "slurm.partition=far")
    assert status == 0 and "--partition=far" in out
    assert "Slurm has not checked this plan: scontrol: no cluster here" in err


def test_cells_that_sbatch_turned_away_are_missing_and_can_be_resumed(desk):
    desk.cluster("main*|1:00:00|1|6|2|(null)")
    desk.stub("sbatch", '[ "$1" = --test-only ] || { echo QOSMaxSubmitJob >&2; exit 1; }')
    desk.stub("squeue", "")
    refusal = desk.refusal("submit", *ONE_CELL, "out=study")
    assert "QOSMaxSubmitJob" in refusal and "envscale resume" in refusal
    assert desk.reasons() == ["it was never submitted"]

    desk.stub("sbatch", "echo Submitted batch job 7")
    assert desk.envscale("resume", "study", "slurm.time=45").status == 0
    assert "--time=45" in (desk.folder / "study/runs/2/logs/7_submission.sh").read_text()
    assert "would make another study" in desk.refusal("resume", "study", "workers=1")


def test_a_surrounding_jobs_variables_do_not_leak():
    inside = ["SLURM_CPU_BIND", "SLURM_ARRAY_JOB_ID", "SBATCH_TIMELIMIT", "SUBMITIT_EXECUTOR"]
    needed = ["SLURM_CONF", "SLURM_SACK_SOCKET", "PATH"]
    assert list(clean_environment(dict.fromkeys([*inside, *needed], "1"))) == needed


CELLS = st.builds(
    CellSpec,
    env=st.sampled_from([EnvSpec("Ant-v5"), EnvSpec("CartPole-v1")]),
    method=st.sampled_from([MethodSpec("forloop"), MethodSpec("native_sync")]),
    workers=st.integers(1, 4),
    num_envs=st.just(4),
    batch_size=st.just(4),
    duration=st.integers(1, 600),
    nodes=st.integers(1, 2),
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(CELLS, unique_by=lambda cell: cell.id, max_size=30), st.integers(1, 5))
def test_packing_keeps_every_cell_once_and_within_the_limits(cells, array_size):
    machine = parse_synthetic("Package:1 [NUMANode] Core:4 PU:1")
    arrays = pack(cells, SlurmConfig(pack="10m"), Target("main", machine, Limits(array_size)))
    packed = [cell.id for array in arrays for job in array.jobs for cell in job]
    assert sorted(packed) == sorted(cell.id for cell in cells)
    for array in arrays:
        assert len(array.jobs) <= array_size
        for job in array.jobs:
            assert {cell.nodes for cell in job} == {array.nodes}
            assert len(job) == 1 or estimated_seconds(job) <= 600
            assert estimated_seconds(job) < 60 * array.minutes


def test_the_record_of_a_run_masks_a_secret_that_only_the_study_names(desk):
    desk.cluster("main*|1:00:00|1|6|2|(null)")
    desk.stub("sbatch", "echo Submitted batch job 7")
    desk.stub("squeue", "")
    keys = ("params.token=made-up-token", "slurm.extra.comment=${params.token}", "out=study")
    assert desk.envscale("submit", *keys, "--", "true").status == 0
    run = desk.folder / "study/runs/1"
    assert "made-up" not in (run / "run.json").read_text()
    assert "made-up-token" in (run / "run.private.json").read_text()
