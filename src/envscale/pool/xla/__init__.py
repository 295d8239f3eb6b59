"""A C pool's `send`, `recv` and `step` as operations of JAX.

On the CPU, XLA calls the C pool itself. On another device, a callback makes the same call on
copies in host memory.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

from envscale._native import ffi, lib
from envscale.pool.base import Step
from envscale.pool.fields import Field, c_type, nest

try:
    import jax
    import jax.numpy as jnp
    from jax.experimental import io_callback
except ModuleNotFoundError:
    raise ModuleNotFoundError("xla() needs JAX: pip install jax", name="jax") from None

from envscale.pool.xla.handler import target

__all__ = ["Calls", "jnp"]

_HANDLE = jax.ShapeDtypeStruct((8,), np.uint8)
_Place = tuple[int, int]  # an es_xla_column, and the field in it


class Calls:
    """Each call takes a handle and returns it, which keeps the calls in order.

    JAX needs results of one structure, so the info has every key at every step.
    """

    def __init__(self, pool: Any, *, counts_steps: bool = False) -> None:
        """`pool` is a NativePool. `counts_steps` adds `episode_step` to the info."""
        self.handle = np.frombuffer(np.uint64(pool._id).tobytes(), np.uint8)
        self._pool = pool  # which lives as long as these calls
        pool._catch_up = _wait_for_jax
        self._task, self._table = pool._task, pool._table
        self._num_envs, self._batch_size = pool.num_envs, pool.batch_size
        self._same_step = pool._same_step
        self._counts_steps = counts_steps

    def send(self, handle: Any, action: Any, env_id: Any = None) -> Any:
        ids = jnp.arange(self._num_envs, dtype=np.int32) if env_id is None else _ids(env_id)
        return self._call(lib.ES_XLA_SEND, 0, handle, self._actions(action, len(ids)), ids)[0]

    def recv(self, handle: Any) -> tuple[Any, Step]:
        return self._results(lib.ES_XLA_RECV, self._batch_size, handle)

    def step(self, handle: Any, action: Any, env_id: Any = None) -> tuple[Any, Step]:
        """`send`, then `recv`. Unless the pool is async, the results are in `env_id`'s order."""
        if self._batch_size < self._num_envs:
            return self.recv(self.send(handle, action, env_id))
        if env_id is None:
            actions = self._actions(action, self._num_envs)
            return self._results(lib.ES_XLA_STEP, self._num_envs, handle, actions)
        ids = _ids(env_id)
        handle, result = self._results(lib.ES_XLA_RECV, len(ids), self.send(handle, action, ids))
        rows = jnp.argsort(jnp.argsort(ids))
        return handle, jax.tree.map(lambda array: array[rows], result)

    def _actions(self, action: Any, rows: int) -> Any:
        space = self._task.action_space
        values, shape = jnp.asarray(action), (rows, *(space.shape or ()))
        if values.shape != shape:
            raise ValueError(f"actions must have shape {shape}, a row per env, not {values.shape}")
        is_integer = jnp.issubdtype(values.dtype, jnp.integer)
        if isinstance(space, spaces.Box):
            if not (is_integer or jnp.issubdtype(values.dtype, jnp.floating)):
                raise TypeError(f"actions for {space} must be numbers, not {values.dtype}")
            values = self._task.adapt_controls(jax.lax.stop_gradient(values))
            return values if values.dtype == np.float32 else values.astype(float)
        if not (is_integer or (values.dtype == bool and isinstance(space, spaces.MultiBinary))):
            raise TypeError(f"actions for {space} must be integers, not {values.dtype}")
        return values if values.dtype == np.int32 else values.astype(int)

    def _results(self, operation: int, rows: int, *arguments: Any) -> tuple[Any, Step]:
        handle, arrays = self._call(operation, rows, *arguments)

        def single(column: int) -> Any:
            return arrays[column, 0]

        def observations(column: int) -> Any:
            fields = self._table.observations
            return nest(fields, [arrays[column, index] for index in range(len(fields))])

        info = self._info(arrays, lib.ES_XLA_INFOS, lib.ES_XLA_INFO_MASKS)
        info["env_id"] = single(lib.ES_XLA_ENV_IDS)
        if self._counts_steps:
            info["episode_step"] = single(lib.ES_XLA_ELAPSED_STEPS)
        if self._same_step:
            info["final_obs"] = observations(lib.ES_XLA_FINAL_OBSERVATIONS)
            info["final_info"] = self._info(
                arrays, lib.ES_XLA_FINAL_INFOS, lib.ES_XLA_FINAL_INFO_MASKS
            )
            info["_final_obs"] = info["_final_info"] = single(lib.ES_XLA_RESTARTED)
        terminated, truncated = single(lib.ES_XLA_TERMINATED), single(lib.ES_XLA_TRUNCATED)
        observed, rewards = observations(lib.ES_XLA_OBSERVATIONS), single(lib.ES_XLA_REWARDS)
        return handle, (observed, rewards, terminated, truncated, info)

    def _info(self, arrays: dict[_Place, Any], values: int, masks: int) -> dict[str, Any]:
        info: dict[str, Any] = {}
        for index, field in enumerate(self._table.infos):
            if (values, index) not in arrays:
                continue
            level, mask = info, arrays.get((masks, index))
            *groups, name = field.path
            for group in groups:
                level[f"_{group}"] = mask | level.get(f"_{group}", False)
                level = level.setdefault(group, {})
            level[name] = arrays[values, index]
            if mask is not None:
                level[f"_{name}"] = mask
        return info

    @functools.cached_property
    def _columns(self) -> dict[_Place, Field]:
        def plain(dtype: DTypeLike) -> Field:
            return Field((), np.dtype(dtype))

        columns = {
            (lib.ES_XLA_REWARDS, 0): plain(self._task.reward_dtype),
            (lib.ES_XLA_TERMINATED, 0): plain(bool),
            (lib.ES_XLA_TRUNCATED, 0): plain(bool),
            (lib.ES_XLA_ENV_IDS, 0): plain(np.int32),
        }
        if self._counts_steps:
            columns[lib.ES_XLA_ELAPSED_STEPS, 0] = plain(np.int32)
        groups = [(lib.ES_XLA_OBSERVATIONS, lib.ES_XLA_INFOS, lib.ES_XLA_INFO_MASKS)]
        if self._same_step:
            columns[lib.ES_XLA_RESTARTED, 0] = plain(bool)
            groups += [
                (lib.ES_XLA_FINAL_OBSERVATIONS, lib.ES_XLA_FINAL_INFOS, lib.ES_XLA_FINAL_INFO_MASKS)
            ]
        for observations, infos, masks in groups:
            columns |= {
                (observations, i): field for i, field in enumerate(self._table.observations)
            }
            for index, field in enumerate(self._table.infos):
                if field.in_float64 is False:  # the second form of the one before
                    continue
                columns[infos, index] = field
                if self._task.masks_info or len(field.path) > 1 or field.when & lib.ES_IF_FLAGGED:
                    columns[masks, index] = plain(bool)
        return columns

    def _call(
        self, operation: int, rows: int, handle: Any, *inputs: Any
    ) -> tuple[Any, dict[_Place, Any]]:
        handle = jnp.asarray(handle)
        if (handle.shape, handle.dtype) != (_HANDLE.shape, _HANDLE.dtype):
            raise TypeError("the first argument must be the handle that xla() or a call returned")
        columns = self._columns if rows else {}
        plan, types = [operation, c_type(inputs[0].dtype) if inputs else 0, rows], [_HANDLE]
        for place, field in columns.items():
            dtype = jax.dtypes.canonicalize_dtype(field.dtype)
            plan += [*place, c_type(dtype)]
            types.append(jax.ShapeDtypeStruct((rows, *field.shape), dtype))
        if jax.default_backend() == "cpu":
            call = jax.ffi.ffi_call(target(), types, has_side_effect=True)
            handle, *arrays = call(handle, *inputs, plan=np.array(plan, np.int32))
        else:
            call = functools.partial(_call_on_host, np.array(plan, np.int32), types)
            handle, *arrays = io_callback(call, types, handle, *inputs)
        return handle, dict(zip(columns, arrays, strict=True))


