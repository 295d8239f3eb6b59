"""GPUs in the topology and in placement, on made-up machines. No real GPU is used."""

import dataclasses
import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from requirements import need_program

from envscale.launcher.placement import PlacementRequest, capacity, place
from envscale.launcher.topology import Gpu, parse_synthetic, parse_xml, to_xml
from envscale.launcher.topology.gpus import granted, with_only
from envscale.launcher.topology.sysfs import read_sysfs

PER_GPU = PlacementRequest(rank_per="gpu")
A100, MI250, BMC, NIC = (
    "0302 [10de:20b0]",
    "0380 [1002:740c]",
    "0300 [1a03:2000]",
    "0207 [15b3:101b]",
)
MAX_1550, HIERARCHY = "0380 [8086:0bd5]", "ZE_FLAT_DEVICE_HIERARCHY"


def machine_xml(devices):
    """Four NUMA nodes of four cores. `devices` gives each node's PCI devices as (bus, type)."""

    def node(n):
        mask = hex(0xF << 4 * n)
        cores = "".join(
            f'<object type="Core" cpuset="{hex(1 << cpu)}">'
            f'<object type="PU" os_index="{cpu}" cpuset="{hex(1 << cpu)}"/></object>'
            for cpu in range(4 * n, 4 * n + 4)
        )
        pci = "".join(
            f'<object type="PCIDev" pci_busid="0000:{bus}:00.0" pci_type="{kind} [0000:0000] a1"/>'
            for bus, kind in devices.get(n, ())
        )
        memory = f'<object type="NUMANode" os_index="{n}" cpuset="{mask}"/>'
        bridges = f'<object type="Bridge"><object type="Bridge">{pci}</object></object>'
        return f'<object type="Group" cpuset="{mask}">{memory}{cores}{bridges}</object>'

    machine = f'<object type="Machine" cpuset="0xffff">{"".join(map(node, range(4)))}</object>'
    return f'<topology version="2.0">{machine}</topology>'


# As in a DGX, the bus order is not the nodes' order, and some nodes have no GPU.
XML = machine_xml(
    {0: [("03", BMC)], 1: [("47", A100), ("4e", A100)], 3: [("07", A100), ("0c", NIC)]}
)
MACHINE = parse_xml(XML, "it")


def ranks_of(machine, workers=None):
    ranks = place(machine, PER_GPU, workers or capacity(machine, PER_GPU), split=True)
    return [(rank.gpu.name, rank.cpus) for rank in ranks]


def test_each_rank_gets_one_gpu_and_the_cores_near_it():
    assert ranks_of(MACHINE) == [("0", (12, 13, 14, 15)), ("1", (4, 5)), ("2", (6, 7))]
    assert [len(cpus) for _, cpus in ranks_of(MACHINE, 3)] == [1, 1, 1]
    assert [rank.nodes for rank in place(MACHINE, PER_GPU, 3, True)] == [(3,), (1,), (1,)]


def test_a_gpu_whose_cores_were_not_granted_gets_others():
    assert ranks_of(MACHINE.restricted(range(8))) == [("0", (0, 1, 2, 3)), *ranks_of(MACHINE)[1:]]


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, [("0", "07"), ("1", "47"), ("2", "4e")]),
        ({"CUDA_VISIBLE_DEVICES": "2,0"}, [("2", "4e"), ("0", "07")]),
        ({"CUDA_VISIBLE_DEVICES": "0", "ENVSCALE_JOB_GPUS": "2"}, [("0", "4e")]),  # in a cgroup
        ({"CUDA_VISIBLE_DEVICES": "MIG-4d2f"}, [("MIG-4d2f", "")]),
        ({"CUDA_VISIBLE_DEVICES": "1,-1,0"}, [("1", "47")]),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
        ({"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, []),
        ({"ENVSCALE_JOB_GPUS": ""}, []),
        ({"CUDA_VISIBLE_DEVICES": "MIG-4d2f", "ENVSCALE_JOB_GPUS": "1"}, [("MIG-4d2f", "")]),
        # In a container
        ({"NVIDIA_VISIBLE_DEVICES": "2,1"}, [("0", "47"), ("1", "4e")]),
        ({"NVIDIA_VISIBLE_DEVICES": "1,2", "CUDA_VISIBLE_DEVICES": "1"}, [("1", "4e")]),
        ({"NVIDIA_VISIBLE_DEVICES": "GPU-4d2f,0"}, [("0", ""), ("1", "")]),
        ({"NVIDIA_VISIBLE_DEVICES": "1:0"}, [("0", "")]),  # a slice of card 1
        ({"NVIDIA_VISIBLE_DEVICES": "all"}, [("0", "07"), ("1", "47"), ("2", "4e")]),
        ({"NVIDIA_VISIBLE_DEVICES": "none"}, []),
    ],
)
def test_only_granted_gpus_are_used(environment, expected):
    assert [(gpu.name, gpu.bus_id[5:7]) for gpu in granted(MACHINE.gpus, environment)] == expected


