"""A pool as the `VecEnv` of rsl_rl."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from envscale.pool.infos import floats_of_step

try:
    import torch
    from rsl_rl.env import VecEnv
    from tensordict import TensorDict
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"envscale.rsl_rl needs {error.name}: pip install rsl-rl-lib", name=error.name
    ) from None

__all__ = ["PoolVecEnv"]

Groups = dict[str, NDArray[np.float32]]

_NO_LIMIT = 2**31 - 1


class PoolVecEnv(VecEnv):  # type: ignore[misc]
    """`envs`, in any autoreset mode, reset with `seed`. It may be inside vector wrappers.

    Each key of a Dict observation is one of rsl_rl's groups. A plain one is the group "policy".
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any], seed: int | None = None) -> None:
        if not isinstance(envs, VectorEnv):
            raise TypeError(f"PoolVecEnv takes what envscale.make returns, not {envs!r:.200}")
        observed, space = envs.single_observation_space, envs.single_action_space
        parts = observed.values() if isinstance(observed, spaces.Dict) else [observed]
        if not all(isinstance(each, spaces.Box) for each in (space, *parts)):
            raise TypeError(
                "rsl_rl needs a Box of actions, and a Box or a Dict of them as observations, "
                f"not {space} and {observed}"
            )
        self.envs, self.num_envs, self.num_actions = envs, envs.num_envs, spaces.flatdim(space)
        self.max_episode_length = getattr(envs.spec, "max_episode_steps", None) or _NO_LIMIT
        self.device = "cpu"
        self.cfg = {"env": getattr(envs.spec, "id", None), "num_envs": envs.num_envs}
        self._action_shape = (envs.num_envs, *(space.shape or ()))
        self._resets_itself = envs.metadata.get("autoreset_mode") is AutoresetMode.SAME_STEP
        self._lengths = np.zeros(envs.num_envs, np.int64)
        self.reset(seed)

    @property
    def episode_length_buf(self) -> Any:
        """rsl_rl sets this to end the first episodes at different times."""
        return torch.from_numpy(self._lengths)

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: Any) -> None:
        self._lengths[:] = np.asarray(lengths)

    def reset(self, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        self._observations = _groups(self.envs.reset(seed=seed)[0])
        self._lengths[:] = 0
        return self.get_observations(), {}

    def get_observations(self) -> Any:
        return self._tensors(self._observations)

    def step(self, actions: Any) -> tuple[Any, Any, Any, dict[str, Any]]:
        batch = actions.detach().cpu().numpy().reshape(self._action_shape)
        observations, rewards, terminated, truncated, info = self.envs.step(batch)
        rewards = np.array(rewards, np.float32)
        restarted = (terminated | truncated) & self._resets_itself
        self._lengths += 1
        time_outs = (truncated | (self._lengths >= self.max_episode_length)) & ~terminated
        dones = terminated | time_outs
        self._lengths[dones] = 0
        floats = floats_of_step(info, restarted)
        log = {f"/info/{name}": float(each.mean()) for name, each in floats.items() if each.size}

        self._observations = final = _groups(observations)
        if restarted.any():
            final = _groups(observations)
            for row in np.flatnonzero(restarted):
                for name, part in _named(info["final_obs"][row]).items():
                    final[name][row] = np.reshape(part, final[name].shape[1:])
        if (waiting := dones & ~restarted).any():
            self._observations = _groups(self.envs.reset(options={"reset_mask": waiting})[0])
        extras = {"time_outs": torch.from_numpy(time_outs), "final_obs": self._tensors(final)}
        outputs = self.get_observations(), torch.from_numpy(rewards), torch.from_numpy(dones)
        return *outputs, {**extras, "log": log}

    def close(self) -> None:
        self.envs.close()

    def _tensors(self, groups: Groups) -> Any:
        tensors = {name: torch.from_numpy(part) for name, part in groups.items()}
        return TensorDict(tensors, batch_size=[self.num_envs])


def _named(observations: Any) -> dict[str, Any]:
    return observations if isinstance(observations, dict) else {"policy": observations}


def _groups(observations: Any) -> Groups:
    """Copies, since rsl_rl keeps them over the next step. All but pictures become flat."""
    return {
        name: np.array(part if part.ndim > 3 else part.reshape(len(part), -1), np.float32)
        for name, part in _named(observations).items()
    }
