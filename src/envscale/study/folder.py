"""A study's folder: the cells that were planned, and where their results lie."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from envscale.errors import UsageError
from envscale.study.masking import Secrets, secrets_in_environment
from envscale.study.records import from_data, to_json
from envscale.study.spec import NUMBER_FIELDS, TEXT_FIELDS, CellSpec
from envscale.system.files import why_unwritable, write_whole, writing

FORMAT = "envscale-study"
FORMAT_VERSION = 1
MANIFEST = "study.json"
_LOG_TAIL_BYTES = 16 << 10
_EXTENSION_FORMAT = "envscale-extension"
_PRIVATE_SUFFIX = ".private.json"


@dataclass(frozen=True)
class Origin:
    """The command that planned a study."""

    created: str = ""
    overrides: tuple[str, ...] = ()
    directory: str = "."  # relative paths, and modules of the user's envs, are found from here
    config: dict[str, Any] = field(default_factory=dict)  # the keys that all cells share


@dataclass(frozen=True)
class Study:
    folder: Path
    cells: tuple[CellSpec, ...]
    origin: Origin = field(default_factory=Origin)
    extensions: tuple[tuple[str, ...], ...] = ()  # the overrides of each `extend`
    secrets: tuple[str, ...] = field(default=(), repr=False)  # found when its cells were planned
    masked: bool = False  # this user cannot read its secrets, so its cells hold masks

    @property
    def results_folder(self) -> Path:
        return self.folder / "results"

    def result_path(self, cell_id: str) -> Path:
        return self.results_folder / f"{cell_id}.h5"

    def cell_folder(self, cell_id: str) -> Path:
        return self.folder / "cells" / cell_id

    def repeat_folder(self, cell: CellSpec, repeat: int) -> Path:
        """For what its ranks print and write. It exists only if they did."""
        return self.cell_folder(cell.id) / str(cell.first_repeat + repeat)

    def repeat_folders(self, cell_id: str) -> list[Path]:
        """Those that exist, in order."""
        folders = (path for path in self.cell_folder(cell_id).glob("*") if path.name.isdigit())
        return sorted(folders, key=lambda folder: int(folder.name))


def log_path(repeat_folder: Path, rank: int) -> Path:
    return repeat_folder / f"rank-{rank}.log"


def open_log(path: Path) -> BinaryIO:
    """For its owner alone, since a program may print the secrets that it is given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    return path.open("ab")


def log_tail(path: Path) -> str:
    try:
        with path.open("rb") as log:
            log.seek(max(0, log.seek(0, 2) - _LOG_TAIL_BYTES))
            return log.read(_LOG_TAIL_BYTES).decode(errors="replace")
    except OSError:
        return ""


