"""The C pool's info arrays as `SyncVectorEnv`'s info dict: each key with its `_key` mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.pool.fields import Field
from envscale.pool.task import Info


@dataclass(frozen=True)
class _Plan:
    """The keys of a dict, each with the places of its arrays."""

    plain: list[tuple[str, int]]
    special: list[tuple[Field, int, int]]  # nested or flagged: the values, then the mask


def floats_of_step(info: Info, restarted: NDArray[np.bool_]) -> dict[str, NDArray[Any]]:
    """Each number that envs gave for a step, such as a reward's terms.

    Those that `restarted` within it have their reset's info in its place, and it in `final_info`.
    """
    parts: dict[str, list[NDArray[Any]]] = {}
    for source, rows in ((info, ~restarted), (info.get("final_info", {}), restarted)):
        for name, values in source.items():
            if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind == "f":
                parts.setdefault(name, []).append(values[rows & source.get(f"_{name}", True)])
    return {name: np.concatenate(each) for name, each in parts.items()}


class InfoLayout:
    def __init__(self, fields: Sequence[Field], masked: bool) -> None:
        self._fields, self._masked = fields, masked
        self._plans: dict[tuple[int, bool], _Plan] = {}

    def build(
        self, arrays: list[NDArray[Any]], rows: Any, summary: int, final: bool = False
    ) -> dict[str, Any]:
        """`summary` is the batch's. A key is there if some env of `rows` reports it."""
        plan = self._plans.get((summary, final))
        if plan is None:
            plan = self._plans[summary, final] = self._plan(summary, final)
        info: dict[str, Any] = {name: arrays[place][rows] for name, place in plan.plain}
        for field, values, masks in plan.special:
            if (mask := arrays[masks][rows]).any():
                _put_masked(info, field.path, arrays[values][rows], mask)
        return info

    def _plan(self, summary: int, final: bool) -> _Plan:
        happened = lib.ES_ON_STEP if final or summary & lib.ES_SOME_ONLY_STEPPED else 0
        happened |= lib.ES_ON_RESET if not final and summary & lib.ES_SOME_RESET else 0
        count, plan = len(self._fields), _Plan([], [])
        for place, field in enumerate(self._fields, 2 * count * final):
            if field.in_float64 not in (None, bool(summary & lib.ES_SOME_IN_FLOAT64)):
                continue
            is_flagged, name = field.when & lib.ES_IF_FLAGGED, field.path[0]
            if is_flagged or len(field.path) > 1:
                if not is_flagged or summary & lib.ES_SOME_FLAGGED:
                    plan.special.append((field, place, place + count))
            elif not self._masked:
                plan.plain.append((name, place))
            elif field.when & happened:
                plan.plain.extend([(name, place), (f"_{name}", place + count)])
        return plan


def _put_masked(info: Info, path: Sequence[str], values: Any, mask: Any) -> None:
    """A group's mask is true wherever one of its keys' is."""
    *groups, name = path
    for group in groups:
        info[f"_{group}"] = mask | info.get(f"_{group}", False)
        info = info.setdefault(group, {})
    info[name], info[f"_{name}"] = values, mask


def stack(infos: list[dict[str, Any]]) -> dict[str, Any]:
    """The infos of several steps as one, with a key wherever some step has it."""
    stacked: dict[str, Any] = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        present = {step: info[key] for step, info in enumerate(infos) if key in info}
        if all(isinstance(value, dict) for value in present.values()):
            stacked[key] = stack([info.get(key, {}) for info in infos])
            continue
        shapes = {np.shape(value) for value in present.values()}
        if len(shapes) > 1:  # no one array holds them
            rows = np.full(len(infos), None)
        else:
            dtype = np.result_type(*{value.dtype for value in present.values()})
            rows = np.zeros((len(infos), *shapes.pop()), dtype)
            if dtype.hasobject:
                rows[...] = None
        for step, value in present.items():
            rows[step] = value
        stacked[key] = rows
    return stacked
