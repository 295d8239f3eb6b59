"""The tasks as users make them: by id, with settings, and through EnvPool's interface."""

import sys

import numpy as np
import pytest
from playground_tasks import bare, need_scenes, task_class

import envscale
from envscale import envpool
from envscale.tasks import registry

GO1, G1 = "Go1JoystickFlatTerrain-v1", "G1JoystickFlatTerrain-v1"
PANDA, LEAP = "PandaPickCube-v1", "LeapCubeReorient-v1"
IDS = registry.ids("lanes", "playground")


@pytest.mark.parametrize(
    "env_id", [pytest.param(each, marks=() if each == GO1 else pytest.mark.slow) for each in IDS]
)
def test_an_id_runs_on_lanes_without_mujocos_help(env_id):
    need_scenes()
    switches = task_class(env_id).defaults().keys() & {"randomize", "pert_enable"}
    with envscale.make(env_id, 8, engine="lanes", **dict.fromkeys(switches, True)) as envs:
        envs.reset(seed=0)
        actions = np.random.default_rng(0).uniform(-1, 1, (10, *envs.action_space.shape))
        for batch in actions:
            observations, rewards, _, _, info = envs.step(batch)
        assert observations in envs.observation_space
        assert np.asarray(observations if env_id == PANDA else observations["state"]).dtype == "f4"
        terms = [info[name] for name in info if name.startswith("reward_")]
        np.testing.assert_allclose(sum(terms), rewards, atol=1e-12)
        assert envs.fallback_share < 0.02


@pytest.mark.parametrize("env_id", IDS)
def test_the_registry_has_its_substeps(env_id):
    defaults = task_class(env_id).defaults()
    assert registry.entry_of(env_id).frame_skip == round(defaults["ctrl_dt"] / defaults["sim_dt"])


def test_a_curriculum_changes_weights_and_commands_of_running_envs():
    with envscale.make(
        bare(GO1, command_a0=0, command_a1=0, command_a2=0), 2, engine="lanes"
    ) as envs:
        envs.reset(seed=[3, 3])
        envs.set_attr("pose_scale", [0.5, 1.5])
        envs.set_attr("command_offset", np.array([0.8, 0, 0]))
        observations, _, _, _, info = envs.step(np.zeros((2, 12)))
        assert info["reward_pose"][1] == pytest.approx(3 * info["reward_pose"][0])
        assert info["command"].tolist() == [[0.8, 0, 0]] * 2
        np.testing.assert_allclose(observations["state"][:, -3:], info["command"])


def test_each_reset_draws_a_new_robot_around_the_same_one():
    env = envscale.TaskEnv(bare(GO1, randomize=True, added_mass_min=0, added_mass_max=0))
    factors = []
    for seed in range(30):
        env.reset(seed=seed)
        factors.append(env.model.body_mass[1:] / env.task.model.body_mass[1:])
    assert len(np.unique(factors)) == np.size(factors)
    assert 0.9 <= np.min(factors) < 0.91 and 1.09 < np.max(factors) <= 1.1


@pytest.mark.parametrize(
    ("env_id", "settings", "error", "message"),
    [
        (GO1, {"noise_levl": 0}, TypeError, "did you mean 'noise_level'"),
        (PANDA, {"randomize": True}, TypeError, "unknown PandaPickCube argument 'randomize'"),
        (GO1, {"pose_scale": "1"}, ValueError, "pose_scale must be a value like 0.5, not '1'"),
        (GO1, {"pose_scale": np.nan}, ValueError, "pose_scale must be a value like"),
        (GO1, {"pert_enable": "false"}, ValueError, "pert_enable must be a value like False"),
        (GO1, {"command_offset": [1, 0]}, ValueError, "command_offset must be a value like"),
        (GO1, {"ctrl_dt": 0.01}, ValueError, "must be a multiple of sim_dt=0.004"),
        (G1, {"sim_dt": 0}, ValueError, "sim_dt must be more than 0"),
        (G1, {"lin_vel_x_min": 2}, ValueError, "lin_vel_x_min=2.0 is more than lin_vel_x_max=1.0"),
        (LEAP, {"history_len": 1.5}, ValueError, "history_len must be a value like 1"),
    ],
)
def test_a_bad_setting_is_refused(env_id, settings, error, message):
    with pytest.raises(error, match=message):
        envscale.make(env_id, **settings)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool_assets_mujoco_large", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'envscale\[playground\]'"):
        envscale.make(GO1)


@pytest.mark.slow
def test_envpools_infos_are_playgrounds_metrics():
    need_scenes()
    with envpool.make_gymnasium(GO1, engine="lanes", pose_scale=2.0, randomize=True) as envs:
        envs.reset()
        observations, reward, _, _, info = envs.step(np.zeros((1, 12)))
        terms = sum(info[name] for name in info if name.startswith("reward_"))
        assert observations["state"].dtype == np.float64 and 1.9 < info["reward_pose"][0] < 2
        np.testing.assert_allclose(0.02 * terms, reward, rtol=1e-6)
    with envpool.make_gymnasium(PANDA) as envs:
        envs.reset()
        assert envs.step(np.zeros((1, 8)))[4]["reward_no_floor_collision"].tolist() == [1]
    with pytest.raises(ValueError, match=r"has only lifted_reward=0\.5"):
        envpool.make_spec(PANDA, lifted_reward=1)
