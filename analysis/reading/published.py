"""The figures of EnvPool's benchmark page, as a reference to put beside one's own."""

from pathlib import Path

from envscale.analysis.cell import Cell
from envscale.analysis.reading.csvfile import read_csv

_TABLE = Path(__file__).parents[1] / "published.csv"
_CREDIT = (
    "Published by EnvPool (github.com/sail-sg/envpool, benchmark page). Other hardware and older "
    "versions: EnvPool 0.6, PongNoFrameskip-v4 and Ant-v3, one figure per cell. For scale only."
)
# The page's names as ours, so that its figures land in the same tables; with their frame skips.
_ENVS = {"PongNoFrameskip-v4": ("pong", 4), "Ant-v3": ("ant", 5)}
_METHODS = {"envpool_numa_async": "envpool_numa"}
_MACHINES = {
    "laptop": ("Intel Core i7-8750H", "12 CPUs"),
    "workstation": ("AMD Ryzen 9 5950X", "32 CPUs"),
    "tpu_vm": ("Intel Xeon, 2.00 GHz", "2 NUMA nodes, 96 CPUs"),
    "dgx_a100": ("AMD EPYC 7742", "8 NUMA nodes, 256 CPUs"),
}


def published_cells() -> list[Cell]:
    cells, _ = read_csv(_TABLE, _TABLE.read_bytes())
    for cell in cells:
        cell.cpu_model, cell.machine = _MACHINES[cell.hardware]
        cell.hardware += " (published)"
        cell.env, cell.frame_skip = _ENVS[cell.env]
        cell.method = _METHODS.get(cell.method, cell.method)
        cell.credit, cell.source = _CREDIT, "EnvPool's benchmark page"
    return cells
