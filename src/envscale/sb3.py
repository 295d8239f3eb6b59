"""A pool as a Stable-Baselines3 `VecEnv`, which acts as `DummyVecEnv` does; and a callback."""

import collections
import contextlib
import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import NoAsyncCallError
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.typing import NDArray

from envscale.diagnose import Timer
from envscale.factory import make
from envscale.pool.arguments import env_id_array
from envscale.pool.base import EnvIds, Info
from envscale.wrappers._info import info_per_env, set_in_each

try:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import VecEnv, VecMonitor, is_vecenv_wrapped
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"envscale.sb3 needs {error.name}: pip install stable-baselines3", name=error.name
    ) from None

__all__ = ["MetricsCallback", "PoolVecEnv"]

_FIXED_ARGUMENTS = {
    "autoreset_mode": "resets an env in the step that ends its episode",
    "batch_size": "steps all envs together",
    "copy": "keeps observations across steps",
}
_FINAL_KEYS = ("final_obs", "final_info")
_NOT_TIMED_OUT = {"TimeLimit.truncated": False}
_SEED_LIMIT = 2**31  # the lowest of any task


class PoolVecEnv(VecEnv):
    """`envscale.make(env, num_envs, **kwargs)` for Stable-Baselines3. `pool` is that pool.

    It takes a list of builders as `DummyVecEnv` does, so it serves as a `vec_env_cls`.
    """

    _has_monitor = False

    def __init__(self, env: Any, num_envs: int | None = None, **kwargs: Any):
        if isinstance(env, VectorEnv):
            raise TypeError("PoolVecEnv makes its own pool: give it the arguments of envscale.make")
        for name, habit in _FIXED_ARGUMENTS.items():
            if name in kwargs:
                raise TypeError(f"Stable-Baselines3 {habit}: leave out {name}")
        if kwargs.get("preset"):
            kwargs.setdefault("episode_info", "monitor")  # as make_atari_env has a Monitor
        # evaluate_policy reads the scores of whole games only where it is told of a Monitor.
        self._has_monitor = bool(kwargs.get("preset")) and kwargs["episode_info"] == "monitor"
        pool = self.pool = make(env, num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **kwargs)
        if getattr(pool, "possible_agents", None) is not None:
            pool.close()
            raise TypeError("Stable-Baselines3 has no agent axis: use envscale.make for PettingZoo")
        pool.plain_infos = True
        super().__init__(pool.num_envs, pool.single_observation_space, pool.single_action_space)
        self.spec = pool.spec
        self.metadata = {k: v for k, v in pool.metadata.items() if k != "autoreset_mode"}
        self._actions: Any = None
        self._every_env = np.arange(self.num_envs)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        if seed is None:
            seed = int(np.random.randint(_SEED_LIMIT - self.num_envs))
        return super().seed(seed)

    def reset(self) -> Any:
        seeds, options = self._seeds, self._options
        if len(options) != self.num_envs:
            raise ValueError(f"set_options needs a dict, or one per env: not {len(options)} dicts")
        self._reset_seeds()
        self._reset_options()
        if not any(options) or all(each is options[0] for each in options):
            observations, info = self.pool.reset(seed=seeds, options=options[0] or None)
        else:
            for env_id, own in enumerate(options):
                mask = np.arange(self.num_envs) == env_id
                self.pool.async_reset(seeds, {**(own or {}), "reset_mask": mask})
            observations, *_, info = self.pool.recv()
            del info["env_id"]
        self._actions = None
        self.reset_infos = _per_env(info, self._every_env)
        return observations

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        if self._actions is None:
            raise NoAsyncCallError("step_wait: call step_async() first", "step_async")
        actions, self._actions = self._actions, None
        observations, rewards, terminated, truncated, info = self.pool.step(self._batched(actions))
        final_observations, final_info = (info.pop(key, None) for key in _FINAL_KEYS)
        restarted, _ = (info.pop(f"_{key}", None) for key in _FINAL_KEYS)
        dones = terminated | truncated
        infos = _per_env(info, self._every_env, _NOT_TIMED_OUT)
        if restarted is not None:
            ended = restarted.nonzero()[0]
            last = _per_env(final_info, ended, _NOT_TIMED_OUT)
            set_in_each(last, "terminal_observation", final_observations[ended])
            for row, first, own in zip(ended.tolist(), _per_env(info, ended), last, strict=True):
                self.reset_infos[row], infos[row] = first, own
        for row in (dones if restarted is None else dones & ~restarted).nonzero()[0].tolist():
            infos[row]["terminal_observation"] = observations[row].copy()  # Atari lost a life
        for row in (truncated & ~terminated).nonzero()[0].tolist():
            infos[row]["TimeLimit.truncated"] = True
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.pool.close()

    def get_images(self) -> Sequence[Any]:
        if self.render_mode != "rgb_array":
            warnings.warn("get_images needs render_mode='rgb_array'", stacklevel=2)
            return [None] * self.num_envs
        return list(self.pool.render() or ())

    def has_attr(self, attr_name: str) -> bool:
        if self.pool.engine == "process":  # the value itself might not pickle
            return all(self.pool.call("has_wrapper_attr", attr_name))
        return super().has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return list(self.pool.ask(self._env_ids(indices), attr_name, may_call=False))

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return list(self.pool.ask(self._env_ids(indices), method_name, args, kwargs))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        ids = self._env_ids(indices)
        self.pool.set_attr(attr_name, [value] * len(ids), ids)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        wrappers = self.pool.wrapper_types(self._env_ids(indices))
        if self._has_monitor:
            wrappers = tuple([*types, Monitor] for types in wrappers)
        return [any(issubclass(each, wrapper_class) for each in types) for types in wrappers]

    def _env_ids(self, indices: VecEnvIndices) -> EnvIds:
        chosen = list(
            self._get_indices(int(indices) if isinstance(indices, np.integer) else indices)
        )
        ids = [each + self.num_envs if -self.num_envs <= each < 0 else each for each in chosen]
        return env_id_array(ids, self.num_envs)

    def _batched(self, actions: Any) -> Any:
        """Stable-Baselines3 gives an action per env, and its policies give flags as floats."""
        space = self.action_space
        if isinstance(space, spaces.Dict | spaces.Tuple):
            batch: Any = create_empty_array(space, len(actions))
            return concatenate(space, actions, batch)
        if isinstance(space, spaces.MultiBinary) and np.isin(actions, (0, 1)).all():
            return np.asarray(actions, space.dtype)
        return actions