def is_study(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def check_vacant(folder: Path) -> None:
    if is_study(folder):
        raise UsageError(
            f"{folder} already holds a study; choose another out=, or finish it with "
            f"`envscale resume {folder}`"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder; choose another out=")


def create_study(study: Study) -> None:
    """Raises UsageError rather than touch a folder that holds anything."""
    check_vacant(study.folder)
    new = [path for path in (study.folder, *study.folder.parents) if not path.exists()]
    try:
        study.results_folder.mkdir(parents=True)  # of two at once, only one gets past this
    except OSError as error:
        problem = f"cannot create {study.folder}: {why_unwritable(error)}"
        raise UsageError(f"{problem}; choose another out=") from None
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "origin": study.origin}
    try:
        write_masked(study.folder / MANIFEST, header, cells=study.cells)
    except OSError:
        with contextlib.suppress(OSError):  # so that the same command can be tried again
            _private_copy(study.folder / MANIFEST).unlink(missing_ok=True)
            for folder in (study.results_folder, *new):
                folder.rmdir()
        raise


def add_extension(study: Study, overrides: Sequence[str], cells: Sequence[CellSpec]) -> None:
    """In a file of its own, which only one of two extenders at once can claim."""
    folder = study.folder / "extensions"
    path = folder / f"{len(study.extensions) + 1}.json"
    header = {"format": _EXTENSION_FORMAT, "format_version": FORMAT_VERSION, "overrides": overrides}
    with writing(folder):
        folder.mkdir(exist_ok=True)
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            raise UsageError("another envscale has just extended this study; try again") from None
    write_masked(path, header, study.secrets, cells)


def read_study_to_run(folder: Path) -> Study:
    """Raises UsageError rather than let a program be given masks."""
    study = read_study(folder)
    if study.masked:
        raise UsageError(
            f"{folder} has secrets among its settings, and its *{_PRIVATE_SUFFIX} files are "
            "missing or another user's; ask its owner to run this, or start a study of your own"
        )
    return study


def read_study(folder: Path, with_secrets: bool = True) -> Study:
    """Raises UsageError for anything but a study that this release can read."""
    if not is_study(folder):
        problem = f"it has no {MANIFEST}" if folder.exists() else "it does not exist"
        raise UsageError(f"{folder} is not a study folder: {problem}")
    path = folder / MANIFEST
    content = read_versioned(path, FORMAT, FORMAT_VERSION, with_secrets)
    try:
        cells = list(map(_stored_cell, content["cells"]))
        origin = from_data(Origin, content["origin"])
        extensions: list[tuple[str, ...]] = []
        contents = [content]
        while (path := folder / "extensions" / f"{len(extensions) + 1}.json").exists():
            content = {"overrides": [], "cells": []}  # if its writer died after claiming it
            if path.stat().st_size:
                content = read_versioned(path, _EXTENSION_FORMAT, FORMAT_VERSION, with_secrets)
            extensions.append(from_data(tuple[str, ...], content["overrides"]))
            cells += map(_stored_cell, content["cells"])
            contents.append(content)
        distinct = tuple({cell.id: cell for cell in cells}.values())
        secrets = tuple(value for each in contents for value in each.get("secrets", ()))
        masked = any(each.get("masked") for each in contents)
        return Study(folder.absolute(), distinct, origin, tuple(extensions), secrets, masked)
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{path} is damaged ({error})") from None


def _stored_cell(entry: dict[str, Any]) -> CellSpec:
    cell = from_data(CellSpec, entry["spec"])
    if Path(entry["id"]).name != entry["id"]:
        raise ValueError(f"{entry['id']!r} is not a cell's id")
    vars(cell)["id"] = entry["id"]  # a later release may compute ids otherwise
    return cell


def _private_copy(path: Path) -> Path:
    return path.with_suffix(_PRIVATE_SUFFIX)


def known_secrets(study: Study) -> list[str]:
    """Those to look for in what its programs print."""
    return [*study.secrets, *secrets_in_environment()]


def write_masked(
    path: Path,
    content: dict[str, Any],
    known: Sequence[str] = (),
    cells: Sequence[CellSpec] | None = None,
) -> None:
    """A JSON file of settings. If they hold secrets, a copy for its owner alone has those."""
    # There may be 100,000 cells, so each distinct setting is searched once.
    settings = {
        (name, repr(value)): {name: value}
        for cell in cells or ()
        for name, value in _texts_of(cell).items()
    }
    secrets = Secrets(content, *settings.values(), known=[*known, *secrets_in_environment()])
    masked, *masked_settings = secrets.masked([content, *settings.values()])
    if cells is not None:
        content = content | {"cells": [{"id": cell.id, "spec": cell} for cell in cells]}
    if not secrets.used:
        write_whole(path, to_json(content))
        return
    whole = content | {"secrets": sorted(secrets.used)}
    write_whole(_private_copy(path), to_json(whole), private=True)
    masks = dict(zip(settings, masked_settings, strict=True))
    if cells is not None:
        masked["cells"] = [{"id": cell.id, "spec": _masked_cell(cell, masks)} for cell in cells]
    write_whole(path, to_json(masked | {"masked": True}))


def _texts_of(cell: CellSpec) -> dict[str, Any]:
    """Its settings that may hold a secret. An axis such as `seed` or `workers` cannot."""
    axes = {key: value for key, value in cell.axes.items() if key not in NUMBER_FIELDS}
    return {name: getattr(cell, name) for name in TEXT_FIELDS} | {"axes": axes}


def _masked_cell(cell: CellSpec, masks: dict[tuple[str, str], Any]) -> dict[str, Any]:
    spec = {name: getattr(cell, name) for name in cell.__dataclass_fields__}
    spec |= {name: masks[name, repr(value)][name] for name, value in _texts_of(cell).items()}
    return spec | {"axes": cell.axes | spec["axes"]}


def read_versioned(
    path: Path, format: str, newest: int, with_secrets: bool = True
) -> dict[str, Any]:
    """One of the folder's JSON files, each of which names its format and version.

    Its secrets stay masked, whatever is asked, if this user cannot read them.
    """
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged ({error})") from None
    if not isinstance(content, dict) or content.get("format") != format:
        raise UsageError(f"{path} is not an {format} file")
    version = content.get("format_version")
    if not isinstance(version, int) or version > newest:
        raise UsageError(
            f"{path}: format {version} is newer than this envscale reads ({newest}); "
            "upgrade envscale"
        )
    if with_secrets and content.get("masked"):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            return read_versioned(_private_copy(path), format, newest)
    return content
