"""Whichever field of a model is changed, lanes follows MuJoCo or refuses that field by name.

A round changes each field once. ENVSCALE_PROPERTY_SECONDS=600 goes on with further rounds for that
long in all, and ENVSCALE_PROPERTY_SEED sets the first round's seed.
"""

import collections
import copy
import functools
import itertools
import os
import time
from operator import attrgetter

import mujoco
import numpy as np
import pytest
from lanes_tasks import set_envs
from mujoco.introspect.structs import STRUCTS
from random_robots import RandomRobot, random_inputs

import envscale
from envscale._native import lib
from envscale.mujoco import expansion, library
from envscale.mujoco.lanes import fields, sensors
from envscale.mujoco.lanes.physics import Physics, converged
from envscale.mujoco.lanes.rows import simulate
from envscale.pool.task import simd_path

STATES, STEPS, TOLERANCE = 4, 2, 1e-6
OUTPUTS = dict.fromkeys([*sensors.FIELDS, "sensordata"])
BATCH_OUTPUTS = ("qpos", "qvel", "sensordata", "geom_xpos", "actuator_force")

MEMBERS = {
    prefix + member.name: str(member.type)
    for prefix, struct in (("", "mjModel"), ("opt.", "mjOption"))
    for member in STRUCTS[struct].fields
}
# The other integers are sizes and addresses, with which MuJoCo itself would crash.
CHOICES = {
    "opt.integrator": range(len(mujoco.mjtIntegrator.__members__)),
    "opt.disableflags": [1 << bit for bit in range(int(mujoco.mjtDisableBit.mjNDISABLE))],
    "opt.enableflags": [1 << bit for bit in range(int(mujoco.mjtEnableBit.mjNENABLE))],
    "geom_type": range(2, 7),
    "site_type": range(2, 7),
    **dict.fromkeys(["geom_condim", "pair_dim"], (1, 3, 4, 6)),
    **dict.fromkeys(["geom_contype", "geom_conaffinity", "geom_priority"], range(4)),
    **dict.fromkeys(["actuator_gaintype", "actuator_biastype", "actuator_group"], range(3)),
    **dict.fromkeys(["actuator_ctrlspec", "opt.jacobian", "opt.solver", "opt.fricmix"], range(3)),
}
for name, kind in MEMBERS.items():
    if "Bool" in kind or (name.startswith("opt.") and kind == "int"):
        CHOICES.setdefault(name, (0, 1))
NAMES = [n for n, kind in MEMBERS.items() if n in CHOICES or kind.startswith(("mjtNum", "float"))]

# Where the message has the feature's name in MJCF, or that of a field that acts with this one.
ALSO_NAMED = {
    "opt.disableflags": "the flag",
    "opt.enableflags": "the flag",
    "opt.density": "fluid forces",
    "opt.viscosity": "fluid forces",
    "actuator_gaintype": "a motor or a servo|a muscle",
    "actuator_biastype": "servo|a muscle",
    "jnt_limited": "limits",
    "geom_gap": "contact sensor",
    "pair_gap": "contact sensor",
    "geom_condim": "condim",
    "pair_dim": "condim",
    "opt.integrator": "implicitfast",
}


def changed(original, name, rng):
    """A copy with other values in that field, or None if it is empty or MuJoCo refuses them."""
    model = copy.copy(original)
    old = np.array(attrgetter(name)(model))
    if not old.size:
        return None
    if name in CHOICES:
        new = rng.choice(CHOICES[name], old.shape)
        new = new ^ old if name.endswith("flags") else new
    else:
        near = [old * rng.uniform(0.5, 1.5, old.shape), old + rng.uniform(0, 0.1, old.shape)]
        odd = [0 * old, -old, old * 10.0 ** rng.integers(-4, 2), old + rng.normal(0, 1, old.shape)]
        new = [*near, *near, *odd][rng.integers(8)]
    # All of it, some of its rows, or some of its numbers.
    shape = [(), old.shape[:1] + (1,) * (old.ndim - 1), old.shape][rng.integers(3)]
    new = np.where(rng.random(shape) < (0.3 if shape else 1), new, old).astype(old.dtype)
    if name.startswith("body_"):
        new[0] = old[0]  # the world's
    if name.endswith(("quat", "jnt_axis")) and (name not in fields.PER_ENV or rng.random() < 0.7):
        lengths = np.linalg.norm(new, axis=1, keepdims=True)
        new = np.divide(new, lengths, out=old, where=lengths > 0)
    owner, _, member = name.rpartition(".")
    try:
        setattr(model.opt if owner else model, member, new if new.ndim else new.item())
        mujoco.mj_setConst(model, mujoco.MjData(model))
    except mujoco.FatalError:
        return None
    return model if np.isfinite(model.dof_invweight0).all() else None


def starts_of(model, rng):
    qpos = np.tile(model.qpos0, (STATES, 1))
    for pose in qpos:
        mujoco.mj_integratePos(model, pose, rng.normal(size=model.nv), rng.uniform(0, 0.6))
    qvel, ctrl = rng.normal(0, 2, (STATES, model.nv)), rng.normal(0, 1, (STATES, model.nu))
    return {"qpos": qpos, "qvel": qvel, "ctrl": ctrl} | random_inputs(model, rng, STATES)


