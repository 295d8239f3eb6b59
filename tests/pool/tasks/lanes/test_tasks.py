"""The three tasks against the native engine, with users' arguments and models."""

import numpy as np
import pytest
from equality import assert_same
from lanes_tasks import TASKS, VECTOR_PATHS, assert_follows_mujoco, lanes, largest_difference
from mujoco_tasks import edited_model, native, random_actions

import envscale


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("env_id", TASKS)
def test_steps_endings_and_resets_follow_mujoco(env_id, path, monkeypatch):
    monkeypatch.setenv("ENVSCALE_SIMD", path)
    assert assert_follows_mujoco(env_id, steps=70, max_episode_steps=45) >= 3


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        ("Ant-v5", {"main_body": "aux_3", "contact_force_range": (-50, 70), "frame_skip": 2}),
        ("Ant-v5", {"main_body": 0, "include_cfrc_ext_in_observation": False}),
        ("Ant-v5", {"xml_file": "walker2d_v5.xml", "terminate_when_unhealthy": False}),
        ("HalfCheetah-v5", {"exclude_current_positions_from_observation": False}),
        ("HalfCheetah-v5", {"xml_file": "ant.xml", "reset_noise_scale": 0.0}),
        ("Ant-v4", {}),
        ("Ant-v4", {"use_contact_forces": True}),
        ("HalfCheetah-v4", {}),
        ("Walker2d-v4", {}),
        ("Walker2d-v5", {"terminate_when_unhealthy": False, "ctrl_cost_weight": 0.3}),
    ],
    ids=str,
)
def test_gymnasiums_arguments(env_id, arguments):
    assert_follows_mujoco(env_id, **arguments)


@pytest.mark.parametrize(
    ("env_id", "name", "edits"),
    [
        ("Ant-v5", "ant.xml", [('density="5.0"', 'density="40"'), ("0.4 0.4", "0.5 0.3")]),
        ("Ant-v5", "ant.xml", [("RK4", "Euler"), ('friction="1 ', 'friction="0.3 ')]),
        (
            "HalfCheetah-v5",
            "half_cheetah.xml",
            [("-9.81", "-3"), ("<option", '<option integrator="RK4"')],
        ),
        (
            "Walker2d-v5",
            "walker2d_v5.xml",
            [('"0 -1 0" name="leg_joint"', '".3 -1 0" name="leg_joint"')],
        ),
    ],
    ids=["heavy and lopsided", "slippery, Euler", "light, RK4", "out of its plane"],
)
def test_a_users_model(env_id, name, edits, tmp_path):
    assert_follows_mujoco(env_id, xml_file=edited_model(tmp_path, name, *edits))


@pytest.mark.parametrize("env_id", TASKS)
def test_the_native_engine_goes_on_from_a_lanes_state(env_id):
    with (
        lanes(env_id, 3, max_episode_steps=9) as ours,
        native(env_id, 3, max_episode_steps=9) as theirs,
    ):
        assert_same(ours.reset(seed=5), theirs.reset(seed=5))
        errors = []
        for actions in random_actions(ours, 30):
            theirs.set_state(ours.get_state())
            errors.append(largest_difference(ours.step(actions), theirs.step(actions)))
    assert np.median(errors) < 1e-10
    assert np.max(errors) < 1e-3


def test_it_is_chosen_only_by_name():
    with envscale.make("HalfCheetah-v5") as automatic, lanes("HalfCheetah-v5") as named:
        assert (automatic.engine, named.engine) == ("native", "lanes")
