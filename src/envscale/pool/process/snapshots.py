"""An env's state: a pickle of the whole env, mended wherever a plain one would be wrong.

Stored states name `_as_view`, `_blank` and `_fill`: those keep their names and their place.
"""

import pickle
import zlib
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import EzPickle
from numpy.typing import NDArray

from envscale.pool.moved_names import load_stored
from envscale.pool.process.agents import AgentAxis
from envscale.pool.process.description import innermost, steppable
from envscale.pool.process.pickling import InboundPickler

VERSION = 1


def save(env: Any, observation: list[NDArray[Any]]) -> bytes:
    inner = env.env if isinstance(env, AgentAxis) else env
    if isinstance(inner, gymnasium.Env):
        inner.unwrapped.np_random  # noqa: B018 (made now, not from fresh entropy after a restore)
    pickler = _StatePickler()
    try:
        pickled = pickler.dumps((inner, observation))
        pickler.refuse_views_of_physics()
        pickle.loads(pickled)  # better to fail now than when the state is needed
    except _UnsavableError as error:
        raise TypeError(f"the state of {_name(env)} cannot be saved: {error}") from None
    except Exception as error:
        raise TypeError(
            f"the state of {_name(env)} cannot be saved ({error}): give the env a __getstate__ "
            "and a __setstate__ that save and rebuild what pickle cannot"
        ) from error
    return zlib.compress(pickled, 1)


def load(state: bytes, replaced: Any) -> tuple[Any, list[NDArray[Any]]]:
    """The arguments of `save`."""
    try:
        inner, observation = load_stored(zlib.decompress(state))
    except Exception as error:
        raise ValueError(
            f"the state does not load ({error!r}): it is damaged, or the code of "
            f"{_name(replaced)} has changed since it was saved"
        ) from error
    if "render_mode" in vars(innermost(replaced)):
        innermost(inner).render_mode = innermost(replaced).render_mode
    space, stored = replaced.observation_space, inner.observation_space
    if isinstance(stored, gymnasium.spaces.Dict) and list(stored) != list(space):
        # In release 0.1, Shimmy's ids had their keys in dm_control's order.
        observation = [observation[list(stored).index(key)] for key in space]
        innermost(inner).observation_space = space
    return steppable(inner), observation


def build(state: bytes, /, **arguments: Any) -> Any:
    """A builder of the saved env, which has had its arguments already."""
    return load_stored(zlib.decompress(state))[0]


class _UnsavableError(Exception):
    pass


class _StatePickler(InboundPickler):
    def __init__(self) -> None:
        super().__init__()
        self._physics: list[Any] = []
        self._borrowed: list[NDArray[Any]] = []

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is np.ndarray:
            return self._reduce_array(obj)
        if kind.__name__ == "ALEInterface":
            raise _UnsavableError(
                "ale-py's saved states leave out the screen and the last sticky action; "
                'engine="native" saves Atari games exactly'
            )
        if kind.__name__ in ("MjData", "MjModel"):
            self._physics.append(obj)
        elif kind.__name__ == "MujocoRenderer":
            return _by_attributes(obj, vars(obj) | {"viewer": None, "_viewers": {}})
        elif isinstance(obj, gymnasium.Env) and kind.__module__.startswith("gymnasium.envs."):
            # These make their windows and sprites again whenever they find None.
            kept = {key: None if _is_pygame(value) else value for key, value in vars(obj).items()}
            return _by_attributes(obj, kept)
        elif getattr(kind, "__getstate__", None) is EzPickle.__getstate__:
            return _by_attributes(obj, vars(obj))  # EzPickle keeps only the arguments
        return super().reducer_override(obj)

    def refuse_views_of_physics(self) -> None:
        for owner in self._physics if self._borrowed else ():
            for name in dir(owner):
                field = getattr(owner, name)
                if isinstance(field, np.ndarray) and any(
                    np.may_share_memory(field, view) for view in self._borrowed
                ):
                    raise _UnsavableError(
                        f"it keeps a view of {type(owner).__name__}.{name}, which would stop "
                        "following the simulation; keep a copy, or read the field when needed"
                    )

    def _reduce_array(self, array: NDArray[Any]) -> Any:
        """Keep a view tied to its array: pickle would make it a copy."""
        whole = array
        while type(whole.base) is np.ndarray:
            whole = whole.base
        if type(whole.base).__name__ == "PyCapsule":
            self._borrowed.append(array)
        if whole is array or array.dtype.hasobject or not (whole.flags.forc and array.size):
            return NotImplemented
        offset = array.ctypes.data - whole.ctypes.data
        return _as_view, (whole, array.shape, array.dtype, offset, array.strides)


def _by_attributes(obj: Any, attributes: dict[str, Any]) -> tuple[Any, ...]:
    return _blank, (type(obj),), attributes, None, None, _fill


def _blank(kind: type[Any]) -> Any:
    return object.__new__(kind)


def _fill(obj: Any, attributes: dict[str, Any]) -> None:
    vars(obj).update(attributes)


def _as_view(
    whole: NDArray[Any], shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...]
) -> NDArray[Any]:
    return np.ndarray(shape, dtype, whole.ravel(order="K"), offset, strides)


def _is_pygame(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_pygame, value))
    return type(value).__module__.startswith("pygame")


def _name(env: Any) -> str:
    return type(innermost(env)).__name__
