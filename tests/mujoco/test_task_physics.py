"""What the two C engines do for a task: its writes, its reads, and the model of each env."""

import operator

import mujoco
import numpy as np
import pytest
from busy_task import busy, model
from equality import assert_same
from gymnasium.vector import SyncVectorEnv

import envscale
from envscale import quaternions
from envscale.errors import UnsupportedError
from envscale.mujoco.expansion import FIELDS, Models
from envscale.mujoco.places import model_field

ENGINES = ("native", "lanes")


def make(task, engine, num_envs=5, num_threads=1):
    return envscale.make(task, num_envs, num_threads=num_threads, engine=engine)


def actions_for(envs, steps):
    return np.random.default_rng(0).uniform(-1, 1, (steps, *envs.action_space.shape))


def assert_close(ours, theirs):
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("seed", range(8))
def test_the_native_engine_gives_the_bits_of_an_mjdata_for_each_env(seed):
    theirs = SyncVectorEnv([lambda: envscale.TaskEnv(busy(seed))] * 3)
    with make(busy(seed), "native", 3, 2) as ours:
        assert_same(dict(ours.reset(seed=seed)[0]), dict(theirs.reset(seed=seed)[0]))
        for actions in actions_for(ours, 18):
            found, expected = ours.step(actions), theirs.step(actions)
            assert_same((dict(found[0]), *found[1:4]), (dict(expected[0]), *expected[1:4]))


@pytest.mark.parametrize("seed", range(6))
def test_lanes_takes_the_native_engines_states_and_follows_it(seed):
    task = busy(seed, on_lanes=True)
    with make(task, "lanes", 9, 2) as ours, make(task, "native", 9) as theirs:
        assert_close(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0])
        for step, actions in enumerate(actions_for(ours, 18)):
            giver, taker = (ours, theirs) if step % 2 else (theirs, ours)
            taker.set_state(giver.get_state())
            assert_close(ours.step(actions)[0], theirs.step(actions)[0])
        assert ours.fallback_share < 0.05


@pytest.mark.parametrize("engine", ENGINES)
def test_an_env_goes_on_alike_in_any_place_and_on_any_thread(engine):
    task = busy(4, on_lanes=True)
    with make(task, engine, 11, 3) as many, make(task, engine, 1) as one:
        many.reset(seed=0), one.reset(seed=99)
        actions = actions_for(many, 12)
        many.step(actions[0])
        one.set_state(many.get_state([6]))
        for action in actions:
            expected = {name: values[6:7] for name, values in many.step(action)[0].items()}
            assert_same(dict(one.step(action[6:7])[0]), expected)


class Redrawn(envscale.Task):
    def __init__(self, names):
        super().__init__(model("implicitfast"), substeps=3)
        self.model.opt.gravity[0], self.model.dof_damping[:6] = 0.1, 0.01
        self.names = names

    def reset(self, env):
        for name in self.names:
            values = operator.attrgetter(name)(env)
            if name.endswith("quat"):
                values[2:] = quaternions.multiply(values[2:], [np.cos(0.1), 0, np.sin(0.1), 0])
            else:
                first = 2 if name in ("body_ipos", "body_pos", "geom_pos") else 0
                values[first:] *= env.uniform(0.9, 1)

    def reward(self, env):
        return 0

    def observe(self, env):
        return {"qvel": env.qvel, "sensordata": env.sensordata[1:], "qacc": env.qacc}


@pytest.mark.parametrize("part", range(6))
def test_each_field_that_may_differ_may_be_drawn(part):
    task = Redrawn([name for name in list(FIELDS)[part::6] if model_field(model(), name).size])
    alone = envscale.TaskEnv(task)
    for engine in ENGINES:
        with make(task, engine, 4) as envs:
            envs.reset(seed=0), alone.reset(seed=3)
            for actions in actions_for(envs, 8):
                found = {name: rows[3] for name, rows in envs.step(actions)[0].items()}
                assert_close(found, alone.step(actions[3])[0])
            assert engine == "native" or envs.fallback_share == 0


