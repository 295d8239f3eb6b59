"""A model for each env, and qpos and qvel as arrays."""

import operator

import mujoco
import numpy as np
import pytest
from equality import assert_same
from lanes_tasks import lanes
from mujoco_tasks import native, random_actions, reference
from requirements import need_module

from envscale.mujoco.descriptions.control.common import ControlBuiltin
from envscale.mujoco.expansion import FIELDS
from envscale.pool import states


def randomise(ours, theirs, names, seed=0):
    """Both get the same random values. Ours are left for the caller to commit."""
    rng = np.random.default_rng(seed)
    for name in names:
        values = ours.expand(name)
        values *= rng.uniform(0.6, 1.5, values.shape)
        if name.endswith("quat"):
            values /= np.linalg.norm(values, axis=-1, keepdims=True)
        if name.startswith(("dof_", "jnt_", "tendon_", "opt.")):
            values += rng.uniform(0, 0.2, values.shape)
        if name.endswith("range"):
            values.sort()
        for env, row in zip(theirs.envs if theirs else (), values, strict=False):
            operator.attrgetter(name)(env.unwrapped.model)[:] = row
    for env in theirs.envs if theirs else ():
        mujoco.mj_setConst(env.unwrapped.model, mujoco.MjData(env.unwrapped.model))


def assert_step_alike(ours, theirs, steps):
    for step, actions in enumerate(random_actions(ours, steps, scale=0.5)):
        assert_same(ours.step(actions), theirs.step(actions), f"step {step}")


@pytest.mark.parametrize("name", FIELDS)
def test_each_ant_is_a_gymnasium_ant_with_that_model(name):
    with native("Ant-v5", 3, 2) as ours, reference("Ant-v5", 3) as theirs:
        randomise(ours, theirs, [name])
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        assert_step_alike(ours, theirs, 20)


@pytest.mark.parametrize(
    "env_id", ["Ant-v5", "Walker2d-v5", "Humanoid-v5", "QuadrupedWalk-v1", "BallInCupCatch-v1"]
)
def test_all_fields_at_once(env_id):
    names = list(FIELDS)
    if env_id.endswith("-v1"):
        need_module("dm_control")
        # With its legs moved at random, the quadruped has no start that is free of contacts.
        kept = (*ControlBuiltin.shared_fields, "wrap_prm", "body_pos")
        names = [name for name in names if name not in kept]
    limit = {"max_episode_steps": 25}
    with native(env_id, 2, 2, **limit) as ours, reference(env_id, 2, **limit) as theirs:
        randomise(ours, theirs, names)
        ours.set_const()
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        assert_step_alike(ours, theirs, 40)


def test_a_change_between_steps_takes_effect_without_set_const():
    with native("Ant-v5", 3, 2) as ours, reference("Ant-v5", 3) as theirs:
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        for seed, names in enumerate([[], ["body_mass"], ["geom_friction", "body_mass"]]):
            randomise(ours, theirs, names, seed)
            assert_step_alike(ours, theirs, 10)
        ours.expand("geom_friction")[1] = theirs.envs[1].unwrapped.model.geom_friction[:] = 0
        assert_step_alike(ours, theirs, 10)


def test_a_step_that_was_sent_keeps_the_values_that_it_was_sent_with():
    with native("Ant-v5", 8, 2) as ours, native("Ant-v5", 8) as plain:
        actions = random_actions(ours, 2)
        for envs in (ours, plain):
            envs.reset(seed=0)
        ours.send(actions[0])
        ours.expand("opt.gravity")[:] = 0
        ours.set_const()
        assert_same(ours.recv()[0], plain.step(actions[0])[0])
        assert (ours.rollout(actions[1:])[0][0] != plain.step(actions[1])[0]).any(axis=1).all()


def test_a_state_holds_its_envs_values():
    with native("Ant-v5", 3) as first, native("Ant-v5", 3, 2) as second:
        first.reset(seed=0)
        stock = first.get_state()
        randomise(first, None, ["body_mass", "geom_friction"])
        randomise(second, None, ["dof_damping"])
        actions = random_actions(first, 12)
        state, one = first.get_state(), first.get_state([2])
        expected = [first.step(each) for each in actions]

        second.set_state(state)
        assert_same([second.step(each) for each in actions], expected)
        assert_same(second.expand("body_mass"), first.expand("body_mass"))
        second.set_state(one)
        for each, result in zip(actions, expected, strict=True):
            assert_same(second.step(each[[2, 2, 2]])[0], result[0][[2, 2, 2]])

        second.set_state(stock)
        with native("Ant-v5", 3) as plain:
            plain.set_state(stock)
            assert_step_alike(second, plain, 12)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda env: env[:-8], "damaged"),
        (lambda env: env.replace(b"body_mass", b"body_quat"), "damaged"),
        (
            lambda env: env[:-8] + np.float64(0).tobytes(),
            "body_mass.* of the saved env must be above",
        ),
    ],
)
def test_damaged_values_in_a_state_are_refused(damage, message):
    with native("Hopper-v5", 1) as envs:
        envs.expand("body_mass")[:] *= 2
        envs.reset(seed=0)
        saved = states.unpack(state := envs.get_state())
        saved.envs[0] = damage(saved.envs[0])
        with pytest.raises(ValueError, match=message):
            envs.set_state(states.pack(saved))
        assert envs.get_state() == state


