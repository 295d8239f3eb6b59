"""The tasks against the native engine, with users' arguments and models."""

import numpy as np
import pytest
from equality import assert_same
from lanes_tasks import TASKS, VECTOR_PATHS, assert_follows_mujoco, lanes, largest_difference
from mujoco_tasks import edited_model, native, random_actions

import envscale
from envscale.mujoco.gymnasium_task import GymnasiumTask
from envscale.mujoco.lanes.physics import converged
from envscale.tasks import registry

# The Humanoids' own solver stops short, so they are compared with Newton's.
OTHERS = [
    pytest.param(env_id, marks=() if is_quick else pytest.mark.slow)
    for env_id in registry.ids("lanes")
    if env_id not in TASKS and not env_id.startswith("Humanoid") and not env_id.endswith("-v1")
    for is_quick in [env_id.endswith(("-v5", "cheetah-run-v0", "hopper-hop-v0", "-hard-v0"))]
]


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


@pytest.mark.parametrize("env_id", OTHERS)
def test_every_other_task_follows_mujoco(env_id):
    assert assert_follows_mujoco(env_id, steps=50, num_envs=5, max_episode_steps=30) >= 5


@pytest.mark.parametrize("version", ["v5", "v4"])
@pytest.mark.parametrize("name", ["Humanoid", "HumanoidStandup"])
def test_the_humanoids_follow_a_converged_mujoco(name, version, monkeypatch):
    monkeypatch.setattr(GymnasiumTask, "tune_model", lambda task: converged(task.model))
    monkeypatch.setattr(GymnasiumTask, "check", lambda task: None)
    assert_follows_mujoco(f"{name}-{version}", steps=60)


def test_an_action_repeat_sums_the_rewards():
    assert_follows_mujoco("dm_control/walker-walk-v0", steps=10, action_repeat=2)


def test_mujoco_takes_the_steps_in_which_pusher_meets_its_puck():
    with lanes("Pusher-v5", 5) as ours, native("Pusher-v5", 5) as theirs:
        theirs.reset(seed=0)
        qpos = theirs.qpos.copy()
        qpos[:, 1] = 0.33  # the hand is down at the table
        qpos[:, -4:-2] = np.array([[-0.55 + 0.04 * n, 0.35] for n in range(5)])
        theirs.qpos = qpos
        ours.reset(seed=0)
        for actions in random_actions(theirs, 20):
            ours.set_state(theirs.get_state())
            assert largest_difference(ours.step(actions), theirs.step(actions)) < 1e-6
        assert np.abs(ours.qpos[:, -4:-2] - qpos[:, -4:-2]).max() > 1e-3


@pytest.mark.parametrize("env_id", ["Ant-v5", "Hopper-v5", "dm_control/reacher-easy-v0"])
def test_each_env_has_its_own_model_and_a_saved_state_carries_it(env_id):
    fields = ("body_mass", "geom_friction", "geom_size", "dof_damping", "actuator_gear")
    with lanes(env_id, 6, 2) as ours, native(env_id, 6) as theirs, lanes(env_id, 6) as stock:
        rng, errors = np.random.default_rng(0), []
        for envs in (ours, theirs, stock):
            envs.reset(seed=0)
        for step, actions in enumerate(random_actions(theirs, 40)):
            if step % 10 == 0:
                for values in map(theirs.expand, fields):
                    values[1:] *= rng.uniform(0.9, 1.1, values[1:].shape)
            ours.set_state(theirs.get_state())
            errors.append(largest_difference(ours.step(actions), theirs.step(actions)))
        assert np.median(errors) < 1e-10 and max(errors) < 1e-3
        ours.reset(seed=1), stock.reset(seed=1)
        for actions in random_actions(stock, 20):
            ours.step(actions), stock.step(actions)
        assert (ours.qpos == stock.qpos).all(1).tolist() == [True] + [False] * 5


def test_a_value_that_lanes_cannot_serve_is_refused_and_undone():
    with lanes("HalfCheetah-v5") as envs:
        envs.reset(seed=0)
        envs.expand("dof_frictionloss")[1, 0] = 1
        with pytest.raises(
            ValueError, match=r"friction loss on a free root \(dof_frictionloss\[0\]\).*undone"
        ):
            envs.set_const()
        assert not envs.expand("dof_frictionloss").any()


def test_fallback_share_counts_the_steps_that_mujoco_takes():
    with lanes("Hopper-v5", 4) as envs:
        envs.reset(seed=0)
        for actions in random_actions(envs, 10):
            envs.step(actions)
        assert envs.fallback_share == 0
    with lanes("HalfCheetah-v5", 4) as ours, native("HalfCheetah-v5", 4) as theirs:
        theirs.expand("geom_friction")[0] = 0  # too stiff a contact for any but MuJoCo's rounding
        theirs.reset(seed=0)
        for actions in random_actions(theirs, 40):
            ours.set_state(theirs.get_state())
            assert largest_difference(ours.step(actions), theirs.step(actions)) < 1e-3
        assert 0.05 < ours.fallback_share <= 0.25


def test_a_reset_shows_the_force_of_a_motor_whose_range_leaves_out_zero():
    with lanes("Humanoid-v5") as ours, native("Humanoid-v5", 2) as theirs:
        for envs in (ours, theirs):
            envs.expand("actuator_ctrlrange")[1, :, 0] = 0.1
        assert largest_difference(ours.reset(seed=0), theirs.reset(seed=0)) < 1e-10
