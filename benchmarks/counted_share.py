"""How much of a study's time goes to counted steps, and how tight its ratios come out.

python benchmarks/counted_share.py [OVERRIDE...]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from envscale.study import estimates
from envscale.study.notation import percent, plain
from envscale.study.result import CellSummary
from envscale.study.resultfile import read_summary


def margins_over_the_for_loop(cells: list[CellSummary]) -> list[float]:
    def repeats(cell: CellSummary) -> estimates.Repeats:
        return estimates.Repeats(cell.frames_per_second, cell.sets)

    loops = {cell.spec.env.label: cell for cell in cells if cell.spec.method.name == "forloop"}
    margins = []
    for cell in cells:
        loop = loops.get(cell.spec.env.label, cell)
        if loop is not cell and (margin := estimates.ratio(repeats(cell), repeats(loop)).margin):
            margins.append(margin)
    return margins


def main(overrides: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        command = [sys.executable, "-m", "envscale", "run", *overrides, f"out={folder}/study"]
        subprocess.run(command, check=True)
        seconds = time.monotonic() - began
        results = map(read_summary, Path(folder).glob("study/results/*.h5"))
        cells = [cell for cell in results if cell.status == "ok"]
    counted = sum(sum(cell.seconds) for cell in cells)
    share = percent(counted / seconds)
    print(f"{plain(seconds)} s in all, {plain(counted)} s of it counted: {share}")
    if margins := margins_over_the_for_loop(cells):
        middle, widest = percent(statistics.median(margins)), percent(max(margins))
        print(f"half-widths of the ratios to the for-loop: median {middle}, widest {widest}")


if __name__ == "__main__":
    main(sys.argv[1:])
