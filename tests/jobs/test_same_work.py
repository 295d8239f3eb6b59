"""Every method steps the same task with the same actions, and counts its steps truly."""

import contextlib
import time
import zlib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import written_tasks
from ranks import rank_spec
from requirements import need_module

import envscale
from envscale.jobs.availability import users_kind
from envscale.jobs.envs.actions import action_batches
from envscale.jobs.envs.families import ATARI_DEFAULTS, frame_skip
from envscale.jobs.envs.reference import make_env
from envscale.jobs.errors import UnavailableError
from envscale.jobs.methods import METHODS, described
from envscale.study.result import CellResult
from envscale.study.spec import EnvSpec, MethodSpec
from envscale.tasks import registry

DATA = Path(__file__).parent / "data"
SHORT_ANT = EnvSpec("Ant-v5", kwargs={"frame_skip": 3, "max_episode_steps": 12})


def opened(env, method, **cell):
    rank = rank_spec(env, method, **{"num_envs": 2, "seed": 3, **cell})
    return contextlib.closing(METHODS[rank.cell.method.name].open(rank))


def after_steps(env, method, calls, **cell):
    """Checksums of the last observations and rewards."""
    with opened(env, method, **cell) as stepper:
        assert stepper.run(calls) == 2 * calls
        observations, rewards = stepper.latest[:2]
        return [
            zlib.crc32(np.array(part).tobytes()) for part in (observations, np.float64(rewards))
        ]


@pytest.mark.parametrize("method", ["subprocess", "process", "native_sync", "separate"])
@pytest.mark.parametrize("env", [EnvSpec("CartPole-v1"), SHORT_ANT], ids=lambda env: env.id)
def test_methods_end_on_the_bytes_of_the_for_loop(env, method):
    assert after_steps(env, method, 80, workers=2) == after_steps(env, "forloop", 80)


def test_a_users_task_runs_in_numpy_and_on_both_engines_in_c():
    env = EnvSpec("written_tasks:Reach", kwargs={"noise": 0.5})
    ends = []
    for method in ("forloop", "native_sync", "lanes"):
        with opened(env, method) as stepper:
            stepper.run(30)
            ends.append(np.array(stepper.latest[0]))
    np.testing.assert_allclose(ends[1:], [ends[0]] * 2, atol=1e-5)


def test_another_seed_ends_elsewhere():
    assert after_steps("CartPole-v1", "forloop", 80, seed=4) != after_steps(
        "CartPole-v1", "forloop", 80
    )


@pytest.mark.parametrize(
    ("method", "noops"), [("ale_vector", 0), ("native_sync", 0), ("envpool_sync", 1)]
)
def test_pong_has_the_same_preprocessing_everywhere(method, noops):
    if method == "envpool_sync":
        need_module("envpool")
    still = {"noop_max": noops, "repeat_action_probability": 0.0, "use_fire_reset": False}
    env = EnvSpec("ALE/Pong-v5", kwargs=still)
    assert after_steps(env, method, 40, batch_size=2) == after_steps(env, "forloop", 40)


def test_the_atari_settings_are_what_make_vec_gives_by_default():
    import ale_py

    gymnasium.register_envs(ale_py)
    ends = []
    for settings in ({}, ATARI_DEFAULTS):
        with contextlib.closing(gymnasium.make_vec("ALE/Pong-v5", 1, **settings)) as pool:
            pool.reset(seed=1)
            for actions in action_batches(pool.single_action_space, 1, 1.0, seed=0)[:60]:
                observations = pool.step(actions)[0]
            ends.append(observations.tobytes())
    assert ends[0] == ends[1]


@pytest.mark.slow
def test_cheetah_run_is_dm_controls_own():
    need_module("dm_control")
    env = "dm_control/cheetah-run-v0"
    with opened(env, "forloop") as plain, opened(env, "native_sync") as native:
        assert plain.run(20) == native.run(20)
        for key in ("position", "velocity"):
            theirs = [step.observation[key] for step in plain.latest]
            assert np.array_equal(native.latest[0][key], theirs)
    assert after_steps(env, "subprocess", 20)[-1] == after_steps(env, "native_sync", 20)[-1]


@pytest.mark.parametrize("method", ["forloop", "subprocess", "process"])
def test_the_steps_reported_are_the_steps_made_with_resets(method, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(DATA)
    tally = tmp_path / "tally"
    with opened(EnvSpec("tally:Tally", kwargs={"path": str(tally)}), method, workers=2) as stepper:
        before = tally.stat().st_size
        reported = stepper.run(55)
        made = tally.read_text()[before:]
    assert reported == len(made) == 110
    assert made.count("r") == 10
    assert set(made) == set("012r")


@pytest.mark.parametrize(
    "method", ["native_async", "native_numa", "native_auto", "envpool_async", "ale_vector"]
)
def test_an_asynchronous_method_counts_only_the_batches_received(method):
    if method == "envpool_async":
        need_module("envpool")
    env = "ALE/Pong-v5" if method == "ale_vector" else "CartPole-v1"
    with opened(env, method, workers=2, num_envs=3, batch_size=2) as stepper:
        assert stepper.run(10) == 20
        assert len(stepper.latest[0]) == 2


def test_frame_skips_are_gymnasiums():
    for env_id in registry.ids("native", "mujoco"):
        with make_env(EnvSpec(env_id)) as env:
            assert frame_skip(EnvSpec(env_id)) == env.unwrapped.frame_skip
    others = SHORT_ANT, EnvSpec("ALE/Pong-v5"), EnvSpec("Acrobot-v1")
    assert list(map(frame_skip, others)) == [3, 4, 1]


@pytest.mark.parametrize("method", ["forloop", "subprocess", "process", "native_async", "lanes"])
def test_a_recipe_makes_the_pool_that_was_measured(method):
    cell = rank_spec(SHORT_ANT, method, num_envs=2).cell
    pool = eval(METHODS[method].recipe(cell), {"envscale": envscale, "gymnasium": gymnasium})
    with contextlib.closing(pool), opened(SHORT_ANT, method) as stepper:
        assert type(pool) is type(stepper.pool)
        for name in ("num_envs", "batch_size", "engine", "observation_space"):
            assert getattr(pool, name, None) == getattr(stepper.pool, name, None)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["forloop", "process", "native_sync"])
