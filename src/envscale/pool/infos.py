"""The C pool's info rows as `SyncVectorEnv`'s info dict: each key with a `_key` mask beside it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.pool.buffers import Array, Details
from envscale.pool.task import InfoKey

# Tables from an env's event bits to a mask's value.
_KINDS = np.arange(256) & (lib.ES_STEPPED | lib.ES_RESET)
_ONLY_STEPPED = np.equal(_KINDS, lib.ES_STEPPED)
_WAS_RESET = _KINDS & lib.ES_RESET != 0
_RESTARTED = np.equal(_KINDS, lib.ES_STEPPED | lib.ES_RESET)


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

    def build(self, details: Details, happened: Any) -> dict[str, Any]:
        """`happened` is the `es_event_summary` of the batch."""
        info = self._current(details, happened) if self._columns else {}
        if happened.restarted:
            info |= self._final(details, happened)
        return info

    def _current(self, details: Details, happened: Any) -> dict[str, Any]:
        """The info of each env's reset where it had one, and else of its step."""
        stepped = reset = None
        if self._masked and happened.only_stepped:
            stepped = _ONLY_STEPPED.take(details.events)
        if self._masked and happened.reset:
            reset = _WAS_RESET.take(details.events)
        return self._by_key(details.infos, happened, stepped, reset)

    def _final(self, details: Details, happened: Any) -> dict[str, Any]:
        """`final_obs` and `final_info` of the envs that restarted in the same step."""
        restarted = _RESTARTED.take(details.events)
        final_obs = np.full(len(restarted), None, dtype=object)
        for row, observation in zip(
            np.flatnonzero(restarted).tolist(), details.final_observations[restarted], strict=True
        ):
            final_obs[row] = observation
        rows = np.where(restarted[:, None], details.final_infos, 0.0)
        return {
            "final_obs": final_obs,
            "_final_obs": restarted.copy(),
            "final_info": self._by_key(rows, happened, restarted, None),
            "_final_info": restarted,
        }

    def _by_key(
        self,
        rows: Array,
        happened: Any,
        stepped: NDArray[np.bool_] | None,
        reset: NDArray[np.bool_] | None,
    ) -> dict[str, Any]:
        either = reset if stepped is None else stepped if reset is None else stepped | reset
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
            if key.follows_action_dtype and not happened.stepped_in_float64:
                values = values.astype(np.float32)
            elif cast is not None:
                values = values.astype(cast)
            info[key.name] = values
        return info
