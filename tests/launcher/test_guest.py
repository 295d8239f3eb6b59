"""Placement under a real kernel with four NUMA nodes. One boot serves every test."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from numa_guest import CACHE, SHARE, run_in_guest
from requirements import need_program

from envscale.study.records import from_data
from envscale.study.result import CellResult

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("guest"), pytest.mark.timeout(1300)]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    need_program("numactl")
    need_program("lstopo-no-graphics")
    cached = ["env", "PYTHONDONTWRITEBYTECODE=", f"PYTHONPYCACHEPREFIX={CACHE}-pyc"]
    script = [*cached, sys.executable, str(Path(__file__).parent / "data/in_guest.py")]
    # The guest cannot write .pyc files and is slow to compile, so the same code runs here first.
    subprocess.run([*script, tmp_path_factory.mktemp("rehearsal"), "rehearse"], check=True)
    share = tmp_path_factory.mktemp("guest")
    run_in_guest([*script, SHARE, "observe"], share, timeout=1200)
    return {path.stem: json.loads(path.read_text()) for path in share.glob("*.json")}


def samples_of(data):
    outcome = from_data(CellResult, data)
    assert (outcome.status, outcome.reason) == ("ok", ""), outcome.log
    assert not any(sample.planned.notes for sample in outcome.samples)
    return outcome.samples


def assert_placed(sample, cpus, memory_flag, policy, node):
    assert Path(sample.planned.prefix[0]).name == "numactl"
    assert sample.planned.prefix[2] == memory_flag
    workers = {thread.worker: thread.cpus for thread in sample.observed.threads}
    assert set(workers.pop(None, ())) <= set(cpus)
    assert workers == {index: (cpu,) for index, cpu in enumerate(cpus)}
    assert sample.observed.memory_policy == policy
    assert sum(sample.observed.buffer_pages.values()) >= 16
    if node is not None:
        assert list(sample.observed.buffer_pages) == [str(node)]
    assert sample.observed.mismatches == ()
    assert sample.steps > 0


@pytest.mark.parametrize("source", ["lstopo", "sysfs"])
def test_each_source_sees_the_machine_and_then_its_cgroup(seen, source):
    whole = {
        "nodes": [{"os_index": 0, "cores": [[0, 1], [2, 3]]}, {"os_index": 1, "cores": [[4, 5]]}],
        "allowed_pus": list(range(8)),
        "cpuless_nodes": [3],
        "nodeless_cores": [[6, 7]],
    }
    confined = {
        "nodes": [{"os_index": 1, "cores": [[4, 5]]}],
        "allowed_pus": [2, 3, 4, 5],
        "cpuless_nodes": [3],
        "nodeless_cores": [[2, 3]],
    }
    assert seen["whole_topology"][source] == [whole, None]
    assert seen["cgroup_topology"][source] == [confined, 2.5]


def test_a_rank_per_node_with_each_thread_on_its_cpu_and_its_pages_on_its_node(seen):
    first, second, _ = samples_of(seen["whole_cell"])
    assert_placed(first, [0, 2, 1, 3], "--preferred=0", "prefer:0", node=0)
    assert_placed(second, [4, 5], "--preferred=1", "prefer:1", node=1)


@pytest.mark.parametrize("pool", ["sync_pool", "async_pool"])
def test_one_pool_has_each_thread_on_its_cpu_and_its_envs_on_its_node(seen, pool):
    threads = seen[pool]
    assert [thread["cpus"] for thread in threads] == [[cpu] for cpu in range(8)]
    assert [thread["shard"] for thread in threads] == [0, 0, 0, 0, 1, 1, 2, 2]
    for thread, node in zip(threads, [0, 0, 0, 0, 1, 1], strict=False):  # node 2 has no memory
        assert len(thread["pages"]) > 40 and set(thread["pages"]) == {node}


def test_the_suite_runs_that_pool_in_one_rank_over_all_nodes(seen):
    [sample] = samples_of(seen["auto_cell"])
    assert sorted(sample.planned.cpus) == [0, 1, 2, 4, 5, 6]
    assert_placed(sample, sample.planned.cpus, "--localalloc", "local", node=None)
    assert {"0", "1"} <= set(sample.observed.buffer_pages)


def test_a_pool_over_the_cgroups_memory_limit_is_refused(seen):
    assert "lower num_envs" in seen["over_the_limit"]


def test_a_node_without_memory_has_its_rank_too(seen):
    assert_placed(samples_of(seen["whole_cell"])[2], [6, 7], "--localalloc", "local", node=None)


def test_under_a_narrowed_mask(seen):
    first, second = samples_of(seen["masked_cell"])
    assert_placed(first, [1, 2, 3], "--membind=0", "bind:0", node=0)
    assert_placed(second, [5], "--membind=1", "bind:1", node=1)


def test_pages_on_the_wrong_node_are_flagged(seen):
    [sample] = samples_of(seen["astray_cell"])
    assert sample.observed.mismatches == (
        "rank 0: the memory policy is bind:3, not prefer:0",
        "rank 0: 100% of the buffers' pages are on node 3, not 0",
    )


def test_exec_runs_once_per_node(seen):
    assert seen["whole_exec"] == ["0/3 0-3 prefer:0 4", "1/3 4-5 prefer:1 2", "2/3 6-7 local 2"]


def test_exec_keeps_within_a_cpuset_and_a_quota(seen):
    assert seen["cgroup_exec"] == ["0/2 2 local 1", "1/2 4 interleave:1 1"]


def test_throttling_is_counted(seen):
    assert seen["throttling"]["throttled_periods"] > 0
    assert seen["throttling"]["throttled_seconds"] > 0
