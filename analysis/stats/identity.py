"""What identifies a measurement. Cells are pooled only if they agree in all of it.

The functions here take a row per cell. Their facts are frames of text, with a column for each key.
"""

import itertools
import json
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from envscale.analysis.cell import SYSTEM_SOFTWARE, UNNAMED_HARDWARE, typed_value, value_text
from envscale.analysis.frame import Row, rows_of
from envscale.study.notation import time_setting

_LABELS = ("hardware", "cpu_model", "machine", "env", "unit", "method", "code")
_FREE_FORM = {"kwargs", "options", "params"}
_PREFIXES = ("env.kwargs.", "env.", "method.options.", "placement.", "version.", "params.")


def identity(cell: Row) -> dict[str, str]:
    """Each fact as text that no other value has. It is empty where it is unknown."""
    facts = {
        **{name: getattr(cell, name) for name in _LABELS},
        "frame_skip": str(cell.frame_skip or ""),
        "workers": str(cell.workers),
        **{f"version.{package}": version for package, version in cell.versions.items()},
        **{name: cell.software.get(name, "") for name in SYSTEM_SOFTWARE},
        **setting_texts(cell.settings),
        "study": cell.kept_apart,
    }
    if not cell.is_ours:  # For our own results, these follow from the rest.
        facts |= {"host": cell.host, "caveat": cell.caveat, "mark": cell.mark.strip()}
    return facts


def setting_texts(settings: dict[str, Any]) -> dict[str, str]:
    """To a program or an env, 1, 1.0, true and "1" are four values."""
    texts = {}
    for key, value in settings.items():
        if isinstance(value, str):
            texts[key] = value if value and typed_value(value) == value else json.dumps(value)
        elif key == "pause" and isinstance(value, int | float):
            texts[key] = time_setting(value)
        elif isinstance(value, float) and not _FREE_FORM.isdisjoint(key.split(".")):
            texts[key] = repr(value)
        else:
            texts[key] = value_text(value)
    return texts


def text_frame(facts: Sequence[dict[str, str]], index: Any = None) -> pd.DataFrame:
    keys = dict.fromkeys(itertools.chain.from_iterable(facts))
    columns = {key: [each.get(key, "") for each in facts] for key in keys}
    return pd.DataFrame(columns, index=range(len(facts)) if index is None else index, dtype=object)


