"""The same bytes as the reference: over long runs, with any arguments, on users' models."""

import inspect
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from equality import assert_same
from gymnasium.envs.registration import load_env_creator
from mujoco_tasks import (
    assert_runs_alike,
    assert_steps_alike,
    edited_model,
    native,
    random_actions,
    reference,
)
from requirements import need_module
from tasks import grow_until_threads_share, working_threads

import envscale
from envscale.tasks import registry

GYMNASIUM_TASKS = registry.ids("native", "mujoco")
V5_TASKS = [env_id for env_id in GYMNASIUM_TASKS if env_id.endswith("-v5")]
CHEETAH_RUN_IDS = ("dm_control/cheetah-run-v0", "CheetahRun-v1")

# Narrow enough that each is reached in a short run.
RANGES = {
    "Ant-v5": {"healthy_z_range": (0.5, 0.9), "contact_force_range": (-30, 0.5)},
    "Hopper-v5": {
        "healthy_z_range": (1.15, 1.3),
        "healthy_angle_range": (-0.1, 0.3),
        "healthy_state_range": (-3, 4),
    },
    "Walker2d-v5": {"healthy_z_range": [1.2, 2], "healthy_angle_range": np.array([-0.3, 0.1])},
    "Humanoid-v5": {"healthy_z_range": (1.25, 1.5), "contact_cost_range": (1e-3, 0.02)},
    "HumanoidStandup-v5": {"impact_cost_range": (0.01, 0.1)},
}


def unusual_arguments(env_id, seed):
    """A new value for every number and, at random, for every switch."""
    rng = np.random.default_rng(seed)
    signature = inspect.signature(load_env_creator(gymnasium.spec(env_id).entry_point))
    arguments = {"frame_skip": int(rng.integers(1, 8)), **RANGES.get(f"{env_id[:-1]}5", {})}
    arguments = {name: arguments[name] for name in arguments if name in signature.parameters}
    for name, parameter in signature.parameters.items():
        if isinstance(parameter.default, bool):
            arguments[name] = bool(rng.integers(2)) if seed else not parameter.default
        elif name.endswith(("_weight", "_reward", "_scale")):
            arguments[name] = parameter.default * rng.uniform(0.3, 3)
    return arguments


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("env_id", GYMNASIUM_TASKS)
def test_every_argument(env_id, seed):
    arguments = unusual_arguments(env_id, seed)
    assert assert_runs_alike(env_id, 50, scale=1.5, max_episode_steps=30, **arguments) >= 2


@pytest.mark.parametrize("env_id", RANGES)
def test_ranges_at_the_default_frame_skip(env_id):
    assert assert_runs_alike(env_id, 60, max_episode_steps=50, **RANGES[env_id]) >= 2


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        ("Ant-v5", {"main_body": "aux_1"}),
        ("Ant-v5", {"main_body": np.int64(4), "frame_skip": np.int32(2)}),
        ("Ant-v5", {"ctrl_cost_weight": np.float64(0.3), "healthy_reward": 2}),
        ("Ant-v5", {"ctrl_cost_weight": np.float32(0.3), "reset_noise_scale": 0}),
        ("Hopper-v5", {"ctrl_cost_weight": 0, "healthy_reward": -1.5}),
        ("Humanoid-v5", {"healthy_reward": 3, "terminate_when_unhealthy": 0}),
        ("InvertedDoublePendulum-v5", {"healthy_reward": 7}),
        ("Reacher-v5", {"reward_control_weight": np.int64(3)}),
    ],
    ids=str,
)
def test_types_of_arguments_reach_the_rounding_and_the_infos(env_id, arguments):
    assert_runs_alike(env_id, 30, **arguments)


def extra_bodies(count):
    limb = '<body pos="0 0 {}"><joint range="-9 9"/><geom size=".03" contype="0"/></body>'
    return "".join(limb.format(0.3 + 0.1 * i) for i in range(count))


ANT_TORSO = '<geom name="torso_geom"'
ANT_EDITS = {
    "heavier": [('density="5.0"', 'density="11"')],
    "implicit elliptic": [('integrator="RK4"', 'integrator="implicitfast" cone="elliptic"')],
    "self-collision": [('conaffinity="0"', 'conaffinity="1"')],
    "box": [('size="0.25" type="sphere"', 'size=".3 .3 .45" type="box"')],
    "priority": [('name="floor"', 'name="floor" priority="1" friction=".3 .1 .1"')],
    "mixed parameters": [('name="floor"', 'name="floor" solref=".05 .7" margin=".003"')],
    "long sums": [(ANT_TORSO, extra_bodies(12) + ANT_TORSO)],
    "second tree": [
        ("</worldbody>", '<body pos=".7 0 .3"><freejoint/><geom size=".2"/></body></worldbody>')
    ],
    "activations": [
        ("</actuator>", '<general joint="hip_1" dyntype="filter" ctrlrange="-2 2"/></actuator>')
    ],
    "controls that exclude zero": [('ctrlrange="-1.0 1.0"', 'ctrlrange=".1 .2"')],
    "two motors on a joint": [('joint="hip_4" gear', 'joint="hip_3" gear')],
    "force limit": [('joint="hip_4" gear', 'forcerange="-.1 .1" joint="hip_4" gear')],
    "actuation off": [("<option", '<option><flag actuation="disable"/></option><option')],
    "force sensor": [
        (ANT_TORSO, '<site name="imu"/>' + ANT_TORSO),
        ("</actuator>", '</actuator><sensor><force site="imu"/></sensor>'),
        ('pos="0 0 0.75"', 'pos="0 0 0.25"'),
    ],
    "keyframe and mocap": [
        ("</worldbody>", '<body mocap="true"><geom size=".5" conaffinity="1"/></body></worldbody>'),
        ("</actuator>", "</actuator><keyframe><key/></keyframe>"),
    ],
}


