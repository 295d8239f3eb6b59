"""Studies on a real Slurm that is set up as real sites are, or that fails as they do."""

import collections
import contextlib
import json
import os
import subprocess
import sys
import time

import pytest
from descendants import assert_all_end, eventually
from requirements import need_program
from sandboxes import ask, assert_resume_runs_only, connect, cut_power, hanging_job, running
from studies import BRIEF, Answer, trapped

from envscale.launcher.topology import detect

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm-sites")]

needs_a_second_user = pytest.mark.skipif(os.getuid() != 0, reason="only root can be another user")


@pytest.fixture
def site(desk, monkeypatch):
    """Starts a cluster with the named settings."""
    if len(detect().cores) < 2:
        pytest.skip("the sandbox needs two cores to reserve one")
    with contextlib.ExitStack() as stack:

        def start(*sites):
            return connect(desk, monkeypatch, lambda: stack.enter_context(running(sites=sites)))

        yield start


def as_daemon(*arguments):
    """envscale as a second user, who may read the test's files, the sandbox's and its Python."""
    identity = ("--reuid=daemon", "--regid=daemon", "--clear-groups")
    reading = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
    command = [need_program("setpriv"), *identity, *reading, sys.executable, "-m", "envscale"]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    return Answer(done.returncode, done.stdout, done.stderr)


def once(condition):
    """Slurm's daemons are not to be asked fifty times a second."""
    eventually(lambda: time.sleep(0.5) or condition(), timeout=150)


def set_nodes(state, nodes="node[1-2]"):
    ask("scontrol", "update", f"NodeName={nodes}", f"State={state}", "Reason=maintenance")


