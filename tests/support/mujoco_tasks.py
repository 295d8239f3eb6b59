"""Run a native MuJoCo task beside its reference, on stock or edited models."""

import contextlib
from pathlib import Path

import gymnasium
import numpy as np
from equality import assert_same
from gymnasium.vector import SyncVectorEnv

import envscale
from envscale.mujoco import control_env, library
from envscale.tasks import registry

ASSETS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


def edited_model(folder, name, *replacements):
    """The path of a copy of one of Gymnasium's models, with each (old, new) applied."""
    text = (ASSETS / name).read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path = folder / name
    path.write_text(text)
    return str(path)


def native(env_id, num_envs=2, num_threads=1, **kwargs):
    envs = envscale.make(env_id, num_envs, num_threads=num_threads, engine="native", **kwargs)
    return contextlib.closing(envs)


def reference(env_id, num_envs=2, **kwargs):
    make = control_env.make_env if env_id in registry.dm_control_tasks() else gymnasium.make
    with library.silenced_warnings():  # Gymnasium's too, that version 4 is out of date
        envs = SyncVectorEnv([lambda: make(env_id, disable_env_checker=True, **kwargs)] * num_envs)
    return contextlib.closing(envs)


def random_actions(envs, steps, dtype=np.float32, scale=1.0, seed=0):
    space = envs.action_space
    values = np.random.default_rng(seed).uniform(space.low, space.high, (steps, *space.shape))
    return (scale * values).astype(dtype)


def assert_steps_alike(ours, theirs, steps, scale, seed):
    """Half the steps take float32 actions, half float64. Returns how many episodes ended."""
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert_same(ours.reset(seed=seed), theirs.reset(seed=seed), "reset")
    endings = 0
    for step, actions in enumerate(random_actions(ours, steps, np.float64, scale, seed)):
        actions = actions.astype(np.float32) if step % 2 else actions
        result = ours.step(actions)
        assert_same(result, theirs.step(actions), f"step {step}")
        endings += np.count_nonzero(result[2] | result[3])
    return endings


def assert_runs_alike(env_id, steps, scale=1.0, seed=7, **kwargs):
    with native(env_id, **kwargs) as ours, reference(env_id, **kwargs) as theirs:
        return assert_steps_alike(ours, theirs, steps, scale, seed)