@pytest.mark.parametrize("edit", ANT_EDITS)
def test_users_models(edit, tmp_path):
    path = edited_model(tmp_path, "ant.xml", *ANT_EDITS[edit])
    assert assert_runs_alike("Ant-v5", 40, scale=0.3, xml_file=path, max_episode_steps=25) >= 2


def test_elliptic_cones_keep_the_search_for_islands(tmp_path):
    path = edited_model(tmp_path, "ant.xml", *ANT_EDITS["implicit elliptic"])
    with native("Ant-v5", xml_file=path) as envs:
        skips = int(getattr(mujoco.mjtDisableBit, "mjDSBL_ISLAND", 0))
        assert not envs._task.tuned_model.opt.disableflags & skips


def test_a_motors_force_is_never_minus_zero():
    with native("Humanoid-v5") as ours, reference("Humanoid-v5") as theirs:
        assert_same(ours.reset(seed=1), theirs.reset(seed=1))
        actions = np.full(ours.action_space.shape, -0.0)
        assert_same(ours.step(actions), theirs.step(actions))


def test_a_model_without_tendons(tmp_path):
    path = edited_model(tmp_path, "humanoid.xml", ("<tendon>", "<!--"), ("</tendon>", "-->"))
    assert_runs_alike("Humanoid-v5", 30, xml_file=path)


def test_xml_file_may_be_a_relative_path_object(tmp_path, monkeypatch):
    path = edited_model(tmp_path, "hopper.xml", ('gear="200.0"', 'gear="90"'))
    monkeypatch.chdir(tmp_path)
    with (
        native("Hopper-v5", xml_file=Path("hopper.xml")) as ours,
        reference("Hopper-v5", xml_file=path) as theirs,
    ):
        assert_same(ours.reset(seed=1), theirs.reset(seed=1))
        for actions in random_actions(ours, 5):
            assert_same(ours.step(actions), theirs.step(actions))


@pytest.mark.parametrize("env_id", CHEETAH_RUN_IDS)
def test_cheetah_run(env_id):
    need_module("dm_control")
    assert assert_runs_alike(env_id, 130, max_episode_steps=60) == 4


@pytest.mark.slow
def test_the_process_engine_knows_cheetah_run_too():
    need_module("dm_control")
    with (
        envscale.make("CheetahRun-v1", 2, num_threads=1, engine="process") as theirs,
        native("CheetahRun-v1") as ours,
    ):
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        for actions in random_actions(ours, 5):
            assert_same(ours.step(actions), theirs.step(actions))


def test_an_env_does_not_depend_on_its_thread_or_its_batch():
    num_envs, steps = 6, 25
    with reference("Ant-v5", num_envs, max_episode_steps=10) as theirs:
        actions = random_actions(theirs, steps, scale=0.3)
        expected = [theirs.reset(seed=5)[0], *(theirs.step(each)[0] for each in actions)]
    with native("Ant-v5", num_envs, 5, batch_size=2, max_episode_steps=10) as ours:
        ours.async_reset(seed=5)
        taken = np.zeros(num_envs, int)
        while (taken <= steps).any():
            observations, *_, info = ours.recv(partial=True)
            ids = info["env_id"]
            for row, env_id in zip(observations, ids, strict=True):
                assert_same(row, expected[taken[env_id]][env_id])
            taken[ids] += 1
            if (ids := ids[taken[ids] <= steps]).size:
                ours.send(actions[taken[ids] - 1, ids], ids)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [*V5_TASKS, "Ant-v4", "Reacher-v4"])
def test_long_runs(env_id):
    assert assert_runs_alike(env_id, 1100, seed=1) >= 2


@pytest.mark.slow
@pytest.mark.parametrize("env_id", V5_TASKS)
def test_long_runs_on_several_threads(env_id):
    def run(copies):
        with native(env_id, 4 * copies, 3) as ours, reference(env_id, 4 * copies) as theirs:
            assert assert_steps_alike(ours, theirs, 1100, scale=0.2, seed=3) >= 2
            return working_threads(ours)

    grow_until_threads_share(run)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["Ant-v5", "Hopper-v5", "Walker2d-v5"])
def test_long_runs_of_a_fallen_body(env_id):
    assert_runs_alike(env_id, 1100, scale=2.0, terminate_when_unhealthy=False)
