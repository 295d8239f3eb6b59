"""Bad arguments, models that cannot be matched, and simulations that go wrong."""

import contextlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import mujoco
import numpy as np
import pytest
from equality import assert_same
from mujoco_tasks import ASSETS, edited_model, native, random_actions, reference
from tasks import grow_until_threads_share, working_threads

import envscale
from envscale.errors import UnsupportedError
from envscale.mujoco import library

UNLIMITED_MOTORS = ('ctrllimited="true"', 'ctrllimited="false"')


@pytest.fixture(autouse=True)
def nothing_printed_or_logged(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    yield
    assert not (tmp_path / "MUJOCO_LOG.TXT").exists()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("env_id", "arguments", "error", "message"),
    [
        ("Ant-v5", {"ctrl_cost_wieght": 1}, TypeError, "did you mean 'ctrl_cost_weight'"),
        ("Reacher-v5", {"healthy_reward": 1}, TypeError, "unknown argument 'healthy_reward'"),
        ("CheetahRun-v1", {"xml_file": "x"}, TypeError, "unknown argument 'xml_file'"),
        ("CheetahRun-v1", {"render_kwargs": 3}, TypeError, "render_kwargs must be a dict"),
        ("CheetahRun-v1", {"max_episode_steps": 0}, ValueError, "max_episode_steps must be at"),
        ("Ant-v5", {"max_episode_steps": "3"}, TypeError, "max_episode_steps must be a whole"),
        ("Ant-v5", {"frame_skip": 0}, ValueError, "frame_skip must be an integer from 1"),
        ("Ant-v5", {"frame_skip": 2.5}, ValueError, "frame_skip must be an integer"),
        ("Ant-v5", {"frame_skip": 10**12}, ValueError, "frame_skip must be an integer"),
        ("Ant-v5", {"healthy_reward": "1"}, TypeError, "healthy_reward takes numbers"),
        ("Ant-v5", {"healthy_reward": np.nan}, ValueError, "healthy_reward must not be NaN"),
        ("Ant-v5", {"healthy_z_range": 1.0}, TypeError, "healthy_z_range must be a pair"),
        ("Ant-v5", {"terminate_when_unhealthy": "no"}, TypeError, "must be True or False"),
        ("Ant-v5", {"reset_noise_scale": -1}, ValueError, "reset_noise_scale must be"),
        ("Ant-v5", {"reset_noise_scale": np.inf}, ValueError, "reset_noise_scale must be"),
        ("Ant-v5", {"main_body": "tail"}, ValueError, "tail"),
        ("Ant-v5", {"main_body": 99}, ValueError, "99"),
        ("Ant-v5", {"xml_file": "./absent.xml"}, OSError, "absent.xml does not exist"),
        ("Ant-v5", {"xml_file": 3}, TypeError, "xml_file must be a path"),
        ("Ant-v5", {"render_mode": "rgb"}, ValueError, "did you mean 'rgb_array'"),
        ("Reacher-v5", {"xml_file": "ant.xml"}, ValueError, "fingertip"),
        ("InvertedPendulum-v5", {"xml_file": "ant.xml"}, ValueError, r"shape \(29,\)"),
        ("InvertedDoublePendulum-v5", {"xml_file": "swimmer.xml"}, ValueError, "swimmer.xml"),
    ],
    ids=str,
)
def test_bad_arguments_are_refused_by_name(env_id, arguments, error, message):
    with pytest.raises(error, match=message) as raised:
        envscale.make(env_id, **arguments)
    assert not isinstance(raised.value, UnsupportedError)


def test_render_asks_for_a_render_mode():
    with native("Hopper-v5", disable_env_checker=True) as envs:
        envs.reset()
        with pytest.raises(ValueError, match="render_mode"):
            envs.render()


