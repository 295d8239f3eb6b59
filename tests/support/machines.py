"""Generated machines, with every oddity that placement must cope with."""

import pytest
from hypothesis import strategies as st
from requirements import REPOSITORY

from envscale.launcher.topology import Topology
from envscale.launcher.topology.model import Part

CAPTURED = REPOSITORY.parent / "shared/data/topologies"
needs_captured = pytest.mark.skipif(
    not CAPTURED.is_dir(), reason="hwloc's test machines are absent"
)


@st.composite
def machines(draw):
    """Uneven nodes, caches and cores; sparse numbers; memory-less and CPU-less nodes; any mask."""
    rng = draw(st.randoms(use_true_random=True))
    cpu_numbers, node_numbers = rng.sample(range(400), 400), rng.sample(range(64), 64)
    cores, caches, nodes, packages, efficient = [], [], [], [], set()
    slow_share = rng.choice([0, 0, 0.4])

    def core():
        cpus = frozenset(cpu_numbers.pop() for _ in range(rng.choice([1, 2, 2, 4])))
        if rng.random() < slow_share:
            efficient.update(cpus)
        return keep(cores, Part(cpus))

    def keep(parts, part):
        parts.append(part)
        return part.cpus

    def several(make, most):
        return frozenset().union(*(make() for _ in range(rng.randint(1, most))))

    def cache():
        return keep(caches, Part(several(core, 4)))

    def node():
        return keep(nodes, Part(several(cache, 2), os_index=node_numbers.pop()))

    cpus = sorted(several(lambda: keep(packages, Part(several(node, 3))), 3))
    if rng.random() < 0.3:
        nodes.append(Part(frozenset(), os_index=node_numbers.pop()))

    def some(items):
        return frozenset(rng.sample(items, rng.choice([len(items), rng.randint(1, len(items))])))

    return Topology(
        all_cores=tuple(cores),
        packages=tuple(packages),
        l3_caches=tuple(caches),
        memory=tuple(nodes),
        allowed_cpus=some(cpus),
        allowed_nodes=some([node.os_index for node in nodes]),
        efficient_cpus=frozenset(efficient),
        quota=rng.choice([None, None, rng.uniform(0.2, 40)]),
    )
