"""Builders that a worker process and a stored pickle can import."""

import gymnasium
import numpy as np
from gymnasium import wrappers


def clip(observation):
    return np.clip(observation, -3, 3)


# In this order, each fits what the earlier ones leave.
ACTION_WRAPPERS = {
    "rescale_action": lambda env: wrappers.RescaleAction(env, np.float32(-2), np.float32(2)),
    "clip_action": wrappers.ClipAction,
    "halve_action": lambda env: wrappers.TransformAction(env, lambda a: a / 2, env.action_space),
}
OTHER_WRAPPERS = {
    "statistics": wrappers.RecordEpisodeStatistics,
    "clip_reward": lambda env: wrappers.ClipReward(env, -1, 0.5),
    "normalize_reward": wrappers.NormalizeReward,
    "tanh_reward": lambda env: wrappers.TransformReward(env, lambda r: float(np.tanh(r))),
    "normalize": wrappers.NormalizeObservation,
    "stack": lambda env: wrappers.FrameStackObservation(env, 2),
    "flatten": wrappers.FlattenObservation,
    "narrow": lambda env: wrappers.DtypeObservation(env, np.float32),
    "clip": lambda env: wrappers.TransformObservation(env, clip, None),
}


def build(env_id, names=(), **kwargs):
    env = gymnasium.make(env_id, **kwargs)
    for name in names:
        env = (ACTION_WRAPPERS | OTHER_WRAPPERS)[name](env)
    return env
