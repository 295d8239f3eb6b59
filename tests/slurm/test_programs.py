"""A user's own program on a real Slurm: on two partitions, on two nodes, and with GPUs."""

import collections
import contextlib
import json
import statistics
import sys
import time

import pytest
from descendants import assert_all_end, eventually
from requirements import REPOSITORY
from sandboxes import ask, connect, running
from saving import SAVED, SAVER, await_saver, diary, wrapped

from envscale.launcher.topology import detect

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm-programs")]

AMDAHL = (sys.executable, "-S", str(REPOSITORY / "tests/support/amdahl.py"))
TELL = "echo $ENVSCALE_RANK/$ENVSCALE_NUM_RANKS $ENVSCALE_LOCAL_RANK gpu $CUDA_VISIBLE_DEVICES"


# A fit takes more worker counts than a small machine has CPUs. The stand-in only sleeps, so its
# jobs are told that they have four.
FOUR_CPUS = """import os
real = os.sched_getaffinity
os.sched_getaffinity = lambda pid: real(pid) | set(range(4) if pid == 0 else ())
"""


@pytest.fixture
def site(desk, monkeypatch):
    if len(detect().cores) < 2:
        pytest.skip("it takes two cores")
    with contextlib.ExitStack() as stack:
        yield lambda *sites: connect(
            desk, monkeypatch, lambda: stack.enter_context(running(sites=sites))
        )


def table(desk, name, *options):
    answer = desk.envscale("report", "study", "--table", name, "--format", "json", *options)
    return json.loads(answer.out)["tables"][name]


def test_a_script_is_swept_on_two_partitions_preempted_and_extended(desk, site):
    site("node-types", "four-cores")
    desk.write("four/sitecustomize.py", FOUR_CPUS if len(detect().cpus) < 4 else "")
    trap = desk.write("hang-1node1")
    axes = ("workers=1,2", "seed=0,1,2", "slurm.partition=rome,genoa", "duration=5s", "out=study")
    axes += (f"slurm.setup=export PYTHONPATH={desk.folder}/four",)
    assert desk.envscale("submit", *axes, "--", *AMDAHL, "{workers}", "{seed}", "4").status == 0
    eventually(lambda: time.sleep(1) or desk.states().count("done") == 8, timeout=200)
    job, *_ = desk.status()["jobs"]
    assert job["seconds_to_limit"] > 0
    lines = desk.envscale("status", "study").out
    assert "repeats: 8 of 12 done" in lines and f"job {job['job']}: running, about" in lines
    on_rome = ("study", "running", "slurm.partition=rome")
    eventually(lambda: "training with 1 workers" in desk.envscale("logs", *on_rome).out)

    ask("sbatch", "--partition=urgent", "--nodelist=node1", "--exclusive", "--wrap=true")
    eventually(lambda: time.sleep(0.5) or "running" not in desk.states(), timeout=120)
    trap.unlink()
    assert desk.envscale("resume", "--wait", "study").status == 0
    assert desk.envscale("extend", "--wait", "study", "workers=3,4").status == 0

    results = desk.results()
    assert collections.Counter(desk.started()) == {"0": 8, "1": 9, "2": 8}
    assert [len(result.samples) for result in results] == [1] * 24
    assert all(r.spec.hardware == r.provenance.slurm["partition"] for r in results)
    assert {r.spec.hardware for r in results if r.provenance.attempt} == {"rome"}

    chosen = ("--pool", "seed")
    fits = table(desk, "fit", *chosen)
    assert {fit["hardware"] for fit in fits} == {"rome", "genoa"}
    assert all(fit["serial_share_low"] < 0.4 < fit["serial_share_high"] for fit in fits)
    assert all(abs(fit["serial_share"] - 0.4) < 0.15 for fit in fits)
    costs = table(desk, "cost", "--steps", "1e9", *chosen)
    assert len(costs) == 8
    for cost in costs:
        seconds = statistics.median(
            r.samples[0].seconds
            for r in results
            if (r.spec.hardware, r.spec.workers) == (cost["hardware"], cost["workers"])
        )
        hours = seconds * 1e9 / 1e6 / 3600  # a run makes a million steps
        assert cost["node_hours"] == pytest.approx(hours)
        assert cost["core_hours"] == pytest.approx(hours * cost["workers"])


