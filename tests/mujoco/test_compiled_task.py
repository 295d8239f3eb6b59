"""A user's Task as a pool. The suites in tests/pool run such tasks too."""

import copy
import functools

import gymnasium
import numpy as np
import pytest
from tasks import random_actions
from written_tasks import Asymmetric, Plain, Reach, Switch

import envscale

IN_C = ("native", "lanes")
ENGINES = (*IN_C, pytest.param("process", marks=pytest.mark.slow))


def make(task, num_envs, engine, **kwargs):
    return envscale.make(task, num_envs, engine=engine, num_threads=1, **kwargs)


def assert_close(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, list | tuple):
        for own, expected in zip(ours, theirs, strict=True):
            assert_close(own, expected)
    else:
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours * 1.0, theirs * 1.0, rtol=1e-5, atol=1e-5)


class Growing(Plain):
    """It changes its model, and kicks the ball, in the middle of an episode."""

    def reset(self, env):
        env.memory("mass")[:] = env.body("upper").subtreemass

    def info(self, env):
        return {"growth": env.body("upper").subtreemass / env.memory("mass")}

    def before_step(self, env, action):
        super().before_step(env, action)
        env.body("upper").mass[:] *= 1.1
        env.joint("ball").qvel[2] += env.uniform(0, 0.2)

    def after_step(self, env):
        env.opt.gravity[0] += 0.5
        env.qfrc_applied[0] = env.normal()


@pytest.mark.slow
@pytest.mark.parametrize("task", [Reach, Asymmetric, Switch, Growing])
def test_one_seed_gives_the_same_episodes_on_every_engine(task):
    results = []
    for engine in (*IN_C, "process"):
        with make(task, 9, engine, max_episode_steps=15) as envs:
            assert (envs.engine, envs.spec.id) == (engine, task.__name__)
            actions = random_actions(envs.single_action_space, 35, 9)
            results.append((envs.reset(seed=4), envs.rollout(actions)))
    assert results[-1][1][3].any()
    assert_close(results[0], results[-1])
    assert_close(results[1], results[-1])


@pytest.mark.parametrize("engine", ENGINES)
def test_parameters_change_at_run_time_and_outlast_a_reset(engine):
    with make(Reach(), 3, engine) as envs:
        assert envs.get_attr("scale") == (0.5,) * 3
        envs.set_attr("drift", np.array([0, 0, 2]))
        envs.set_attr("drift", [0, np.array([0, 4, 0])], env_ids=[0, 2])
        before = envs.reset(seed=0)[1]["target"]
        moved = envs.step(np.zeros((3, 3)))[4]["target"] - before
        np.testing.assert_allclose(moved / 0.015, [[0, 0, 0], [0, 0, 2], [0, 4, 0]], atol=1e-9)

        state = envs.get_state()
        envs.set_attr("drift", 1)
        envs.set_state(state)
        assert envs.get_attr("drift")[2].tolist() == [0, 4, 0]
        for name, value, words in [
            ("scales", 1, "did you mean 'scale'"),
            ("scale", np.ones(3), "a list as a value for each env"),
            ("scale", np.nan, "takes numbers"),
            ("scale", "high", "takes numbers"),
        ]:
            with pytest.raises((AttributeError, ValueError, envscale.EnvError), match=words):
                envs.set_attr(name, value)
        assert envs.get_attr("scale") == (0.5,) * 3


