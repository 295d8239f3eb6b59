"""Each way of reading the live machine."""

import importlib.util
import os
import subprocess
import sys

import pytest
from requirements import missing, need_program

from envscale.launcher.topology import TopologyError, detect, live
from envscale.launcher.topology.sysfs import read_sysfs


@pytest.fixture(autouse=True)
def undetected():
    live._read_first.cache_clear()
    yield
    live._read_first.cache_clear()


@pytest.fixture
def with_pyhwloc(monkeypatch):
    """pyhwloc needs Python 3.12, so it may be in another interpreter: $PYHWLOC_PYTHON."""
    if importlib.util.find_spec("pyhwloc"):
        return
    python = os.environ.get("PYHWLOC_PYTHON") or missing("PYHWLOC_PYTHON is not set")
    where = [python, "-c", "import sysconfig; print(sysconfig.get_path('platlib'))"]
    monkeypatch.setattr(sys, "path", [*sys.path, subprocess.check_output(where, text=True).strip()])
    monkeypatch.setattr(sys, "executable", python)


@pytest.fixture
def without_pyhwloc(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyhwloc", None)


def assert_is_cpu_limits(topology, source):
    assert topology.source == source
    assert set(topology.cpus) == os.sched_getaffinity(0)
    kernels = detect("sysfs")
    assert (topology.as_json(), topology.shape) == (kernels.as_json(), kernels.shape)


def test_pyhwloc_comes_first_and_stays_out_of_this_process(with_pyhwloc):
    assert_is_cpu_limits(detect(), "pyhwloc")
    assert "pyhwloc" not in sys.modules


def test_lstopo_comes_next_and_cannot_be_pointed_at_another_machine(without_pyhwloc, monkeypatch):
    need_program("lstopo-no-graphics")
    monkeypatch.setenv("HWLOC_SYNTHETIC", "Package:8 Core:64 PU:2")
    assert_is_cpu_limits(detect(), "lstopo")


@pytest.mark.parametrize("lstopo", [None, "echo broken >&2; exit 1", "echo '<topology'"])
def test_sysfs_serves_where_hwloc_is_missing_or_broken(
    without_pyhwloc, monkeypatch, tmp_path, lstopo
):
    if lstopo:
        (tmp_path / "lstopo").write_text(f"#!/bin/sh\n{lstopo}\n")
        (tmp_path / "lstopo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_is_cpu_limits(detect(), "sysfs")
    with pytest.raises(TopologyError, match="lstopo"):
        detect("lstopo")
    with pytest.raises(TopologyError, match="pip install pyhwloc"):
        detect("pyhwloc")


def test_the_affinity_mask_narrows_the_machine_but_not_its_shape():
    mask, whole = os.sched_getaffinity(0), detect()
    os.sched_setaffinity(0, {max(mask)})
    try:
        narrowed = detect()
    finally:
        os.sched_setaffinity(0, mask)
    assert (narrowed.cpus, narrowed.shape) == ((max(mask),), whole.shape)


def test_sysfs_of_an_odd_machine(tmp_path):
    files = {"cpu/online": "0-2,4-6", "node/online": "0,2,5", "node/has_memory": "0,5"}
    for node, cpus in {0: "0-1,4-5", 2: "2-3,6", 5: ""}.items():
        files[f"node/node{node}/cpulist"] = cpus
        files[f"node/node{node}/meminfo"] = f"Node {node} MemTotal:  2048 kB"
    for cpu in (0, 1, 2, 4, 5, 6):
        second = cpu % 4 == 2
        own = {
            "topology/thread_siblings_list": f"{cpu % 4},{cpu % 4 + 4}",
            "topology/physical_package_id": int(second),
            "cpu_capacity": 400 if second else 1024,
            "cache/index0/level": 1,
            "cache/index3/level": 3,
            "cache/index3/size": "512K",
            "cache/index3/shared_cpu_list": "2,6" if second else "0-1,4-5",
        }
        files |= {f"cpu/cpu{cpu}/{name}": text for name, text in own.items()}
    for name, text in files.items():
        path = tmp_path / "sys/devices/system" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    machine = read_sysfs(root=tmp_path)
    assert machine.as_json() == {
        "nodes": [{"os_index": 0, "cores": [[0, 4], [1, 5]]}],
        "allowed_pus": [0, 1, 2, 4, 5, 6],
        "cpuless_nodes": [5],
        "nodeless_cores": [[2, 6]],
    }
    assert machine.shape == (2, 2, 2, 3, 6)
    assert machine.efficient_cpus == {2, 6}
    assert (machine.l3_caches[0].size, machine.memory[0].size) == (512 << 10, 2 << 20)


def test_a_sandbox_without_sysfs_still_has_its_mask(tmp_path):
    machine = read_sysfs(known_cpus=[3, 5], root=tmp_path)
    assert machine.as_json()["nodes"] == [{"os_index": 0, "cores": [[3], [5]]}]
