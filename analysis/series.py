"""Sorting cells into series: one method on one env and machine, over worker counts.

Whatever makes two cells unlike goes into a label, so that no row mixes them. The one exception
is the batch shape, which is tuned: a series takes the best at each worker count, and says so.
"""

import functools
import itertools
import statistics
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from envscale.analysis.cell import UNNAMED_HARDWARE, Cell, value_text
from envscale.analysis.pairing import contenders
from envscale.study.notation import time_setting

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
    group: str  # the pause, and the values of the axes that the user grouped by
    variant: str  # the settings and versions that tell it from others of its method
    cells: list[Cell] = field(repr=False)
    node_type: str = ""  # the hardware, whatever the number of nodes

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

    @functools.cached_property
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


@dataclass
class Panel:
    """The series that can be set against each other: the same machine, env and group."""

    series: list[Series]

    @property
    def unit(self) -> str:
        return self.series[0].unit

    @property
    def subject(self) -> str:
        return self.series[0].subject

    @property
    def hardware(self) -> str:
        return self.series[0].hardware

    def title(self, what: str) -> str:
        return f"{self.subject}: {what} on {self.hardware}"

    @functools.cached_property
    def loop(self) -> Cell | None:
        """The for-loop at its best."""
        loops = [each for each in self.series if each.name == PLAIN_PYTHON and each.best.ok]
        return leader(loops).best if loops else None

    @functools.cached_property
    def baseline(self) -> Series | None:
        """What speed-ups are counted from: the for-loop, or else the first with a figure."""
        ran = [each for each in self.series if each.best.ok]
        if len(ran) < 2:
            return None
        return next((each for each in ran if each.best is self.loop), ran[0])

    @functools.cached_property
    def contenders(self) -> list[Series]:
        """Those that may be the fastest."""
        owners = {id(each.best): each for each in self.series}
        return [owners[id(cell)] for cell in contenders([each.best for each in self.series])]

    @property
    def winner(self) -> Series | None:
        return self.contenders[0] if self.baseline and len(self.contenders) == 1 else None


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
    if all(other == facts[0] for other in facts):
        return []
    agreeing: dict[str, int] = {}
    for each in facts:
        for key, value in each.items():
            agreeing[key] = agreeing.get(key, 0) + (facts[0].get(key, ...) == value)
    return [key for key, count in agreeing.items() if count < len(facts)]


def describer(keys: Iterable[str]) -> Callable[[Facts], str]:
    """Writes the facts under these keys. A value stands alone if its key starts with _."""
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}

    def describe(facts: Facts) -> str:
        known = sorted((key for key in facts if key in places), key=places.__getitem__)
        return ", ".join(_fact_text(key, facts[key]) for key in known if facts[key] != "")

    return describe


def arrange(
    cells: Sequence[Cell], by: Sequence[str] = (), pool: Sequence[str] = ()
) -> list[Series]:
    """`by` are axes whose values get a table each, and `pool` those whose values are repeats."""
    cells = _with_known_facts(_pooled_over(cells, pool) if pool else cells)
    machines = _labels(cells, lambda cell: cell.hardware, _machine_facts)
    node_types = _labels(cells, lambda cell: cell.hardware, _node_facts)
    tasks = _labels(cells, lambda cell: cell.env, _env_facts)
    codes = {(cell.study, tasks[id(cell)]): cell.code for cell in cells if cell.ok}

    def code_of(cell: Cell) -> Facts:
        return {"code": cell.code if cell.ok else codes.get((cell.study, tasks[id(cell)]), "")}

    envs = _labels(cells, lambda cell: tasks[id(cell)], code_of)
    paused, unpaused = describer([*by, "pause"]), describer(by)

    def place(cell: Cell) -> tuple[str, str, str, str]:
        group = paused(cell.axes()) if cell.pause else unpaused(cell.axes()) if by else ""
        return machines[id(cell)], envs[id(cell)], group, cell.method

    series = [
        Series(hardware, env, group, variant, _pooled(alike), node_types[id(alike[0])])
        for (hardware, env, group, _), members in grouped(cells, place).items()
        for variant, alike in _variants(members).items()
    ]
    return [
        each
        for panel in panels(series)
        for each in sorted(panel.series, key=lambda each: method_order(each.name))
    ]


def panels(series: Iterable[Series]) -> list[Panel]:
    found = grouped(series, lambda each: (each.hardware, each.env, each.group))
    return [Panel(members) for members in found.values()]


def _fact_text(key: str, value: Any) -> str:
    if key == "pause" and isinstance(value, int | float):
        return f"pause={time_setting(value)}"
    return value_text(value) if key.startswith("_") else f"{_short(key)}={value_text(value)}"


def _short(key: str) -> str:
    for prefix in ("env.kwargs.", "env.", "method.options.", "placement.", "version.", "params."):
        if key.startswith(prefix):
            return key.removeprefix(prefix)
    return key


