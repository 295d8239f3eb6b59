"""Where an env's bytes keep all that a task's programs load and store."""

import enum
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.mujoco import places
from envscale.mujoco.language.compiler.schedule import Address
from envscale.mujoco.language.env import Part

# The bit of each field in mjtState, in the order of mj_getState.
STATE_BITS = {
    name: int(getattr(mujoco.mjtState, f"mjSTATE_{name.removeprefix('qacc_').upper()}"))
    for name in (
        *("time", "qpos", "qvel", "act", "qacc_warmstart", "ctrl"),
        *("qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat"),
    )
}
# What every env's state has.
STATE_PARTS = int(mujoco.mjtState.mjSTATE_FULLPHYSICS) | STATE_BITS["qacc_warmstart"]
TRACKED_COUNT = 2  # es_mujoco_env's


class Space(enum.Enum):
    STATE = enum.auto()
    OUTPUT = enum.auto()  # of the physics
    MODEL = enum.auto()
    MEMORY = enum.auto()
    PARAMETER = enum.auto()
    CARRIED = enum.auto()  # an output, as the last observation had it
    ROW = enum.auto()  # a whole es_mujoco_array


class Place(NamedTuple):
    """Of one value, before the layout is known."""

    space: Space
    name: str
    offset: int  # in the flattened array


class Layout:
    """The memory grows as the hooks are traced. `address` holds once they all are."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.state_parts = STATE_PARTS
        self.slots: dict[Place, int] = {}  # those that the memory has, in order
        self.initial_memory: list[float] = []
        self.requests: list[str] = []  # fields of mjData and mjModel
        self.contacts: list[tuple[Part, Part | None]] = []  # the pairs of the output "touching"

    def keep(self, space: Space, name: str, offsets: Iterable[int], initial: Any = 0.0) -> None:
        """Make room in the memory for those values of an array. `initial` is the whole array."""
        for offset in offsets:
            if (place := Place(space, name, offset)) not in self.slots:
                self.slots[place] = len(self.slots)
                self.initial_memory.append(initial.item(offset) if np.ndim(initial) else initial)

    def keep_model_values(self, name: str, offsets: Iterable[int]) -> None:
        self.keep(Space.MODEL, name, offsets, places.model_field(self.model, name))

    def kept(self, space: Space) -> dict[str, tuple[list[int], list[int]]]:
        """For each array: the offsets of its values in it, and in the memory."""
        found: dict[str, tuple[list[int], list[int]]] = {}
        for place, slot in self.slots.items():
            if place.space is space:
                offsets, slots = found.setdefault(place.name, ([], []))
                offsets.append(place.offset)
                slots.append(slot)
        return found

    def state_offset(self, name: str) -> int:
        """0 for a field that the state lacks."""
        if not self.state_parts & (bit := STATE_BITS[name]):
            return 0
        return int(mujoco.mj_stateSize(self.model, self.state_parts & (bit - 1)))

    def initial_state(self) -> NDArray[np.float64]:
        state = np.empty(mujoco.mj_stateSize(self.model, self.state_parts))
        mujoco.mj_getState(self.model, self.data, state, self.state_parts)
        return state

    def address(self, place: Place) -> Address:
        if place in self.slots:
            return Address(lib.ES_MUJOCO_MEMORY, self.slots[place])
        if place.space is Space.ROW:
            return Address(getattr(lib, f"ES_MUJOCO_{place.name.upper()}"), place.offset)
        if place.space is Space.STATE:
            return Address(lib.ES_MUJOCO_STATE, self.state_offset(place.name) + place.offset)
        if place.name not in self.requests:
            self.requests.append(place.name)
        return Address(lib.ES_MUJOCO_REQUESTED + self.requests.index(place.name), place.offset)

    def __str__(self) -> str:
        """Equal for two layouts in which the same bytes mean the same."""
        arrays = itertools.groupby(self.slots, lambda place: (place.space.name, place.name))
        return repr([self.state_parts, *((*key, [p.offset for p in run]) for key, run in arrays)])
