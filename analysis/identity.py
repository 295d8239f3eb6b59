"""What identifies a measurement. Cells are pooled only if they agree in all of it."""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from envscale.analysis.cell import UNNAMED_HARDWARE, Cell, typed_value, value_text
from envscale.study.notation import time_setting

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
Facts = dict[str, Any]

SYSTEM_SOFTWARE = ("governor", "modules", "variables")
_PREFIXES = ("env.kwargs.", "env.", "method.options.", "placement.", "version.", "params.")


def identity(cell: Cell) -> dict[str, str]:
    """Each fact as text that no other value has. What is unknown is left out."""
    facts = {
        "hardware": cell.hardware,
        "cpu_model": cell.cpu_model,
        "machine": cell.machine,
        "env": cell.env,
        "frame_skip": str(cell.frame_skip or ""),
        "unit": cell.unit,
        "method": cell.method,
        "workers": str(cell.workers),
        "code": cell.code,
        "study": cell.kept_apart,
        **{f"version.{package}": version for package, version in cell.versions.items()},
        **{name: cell.software.get(name, "") for name in SYSTEM_SOFTWARE},
        **setting_texts(cell),
    }
    if not cell.is_ours:  # For our own results, these follow from the rest.
        facts |= {"host": cell.host, "caveat": cell.caveat, "mark": cell.mark.strip()}
    return {key: text for key, text in facts.items() if text}


def setting_texts(cell: Cell) -> dict[str, str]:
    return {key: _setting_text(key, value) for key, value in cell.settings.items()}


def _setting_text(key: str, value: Any) -> str:
    """To a program or an env, 1, 1.0, true and "1" are four values."""
    if isinstance(value, str):
        return value if value and typed_value(value) == value else json.dumps(value)
    if key == "pause" and isinstance(value, int | float):
        return time_setting(value)
    is_free_form = not {"kwargs", "options", "params"}.isdisjoint(key.split("."))
    return repr(value) if isinstance(value, float) and is_free_form else value_text(value)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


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
    namesakes = grouped(places, _short)

    def text_of(key: str, value: Any) -> str:
        text = _setting_text(key, value) if key == "pause" else value_text(value)
        if key.startswith("_"):
            return text
        return f"{_short(key) if len(namesakes[_short(key)]) == 1 else key}={text}"

    def describe(facts: Facts) -> str:
        known = sorted((key for key in facts if key in places), key=places.__getitem__)
        return ", ".join(text_of(key, facts[key]) for key in known if facts[key] != "")

    return describe


def _short(key: str) -> str:
    return next((key.removeprefix(each) for each in _PREFIXES if key.startswith(each)), key)


def identified(cells: Sequence[Cell], pool: Sequence[str] = ()) -> list[Cell]:
    """The cells, with the facts that only the others can give them. `pool` may waive some."""
    cells = _without_own_files(_with_known_facts(cells))
    if "code" in pool:
        return [replace(cell, code="") for cell in cells]
    return cells if "study" in pool else _with_studies_apart(cells)


def _with_known_facts(cells: Sequence[Cell]) -> list[Cell]:
    """A cell without a figure knows little of its machine or code; its study's others do."""

    def kin(cell: Cell, hardware: str) -> list[Hashable]:
        """Keys that it shares with ever less close cells."""
        keys = [key for key in cell.settings if key.startswith(("env.", "method."))]
        study = (cell.study_key, hardware)
        method = (study, cell.env, cell.method)
        return [(method, *(repr(cell.settings[key]) for key in keys)), method, study]

    if all(cell.ok for cell in cells):
        return list(cells)
    examples = {
        key: cell
        for cell in cells
        if cell.ok
        for hardware in (cell.hardware, *UNNAMED_HARDWARE)
        for key in kin(cell, hardware)
    }
    codes: dict[Hashable, list[str]] = {}
    for cell in sorted((cell for cell in cells if cell.ok), key=lambda cell: cell.date):
        codes.setdefault((cell.study_key, _task(cell)), []).append(cell.code.partition("+")[0])

    def code_of(cell: Cell) -> str:
        """Its own if that gave a figure, else the latest that did: it must count somewhere."""
        own, known = cell.code.partition("+")[0], codes.get((cell.study_key, _task(cell)), [""])
        return own if own in known else known[-1]

    def completed(cell: Cell) -> Cell:
        closest = (examples[key] for key in kin(cell, cell.hardware) if key in examples)
        example = next(closest, cell)
        return replace(
            cell,
            hardware=example.hardware,
            cpu_model=cell.cpu_model or example.cpu_model,
            machine=cell.machine or example.machine,
            frame_skip=example.frame_skip,
            versions=example.versions if example.method == cell.method else cell.versions,
            software=example.software,
            code=code_of(cell),
        )

    return [cell if cell.ok else completed(cell) for cell in cells]


def _task(cell: Cell) -> Hashable:
    settings = cell.settings.items()
    return cell.env, repr([item for item in settings if item[0].startswith(("env.", "command"))])


def _without_own_files(cells: list[Cell]) -> list[Cell]:
    """After the + of a digest come the files that placeholders name, as {params.config} does.

    Those differ by design from one setting to the next, so they count only where they differ
    for the same settings.
    """
    if not any("+" in cell.code for cell in cells):
        return cells

    def point(cell: Cell) -> Hashable:
        return cell.env, cell.workers, repr(cell.settings), cell.code.partition("+")[0]

    points = grouped((cell for cell in cells if cell.ok), point)
    edited = {key for key, alike in points.items() if len({cell.code for cell in alike}) > 1}
    return [
        cell if point(cell) in edited else replace(cell, code=cell.code.partition("+")[0])
        for cell in cells
    ]


def _with_studies_apart(cells: list[Cell]) -> list[Cell]:
    """Of a program or of a user's table, unless all their code is known to be the same."""

    def subject(cell: Cell) -> Hashable:
        return cell.hardware, cell.cpu_model, cell.machine, _task(cell), cell.method, cell.code

    labels: dict[int, str] = {}
    in_doubt = (cell for cell in cells if cell.is_command or not cell.is_ours)
    for alike in grouped(in_doubt, subject).values():
        studies = grouped(alike, lambda cell: cell.study_key)
        untracked = {cell.software.get("untracked", "") for cell in alike if cell.ok}
        if len(studies) == 1 or (len(untracked) <= 1 and all(untracked)):
            continue
        by_name = grouped(studies.values(), lambda study: study[0].study or study[0].source)
        for name, namesakes in by_name.items():
            for number, study in enumerate(namesakes, start=1):
                label = f"{name} #{number}" if len(namesakes) > 1 else name
                labels |= {id(cell): label for cell in study}
    return [replace(c, kept_apart=labels[id(c)]) if id(c) in labels else c for c in cells]