@pytest.mark.parametrize(("slow_rank", "habits"), [(0, ()), (1, ()), (1, ["signals-tasks"])])
def test_a_pre_empted_program_has_the_grace_time_on_every_node(desk, site, slow_rank, habits):
    site("grace-time", *habits)
    # Longer than KillWait, while the other node's rank dies at once.
    program = wrapped(f"$(( {{rank}} == {slow_rank} ? 12 : 0 ))")
    assert desk.envscale("submit", "nodes=2", "workers=1", "out=study", "--", *program).status == 0
    ranks = [await_saver(0), await_saver(1)]
    assert ask("squeue", "--noheader", "--format=%l") == "1-00:00:00"  # it has no duration
    ask("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=sleep 100")
    assert_all_end(ranks)
    assert diary(slow_rank) == SAVED
    eventually(lambda: time.sleep(0.5) or desk.states() == ["queued"])


def test_a_cancelled_program_has_the_sites_kill_wait(desk, site):
    site()
    assert desk.envscale("submit", "workers=1", "out=study", "--", *SAVER, "5").status == 0
    await_saver()
    assert desk.envscale("cancel", "study").status == 0
    assert diary() == SAVED and desk.reasons() == ["cancelled"]


def test_keys_reach_the_program_on_each_try_and_no_file_that_others_can_read(desk, site):
    site()
    desk.write("train.sh", 'echo "$2 $WANDB_API_KEY" | tee -a given; test -e mended')
    setup = "slurm.setup=export WANDB_API_KEY=hunter2-of-setup"
    program = ("sh", "train.sh", "--token", "hunter2-of-command")
    first = desk.envscale("submit", "--wait", setup, "workers=1", "out=study", "--", *program)
    desk.write("mended")
    second = desk.envscale("resume", "--wait", "study")
    assert (first.status, second.status) == (1, 0)
    given = (desk.folder / "given").read_text().splitlines()
    assert given == 2 * ["hunter2-of-command hunter2-of-setup"]
    assert "masked-" in first.out and "hunter2" not in f"{first}{second}"

    def others_can_read(path):
        folders = path.relative_to(desk.folder).parents[:-1]
        return path.stat().st_mode & 0o044 and all(f.stat().st_mode & 0o011 for f in folders)

    files = [path for path in (desk.folder / "study").rglob("*") if path.is_file()]
    holders = [path for path in files if b"hunter2" in path.read_bytes()]
    assert holders
    assert [path for path in holders if others_can_read(path) or ".h5" in path.suffixes] == []


def test_a_job_for_either_partition_may_outlast_the_limit_of_one(desk, site):
    site()
    ask("scontrol", "update", "PartitionName=sandbox", "MaxTime=UNLIMITED")
    request = ("slurm.partition='sandbox,urgent'", "out=study", "--", "true")
    assert desk.envscale("submit", "--wait", *request).status == 0
    assert ask("squeue", "--noheader", "--states=all", "--format=%P %l") == "sandbox UNLIMITED"


def test_extend_adds_a_partition(desk, site):
    site("node-types")
    request = ("slurm.partition=rome", "out=study", "--", "sh", "-c", "echo $SLURMD_NODENAME")
    assert desk.envscale("submit", "--wait", *request).status == 0
    assert "nothing is new" in desk.envscale("extend", "study", "slurm.partition=rome").err
    assert desk.envscale("extend", "--wait", "study", "slurm.partition=genoa").status == 0
    assert [result.spec.hardware for result in desk.results()] == ["rome", "genoa"]
    assert desk.envscale("logs", "study", "slurm.partition=genoa").out.endswith("node2\n")


def test_ranks_are_numbered_across_nodes_and_each_has_a_granted_gpu(desk, site):
    site("gpus")
    request = ("nodes=2", "slurm.gpus=2", "placement.rank_per=gpu", "params.fail=none,2")
    script = f"{TELL}; case {{params.fail}} in none) ;; {{rank}}) exit 5;; *) sleep 1000;; esac"
    arguments = (*request, "duration=5s", "out=study", "--", "sh", "-c", script)
    assert desk.envscale("submit", "--wait", *arguments).status == 1
    good, bad = desk.results()
    told = [
        line for line in desk.envscale("logs", "study", "done").out.splitlines() if "gpu " in line
    ]
    assert [line for line in told if "==>" not in line] == [
        "0/4 0 gpu 0",
        "1/4 1 gpu 1",
        "2/4 0 gpu 0",
        "3/4 1 gpu 1",
    ]
    assert [sample.planned.gpu for sample in good.samples] == ["0", "1", "0", "1"]
    assert bad.exit_status == 5 and bad.reason.startswith("rank 2 exited with status 5")


def test_exec_under_srun_numbers_its_ranks_across_nodes_within_the_grant(site):
    site("gpus")
    envscale = (sys.executable, "-m", "envscale", "exec", "--rank-per", "gpu", "--", "sh", "-c")
    told = ask("srun", "--nodes=2", "--cpus-per-task=2", "--gpus-per-node=1", *envscale, TELL)
    assert sorted(told.splitlines()) == ["0/2 0 gpu 0", "1/2 0 gpu 0"]
