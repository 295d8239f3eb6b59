"""Contact flags and rays, as both engines look for them."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

TOUCHING = "touching"  # the request that has a flag for each of a task's pairs
Part = tuple[str, int]  # "geom" or "body", and its id
Pair = tuple[Part, Part | None]  # None is anything


def contact_sides(model: mujoco.MjModel, pair: Pair) -> list[dict[str, Any]]:
    """Two of `es_mujoco_contact_side`."""
    return [
        {"has_geoms": part[0] == "geom", "first": part[1], "end": part[1] + 1}
        if part
        else {"has_geoms": False, "first": 0, "end": model.nbody}
        for part in pair
    ]


def are_touching(
    model: mujoco.MjModel, data: mujoco.MjData, pairs: Sequence[Pair]
) -> NDArray[np.bool_]:
    """By the contacts that `data` has."""
    geoms = data.contact.geom
    ids, flags = {"geom": geoms, "body": model.geom_bodyid[geoms]}, []
    for pair in pairs:
        first, second = (ids[part[0]] == part[1] if part else geoms >= 0 for part in pair)
        flags.append((first & second[:, ::-1]).any())
    return np.array(flags)


def ray_groups(model: mujoco.MjModel) -> list[int]:
    """Each geom's bit: that of its group, or six higher if no joint moves it."""
    is_static = model.body_weldid[model.geom_bodyid] == 0
    bits = model.geom_group.clip(0, mujoco.mjNGROUP - 1) + mujoco.mjNGROUP * is_static
    return [1 << int(bit) for bit in bits]
