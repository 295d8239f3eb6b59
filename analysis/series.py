"""Sorting cells into series: one method on one env and machine, over worker counts.

Whatever makes two cells unlike goes into a label, so that no row mixes them. The one exception
is the batch shape, which is tuned: a series takes the best at each worker count, and says so.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from envscale.analysis.cell import UNNAMED_HARDWARE, Cell, value_text

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
Facts = dict[str, Any]

SHAPE = ("num_envs", "batch_size")
PLAIN_PYTHON = "forloop"
_FAMILIES = ("native", "envpool")  # Each has several modes, named family_mode.
_ORDER = (PLAIN_PYTHON, "subprocess", "", "envpool", "process", "separate", "native", "lanes")
_MODES = ("sync", "async")


@dataclass
class Series:
    """The labels tell this series from every other; `cells` are in order of workers."""

    hardware: str
    env: str
    group: str  # the values of the axes that the user grouped by
    variant: str  # the settings and versions that tell it from others of its method
    cells: list[Cell] = field(repr=False)

    @property
    def name(self) -> str:
        return self.cells[0].method

    @property
    def method(self) -> str:
        return qualified(self.name, self.variant)

    @property
    def unit(self) -> str:
        return self.cells[0].unit

    @functools.cached_property
    def marks(self) -> str:
        return "".join(dict.fromkeys(cell.mark for cell in self.cells))

    @property
    def label(self) -> str:
        return self.method + self.marks

    @property
    def subject(self) -> str:
        return qualified(self.env, self.group)

    @functools.cached_property
    def points(self) -> dict[int, Cell]:
        """The best cell at each worker count, or one that says why there is none."""
        by_workers = grouped(self.cells, lambda cell: cell.workers)
        return {workers: fastest(cells) for workers, cells in by_workers.items()}

    @functools.cached_property
    def best(self) -> Cell:
        return fastest(self.points.values())

    @property
    def curve(self) -> list[Cell]:
        return [cell for cell in self.points.values() if cell.ok]

    @property
    def partial(self) -> bool:
        return self.best.ok and not all(cell.ok for cell in self.cells)

    def keys(self) -> dict[str, str]:
        group = {"group": self.group} if self.group else {}
        return {"hardware": self.hardware, "env": self.env, **group, "method": self.method}

    def record(self, cell: Cell) -> dict[str, Any]:
        """The fields that each table's record of one of its cells starts with."""
        return cell.record() | self.keys()


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def fastest(cells: Iterable[Cell]) -> Cell:
    return max(cells, key=lambda cell: cell.rate.value if cell.ok else -(cell.status != "failed"))


def leader(series: Iterable[Series]) -> Series:
    return max(series, key=lambda each: each.best.rate.value if each.best.ok else 0)


def family(method: str) -> str:
    prefix = method.partition("_")[0]
    return prefix if prefix in _FAMILIES else method


def method_order(method: str) -> tuple[int, int]:
    """Plain Python first, then the peers, then our engines."""
    mode = method.partition("_")[2] if family(method) in _FAMILIES else ""
    return (
        _ORDER.index(family(method) if family(method) in _ORDER else ""),
        _MODES.index(mode) if mode in _MODES else len(_MODES),
    )


def qualified(name: str, qualifier: str) -> str:
    return f"{name} ({qualifier})" if qualifier else name


def varying(facts: Sequence[Facts]) -> list[str]:
    """The keys that do not have one value throughout."""
    keys: dict[str, None] = {}
    for other in facts[1:]:
        if other != facts[0]:
            keys |= {
                key: None
                for key in facts[0] | other
                if facts[0].get(key, ...) != other.get(key, ...)
            }
    return list(keys)


def describe(facts: Facts, keys: Iterable[str]) -> str:
    """The facts under these keys; the value stands alone if its key starts with an underscore."""
    return ", ".join(
        value_text(facts[key]) if key.startswith("_") else f"{_short(key)}={value_text(facts[key])}"
        for key in keys
        if facts.get(key, "") != ""
    )


