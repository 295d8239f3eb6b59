"""An env's trajectory depends on its seed and actions alone."""

import numpy as np
import pytest
from equality import assert_same
from lanes_tasks import TASKS, VECTOR_PATHS, lanes
from mujoco_tasks import edited_model, random_actions
from tasks import grow_until_threads_share, working_threads

import envscale
from envscale.mujoco.gymnasium_task import GymnasiumTask

NUM_ENVS, STEPS = 19, 120  # two full groups on the widest path, and part of a third


def trajectories(envs, seeds, actions):
    """Observations, rewards and endings, indexed by env."""
    envs.reset(seed=[int(seed) for seed in seeds])
    return np.stack([np.column_stack(envs.step(batch)[:4]) for batch in actions], axis=1)


def mixed_actions(envs):
    """From nearly still to saturated, so that neighbours have different contacts."""
    return random_actions(envs, STEPS) * np.geomspace(0.01, 5, envs.num_envs)[:, None]


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("env_id", TASKS)
def test_lane_neighbours_and_threads_change_no_bit(env_id, path, monkeypatch):
    monkeypatch.setenv("ENVSCALE_SIMD", path)
    with lanes(env_id, NUM_ENVS, max_episode_steps=70) as envs:
        actions = mixed_actions(envs)
        expected = trajectories(envs, range(NUM_ENVS), actions)
    shuffled = np.random.default_rng(0).permutation(NUM_ENVS)

    def compare(chosen, num_threads):
        with lanes(env_id, len(chosen), num_threads, max_episode_steps=70) as envs:
            assert_same(trajectories(envs, chosen, actions[:, chosen]), expected[chosen])
            return working_threads(envs)

    compare(shuffled[:1], 1)
    compare(shuffled[:5], 1)
    grow_until_threads_share(lambda copies: compare(np.tile(shuffled, copies), 3))


@pytest.mark.parametrize("path", VECTOR_PATHS[2:])
@pytest.mark.parametrize("env_id", TASKS)
def test_avx512_gives_the_bits_of_avx2(env_id, path, monkeypatch):
    runs = []
    for name in ("avx2", path):
        monkeypatch.setenv("ENVSCALE_SIMD", name)
        with lanes(env_id, NUM_ENVS) as envs:
            runs.append(trajectories(envs, range(NUM_ENVS), mixed_actions(envs)))
    assert_same(*runs)


@pytest.mark.parametrize(("control", "num_threads"), [(1e9, 1), (1e300, 2)])
@pytest.mark.parametrize(
    ("env_id", "name"), [("Ant-v5", "ant.xml"), ("HalfCheetah-v5", "half_cheetah.xml")]
)
def test_divergence_names_its_env_and_spares_the_others(
    env_id, name, control, num_threads, tmp_path
):
    path = edited_model(tmp_path, name, ('ctrllimited="true"', 'ctrllimited="false"'))
    with lanes(env_id, 9, num_threads, xml_file=path) as envs:
        actions, others = random_actions(envs, 30, np.float64), np.arange(9) != 2
        expected = trajectories(envs, range(9), actions)[:, :, :-3]
        trajectories(envs, range(9), actions[:20])
        actions[20, 2] = control
        with pytest.raises(
            envscale.EnvError, match="env 2 failed: the simulation diverged"
        ) as raised:
            envs.step(actions[20])
        observations, _, _, truncated, _ = raised.value.result
        assert raised.value.env_ids == (2,)
        assert np.array_equal(truncated, ~others)
        assert_same(observations[2], expected[2, 19])
        assert_same(observations[others], expected[others, 20])
        for step in range(21, 30):
            observations = envs.step(actions[step])[0]
            assert_same(observations[others], expected[others, step])
            assert np.abs(observations[2]).max() < 100


@pytest.mark.parametrize("env_id", TASKS)
def test_an_absurd_start_is_reported_at_the_first_step(env_id, monkeypatch):
    monkeypatch.setattr(GymnasiumTask, "check", lambda task: None)  # which would refuse it
    with lanes(env_id, reset_noise_scale=1e12) as envs:
        envs.reset(seed=0)
        with pytest.raises(envscale.EnvError, match="diverged") as raised:
            envs.step(random_actions(envs, 1)[0])
        assert raised.value.env_ids == (0, 1)