class Tuned(envscale.Task):
    """Parameters decide what it writes to its model."""

    def __init__(self):
        super().__init__(model(), substeps=2, max_episode_steps=4)

    def reset(self, env):
        env.body_mass[2] *= env.parameter("at reset", 2.0)

    def before_step(self, env, action):
        env.ctrl[:] += 0.1 * action + env.uniform(-0.1, 0.1)
        env.memory("steps")[:] += 1
        env.body_mass[3] *= env.parameter("in a step", 1.0)
        env.pair_friction[0, :2] = env.parameter("friction", [0.7, 0.7])

    def reward(self, env):
        return env.memory("steps")[0]

    def observe(self, env):
        names = ("qvel", "ctrl", "sensordata", "body_mass", "body_subtreemass")
        return {name: getattr(env, name) for name in names}


@pytest.mark.parametrize("friction", [[1e-5, 1e-5], [0.3, 0.9]], ids=["in a step", "for good"])
def test_a_step_that_falls_back_runs_each_hook_once(friction):
    with make(Tuned(), "lanes") as ours, make(Tuned(), "native") as theirs:
        for envs in (ours, theirs):
            envs.set_attr("friction", [friction, [0.7, 0.7], friction, [0.5, 0.5], [0.6, 0.6]])
            envs.reset(seed=0)
        for actions in actions_for(ours, 9):
            ours.set_state(theirs.get_state())
            found, expected = ours.step(actions), theirs.step(actions)
            assert_close(found[0], expected[0])
            assert_same(found[1], expected[1])
        assert 0.1 < ours.fallback_share <= 0.4


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("parameter", "value", "message"),
    [
        ("at reset", -1.0, r"body_mass\[2\] as the task wrote it must be above 0, not -"),
        ("in a step", np.inf, r"body_mass\[3\] as the task wrote it must be a finite number"),
    ],
)
def test_a_bad_value_fails_its_env_alone_until_the_next_reset(engine, parameter, value, message):
    with make(Tuned(), engine) as envs, make(Tuned(), engine) as spared:
        envs.reset(seed=0), spared.reset(seed=0)
        usual = envs.get_attr(parameter)
        envs.set_attr(parameter, [*usual[:2], value, *usual[3:]])
        failures = []
        for actions in actions_for(envs, 5):
            spared.step(actions)
            try:
                envs.step(actions)
            except envscale.EnvError as error:
                failures.append(error)
        with pytest.raises(envscale.EnvError, match=f"env 2.*{message}"):
            raise failures[0]
        assert_same(np.delete(envs.qvel, 2, 0), np.delete(spared.qvel, 2, 0))
        envs.set_attr(parameter, list(usual))
        assert_same(envs.reset(seed=1), spared.reset(seed=1))
        assert_same(envs.step(actions), spared.step(actions))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_task_starts_each_episode_from_the_values_that_the_user_expanded(engine):
    with make(Tuned(), engine, 2) as envs:
        envs.expand("body_mass")[1] *= 1.5
        envs.expand("dof_damping")[1, 6:] *= 3
        task = Tuned()
        task.model.body_mass *= 1.5
        task.model.dof_damping[6:] *= 3
        mujoco.mj_setConst(task.model, mujoco.MjData(task.model))
        alone = envscale.TaskEnv(task)
        for seed in (0, 5):
            envs.reset(seed=seed), alone.reset(seed=seed + 1)
            for actions in actions_for(envs, 3):
                found = {name: rows[1] for name, rows in envs.step(actions)[0].items()}
                assert_close(found, alone.step(actions[1])[0])