@needs_a_second_user
def test_on_a_hard_site_every_cell_of_a_scaling_sweep_is_done_once(desk, site):
    site("grace-time", "reserved-cores", "cpus-are-cores", "private-data")
    set_nodes("DRAIN")
    sweep = ("sweep=scaling", "env.id=trap_env:make", "env.kwargs.tag=a,b", "method=process")
    apart = "duration=3"  # shorter ones would share a set, and one env must end before the other
    request = (*sweep, apart, *BRIEF[2:], "slurm.exclusive=false", "out=study")
    assert "not available" in desk.refusal("submit", *request, "nodes=3")
    answer = desk.envscale("submit", *request)
    assert answer.status == 0 and "out of service; jobs will wait" in answer.err
    assert set(desk.states()) == {"queued"}
    usable = len(detect().cpus) // 2 * 2
    assert max(cell["workers"] for cell in desk.status()["cells"]) == usable

    trap = desk.write("hang-b")
    set_nodes("RESUME")
    rank = desk.await_start("b")
    seen = json.loads(as_daemon("status", "--json", "study").out)
    assert {cell["state"] for cell in seen["cells"]} == {"done", "unknown"}
    for command in ("resume", "cancel"):
        refused = as_daemon(command, "study")
        assert refused.status == 2 and "belongs to root" in refused.err

    ask("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
    assert_all_end([rank])
    trap.unlink()
    answer = desk.envscale("resume", "--wait", "study")
    assert answer.status == 0 and "nothing to resume" in answer.err
    [run] = (desk.folder / "study/runs").iterdir()
    events = [json.loads(line) for line in (run / "job-0.jsonl").read_text().splitlines()]
    ends = collections.Counter(event["cell"] for event in events if event["kind"] == "cell")
    assert ends == {cell["id"]: 1 for cell in desk.status()["cells"]}
    attempts = {(r.spec.env.kwargs["tag"], r.provenance.attempt) for r in desk.results()}
    assert attempts == {("a", 0), ("b", 1)}


def test_a_job_that_was_pre_empted_once_is_not_requeued_when_a_cell_fails(desk, site):
    site("grace-time")
    _, rank = hanging_job(desk)
    desk.write("raise-b")
    ask("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
    assert_all_end([rank])
    assert desk.envscale("resume", "--wait", "study").status == 1
    assert desk.started() == "abb" and desk.states() == ["done", "failed"]


def test_reserved_cores_a_submit_filter_and_shared_nodes(desk, site):
    site("reserved-cores", "submit-filter", "oversubscribe")
    assert "--mem is not allowed" in desk.refusal("submit", *trapped("a"), "slurm.mem=1G")
    assert "slurm.mem" not in desk.envscale("plan", *trapped("a"), "slurm.mem=none").err
    answer = desk.envscale("submit", "--wait", *trapped("a"), "workers=cores", "out=study")
    assert answer.status == 0
    assert "as with slurm.mem=none" in answer.err and "share even an exclusive node" in answer.err
    [result] = desk.results()
    assert result.spec.workers == detect().shape.cores - 1
    assert result.provenance.slurm["exclusive"] == "false"


def test_a_partition_that_is_down_takes_jobs_and_one_that_drains_does_not(desk, site):
    site()
    ask("scontrol", "update", "PartitionName=sandbox", "State=DRAIN")
    assert "inactive or drain" in desk.refusal("submit", *trapped("a"))
    ask("scontrol", "update", "PartitionName=sandbox", "State=DOWN")
    assert "not available" in desk.refusal("submit", *trapped("a"), "slurm.mem=900T")
    assert "jobs will wait" in desk.envscale("submit", *trapped("a"), "out=study").err
    assert desk.states() == ["queued"]


@needs_a_second_user
def test_a_profile_stands_in_for_nodes_that_are_private(desk, site):
    site("private-data")
    desk.folder.chmod(0o777)
    request = ("submit", *trapped("a"), "slurm.extra.hold=true", "out=study")
    refused = as_daemon(*request)
    assert refused.status == 2 and "hardware=node.xml" in refused.err
    assert desk.envscale("topo", "--save", "node.xml").status == 0
    assert as_daemon(*request, "hardware=node.xml").status == 0
    assert ask("squeue", "--noheader", "--format=%u") == "daemon"
    assert "belong to daemon" in desk.refusal("cancel", "study")
    assert as_daemon("cancel", "study").status == 0


def test_two_clusters_and_a_qos(desk, site, monkeypatch):
    cluster = site("two-clusters", "qos-limits")
    long = (*trapped("a"), "repeats=100")
    assert "5 minutes that the QOS short allows" in desk.refusal("submit", *long, "slurm.time=6")
    for qos, fits in (("null", True), ("normal", False)):
        assert (desk.plan(*long, f"slurm.qos={qos}")["arrays"][0]["minutes"] == 5) == fits
    desk.stub("sacctmgr", "exit 1")  # as where the limits are private
    answer = desk.envscale("submit", "--wait", *long, "slurm.time=6", "out=held")
    assert answer.status == 2 and "Limit: Slurm will never start it" in answer.err

    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("SLURM_CONF", cluster.environment({}, "second")["SLURM_CONF"])
        assert desk.states("held") == ["unknown"]
        assert "sent to the cluster sandbox" in desk.refusal("resume", "held")
        elsewhere.setenv("SLURM_CLUSTERS", "sandbox")
        assert "cancelled 1 job" in desk.envscale("cancel", "held").err

    assert "No cluster 'third'" in desk.refusal("submit", *trapped("a"), "slurm.cluster=third")
    monkeypatch.setenv("SLURM_CLUSTERS", "second")
    hanging_job(desk)
    monkeypatch.delenv("SLURM_CLUSTERS")
    assert desk.states() == ["done", "running"] and not ask("squeue", "--noheader")
    desk.stub("squeue", "")
    once(lambda: "sacct says RUNNING" in desk.reasons()[1])
    (desk.folder / "bin/squeue").unlink()
    assert "cancelled 1 job" in desk.envscale("cancel", "study").err
    (desk.folder / "hang-b").unlink()
    assert_resume_runs_only(desk, "b")
    assert {result.spec.hardware for result in desk.results()} == {"second:sandbox"}


def test_a_killed_node(desk, site):
    cluster = site("impatient")
    set_nodes("DRAIN", "node2")
    hanging_job(desk, "slurm.cpus=1", "slurm.mem=1G")
    once_only = ("slurm.cpus=1", "slurm.mem=1G", "slurm.extra.no-requeue=true", "out=other")
    desk.write("hang-c")
    assert desk.envscale("submit", *trapped("c"), *once_only).status == 0
    desk.await_start("c")
    cut_power(cluster, "node1")
    (desk.folder / "hang-b").unlink()
    set_nodes("RESUME", "node2")
    once(lambda: desk.states("other") == ["missing"])
    assert desk.reasons("other") == ["its node failed"]
    assert desk.envscale("resume", "--wait", "study").status == 0
    assert desk.started() == "abcb"
    assert [result.provenance.slurm["node"] for result in desk.results()] == ["node1", "node2"]


def test_kills_for_memory_and_at_the_time_limit_are_named_even_from_the_log_alone(desk, site):
    site("memory-limits")
    hanging_job(desk, "slurm.time=1")
    desk.write("hang-c")
    assert desk.envscale("submit", *trapped("c"), "slurm.mem=30M", "out=other").status == 0
    once(lambda: not ask("squeue", "--noheader"))
    for _ in ("from squeue", "from the log"):
        assert desk.states() == ["done", "missing"] and "slurm.time=" in desk.reasons()[1]
        assert desk.states("other") == ["missing"] and "slurm.mem=" in desk.reasons("other")[0]
        desk.stub("squeue", "")
    (desk.folder / "bin/squeue").unlink()
    (desk.folder / "hang-b").unlink()
    assert_resume_runs_only(desk, "b")