def _with_known_facts(cells: Sequence[Cell]) -> list[Cell]:
    """A cell that never ran knows no machine or versions; it belongs with its study's others."""
    examples: dict[tuple[str, ...], Cell] = {}
    for cell in cells:
        if cell.ok:
            for hardware in (cell.hardware, *UNNAMED_HARDWARE):
                examples.setdefault((cell.study, hardware), cell)
                examples[cell.study, hardware, cell.env, cell.method] = cell

    def completed(cell: Cell) -> Cell:
        same_method = examples.get((cell.study, cell.hardware, cell.env, cell.method))
        if not (example := same_method or examples.get((cell.study, cell.hardware))):
            return cell
        return replace(
            cell,
            hardware=example.hardware,
            cpu_model=cell.cpu_model or example.cpu_model,
            machine=cell.machine or example.machine,
            versions=(same_method or cell).versions,
        )

    return [cell if cell.ok else completed(cell) for cell in cells]


def _node_facts(cell: Cell) -> Facts:
    return {"_cpu": cell.cpu_model, "_machine": cell.machine}


def _machine_facts(cell: Cell) -> Facts:
    return _node_facts(cell) | {"nodes": cell.settings.get("nodes", 1)}


def _env_facts(cell: Cell) -> Facts:
    facts = {key: value for key, value in cell.settings.items() if key.startswith("env.")}
    facts |= {"_command": cell.settings["command"]} if cell.is_command else {}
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
        one_node, several = describer(keys), describer([*keys, "nodes"])
        for cell, own in zip(members, facts, strict=True):
            describe = one_node if own.get("nodes", 1) == 1 else several
            labels[id(cell)] = qualified(name, describe(own))
    return labels


def _variants(cells: list[Cell]) -> dict[str, list[Cell]]:
    """Split one method's cells by their versions, and by settings that were swept."""
    keys = [f"version.{package}" for package in varying([cell.versions for cell in cells])]
    for rivals in grouped(cells, lambda cell: cell.workers).values():
        keys += [key for key in varying([cell.settings for cell in rivals]) if key not in SHAPE]
    if not keys:
        return {"": cells}
    describe = describer(keys)
    return grouped(cells, lambda cell: describe(cell.axes()))


def _pooled_over(cells: Sequence[Cell], axes: Sequence[str]) -> list[Cell]:

    def stripped(cell: Cell) -> Cell:
        settings = {key: value for key, value in cell.settings.items() if key not in axes}
        over = ", ".join(f"{key}={value_text(cell.axes().get(key))}" for key in axes)
        code = "" if "code" in axes else cell.code
        return replace(cell, settings=settings, code=code, pooled_over=over)

    return list(map(stripped, cells))


def _pooled(cells: list[Cell]) -> list[Cell]:
    """Join the repeats of cells that are alike in every way, in order of workers."""
    shapes = grouped(
        cells, lambda cell: (cell.workers, cell.status, *map(str, map(cell.settings.get, SHAPE)))
    )
    return [_joined(alike) if alike[1:] else alike[0] for _, alike in sorted(shapes.items())]


def _joined(cells: list[Cell]) -> Cell:
    chain = itertools.chain.from_iterable
    conditions = grouped(chain(cell.conditions.items() for cell in cells), lambda item: item[0])
    busy = [cell.busy_cpus for cell in cells if cell.busy_cpus is not None]
    typical = sorted(cells, key=lambda cell: cell.rate.value if cell.ok else 0)[len(cells) // 2]
    return replace(
        cells[0],
        samples=tuple(chain(cell.samples for cell in cells)),
        sets=tuple(chain(cell.sets or [""] * len(cell.samples) for cell in cells)),
        precision=min((cell.precision for cell in cells if cell.precision), default=0.0),
        measures=_joined_measures(cells),
        conditions={name: max(value for _, value in found) for name, found in conditions.items()},
        mismatches=tuple(chain(cell.mismatches for cell in cells)),
        busy_cpus=statistics.median(busy) if busy else None,
        peak_memory_bytes=max(cell.peak_memory_bytes or 0 for cell in cells) or None,
        watts=typical.watts,
        split=typical.split,
        causes=typical.causes,
        pooled=len({cell.study or cell.source for cell in cells}),
    )


def _joined_measures(cells: list[Cell]) -> dict[str, tuple[float, ...]]:
    """Runs of one seed say the same of a metric, so among several seeds they count as one."""
    seeds = grouped(cells, lambda cell: cell.pooled_over).values()
    measures: dict[str, list[float]] = {}
    for runs in seeds:
        own: dict[str, list[float]] = {}
        for cell in runs:
            for name in cell.measures:
                own.setdefault(name, []).extend(cell.finite(name))
        for name, values in own.items():
            counted = [statistics.median(values)] if values and len(seeds) > 1 else values
            measures.setdefault(name, []).extend(counted)
    return {name: tuple(values) for name, values in measures.items()}
