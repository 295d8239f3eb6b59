"""The cells that a config's axes span on one machine."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from envscale.conf.config import Config, NodeType, cell_files, common_keys
from envscale.conf.counts import count_points, doubling, parse_count
from envscale.conf.interpolation import escaped, is_unresolved, resolved
from envscale.conf.layers import Layer, with_first
from envscale.conf.schema import CELL_KEYS, COUNTS, is_axis
from envscale.conf.sweep import CHOOSING
from envscale.conf.tree import Tree, merged, value_at
from envscale.errors import UsageError
from envscale.jobs.availability import can_run, method_named
from envscale.jobs.envs.families import family_of
from envscale.jobs.methods import METHODS
from envscale.launcher.placement import PlacementRequest, capacity
from envscale.launcher.plan import MAX_CELLS, check_size
from envscale.launcher.topology import Topology
from envscale.study.records import from_data
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

MAX_TIME_FOR_A_PRECISION = 1800.0

_NAMING = ("env.id", "env.name", "method.name")
_PLACING = [key for key in CELL_KEYS if key.startswith("placement.")]
_PLAIN_FIELDS = {key for key in CELL_KEYS if "." not in key and key not in COUNTS}


class Part(NamedTuple):
    """A node type, as it is planned for."""

    node_type: NodeType
    machine: Topology
    label: str
    same_software: bool = True


class _Block(NamedTuple):
    """A product of axes, for one env and one method."""

    choices: dict[str, str]  # its values of CHOOSING
    env_id: str
    method: str
    tree: Tree  # its files, with its counts' expressions
    axes: Layer  # the others


class Expansion:
    def __init__(self, config: Config, part: Part) -> None:
        self._config = config
        self._node_type, self._machine, self._label, _ = part
        self._names_under = functools.cache(self._machine_names)
        self._swept: set[str] = set()  # the keys that tell cells apart
        self.notices: list[str] = []

    def cells(self) -> list[CellSpec]:
        blocks, size = [], 0
        for block in self._blocks():
            _, counts = self._layout(with_first(block.tree, block.axes))
            size += len(counts) * math.prod(map(len, block.axes.values()))
            check_size(size * len(self._config.node_types))
            blocks.append(block)
        if not blocks:
            raise UsageError("the sweep's rules skip every cell; choose some with method=")
        self._swept |= {key for key in CHOOSING if len({b.choices[key] for b in blocks}) > 1}
        swept = frozenset(self._swept)
        cells: dict[str, CellSpec] = {}
        every = (cell for block in blocks for cell in self._cells_of(block, swept))
        for number, cell in enumerate(every, start=1):
            check_size(number)  # later points may have more counts than the first
            cells.setdefault(cell.id, cell)
        return list(cells.values())

    def _blocks(self) -> Iterator[_Block]:
        sweep, records = self._config.sweep, self._config.records
        outer = sweep.layer()
        for chosen in itertools.product(*(outer.get(key) or [""] for key in CHOOSING)):
            choices = dict(zip(CHOOSING, chosen, strict=True))
            files = named = cell_files(records, *chosen)
            if is_unresolved([value_at(files, key) for key in _NAMING]):
                named = self._resolved(merged(common_keys(sweep, records), files), _NAMING)
            env_id, label, method = (value_at(named, key) for key in _NAMING)
            if env_id is None:
                raise UsageError(f"env={choices['env']} has no id")
            facts = functools.partial(self._facts, env_id, label, method, choices["method"])
            layers = sweep.layers_for(facts)
            for layer in layers:
                own = {key: layer[key] for key in layer if is_axis(key) and key not in CHOOSING}
                axes = {key: values for key, values in own.items() if values and key not in COUNTS}
                self._swept |= {k for k in axes if len(axes[k]) > 1 or axes[k] != layers[0].get(k)}
                tree = with_first(files, {key: own[key] for key in own if key not in axes})
                yield _Block(choices, env_id, method, tree, axes)

    def _facts(self, env_id: str, label: str, method: str, option: str, name: str) -> set[Any]:
        """The values that meet a rule's condition."""
        if name == "runs":  # it may have to import the user's module
            return {can_run(method, EnvSpec(env_id))}
        if name == "family":
            return {family_of(env_id)}
        names = {"env": {label, env_id}, "method": {option, method}}
        return names.get(name) or {self._names_under(PlacementRequest())[name]}

    def _machine_names(self, request: PlacementRequest) -> dict[str, Any]:
        cpus = max(1, capacity(self._machine, request))
        return {
            "cpus": cpus,
            "cores": capacity(self._machine, dataclasses.replace(request, smt="off")),
            "numa_nodes": len({core.domain for core in self._machine.cores}),
            "gpus": len(self._machine.gpus),
            "profile_workers": list(self._config.hardware.workers or doubling(cpus)),
            "nodes": 1,
        }

    def _resolved(self, tree: Tree, keys: Iterable[str]) -> Tree:
        return resolved(tree, keys, escaped(self._node_type.settings))

    def _layout(self, tree: Tree) -> tuple[PlacementRequest, list[dict[str, Any]]]:
        """The placement and the counts at one point. In these, `${workers}` is `workers`."""
        texts = {key: tree[key] for key in COUNTS if key in tree}
        placement = tree.get("placement", {})
        if is_unresolved([texts, placement]):
            known = (*COUNTS, *self._names_under(PlacementRequest()))
            names = tree | {name: name for name in known}
            texts = {key: self._resolved(names | {key: texts[key]}, [key])[key] for key in texts}
            placement = self._resolved(names, _PLACING).get("placement", {})
        request = PlacementRequest(**placement)
        counts = {key: parse_count(key, text or "null") for key, text in texts.items()}
        points = count_points(counts, self._names_under(request), self._swept)
        return request, list(itertools.islice(points, MAX_CELLS + 1))

    def _cells_of(self, block: _Block, swept: frozenset[str]) -> Iterator[CellSpec]:
        shape = functools.partial(method_named(block.method).shape, EnvSpec(block.env_id))
        refusal, is_empty = "", True
        is_final = not is_unresolved([block.tree, block.axes])
        for values in itertools.product(*block.axes.values()):
            point = dict(zip(block.axes, values, strict=True))
            tree = with_first(block.tree, {key: [value] for key, value in point.items()})
            request, all_counts = self._layout(tree)
            fields = self._fields(tree, request) if is_final else None
            for counts in all_counts:
                asked = counts.get("batch_size")
                num_envs, batch_size = shape(counts["workers"], counts.get("num_envs"), asked)
                if asked not in (None, batch_size):
                    self.notices.append(_ignores_batch_size(block.method))
                if batch_size > num_envs:
                    self.notices.append("left out the cells whose batch_size is more than num_envs")
                    refusal = f"batch_size={batch_size} is more than num_envs={num_envs}"
                    continue
                counts |= {"num_envs": num_envs, "batch_size": batch_size}
                axes = {k: v for k, v in (block.choices | point | counts).items() if k in swept}
                own = fields
                if own is None:
                    final = self._resolved(tree | self._names_under(request) | counts, CELL_KEYS)
                    axes |= {k: value_at(final, k) for k in axes if is_unresolved(axes[k])}
                    own = self._fields(final, request)
                is_empty = False
                yield CellSpec(**counts, **own, axes=axes | self._node_type.axes)
        if is_empty:
            raise UsageError(f"{refusal} for {block.method}; a batch is a part of the envs")

    def _fields(self, tree: Tree, request: PlacementRequest) -> dict[str, Any]:
        """A cell's, but for its counts and axes."""
        fields = {key: value for key, value in tree.items() if key in _PLAIN_FIELDS}
        if fields.get("precision") and not fields.get("max_time"):
            fields["max_time"] = MAX_TIME_FOR_A_PRECISION
        if "id" not in tree["env"] or "name" not in tree["method"]:
            raise UsageError("a cell needs both env.id and method.name")
        return fields | {
            "env": from_data(EnvSpec, tree["env"]),
            "method": from_data(MethodSpec, tree["method"]),
            "placement": vars(request).copy(),
            "hardware": self._label,
            "node_type": self._node_type.keys,
            "command": tuple(self._config.settings.get("command", ())),
        }


def _ignores_batch_size(method: str) -> str:
    twin = f"{method.removesuffix('_sync')}_async"
    instead = f"; method={twin} takes batches" if twin in METHODS else ""
    return f"{method} steps all its envs at once, so it ignores batch_size{instead}"
