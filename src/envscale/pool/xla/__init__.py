"""A C pool's `send`, `recv` and `step` as operations of JAX."""

import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from envscale._native import lib
from envscale.pool.arguments import check_action_form, check_id_form
from envscale.pool.base import Pool
from envscale.pool.fields import Field, FieldTable, c_type, info_fields, leaves, nest
from envscale.pool.task import Info, Step, Task

try:
    import jax
    import jax.numpy as jnp
except ModuleNotFoundError:
    raise ModuleNotFoundError("xla() needs JAX: pip install jax", name="jax") from None

from envscale.pool.xla.primitive import Call, wait

__all__ = ["Calls", "jnp", "wait"]

_HANDLE = jax.ShapeDtypeStruct((8,), np.uint8)
# By es_xla_column and the field in it. A field's path leads to its array in a dict of results.
_Columns = dict[tuple[int, int], Field]
_OUTCOMES = ("observations", "rewards", "terminated", "truncated")


class Calls:
    """Each call takes a handle and returns it, which keeps the calls in order.

    JAX needs results of one structure, so the info has every key at every step.
    """

    def __init__(
        self, pool: Pool, handle: int, task: Task, table: FieldTable, counts_steps: bool
    ) -> None:
        self.handle = np.frombuffer(np.uint64(handle).tobytes(), np.uint8)
        self._pool = pool  # which lives as long as these calls
        self._task = task
        self._num_envs, self._batch_size = pool.num_envs, pool.batch_size
        self._same_step = pool.autoreset_mode is AutoresetMode.SAME_STEP
        self._columns = _columns(task, table, self._same_step, counts_steps)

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
        handle, *arrays = self._call(operation, rows, *arguments)
        named = nest(list(self._columns.values()), arrays)
        info = _with_group_masks(named["info"])
        if self._same_step:
            info["final_obs"] = named.get("final_obs", {})
            info["final_info"] = _with_group_masks(named.get("final_info", {}))
            info["_final_info"] = info["_final_obs"]
        observations, rewards, terminated, truncated = (named.get(key, {}) for key in _OUTCOMES)
        return handle, (observations, rewards, terminated, truncated, info)

    def _call(self, operation: int, rows: int, handle: Any, *inputs: Any) -> Any:
        handle = jnp.asarray(handle)
        if (handle.shape, handle.dtype) != (_HANDLE.shape, _HANDLE.dtype):
            raise TypeError("the first argument must be the handle that xla() or a call returned")
        plan, types = [operation, c_type(inputs[0].dtype) if inputs else 0, rows], [_HANDLE]
        for place, field in self._columns.items() if rows else ():
            dtype = jax.dtypes.canonicalize_dtype(field.dtype)
            plan += [*place, c_type(dtype)]
            types.append(jax.ShapeDtypeStruct((rows, *field.shape), dtype))
        in_python = self._call_python if self._task.python_wrappers else None
        call = Call(tuple(plan), tuple(types), jax.default_backend() == "cpu", in_python)
        return call(handle, *inputs)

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
        info = result[4]
        named = info | dict(zip(_OUTCOMES, result, strict=False), info=info)
        return [self.handle, *(_dense(named, f, len(result[1])) for f in self._columns.values())]


def _columns(task: Task, table: FieldTable, same_step: bool, counts_steps: bool) -> _Columns:
    observations, infos = table.observations, table.infos
    if wrappers := task.python_wrappers:
        observations = list(leaves(wrappers.observation_space))
        infos = infos + info_fields(wrappers.info_keys)
    flag, integer = np.dtype(bool), np.dtype(np.int32)
    columns = {
        (lib.ES_XLA_REWARDS, 0): Field(("rewards",), np.dtype(task.reward_dtype)),
        (lib.ES_XLA_TERMINATED, 0): Field(("terminated",), flag),
        (lib.ES_XLA_TRUNCATED, 0): Field(("truncated",), flag),
    }

    def add_observations(key: str, column: int) -> None:
        for index, field in enumerate(observations):
            columns[column, index] = replace(field, path=(key, *field.path))

    def add_infos(key: str, values: int, masks: int) -> None:
        for index, field in enumerate(infos):
            if field.in_float64 is False:  # the second form of the one before
                continue
            *groups, name = field.path
            columns[values, index] = replace(field, path=(key, *groups, name))
            if task.masks_info or groups or field.when & lib.ES_IF_FLAGGED:
                columns[masks, index] = Field((key, *groups, f"_{name}"), flag)

    add_observations("observations", lib.ES_XLA_OBSERVATIONS)
    add_infos("info", lib.ES_XLA_INFOS, lib.ES_XLA_INFO_MASKS)
    columns[lib.ES_XLA_ENV_IDS, 0] = Field(("info", "env_id"), integer)
    if counts_steps:
        columns[lib.ES_XLA_ELAPSED_STEPS, 0] = Field(("info", "episode_step"), integer)
    if same_step:
        columns[lib.ES_XLA_RESTARTED, 0] = Field(("info", "_final_obs"), flag)
        add_observations("final_obs", lib.ES_XLA_FINAL_OBSERVATIONS)
        add_infos("final_info", lib.ES_XLA_FINAL_INFOS, lib.ES_XLA_FINAL_INFO_MASKS)
    return columns


def _with_group_masks(info: Info) -> Info:
    """A group's mask is true wherever one of its keys' is."""
    for name, group in list(info.items()):
        if isinstance(group, dict):
            masks = [part for key, part in _with_group_masks(group).items() if key[0] == "_"]
            info[f"_{name}"] = functools.reduce(operator.or_, masks)
    return info


def _dense(values: Any, field: Field, rows: int) -> Any:
    """A field of a result that Python made, with zeros for the envs that do not report it."""
    array = np.zeros((rows, *field.shape), field.dtype)
    for key in field.path:
        if (values := values.get(key)) is None:
            return array
    if values.dtype == object:
        values = [zero if row is None else row for zero, row in zip(array, values, strict=True)]
    array[:] = values
    return array


def _ids(env_id: Any) -> Any:
    ids = jnp.asarray(env_id)
    check_id_form(ids)
    if ids.dtype.itemsize == 8:  # so that one out of range stays so
        ids = jnp.minimum(ids, 2**31 - 1) if ids.dtype == np.uint64 else ids.clip(-1, 2**31 - 1)
    return ids.astype(np.int32)
