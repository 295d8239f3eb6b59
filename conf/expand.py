"""The cells that a config's axes span on one machine."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from envscale.conf.config import Config, NodeType, record
from envscale.conf.counts import Counts, Names, doubling
from envscale.conf.keys import CELL_KEYS, COUNTS, Layer, with_first
from envscale.conf.sweep import MACHINE_CONDITIONS
from envscale.conf.tree import Tree, has_link, merged, value_at
from envscale.errors import UsageError
from envscale.jobs.availability import can_run, method_named
from envscale.jobs.families import family_of
from envscale.launcher.placement import PlacementRequest, capacity
from envscale.launcher.topology import Topology
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

MAX_CELLS = 100_000
MAX_TIME_FOR_A_PRECISION = 1800.0

_Counts = list[tuple[str, Sequence[Counts | None]]]  # each after those that it names

_CHOOSING = ("env", "env.id", "method")
_NAMING = ("env.id", "env.name", "method.name")
_NEEDED = ("nodes", "workers")
_PLACING = [key for key in CELL_KEYS if key.startswith("placement.")]
_PLAIN_FIELDS = {key for key in CELL_KEYS if "." not in key} - set(COUNTS)
_OWN_NAMES = {name: name for name in (*COUNTS, *MACHINE_CONDITIONS, "profile_workers")}


@dataclass(frozen=True)
class _Block:
    """A product of axes, for one env and one method."""

    tree: Tree  # what its two files say
    env: EnvSpec  # its id alone
    method: str
    choices: dict[str, str]  # its values of env, env.id and method
    plain: Layer
    counts: Layer
    swept: set[str]  # the plain keys that tell its cells from others of that env and method
    linked: bool  # whether any value has to be resolved


class Expansion:
    def __init__(
        self, config: Config, machine: Topology, hardware: str, node_type: NodeType | None = None
    ) -> None:
        self._config = config
        self._node_type = node_type or NodeType({}, config.settings)
        self._resolved = functools.partial(config.resolved, node_type=self._node_type)
        self._machine = machine
        self._hardware = hardware
        self._names: dict[PlacementRequest, Names] = {}
        self.ignored_batches: dict[str, None] = {}  # synchronous methods given a batch_size
        self.left_out = 0  # points whose batch is larger than their pool

    def cells(self) -> list[CellSpec]:
        blocks, size = [], 0
        for block in self._blocks():
            size += self._size(block)
            _check_size(size * len(self._config.node_types))
            blocks.append(block)
        if not blocks:
            raise UsageError("the sweep's rules skip every cell; choose some with method=")
        swept = _swept_keys(blocks) | {key for b in blocks for key in self._swept_counts(b)}
        cells: dict[str, CellSpec] = {}
        walked = itertools.count(1)
        for block in blocks:
            for cell in self._cells_of(block, swept, walked):
                cells.setdefault(cell.id, cell)
        return list(cells.values())

    def _blocks(self) -> Iterator[_Block]:
        sweep = self._config.sweep
        machine = self._machine_names(PlacementRequest())
        facts = {name: {str(machine[name])} for name in MACHINE_CONDITIONS}
        outer = sweep.axes_for({})
        for chosen in itertools.product(*(outer.get(key) or [""] for key in _CHOOSING)):
            choices = dict(zip(_CHOOSING, chosen, strict=True))
            tree = sweep.tree_of(*chosen)
            if has_link(names := [value_at(tree, key) for key in _NAMING]):
                named = self._resolved(merged(sweep.common(), tree), _NAMING)
                names = [value_at(named, key) for key in _NAMING]
            env_id, label, method = names
            if env_id is None:
                raise UsageError(f"env={choices['env']} has no id")
            facts |= {"env": {label, env_id}, "family": {family_of(env_id)}}
            facts["method"] = {choices["method"], method}
            if sweep.asks("runs"):  # it may have to import the user's module
                facts["runs"] = {str(can_run(method, EnvSpec(env_id)))}
            if sweep.skips(facts):
                continue
            usual = sweep.axes_for(facts)
            for axes in (usual, *sweep.additions_for(facts)):
                removed = {k: v for k, v in axes.items() if not v and k not in _CHOOSING}
                given = {k: v for k, v in axes.items() if v and k not in _CHOOSING}
                plain = {k: v for k, v in given.items() if k not in COUNTS}
                swept = {k for k, v in plain.items() if len(v[:2]) > 1 or v != usual.get(k)}
                counts = {k: v for k, v in given.items() if k in COUNTS}
                own = with_first(tree, removed)
                linked = has_link([own, *given.values()])
                yield _Block(own, EnvSpec(env_id), method, choices, plain, counts, swept, linked)

    def _machine_names(self, request: PlacementRequest) -> Names:
        if request not in self._names:
            cpus = max(1, capacity(self._machine, request))
            self._names[request] = {
                "cpus": cpus,
                "cores": capacity(self._machine, dataclasses.replace(request, smt="off")),
                "numa_nodes": len({core.domain for core in self._machine.cores}),
                "gpus": len(self._machine.gpus),
                "profile_workers": list(self._config.hardware.workers or doubling(cpus)),
                "nodes": 1,
            }
        return self._names[request]

    def _layout(self, block: _Block, tree: Tree) -> tuple[PlacementRequest, _Counts]:
        """The placement and the counts at one point. A link to a count gives the count's name."""

        def parsed(key: str, text: str | None) -> Counts | None:
            if has_link(text):
                text = self._resolved(tree | _OWN_NAMES | {key: text}, [key])[key]
            return None if text is None and key not in _NEEDED else Counts.parse(key, str(text))

        counts = {key: [parsed(key, each) for each in texts] for key, texts in block.counts.items()}
        if block.linked:
            tree = self._resolved(tree | _OWN_NAMES, _PLACING)
        return PlacementRequest(**tree.get("placement", {})), _in_dependency_order(counts)

    def _count_lengths(self, block: _Block) -> dict[str, int]:
        """How many values each count has at the block's first point."""
        known, lengths = dict(self._machine_names(PlacementRequest())), {}
        for key, expressions in self._layout(block, with_first(block.tree, block.plain))[1]:
            series = [[None] if each is None else each.values(known) for each in expressions]
            lengths[key] = sum(map(len, series))
            if (first := next(itertools.chain(*series), 0)) is not None:
                known[key] = _positive(key, first) if lengths[key] else _no_values(key)
        return lengths

    def _size(self, block: _Block) -> int:
        plain = (len(values[: MAX_CELLS + 1]) for values in block.plain.values())
        return math.prod(plain) * math.prod(self._count_lengths(block).values())

    def _swept_counts(self, block: _Block) -> list[str]:
        return [key for key, length in self._count_lengths(block).items() if length > 1]

    def _cells_of(self, block: _Block, swept: set[str], walked: Iterator[int]) -> list[CellSpec]:
        cells, refusal = [], ""
        shape = method_named(block.method).shape
        for values in itertools.product(*block.plain.values()):
            point = dict(zip(block.plain, values, strict=True))
            tree = with_first(block.tree, {key: [value] for key, value in point.items()})
            request, expressions = self._layout(block, tree)
            names, settings = self._machine_names(request), None
            for counts in _points(expressions, names):
                _check_size(next(walked))
                asked = counts.get("num_envs"), counts.get("batch_size")
                num_envs, batch_size = shape(block.env, counts["workers"], *asked)
                if asked[1] not in (None, batch_size):
                    self.ignored_batches[block.method] = None
                if batch_size > num_envs:
                    self.left_out += 1
                    refusal = f"batch_size={batch_size} is more than num_envs={num_envs}"
                    continue
                counts |= {"num_envs": num_envs, "batch_size": batch_size}
                everything = block.choices | point | counts
                axes = {key: value for key, value in everything.items() if key in swept}
                axes |= self._node_type.axes
                if block.linked:
                    final = self._resolved(tree | dict(names) | counts, CELL_KEYS)
                    axes |= {
                        k: value_at(final, k) for k in point if k in axes and has_link(axes[k])
                    }
                    settings = self._settings(final, request)
                settings = settings or self._settings(tree, request)
                cells.append(CellSpec(**counts, **settings, axes=axes))
        if not cells:
            raise UsageError(f"{refusal} for {block.method}; a batch is a part of the envs")
        return cells

    def _settings(self, tree: Tree, request: PlacementRequest) -> dict[str, Any]:
        """A cell's fields, but for its counts and axes."""
        plain = {key: value for key, value in tree.items() if key in _PLAIN_FIELDS}
        if plain.get("precision") and not plain.get("max_time"):
            plain["max_time"] = MAX_TIME_FOR_A_PRECISION
        return plain | {
            "env": record(EnvSpec, tree, "env"),
            "method": record(MethodSpec, tree, "method"),
            "placement": vars(request).copy(),
            "hardware": self._hardware,
            "node_type": self._node_type.keys,
            "command": self._config.settings.get("command", ()),
        }


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise UsageError(
            f"the sweep has more than the limit of {MAX_CELLS:,} cells; split it into studies, "
            "which `envscale report` reads together"
        )


