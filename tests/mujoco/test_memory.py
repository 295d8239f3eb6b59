"""Resident memory, in a fresh process. Run this file to print a figure: `growth Ant-v5 64`."""

import subprocess
import sys

import numpy as np
import psutil
import pytest

import envscale


def resident():
    return psutil.Process().memory_info().rss


def cost_of_more_envs(env_id):
    """What 4,096 envs take beyond 64."""
    sizes = []
    for num_envs in (64, 4096):
        with envscale.make(env_id, num_envs, num_threads=2, frame_skip=1) as envs:
            envs.reset(seed=0)
            envs.step(np.zeros(envs.action_space.shape))
            sizes.append(resident())
    return sizes[1] - sizes[0]


def cost_of_own_models(env_id):
    """What 4,096 envs take for their own masses and friction."""
    with envscale.make(env_id, 4096, num_threads=2) as envs:
        envs.reset(seed=0)
        before = resident()
        for name in ("body_mass", "geom_friction"):
            envs.expand(name).T[:] *= np.linspace(1, 2, 4096)
        envs.reset(seed=0)
        return resident() - before


def growth(env_id, batch_size):
    """Over a million env steps with resets, after a warm-up."""
    batch_size = int(batch_size)
    with envscale.make(env_id, 64, batch_size=batch_size, num_threads=2) as envs:
        actions = np.random.default_rng(0).uniform(-1, 1, (101, *envs.action_space.shape))
        (envs.reset if batch_size == 64 else envs.async_reset)(seed=0)
        sizes = []
        for steps in (50_000, 1_000_000):
            for call in range(steps // batch_size):
                if batch_size == 64:
                    envs.step(actions[call % 101])
                else:
                    ids = envs.recv()[4]["env_id"]
                    envs.send(actions[call % 101, ids], ids)
            sizes.append(resident())
    return sizes[1] - sizes[0]


def measured(*arguments):
    return int(subprocess.check_output([sys.executable, __file__, *arguments]))


def test_4096_ants_take_under_200_megabytes_more_than_64():
    assert 4032 * 105 * 8 < measured("cost_of_more_envs", "Ant-v5") < 200e6


@pytest.mark.slow
def test_4096_ants_with_their_own_models_take_under_50_megabytes_more():
    assert 4096 * 14 * 4 * 8 < measured("cost_of_own_models", "Ant-v5") < 50e6


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", ["64", "32"], ids=["sync", "async"])
def test_memory_is_flat_over_a_million_steps(batch_size):
    assert measured("growth", "InvertedPendulum-v5", batch_size) < 500_000


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
