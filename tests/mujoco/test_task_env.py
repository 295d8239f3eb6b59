"""What the hooks of an envscale.Task mean, against MuJoCo driven by hand."""

import contextlib

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from written_tasks import IDS, Plain, Reach, model

import envscale


def observing(function, base=Plain, **attributes):
    members = {"observe": lambda self, env: function(env), **attributes}
    return envscale.TaskEnv(type("Observing", (base,), members)())


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("env_id", IDS)
def test_gymnasium_makes_and_accepts_a_registered_task(env_id):
    check_env(gymnasium.make(env_id).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("reads_new_state", [True, False])
def test_outputs_are_of_the_new_state_or_as_mj_step_leaves_them(reads_new_state):
    def outputs(env):
        return {"tip": env.site("tip").xpos, "sensors": env.sensor("speed", "jolt").data}

    env = observing(outputs, reads_new_state=reads_new_state)
    env.reset(seed=3)
    m = model()
    data = mujoco.MjData(m)
    data.qpos[:2] += np.random.default_rng(3).uniform(-0.5, 0.5, 2)
    data.ctrl[:] = [0.5, -1]
    mujoco.mj_step(m, data, 2)
    jolt = data.sensor("jolt").data.copy()
    if reads_new_state:
        mujoco.mj_forward(m, data)
    seen = env.step(np.array([0.5, -1]))[0]
    np.testing.assert_array_equal(seen["tip"], data.site("tip").xpos)
    np.testing.assert_array_equal(seen["sensors"], [*data.sensor("speed").data, *jolt])


VIEWS = {
    "body": ("lower", "xpos xmat xquat cvel cfrc_ext subtree_com xfrc_applied", "mass ipos"),
    "joint": ("ball", "qpos qvel qacc xanchor qfrc_bias", "range qpos0 damping stiffness"),
    "geom": ("ball", "xpos xmat", "friction size bodyid"),
    "site": ("tip", "xpos xmat", "pos"),
    "actuator": ("elbow", "ctrl force length velocity", "gear ctrlrange"),
    "sensor": ("jolt", "data", "dim"),
}


@pytest.mark.parametrize(("kind", "part"), [(k, v[0]) for k, v in VIEWS.items()] + [("joint", 1)])
def test_named_views_are_mujocos(kind, part):
    of_data, of_model = (names.split() for names in VIEWS[kind][1:])
    env = observing(lambda e: {n: getattr(getattr(e, kind)(part), n) for n in of_data + of_model})
    env.reset(seed=0)
    seen = env.step(np.ones(2))[0]
    for owner, names in ((env.data, of_data), (env.model, of_model)):
        for name in names:
            expected = getattr(getattr(owner, kind)(part), name)
            assert (seen[name].shape, seen[name].tolist()) == (expected.shape, expected.tolist())


def test_a_reset_starts_from_the_model_as_loaded_with_its_memory_and_inputs_cleared():
    env = envscale.TaskEnv(Reach())
    first, _ = env.reset(seed=1)
    for _ in range(4):
        env.step(np.ones(3))
    assert env.data.xfrc_applied.any()
    np.testing.assert_array_equal(env.reset(seed=1)[0], first)
    assert not first[2:6].any() and not env.data.xfrc_applied.any() and not env.data.ctrl.any()
    mass = env.model.body("lower").mass[0]
    assert first[-1] == mass != model().body("lower").mass[0]
    assert env.model.body("lower").subtreemass[0] == mass  # which mj_setConst derives


def test_draws_are_those_of_numpys_generator():
    def draws(env):
        return np.hstack([env.uniform([0, 5], [1, 9]), env.normal(2, 3, 2), env.integers(3, 6, 99)])

    seen, _ = observing(draws, reset=lambda self, env: None).reset(seed=7)
    rng = np.random.default_rng(7)
    np.testing.assert_allclose(seen[:4], [*rng.uniform([0, 5], [1, 9]), *rng.normal(2, 3, 2)])
    assert set(seen[4:]) == {3, 4, 5}


def test_contacts_of_geoms_and_of_bodies():
    def flags(env):
        both, world = env.body("ball", "lower"), env.body("world")
        pairs = [(env.geom("floor"), env.body("ball")), (env.geom("ball"), env.geom("step"))]
        return np.hstack(
            [env.touching(both), env.touching(both, world), *(env.touching(*p) for p in pairs)]
        )

    env = observing(flags)
    assert not env.reset(seed=0)[0].any()
    landed = [env.step(np.zeros(2))[0] for _ in range(10)][-1]
    assert landed.tolist() == [1, 0, 1, 0, 1, 0]


def test_rays_and_a_height_scan_that_turns_with_the_heading():
    def reset(self, env):
        env.joint("ball").qpos[:] = [2, -1, 0.5, *envscale.quaternions.from_axis_angle(UP, TURN)]

    def distances(env):
        start, down = [2, -1, 1], [0, 0, -1]
        rays = [env.ray(start, down), env.ray(start, down, bodyexclude="ball"), env.ray(start, UP)]
        return np.hstack([*rays, env.height_scan(env.body("ball"), [[0, 0], [1, 0], [0, 9]])])

    seen, _ = observing(distances, reset=reset).reset()
    np.testing.assert_allclose(seen, [0.4, 1, -1, 0.5, 0.3, 10])


UP, TURN = [0, 0, 1], np.pi / 2


def test_terms_are_summed_and_given_as_infos():
    env = envscale.TaskEnv(Reach, max_episode_steps=2)
    assert list(env.reset(seed=0)[1]) == ["target"]
    _, reward, _, truncated, info = env.step(np.ones(3))
    assert reward == info["near"] + info["effort"] and not truncated
    assert env.step(np.ones(3))[3]


@pytest.mark.parametrize("engine", ["native", "lanes", "process"])
@pytest.mark.parametrize(("own", "registered"), [(3, 5), (5, 3), (-1, 4), (4, None)])
def test_a_registered_time_limit_ends_episodes_where_gymnasium_does(engine, own, registered):
    def length(envs):
        with contextlib.closing(envs):
            envs.reset(seed=0)
            return next(step for step in range(1, 9) if envs.step(np.zeros((1, 3)))[3][0])

    kwargs = {"task": Reach, "max_episode_steps": own}
    spec = EnvSpec("Limited-v0", "envscale:TaskEnv", max_episode_steps=registered, kwargs=kwargs)
    expected = length(gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make(spec)]))
    envs = envscale.make(spec, engine=engine)
    assert envs.spec.max_episode_steps == length(envs) == expected
    assert length(envscale.make(spec, engine=engine, max_episode_steps=7)) == 7


def test_print_works_on_the_process_engine(capfd):
    class Talking(Plain):
        def after_step(self, env):
            print("control", env.ctrl[0], flush=True)

    with envscale.make(Talking(), 2, engine="process", num_threads=1) as envs:
        envs.reset(seed=0)
        envs.step(np.full((2, 2), 0.25))
    assert capfd.readouterr().out.count("control 0.25") == 2
