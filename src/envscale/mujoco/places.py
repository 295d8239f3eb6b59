"""Where the installed MuJoCo keeps a field of mjModel or mjData, found without its headers."""

import functools
import mmap
import operator
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi
from envscale.errors import UnsupportedError

Place = dict[str, Any]  # an es_mujoco_place

_MARKS: dict[str, np.generic] = {
    "ncon": np.int32(0x1A2B3C4D),
    "opt.disableflags": np.int32(0x1A2B3C4D),
    "stat.meaninertia": np.float64(1234.5678),
}
_LARGEST_STRUCT = 1 << 20


def tiny_model() -> tuple[mujoco.MjModel, mujoco.MjData]:
    """A falling ball."""
    body = '<body><freejoint/><geom size="1"/></body>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{body}</worldbody></mujoco>")
    return model, mujoco.MjData(model)


def array(model: mujoco.MjModel, data: mujoco.MjData, name: str) -> NDArray[Any]:
    """A field of either struct, such as "xpos", "body_mass" or "opt.gravity"."""
    return np.asarray(operator.attrgetter(name)(model if _is_in_model(name) else data))


def model_field(model: mujoco.MjModel, name: str) -> NDArray[Any]:
    return np.asarray(operator.attrgetter(name)(model))


def set_model_field(model: mujoco.MjModel, name: str, values: Any) -> None:
    struct, _, member = name.rpartition(".")
    setattr(getattr(model, struct) if struct else model, member, values)


def locate(model: mujoco.MjModel, data: mujoco.MjData, name: str) -> Place:
    """The place holds for every copy of this model, and for its data."""
    in_model = _is_in_model(name)
    if name in _MARKS:
        return {"offset": _offset_of_scalar(name), "in_model": in_model, "is_pointer": False}
    values, struct = array(model, data, name), (model if in_model else data)._address
    if "." in name:
        return {"offset": values.ctypes.data - struct, "in_model": in_model, "is_pointer": False}
    if not values.size:  # any address will do
        return {"offset": 0, "in_model": in_model, "is_pointer": False}
    offset = _find(struct, np.uint64(values.ctypes.data), name)
    return {"offset": offset, "in_model": in_model, "is_pointer": True}


def _is_in_model(name: str) -> bool:
    return not hasattr(mujoco.MjData, name.partition(".")[0])


@functools.cache
def _offset_of_scalar(name: str) -> int:
    """Python gives a scalar's value but not its address, so write a mark and look for it."""
    model, data = tiny_model()
    struct = model if _is_in_model(name) else data
    set_model_field(struct, name, _MARKS[name].item())
    return _find(struct._address, _MARKS[name], name)


def _find(struct: int, word: np.generic, name: str) -> int:
    """A page at a time, since the struct's size is unknown."""
    start = struct
    while start < struct + _LARGEST_STRUCT:
        size = mmap.PAGESIZE - start % mmap.PAGESIZE
        page = np.frombuffer(ffi.buffer(ffi.cast("char *", start), size), word.dtype)
        if (found := np.flatnonzero(page == word)).size:
            return start - struct + int(found[0]) * word.itemsize
        start += size
    raise UnsupportedError(
        f"MuJoCo {mujoco.__version__} keeps {name} where envscale cannot find it"
    )
