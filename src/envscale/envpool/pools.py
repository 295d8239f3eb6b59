"""EnvPool's calls, on a C pool that each adapter holds."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from envscale.envpool.spec import EnvSpec
from envscale.pool.arguments import Seeds, env_id_array, seed_list, split_reset_options
from envscale.pool.base import EnvIds, Step
from envscale.pool.native import NativePool


def _of_the_pool(name: str) -> Any:
    return property(
        lambda adapter: getattr(adapter._pool, name),
        lambda adapter, value: setattr(adapter._pool, name, value),
    )


class EnvPool(ABC):
    """With `batch_size` equal to `num_envs`, `recv` returns what was sent, in that order."""

    expand = _of_the_pool("expand")
    set_const = _of_the_pool("set_const")
    qpos = _of_the_pool("qpos")
    qvel = _of_the_pool("qvel")
    get_state = _of_the_pool("get_state")
    placement = _of_the_pool("placement")
    fallback_share = _of_the_pool("fallback_share")

    def __init__(self, task_id: str, kwargs: Mapping[str, Any]) -> None:
        self._made_with = task_id, copy.deepcopy(kwargs)
        self._open()
        self.all_env_ids = np.arange(len(self), dtype=np.int32)
        self.is_async = not self._is_whole
        self.spec: Any = self._spec
        self.config = self._spec.config._asdict()

    def _open(self) -> None:
        self._spec, self._task = EnvSpec.with_task(*self._made_with)
        settings, engine = self._spec._settings, self._spec._shared["engine"]
        self._pool = NativePool(self._task, settings, engine, counts_steps=True)
        self._is_whole = settings.batch_size == settings.num_envs
        self._unseeded: NDArray[np.bool_] | None = np.ones(settings.num_envs, np.bool_)
        self._sent: list[EnvIds] = []
        self.closed = False

    def async_reset(self) -> None:
        """Start a reset of every env. The results come from `recv`."""
        self._send_reset(self.all_env_ids)

    def send(self, action: Any, env_id: Any = None) -> None:
        """Start a step of these envs (default: all). An env's first step is a reset."""
        action, env_id = _unpacked(action, env_id)
        if env_id is not None and np.shape(action)[:1] == self.all_env_ids.shape:
            action = self._without_spare_rows(action, env_id_array(env_id, len(self)))
        if self._unseeded is None and not self._is_whole:
            self._pool.send(action, env_id)
            return
        ids = env_id_array(env_id, len(self))
        if self._unseeded is None or not (is_new := self._unseeded[ids]).any():
            self._pool.send(action, ids)
            self._sent.append(ids)
            return
        if np.shape(action)[:1] != ids.shape:
            raise ValueError(f"actions must have {len(ids)} rows, not the shape {np.shape(action)}")
        if not is_new.all():
            self._pool.send(np.asarray(action)[~is_new], ids[~is_new])
        self._send_reset(ids[is_new])
        self._sent[-1:] = [ids]

    def recv(self, reset: bool = False, return_info: bool = True) -> Any:
        """The next batch. `reset` gives it in the form that `reset()` does."""
        result = self._pool.recv(partial=self._is_whole)
        sent, self._sent = self._sent, []
        if self._is_whole and sent:
            order, ids = np.concatenate(sent), result[4]["env_id"]
            if not np.array_equal(order, ids) and np.array_equal(np.sort(order), ids):
                result = _take_rows(result, np.searchsorted(ids, order))
        return self._present(result, np, reset)

    def step(self, action: Any, env_id: Any = None) -> Any:
        """`send`, then `recv`."""
        if (
            env_id is None
            and self._is_whole
            and self._unseeded is None
            and type(action) is not dict
        ):
            return self._present(self._pool.step(action), np, False)
        self.send(action, env_id)
        return self.recv()

    def rollout(self, actions: Any) -> Any:
        """A `step` of all envs for each of `actions`, with the results stacked."""
        return self._present(self._pool.rollout(actions), np, False)

    def set_state(self, state: bytes, env_ids: Any = None) -> None:
        """Put envs from `get_state` in place of these (default: all)."""
        self._pool.set_state(state, env_ids)
        self._mark_seeded(env_id_array(env_ids, len(self)))

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
        """`handle, recv, send, step` for use under `jax.jit`. Reset the envs beforehand."""
        from envscale.pool.xla import jnp

        first_handle, pool_recv, pool_send, pool_step = self._pool.xla()

        def recv(handle: Any) -> tuple[Any, Any]:
            handle, result = pool_recv(handle)
            return handle, self._present(result, jnp, False)

        def send(handle: Any, action: Any, env_id: Any = None) -> Any:
            return pool_send(handle, *_unpacked(action, env_id))

        def step(handle: Any, action: Any, env_id: Any = None) -> tuple[Any, Any]:
            handle, result = pool_step(handle, *_unpacked(action, env_id))
            return handle, self._present(result, jnp, False)

        return first_handle, recv, send, step

    def render(self, env_ids: Any = None, camera_id: int | None = None) -> Any:
        """The pictures of these envs (default: `render_env_id`), in one array."""
        if self._pool.render_mode != "rgb_array":
            raise RuntimeError("render needs a pool made with render_mode='rgb_array'")
        if camera_id is not None:
            raise ValueError("camera_id is not supported: give render_camera_id to make")
        chosen = self._spec._shared["render_env_id"] if env_ids is None else env_ids
        pictures = self._pool.render(np.atleast_1d(chosen))
        return np.stack([self._spec._in_render_size(picture) for picture in pictures])

    def seed(self, seed: Any = None) -> None:
        warnings.warn("seed() does nothing, as in EnvPool: pass seed= to make", stacklevel=2)

    def close(self, **kwargs: Any) -> None:
        """End the threads. As EnvPool's pools go on after this, a reset opens the pool anew."""
        self._pool.close()
        self.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> Any:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._made_with, self._pool.get_state()

    def __setstate__(self, state: bytes) -> None:
        self.set_state(state)

    def __len__(self) -> int:
        return self._pool.num_envs

    def __repr__(self) -> str:
        return f"{type(self).__name__}{repr(self._spec).removeprefix('EnvSpec')}"

    __str__ = __repr__

    def _reset(self, env_id: Any, seed: Seeds = None) -> Any:
        self._send_reset(env_id_array(env_id, len(self)), seed)
        return self.recv(reset=True)

    def _send_reset(self, ids: EnvIds, seed: Seeds = None) -> None:
        """Without `seed`, each env gets that of `make` at its first reset."""
        if self._pool.closed:
            self._open()
        mask = np.zeros(len(self), np.bool_)
        mask[ids] = True
        if self._unseeded is not None:
            given = seed_list(seed, len(self), self._task.seed_limit)
            seeds = zip(given, self._spec._seeds, self._unseeded.tolist(), strict=True)
            seed = [first if own is None and is_due else own for own, first, is_due in seeds]
        self._pool.async_reset(seed, {"reset_mask": mask})
        self._sent = [ids] if mask.all() else [*self._sent, ids]
        self._mark_seeded(ids)

    def _mark_seeded(self, ids: EnvIds) -> None:
        if self._unseeded is not None:
            self._unseeded[ids] = False
            self._unseeded = self._unseeded if self._unseeded.any() else None

    def _without_spare_rows(self, action: Any, ids: EnvIds) -> Any:
        """Programs restart ended envs with the actions of all. For a running env, EnvPool would
        take another's action."""
        if len(ids) < len(self) and self._task.envs.copy_out("send", ids).ended.all():
            return action[: len(ids)]
        return action

    @abstractmethod
    def _present(self, result: Step, xp: ModuleType, is_reset: bool) -> Any: ...