def arrange(cells: Sequence[Cell], by: Sequence[str] = ()) -> list[Series]:
    cells = _with_known_facts(cells)
    machines = _labels(cells, lambda cell: cell.hardware, _machine_facts)
    envs = _labels(cells, lambda cell: cell.env, _env_facts)

    def place(cell: Cell) -> tuple[str, str, str, str]:
        group = describe(cell.axes(), by) if by else ""
        return machines[id(cell)], envs[id(cell)], group, cell.method

    series = [
        Series(hardware, env, group, variant, _pooled(alike))
        for (hardware, env, group, _), members in grouped(cells, place).items()
        for variant, alike in _variants(members).items()
    ]
    return [
        each
        for panel in panels(series)
        for each in sorted(panel, key=lambda each: method_order(each.name))
    ]


def panels(series: Iterable[Series]) -> list[list[Series]]:
    """The series that can be set against each other: the same machine, env and group."""
    return list(grouped(series, lambda each: (each.hardware, each.env, each.group)).values())


def _short(key: str) -> str:
    for prefix in ("env.kwargs.", "env.", "method.options.", "placement.", "version."):
        if key.startswith(prefix):
            return key.removeprefix(prefix)
    return key


def _with_known_facts(cells: Sequence[Cell]) -> list[Cell]:
    """A cell that never ran knows no machine or versions; it belongs with its study's others."""
    ran = grouped((cell for cell in cells if cell.ok), lambda cell: cell.study)
    kin = {
        study: {(cell.env, cell.method): cell for cell in members} for study, members in ran.items()
    }

    def completed(cell: Cell) -> Cell:
        same_method = kin.get(cell.study, {}).get((cell.env, cell.method))
        for example in itertools.chain([same_method], kin.get(cell.study, {}).values()):
            if example and cell.hardware in (example.hardware, *UNNAMED_HARDWARE):
                return replace(
                    cell,
                    hardware=example.hardware,
                    cpu_model=cell.cpu_model or example.cpu_model,
                    machine=cell.machine or example.machine,
                    versions=example.versions if example is same_method else cell.versions,
                )
        return cell

    return [cell if cell.ok else completed(cell) for cell in cells]


def _machine_facts(cell: Cell) -> Facts:
    nodes = cell.settings.get("nodes", 1)
    return {"_cpu": cell.cpu_model, "_machine": cell.machine, "nodes": nodes}


def _env_facts(cell: Cell) -> Facts:
    facts = {key: value for key, value in cell.settings.items() if key.startswith("env.")}
    return facts | {"_unit": cell.unit}


def _labels(
    cells: Sequence[Cell], name_of: Callable[[Cell], str], facts_of: Callable[[Cell], Facts]
) -> dict[int, str]:
    """For each cell's id(): its name, with the facts that differ among cells of that name."""
    labels = {}
    for name, members in grouped(cells, name_of).items():
        facts = [facts_of(cell) for cell in members]
        # A table that gives no such facts says nothing against those of a result file.
        keys = varying([each for each in facts if len(each) > 1] or facts)
        if len({each.get("_unit") for each in facts}) > 1 and "_unit" not in keys:
            keys.append("_unit")
        for cell, own in zip(members, facts, strict=True):
            shown = keys if own.get("nodes", 1) == 1 else dict.fromkeys([*keys, "nodes"])
            labels[id(cell)] = qualified(name, describe(own, shown)) if shown else name
    return labels


def _variants(cells: list[Cell]) -> dict[str, list[Cell]]:
    """Split one method's cells by their versions, and by settings that were swept."""
    keys = [f"version.{package}" for package in varying([cell.versions for cell in cells])]
    for rivals in grouped(cells, lambda cell: cell.workers).values():
        swept = varying([cell.settings for cell in rivals])
        keys += [key for key in swept if key not in SHAPE and key not in keys]
    if not keys:
        return {"": cells}
    return grouped(cells, lambda cell: describe(cell.axes(), keys))


def _pooled(cells: list[Cell]) -> list[Cell]:
    """Join the repeats of cells that are alike in every way, in order of workers."""
    joined = []
    shapes = grouped(
        cells, lambda cell: (cell.workers, cell.status, *map(str, map(cell.settings.get, SHAPE)))
    )
    for _, (first, *others) in sorted(shapes.items()):
        for other in others:
            first = replace(
                first,
                samples=first.samples + other.samples,
                measures={
                    name: first.measures.get(name, ()) + other.measures.get(name, ())
                    for name in first.measures | other.measures
                },
                conditions={
                    name: max(first.conditions.get(name, 0), other.conditions.get(name, 0))
                    for name in first.conditions | other.conditions
                },
                mismatches=first.mismatches + other.mismatches,
                pooled=first.pooled + 1,
            )
        joined.append(first)
    return joined