def test_a_malformed_model_names_its_fault(tmp_path):
    path = edited_model(tmp_path, "ant.xml", ('type="sphere"', 'type="blob"'))
    with pytest.raises(ValueError, match="blob"):
        envscale.make("Ant-v5", xml_file=path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"contact_force_range": (None, 1.0)}, "contact_force_range"),
        ({"ctrl_cost_weight": np.array([0.5])}, "ctrl_cost_weight"),
        ({"render_mode": "human"}, "human"),
        ({"render_mode": "rgb_array_list"}, "rgb_array_list"),
        ({"xml_file": "inverted_pendulum.xml"}, "fewer joints"),
    ],
    ids=str,
)
def test_valid_arguments_that_cannot_be_matched(arguments, message):
    with pytest.raises(UnsupportedError, match=message):
        native("Ant-v5", **arguments)


@pytest.mark.parametrize(
    ("feature", "needs", "edit"),
    [
        ("sleeping", "ntree_awake", ("<option", '<option><flag sleep="enable"/></option><option')),
        ("history", "history", ('joint="hip_4"', 'joint="hip_4" delay=".02" nsample="4"')),
    ],
)
def test_a_model_with_state_outside_the_env_is_unsupported(feature, needs, edit, tmp_path):
    if not hasattr(mujoco.MjData, needs):
        pytest.skip(f"MuJoCo {mujoco.__version__} has no {feature}")
    with pytest.raises(UnsupportedError, match=feature):
        native("Ant-v5", xml_file=edited_model(tmp_path, "ant.xml", edit))


def test_a_callback_is_unsupported():
    mujoco.set_mjcb_passive(lambda model, data: None)
    try:
        with pytest.raises(UnsupportedError, match="mjcb_passive"):
            native("Ant-v5")
    finally:
        mujoco.set_mjcb_passive(None)


def test_mujoco_reads_no_clock_unasked(tmp_path):
    model = mujoco.MjModel.from_xml_path(edited_model(tmp_path, "hopper.xml"))
    data = mujoco.MjData(model)
    with native("Hopper-v5"):
        mujoco.mj_step(model, data, nstep=100)
    assert data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration == 0


def test_the_users_clock_and_warning_handler_stay(tmp_path):
    readings, warned = [], []
    mujoco.set_mjcb_time(lambda: readings.append(1) or 1.0)
    mujoco.set_mju_user_warning(warned.append)
    try:
        with native("Hopper-v5", 8, 2) as envs:
            envs.expand("body_mass")[:] *= 2
            envs.reset(seed=0)
            envs.step(np.zeros((8, 3)))
        assert not warned
        readings.clear()
        model = mujoco.MjModel.from_xml_path(edited_model(tmp_path, "hopper.xml"))
        data = mujoco.MjData(model)
        data.qvel = np.nan
        with library.silenced_warnings(), ThreadPoolExecutor() as other_thread:
            other_thread.submit(mujoco.mj_step, model, data).result()
        assert readings and "QVEL" in warned[0]
    finally:
        mujoco.set_mjcb_time(None)
        mujoco.set_mju_user_warning(None)