class Fragile(Plain):
    def reward(self, env):
        return {"fine": 1, "root": np.sqrt(env.parameter("square", 1.0))}

    def observe(self, env):
        return {"pose": env.qpos, "inverse": 1 / env.parameter("divisor", 1.0)}

    def after_step(self, env):
        env.body_mass[2] = env.parameter("mass", 1.0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("engine", ENGINES)
def test_a_bad_value_names_itself_and_its_env(engine):
    with make(Fragile(), 3, engine) as envs:
        for name, value, words in [
            ("square", -1, "the reward term 'root' is not finite"),
            ("divisor", 0, "the observation 'inverse' is not finite"),
            ("mass", -1, "body_mass.* -1"),
        ]:
            envs.reset(seed=0)
            envs.set_attr(name, [1, value, 1])
            with pytest.raises(envscale.EnvError, match=f"(?s)env 1.*{words}") as caught:
                envs.rollout(np.zeros((2, 3, 2)))
            assert caught.value.env_ids == (1,)
            envs.set_attr(name, 1)


def test_a_task_that_no_step_can_check_is_refused():
    class Hopeless(Plain):
        def reward(self, env):
            return {"log": np.log(-1 - env.qpos[0] ** 2)}

    with pytest.raises(envscale.TaskError, match=r"env 0.*the reward term 'log' is not finite"):
        envscale.make(Hopeless())


def test_a_compiled_task_that_differs_from_its_hooks_is_not_used():
    class Outside(Plain):
        def reward(self, env):
            return isinstance(env.qpos, np.ndarray)

    with pytest.raises(envscale.UnsupportedError, match=r"differs .* in the reward"):
        make(Outside(), 1, "native")
    with pytest.warns(envscale.SlowPathWarning), make(Outside(), 1, "auto") as envs:
        assert envs.engine == "process"


def edited(change):
    task = Plain()
    change(task)
    return task


def with_hook(**hooks):
    return type("Plain", (Plain,), hooks)()


@pytest.mark.parametrize("engine", ENGINES[::2])
def test_a_state_of_another_version_is_refused(engine):
    def saved(task):
        with make(task, 1, engine) as envs:
            envs.reset(seed=0)
            return envs.get_state()

    others = [
        edited(lambda task: task.model.body_mass.__imul__(2)),
        edited(lambda task: task.model.site_pos.__imul__(2)),
        edited(lambda task: setattr(task, "substeps", 3)),
        with_hook(reward=lambda self, env: 2 * Plain.reward(self, env)),
        with_hook(observe=lambda self, env: Plain.observe(self, env)[::-1]),
    ]
    with make(Plain(), 1, "lanes" if engine == "native" else engine) as envs:
        envs.set_state(saved(Plain()))
        for other in others:
            with pytest.raises(ValueError, match="another task"):
                envs.set_state(saved(other))


@pytest.mark.parametrize("engine", IN_C)
def test_a_reset_draws_around_the_expanded_values(engine):
    with make(Reach(), 2, engine) as envs:
        usual = envs.reset(seed=0)[0][:, -1]
        envs.expand("body_mass")[1] *= 3
        for _ in range(2):
            np.testing.assert_allclose(envs.reset(seed=0)[0][:, -1], usual * [1, 3])


def test_a_change_to_the_task_after_make_reaches_neither_the_pool_nor_its_copy():
    task = Reach()
    with make(task, 2, "native") as envs:
        first = envs.reset(seed=0)[0]
        task.noise, task.model.opt.timestep = 5, 1
        with copy.deepcopy(envs) as twin:
            np.testing.assert_array_equal(twin.reset(seed=0)[0], first)


def test_every_way_to_name_a_task_and_a_list_of_variants():
    ways = [Reach(0), "written_tasks:Reach", "written/Reach-v0", functools.partial(Reach, noise=0)]
    for named in ways:
        with envscale.make(named, **{"noise": 0} if isinstance(named, str) else {}) as envs:
            assert envs.engine == "native" and envs.spec.max_episode_steps == 50
            np.testing.assert_array_equal(envs.reset()[0][:, :2], envs.qpos[:, :2])
    with envscale.make([Reach(0), Reach(1)], 4, engine="native") as envs:
        envs.set_attr("scale", [1, 2, 3, 4])
        assert envs.get_attr("scale") == (1, 2, 3, 4)
        assert (envs.reset()[0][:, 0] == envs.qpos[:, 0]).tolist() == [True, False] * 2


class Tuned(Reach):
    def __init__(self, spread=1.0):
        super().__init__()
        self.spread = spread

    def reset(self, env):
        super().reset(env)
        env.body("upper").mass[:] *= env.parameter("spread", self.spread)


@pytest.mark.parametrize("engine", IN_C)
def test_each_variant_has_its_own_defaults(engine):
    with make([Tuned(2), Tuned(3)], 4, engine) as envs:
        assert envs.get_attr("spread") == (2, 3, 2, 3)
        assert envs.reset(seed=0)[0].any(axis=1).all()


@pytest.mark.parametrize("engine", IN_C)
def test_a_builder_may_seed_its_env(engine):
    def build():
        env = gymnasium.wrappers.NormalizeObservation(envscale.TaskEnv(Tuned))
        env.reset(seed=5)
        return env

    with make(build, 1, engine) as envs:
        assert_close(envs.reset()[0][0], build().reset()[0])


def test_a_builder_that_has_changed_its_env_keeps_the_change():
    def build():
        env = gymnasium.wrappers.ClipAction(envscale.TaskEnv(Plain))
        env.set_wrapper_attr("weight", 3)
        return env

    with pytest.warns(envscale.SlowPathWarning), make(build, 1, "auto") as envs:
        assert envs.get_attr("weight") == (3,)


def test_lanes_converges_only_where_the_task_or_the_call_allows():
    task = edited(lambda task: setattr(task.model.opt, "iterations", 1))
    with pytest.raises(envscale.UnsupportedError, match="converge"):
        make(task, 1, "lanes")
    make(task, 1, "lanes", converge=True).close()
    task.converge = True
    make(task, 1, "lanes").close()
