"""All the metrics lines of one rank of a run, by column, and how a result file holds them."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Column(NamedTuple):
    """A metric's values, and the numbers of the lines that have one. NaN was written as such."""

    lines: NDArray[np.int64]
    values: NDArray[np.float64]

    def at(self, lines: NDArray[np.int64]) -> NDArray[np.float64]:
        """The latest value as of each of these lines; NaN before the first."""
        return np.append(np.nan, self.values)[np.searchsorted(self.lines, lines, side="right")]


Curve = dict[str, Column]
Curves = Mapping[tuple[int, int], Curve]  # of a cell, by repeat and rank


def store_curves(parent: Any, curves: Curves) -> None:
    """Into an HDF5 group. The columns stand end to end, since a dataset costs kilobytes."""
    for (repeat, rank), curve in curves.items():
        group = parent.create_group(f"curves/{repeat}.{rank}")
        group.attrs["counts"] = json.dumps({name: len(each.lines) for name, each in curve.items()})
        for name, parts in zip(Column._fields, zip(*curve.values(), strict=True), strict=True):
            data = np.concatenate(parts)
            packing = {"compression": 1, "shuffle": True, "chunks": (min(len(data), 1 << 15),)}
            group.create_dataset(name, data=data, **packing)


def curves_in(parent: Any, names: Collection[str] | None = None) -> Curves:
    """Given `names`, the other columns are left empty."""
    curves = {}
    for key, group in parent.get("curves", {}).items():
        repeat, rank = map(int, key.split("."))
        curves[repeat, rank] = dict(_columns_in(group, names))
    return dict(sorted(curves.items()))


def _columns_in(group: Any, names: Collection[str] | None) -> Iterator[tuple[str, Column]]:
    lines, values, start = group["lines"], group["values"], 0
    for name, count in json.loads(group.attrs["counts"]).items():
        if names is None or name in names:
            yield name, Column(lines[start : start + count], values[start : start + count])
        else:
            yield name, Column(np.empty(0, np.int64), np.empty(0))
        start += count
