"""Run the lanes engine beside MuJoCo."""

import numpy as np
import pytest
from mujoco_tasks import native, random_actions

import envscale
from envscale._native import ffi, lib

TASKS = ("Ant-v5", "HalfCheetah-v5", "Walker2d-v5", "Hopper-v5")
VECTOR_PATHS = [
    pytest.param(
        name,
        marks=pytest.mark.skipif(index > lib.es_best_simd(), reason=f"this CPU has no {name}"),
    )
    for index, name in enumerate(("portable", "avx2", "avx512"))
]


def lanes(env_id, num_envs=2, num_threads=1, **kwargs):
    return envscale.make(env_id, num_envs, num_threads=num_threads, engine="lanes", **kwargs)


def set_envs(physics, models):
    """Give each env the values of a changed copy of the model."""
    message = ffi.new("char[]", lib.ES_LANES_MESSAGE_SIZE)
    for env, model in enumerate(models):
        address = ffi.cast("void *", model._address)
        if not lib.es_lanes_set_env(physics.pointer, address, env, len(models), message):
            raise ValueError(ffi.string(message).decode())


def largest_difference(ours, theirs):
    """Between two results of a step or reset, which must have the same keys, types and shapes."""
    assert ours[-1].keys() == theirs[-1].keys()
    pairs = []
    for a, b in zip(ours, theirs, strict=True):
        pairs += [(a[key], b[key]) for key in b] if isinstance(b, dict) else [(a, b)]
    assert [(a.dtype, a.shape) for a, _ in pairs] == [(b.dtype, b.shape) for _, b in pairs]
    return np.max([np.abs(a.astype(float) - b).max() for a, b in pairs])


def assert_follows_mujoco(env_id, steps=40, num_envs=3, **kwargs):
    """Each step starts from MuJoCo's state. Returns how many episodes ended."""
    with lanes(env_id, num_envs, **kwargs) as ours, native(env_id, num_envs, **kwargs) as theirs:
        assert ours.observation_space == theirs.observation_space
        assert ours.action_space == theirs.action_space
        errors, endings = [largest_difference(ours.reset(seed=3), theirs.reset(seed=3))], 0
        for actions in random_actions(theirs, steps, scale=1.2):
            ours.set_state(theirs.get_state())
            expected = theirs.step(actions)
            errors.append(largest_difference(ours.step(actions), expected))
            endings += np.count_nonzero(expected[2] | expected[3])
    assert np.median(errors) < 1e-10
    assert np.max(errors) < 1e-3  # MuJoCo's solver sometimes stops short
    return endings
