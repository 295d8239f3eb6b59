"""The check against the installed references: what it reaches, and what it notices."""

import inspect
import sys
import textwrap

import ale_py.env
import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import AcrobotEnv
from gymnasium.envs.registration import load_env_creator
from mujoco_tasks import edited_model
from requirements import need_module

import envscale
from envscale import UnsupportedError, families
from envscale._native import lib
from envscale.mujoco.control_task import ControlTask
from envscale.mujoco.gymnasium_task import GymnasiumTask
from envscale.mujoco.lanes import check as lanes_check
from envscale.pool.task import simd_path
from envscale.tasks import classic, registry
from envscale.tasks.atari import check as atari_check
from envscale.tasks.atari.games import games
from envscale.tasks.reference import Check

pytestmark = pytest.mark.filterwarnings("ignore:.*(precision lowered|out of date)")
ENDLESS = ("Pendulum-", "HalfCheetah", "HumanoidStandup", "Pusher", "Reacher", "Swimmer")


@pytest.fixture
def later_release(monkeypatch):
    """Edits the source of a method, as a release would."""
    monkeypatch.setattr(families, "require_unmodified_class", bool)
    monkeypatch.setattr(classic, "_checked", set())

    def edit(cls, method, old, new):
        function = getattr(getattr(cls, method), "fget", getattr(cls, method))
        source = textwrap.dedent(inspect.getsource(function))
        assert old in source
        names = dict(vars(sys.modules[cls.__module__]))
        exec(source.replace(old, new), names)
        monkeypatch.setattr(cls, method, names[method])

    return edit


@pytest.mark.parametrize("env_id", registry.ids("native", "classic", "mujoco"))
def test_it_reaches_the_time_limit_and_both_sides_of_an_ending(env_id):
    is_classic = registry.entries()[env_id].family == "classic"
    task = classic.create(env_id) if is_classic else GymnasiumTask(env_id)
    check = task.check()
    assert check.truncations == 1
    if env_id.startswith(ENDLESS):
        assert check.terminations == 0
    else:
        assert 0 < check.terminations < len(task._kind.edges if is_classic else task.edges())


def test_it_reaches_the_ending_of_lqr():
    need_module("dm_control")
    check = ControlTask("LqrLqr21-v1").check()
    assert (check.terminations, check.truncations) == (1, 1)


@pytest.mark.parametrize(
    ("env_id", "engine", "method", "old", "new"),
    [
        ("CartPole-v1", "native", "__init__", "masspole = 0.1", "masspole = 0.11"),
        ("CartPole-v1", "native", "step", "x < -self.x_threshold", "x < -2.5"),
        ("CartPole-v1", "native", "step", "theta > self.theta_threshold_radians", "theta > 0.2"),
        ("Acrobot-v1", "native", "_terminal", "> 1.0", "> 1.3"),
        ("MountainCar-v0", "native", "__init__", "goal_position = 0.5", "goal_position = 0.52"),
        ("MountainCar-v0", "native", "__init__", "min_position = -1.2", "min_position = -1.3"),
        ("MountainCarContinuous-v0", "native", "step", "100.0", "50.0"),
        ("Pendulum-v1", "native", "step", "-self.max_speed", "-2 * self.max_speed"),
        ("Hopper-v5", "native", "is_healthy", "min_angle < angle", "1.2 * min_angle < angle"),
        ("Hopper-v5", "native", "is_healthy", "state < max_state", "state < 2 * max_state"),
        ("Hopper-v5", "lanes", "is_healthy", "min_z < z", "1.2 * min_z < z"),
        ("Walker2d-v5", "native", "is_healthy", "z < max_z", "z < 1.2 * max_z"),
        ("Ant-v5", "lanes", "_get_rew", "rewards - costs", "rewards - 2 * costs"),
        ("Ant-v5", "native", "is_healthy", "<= max_z", "<= 1.2 * max_z"),
        ("Humanoid-v5", "native", "is_healthy", "< max_z", "< 0.8 * max_z"),
        ("InvertedPendulum-v5", "native", "step", "> 0.2", "> 0.25"),
        ("InvertedDoublePendulum-v5", "native", "step", "y <= 1", "y <= 0.9"),
    ],
)
def test_a_later_gymnasium_is_noticed(env_id, engine, method, old, new, later_release):
    later_release(load_env_creator(gymnasium.spec(env_id).entry_point), method, old, new)
    with pytest.raises(UnsupportedError, match=f"{env_id} differs from Gymnasium"):
        envscale.make(env_id, engine=engine)