class MetricsCallback(BaseCallback):
    """Splits the time of `learn` with a `Timer`, and appends lines to $ENVSCALE_METRICS.

    A line follows a rollout once `every` more steps are done. It has `steps`, the mean `return`
    of the last 100 episodes, and the numbers that wait in Stable-Baselines3's logger.
    """

    def __init__(self, every: int = 1000, timer: Timer | None = None) -> None:
        super().__init__()
        self.timer, self._every = timer or Timer(), every
        self._phase = contextlib.ExitStack()
        self._env: Any = None
        self._returns: collections.deque[float] = collections.deque(maxlen=100)

    def _on_training_start(self) -> None:
        env = self.training_env
        self._has_monitor = is_vecenv_wrapped(env, VecMonitor) or env.env_is_wrapped(Monitor)[0]
        self._written_at = self.num_timesteps
        if self.locals["reset_num_timesteps"]:
            self._sums = np.zeros(env.num_envs)
        elif self._env is not env.unwrapped:  # Its episodes began unseen, so do not count.
            self._sums = np.full(env.num_envs, np.nan)
        # No callback runs around a step, and a wrapper would break EvalCallback with VecNormalize.
        self._env = env.unwrapped
        self._env.step_async, self._env.step_wait = self._step_async, self._step_wait

    def _step_async(self, actions: Any) -> None:
        with self.timer.env:
            type(self._env).step_async(self._env, actions)

    def _step_wait(self) -> Any:
        with self.timer.env:
            _, rewards, dones, _ = result = type(self._env).step_wait(self._env)
        self._phase.close()
        self._sums += rewards
        self._returns.extend(self._sums[dones & ~np.isnan(self._sums)].tolist())
        self._sums[dones] = 0
        return result

    def _enter(self, phase: contextlib.AbstractContextManager[None]) -> None:
        self._phase.close()
        self._phase.enter_context(phase)

    def _on_rollout_start(self) -> None:
        self._enter(self.timer.inference)

    def _on_step(self) -> bool:
        self._enter(self.timer.inference)
        return True

    def _on_rollout_end(self) -> None:
        self._phase.close()
        if self.num_timesteps - self._written_at >= self._every:
            self._write()
        self._enter(self.timer.learning)

    def _on_training_end(self) -> None:
        self._phase.close()
        del self._env.step_async, self._env.step_wait
        if self.num_timesteps > self._written_at:
            self._write()

    def _write(self) -> None:
        self._written_at = self.num_timesteps
        line: dict[str, Any] = {"steps": self.num_timesteps}
        # A Monitor knows whole games, and rewards as they were before any wrapper changed them.
        monitored = [episode["r"] for episode in self.model.ep_info_buffer or ()]
        if returns := monitored if self._has_monitor else self._returns:
            line["return"] = np.mean(returns)
        logged = self.logger.name_to_value.items()
        line |= {
            name: value for name, value in logged if isinstance(value, int | float | np.number)
        }
        if path := os.environ.get("ENVSCALE_METRICS"):
            with Path(path).open("a") as file:
                print(json.dumps(line, default=float), file=file)


def _per_env(info: Info, rows: NDArray[np.intp], shared: Mapping[str, Any] = {}) -> list[Info]:
    return info_per_env(info, rows, _as_python_values, shared)


def _as_python_values(column: NDArray[Any]) -> Iterable[Any]:
    return column.tolist() if column.ndim == 1 else column
