"""Where the installed MuJoCo keeps a field of mjModel or mjData, read from the wheel's headers."""

import functools
import math
import operator
import re
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi
from envscale.errors import UnsupportedError

Place = dict[str, Any]  # an es_mujoco_place

_COMMENT = re.compile(r"//.*")
_MEMBER = re.compile(
    r"(?:struct \{(?P<members>[^}]*)\}|(?P<type>\w+))"
    r"(?P<stars>\s*\*+\s*|\s+)(?P<name>\w+)(?:\[(?P<length>[^]]+)\])?;"
)


def pointer_to(values: NDArray[Any]) -> Any:
    """A `void *` that does not keep the array alive."""
    return ffi.cast("void *", values.ctypes.data)


def array(model: mujoco.MjModel, data: mujoco.MjData, name: str) -> NDArray[Any]:
    """A field of either struct, such as "xpos", "body_mass" or "opt.gravity"."""
    return np.asarray(operator.attrgetter(name)(model if _is_in_model(name) else data))


def model_field(model: mujoco.MjModel, name: str) -> NDArray[Any]:
    return np.asarray(operator.attrgetter(name)(model))


def locate(model: mujoco.MjModel, data: mujoco.MjData, name: str) -> Place:
    """The place holds for every copy of this model, and for its data."""
    in_model = _is_in_model(name)
    offset = 0
    try:
        member = _c_type("mjModel" if in_model else "mjData")
        for part in name.split("."):
            offset += member.base.fields[part][1]  # type: ignore[index]
            member = member.base[part]
    except (OSError, LookupError, ValueError, ffi.error) as error:
        raise _unreadable(name) from error
    values = array(model, data, name)
    is_pointer = member.shape == () and values.ndim > 0 and "." not in name

    # The bindings know the truth, so a header that was misread cannot pass.
    address = (model if in_model else data)._address + offset
    if values.ndim == 0:
        found = ffi.buffer(ffi.cast("char *", address), member.itemsize)
        is_right = found[:] == values.astype(member).tobytes()
    elif is_pointer:
        is_right = not values.size or ffi.cast("uintptr_t *", address)[0] == values.ctypes.data
    else:
        is_right = address == values.ctypes.data
    if not is_right:
        raise _unreadable(name)
    return {"offset": offset, "in_model": in_model, "is_pointer": is_pointer}


def offset_of(struct: str, member: str) -> int:
    """In one of MuJoCo's other structs."""
    return int(_c_type(struct).fields[member][1])  # type: ignore[index]


def size_of(struct: str) -> int:
    return _c_type(struct).itemsize


def _is_in_model(name: str) -> bool:
    return not hasattr(mujoco.MjData, name.partition(".")[0])


def _unreadable(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"the headers of MuJoCo {mujoco.__version__} do not say where {name} is"
    )


@functools.cache
def _headers() -> str:
    folder = Path(mujoco.HEADERS_DIR)
    paths = [*folder.glob("mjt*.h"), folder / "mjmodel.h", folder / "mjdata.h"]
    return _COMMENT.sub("", "".join(path.read_text("utf-8") for path in paths))


@functools.cache
def _c_type(name: str) -> np.dtype[Any]:
    if not name.startswith("mj"):
        kind = {"float": "f", "double": "f"}.get(name, "i")
        return np.dtype(f"{kind}{ffi.sizeof(name)}")
    if struct := re.search(rf"struct {name}_ \{{(.*?)\n\}}", _headers(), re.DOTALL):
        return _struct_type(struct[1])
    return _c_type(re.findall(rf"typedef (.*) {name};", _headers())[0])


def _struct_type(declarations: str) -> np.dtype[Any]:
    members = []
    for member in _MEMBER.finditer(declarations):
        if member["members"]:
            element = _struct_type(member["members"])
        else:
            element = _c_type("uintptr_t" if "*" in member["stars"] else member["type"])
        shape = (_length(member["length"]),) if member["length"] else ()
        members.append((member["name"], element, shape))
    return np.dtype(members, align=True)


def _length(product: str) -> int:
    """Of an array, such as `mjNISLAND*mjNSOLVER`."""
    counts = dict(re.findall(r"#define (\w+) +(\d+)", _headers()))
    counts |= mujoco.mjtWarning.__members__ | mujoco.mjtTimer.__members__
    factors = map(str.strip, product.split("*"))
    return math.prod(int(counts.get(factor, factor)) for factor in factors)
