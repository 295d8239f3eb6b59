"""`gymnasium.wrappers.vector`, with the same names, arguments and values, at a pool's speed.

Each class here is a subclass of Gymnasium's. Any other name is Gymnasium's own: those wrappers
already take a batch at a time, or spend it in the user's function, in OpenCV or in rendering.
"""

from typing import Any

import gymnasium
from gymnasium.wrappers import vector as _gymnasium

from envscale.wrappers._info import DictInfoToList as DictInfoToList
from envscale.wrappers._stateless import ClipAction as ClipAction
from envscale.wrappers._stateless import ClipReward as ClipReward
from envscale.wrappers._stateless import DtypeObservation as DtypeObservation
from envscale.wrappers._stateless import FilterObservation as FilterObservation
from envscale.wrappers._stateless import FlattenObservation as FlattenObservation
from envscale.wrappers._stateless import GrayscaleObservation as GrayscaleObservation
from envscale.wrappers._stateless import RescaleAction as RescaleAction
from envscale.wrappers._stateless import RescaleObservation as RescaleObservation
from envscale.wrappers._stateless import ReshapeObservation as ReshapeObservation

# Before 1.4 these three gave other values, so there the names are Gymnasium's own.
if tuple(map(int, gymnasium.__version__.split(".")[:2])) >= (1, 4):
    from envscale.wrappers._statistics import NormalizeObservation as NormalizeObservation
    from envscale.wrappers._statistics import NormalizeReward as NormalizeReward
    from envscale.wrappers._statistics import RecordEpisodeStatistics as RecordEpisodeStatistics

__all__ = _gymnasium.__all__


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_gymnasium, name)


def __dir__() -> list[str]:
    return list(__all__)
