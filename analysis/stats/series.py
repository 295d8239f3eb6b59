"""Grouping the frame into series: one method on one env and machine, over worker counts.

Whatever makes two cells unlike goes into a label, so that no row mixes them. The one exception
is the batch shape, which is tuned: a series takes the best at each worker count, and says so.
"""

from collections.abc import Iterable, Sequence

import pandas as pd

from envscale.analysis.cell import SYSTEM_SOFTWARE
from envscale.analysis.frame import axes_of, cells_of, rows_of
from envscale.analysis.stats.identity import (
    described,
    identified,
    identities,
    numbered,
    setting_texts,
    text_frame,
    varies,
)
from envscale.analysis.stats.points import SHAPE, Point, contenders, speed_of
from envscale.system.groups import grouped

PLAIN_PYTHON = "forloop"
_FAMILIES = ("native", "envpool")  # Each has several modes, named family_mode.
_ORDER = (PLAIN_PYTHON, "subprocess", "", "envpool", "process", "separate", "native", "lanes")
_MODES = ("sync", "async")
_LABELS = ["hardware_label", "env_label", "by_label", "method", "variant"]


class Series:
    """Its labels tell it from every other. `points` are in order of workers."""

    def __init__(self, points: list[Point]) -> None:
        first = points[0]
        self.points = sorted(points, key=_place)
        self.hardware: str = first.hardware_label
        self.node_type: str = first.node_type  # the hardware, whatever the number of nodes
        self.env: str = first.env_label
        self.group: str = first.by_label  # the pause, and the values of the axes of --by
        self.subject = qualified(self.env, self.group)
        self.name: str = first.method
        self.method = qualified(self.name, first.variant)
        self.marks = "".join(dict.fromkeys(point.mark for point in self.points))
        self.label = self.method + self.marks
        self.unit, self.quantity = first.unit, first.quantity
        self.shapes = grouped(self.points, lambda point: int(point.workers))
        # The best point at each worker count, or one that says why there is none.
        self.by_workers = [max(shapes, key=speed_of) for shapes in self.shapes.values()]
        self.curve = [point for point in self.by_workers if point.ok]
        self.best = max(self.by_workers, key=speed_of)

    def keys(self) -> dict[str, str]:
        group = {"group": self.group} if self.group else {}
        return {"hardware": self.hardware, "env": self.env, **group, "method": self.method}


class Panel:
    """The series that can be set against each other: the same machine, env and group."""

    def __init__(self, series: list[Series]) -> None:
        self.series = series
        self.quantity, self.subject = series[0].quantity, series[0].subject
        self.hardware = series[0].hardware
        ran = {each.best: each for each in series if each.best.ok}
        loops = [each for each in ran.values() if each.name == PLAIN_PYTHON]
        self.loop = fastest(loops).best if loops else None
        # Speed-ups are counted from the for-loop, or else from the first with a figure.
        self.baseline = ran[self.loop or next(iter(ran))] if len(ran) > 1 else None
        self.contenders = [ran[point] for point in contenders(ran)]  # those that may be the fastest
        self.winner = self.contenders[0] if self.baseline and len(self.contenders) == 1 else None

    def title(self, what: str) -> str:
        return f"{self.subject}: {what} on {self.hardware}"


def panels(series: Iterable[Series]) -> list[Panel]:
    found = grouped(series, lambda each: (each.hardware, each.env, each.group))
    return [Panel(members) for members in found.values()]


def points_in(series: Iterable[Series]) -> list[Point]:
    return [point for each in series for point in each.points]


def fastest(series: Iterable[Series]) -> Series:
    return max(series, key=lambda each: max(speed_of(each.best), 0))


def family(method: str) -> str:
    prefix = method.partition("_")[0]
    return prefix if prefix in _FAMILIES else method


def method_order(series: Series) -> tuple[int, int]:
    """Plain Python first, then the peers, then our engines."""
    engine = family(series.name)
    mode = series.name.partition("_")[2] if engine in _FAMILIES else ""
    return (
        _ORDER.index(engine if engine in _ORDER else ""),
        _MODES.index(mode) if mode in _MODES else len(_MODES),
    )


def qualified(name: str, qualifier: str) -> str:
    return f"{name} ({qualifier})" if qualifier else name


