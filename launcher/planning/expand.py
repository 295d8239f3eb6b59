"""The cells that a config's axes span on one machine."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from envscale.errors import UsageError
from envscale.jobs.availability import method_named
from envscale.jobs.families import family_of
from envscale.launcher.placement import PlacementRequest, capacity
from envscale.launcher.planning.axes import COUNTS, Axes
from envscale.launcher.planning.config import MACHINE_CONDITIONS, Config
from envscale.launcher.planning.counts import Counts, Names, doubling
from envscale.launcher.topology import Topology
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

MAX_CELLS = 100_000


@dataclass(frozen=True)
class _Block:
    """A product of axes, for one env and one method."""

    env: EnvSpec
    method: MethodSpec
    choices: dict[str, str]  # its values of env, env.id and method
    plain: Axes
    counts: Axes  # each after those that it names
    swept: set[str]  # the plain keys that tell its cells from others of that env and method


class Expansion:
    def __init__(self, config: Config, machine: Topology, hardware: str) -> None:
        self._config = config
        self._machine = machine
        self._hardware = hardware
        self._names: dict[PlacementRequest, Names] = {}
        self.left_out = 0  # points whose batch is larger than their pool

    def cells(self) -> list[CellSpec]:
        blocks, size = [], 0
        for block in self._blocks():
            size += self._size(block)
            _check_size(size)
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
        for name, env_id in itertools.product(outer.get("env", [""]), outer.get("env.id", [""])):
            env = self._config.envs.get(name, EnvSpec(env_id))
            env = dataclasses.replace(env, id=env_id, name="") if env_id else env
            facts |= {"env": {env.label, env.id}, "family": {family_of(env.id)}}
            for option in outer["method"]:
                method = self._config.methods[option]
                facts["method"] = {option, method.name}
                if sweep.skips(facts):
                    continue
                choices = {"env": name, "env.id": env_id, "method": option}
                usual = sweep.axes_for(facts)
                for axes in (usual, *sweep.additions_for(facts)):
                    plain = {k: v for k, v in axes.items() if k not in choices and k not in COUNTS}
                    swept = {k for k, v in plain.items() if len(v) > 1 or v != usual.get(k)}
                    yield _Block(env, method, choices, plain, _in_dependency_order(axes), swept)

    def _machine_names(self, request: PlacementRequest) -> Names:
        if request not in self._names:
            cpus = max(1, capacity(self._machine, request))
            self._names[request] = {
                "cpus": cpus,
                "cores": capacity(self._machine, dataclasses.replace(request, smt="off")),
                "numa_nodes": len({core.domain for core in self._machine.cores}),
                "profile_workers": list(self._config.hardware.workers or doubling(cpus)),
                "nodes": 1,
            }
        return self._names[request]

    def _count_lengths(self, block: _Block) -> dict[str, int]:
        """How many values each count has at the block's first point."""
        known, lengths = dict(self._machine_names(PlacementRequest())), {}
        for key, expressions in block.counts.items():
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
        for values in itertools.product(*block.plain.values()):
            point = dict(zip(block.plain, values, strict=True))
            request = PlacementRequest(**_under("placement", point))
            env, method = _changed(block.env, "env", point), _changed(block.method, "method", point)
            settings = {key: value for key, value in point.items() if "." not in key}
            settings |= {"placement": vars(request).copy(), "hardware": self._hardware}
            shape = method_named(method.name).shape
            for counts in _points(list(block.counts.items()), self._machine_names(request)):
                _check_size(next(walked))
                asked = counts.get("num_envs"), counts.get("batch_size")
                num_envs, batch_size = shape(env, counts["workers"], *asked)
                if batch_size > num_envs:
                    self.left_out += 1
                    refusal = f"batch_size={batch_size} is more than num_envs={num_envs}"
                    continue
                counts |= {"num_envs": num_envs, "batch_size": batch_size}
                everything = block.choices | point | counts
                axes = {key: value for key, value in everything.items() if key in swept}
                cells.append(CellSpec(env, method, **counts, **settings, axes=axes))
        if not cells:
            raise UsageError(f"{refusal} for {block.method.name}; a batch is a part of the envs")
        return cells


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


def _in_dependency_order(axes: Axes) -> Axes:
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
    return {key: axes[key] for key in order if key in axes}


def _points(
    axes: list[tuple[str, Sequence[Counts | None]]], known: Names
) -> Iterator[dict[str, Any]]:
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


def _under(prefix: str, point: dict[str, Any]) -> dict[str, Any]:
    start = f"{prefix}."
    return {key.removeprefix(start): value for key, value in point.items() if key.startswith(start)}


def _changed(spec: Any, prefix: str, point: dict[str, Any]) -> Any:
    changes = _under(prefix, point)
    if not changes:
        return spec
    values = vars(spec).copy()
    for key, value in changes.items():
        values = _with(values, key.split("."), value)
    return type(spec)(**values)


def _with(mapping: Any, path: list[str], value: Any) -> dict[str, Any]:
    """A copy with one nested key set."""
    mapping = mapping if isinstance(mapping, dict) else {}
    inner = _with(mapping.get(path[0]), path[1:], value) if path[1:] else value
    return {**mapping, path[0]: inner}