def identities(cells: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The facts that vary among the cells; and those again, with NaN for all but the settings of a
    cell without a figure, whose other facts are borrowed and must not set cells apart.
    """
    facts = text_frame([identity(cell) for cell in rows_of(cells)], cells.index)
    facts = facts.loc[:, facts.nunique() > 1]
    settings = {key for each in cells["settings"] for key in each}
    certain = {key: facts[key].where(cells["ok"] | (key in settings)) for key in facts}
    return facts, pd.DataFrame(certain, index=cells.index)


def numbered(*columns: pd.Series) -> pd.Series:
    """For each row, a number that it shares with the rows that agree in all the columns."""
    return columns[0].groupby(list(columns), sort=False, dropna=False).ngroup()


def varies(facts: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """For each row and key, whether its group has several values. NaN counts as none."""
    counts = {key: facts[key].groupby(groups).transform("nunique") for key in facts}
    return pd.DataFrame(counts, index=facts.index) > 1


def described(facts: pd.DataFrame) -> pd.Series:
    """Each row as `key=value, ...`. A value stands alone if its key starts with _."""
    facts = facts.loc[:, (facts != "").any().astype(bool)]
    short = {key: _short(key) for key in facts.columns}
    uses = Counter(short.values())
    names = [name if uses[name] == 1 else key for key, name in short.items()]
    prefixes = ["" if name.startswith("_") else f"{name}=" for name in names]
    texts = (
        ", ".join(prefix + text for prefix, text in zip(prefixes, row, strict=True) if text)
        for row in facts.to_numpy()
    )
    return pd.Series(texts, index=facts.index, dtype=object)


def _short(key: str) -> str:
    return next((key.removeprefix(each) for each in _PREFIXES if key.startswith(each)), key)


def identified(cells: pd.DataFrame, pool: Sequence[str]) -> pd.DataFrame:
    """The cells, with the facts that only the others can give them. `pool` waives some."""
    task = cells["env"] + cells["settings"].map(
        lambda each: _settings_under(each, "env.", "command")
    )
    cells = _with_borrowed_facts(cells.assign(task=task))
    cells["code"] = "" if "code" in pool else _code(cells)
    if "code" not in pool and "study" not in pool and cells["study_id"].nunique() > 1:
        cells["kept_apart"] = _study_labels(cells)

    def pooled_over(settings: dict[str, Any]) -> str:
        return ", ".join(f"{key}={value_text(settings[key])}" for key in keys if key in settings)

    def others(settings: dict[str, Any]) -> Any:
        return {key: value for key, value in settings.items() if key not in keys}

    if keys := dict.fromkeys(pool):
        cells["pooled_over"] = cells["settings"].map(pooled_over)
        cells["settings"] = cells["settings"].map(others)
    return cells


def _settings_under(settings: dict[str, Any], *prefixes: str) -> str:
    return repr([item for item in settings.items() if item[0].startswith(prefixes)])


def _with_borrowed_facts(cells: pd.DataFrame) -> pd.DataFrame:
    """A cell without a figure knows little of its machine or code; its study's others do."""
    if cells["ok"].all():
        return cells

    def relatives(cell: Row, hardware: str) -> list[Hashable]:
        """Keys that it shares with ever less close cells."""
        study = (cell.study_id, hardware)
        method = (study, cell.env, cell.method)
        return [(method, _settings_under(cell.settings, "env.", "method.")), method, study]

    examples: dict[Hashable, Row] = {}
    codes: dict[Hashable, list[str]] = {}
    for cell in rows_of(cells[cells["ok"]].sort_values("date", kind="stable")):
        codes.setdefault((cell.study_id, cell.task), []).append(cell.code.partition("+")[0])
        for hardware in (cell.hardware, *UNNAMED_HARDWARE):
            examples |= dict.fromkeys(relatives(cell, hardware), cell)

    def completed(cell: Row) -> Row:
        closest = (examples[key] for key in relatives(cell, cell.hardware) if key in examples)
        example = next(closest, cell)
        # Its own code if that gave a figure, else the latest that did: it must count somewhere.
        own, known = cell.code.partition("+")[0], codes.get((cell.study_id, cell.task), [""])
        return cell._replace(
            hardware=example.hardware,
            cpu_model=cell.cpu_model or example.cpu_model,
            machine=cell.machine or example.machine,
            frame_skip=example.frame_skip,
            versions=example.versions if example.method == cell.method else cell.versions,
            software=example.software,
            code=own if own in known else known[-1],
        )

    rows = [cell if cell.ok else completed(cell) for cell in rows_of(cells)]
    return pd.DataFrame(rows, index=cells.index, dtype=object).astype({"ok": bool})


def _code(cells: pd.DataFrame) -> pd.Series:
    """After the + of a digest come the files that placeholders name, as {params.config} does.

    Those differ by design from one setting to the next, so they count only where they differ
    for the same settings.
    """
    common = cells["code"].map(lambda code: code.partition("+")[0])
    if (common == cells["code"]).all():
        return common
    point = numbered(cells["env"], cells["workers"], cells["settings"].map(repr), common)
    is_edited = cells["code"].where(cells["ok"]).groupby(point).transform("nunique") > 1
    return cells["code"].where(is_edited, common)


def _study_labels(cells: pd.DataFrame) -> pd.Series:
    """Studies of a program or a user's tables stay apart, unless all their code is known alike."""
    subject = numbered(
        *(cells[key] for key in ("hardware", "cpu_model", "machine", "task", "method", "code"))
    )
    in_doubt = cells["is_command"].astype(bool) | ~cells["is_ours"].astype(bool)
    has_several = cells["study_id"].where(in_doubt).groupby(subject).transform("nunique") > 1
    untracked = cells["software"].map(lambda each: each.get("untracked", "")).where(cells["ok"])
    is_unknown = (untracked == "").groupby(subject).transform("any")
    is_unlike = untracked.groupby(subject).transform("nunique") > 1
    name = cells["study"].where(cells["study"] != "", cells["source"])
    namesakes = numbered(cells["study_id"]).groupby([subject, name])
    number = namesakes.rank(method="dense").map(" #{:.0f}".format)
    labels = name + number.where(namesakes.transform("nunique") > 1, "")
    return labels.where(in_doubt & has_several & (is_unknown | is_unlike), "")
