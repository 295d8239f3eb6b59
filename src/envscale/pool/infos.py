"""The C pool's info rows as `SyncVectorEnv`'s info dict: each key with a `_key` mask beside it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.pool.buffers import Array
from envscale.pool.task import InfoKey

_STEPPED: int = lib.ES_STEPPED
_RESET: int = lib.ES_RESET
_FLOAT32_ACTION: int = lib.ES_FLOAT32_ACTION


class InfoLayout:
    def __init__(self, keys: Sequence[InfoKey], masked: bool) -> None:
        self._masked = masked
        self._columns: list[tuple[InfoKey, str, int | slice, np.dtype[Any] | None]] = []
        self.width = 0
        for key in keys:
            size = math.prod(key.shape)
            columns = slice(self.width, self.width + size) if key.shape else self.width
            cast = None if np.dtype(key.dtype) == np.float64 else np.dtype(key.dtype)
            self._columns.append((key, f"_{key.name}", columns, cast))
            self.width += size

    def current(self, events: NDArray[np.uint8], rows: Array) -> dict[str, Any]:
        """The info of each env's reset where it had one, and else of its step."""
        if not self._columns:
            return {}
        kinds = set(events.tobytes())  # for few envs, far quicker than NumPy's any and all
        if all(kind & (_STEPPED | _RESET) == _STEPPED for kind in kinds):
            everyone = np.empty(len(events), np.bool_)
            everyone.fill(True)
            return self._build(rows, kinds, everyone, None)
        reset = events & _RESET != 0
        stepped = events & (_STEPPED | _RESET) == _STEPPED
        return self._build(
            rows, kinds, stepped if stepped.any() else None, reset if reset.any() else None
        )

    def final(self, events: NDArray[np.uint8], observations: Array, rows: Array) -> dict[str, Any]:
        """`final_obs` and `final_info` of the envs that restarted in the same step."""
        restarted = events & (_STEPPED | _RESET) == _STEPPED | _RESET
        if not restarted.any():
            return {}
        final_obs = np.full(len(events), None, dtype=object)
        for row, observation in zip(
            np.flatnonzero(restarted).tolist(), observations[restarted], strict=True
        ):
            final_obs[row] = observation
        rows = np.where(restarted[:, None], rows, 0.0)
        return {
            "final_obs": final_obs,
            "_final_obs": restarted.copy(),
            "final_info": self._build(rows, set(events[restarted].tobytes()), restarted, None),
            "_final_info": restarted,
        }

    def _build(
        self,
        rows: Array,
        kinds: set[int],
        stepped: NDArray[np.bool_] | None,
        reset: NDArray[np.bool_] | None,
    ) -> dict[str, Any]:
        either = reset if stepped is None else stepped if reset is None else stepped | reset
        narrow = all(kind & _FLOAT32_ACTION for kind in kinds if kind & _STEPPED)
        by_column = rows.T.copy()
        info = {}
        for key, mask_name, columns, cast in self._columns:
            mask = (either if key.on_reset else stepped) if key.on_step else reset
            if self._masked:
                if mask is None:
                    continue
                info[mask_name] = mask.copy()
            values = by_column[columns]
            if key.shape:
                values = values.T.reshape(len(rows), *key.shape).copy()
            if key.follows_action_dtype and narrow:
                values = values.astype(np.float32)
            elif cast is not None:
                values = values.astype(cast)
            info[key.name] = values
        return info
