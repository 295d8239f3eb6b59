import dataclasses
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import CAPTURED, machines, needs_captured

from envscale.conf.config import load_profile
from envscale.launcher.hardware import topology_of
from envscale.launcher.placement import PlacementRequest, capacity, eligible_cores, place
from envscale.launcher.sharing import Demand, at_once, place_beside
from envscale.launcher.topology import Gpu, parse_synthetic, read_xml

# Core n has CPUs n and n + 6.
SERVER = parse_synthetic("Package:2 [NUMANode] Core:3 PU:2(indexes=2*6:1*2)")
GPUS = (Gpu("0", frozenset({3, 4, 5})), Gpu("1", frozenset({0, 1, 2})))


def demand(workers, split=False, **request):
    return Demand(PlacementRequest(**request), workers, split)


def filled(machine, *wanted, **request):
    placed = []
    while ranks := place_beside(machine, demand(*wanted, **request), placed):
        placed += ranks
    return placed


def come_and_go(machine, rng, steps):
    core_of = {cpu: core for core in machine.cores for cpu in core.cpus}
    is_whole = len(machine.cpus) == machine.shape.cpus
    choices = {"smt": ("last", "off", "together"), "order": ("compact", "scatter")}
    request = PlacementRequest(
        reserve=rng.choice([0, 0, 1]), **{key: rng.choice(each) for key, each in choices.items()}
    )
    most, eligible = capacity(machine, request), eligible_cores(machine, request)
    live = []
    for _ in range(steps if most else 0):
        wanted = Demand(request, rng.randint(1, -(-most // rng.choice([1, 4, 16]))), False)
        wanted = wanted._replace(split=rng.random() < 0.2)
        others = [rank for run in live for rank in run]
        taken = {core_of[cpu] for rank in others for cpu in rank.cpus}
        alone = {core_of[cpu] for rank in place(machine, *wanted) for cpu in rank.cpus}
        ranks = place_beside(machine, wanted, others)
        cpus = [cpu for rank in ranks for cpu in rank.cpus]
        busy = wanted.workers + sum(len(rank.cpus) for rank in others)
        if not ranks:
            assert live, "it would wait for ever"
            if wanted.workers == 1 and busy <= machine.usable_cpu_count:
                assert taken == set(eligible)
            live.remove(rng.choice(live))
            continue
        cores = {core_of[cpu] for cpu in cpus}
        assert len(set(cpus)) == len(cpus) == wanted.workers and busy <= machine.usable_cpu_count
        assert cores.isdisjoint(taken) and cores <= set(eligible)
        if request.smt != "together":
            assert len(cores) == len(alone)
            domains = [core.domain for core in eligible]
            fits = max(map(domains.count, domains)) >= wanted.workers
            if fits and not wanted.split and (is_whole or not live):
                assert len({core.domain for core in cores}) == 1
        for rank in ranks:
            assert set(rank.nodes) in ({core_of[cpu].node for cpu in rank.cpus}, set())
        live.append(ranks)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(machines(), st.integers(0, 1000))
def test_runs_on_any_machine_share_no_core_and_keep_to_a_node(machine, seed):
    come_and_go(machine, random.Random(seed), 15)


@pytest.mark.parametrize("name", ["laptop", "workstation", "tpu_vm", "dgx_a100"])
def test_on_the_stored_profiles(name):
    machine = topology_of(load_profile(name))
    come_and_go(machine, random.Random(name), 40)
    assert at_once(machine, demand(1)) == len(machine.cores)


@needs_captured
def test_on_the_captured_machines():
    machines = [read_xml(path) for path in sorted(CAPTURED.glob("*.xml"))]
    assert len(machines) == 13
    for seed, machine in enumerate(machines):
        come_and_go(machine, random.Random(seed), 40)
        assert at_once(machine, demand(1)) == len(machine.cores)


def test_runs_alternate_between_nodes_with_their_memory():
    found = [(rank.cpus, rank.nodes) for rank in filled(SERVER, 1)]
    assert found == [((cpu,), (cpu // 3,)) for cpu in (0, 3, 1, 4, 2, 5)]


def test_left_over_cores_are_joined_only_in_a_part_of_a_machine():
    assert [rank.cpus for rank in filled(SERVER, 2)] == [(0, 1), (3, 4)]
    granted = SERVER.restricted([0, 1, 2, 3])
    assert [rank.cpus for rank in filled(granted, 2)] == [(0, 1), (2, 3)]


def test_runs_are_spread_over_the_gpus_and_lie_near_them():
    ranks = filled(dataclasses.replace(SERVER, gpus=GPUS), 1)
    assert [rank.gpu.name for rank in ranks] == list("101010")
    assert all(rank.cpus[0] in rank.gpu.cpus for rank in ranks)


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_a_rank_per_gpu_has_it_to_itself(workers):
    ranks = filled(dataclasses.replace(SERVER, gpus=GPUS), workers, True, rank_per="gpu")
    assert sorted(rank.gpu.name for rank in ranks) == ["0", "1"]
    assert all(set(rank.cpus) <= rank.gpu.cpus for rank in ranks)
