"""Which CPUs a pool may use and takes, and the NUMA node and last cache of each."""

import functools
import os
import weakref
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

from envscale.system.cpu_list import parse_list
from envscale.system.proc import read_kernel_file

_CPU_FOLDER = Path("/sys/devices/system/cpu")
# Each pinned pool's first CPU, and the CPUs that were allowed when it was made.
_masks_before: weakref.WeakKeyDictionary[Any, tuple[int, tuple[int, ...]]] = (
    weakref.WeakKeyDictionary()
)


class Place(NamedTuple):
    """An `es_place`. A cache is named by its first CPU."""

    cpu: int
    node: int
    cache: int


def note_pinned(pool: Any, cpus: Sequence[int]) -> None:
    _masks_before[pool] = cpus[0], mask_before_pinning() or tuple(sorted(os.sched_getaffinity(0)))


def mask_before_pinning() -> tuple[int, ...] | None:
    """If this thread has been pinned to an open pool's first CPU, the CPUs that it had before."""
    own = os.sched_getaffinity(0)
    of_open_pools = [entry for pool, entry in _masks_before.items() if not pool.closed]
    return max((mask for cpu, mask in of_open_pools if {cpu} == own), key=len, default=None)


def places_of(cpus: Sequence[int], folder: Path = _CPU_FOLDER) -> list[Place]:
    return [_place(cpu, folder) for cpu in cpus]


def spread(allowed: Sequence[int], count: int, folder: Path = _CPU_FOLDER) -> tuple[int, ...]:
    """`count` CPUs, evenly over the nodes and their caches, and whole cores before siblings."""
    places = places_of(sorted(allowed), folder)
    seen: Counter[tuple[object, ...]] = Counter()

    def turn(*group: object) -> int:
        seen[group] += 1
        return seen[group]

    sibling = {p: turn("core", _core_of(p.cpu, folder)) for p in places}
    in_cache = {p: turn("cache", p.node, p.cache, sibling[p]) for p in places}
    places.sort(key=lambda p: (sibling[p], in_cache[p]))
    in_node = {p: turn("node", p.node, sibling[p]) for p in places}
    places.sort(key=lambda p: (sibling[p], in_node[p]))
    chosen = sorted(islice(cycle(places), count), key=lambda p: (p.node, p.cache, p.cpu))
    return tuple(place.cpu for place in chosen)


@functools.cache
def _place(cpu: int, folder: Path) -> Place:
    own = folder / f"cpu{cpu}"
    node = next((int(link.name.removeprefix("node")) for link in own.glob("node[0-9]*")), 0)
    for cache in own.glob("cache/index*"):
        if read_kernel_file(cache / "level").strip() == "3":
            return Place(cpu, node, _first_of(cache / "shared_cpu_list", 0))
    return Place(cpu, node, 0)


def _core_of(cpu: int, folder: Path) -> int:
    return _first_of(folder / f"cpu{cpu}/topology/thread_siblings_list", cpu)


def _first_of(cpu_list: Path, default: int) -> int:
    return min(parse_list(read_kernel_file(cpu_list).strip()), default=default)
