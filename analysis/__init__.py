"""Results in; tables, fits, plots and verdicts out. Only `load` is public."""

import os
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["load"]


def print_study(folder: str | os.PathLike[str]) -> None:
    """The tables that `envscale run` ends with."""
    from envscale.analysis import report

    report.print_study(folder)


def load(*paths: str | os.PathLike[str]) -> "pd.DataFrame":
    """One row per cell of these study folders, result files, merged files and CSV tables.

    Cells without a figure have a `status` other than "ok", and NaN for `fps`. A file that cannot
    be read gives a warning that names it; if nothing can be read, that is a ValueError.
    """
    import pandas as pd

    from envscale.analysis.sources import read_results
    from envscale.analysis.tables.cells import cell_record
    from envscale.errors import UsageError

    results = read_results(paths)
    if not results.cells:
        raise UsageError("; ".join(results.problems[:10]) or "load() needs at least one path")
    for line in results.problems + results.notices:
        warnings.warn(line, stacklevel=2)
    frame = pd.DataFrame.from_records([cell_record(cell) for cell in results.cells])
    figures = ["fps", "fps_low", "fps_high", "steps_per_second", "spread", "seconds"]
    types = dict.fromkeys([*figures, "busy_cpus", "peak_memory_bytes", "watts"], "float64")
    types |= dict.fromkeys(("frame_skip", "node_cores"), "Int64")
    settings = {key for cell in results.cells for key in cell.settings}
    frame["date"] = pd.to_datetime(frame["date"], utc=True, errors="coerce", format="ISO8601")
    return frame.astype({name: kind for name, kind in types.items() if name not in settings})
