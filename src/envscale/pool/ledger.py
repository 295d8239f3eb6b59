"""Where each env stands, so that a call out of order raises instead of hanging."""

from enum import IntEnum
from typing import Any

import numpy as np
from gymnasium.error import AlreadyPendingCallError, ResetNeeded
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.pool.arguments import env_id_array

Selection = NDArray[np.int32] | NDArray[np.bool_] | slice
EVERY_ENV = slice(None)
_INT32 = np.dtype(np.int32)


class Stage(IntEnum):
    READY = lib.ES_STAGE_READY
    NEW = lib.ES_STAGE_NEW  # never reset
    PENDING = lib.ES_STAGE_PENDING  # sent, and not yet received
    ENDED = lib.ES_STAGE_ENDED  # waits for the user's reset, because autoreset is disabled


class Ledger:
    def __init__(self, num_envs: int) -> None:
        self._stages = np.full(num_envs, Stage.NEW, dtype=np.uint8)
        self._c_stages = ffi.from_buffer("uint8_t[]", self._stages)
        # Its `ready` and `pending` spare a call from looking at each env.
        self.counts = ffi.new("es_ledger *", {"stages": self._c_stages, "num_envs": num_envs})

    def mark(self, envs: NDArray[np.int32] | NDArray[np.bool_], stage: Stage) -> None:
        ids = envs if envs.dtype == _INT32 else np.flatnonzero(envs).astype(np.int32)
        lib.es_ledger_mark(self.counts, ffi.from_buffer("int32_t[]", ids), len(ids), stage)

    def ids_to_send(self, env_ids: Any) -> NDArray[np.int32]:
        """A checked copy of `env_ids`, which must all be ready."""
        # The ids from recv come back in this form, and need only the one quick check.
        if type(env_ids) is np.ndarray and env_ids.dtype == _INT32 and env_ids.ndim == 1:
            ids = env_ids.copy()
            c_ids = ffi.from_buffer("int32_t[]", ids)
            if 0 < len(ids) <= len(self._stages) and lib.es_ledger_can_send(
                self.counts, c_ids, len(ids)
            ):
                return ids
        ids = env_id_array(env_ids, len(self._stages))
        self.refuse("send", ids, Stage.PENDING, Stage.NEW, Stage.ENDED)
        return ids

    def at(self, stage: Stage) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self._stages == stage.value
        return found

    def refuse(self, call: str, envs: Selection, *stages: Stage) -> None:
        """Raise if any of `envs` is at one of `stages`."""
        if (self._stages[envs] == Stage.READY.value).all():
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
