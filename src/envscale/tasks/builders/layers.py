"""Gymnasium's own wrappers, each read into what the C chains need of it."""

import numbers
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.wrappers.utils import RunningMeanStd
from numpy.typing import NDArray

from envscale._native import lib
from envscale.errors import UnsupportedError
from envscale.tasks.builders.functions import Function
from envscale.tasks.unmodified import is_gymnasiums_function, require_unmodified

Chain = Literal["action", "outcome", "observation"]

MOMENTS = np.dtype(  # es_running_moments
    [("count", "f8"), ("discounted_return", "f8"), ("updates", "?"), ("is_float32", "?")],
    align=True,
)


@dataclass(frozen=True)
class Layer:
    """One wrapper of one env."""

    name: str
    chain: Chain
    kind: int | None  # an es_wrapper_kind, or None for the user's function
    settings: Mapping[str, Any] = field(default_factory=dict)  # the same in every env
    state: bytes = b""  # as the builder left it
    function: Function | None = None  # what the Python wrapper calls


def read_layer(wrapper: Any, time_limit: int | None) -> Layer:
    """`time_limit` is the least of those inside the wrapper."""
    cls = type(wrapper)
    readers = _READERS | _monitor_reader()
    if cls not in readers:
        parent = next((base for base in cls.__mro__ if base in readers), None)
        is_users = parent is not None and not cls.__module__.startswith("gymnasium.")
        kinship = f", a subclass of {parent.__name__}," if parent and is_users else ""
        raise UnsupportedError(
            f"the wrapper {cls.__name__}{kinship} does not run in C: leave it out, or do its work "
            "in a Transform* wrapper or a vector wrapper"
        )
    require_unmodified(wrapper, cls)
    chain, read = readers[cls]
    function = getattr(wrapper, "func", None)
    if read is None:
        return Layer(cls.__name__, chain, None, function=function)
    if function is not None and not is_gymnasiums_function(function, cls.__name__, "rescale_box"):
        raise UnsupportedError(f"{cls.__name__}.func has been replaced")
    if chain == "observation" and not isinstance(wrapper.env.observation_space, spaces.Box):
        raise UnsupportedError(f"{cls.__name__} runs in C only on a Box observation")
    try:
        kind, settings, state = read(wrapper)
    except UnsupportedError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UnsupportedError(
            f"this {cls.__name__} of Gymnasium {gymnasium.__version__} cannot be read: {error}"
        ) from error
    if kind == lib.ES_WRAP_RECORD_EPISODE:
        settings["time_limit"] = time_limit or 0
    return Layer(cls.__name__, chain, kind, settings, state, function)


def pack_moments(moments: Any, updates: bool, discounted_return: float = 0.0) -> bytes:
    """A `RunningMeanStd`, as a normalising wrapper's state."""
    mean, variance = np.asarray(moments.mean), np.asarray(moments.var)
    if mean.dtype != variance.dtype or mean.dtype not in (np.float32, np.float64):
        raise TypeError("the mean and the variance must both be float32, or both float64")
    head = np.zeros((), MOMENTS)
    head[()] = (moments.count, discounted_return, updates, mean.dtype == np.float32)
    return head.tobytes() + np.array([mean, variance], np.float64).tobytes()


def unpack_moments(
    state: NDArray[np.uint8], shape: tuple[int, ...]
) -> tuple[RunningMeanStd, bool, float]:
    """The arguments of `pack_moments`."""
    head = state[: MOMENTS.itemsize].view(MOMENTS)[0]
    moments = RunningMeanStd()  # type: ignore[no-untyped-call]
    values = state[MOMENTS.itemsize :].view(np.float64).reshape(2, *shape)
    moments.mean, moments.var = values.astype(np.float32 if head["is_float32"] else np.float64)
    moments.count = float(head["count"])
    return moments, bool(head["updates"]), float(head["discounted_return"])


_Reading = tuple[int, dict[str, Any], bytes]  # the kind, the settings and the state


def _enclosed(wrapper: Any, *names: str) -> dict[str, Any]:
    cells = dict(zip(wrapper.func.__code__.co_freevars, wrapper.func.__closure__, strict=True))
    return {name: cells[name].cell_contents for name in names}


