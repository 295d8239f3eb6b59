"""Many results in one HDF5 file. docs/analysis.md has the layout."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from envscale.analysis.cell import Cell
from envscale.errors import UsageError
from envscale.study.records import from_json, to_json
from envscale.study.result import CellResult
from envscale.study.resultfile import copy_result, load_result, open_for_reading
from envscale.system.files import replacing

FORMAT = "envscale-merged"
FORMAT_VERSION = 1

Document = tuple[str, bytes]


def write_merged(path: Path, cells: Sequence[Cell], documents: Sequence[Document]) -> None:
    with replacing(path) as draft, h5py.File(draft, "w", locking=False) as file:
        file.attrs["format"] = np.bytes_(FORMAT)
        file.attrs["format_version"] = FORMAT_VERSION
        rows = [to_json(cell) for cell in _copy_results(cells, file.create_group("results"))]
        file["cells"] = np.array(rows, dtype=h5py.string_dtype())
        kept = file.create_group("documents")
        for index, (name, data) in enumerate(dict.fromkeys(documents)):
            kept[str(index)] = np.frombuffer(data, np.uint8)
            kept[str(index)].attrs["name"] = name.encode(errors="replace").decode()


def read_merged(path: Path) -> list[Cell]:
    with _opened(path) as file:
        version = file.attrs["format_version"]
        if version > FORMAT_VERSION:
            raise UsageError(
                f"{path}: merged format {version} is newer than this envscale reads "
                f"({FORMAT_VERSION}); upgrade envscale"
            )
        cells = [from_json(Cell, row) for row in file["cells"][()]]
    for cell in cells:
        cell.file = str(path) if cell.group else ""
    return cells


def read_documents(path: Path) -> list[Document]:
    with _opened(path) as file:
        kept = [file["documents"][name] for name in sorted(file["documents"], key=int)]
        return [(each.attrs["name"], each[()].tobytes()) for each in kept]


def whole_result(cell: Cell) -> CellResult:
    """All that was stored of a cell, from its own file or from a merged one."""
    with _opened(Path(cell.file)) as file:
        return load_result(file[cell.group], cell.file)


def _copy_results(cells: Sequence[Cell], results: h5py.Group) -> Iterator[Cell]:
    with contextlib.ExitStack() as stack:
        current, source = "", None
        for index, cell in enumerate(cells):
            if not cell.file:
                yield cell
                continue
            if source is None or cell.file != current:
                stack.close()
                current, source = cell.file, stack.enter_context(_opened(Path(cell.file)))
            copy_result(source[cell.group], results, str(index))
            yield replace(cell, file="", group=f"{results.name}/{index}")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with open_for_reading(path) as file_id:
            yield h5py.File(file_id)
    except UsageError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"{path}: damaged file ({' '.join(str(error).split())[:200]})") from None
