"""The readers and the writer, on described machines."""

import dataclasses
import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import CAPTURED, machines, needs_captured
from requirements import need_program

from envscale.cli import main
from envscale.launcher.topology import (
    TopologyError,
    parse_synthetic,
    parse_xml,
    read_xml,
    to_xml,
)
from envscale.launcher.topology.hwloc_xml import MAX_XML_BYTES
from envscale.system.cpu_list import format_list, parse_list

ODD = Path(__file__).parents[1] / "data/odd.v1.xml"


def lstopo(description):
    command = [need_program("lstopo-no-graphics"), "--disallowed", "-i", description, "--of", "xml"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert b"hwloc" not in done.stderr  # its complaints about an invalid file
    return parse_xml(done.stdout, "lstopo")


@needs_captured
def test_topo_json_is_right_for_every_captured_machine(capsys):
    expected = json.loads((CAPTURED / "expected.json").read_text())
    assert len(expected) == 13
    for name, answer in expected.items():
        assert main(["topo", "--input", str(CAPTURED / name), "--json"]) == 0
        assert json.loads(capsys.readouterr().out) == answer, name


@needs_captured
def test_hwloc_reads_what_we_write_of_every_captured_machine(tmp_path):
    for path in CAPTURED.glob("*.xml"):
        machine = read_xml(path)
        (tmp_path / path.name).write_text(to_xml(machine))
        again = lstopo(tmp_path / path.name)
        assert (again.cores, again.as_json()) == (machine.cores, machine.as_json()), path.name


@needs_captured
def test_efficiency_cores_of_a_real_hybrid():
    assert read_xml(CAPTURED / "intel-hybrid-6p8e.xml").efficient_cpus == set(range(12, 20))


def test_version_1_with_offline_disallowed_and_sparse_objects():
    machine = read_xml(ODD)
    assert machine.as_json() == {
        "nodes": [{"os_index": 33, "cores": [[0, 64], [1]]}],
        "allowed_pus": [0, 1, 3, 4, 64],
        "cpuless_nodes": [0],
        "nodeless_cores": [[3], [4]],
    }
    assert machine.summary() == (
        "Example CPU: 2 packages, 2 NUMA nodes, 1 L3 cache, 4 cores, 6 CPUs; 5 CPUs allowed"
    )


def test_a_file_saved_on_windows():
    text = "\n" + ODD.read_text().replace("\n", "\r\n")
    assert parse_xml(text.encode("utf-8-sig"), "it").cores == read_xml(ODD).cores
    with pytest.raises(TopologyError, match="save it as UTF-8"):
        parse_xml(text.encode("utf-16"), "it")


@pytest.mark.parametrize(
    ("measure", "values", "slow"),
    [
        ("CoreType", ("IntelCore", "IntelAtom"), {2, 3}),
        ("CoreType", ("IntelCore", "IntelLowPower"), {2, 3}),
        ("CoreType", ("AMDEfficiency", "AMDPerformance"), {0, 1}),
        ("LinuxCapacity", (446, 1024), {0, 1}),
        ("FrequencyMaxMHz", (5083, 4900), set()),  # favoured cores of a uniform chip
    ],
)
def test_kinds_of_core(measure, values, slow):
    kinds = "".join(
        f'<cpukind cpuset="{mask}"><info name="{measure}" value="{value}"/></cpukind>'
        for mask, value in zip(("0x3", "0xc"), values, strict=True)
    )
    document = to_xml(parse_synthetic("Core:4 PU:1")).replace("</topology>", f"{kinds}</topology>")
    assert parse_xml(document, "it").efficient_cpus == slow


def test_memory_near_a_node_does_not_take_its_cpus_under_any_mask():
    machine = parse_synthetic("Package:1 [NUMANode] Group:2 [NUMANode] [NUMANode] Core:2 PU:1")
    assert (machine.nodes, machine.cpuless_nodes) == ((0, 2), (1, 3, 4))
    assert machine.restricted([3]).nodes == (2,)


@pytest.mark.parametrize(
    "description",
    [
        "Package:2 Group:4 [NUMANode(memory=68719476736)] L3Cache:4 Core:4 PU:2(indexes=2*128:1*2)",
        "Package:2 [NUMANode] Group:2 [NUMANode] [NUMANode] L3:1 Core:2 PU:2",
        "pack:2 numa:2(indexes=3,0,2,1) l3:1 l2:2 core:1 pu:1(indexes=0,4,1,5,2,6,3,7)",
        "socket:2 core:3 pu:2(indexes=6*2:2*3)",
        "node:2 pu:3",
    ],
)
def test_synthetic_lines_mean_what_they_mean_to_hwloc(description):
    ours, hwlocs = parse_synthetic(description), lstopo(description)
    assert (ours.cores, ours.as_json()) == (hwlocs.cores, hwlocs.as_json())


@pytest.mark.parametrize(
    ("description", "complaint"),
    [
        ("Pakage:2 PU:1", "did you mean 'package'"),
        ("Package:2 Core:4", "must end in PU"),
        ("Core:2 Core:2 PU:1", "at most once"),
        ("Core:0 PU:1", "1 to 8192 CPUs"),
        ("Package:99999 Core:99999 PU:2", "1 to 8192 CPUs"),
        ("Core:2 PU:1(indexes=0,0)", "2 different indexes"),
        ("Core:2 PU:2(indexes=core:pu)", "indexes must be"),
        ("[NUMANode(memory=lots)] PU:1", "not a size"),
        ("Core:2 PU", "expected TYPE:COUNT"),
    ],
)
def test_bad_synthetic_lines(description, complaint):
    with pytest.raises(TopologyError, match=complaint):
        parse_synthetic(description)


GOOD = ODD.read_text()
BAD_FILES = {
    "truncated or not XML": GOOD[: len(GOOD) // 2],
    "no element found": "",
    "root element is <svg>": "<svg/>",
    "describes no CPU": "<topology>" + "<object>" * 50_000 + "</object>" * 50_000 + "</topology>",
    "format version is '4.0'": GOOD.replace("<topology>", '<topology version="4.0">'),
    "defines XML entities": '<!DOCTYPE topology [<!ENTITY a "b">]><topology>&a;</topology>',
    "is not a mask": GOOD.replace('"0x0000001c"', '"2-4"'),
    "which is no number": GOOD.replace('os_index="64"', 'os_index="-1"'),
    "past 8191": GOOD.replace('os_index="64"', 'os_index="99999999999"'),
    "the same number": GOOD.replace('os_index="64"', 'os_index="1"'),
    "CPU 0 is in two Core": GOOD.replace('"0x0000000c"', '"0x0000000d"'),
    "allows no CPU": GOOD.replace('"0x00000001,,0x0000001f"', '"0x0"'),
    "larger than 16 MiB": GOOD + " " * MAX_XML_BYTES,
    "more than 200,000 elements": "<a>" * 500_000,
}


@pytest.mark.parametrize("complaint", BAD_FILES)
def test_a_bad_file_gets_one_line_that_names_it(tmp_path, capsys, complaint):
    path = tmp_path / "bad.xml"
    path.write_text(BAD_FILES[complaint])
    assert main(["topo", "--input", str(path)]) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert str(path) in error
    assert complaint in error


@settings(max_examples=40, derandomize=True, deadline=None)
@given(machines())
def test_writing_and_reading_changes_nothing(machine):
    if len(machine.efficient_cpus) == machine.shape.cpus:  # slow is relative
        machine = dataclasses.replace(machine, efficient_cpus=frozenset())
    again = parse_xml(to_xml(machine), "it")

    def facts(topology):
        cores = [(core.cpus, core.node, core.domain, core.efficient) for core in topology.cores]
        return cores, topology.shape, topology.as_json()

    assert facts(again) == facts(machine)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.frozensets(st.integers(0, 40)))
def test_lists_round_trip(numbers):
    assert parse_list(format_list(numbers)) == numbers


def test_drawing_names_what_cannot_be_used(capsys):
    assert main(["topo", "--input", str(ODD)]) == 0
    drawing = capsys.readouterr().out
    for line in (
        "NUMA node 33 (1 GiB)",
        "L3 cache 0 (8 MiB)",
        "Cores: [0,64] [1]",
        "NUMA node 7 (no allowed memory)",
        "NUMA node 0 (1 GiB): memory only",
        "Not allowed: CPUs 65",
    ):
        assert line in drawing
