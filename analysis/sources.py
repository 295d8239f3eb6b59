"""Reading any mix of study folders, result files, merged files and CSV tables."""

import os
import shlex
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from envscale.analysis import csvfile, merged
from envscale.analysis.cell import Cell, digest_of, from_spec, from_summary
from envscale.analysis.identity import grouped
from envscale.analysis.masking import masked_cell
from envscale.errors import UsageError
from envscale.study.folder import MANIFEST, Study, is_study, read_study
from envscale.study.resultfile import SUFFIX, OtherFormatError, read_summary

_HDF5_SUFFIXES = (SUFFIX, ".hdf5")
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


@dataclass
class Results:
    """All that could be read, and a line for each file that could not."""

    cells: list[Cell] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    documents: list[tuple[str, bytes]] = field(default_factory=list)  # plans and tables, as read
    merged_files: list[Path] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set, repr=False)  # masked in the cells


def read_results(paths: Iterable[str | os.PathLike[str]]) -> Results:
    reader = _Reader()
    for path in paths:
        reader.read(Path(path))
    results = reader.results
    results.cells = _without_copies([masked_cell(c, results.secrets) for c in results.cells])
    return results


class _Reader:
    def __init__(self) -> None:
        self.results = Results()
        self._seen: set[tuple[int, int]] = set()

    def read(self, path: Path) -> bool:
        """False if the path could not be read; the reason is then among the problems."""
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) in self._seen:
                return True
            self._seen.add((status.st_dev, status.st_ino))
            if stat.S_ISDIR(status.st_mode):
                self._folder(path)
            else:
                self._file(path, regular=stat.S_ISREG(status.st_mode))
        except UsageError as error:
            self.results.problems.append(str(error))
        except OSError as error:
            self.results.problems.append(f"{path}: {error.strerror or error}")
        else:
            return True
        return False

    def _folder(self, top: Path) -> None:
        """Tables are read only by name: one that lies in a folder may be a report of it."""
        found = False
        for name, folders, files in os.walk(top, onerror=self._unlisted):
            folder = Path(name)
            folders[:] = sorted(each for each in folders if not each.startswith("."))
            if MANIFEST in files and is_study(folder) and self._study(folder):
                found, folders[:] = True, []
                continue
            for path in _result_files(folder, files):
                found = True
                self.read(path)
            for link in (folder / each for each in folders if (folder / each).is_symlink()):
                found = True
                self.read(link)
        if not found:
            raise UsageError(f"{top}: no study and no {SUFFIX} file in it; name a CSV file itself")

    def _unlisted(self, error: OSError) -> None:
        self.results.problems.append(f"{error.filename}: {error.strerror}")

    def _study(self, folder: Path) -> bool:
        """False if its plan is unreadable; its results can still be read as loose files."""
        try:
            study = read_study(folder, with_secrets=False)
            plan = folder / MANIFEST
            self.results.documents.append((str(plan), plan.read_bytes()))
        except (UsageError, OSError) as error:
            self.results.problems.append(str(error))
            return False
        cells, first = self.results.cells, len(self.results.cells)
        names = os.listdir(study.results_folder) if study.results_folder.is_dir() else []  # noqa: PTH208
        unplanned = dict.fromkeys(_result_files(study.results_folder, names))
        for spec in study.cells:
            path = study.result_path(spec.id)
            if path not in unplanned:
                advice = f"not run yet; `envscale resume {folder}` runs what is left"
                cells.append(from_spec(spec, status="missing", reason=advice))
                continue
            del unplanned[path]
            if not self.read(path):
                cells.append(from_spec(spec, status="unreadable", reason=self.results.problems[-1]))
        for path in unplanned:
            self.read(path)
        study_id = digest_of(f"{study.folder.name} {study.origin}")
        words = _planning_words(study)
        for cell in cells[first:]:
            cell.study, cell.study_id = str(folder), study_id
            cell.invocation = f"envscale {'submit' if cell.job else 'run'} {words}".rstrip()
        return True

    def _file(self, path: Path, regular: bool) -> None:
        if path.suffix.lower() in _HDF5_SUFFIXES:
            if not regular:
                raise UsageError(f"{path}: not a regular file")
            return self._hdf5(path)
        with path.open("rb") as stream:
            data = stream.read(len(_HDF5_SIGNATURE))
            if data == _HDF5_SIGNATURE:
                return self._hdf5(path)
            size = os.fstat(stream.fileno()).st_size if regular else 0
            data += stream.read(min(size or csvfile.MAX_BYTES, csvfile.MAX_BYTES))
        table = csvfile.read_csv(path, data)
        self.results.cells += table.cells
        self.results.notices += table.notices
        self.results.documents.append((str(path), data))
        return None

    def _hdf5(self, path: Path) -> None:
        try:
            self.results.cells += from_summary(read_summary(path), str(path))
        except OtherFormatError as error:
            if error.format != merged.FORMAT:
                raise
            self.results.cells += merged.read_merged(path)
            self.results.merged_files.append(path)
        except UsageError:
            raise
        except ValueError as error:
            raise UsageError(f"{path}: damaged result file ({error})") from None


def _planning_words(study: Study) -> str:
    """What follows `envscale run` in a line that makes the study again, extensions included."""
    folders = study.origin.config.get("config_dirs", ())
    words = [word for folder in folders for word in ("--config-dir", folder)]
    words += study.origin.overrides
    out = next((word for word in reversed(words) if word.startswith("out=")), "")
    if study.extensions and not out:
        words.append(out := f"out={study.folder.name}")
    if study.cells and study.cells[0].command:
        words += ["--", *study.cells[0].command]
    lines = [shlex.join(words)]
    for overrides in study.extensions:
        lines.append(shlex.join(["envscale", "extend", out.removeprefix("out="), *overrides]))
    return " && ".join(lines)


def _result_files(folder: Path, names: Iterable[str]) -> list[Path]:
    wanted = (name for name in names if name.endswith(_HDF5_SUFFIXES) and name[0] != ".")
    return [folder / name for name in sorted(wanted)]


def _without_copies(cells: list[Cell]) -> list[Cell]:
    """Drop what was read twice, and what an older merged file calls missing but has since run."""
    dropped: set[int] = set()
    for alike in grouped(cells, lambda cell: (cell.env, cell.method, cell.workers)).values():
        if len(alike) == 1:
            continue
        ran = {(cell.study, repr(cell.settings)) for cell in alike if cell.status != "missing"}
        seen = set()
        for cell in alike:
            settings = repr(cell.settings)
            origin = (cell.hardware, cell.cpu_model, cell.machine, cell.host, repr(cell.versions))
            figure = (cell.status, cell.reason, cell.samples, cell.unit, cell.frame_skip)
            identity = (origin, settings, figure, cell.code, cell.mark)
            if identity in seen or (cell.status == "missing" and (cell.study, settings) in ran):
                dropped.add(id(cell))
            seen.add(identity)
    return [cell for cell in cells if id(cell) not in dropped]
