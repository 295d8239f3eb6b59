"""The lanes engine against MuJoCo: python benchmarks/lanes_accuracy.py [MODEL...]

MuJoCo, with its solver converged, plays each model under small, random and saturated actions and
never resets on a fall. From each of its states lanes takes the same physics step. The error is the
largest absolute difference in qpos and qvel. Each repeat has a seed of its own.

"Tolerances" is how far MuJoCo's own step moves when the tolerances of its solver and of its convex
collisions go from the usual ones to the tightest.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import harness
import mujoco
import mujoco.batch
import numpy as np
from scenes import NAMED, Play

import envscale
from envscale.mujoco import library
from envscale.mujoco.lanes.physics import Physics, converged
from envscale.mujoco.lanes.rows import simulate
from envscale.mujoco.lanes.tree import Array
from envscale.pool.task import simd_path
from envscale.study import estimates
from envscale.study.notation import rough

MODELS = ("Ant-v5", "Humanoid-v5", "Go1", "Go1-stock", "G1", "G1-stock", "Panda", "LEAP")
STATE = ("qpos", "qvel", "act", "qacc_warmstart", "ctrl", "mocap_pos", "mocap_quat")
EPISODE_STEPS = 1000


@dataclass(frozen=True)
class Errors:
    """One for each state that lanes stepped itself."""

    lanes: Array
    own_solver: Array  # of the model's own solver settings, from the same states
    tolerances: Array
    is_fallen: Array
    links_touch: Array
    fallback_share: float


def _model_and_starts(name: str, sims: int) -> tuple[mujoco.MjModel, dict[str, Array]]:
    if name in NAMED:
        model = NAMED[name].load()
        batch = mujoco.batch.Batch(model, sims, 1)
        batch.state[:] = Play(NAMED[name], model, sims).starts
        return model, {field: batch.bind(field).copy() for field in STATE}
    with envscale.make(name, sims, engine="lanes", num_threads=1) as envs:
        envs.reset(seed=0)
        pool: Any = envs
        model = pool._task.model
        middle = np.tile(model.actuator_ctrlrange.mean(1), (sims, 1))
        return model, {"qpos": pool.qpos, "ctrl": middle}


def _peers(model: mujoco.MjModel, sims: int) -> dict[str, Any]:
    tight = converged(model, 0)
    tight.opt.ccd_tolerance, tight.opt.ccd_iterations = 1e-12, 500
    models = {"own": model, "usual": converged(model, 1e-8), "tight": tight}
    return {name: mujoco.batch.Batch(each, sims, 1) for name, each in models.items()}


def _fall_and_touch(model: mujoco.MjModel, data: mujoco.MjData, qpos: Array) -> tuple[bool, bool]:
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    touches = (model.body_weldid[model.geom_bodyid[data.contact.geom]] > 0).all(1).any()
    return data.xmat[1, 8] < 0.5, touches


def stepwise_errors(name: str, count: int, sims: int = 12, seed: int = 0) -> Errors:
    model, starts = _model_and_starts(name, sims)
    physics, rng, probe = Physics(model, {}), np.random.default_rng(seed), mujoco.MjData(model)
    batch, peers = mujoco.batch.Batch(converged(model, 0), sims, 1), _peers(model, sims)
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]).T
    reaches = np.resize([0.02, 0.1, 1, 10], (sims, 1)) * (high - low) / 2
    rows, fallbacks = [], 0
    for step in range(-(-count // sims)):
        if step % EPISODE_STEPS == 0:
            batch.reset(stage=0)
            for field, values in starts.items():
                batch.bind(field)[:] = values
        redrawn = rng.random(batch.ctrl.shape) < 0.05  # seldom, so that joints reach their limits
        drawn = np.clip(starts["ctrl"] + reaches * rng.uniform(-1, 1, redrawn.shape), low, high)
        batch.ctrl[redrawn] = drawn[redrawn]
        ours = simulate(physics, simd_path(), 1, **{field: batch.bind(field) for field in STATE})
        # Counting contacts takes a call of its own, so one simulation stands for all.
        shares = np.outer(_fall_and_touch(model, probe, batch.qpos[step % sims]), np.ones(sims))
        ends = {"lanes": np.hstack([ours.fields["qpos"], ours.fields["qvel"]])}
        for side, each in (*peers.items(), ("converged", batch)):
            each.state[:] = batch.state
            each.step()
            ends[side] = np.hstack([each.qpos, each.qvel])
        pairs = ("lanes", "converged"), ("own", "converged"), ("usual", "tight")
        errors = [np.abs(ends[one] - ends[other]).max(1) for one, other in pairs]
        rows.append(np.stack([*errors, *shares])[:, ours.is_done])
        fallbacks += int(np.count_nonzero(~ours.is_done))
    lanes, own_solver, tolerances, is_fallen, links_touch = np.hstack(rows)
    return Errors(
        lanes, own_solver, tolerances, is_fallen, links_touch, fallbacks / len(rows) / sims
    )


def figures_of(name: str, states: int, seed: int) -> dict[str, float]:
    found = stepwise_errors(name, states, sims=4, seed=seed)
    return {
        "Lanes, median": float(np.median(found.lanes)),
        "Lanes, worst": found.lanes.max(),
        "Tolerances, worst": found.tolerances.max(),
        "Own solver, median": float(np.median(found.own_solver)),
        "Own solver, worst": found.own_solver.max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="ids, or names of scenes.py")
    parser.add_argument("--states", type=int, default=2000, help="in each repeat (%(default)s)")
    parser.add_argument("--repeats", type=int, default=6, help="seeds (%(default)s)")
    args = parser.parse_args()
    for name in args.models:
        seeds = [figures_of(name, args.states, seed) for seed in range(args.repeats)]
        if name == args.models[0]:
            harness.print_header("Error in a physics step", *seeds[0])
        medians = (estimates.signed_median([each[key] for each in seeds]) for key in seeds[0])
        harness.print_row(name, *map(rough.whole, medians))
    harness.print_method(args)


if __name__ == "__main__":
    with library.silenced_warnings():
        main()
