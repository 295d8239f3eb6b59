"""EnvPool's `dm_env` interface."""

from types import ModuleType
from typing import Any

import numpy as np

from envscale.envpool.dm_specs import dm_env, state
from envscale.envpool.pools import EnvPool
from envscale.pool.base import Step


class DMEnvPool(EnvPool, dm_env.Environment):  # type: ignore[misc]
    """A time step's observation is a named tuple, which holds the infos too."""

    def reset(self, env_id: Any = None) -> Any:
        """Reset these envs (default: all)."""
        return self._reset(env_id)

    def observation_spec(self) -> Any:
        return self._spec.observation_spec()

    def action_spec(self) -> Any:
        return self._spec.action_spec()

    def _present(self, result: Step, xp: ModuleType, is_reset: bool) -> Any:
        observations, rewards, terminated, truncated, info = self._spec._as_envpool(result, xp)
        is_last = terminated | truncated
        step_type = (result[4]["episode_step"] > 0).astype(np.int32) + is_last
        discount = result[4].get("discount")
        if discount is None:  # only dm_control's tasks keep it at their time limit
            discount = ~(terminated if self._spec._entry.family == "dm_control" else is_last)
        ids, players, _ = info.pop("env_id"), info.pop("players"), info.pop("elapsed_step")
        observation = state(ids, players["env_id"], observations, info, self._spec._entry.family)
        return dm_env.TimeStep(step_type, rewards, discount.astype(np.float32), observation)
