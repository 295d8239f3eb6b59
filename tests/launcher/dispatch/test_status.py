"""`status` and `resume` on a folder in format 1, which a cancelled Slurm job left behind."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from studies import trapped

from envscale.launcher.dispatch.store import saved_repeats
from envscale.study.folder import read_study
from envscale.system.proc import user_name

JOB = "envscale-f243cb95-0"


@pytest.fixture
def folder(desk):
    desk.stub("squeue", "")
    return shutil.copytree(Path(__file__).parent / "data/study-v1", desk.folder / "study")


def test_format_1_is_read(desk, folder):
    assert desk.states() == ["done", "missing"]
    assert desk.reasons() == ["", "cancelled"]
    answer = desk.envscale("status", "study")
    assert answer.status == 1
    assert (
        "missing: cancelled\n  cartpole forloop workers=1 num_envs=1 seed=100 (1 of 2 repeats)\n"
        in answer.out
    )
    study = read_study(folder)
    [(repeat, [sample])] = saved_repeats(study, study.cells[1]).items()
    assert (repeat, sample.steps) == (0, 8069)


def test_format_1_is_resumed_with_its_own_request(desk, folder):
    desk.cluster("main*|1:00:00|1|6|2|(null)")
    desk.stub("sbatch", "echo Submitted batch job 7")
    assert "queued 1 cell in 1 job" in desk.envscale("resume", "study").err
    script = (folder / "runs/2/logs/7_submission.sh").read_text()
    assert "--time=10\n" in script and "--comment=scaling\n" in script


@pytest.mark.parametrize("overrides", [["slurm.pack=1h"], ["slurm.pack=1s"]])
def test_a_submitted_study_holds_no_link(desk, overrides):
    desk.cluster("main*|1:00:00|1|6|2|(null)")
    desk.stub("sbatch", "echo Submitted batch job 7")
    assert desk.envscale("submit", *trapped("a", "b"), *overrides, "out=study").status == 0
    assert (desk.folder / "study/runs/1/logs/7_submission.sh").is_file()
    assert not desk.links()


def test_the_dangling_link_in_a_copied_study_does_no_harm(desk, folder):
    (folder / f"runs/1/logs/.submission_file_{'0' * 32}.sh").symlink_to("/gone/2_submission.sh")
    assert desk.states() == ["done", "missing"]
    assert "forloop" in desk.envscale("report", "study").out
    test_format_1_is_resumed_with_its_own_request(desk, folder)


@pytest.mark.parametrize(
    ("in_queue", "state", "reason"),
    [
        ("RUNNING|None", "running", ""),
        ("PENDING|Priority", "queued", "Priority"),
        ("PENDING|QOSMaxWallDurationPerJobLimit", "queued", "will never start it"),
        ("SUSPENDED|None", "queued", "suspended"),
        ("TIMEOUT|TimeLimit", "missing", "slurm.time="),
        ("OUT_OF_MEMORY|None", "missing", "slurm.mem="),
        ("NODE_FAIL|NodeDown", "missing", "its node failed"),
        ("PREEMPTED|None", "missing", "pre-empted"),
    ],
)
def test_the_queue_explains_a_cell_without_a_result(desk, folder, in_queue, state, reason):
    desk.stub("squeue", f"echo '{JOB}|N/A|{in_queue}'")
    assert desk.states() == ["done", state]
    assert reason in desk.reasons()[1]


def test_nothing_is_resumed_while_slurm_cannot_be_asked(desk, folder):
    desk.stub("squeue", "echo Unable to contact slurm controller >&2; exit 1")
    assert desk.states() == ["done", "unknown"]
    assert "Unable to contact" in desk.refusal("resume", "study")
    assert "Unable to contact" in desk.refusal("cancel", "study")
    assert not (folder / "runs/2").exists()


@pytest.mark.parametrize(
    ("sender", "reason"),
    [({"user": "colleague"}, "belongs to colleague"), ({"cluster": "far"}, "the cluster far")],
)
def test_a_job_that_may_be_hidden_is_sent_again_only_by_force(desk, folder, sender, reason):
    record = json.loads((folder / "runs/1/run.json").read_text())
    (folder / "runs/1/run.json").write_text(json.dumps(record | {"run": record["run"] | sender}))
    desk.cluster("main*|1:00:00|1|6|2|(null)", settings="ClusterName = near")
    desk.stub("sbatch", "echo Submitted batch job 7")
    assert desk.states() == ["done", "unknown"] and reason in desk.refusal("resume", "study")
    assert "queued 1 cell" in desk.envscale("resume", "--force", "study").err
    assert desk.states() == ["done", "missing"]
    assert "nothing to cancel" in desk.envscale("cancel", "study").err


def test_only_the_owners_jobs_are_fetched(desk, folder):
    desk.stub("squeue", 'echo "$@" > asked')
    desk.status()
    assert f"--user={user_name()}" in Path("asked").read_text().split()


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("DUE to SIGNAL Terminated", "cancelled"),  # as Slurm 25.05 words it
        ("DUE TO PREEMPTION", "pre-empted"),
        ("DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS", "its node failed"),
    ],
)
def test_the_log_explains_a_job_that_slurm_has_forgotten(desk, folder, ending, reason):
    now = "2025-07-01T10:00:00"
    line = f"[{now}.123] error: *** JOB 2 ON n1 CANCELLED AT {now} {ending} ***"
    (folder / "runs/1/logs/2_0_log.out").write_text(line)
    assert reason in desk.reasons()[1]


@pytest.mark.slow
@pytest.mark.parametrize("sent_again", [False, True])
def test_a_job_that_starts_again_runs_what_is_still_its_own(desk, folder, sent_again):
    if sent_again:
        test_format_1_is_resumed_with_its_own_request(desk, folder)
    call = "from envscale.slurm.job import work; work('study', 1, 0)"
    subprocess.run([sys.executable, "-c", call], env=os.environ | {"SLURM_JOB_ID": "2"}, check=True)
    assert desk.states() == ["done", "missing" if sent_again else "done"]


def test_a_damaged_or_removed_result_is_named(desk, folder):
    [result] = folder.glob("results/*")
    result.write_bytes(result.read_bytes()[:1000])
    assert desk.states()[0] == "failed" and result.name in desk.reasons()[0]
    result.unlink()
    assert desk.reasons()[0] == "its result was removed"


def test_half_a_journal_line_does_no_harm(desk, folder):
    with (folder / "runs/1/job-0.jsonl").open("a") as journal:
        journal.write('{"kind":"ce\n{"kind"')
    assert desk.reasons() == ["", "cancelled"]


@pytest.mark.parametrize("name", ["study.json", "runs/1/run.json"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:100], "is damaged"),
        (lambda text: "[]", "is not an envscale"),
        (lambda text: text.replace('"cells":[', '"cells":[7,'), "is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format_version": 2}), "upgrade envscale"),
    ],
)
def test_a_record_that_cannot_be_read_is_named(desk, folder, name, change, message):
    (folder / name).write_text(change((folder / name).read_text()))
    refusal = desk.refusal("status", "study")
    assert name in refusal and message in refusal


@pytest.mark.parametrize("command", ["status", "resume", "cancel"])
def test_another_folder_is_refused(desk, command):
    assert "it has no study.json" in desk.refusal(command, "bin")
    assert "does not exist" in desk.refusal(command, "nowhere")