def stepped(model, start, nudge=0.0):
    """None if MuJoCo finds it unstable."""
    data = mujoco.MjData(model)
    for name, values in start.items():
        setattr(
            data, name, values * (1 + nudge * np.cos(np.arange(values.size).reshape(values.shape)))
        )
    try:
        mujoco.mj_step(model, data, STEPS)
    except mujoco.FatalError:
        return None
    mujoco.mj_rnePostConstraint(model, data)
    mujoco.mj_subtreeVel(model, data)
    return None if data.warning.number.any() else data


def error_of(ours, theirs):
    return np.abs(np.ravel(ours) - np.ravel(theirs)).max(initial=0) / (
        1 + np.abs(theirs).max(initial=0)
    )


def assert_follows(model, starts, row, results, tally):
    """`results` is None where lanes found that the simulation diverges."""
    model, start = converged(model), {name: rows[row] for name, rows in starts.items()}
    model.opt.tolerance = 0
    if (data := stepped(model, start)) is None or np.abs(data.qacc).max() > 1e7:
        tally["unstable"] += 1
        return
    assert results is not None, "it diverges on lanes alone"
    for name, rows in results.items():
        if not (error := error_of(rows[row], getattr(data, name))) < TOLERANCE:
            # Some values make the step so ill-conditioned that MuJoCo differs as much from itself.
            # Its convex contacts jump between a few answers, so one nudge may find the same again.
            others = [stepped(model, start, nudge) for nudge in (1e-13, -1e-13, 1e-14)]
            model.opt.ccd_tolerance /= 1000
            others.append(stepped(model, start))
            own = max(
                error_of(getattr(other, name), getattr(data, name)) if other else np.inf
                for other in others
            )
            assert error < 100 * own, f"{name} differs by {error:.0e}"
            tally["ill-conditioned"] += 1
            return
    tally["followed"] += 1


def assert_lanes_follow(physics, models, starts, tally):
    ours = simulate(physics, simd_path(), STEPS, **starts)
    for row in np.flatnonzero(ours.outcomes != lib.ES_LANES_FALLBACK):
        assert_follows(models[row], starts, row, ours.fields if ours.is_done[row] else None, tally)


def in_the_file(original, name, rng, tally):
    """Without the check against MuJoCo that `make` adds, which would hide a gap in the lists."""
    if (model := changed(original, name, rng)) is not None:
        starts = starts_of(model, rng)
        assert_lanes_follow(Physics(model, OUTPUTS), [model] * STATES, starts, tally)


def per_env(original, name, rng, tally):
    if name in fields.PER_ENV:
        models = [changed(original, name, rng) or original for _ in range(STATES)]
        physics = Physics(original, OUTPUTS)
        set_envs(physics, models)
        assert_lanes_follow(physics, models, starts_of(original, rng), tally)


@functools.lru_cache(maxsize=1)
def batch_of(model):
    return envscale.Batch(model, STATES, 1, converge=True)


def through_batch(original, name, rng, tally):
    batch = batch_of(original)
    rows, starts = batch.expand(name), starts_of(original, rng)
    if not rows.flags.writeable:  # set_const derives it
        return
    models = [changed(original, name, rng) or original for _ in range(STATES)]
    results = {output: batch.bind(output) for output in BATCH_OUTPUTS}
    try:
        rows[:] = np.reshape([attrgetter(name)(model) for model in models], rows.shape)
        batch.set_const()
        batch.reset()
        for part, values in starts.items():
            setattr(batch, part, values)
        batch.step(nstep=STEPS)
        for row, model in enumerate(models):
            assert_follows(model, starts, row, results, tally)
    except mujoco.FatalError:
        tally["unstable"] += 1
    finally:
        rows[:] = attrgetter(name)(original)
        batch.set_const()


def is_named(name, message):
    words = [name, name.rpartition(".")[2], *ALSO_NAMED.get(name, name).split("|")]
    return any(word in message for word in words)


def robot(seed):
    return RandomRobot(seed, is_planar=seed % 3 == 2, depth=1).compile()


def try_field(way, original, seed, name, tally):
    rng = np.random.default_rng([seed, NAMES.index(name)])
    try:
        way(original, name, rng, tally)
    except ValueError as refusal:
        assert is_named(name, str(refusal)), f"refused as: {refusal}"
        tally["refused"] += 1


WAYS = (in_the_file, per_env, through_batch)


@pytest.mark.parametrize("way", WAYS)
def test_lanes_follows_mujoco_or_refuses_by_name(way):
    end = time.monotonic() + float(os.environ.get("ENVSCALE_PROPERTY_SECONDS", 0)) / len(WAYS)
    tally = collections.Counter()
    with library.silenced_warnings():
        for seed in itertools.count(int(os.environ.get("ENVSCALE_PROPERTY_SEED", 0))):
            original = robot(seed)
            if not original.njnt:
                continue
            for name in NAMES:
                try:
                    try_field(way, original, seed, name, tally)
                except Exception as failure:
                    failure.add_note(f"with {name} changed; ENVSCALE_PROPERTY_SEED={seed}")
                    raise
            if time.monotonic() > end:
                break
    print(f"up to seed {seed}: {dict(tally)}")
    assert tally["refused"] and tally["followed"] > 20
    assert tally["followed"] > 20 * tally["ill-conditioned"]


def test_lanes_reads_each_field_that_can_be_expanded_from_every_env():
    assert set(expansion.FIELDS) <= set(fields.PER_ENV)


def test_the_lists_see_every_field_that_mujoco_declares():
    assert set(fields.all_fields()) == MEMBERS.keys() - {"opt", "buffer"}