class OnAPad(envscale.Task):
    def __init__(self):
        scene = """<mujoco><worldbody>
          <body name="pad" mocap="true" pos="0 0 .2"><geom type="box" size=".3 .3 .05"/></body>
          <body pos="0 0 .35"><freejoint/><geom size=".1"/>
            <body pos="0 0 .2"><joint name="arm" axis="0 1 0"/><geom size=".02" pos=".1 0 0"/>
          </body></body></worldbody>
          <actuator><position joint="arm" kp=".01"/></actuator></mujoco>"""
        super().__init__(mujoco.MjModel.from_xml_string(scene), substeps=3)

    def reset(self, env):
        env.qpos0[7] += env.uniform(0, 0.1)

    def reward(self, env):
        return 0

    def observe(self, env):
        return {"qpos": env.qpos, "pad": env.ray([0.2, 0.2, 1], [0, 0, -1])}


@pytest.mark.parametrize("engine", ENGINES)
def test_an_episode_starts_at_the_expanded_qpos0_and_mocap_positions(engine):
    task = OnAPad()
    with make(task, engine, 2) as envs:
        for name, index, value in (
            ("qpos0", 7, 0.2),
            ("qpos0", 0, 0.1),
            ("body_pos", (1, 2), 0.21),
        ):
            envs.expand(name)[1][index] = model_field(task.model, name)[index] = value
        mujoco.mj_setConst(task.model, mujoco.MjData(task.model))
        alone = envscale.TaskEnv(task)
        for seed in (0, 5):
            first = envs.reset(seed=seed)[0]
            alone.reset(seed=seed + 1)
            assert first["qpos"][:, [0, 7]].tolist() == [[0, 0], [0.1, 0.2]]
            assert first["pad"].ravel() == pytest.approx([0.75, 0.74])
            for actions in actions_for(envs, 3):
                found = {name: rows[1] for name, rows in envs.step(actions)[0].items()}
                assert_close(found, alone.step(actions[1])[0])


def test_lanes_refuses_an_output_that_it_lacks_by_name():
    task = busy(0)
    task.read = ["qfrc_bias"]
    with pytest.raises(UnsupportedError, match="lanes does not compute qfrc_bias"):
        make(task, "lanes")


def model_with_a_mesh():
    spec = mujoco.MjSpec.from_string("""<mujoco><worldbody><body><freejoint/>
      <geom size=".1"/><geom size=".1" pos=".2 .1 0"/><geom type="mesh" mesh="m" contype="0"/>
    </body></worldbody></mujoco>""")
    spec.add_mesh(name="m", uservert=np.random.default_rng(0).normal(size=900))
    return spec.compile()


def test_an_env_has_no_copy_of_the_bounding_volumes_of_meshes():
    own = model_with_a_mesh()
    models = Models(own, own, 1)
    models.serve(2, "env")
    models.expand("body_ipos")
    assert len(models.in_use["bvh_aabb"][0]) == own.body_bvhnum.sum() < own.nbvh / 5


def test_nor_has_a_batch_and_its_models_are_whole():
    own = model_with_a_mesh()
    batch = envscale.Batch(own, 2)
    batch.expand("body_ipos")[1, 1] += 0.3
    assert batch.expanded("bvh_aabb") is None
    expected = batch.get_model(0)
    expected.body_ipos[1] += 0.3
    mujoco.mj_setConst(expected, mujoco.MjData(expected))
    found = batch.get_model(1)
    np.testing.assert_array_equal(found.bvh_aabb, expected.bvh_aabb)
    assert (found.bvh_aabb != own.bvh_aabb).any()
    assert found.opt.disableflags == own.opt.disableflags


def test_masses_that_move_a_center_by_rounding_alone_stay_on_lanes():
    task = busy(0, on_lanes=True)
    task.scaled = {"reset": ["body_mass"], "before_step": [], "after_step": []}
    with make(task, "lanes", 200) as envs:
        envs.reset(seed=0)
        envs.step(actions_for(envs, 1)[0])
        assert envs.fallback_share == 0