def test_each_vendor_gets_its_own_variable():
    slurms = dict.fromkeys(["ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"], "0,1")
    amd = parse_xml(machine_xml({0: [("c1", MI250)], 2: [("d1", MI250)]}), "it").gpus
    assert with_only(granted(amd, slurms)[1], slurms) == {"ROCR_VISIBLE_DEVICES": "1"}
    nvidia = {"CUDA_VISIBLE_DEVICES": "2", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    assert with_only(MACHINE.gpus[2], {}) == nvidia


@pytest.mark.parametrize(
    ("environment", "bus", "mask", "hierarchy"),
    [
        ({}, "d1", "1", "COMPOSITE"),
        ({"ZE_AFFINITY_MASK": "0,1", "ENVSCALE_JOB_GPUS": "0,1"}, "d1", "1", "COMPOSITE"),
        ({"ZE_AFFINITY_MASK": "0,1"}, "", "1", None),  # perhaps the first card's second stack
        ({"ZE_AFFINITY_MASK": "1.1", HIERARCHY: "COMPOSITE"}, "d1", "1.1", "COMPOSITE"),
    ],
)
def test_an_intel_card_is_never_confused_with_a_stack(environment, bus, mask, hierarchy):
    cards = parse_xml(machine_xml({0: [("c1", MAX_1550)], 2: [("d1", MAX_1550)]}), "it").gpus
    last = granted(cards, environment)[-1]
    own = with_only(last, environment)
    assert (last.bus_id[5:7], own["ZE_AFFINITY_MASK"], own.get(HIERARCHY)) == (bus, mask, hierarchy)


def test_gpus_outlive_saving_and_hwloc_reads_them(tmp_path):
    (tmp_path / "it.xml").write_text(to_xml(MACHINE))
    lstopo = [need_program("lstopo-no-graphics"), "-i", tmp_path / "it.xml", "--of", "xml", "-"]
    assert parse_xml(subprocess.check_output(lstopo), "lstopo").gpus == MACHINE.gpus


def test_sysfs_tells_the_same(tmp_path):
    for bus, *contents in (("17", "0x030200", "0x10de", "2-3"), ("03", "0x030000", "0x1a03", "0")):
        folder = tmp_path / f"sys/bus/pci/devices/0000:{bus}:00.0"
        folder.mkdir(parents=True)
        for name, text in zip(("class", "vendor", "local_cpulist"), contents, strict=True):
            (folder / name).write_text(f"{text}\n")
    assert read_sysfs(range(4), tmp_path).gpus == (
        Gpu("0", frozenset({2, 3}), "10de", "0000:17:00.0"),
    )


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(
        st.sampled_from([(), range(8), range(8, 16), range(4), range(16)]), min_size=1, max_size=6
    ),
    st.sets(st.integers(0, 15), min_size=1),
)
def test_no_cpu_is_shared_or_outside_the_mask_and_no_gpu_is_left_out(nearness, mask):
    gpus = tuple(Gpu(str(n), frozenset(near)) for n, near in enumerate(nearness))
    machine = parse_synthetic("Package:2 NUMANode:2 Core:4 PU:1").restricted(mask)
    ranks = ranks_of(dataclasses.replace(machine, gpus=gpus))
    cpus = [cpu for _, each in ranks for cpu in each]
    assert len(set(cpus)) == len(cpus) and set(cpus) <= mask
    assert len({name for name, _ in ranks}) == len(ranks) == min(len(gpus), len(mask))


def test_plan_and_topo_show_the_gpus(desk):
    desk.write("node.xml", XML)
    request = ("hardware=node.xml", "placement.rank_per=gpu", "workers=2*gpus")
    [cell] = desk.plan(*request, "slurm.gpus=2", "--", "echo", "{rank}")["cells"]
    assert cell["numactl"] == [
        "CUDA_VISIBLE_DEVICES=0 numactl --physcpubind=12-13 --preferred=3 echo 0",
        "CUDA_VISIBLE_DEVICES=1 numactl --physcpubind=4-5 --preferred=1 echo 1",
    ]
    assert (
        "GPU 0 (0000:07:00.0): near CPUs 12-15" in desk.envscale("topo", "--input", "node.xml").out
    )
    assert len(json.loads(desk.envscale("topo", "--json", "--input", "node.xml").out)["gpus"]) == 3
    refusal = desk.refusal("plan", "hardware=laptop", "placement.rank_per=gpu", "--", "true")
    assert "slurm.gpus=" in refusal
