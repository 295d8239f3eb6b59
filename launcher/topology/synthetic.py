"""Read hwloc's one-line description of a symmetric machine, without needing hwloc.

Package:2 [NUMANode(memory=64GiB)] L3Cache:4(size=32MiB) Core:8 PU:2(indexes=2*64:1*2)
"""

import math
import re
from dataclasses import dataclass

from envscale.errors import unknown_name
from envscale.launcher.topology.model import MAX_CPUS, MAX_NODES, Part, Topology, TopologyError

_MAX_LEVELS = 32
_LEVEL = re.compile(
    r"\s*(?:(?P<kind>\w+):(?P<count>[0-9]{1,9})|\[(?P<attached>\w+))"
    r"(?:\((?P<attributes>[^()]*)\))?(?(attached)\])"
)
_KINDS = {
    **dict.fromkeys(("package", "pack", "socket"), "package"),
    **dict.fromkeys(("numanode", "numa", "node"), "node"),
    **dict.fromkeys(("l3cache", "l3"), "l3"),
    **dict.fromkeys(("group", "die", "l2cache", "l2"), "other"),
    **dict.fromkeys(("l1cache", "l1dcache", "l1icache", "l1", "l1d", "l1i"), "other"),
    "core": "core",
    "pu": "pu",
}


@dataclass(frozen=True)
class _Level:
    kind: str
    total: int  # objects in the whole machine
    attributes: dict[str, str]


def parse_synthetic(description: str) -> Topology:
    try:
        return _topology(_levels(description.strip()))
    except ValueError as error:
        raise TopologyError(
            f"cannot read the topology {description[:120]!r}: {str(error)[:200]} "
            "(an example: 'Package:2 [NUMANode] L3Cache:1 Core:8 PU:2')"
        ) from None


def _levels(description: str) -> list[_Level]:
    levels: list[_Level] = []
    position, total = 0, 1
    while position < len(description):
        match = _LEVEL.match(description, position)
        if match is None:
            raise ValueError(f"expected TYPE:COUNT at {description[position:].strip()[:30]!r}")
        name = match["kind"] or match["attached"]
        if name.lower() not in _KINDS:
            raise ValueError(unknown_name("type", name, _KINDS))
        total *= int(match["count"] or 1)
        if not 0 < total <= MAX_CPUS or len(levels) == _MAX_LEVELS:
            raise ValueError(f"it must have 1 to {MAX_CPUS} CPUs, in up to {_MAX_LEVELS} levels")
        pairs = (item.partition("=") for item in (match["attributes"] or "").split())
        levels.append(_Level(_KINDS[name.lower()], total, {key: value for key, _, value in pairs}))
        position = match.end()
    kinds = [level.kind for level in levels if level.kind not in ("node", "other")]
    if not levels or levels[-1].kind != "pu" or len(set(kinds)) < len(kinds):
        raise ValueError("it must end in PU, and name Package, L3Cache, Core and PU at most once")
    return levels


def _topology(levels: list[_Level]) -> Topology:
    cpus = _numbering(levels[-1].attributes.get("indexes"), levels[-1].total, MAX_CPUS)

    def parts(kind: str, size: str = "size") -> tuple[Part, ...]:
        found = []
        for level in levels:
            if level.kind == kind:
                width, each = len(cpus) // level.total, _bytes(level.attributes.get(size, "0"))
                starts = range(0, len(cpus), width)
                found += [Part(frozenset(cpus[start : start + width]), each) for start in starts]
        return tuple(found)

    # hwloc numbers nodes as it leaves each subtree: by their last CPU, the narrower first.
    position = {cpu: index for index, cpu in enumerate(cpus)}
    nodes = sorted(
        parts("node", "memory") or [Part(frozenset(cpus))],
        key=lambda node: (max(position[cpu] for cpu in node.cpus), len(node.cpus)),
    )
    orders = [level.attributes.get("indexes") for level in levels if level.kind == "node"]
    numbers = _numbering(next(filter(None, orders), None), len(nodes), MAX_NODES)
    return Topology(
        all_cores=parts("core") or parts("pu"),
        packages=parts("package"),
        l3_caches=parts("l3"),
        memory=tuple(Part(n.cpus, n.size, i) for n, i in zip(nodes, numbers, strict=True)),
        allowed_cpus=frozenset(cpus),
        allowed_nodes=frozenset(numbers),
        source="synthetic",
    )


def _numbering(indexes: str | None, total: int, limit: int) -> list[int]:
    """OS numbers in tree order: from a list, or from hwloc's STEP*COUNT loops."""
    if indexes is None:
        numbers = list(range(total))
    elif re.fullmatch(r"[0-9]+(,[0-9]+)*", indexes):
        numbers = [int(number) for number in indexes.split(",")]
    elif re.fullmatch(r"([1-9][0-9]{0,4}\*[1-9][0-9]{0,4}(:|$)){1,32}", indexes):
        pairs = (loop.split("*") for loop in indexes.rstrip(":").split(":"))
        loops = [(int(step), int(count)) for step, count in pairs]
        loops.append((1, max(1, total // math.prod(count for _, count in loops))))
        numbers = [_interleaved(position, loops) for position in range(total)]
    else:
        raise ValueError("indexes must be a list such as 0,2,1,3 or loops such as 2*8:1*2")
    if len(numbers) != total or len(set(numbers)) != total or max(numbers) >= limit:
        raise ValueError(f"{total} different indexes below {limit} are needed")
    return numbers


def _interleaved(position: int, loops: list[tuple[int, int]]) -> int:
    number = 0
    for step, count in reversed(loops):
        number = number * count + position // step % count
    return number


def _bytes(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,18})(?:([kmgt])(i?)b)?", text.lower())
    if match is None:
        raise ValueError(f"{text!r} is not a size such as 65536 or 64GiB")
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(int(match[1]) * (1024 if match[3] else 1000) ** power)
