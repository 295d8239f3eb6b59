"""Where each env stands, so that a call out of order raises instead of hanging."""

from enum import IntEnum

import numpy as np
from gymnasium.error import AlreadyPendingCallError, ResetNeeded
from numpy.typing import NDArray

Selection = NDArray[np.int32] | NDArray[np.bool_] | slice
EVERY_ENV = slice(None)


class Stage(IntEnum):
    READY = 0
    NEW = 1  # never reset
    PENDING = 2  # sent, and not yet received
    ENDED = 3  # waits for the user's reset, because autoreset is disabled


class Ledger:
    def __init__(self, num_envs: int) -> None:
        self._stages = np.full(num_envs, Stage.NEW, dtype=np.uint8)
        self.all_ready = False  # spares a plain step from looking at each env

    def mark(self, envs: Selection, stage: Stage) -> None:
        self.all_ready = False
        self._stages[envs] = stage.value
        self.all_ready = stage is Stage.READY and not np.count_nonzero(self._stages)

    def at(self, stage: Stage) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self._stages == stage.value
        return found

    def refuse(self, call: str, envs: Selection, *stages: Stage) -> None:
        """Raise if any of `envs` is at one of `stages`."""
        if not np.count_nonzero(self._stages[envs]):
            return
        for stage in stages:
            ids = np.arange(len(self._stages))[envs][self.at(stage)[envs]]
            if len(ids):
                raise _out_of_order(call, name_envs(ids.tolist()), stage)


def name_envs(ids: list[int]) -> str:
    shown = ", ".join(map(str, ids[:8])) + (f" and {len(ids) - 8} more" if len(ids) > 8 else "")
    return f"env {shown}" if len(ids) == 1 else f"envs {shown}"


def _out_of_order(call: str, envs: str, stage: Stage) -> Exception:
    if stage is Stage.PENDING:
        return AlreadyPendingCallError(
            f"{call}: the last result of {envs} is still pending; call recv() first", "recv"
        )
    if stage is Stage.NEW:
        return ResetNeeded(f"{call}: {envs} never had a reset; call reset() or async_reset() first")
    return ResetNeeded(
        f"{call}: the episode of {envs} has ended and autoreset is disabled; "
        "call reset(options={'reset_mask': terminated | truncated}) first"
    )