def test_an_id_that_was_registered_again_runs_what_it_now_names(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Ant-v5", gymnasium.spec("Hopper-v5"))
    with native("Ant-v5") as envs:
        assert envs.single_action_space.shape == (3,)


def test_cheetah_run_says_how_to_get_dm_control(monkeypatch):
    monkeypatch.setitem(sys.modules, "dm_control", None)
    with pytest.raises(ModuleNotFoundError, match="pip install dm_control"):
        native("CheetahRun-v1")


@pytest.mark.parametrize(("control", "cause"), [(1e9, "QACC|QVEL|QPOS"), (1e30, "CTRL")])
def test_divergence_names_its_env_and_spares_the_others(control, cause, tmp_path):
    path = edited_model(tmp_path, "ant.xml", UNLIMITED_MOTORS)
    with (
        native("Ant-v5", 3, 3, xml_file=path) as ours,
        reference("Ant-v5", 3, xml_file=path) as theirs,
    ):
        before, _ = ours.reset(seed=0)
        theirs.reset(seed=0)
        first, *rest = random_actions(ours, 6)
        expected = theirs.step(first)
        first[1] = control
        with pytest.raises(envscale.EnvError, match=f"env 1 failed: MuJoCo.*({cause})") as raised:
            ours.step(first)
        observations, _, _, truncated, _ = raised.value.result
        assert raised.value.env_ids == (1,)
        assert truncated.tolist() == [False, True, False]
        assert_same(observations[1], before[1])
        assert_same(observations[::2], expected[0][::2])

        restarted = theirs.envs[1].reset()[0]
        for step, actions in enumerate(rest):
            observations = ours.step(actions)[0]
            for other in (0, 2):
                assert_same(observations[other], theirs.envs[other].step(actions[other])[0])
            assert_same(observations[1], theirs.envs[1].step(actions[1])[0] if step else restarted)


def failure_of_a_falling_humanoid(path, num_threads):
    with native("Humanoid-v5", 4, num_threads, xml_file=path, healthy_z_range=(-9, 9)) as envs:
        first = envs.reset(seed=0)
        try:
            for actions in random_actions(envs, 80):
                envs.step(actions)
        except envscale.EnvError as error:
            assert_same(envs.reset(seed=0), first)
            return str(error) if (working_threads(envs) > 1) == (num_threads > 1) else ""
    return ""


@pytest.mark.parametrize("num_threads", [1, 4])
def test_a_mujoco_error_does_not_end_the_process(num_threads, tmp_path):
    """Some amount of memory, which depends on the release, lasts only until the body lands."""
    for kilobytes in range(20, 100, 2):
        size = ("<size ", f'<size memory="{kilobytes}K" ')
        path = edited_model(tmp_path, "humanoid.xml", size, ('pos="0 0 1.4"', 'pos="0 0 2"'))
        with contextlib.suppress(ValueError, envscale.EnvError):  # too little to load or reset
            failure = failure_of_a_falling_humanoid(path, num_threads)
            if re.search("MuJoCo: .*(stack overflow|mj_stackAlloc)", failure):
                return
    pytest.fail("no model ran out of stack")


def test_a_worker_reports_divergence_as_the_caller_does(tmp_path):
    path = edited_model(tmp_path, "ant.xml", UNLIMITED_MOTORS)

    def diverge(copies):
        with native("Ant-v5", 16 * copies, 3, xml_file=path) as envs:
            envs.reset(seed=0)
            with pytest.raises(envscale.EnvError, match=r"MuJoCo.*Q(ACC|VEL|POS)") as raised:
                envs.step(np.full(envs.action_space.shape, 1e9))
            assert raised.value.env_ids == tuple(range(envs.num_envs))
            return working_threads(envs)

    grow_until_threads_share(diverge)


def test_a_reset_that_diverges_is_reported(monkeypatch):
    monkeypatch.setattr("envscale.mujoco.task.MujocoTask.check", bool)  # which would refuse it
    with native("Hopper-v5", reset_noise_scale=1e12) as envs:
        with pytest.raises(envscale.EnvError, match="unstable") as raised:
            envs.reset(seed=0)
        assert raised.value.env_ids == (0, 1)


def test_the_users_own_mujoco_calls_keep_their_handlers():
    heard = []
    users_handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(heard.append)
    try:
        with native("HalfCheetah-v5") as envs:
            envs.reset(seed=0)
            envs.step(random_actions(envs, 1)[0])
            assert not heard
            model = mujoco.MjModel.from_xml_path(str(ASSETS / "hopper.xml"))
            data = mujoco.MjData(model)
            data.qvel[0] = np.nan
            mujoco.mj_step(model, data)
            assert "QVEL" in heard[0]
            with pytest.raises(mujoco.FatalError):
                mujoco.mj_stateSize(model, 1 << 30)
    finally:
        mujoco.set_mju_user_warning(users_handler)