def arrange(frame: pd.DataFrame, by: Sequence[str] = (), pool: Sequence[str] = ()) -> list[Series]:
    """`by` are axes whose values get a table each, and `pool` those whose values are repeats."""
    cells = identified(cells_of(frame), pool)
    facts, certain = identities(cells)
    cells["node_type"], cells["hardware_label"] = _hardware_labels(cells)
    cells["env_label"] = _env_labels(cells, facts)
    cells["by_label"] = _group_labels(cells, by)
    cells["variant"] = _variants(cells, facts, certain)
    cells["series"] = numbered(*(cells[label] for label in _LABELS))
    cells["point"] = _point_numbers(cells, facts)
    points = map(Point, grouped(rows_of(cells), lambda cell: cell.point).values())
    series = map(Series, grouped(points, lambda point: point.series).values())
    by_panel = grouped(series, lambda each: (each.hardware, each.env, each.group))
    return [each for members in by_panel.values() for each in sorted(members, key=method_order)]


def _place(point: Point) -> tuple[int, str, list[str]]:
    return point.workers, point.status, [str(point.settings.get(key)) for key in SHAPE]


def _told_apart(names: pd.Series, facts: pd.DataFrame) -> pd.Series:
    """Each name, with the facts that differ among the cells of that name."""
    differences = described(facts.where(varies(facts, names) & facts.notna(), ""))
    return names.combine(differences, qualified)


def _hardware_labels(cells: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Of one node, and of all the cell's nodes."""
    facts = pd.DataFrame({"_cpu": cells["cpu_model"], "_machine": cells["machine"]})
    facts["nodes"] = [str(settings.get("nodes", 1)) for settings in cells["settings"]]
    is_shown = varies(facts, cells["hardware"])
    is_shown["nodes"] |= facts["nodes"] != "1"
    labels = cells["hardware"].combine(described(facts.where(is_shown, "")), qualified)
    return _told_apart(cells["hardware"], facts.drop(columns="nodes")), labels


def _env_labels(cells: pd.DataFrame, facts: pd.DataFrame) -> pd.Series:
    commands = cells["settings"].str.get("command").where(cells["is_command"], "")
    task = facts.filter(regex=r"^env\.").assign(_command=commands)
    # A table that gives no such facts says nothing against those of a result file.
    tells = cells["settings"].map(lambda each: any(key.startswith("env.") for key in each))
    task = task.where(tells, axis="index").assign(_unit=cells["unit"])
    return _told_apart(_told_apart(cells["env"], task), cells[["code"]])


def _group_labels(cells: pd.DataFrame, by: Sequence[str]) -> pd.Series:
    pauses = [{"pause": each["pause"]} if each.get("pause") else {} for each in cells["settings"]]
    axes = map(axes_of, rows_of(cells)) if by else pauses
    chosen = [
        setting_texts({key: own[key] for key in by if own.get(key, "") != ""} | pause)
        for own, pause in zip(axes, pauses, strict=True)
    ]
    return described(text_frame(chosen, cells.index))


def _variants(cells: pd.DataFrame, facts: pd.DataFrame, certain: pd.DataFrame) -> pd.Series:
    """What tells apart the cells of one method, but for workers and batch shape.

    A setting that follows the worker count within a study, as a link makes it, splits nothing.
    """
    keys = [key for key in facts.columns if key not in ("workers", *SHAPE)]
    method = numbered(*(cells[label] for label in _LABELS[:-1]))

    def varies_within(column: str) -> pd.DataFrame:
        found = varies(certain[keys], numbered(method, cells[column]))
        return found.groupby(method).transform("any") if keys else found

    may_follow_workers = varies_within("study_id")
    software = [key for key in keys if key.startswith("version.") or key in SYSTEM_SOFTWARE]
    may_follow_workers[software] = False
    is_shown = varies_within("workers") | (varies(certain[keys], method) & ~may_follow_workers)
    return described(facts[keys].where(is_shown, "").assign(study=cells["kept_apart"]))


def _point_numbers(cells: pd.DataFrame, facts: pd.DataFrame) -> pd.Series:
    """Cells of one identity share a number. One without a figure joins those with its settings."""
    settings = {key for each in cells["settings"] for key in each}
    place = numbered(cells["series"], cells["workers"], *(facts[k] for k in facts if k in settings))
    alike = numbered(place, *(facts[key] for key in facts)).where(cells["ok"])
    return numbered(place, alike.fillna(alike.groupby(place).transform("first")))
