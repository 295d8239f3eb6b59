import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import machines

from envscale.errors import UsageError
from envscale.launcher.placement import CHOICES, PlacementError, PlacementRequest, capacity, place
from envscale.launcher.run.binding import start_line
from envscale.launcher.topology import parse_synthetic

# Core n has CPUs n and n + 16. Two cores share an L3, four a node, eight a package.
SERVER = parse_synthetic("Package:2 Group:2 [NUMANode] L3:2 Core:2 PU:2(indexes=2*16:1*2)")
# Two slow single-thread cores, numbered before two fast cores.
HYBRID = dataclasses.replace(
    parse_synthetic("Core:4 PU:2").restricted([0, 2, 4, 5, 6, 7]),
    efficient_cpus=frozenset(range(4)),
)

requests = st.builds(
    PlacementRequest,
    reserve=st.integers(0, 2),
    **{  # test_gpus.py has the machines with GPUs
        name: st.sampled_from([choice for choice in choices if choice != "gpu"])
        for name, choices in CHOICES.items()
    },
)


def cpus(topology, workers, split=False, **request):
    return [
        list(rank.cpus) for rank in place(topology, PlacementRequest(**request), workers, split)
    ]


def lines(topology, workers, split, **request):
    ranks = place(topology, PlacementRequest(**request), workers, split)
    return [start_line(rank).removeprefix("numactl ") for rank in ranks]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(machines(), requests, st.booleans(), st.floats(0, 1))
def test_any_request_on_any_machine(machine, request, split, fullness):
    most = capacity(machine, request)
    assert most <= (len(machine.allowed_cpus) if machine.quota is None else max(1, machine.quota))
    with pytest.raises(PlacementError):
        place(machine, request, most + 1, split)
    if most == 0:
        assert request.reserve or request.cores != "all"
        return
    workers = max(1, round(fullness * most))
    ranks = place(machine, request, workers, split)
    used = [cpu for rank in ranks for cpu in rank.cpus]
    assert len(used) == len(set(used)) == workers
    assert set(used) <= machine.allowed_cpus
    assert split or len(ranks) == 1
    for rank in ranks:
        nodes = {node.os_index for node in machine.memory if node.cpus & set(rank.cpus)}
        assert set(rank.nodes) == (nodes if nodes <= machine.allowed_nodes else set())
        assert rank.nodes or rank.memory in ("local", "none")
        if split:
            parts = {"node": machine.memory, "l3": machine.l3_caches, "package": machine.packages}
            assert any(part.cpus >= set(rank.cpus) for part in parts[request.rank_per])
            assert len(nodes) == 1 or request.rank_per == "package"
    cores_used = sum(1 for core in machine.all_cores if core.cpus & set(used))
    if request.smt != "together":
        unlimited = dataclasses.replace(machine, quota=None)
        cores = capacity(unlimited, dataclasses.replace(request, smt="off"))
        assert cores_used == min(workers, cores)


def test_compact_fills_a_cache_then_a_node_and_siblings_come_last():
    assert cpus(SERVER, 18) == [[*range(16), 16, 17]]


def test_scatter_spreads_over_packages_then_nodes_then_caches():
    assert cpus(SERVER, 9, order="scatter") == [[0, 8, 4, 12, 2, 10, 6, 14, 1]]
    assert cpus(SERVER, 8, True, order="scatter") == [[0, 2], [4, 6], [8, 10], [12, 14]]


def test_compact_follows_the_hardware_where_cpus_are_numbered_round_robin():
    machine = parse_synthetic("Package:2 [NUMANode] Core:3 PU:1(indexes=0,2,4,1,3,5)")
    assert cpus(machine, 4) == [[0, 2, 4, 1]]


def test_smt_choices():
    assert cpus(SERVER, 3, smt="together") == [[0, 16, 1]]
    assert cpus(SERVER, 5, True, smt="together") == [[0, 16], [4, 20], [8]]
    assert capacity(SERVER, PlacementRequest(smt="off")) == 16
    assert PlacementRequest(smt=False).smt == "off"