def test_the_recipe_of_a_users_task_makes_its_envs(method, monkeypatch):
    monkeypatch.chdir(Path(written_tasks.__file__).parent)
    env = EnvSpec("written_tasks:Reach", kwargs={"noise": 0})
    result = CellResult(rank_spec(env, method, num_envs=2).cell, "ok")
    modules = {"envscale": envscale, "gymnasium": gymnasium, "written_tasks": written_tasks}
    with contextlib.closing(eval(described(result, users_kind).recipe, modules)) as pool:
        expected, _ = envscale.TaskEnv(written_tasks.Reach(0)).reset(seed=0)
        np.testing.assert_allclose(pool.reset(seed=0)[0][0], expected)


class TestEnvPool:
    @pytest.fixture(autouse=True)
    def installed(self):
        need_module("envpool")

    def test_it_gets_every_atari_setting(self):
        with opened("ALE/Pong-v5", "envpool_sync") as stepper:
            config = stepper.pool.config
        assert config["repeat_action_probability"] == 0.25  # its own default is 0
        assert config["reward_clip"] and config["use_fire_reset"] and not config["episodic_life"]
        assert (config["max_episode_steps"], config["noop_max"]) == (27_000, 30)

    def test_its_ant_observes_as_much_as_gymnasiums(self):
        with opened(SHORT_ANT, "envpool_sync") as stepper, make_env(SHORT_ANT) as reference:
            stepper.run(1)
            assert stepper.latest[0][0].shape == reference.observation_space.shape
            assert stepper.pool.config["frame_skip"] == 3

    @pytest.mark.parametrize(("options", "threads"), [({}, 2), ({"threads": 1}, 1)])
    def test_it_gets_the_threads_asked_for(self, options, threads):
        method = MethodSpec("envpool_async", options=options)
        with opened("CartPole-v1", method, workers=2, num_envs=6) as stepper:
            assert stepper.pool.config["num_threads"] == threads

    def test_it_is_never_pinned_outside_the_planned_cpus(self):
        with pytest.raises(UnavailableError, match="consecutive CPUs"):
            opened("CartPole-v1", MethodSpec("envpool_sync", options={"pin": True}), cpus=(0, 2))

    def test_a_setting_that_it_lacks_is_not_dropped(self):
        with pytest.raises(UnavailableError, match="has no setting sutton_barto_reward"):
            opened(EnvSpec("CartPole-v1", kwargs={"sutton_barto_reward": True}), "envpool_sync")


@pytest.mark.parametrize("env_id", ["Ant-v5", "Hopper-v5", "InvertedDoublePendulum-v5"])
def test_mujoco_batch_has_the_physics_and_the_episodes_of_gymnasium(env_id):
    spec = EnvSpec(env_id, kwargs={"max_episode_steps": 40})
    env = make_env(spec)
    env.reset(seed=3)
    actions, episodes, ended = action_batches(env.action_space, 1, 1.0, seed=3), 0, False
    with opened(spec, "mujoco_batch", num_envs=1) as stepper:
        for [action] in actions[:100]:
            if ended:
                episodes, ended = episodes + 1, False
                env.reset(seed=3 + episodes)
            else:
                ended = any(env.step(action)[2:4])
            assert stepper.run(1) == 1
            assert stepper.latest[0][0] == pytest.approx(env.unwrapped.state_vector(), abs=1e-6)
            assert stepper.latest[1][0] == ended
    assert episodes >= 2


@pytest.mark.parametrize("method", ["native_sync", "native_async", "process_async"])
def test_a_pause_comes_before_every_step_and_keeps_the_thread_busy(method):
    with opened("CartPole-v1", method, pause=0.002) as stepper:
        began, used = time.perf_counter(), time.thread_time()
        assert stepper.run(20) == 20 * stepper.rank.batch_size
        assert time.perf_counter() - began >= 0.04 and time.thread_time() - used > 0.005


@pytest.mark.parametrize(
    ("method", "batch_size"),
    [
        *((name, 3) for name in ("forloop", "native_sync", "mujoco_batch", "envpool_sync")),
        *((name, 2) for name in ("native_async", "envpool_async")),
    ],
)
def test_methods_time_a_reset_and_count_the_episodes_that_end(method, batch_size):
    if method.startswith("envpool"):
        need_module("envpool")
    env = EnvSpec("HalfCheetah-v5", kwargs={"max_episode_steps": 9})
    with opened(env, method, num_envs=3, batch_size=batch_size) as stepper:
        assert stepper.time_reset() > 0
        steps = stepper.run(300)
        assert sum(stepper.episode_ends) == pytest.approx(steps / 10, abs=3)


def test_ale_pys_async_pool_is_never_reset_again(monkeypatch):
    """That would race with the envs that are still resetting, and corrupt their emulators."""
    with opened("ALE/Pong-v5", "ale_vector", workers=2, num_envs=3, batch_size=2) as stepper:
        monkeypatch.setattr(stepper.pool, "reset", lambda **_: pytest.fail("it was reset"))
        assert stepper.time_reset() > 0
        assert stepper.run(10) == 20
