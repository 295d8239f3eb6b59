"""Runs that outlast their jobs, on a real Slurm. These tests mostly wait."""

import contextlib
import socket
import time

import pytest
from descendants import assert_all_end, eventually
from sandboxes import ask, connect, cut_power, running
from saving import await_step, joined_steps, learner, lives

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("slurm-continuing"),
    pytest.mark.timeout(900),
]


@pytest.fixture(autouse=True)
def cluster(desk, monkeypatch):
    with contextlib.ExitStack() as stack:
        yield connect(desk, monkeypatch, lambda: stack.enter_context(running(sites=["impatient"])))


def submit(desk, *arguments):
    answer = desk.envscale("submit", "workers=1", "slurm.time=1", "out=study", *arguments)
    assert answer.status == 0, answer.err


def await_empty_queue(timeout):
    eventually(lambda: time.sleep(1) or not ask("squeue", "--noheader"), timeout)


def test_a_run_of_three_time_limits_that_is_pre_empted_ends_by_itself(desk):
    submit(desk, "grace=3", "duration=4m", "--", *learner(720, 0.25))
    await_step(60)
    ask("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
    await_empty_queue(timeout=600)

    [result] = desk.results()
    assert result.status == "ok" and joined_steps(desk) == list(range(1, 721))
    [sample], ages = result.samples, [age for age, _ in lives().values()]
    assert sample.earlier_attempts + 1 == len(ages) >= 5
    assert 180 < sum(ages) < sample.seconds < sum(ages) + len(ages)
    logs = desk.envscale("logs", "study").out
    assert logs.count("interrupted by SIGTERM") == 1
    assert logs.count("the job's time limit was near") == len(ages) - 2


def test_both_nodes_save_before_the_limit_and_go_on_together(desk):
    # Each job leaves it about ten seconds, and the second node's rank needs more.
    slower = "$(( {rank} * 20 + 30 ))"
    script = f"echo meet {{master_addr}}:{{master_port}}; exec {' '.join(learner(slower, 0.25))}"
    submit(desk, "nodes=2", "grace=40", "--", "sh", "-c", script)
    await_empty_queue(timeout=300)

    [result] = desk.results()
    assert result.status == "ok" and result.provenance.attempt >= 1
    for rank, sample in enumerate(result.samples):
        assert sample.extras["steps"] == 30 + 20 * rank
        ages = [age for age, _ in lives(rank).values()]
        assert sum(ages) < sample.seconds < sum(ages) + sample.earlier_attempts + 1
    logs = desk.envscale("logs", "study").out.splitlines()
    places = [line for line in logs if line.startswith(f"meet {socket.gethostname()}:2")]
    assert places and places[::2] == places[1::2]


def test_a_run_that_gets_no_further_fails_and_does_not_loop(desk):
    script = (
        """echo '{"steps": 1}' >> $ENVSCALE_METRICS; echo >> starts; sleep 99 # {checkpoints}"""
    )
    submit(desk, "grace=45", "--", "sh", "-c", script)
    await_empty_queue(timeout=300)
    assert desk.states() == ["failed"] and "requeued 3 times with no new" in desk.reasons()[0]
    assert (desk.folder / "starts").read_text() == 4 * "\n"  # only the first one's line was new


def test_a_run_goes_on_after_a_requeue_and_the_loss_of_its_node(desk, cluster):
    holds = [desk.write("hold-15"), desk.write("hold-35")]
    submit(desk, "slurm.time=10", "--", *learner(40, 0.2))
    program = await_step(15)
    ask("scontrol", "requeue", desk.status()["cells"][0]["job"])
    assert_all_end([program])
    holds[0].unlink()
    program = await_step(35, attempt=2)
    cut_power(cluster, program.environ()["SLURMD_NODENAME"])
    holds[1].unlink()
    await_empty_queue(timeout=200)

    [sample], ages = desk.results()[0].samples, [age for age, _ in lives().values()]
    assert len(ages) == 3 and sum(ages) - 1.1 < sample.seconds < sum(ages) + 3
    assert joined_steps(desk) == list(range(1, 41))
    assert "starting from 30" in desk.envscale("logs", "study").out
