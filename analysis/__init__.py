"""Results -> one DataFrame, a row per repeat -> statistics -> tables -> text, plots or a page."""

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["curves", "load"]


def load(*paths: str | os.PathLike[str]) -> "pd.DataFrame":
    """One row per cell of these study folders, result files, merged files and CSV tables.

    Cells without a figure have a `status` other than "ok", and NaN for `fps`. A file that cannot
    be read gives a warning that names it; if nothing can be read, that is a ValueError.
    """
    from envscale.analysis.tables.cells import cells_frame

    return cells_frame(_read(paths))


def curves(*paths: str | os.PathLike[str]) -> "pd.DataFrame":
    """One row per metrics line of these programs' runs, with the settings and a column per metric.

    Runs that failed or are still going are there too, with their `status`.
    """
    from envscale.analysis.tables.scores import lines_frame

    return lines_frame(_read(paths))


def _read(paths: Sequence[str | os.PathLike[str]]) -> "pd.DataFrame":
    from envscale.analysis.frame import frame_of
    from envscale.analysis.reading.sources import read_results
    from envscale.errors import UsageError

    results = read_results(paths)
    if not results.cells:
        raise UsageError("; ".join(results.problems[:10]) or "give at least one path")
    for line in results.problems + results.notices:
        warnings.warn(line, stacklevel=3)
    return frame_of(results.cells)