def _wait_for_jax() -> None:
    """A failure belongs to whoever awaits its results. Here, JAX would raise it for ever."""
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        jax.effects_barrier()


def _ids(env_id: Any) -> Any:
    ids = jnp.asarray(env_id)
    if ids.ndim != 1 or len(ids) == 0:
        raise ValueError(f"env ids must be a flat list of one or more, not of shape {ids.shape}")
    if not jnp.issubdtype(ids.dtype, jnp.integer):
        raise TypeError(f"env ids must be integers, not {ids.dtype}")
    if ids.dtype.itemsize == 8:  # so that one out of range stays so
        ids = jnp.minimum(ids, 2**31 - 1) if ids.dtype == np.uint64 else ids.clip(-1, 2**31 - 1)
    return ids.astype(np.int32)


def _call_on_host(plan: Any, types: Sequence[Any], *arguments: Any) -> list[Any]:
    inputs = [np.ascontiguousarray(argument) for argument in arguments]
    results = [np.empty(kind.shape, kind.dtype) for kind in types]
    buffers = (
        [(ffi.from_buffer(array), array.size) for array in arrays] for arrays in (inputs, results)
    )
    c_plan = ffi.cast("es_xla_plan *", ffi.from_buffer(plan))
    if problem := lib.es_xla_call(c_plan, *buffers, len(results)):
        raise RuntimeError(ffi.string(problem).decode(errors="replace"))
    return results