def _swept_keys(blocks: Sequence[_Block]) -> set[str]:
    first = blocks[0].choices
    chosen = {key for block in blocks for key in first if block.choices[key] != first[key]}
    return chosen | {key for block in blocks for key in block.swept}


def _in_dependency_order(axes: dict[str, list[Counts | None]]) -> _Counts:
    needs = {
        key: [name for each in axes[key] if each for name in each.names if name in COUNTS]
        for key in COUNTS
        if key in axes
    }
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = " and ".join(dict.fromkeys(error.args[1]))
        raise UsageError(f"{circle} cannot be worked out: the links go in a circle") from None
    for key in order:
        needed = any(key in names for names in needs.values())
        if needed and key != "nodes" and None in axes.get(key, [None]):
            raise UsageError(f"another count is linked to {key}, so give {key}= as well")
    return [(key, axes[key]) for key in order if key in axes]


def _points(axes: _Counts, known: Names) -> Iterator[dict[str, Any]]:
    if not axes:
        yield {}
        return
    (key, expressions), later = axes[0], axes[1:]
    for expression in expressions:
        if expression is None:
            yield from _points(later, known)
            continue
        for value in expression.values(known):
            for rest in _points(later, {**known, key: _positive(key, value)}):
                yield {key: value} | rest


def _positive(key: str, value: int) -> int:
    if value < 1:
        raise UsageError(f"{key} must be at least 1, not {value}")
    return value


def _no_values(key: str) -> int:
    raise UsageError(f"{key} has no values")
