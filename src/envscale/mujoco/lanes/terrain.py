"""Static geoms by the thousand, in a level grid that all envs share."""

import itertools
from collections.abc import Mapping

import mujoco
import numpy as np

from envscale._native import ffi
from envscale.mujoco.lanes.tree import Record

_MOST_CELLS_ACROSS = 1024
_SPARE = 1e-9


def terrain_record(model: mujoco.MjModel, data: mujoco.MjData, kinds: Mapping[int, int]) -> Record:
    """An es_lanes_terrain of the geoms in `kinds`, but for their shapes. It owns its arrays."""
    if not kinds:
        return {}
    ids = list(kinds)
    axes, boxes = data.geom_xmat[ids].reshape(-1, 3, 3), model.geom_aabb[ids]
    centers = data.geom_xpos[ids] + np.einsum("gij,gj->gi", axes, boxes[:, :3])
    extents = np.einsum("gij,gj->gi", np.abs(axes), boxes[:, 3:]) + _SPARE
    lows, highs = centers - extents, centers + extents
    origin = lows[:, :2].min(0)
    span = highs[:, :2].max(0) - origin
    # About one geom to a cell, and a few cells to a geom.
    sides = 2 * extents[:, :2]
    cell = max(
        np.sqrt(max(span.prod() / len(ids), sides.prod(1).mean())),
        sides.max(1).mean() / 16,
        span.max() / _MOST_CELLS_ACROSS,
    )
    inverse_cell = 1 / cell
    firsts = ((lows[:, :2] - origin) * inverse_cell).astype(int)
    lasts = ((highs[:, :2] - origin) * inverse_cell).astype(int)
    columns, rows = (lasts.max(0) + 1).tolist()
    entries = sorted(
        (y * columns + x, index)
        for index, (first, last) in enumerate(zip(firsts.tolist(), lasts.tolist(), strict=True))
        for x, y in itertools.product(range(first[0], last[0] + 1), range(first[1], last[1] + 1))
    )
    cells, indices = zip(*entries, strict=True)
    starts = np.searchsorted(cells, np.arange(columns * rows + 1))
    geoms = [
        {"id": geom, "kind": kinds[geom], "low": low, "high": high}
        for geom, low, high in zip(ids, lows.tolist(), highs.tolist(), strict=True)
    ]
    return {
        "geom_count": len(ids),
        "geoms": ffi.new("es_lanes_terrain_geom[]", geoms),
        "origin": origin.tolist(),
        "inverse_cell": inverse_cell,
        "cells": [columns, rows],
        "cell_starts": ffi.new("int32_t[]", starts.tolist()),
        "cell_geoms": ffi.new("int32_t[]", indices),
    }
