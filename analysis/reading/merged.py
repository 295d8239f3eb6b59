"""The merged file: many results in one HDF5 file. docs/analysis.md has the layout."""

import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np

from envscale.analysis.cell import FIGURES, Cell
from envscale.study.records import from_data, to_json
from envscale.study.resultfile import copy_result, opened
from envscale.system.files import replacing

FORMAT = "envscale-merged"
FORMAT_VERSION = 1
# Of a cell's JSON, beside `group` and the FIGURES. Keys may be added, and never renamed.
_KEYS = (
    *("hardware", "env", "method", "workers", "status", "reason", "unit", "frame_skip", "settings"),
    *("samples", "sets", "measures", "unwritten", "precision", "whole_windows", "caveat"),
    *("approximate", "unsettled", "earlier_attempts", "credit", "recipe", "conditions"),
    *("mismatches", "split", "causes", "cpu_model", "machine", "node_cores", "host", "versions"),
    *("software", "code", "date", "job", "study", "study_id", "invocation", "source", "runs"),
    "first_repeat",
)

Document = tuple[str, bytes]  # a study's plan or a CSV table, with the path that it had


def write_merged(path: Path, cells: Sequence[Cell], documents: Sequence[Document]) -> None:
    with replacing(path) as draft, h5py.File(draft, "w", locking=False) as file:
        file.attrs["format"] = np.bytes_(FORMAT)
        file.attrs["format_version"] = FORMAT_VERSION
        groups = list(_copy_results(cells, file.create_group("results")))
        file["cells"] = np.array(list(map(_json_of, cells, groups)), dtype=h5py.string_dtype())
        kept = file.create_group("documents")
        for index, (name, data) in enumerate(dict.fromkeys(documents)):
            kept[str(index)] = np.frombuffer(data, np.uint8)
            kept[str(index)].attrs["name"] = name.encode(errors="replace").decode()


def cells_in(file: h5py.File, path: Path) -> list[Cell]:
    return [_cell_of(text, path) for text in file["cells"][()]]


def read_documents(path: Path) -> list[Document]:
    with opened(path) as file:
        group = file["documents"]
        kept = [group[name] for name in sorted(group, key=int)]
        return [(each.attrs["name"], each[()].tobytes()) for each in kept]


def _json_of(cell: Cell, group: str) -> str:
    figures = {name: cell.figures.get(name) for name in FIGURES}
    return to_json({key: getattr(cell, key) for key in _KEYS} | figures | {"group": group})


def _cell_of(text: bytes, path: Path) -> Cell:
    stored = json.loads(text)
    cell = from_data(Cell, {key: stored[key] for key in (*_KEYS, "group") if key in stored})
    cell.figures = {name: stored.get(name) for name in FIGURES}
    if not all(isinstance(value, int | float | None) for value in cell.figures.values()):
        raise ValueError(f"expected numbers, got {cell.figures}")
    cell.file = str(path) if cell.group else ""
    return cell


def _copy_results(cells: Sequence[Cell], results: h5py.Group) -> Iterator[str]:
    """Yields each cell's new group, which is empty if it has no result."""
    for name, neighbours in itertools.groupby(enumerate(cells), lambda item: item[1].file):
        if not name:
            yield from ("" for _ in neighbours)
            continue
        with opened(Path(name)) as file:
            for index, cell in neighbours:
                copy_result(file[cell.group], results, str(index))
                yield f"{results.name}/{index}"
