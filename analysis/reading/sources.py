"""Reading any mix of study folders, result files, merged files and CSV tables."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import h5py

from envscale.analysis.cell import Cell, digest_of
from envscale.analysis.reading import csvfile, merged
from envscale.analysis.reading.masking import mask_cell
from envscale.analysis.reading.results import from_spec, from_summary
from envscale.errors import UsageError
from envscale.study.folder import MANIFEST, Study, is_study, read_study
from envscale.study.resultfile import SUFFIX, has_format, opened, summary_in

_HDF5_SUFFIXES = (SUFFIX, ".hdf5")


@dataclass
class Results:
    """All that could be read, and a line for each file that could not."""

    cells: list[Cell] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    documents: list[merged.Document] = field(default_factory=list)
    merged_files: list[Path] = field(default_factory=list)
    _inodes: set[tuple[int, int]] = field(default_factory=set)

    def read(self, path: Path) -> bool:
        """False if the path could not be read; the reason is then among the problems."""
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) not in self._inodes:
                self._inodes.add((status.st_dev, status.st_ino))
                (self._folder if path.is_dir() else self._file)(path)
            return True
        except UsageError as error:
            self.problems.append(str(error))
        except OSError as error:
            self.problems.append(f"{path}: {error.strerror or error}")
        return False

    def _folder(self, top: Path) -> None:
        """Tables are read only by name: one that lies in a folder may be a report of it."""
        found = False
        for name, folders, files in os.walk(top, onerror=lambda e: self.problems.append(str(e))):
            folder = Path(name)
            if is_study(folder) and self._study(folder):
                found, folders[:] = True, []
                continue
            folders[:] = sorted(each for each in folders if not each.startswith("."))
            links = [folder / each for each in folders if (folder / each).is_symlink()]
            for path in _result_files(folder / each for each in files) + links:
                found = True
                self.read(path)
        if not found:
            raise UsageError(f"{top}: no study and no {SUFFIX} file in it; name a CSV file itself")

    def _study(self, folder: Path) -> bool:
        """False if its plan is unreadable; its results can still be read as loose files."""
        try:
            study = read_study(folder, with_secrets=False)
            self.documents.append((str(folder / MANIFEST), (folder / MANIFEST).read_bytes()))
        except (UsageError, OSError) as error:
            self.problems.append(str(error))
            return False
        first = len(self.cells)
        planned = set()
        for spec in study.cells:
            path = study.result_path(spec.id)
            planned.add(path.name)
            own = len(self.cells)
            if not os.path.lexists(path):
                advice = f"not run yet; `envscale resume {folder}` runs what is left"
                self.cells.append(from_spec(spec, status="missing", reason=advice))
            elif not self.read(path):
                self.cells.append(from_spec(spec, status="unreadable", reason=self.problems[-1]))
            for cell in self.cells[own:] if spec.command else ():
                cell.folder = str(study.cell_folder(spec.id))
        others = (path for path in study.results_folder.glob("*") if path.name not in planned)
        for path in _result_files(others):
            self.read(path)
        study_id, words = digest_of(f"{study.folder.name} {study.origin}"), _planning_words(study)
        for cell in self.cells[first:]:
            cell.study, cell.study_id = str(folder), study_id
            cell.invocation = f"envscale {'submit' if cell.job else 'run'} {words}".rstrip()
        return True

    def _file(self, path: Path) -> None:
        if path.suffix.lower() in _HDF5_SUFFIXES or (path.is_file() and h5py.is_hdf5(path)):
            self._hdf5(path)
            return
        with path.open("rb") as stream:
            data = stream.read(min(path.stat().st_size or csvfile.MAX_BYTES, csvfile.MAX_BYTES) + 1)
        cells, notices = csvfile.read_csv(path, data)
        self.cells += cells
        self.notices += notices
        self.documents.append((str(path), data))

    def _hdf5(self, path: Path) -> None:
        if not path.is_file():  # Opening a pipe would hang.
            raise UsageError(f"{path}: not a regular file")
        with opened(path) as file:
            if has_format(file, merged.FORMAT, merged.FORMAT_VERSION):
                self.cells += merged.cells_in(file, path)
                self.merged_files.append(path)
            else:
                self.cells += from_summary(summary_in(file), str(path))


def read_results(paths: Iterable[str | os.PathLike[str]]) -> Results:
    results = Results()
    for path in paths:
        results.read(Path(path))
    for cell in results.cells:
        mask_cell(cell)
    results.cells = _without_copies(results.cells)
    return results


def _planning_words(study: Study) -> str:
    """What follows `envscale run` in a line that makes the study again, extensions included."""
    folders = study.origin.config.get("config_dirs", ())
    words = [word for folder in folders for word in ("--config-dir", folder)]
    words += study.origin.overrides
    out = next((word for word in reversed(words) if word.startswith("out=")), "")
    if study.extensions and not out:
        out = f"out={study.folder.name}"
        words.append(out)
    if study.cells and study.cells[0].command:
        words += ["--", *study.cells[0].command]
    lines = [shlex.join(words)]
    for overrides in study.extensions:
        lines.append(shlex.join(["envscale", "extend", out.removeprefix("out="), *overrides]))
    return " && ".join(lines)


def _result_files(paths: Iterable[Path]) -> list[Path]:
    wanted = (path for path in paths if path.suffix in _HDF5_SUFFIXES and path.name[0] != ".")
    return sorted(wanted, key=str)


def _without_copies(cells: list[Cell]) -> list[Cell]:
    """Drop what was read twice, and what an older merged file calls missing but has since run."""
    points = [(cell.env, cell.method, cell.workers, repr(cell.settings)) for cell in cells]
    pairs = list(zip(cells, points, strict=True))
    ran = {(cell.study, point) for cell, point in pairs if cell.status != "missing"}
    distinct: dict[object, Cell] = {}
    for cell, point in pairs:
        may_be_running = cell.folder and cell.first_repeat  # a program's repeats from `extend`
        if cell.status != "missing" or may_be_running or (cell.study, point) not in ran:
            origin = (cell.hardware, cell.cpu_model, cell.machine, cell.host, repr(cell.versions))
            figure = (cell.status, cell.reason, cell.samples, cell.unit, cell.frame_skip)
            work = (cell.code, cell.approximate, bool(cell.caveat))
            distinct.setdefault((point, origin, figure, work), cell)
    return list(distinct.values())
