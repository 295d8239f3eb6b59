"""A C pool's `send`, `recv` and `step` as operations of JAX."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import DTypeLike

from envscale._native import lib
from envscale.pool.arguments import check_action_form, check_id_form
from envscale.pool.base import Pool
from envscale.pool.fields import Field, FieldTable, c_type, info_fields, leaves, nest
from envscale.pool.infos import put_masked
from envscale.pool.task import Info, Step, Task

try:
    import jax
    import jax.numpy as jnp
except ModuleNotFoundError:
    raise ModuleNotFoundError("xla() needs JAX: pip install jax", name="jax") from None

from envscale.pool.xla.primitive import Call, wait

__all__ = ["Calls", "jnp", "wait"]

_HANDLE = jax.ShapeDtypeStruct((8,), np.uint8)
_Place = tuple[int, int]  # an es_xla_column, and the field in it


class Calls:
    """Each call takes a handle and returns it, which keeps the calls in order.

    JAX needs results of one structure, so the info has every key at every step.
    """

    def __init__(
        self, pool: Pool, handle: int, task: Task, table: FieldTable, counts_steps: bool
    ) -> None:
        self.handle = np.frombuffer(np.uint64(handle).tobytes(), np.uint8)
        self._pool = pool  # which lives as long as these calls
        self._task, self._counts_steps = task, counts_steps
        self._num_envs, self._batch_size = pool.num_envs, pool.batch_size
        self._same_step = pool.autoreset_mode is AutoresetMode.SAME_STEP
        self._observations, self._infos = table.observations, table.infos
        if wrappers := task.python_wrappers:
            self._observations = list(leaves(wrappers.observation_space))
            self._infos = table.infos + info_fields(wrappers.info_keys)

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
        space: Any = self._pool.single_action_space
        values = jnp.asarray(action)
        if jnp.issubdtype(values.dtype, jnp.floating) and values.dtype.itemsize < 4:
            values = values.astype(float)  # NumPy knows no bfloat16
        check_action_form(space, values, (rows, *space.shape))
        if isinstance(space, spaces.Box):
            values = self._task.adapt_controls(jax.lax.stop_gradient(values))
            return values if values.dtype == np.float32 else values.astype(float)
        return values if values.dtype == np.int32 else values.astype(int)

    def _results(self, operation: int, rows: int, *arguments: Any) -> tuple[Any, Step]:
        handle, arrays = self._call(operation, rows, *arguments)

        def single(column: int) -> Any:
            return arrays[column, 0]

        def observations(column: int) -> Any:
            fields = self._observations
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

    def _info(self, arrays: dict[_Place, Any], values: int, masks: int) -> Info:
        info: Info = {}
        for index, field in enumerate(self._infos):
            if (masks, index) in arrays:
                put_masked(info, field.path, arrays[values, index], arrays[masks, index])
            elif (values, index) in arrays:
                info[field.path[0]] = arrays[values, index]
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
            columns |= {(observations, i): field for i, field in enumerate(self._observations)}
            for index, field in enumerate(self._infos):
                if field.in_float64 is False:  # the second form of the one before
                    continue
                columns[infos, index] = field
                if self._task.masks_info or len(field.path) > 1 or field.when & lib.ES_IF_FLAGGED:
                    columns[masks, index] = Field(field.path, np.dtype(bool))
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
        in_python = self._call_python if self._task.python_wrappers else None
        call = Call(tuple(plan), tuple(types), jax.default_backend() == "cpu", in_python)
        handle, *arrays = call(handle, *inputs)
        return handle, dict(zip(columns, arrays, strict=True))

    def _call_python(self, operation: int, handle: Any, *inputs: Any) -> list[Any]:
        """What `es_xla_call` does, through the pool's Python methods."""
        if not np.array_equal(handle, self.handle):
            raise ValueError(
                "the handle is of another pool: use the one that came with these functions"
            )
        arguments = [np.array(each) for each in inputs]
        if operation == lib.ES_XLA_SEND:
            self._pool.send(*arguments)
            return [self.handle]
        if operation == lib.ES_XLA_STEP:
            result = self._pool.step(*arguments)
            result[4]["env_id"] = np.arange(self._num_envs)
        else:
            result = self._pool.recv(partial=self._batch_size == self._num_envs)
        arrays = []
        for (column, _), field in self._columns.items():
            array = np.zeros((len(result[1]), *field.shape), field.dtype)
            if (values := _pick(result, column, field.path)) is not None:
                if values.dtype == object:
                    values = [
                        row if value is None else value
                        for row, value in zip(array, values, strict=True)
                    ]
                array[:] = values
            arrays.append(array)
        return [self.handle, *arrays]


def _pick(result: Step, column: int, path: Sequence[str]) -> Any:
    """A column of a result that Python made, or None if no env reports it."""
    observations, rewards, terminated, truncated, info = result
    plain = {
        lib.ES_XLA_OBSERVATIONS: observations,
        lib.ES_XLA_REWARDS: rewards,
        lib.ES_XLA_TERMINATED: terminated,
        lib.ES_XLA_TRUNCATED: truncated,
        lib.ES_XLA_ENV_IDS: info["env_id"],
        lib.ES_XLA_ELAPSED_STEPS: info.get("episode_step"),
        lib.ES_XLA_RESTARTED: info.get("_final_obs"),
        lib.ES_XLA_FINAL_OBSERVATIONS: info.get("final_obs"),
    }
    if column in plain:
        return plain[column]
    if column in (lib.ES_XLA_FINAL_INFOS, lib.ES_XLA_FINAL_INFO_MASKS):
        info = info.get("final_info", {})
    *groups, name = path
    for group in groups:
        info = info.get(group, {})
    is_mask = column in (lib.ES_XLA_INFO_MASKS, lib.ES_XLA_FINAL_INFO_MASKS)
    return info.get(f"_{name}" if is_mask else name)


def _ids(env_id: Any) -> Any:
    ids = jnp.asarray(env_id)
    check_id_form(ids)
    if ids.dtype.itemsize == 8:  # so that one out of range stays so
        ids = jnp.minimum(ids, 2**31 - 1) if ids.dtype == np.uint64 else ids.clip(-1, 2**31 - 1)
    return ids.astype(np.int32)