@pytest.mark.parametrize("workers", [4, 6, 12, 13, 20, 32])
def test_ranks_of_equal_nodes_differ_by_at_most_one_worker(workers):
    sizes = [len(rank) for rank in cpus(SERVER, workers, True)]
    assert len(sizes) == 4
    assert max(sizes) - min(sizes) <= 1


def test_a_rank_per_node_cache_or_package():
    assert cpus(SERVER, 6, True) == [[0, 1], [4, 5], [8], [12]]
    assert cpus(SERVER, 2, True) == [[0], [4]]
    assert cpus(SERVER, 8, True, rank_per="l3") == [[cpu] for cpu in range(0, 16, 2)]
    assert cpus(SERVER, 4, True, rank_per="package") == [[0, 1], [8, 9]]


def test_a_cache_that_spans_nodes_still_gives_a_rank_per_node():
    clustered = parse_synthetic("Package:1 L3:1 Group:2 [NUMANode] Core:2 PU:1")
    assert cpus(clustered, 4, True, rank_per="l3") == [[0, 1], [2, 3]]


def test_a_partial_allocation_gets_only_its_own_cpus():
    assert lines(SERVER.restricted([3, 4, 5, 19]), 4, True) == [
        "--physcpubind=3,19 --preferred=0",
        "--physcpubind=4-5 --preferred=1",
    ]


def test_reserved_cores_are_whole_and_come_from_each_node_in_turn():
    [used] = cpus(SERVER, 28, reserve=2)
    assert set(SERVER.cpus) - set(used) == {0, 16, 4, 20}


def test_hybrid_uses_fast_cores_then_slow_ones_then_siblings():
    assert cpus(HYBRID, 6) == [[4, 6, 0, 2, 5, 7]]
    assert cpus(HYBRID, 4, cores="performance") == [[4, 6, 5, 7]]
    assert cpus(HYBRID, 2, cores="efficiency") == [[0, 2]]
    assert cpus(HYBRID, 3, reserve=1) == [[4, 6, 2]]


@pytest.mark.parametrize(
    ("memory", "one_node", "two_nodes"),
    [
        ("preferred", " --preferred=0", " --localalloc"),
        ("bind", " --membind=0", " --membind=0-1"),
        ("interleave", " --interleave=0", " --interleave=0-1"),
        ("none", "", ""),
    ],
)
def test_memory_policies(memory, one_node, two_nodes):
    assert lines(SERVER, 4, False, memory=memory) == [f"--physcpubind=0-3{one_node}"]
    assert lines(SERVER, 5, False, memory=memory) == [f"--physcpubind=0-4{two_nodes}"]


def test_a_node_without_allowed_memory_is_never_named_to_numactl():
    machine = dataclasses.replace(SERVER.restricted([0, 4, 8]), allowed_nodes=frozenset([0]))
    assert lines(machine, 3, True, memory="bind") == [
        "--physcpubind=0 --membind=0",
        "--physcpubind=4 --localalloc",
        "--physcpubind=8 --localalloc",
    ]


@pytest.mark.parametrize(
    ("topology", "workers", "request_", "complaint"),
    [
        (SERVER, 33, {}, r"33 workers.*32 CPUs allowed.*at most 32"),
        (SERVER, 0, {}, "at least 1"),
        (SERVER, 16, {"smt": "off", "reserve": 1}, r"smt=off, placement.reserve=1.*at most 15"),
        (SERVER, 1, {"cores": "efficiency"}, "placement.cores=efficiency"),
        (dataclasses.replace(SERVER, quota=2.5), 3, {}, r"quota of 2.5 CPUs.*at most 2"),
    ],
)
def test_refusals_name_the_limit(topology, workers, request_, complaint):
    with pytest.raises(PlacementError, match=complaint):
        cpus(topology, workers, **request_)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"order": "scater"}, "did you mean 'scatter'"),
        ({"smt": True}, "one of last, off, together"),
        ({"reserve": -1}, "placement.reserve"),
        ({"pin": "yes"}, "placement.pin"),
    ],
)
def test_bad_requests(fields, complaint):
    with pytest.raises(UsageError, match=complaint):
        PlacementRequest(**fields)