def test_a_later_time_limit_is_noticed(later_release):
    limit = "self._elapsed_steps >= self._max_episode_steps"
    later_release(gymnasium.wrappers.TimeLimit, "step", limit, limit.replace(">=", ">"))
    with pytest.raises(UnsupportedError, match="in truncated"):
        envscale.make("Pendulum-v1", engine="native")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, 1.1) for name in ("LINK_LENGTH_1", "LINK_MASS_2", "LINK_COM_POS_1", "LINK_MOI")),
        *((name, 30) for name in ("MAX_VEL_1", "MAX_VEL_2")),
        *(("AVAIL_TORQUE", torques) for torques in ([-2, 0, 1], [-1, 1, 1], [-1, 0, 2])),
        ("dt", 0.1),
        ("torque_noise_max", 0.1),
        ("book_or_nips", "nips"),
    ],
)
def test_a_constant_that_changes_after_a_first_check_is_noticed(name, value, monkeypatch):
    envscale.make("Acrobot-v1", engine="native").close()
    monkeypatch.setattr(AcrobotEnv, name, value)
    with pytest.raises(UnsupportedError, match="differs from Gymnasium"):
        envscale.make("Acrobot-v1", engine="native")


def test_a_check_that_compared_nothing_fails(tmp_path):
    with pytest.raises(UnsupportedError, match="cannot be checked"), Check("a", "b") as check:
        check.compare("no rows", {"qpos": np.zeros((0, 3))}, {"qpos": np.zeros((0, 3))})
    path = edited_model(tmp_path, "hopper.xml", ('timestep="0.002"', 'gravity="0 0 -1e15"'))
    with pytest.raises(UnsupportedError, match=r"cannot be checked against Gymnasium.*failed"):
        envscale.make("Hopper-v5", engine="native", xml_file=path)


def spoil_lanes(monkeypatch, spoil):
    def spoilt(physics, simd, starts):
        results = on_lanes(physics, simd, starts)
        spoil(results, simd)
        return results

    on_lanes = lanes_check._on_lanes
    monkeypatch.setattr(lanes_check, "_on_lanes", spoilt)


def test_lanes_must_take_some_pose_itself(monkeypatch):
    spoil_lanes(monkeypatch, lambda results, simd: results.is_done.fill(False))
    with pytest.raises(UnsupportedError, match="cannot be checked against MuJoCo"):
        envscale.make("Hopper-v5", engine="lanes")


@pytest.mark.skipif(simd_path() == lib.ES_SIMD_PORTABLE, reason="this CPU has no vector path")
def test_a_wrong_vector_path_of_lanes_gives_way_to_the_portable_one(monkeypatch):
    def spoil(results, simd):
        results.fields["qvel"] += 1e-3 * simd

    def first_step():
        with envscale.make("Hopper-v5", engine="lanes") as envs:
            envs.reset(seed=0)
            return envs.rollout(np.ones((20, 1, 3)))[0].tobytes()

    spoil_lanes(monkeypatch, spoil)
    with pytest.warns(RuntimeWarning, match="vector code of lanes differs"):
        result = first_step()
    monkeypatch.setenv("ENVSCALE_SIMD", "portable")
    assert result == first_step()


@pytest.mark.parametrize(
    "kwargs",
    [
        {"reward_clipping": False, "obs_type": "rgb"},
        pytest.param({"continuous": True, "episodic_life": True}, marks=pytest.mark.slow),
        pytest.param({"preset": "gymnasium", "screen_size": (40, 50)}, marks=pytest.mark.slow),
        pytest.param({"preset": "sb3", "n_stack": 3}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_atari_reaches_an_ending_and_a_time_limit(kwargs):
    if kwargs.get("preset") == "sb3":
        need_module("stable_baselines3")
    check = atari_check.compare_game(games()["pong"], kwargs)
    assert check.terminations and check.truncations


def test_atari_is_checked_where_its_reference_is_not_the_tested_one(later_release, monkeypatch):
    later_release(ale_py.env.AtariEnv, "step", "reward = 0.0", "reward = 0.5")
    monkeypatch.setattr(atari_check, "_needs_check", atari_check._needs_check.__wrapped__)
    monkeypatch.setitem(atari_check._TESTED_ALE_FILES, "env.py", 0)
    with pytest.raises(UnsupportedError, match=r"Pong.* differs from ale-py .* in the reward"):
        envscale.make("ALE/Pong-v5", preset="gymnasium", engine="native")
