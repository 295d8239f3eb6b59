"""A cell's metrics lines: from its result, or from its runs' own files while it has none."""

from collections.abc import Collection
from pathlib import Path

from envscale.analysis.frame import Row
from envscale.jobs.program.metrics import curves_in_folder
from envscale.study.curve import Curves, curves_in
from envscale.study.resultfile import opened


def curves_of(cell: Row, names: Collection[str] | None = None) -> Curves:
    """Columns other than `names` may be left empty."""
    curves: Curves = {}
    if cell.is_command and cell.file:
        with opened(Path(cell.file)) as file:
            curves = curves_in(file[cell.group], names)
    if cell.is_command and cell.folder and not curves:
        curves = curves_in_folder(Path(cell.folder), cell.first_repeat)
    return {key: curve for key, curve in curves.items() if not cell.runs or key[0] in cell.runs}