@pytest.mark.parametrize("call", ["set_const", "step", "reset", "get_state"])
def test_bad_values_are_refused_by_name_and_change_nothing(call):
    with native("Hopper-v5") as envs:
        envs.expand("dof_damping")[:] = 2
        envs.expand("body_mass")
        envs.expand("opt.gravity")
        envs.reset(seed=0)
        state, arguments = envs.get_state(), [np.zeros((2, 3))] if call == "step" else []
        for name, value, message in [
            ("body_mass", 0, r"body_mass\[2\] of env 1 must be above 0"),
            ("opt.gravity", np.nan, r"opt.gravity\[2\] of env 1 must be a finite number"),
            ("dof_damping", -1, r"dof_damping\[2\] of env 1 must be at least 0"),
        ]:
            envs.expand("dof_damping")[0] = 3
            envs.expand(name)[1, 2] = value
            with pytest.raises(ValueError, match=message):
                getattr(envs, call)(*arguments)
            assert envs.get_state() == state
            assert (envs.expand("dof_damping") == 2).all()


@pytest.mark.parametrize("make", [native, lanes])
@pytest.mark.parametrize(
    ("name", "row", "wanted"),
    [
        ("body_iquat", [0, 0, 0, 0], "a quaternion of unit length"),
        ("geom_quat", [1, 0, 0.1, 0], "a quaternion of unit length"),
        ("jnt_range", [1, -1], "a range whose ends have not crossed"),
        ("actuator_ctrlrange", [1, -1], "a range whose ends have not crossed"),
        ("geom_solref", [0.02, -1], "a solref of one sign"),
    ],
)
def test_both_engines_refuse_the_same_rows(make, name, row, wanted):
    with make("Ant-v5") as envs:
        before = envs.expand(name).copy()
        envs.expand(name)[1, 3] = row
        with pytest.raises(ValueError, match=rf"{name}\[3\] of env 1 must be {wanted}.*undone"):
            envs.set_const()
        assert (envs.expand(name) == before).all()


def test_listed_pairs_follow_a_solref_that_gives_stiffness_directly():
    with native("Ant-v5") as ours, reference("Ant-v5", 2) as theirs:
        ours.expand("geom_solref")[1, 0] = [-3000, -80]
        theirs.envs[1].unwrapped.model.geom_solref[0] = [-3000, -80]
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        assert_step_alike(ours, theirs, 20)


def test_bad_fields_and_shapes_are_refused_by_name():
    with native("Hopper-v5") as envs:
        with pytest.raises(ValueError, match="geom_type cannot differ between envs"):
            envs.expand("geom_type")
        with pytest.raises(ValueError, match="did you mean 'body_mass'"):
            envs.expand("bodymass")
        with pytest.raises(TypeError, match="a field's name"):
            envs.expand(3)
        with pytest.raises(ValueError, match=r"body_mass has the shape \(2, 5\)"):
            envs.expand("body_mass")[:] = np.ones((2, 4))


def test_a_field_that_the_task_draws_is_refused():
    need_module("dm_control")
    with native("LqrLqr21-v1") as envs, pytest.raises(ValueError, match="this task draws it"):
        envs.expand("jnt_stiffness")
    with native("BallInCupCatch-v1") as envs:
        with pytest.raises(ValueError, match="this task starts from the model's"):
            envs.expand("jnt_range")
        with pytest.raises(ValueError, match="a spatial tendon keeps ids there"):
            envs.expand("wrap_prm")


def test_a_refusal_after_set_state_goes_back_to_the_states_values():
    with native("Hopper-v5") as first, native("Hopper-v5") as second:
        first.expand("body_mass")[:] *= 2
        first.reset(seed=0)
        second.set_state(first.get_state())
        second.expand("body_mass")[1] = -1
        with pytest.raises(ValueError, match="undone"):
            second.set_const()
        assert_step_alike(first, second, 5)


@pytest.mark.parametrize("env_id", ["Ant-v5", "Humanoid-v5", "Reacher-v4"])
def test_qpos_and_qvel_are_gymnasiums_set_state(env_id):
    with native(env_id) as ours, reference(env_id) as theirs:
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        assert_step_alike(ours, theirs, 3)
        assert_same(ours.qpos, np.array([env.unwrapped.data.qpos for env in theirs.envs]))
        ours.qpos, ours.qvel = ours.qpos + 0.1, -ours.qvel
        for env in (env.unwrapped for env in theirs.envs):
            env.set_state(env.data.qpos + 0.1, -env.data.qvel)
        assert_step_alike(ours, theirs, 3)


@pytest.mark.parametrize("make", [native, lanes])
def test_bad_states_are_refused_by_name_and_change_nothing(make):
    with make("HalfCheetah-v5") as envs:
        envs.reset(seed=0)
        envs.qvel = np.ones(9)
        state = envs.get_state()
        for values, message in [
            (np.zeros((2, 8)), r"qvel has the shape \(2, 9\)"),
            ([[0] * 9, [np.nan] * 9], "qvel of env 1 must be finite"),
            ([[0] * 9, [1e20] * 9], "qvel of env 1 is refused by MuJoCo"),
        ]:
            with pytest.raises(ValueError, match=message):
                envs.qvel = values
        with pytest.raises(ValueError, match="read-only"):
            envs.qvel[0] = 0
        assert envs.get_state() == state
        assert (envs.qvel == 1).all()
