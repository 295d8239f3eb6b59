"""Where each env stands, so that a call out of order raises instead of hanging."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.pool.process.atomic import Change
from envscale.pool.status import check

EVERY_ENV = slice(None)


class Stage(IntEnum):
    NEW = lib.ES_NEW  # zero, as new shared memory is
    READY = lib.ES_READY
    ENDED = lib.ES_AWAITS_RESET
    PENDING = lib.ES_PENDING


class Stages:
    """The workers write `stages` as they go. Which envs are pending is the caller's to know."""

    def __init__(self, stages: NDArray[np.uint8]) -> None:
        self._stages = stages
        self._pending = np.zeros(len(stages), np.bool_)
        self._all_ready = bytes([Stage.READY]) * len(stages)

    def are_all_ready(self) -> bool:
        return self._stages.tobytes() == self._all_ready and 1 not in self._pending.tobytes()

    def count_pending(self) -> int:
        return self._pending.tobytes().count(1)

    def marking(self, envs: Any, *, pending: bool) -> Change:
        return self._pending.__setitem__, envs, pending

    def refuse(self, call: str, envs: Any, *stages: Stage) -> None:
        """Raise if any of `envs`, an index into all of them, is at one of `stages`."""
        pending, written = self._pending[envs], self._stages[envs]
        if 1 not in pending.tobytes() and not written.tobytes().strip(self._all_ready[:1]):
            return
        current = np.where(pending, Stage.PENDING.value, written)
        for stage in stages:
            if ids := np.arange(len(self._stages))[envs][current == stage.value].tolist():
                check(lib.es_refuse_order(call.encode(), sorted(ids), len(ids), stage))