def _number(value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{value!r} is not a number")
    return float(value)


def _clipped_zeros(wrapper: Any, zero: Any) -> dict[str, Any]:
    """At a bound of 0, their signs depend on NumPy's release, the CPU and the other bound."""
    return {
        "at_zero": np.asarray(wrapper.func(zero)),
        "at_negative_zero": np.asarray(wrapper.func(-zero)),
    }


def _clip_action(wrapper: Any) -> _Reading:
    inner = wrapper.env.action_space
    bounds = {"low": inner.low, "high": inner.high}
    return lib.ES_WRAP_CLIP_ACTION, bounds | _clipped_zeros(wrapper, np.zeros_like(inner.low)), b""


def _rescale_action(wrapper: Any) -> _Reading:
    return lib.ES_WRAP_RESCALE_ACTION, _enclosed(wrapper, "gradient", "intercept"), b""


def _record_episode(wrapper: Any) -> _Reading:
    totals = np.array([wrapper.episode_returns, wrapper.episode_lengths], np.float64)
    return lib.ES_WRAP_RECORD_EPISODE, {"key": wrapper._stats_key}, totals.tobytes()


def _monitor(wrapper: Any) -> _Reading:
    if wrapper.results_writer or wrapper.reset_keywords or wrapper.info_keywords:
        raise UnsupportedError(
            "Monitor runs in C only without a file and keywords: give those to VecMonitor"
        )
    totals = np.array([sum(wrapper.rewards), len(wrapper.rewards)], np.float64)
    return lib.ES_WRAP_RECORD_EPISODE, {"key": "episode", "is_monitor": True}, totals.tobytes()


def _monitor_reader() -> dict[type, Any]:
    """Stable-Baselines3 puts its Monitor around every env. Only its users have imported it."""
    module = sys.modules.get("stable_baselines3.common.monitor")
    return {module.Monitor: ("outcome", _monitor)} if module else {}


def _clip_reward(wrapper: Any) -> _Reading:
    low, high = _enclosed(wrapper, "min_reward", "max_reward").values()
    bounds = {
        "low": np.array(-np.inf if low is None else _number(low)),
        "high": np.array(np.inf if high is None else _number(high)),
    }
    return lib.ES_WRAP_CLIP_REWARD, bounds | _clipped_zeros(wrapper, 0.0), b""


def _normalize_reward(wrapper: Any) -> _Reading:
    settings = {"gamma": _number(wrapper.gamma), "epsilon": _number(wrapper.epsilon)}
    discounted = np.asarray(wrapper.discounted_reward).item()
    state = pack_moments(wrapper.return_rms, wrapper.update_running_mean, discounted)
    return lib.ES_WRAP_NORMALIZE_REWARD, settings, state


def _cast(wrapper: Any) -> _Reading:
    space = wrapper.observation_space
    return lib.ES_WRAP_CAST, {"dtype": space.dtype, "shape": space.shape}, b""


def _reshape(wrapper: Any) -> _Reading:
    return lib.ES_WRAP_CAST, {"shape": wrapper.observation_space.shape}, b""


def _rescale_observation(wrapper: Any) -> _Reading:
    return lib.ES_WRAP_RESCALE_OBSERVATION, _enclosed(wrapper, "gradient", "intercept"), b""


def _normalize_observation(wrapper: Any) -> _Reading:
    settings = {"epsilon": _number(wrapper.epsilon), "shape": np.shape(wrapper.obs_rms.mean)}
    state = pack_moments(wrapper.obs_rms, wrapper.update_running_mean)
    return lib.ES_WRAP_NORMALIZE_OBSERVATION, settings, state


def _stack_frames(wrapper: Any) -> _Reading:
    inner = wrapper.env.observation_space
    repeats = wrapper.padding_type == "reset"
    settings = {
        "frames": int(wrapper.stack_size),
        "dtype": inner.dtype,
        "shape": inner.shape,
        "padding": None if repeats else np.array(wrapper.padding_value, inner.dtype),
    }
    return lib.ES_WRAP_STACK_FRAMES, settings, np.array(wrapper.obs_queue, inner.dtype).tobytes()


_READERS: dict[type, tuple[Chain, Callable[[Any], _Reading] | None]] = {
    wrappers.ClipAction: ("action", _clip_action),
    wrappers.RescaleAction: ("action", _rescale_action),
    wrappers.TransformAction: ("action", None),
    wrappers.RecordEpisodeStatistics: ("outcome", _record_episode),
    wrappers.ClipReward: ("outcome", _clip_reward),
    wrappers.NormalizeReward: ("outcome", _normalize_reward),
    wrappers.TransformReward: ("outcome", None),
    wrappers.FlattenObservation: ("observation", _cast),
    wrappers.DtypeObservation: ("observation", _cast),
    wrappers.ReshapeObservation: ("observation", _reshape),
    wrappers.RescaleObservation: ("observation", _rescale_observation),
    wrappers.NormalizeObservation: ("observation", _normalize_observation),
    wrappers.FrameStackObservation: ("observation", _stack_frames),
    wrappers.TransformObservation: ("observation", None),
}