class GymnasiumEnvPool(EnvPool, VectorEnv[Any, Any, Any], gymnasium.Env[Any, Any]):  # type: ignore[misc]
    """As in EnvPool, `observation_space` and `action_space` are those of one env."""

    is_vector_env = True

    def __init__(self, task_id: str, kwargs: Mapping[str, Any]) -> None:
        super().__init__(task_id, kwargs)
        self.num_envs = len(self)
        self.observation_space = self.single_observation_space = self._spec.observation_space
        self.action_space = self.single_action_space = self._spec.action_space
        self.metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}
        self.render_mode = self._pool.render_mode

    def reset(
        self, env_id: Any = None, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> Any:
        """Reset these envs (default: all), or those in `options["reset_mask"]`."""
        options = dict(options or {})
        mask = options.pop("reset_mask", None)
        if options:
            raise ValueError(f"the only reset option is 'reset_mask', not {list(options)}")
        if mask is None:
            return self._reset(env_id, seed)
        if env_id is not None:
            raise ValueError("pass env_id or a reset_mask, not both")
        if not np.isin(mask, (0, 1)).all():
            raise ValueError("reset_mask must hold only 0 and 1: pass ids as env_id")
        mask, _ = split_reset_options({"reset_mask": np.asarray(mask, np.bool_)}, len(self))
        return self._reset(np.flatnonzero(mask), seed)

    def _present(self, result: Step, xp: ModuleType, is_reset: bool) -> Any:
        result = self._spec._as_envpool(result, xp)
        return (result[0], result[4]) if is_reset else result


def _unpacked(action: Any, env_id: Any) -> tuple[Any, Any]:
    if not isinstance(action, dict):
        return action, env_id
    if "action" not in action or action.keys() - {"action", "env_id", "players", "players.env_id"}:
        raise ValueError(f"a dict of actions has 'action' and maybe 'env_id', not {list(action)}")
    return action["action"], action.get("env_id", env_id)


def _take_rows(value: Any, rows: NDArray[np.intp]) -> Any:
    if isinstance(value, tuple):
        return tuple(_take_rows(part, rows) for part in value)
    if isinstance(value, dict):
        return {key: _take_rows(part, rows) for key, part in value.items()}
    return value[rows]
