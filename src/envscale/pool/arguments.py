"""Checks on what users pass to a pool's methods. They change neither the pool nor the argument."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envscale.pool.settings import whole_number

ArraySpace = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
EnvIds = NDArray[np.int32]
Seeds = int | Sequence[int | None] | NDArray[np.integer[Any]] | None


def action_array(space: ArraySpace, actions: Any, rows: int | tuple[int, int]) -> NDArray[Any]:
    """`actions` as an array with a row per env, of a fitting kind. The dtype stays the user's."""
    shape = (*(rows if isinstance(rows, tuple) else (rows,)), *(space.shape or ()))
    try:
        array = np.asarray(actions)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"actions must be an array of shape {shape}: {error}") from error
    check_action_form(space, array, shape)
    return array


def check_action_form(space: ArraySpace, array: Any, shape: tuple[int, ...]) -> None:
    """By shape and dtype alone, which is all that JAX knows while it traces."""
    if array.shape != shape:
        raise ValueError(f"actions must have shape {shape}, a row per env, not {array.shape}")
    kind = array.dtype.kind
    if kind not in "iu":
        wanted = np.dtype(space.dtype).kind
        is_flag = kind == "b" and isinstance(space, spaces.MultiBinary)
        if not is_flag and (kind != wanted or kind not in "fb"):
            numbers = "numbers" if wanted == "f" else "integers"
            raise TypeError(f"actions for {space} must be {numbers}, not {array.dtype}")


def check_action_values(space: ArraySpace, actions: NDArray[Any], env_ids: EnvIds | None) -> None:
    """Refuse choices out of range, NaN and infinity.

    A finite value outside a Box passes: Gaussian policies make them, and Gymnasium takes them.
    """
    if isinstance(space, spaces.Box):
        good, rule = np.isfinite(actions), "is not finite"
    elif isinstance(space, spaces.MultiBinary):
        good, rule = (actions == 0) | (actions == 1), "is not all 0 or 1"
    else:
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        last = space.start + (count - 1)
        good = (actions >= space.start) & (actions <= last)
        rule = f"is outside {space.start} to {last}"
    if not good.all():
        row = int(np.argmin(good.reshape(len(actions), -1).all(axis=1)))
        env_id = row if env_ids is None else env_ids[row]
        raise ValueError(f"the action for env {env_id}, {actions[row]}, {rule}; no env was stepped")


def env_id_array(env_ids: Any, num_envs: int) -> EnvIds:
    """A copy of `env_ids`: distinct, and all of this pool. None means every env."""
    if env_ids is None:
        return np.arange(num_envs, dtype=np.int32)
    ids = np.asarray(env_ids)
    check_id_form(ids)
    for extreme in (int(ids.min()), int(ids.max())):
        if not 0 <= extreme < num_envs:
            raise ValueError(f"there is no env {extreme}: ids run from 0 to {num_envs - 1}")
    ids = ids.astype(np.int32)
    named = np.zeros(num_envs, dtype=np.bool_)
    named[ids] = True
    if np.count_nonzero(named) != len(ids):
        raise ValueError(f"env {np.bincount(ids).argmax()} is named more than once")
    return ids


def check_id_form(ids: Any) -> None:
    if ids.ndim != 1 or len(ids) == 0:
        raise ValueError(f"env ids must be a flat list of one or more, not of shape {ids.shape}")
    if ids.dtype.kind not in "iu":
        raise TypeError(f"env ids must be integers, not {ids.dtype}")


def name_envs(ids: list[int]) -> str:
    shown = ", ".join(map(str, ids[:8])) + (f" and {len(ids) - 8} more" if len(ids) > 8 else "")
    return f"env {shown}" if len(ids) == 1 else f"envs {shown}"


def first_seed(seed: Any, num_envs: int, limit: int | None) -> int:
    return whole_number("seed", seed, 0, None if limit is None else limit - num_envs)


def seed_list(seed: Seeds, num_envs: int, limit: int | None) -> list[int | None]:
    """A seed or None per env: an int seeds env i with seed + i, as in Gymnasium."""
    highest = None if limit is None else limit - 1
    if seed is None:
        return [None] * num_envs
    if isinstance(seed, str) or np.ndim(seed) == 0:  # type: ignore[arg-type]
        first = first_seed(seed, num_envs, limit)
        return list(range(first, first + num_envs))
    seeds = list(seed)  # type: ignore[arg-type]
    if len(seeds) != num_envs:
        raise ValueError(f"a list of seeds needs one per env: {num_envs}, not {len(seeds)}")
    return [None if s is None else whole_number("each seed", s, 0, highest) for s in seeds]


def split_reset_options(
    options: Mapping[str, Any] | None, num_envs: int
) -> tuple[NDArray[np.bool_], dict[str, Any] | None]:
    """Which envs to reset, and the options that are meant for the envs themselves."""
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict, not {type(options).__name__}")
    rest = None if options is None else dict(options)
    if rest is None or "reset_mask" not in rest:
        return np.ones(num_envs, dtype=np.bool_), rest
    mask = np.array(rest.pop("reset_mask"))
    if mask.dtype != np.bool_:
        raise TypeError(f"reset_mask must be an array of bools, not of {mask.dtype}")
    if mask.shape != (num_envs,):
        raise ValueError(f"reset_mask must have shape ({num_envs},), not {mask.shape}")
    if not mask.any():
        raise ValueError("reset_mask picks no env: call reset only when some env has ended")
    return mask, rest
