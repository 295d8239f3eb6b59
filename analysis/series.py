"""Sorting cells into series: one method on one env and machine, over worker counts.

Whatever makes two cells unlike goes into a label, so that no row mixes them. The one exception
is the batch shape, which is tuned: a series takes the best at each worker count, and says so.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from envscale.analysis.cell import Cell, gaps_in, marks_of
from envscale.analysis.identity import (
    SYSTEM_SOFTWARE,
    Facts,
    describer,
    grouped,
    identified,
    identity,
    setting_texts,
    varying,
)
from envscale.analysis.pairing import contenders
from envscale.analysis.pooling import as_repeats, pooled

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
        return self.best.ok and bool(gaps_in(self.cells))

    def keys(self) -> dict[str, str]:
        group = {"group": self.group} if self.group else {}
        return {"hardware": self.hardware, "env": self.env, **group, "method": self.method}

    def record(self, cell: Cell, *rivals: Cell | None) -> dict[str, Any]:
        """The fields that each table's record of a cell, and of its ratios, starts with."""
        return cell.record() | self.keys() | {"marks": marks_of([cell, *rivals])}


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


def arrange(
    cells: Sequence[Cell], by: Sequence[str] = (), pool: Sequence[str] = ()
) -> list[Series]:
    """`by` are axes whose values get a table each, and `pool` those whose values are repeats."""
    cells = identified(cells, pool)
    cells = as_repeats(cells, pool) if pool else cells
    machines = _labels(cells, lambda cell: cell.hardware, _machine_facts)
    node_types = _labels(cells, lambda cell: cell.hardware, _node_facts)
    tasks = _labels(cells, lambda cell: cell.env, _env_facts)
    envs = _labels(cells, lambda cell: tasks[id(cell)], lambda cell: {"code": cell.code})
    paused, unpaused = describer([*by, "pause"]), describer(by)

    def place(cell: Cell) -> tuple[str, str, str, str]:
        group = paused(cell.axes()) if cell.pause else unpaused(cell.axes()) if by else ""
        return machines[id(cell)], envs[id(cell)], group, cell.method

    series = [
        Series(hardware, env, group, variant, _in_order(alike), node_types[id(alike[0])])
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


def _node_facts(cell: Cell) -> Facts:
    return {"_cpu": cell.cpu_model, "_machine": cell.machine}


def _machine_facts(cell: Cell) -> Facts:
    return _node_facts(cell) | {"nodes": cell.settings.get("nodes", 1)}


def _env_facts(cell: Cell) -> Facts:
    facts = {key: value for key, value in setting_texts(cell).items() if key.startswith("env.")}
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
    """Split one method's cells by whatever tells them apart, but for workers and batch shape.

    A setting that follows the worker count within a study, as a link makes it, splits nothing.
    """
    if len(cells) == 1 and not cells[0].kept_apart:
        return {"": cells}
    facts = {id(cell): identity(cell) for cell in cells}

    def differences(members: list[Cell]) -> list[str]:
        among_ran = varying([facts[id(cell)] for cell in members if cell.ok])
        return among_ran + varying([setting_texts(cell) for cell in members])

    studies = grouped(cells, lambda cell: cell.study_key).values()
    within_a_study = {key for study in studies for key in differences(study)}
    keys = [
        key
        for key in differences(cells)
        if key.startswith("version.") or key in SYSTEM_SOFTWARE or key not in within_a_study
    ]
    for rivals in grouped(cells, lambda cell: cell.workers).values():
        keys += differences(rivals)
    keys = [key for key in keys if key not in ("workers", *SHAPE)]
    describe = describer([*keys, "study"])
    return grouped(cells, lambda cell: describe(facts[id(cell)]))


def _in_order(cells: list[Cell]) -> list[Cell]:
    def place(cell: Cell) -> tuple[int, str, list[str]]:
        return cell.workers, cell.status, [str(cell.settings.get(key)) for key in SHAPE]

    return sorted(pooled(cells), key=place)
