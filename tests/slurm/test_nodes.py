"""Jobs that fill a node, and jobs for each node."""

import contextlib
import json
import time

import pytest
from descendants import eventually
from sandboxes import ask, connect, running

from envscale.launcher.topology import detect
from envscale.slurm.config import SlurmConfig
from envscale.slurm.site import nodes_out_of_service

PROGRAM = ("--", "echo", "{seed}")


@pytest.fixture
def stubs(desk):
    """Nodes of two sockets of four cores, each with two threads."""
    desk.cluster("main*|2-00:00:00|2|4|2|")
    desk.stub("sbatch", "")
    return lambda *words: desk.plan("slurm.partition=main", *words, *PROGRAM)


def shapes(plan):
    return [([len(job) for job in a["jobs"]], a["cpus"], a["minutes"]) for a in plan["arrays"]]


@pytest.mark.parametrize(
    ("words", "expected", "node_hours"),
    [
        ("workers=1 duration=1h", [([8, 8], 16, 79), ([4], 8, 79)], 2.5),
        ("workers=1 duration=8m", [([16], 16, 24), ([4], 8, 14)], 1 / 3),
        ("workers=3 duration=1h", [([2] * 10, 12, 79)], 7.5),
        ("workers=1 duration=1h slurm.cpus=10", [([5] * 4, 10, 79)], 2.5),
        ("workers=1 duration=1h slurm.exclusive=true", [([8, 8, 4], None, 79)], 3),
        ("workers=1,2 duration=1h", [([4] * 5 + [8, 8, 4], None, 79)], 8),
        ("workers=1 duration=1h concurrent=false", [([1] * 20, 2, 79)], 2.5),
    ],
)
def test_concurrent_cells_fill_nodes(stubs, words, expected, node_hours):
    plan = stubs("seed=range(20)", "concurrent=true", *words.split())
    assert shapes(plan) == expected
    assert plan["node_hours"] == pytest.approx(node_hours, rel=0.01)


def test_runs_that_continue_are_counted_past_the_limit(stubs):
    words = ("workers=1", "seed=range(10)", "concurrent=true", "slurm.time=4h", "duration=24h")
    plan = stubs(*words, "--", "echo", "{checkpoints}")
    assert shapes(plan) == [([8], 16, 240), ([2], 4, 240)]
    assert plan["node_hours"] == pytest.approx(24 * 10 / 8, rel=0.01)


@pytest.mark.parametrize("nodelist", ["'a b'", "-a", "a;b"])
def test_a_node_list_cannot_become_an_option(desk, nodelist):
    assert "a node's name" in desk.refusal("plan", f"slurm.nodelist={nodelist}", *PROGRAM)


def verdicts(desk, study):
    answer = desk.envscale("report", study, "--format", "json")
    return {row["node"]: row["verdict"] for row in json.loads(answer.out)["tables"]["slow"]}


@pytest.mark.slow
def test_a_slow_node_is_named_and_a_drained_one_holds_up_nothing(desk, monkeypatch):
    with contextlib.ExitStack() as stack:
        connect(desk, monkeypatch, lambda: stack.enter_context(running()))
        assert "unknown node" in desk.refusal("plan", "slurm.nodelist=node", *PROGRAM)
        nightly = ("submit", "--wait", "slurm.nodelist=each", "workers=1", "repeats=3")
        # The runs are long, so that a stall of the machine hardly widens the intervals.
        planted = "sleep 2; [ $SLURMD_NODENAME = node1 ] || sleep 2"
        assert "Slow: node2." in desk.envscale(*nightly, "out=a", "--", "sh", "-c", planted).out

        ask("scontrol", "update", "nodename=node2", "state=drain", "reason=fan")
        drained = desk.envscale("submit", *nightly[2:], "out=c", "--", "sleep", "1")
        assert "node2 is out of service" in drained.err
        desk.envscale("resume", "--wait", "c")  # it can send nothing, and waits for node1
        assert desk.states("c") == ["done", "missing"]
        ask("scontrol", "update", "nodename=node2", "state=resume")
        eventually(lambda: time.sleep(0.5) or not nodes_out_of_service(SlurmConfig()))

        ask("scontrol", "update", "partition=sandbox", "state=down")
        desk.envscale("submit", *nightly[2:], "out=b", "--", "sleep", "2")
        ask("scontrol", "update", "nodename=node2", "state=drain", "reason=fan")
        ask("scontrol", "update", "partition=sandbox", "state=up")
        assert "node2, which is out of service" in desk.envscale("resume", "--wait", "b").err
        assert verdicts(desk, "b") == {"node1": "cannot tell", "node2": "missing"}
        ask("scontrol", "update", "nodename=node2", "state=resume")
        eventually(lambda: desk.states("b") == ["done", "done"])
        assert set(verdicts(desk, "b").values()) <= {"ok", "cannot tell"}


@pytest.mark.slow
def test_runs_side_by_side_save_before_the_limit_and_go_on(desk, monkeypatch):
    if len(detect().cores) < 2:
        pytest.skip("it takes two cores")
    script = (
        "grep Cpus_allowed_list /proc/self/status; echo gpu $CUDA_VISIBLE_DEVICES; "
        "cd {checkpoints}; [ -e saved ] && exit; trap 'sleep 1; touch saved' TERM; sleep 99 & wait"
    )
    axes = ("workers=1", "seed=0,1", "concurrent=true", "slurm.gpus=2", "slurm.time=1", "grace=45")
    with contextlib.ExitStack() as stack:
        connect(desk, monkeypatch, lambda: stack.enter_context(running(sites=["gpus"])))
        assert desk.envscale("submit", *axes, "out=study", "--", "sh", "-c", script).status == 0
        eventually(lambda: time.sleep(1) or not ask("squeue", "--noheader"), 120)
    assert [[s.earlier_attempts for s in each.samples] for each in desk.results()] == [[1], [1]]
    logs = desk.folder.glob("study/cells/*/0/rank-0.log")
    (_, cpu, _, gpu), (_, other_cpu, _, other_gpu) = (log.read_text().split() for log in logs)
    assert cpu != other_cpu and {gpu, other_gpu} == {"0", "1"}
