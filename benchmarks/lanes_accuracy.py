"""The lanes engine against MuJoCo: python benchmarks/lanes_accuracy.py [STATES [MODEL...]]

MuJoCo, with its solver converged, plays each model under small, random and saturated actions and
never resets on a fall. From each of its states lanes takes the same physics step. The error is the
largest absolute difference in qpos and qvel. It prints the table of docs/lanes.md.

"Tolerances" is how far MuJoCo's own step moves when the tolerances of its solver and of its convex
collisions go from the usual ones to the tightest.
"""

import sys
from dataclasses import dataclass
from typing import Any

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
from envscale.tasks import registry

CONTROL = (
    *("acrobot-swingup", "cartpole-swingup", "cheetah-run", "hopper-hop", "humanoid-walk"),
    *("pendulum-swingup", "point_mass-easy", "reacher-easy", "swimmer-swimmer6", "walker-walk"),
)
MODELS = (
    *(env_id for env_id in registry.ids("lanes", "mujoco") if env_id.endswith("-v5")),
    *(f"dm_control/{task}-v0" for task in CONTROL),
    *NAMED,
)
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


def stepwise_errors(name: str, count: int, sims: int = 12) -> Errors:
    model, starts = _model_and_starts(name, sims)
    physics, rng, probe = Physics(model, {}), np.random.default_rng(0), mujoco.MjData(model)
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


def _quantiles(errors: Array, *shares: float) -> str:
    return ", ".join(f"{error:.0e}" for error in np.quantile(errors, shares))


def main(count: int, names: list[str]) -> None:
    print(
        "| Model | Tipped over | Links touch | Left to MuJoCo | Lanes: median, 99%, worst |", end=""
    )
    print(" Tolerances: median, 99%, worst | Own solver: median, worst |\n|---|" + "--:|" * 6)
    for name in names:
        found = stepwise_errors(name, count)
        cells = [
            name.removeprefix("dm_control/"),
            *(f"{flags.mean():.0%}" for flags in (found.is_fallen, found.links_touch)),
            f"{found.fallback_share:.1%}",
            _quantiles(found.lanes, 0.5, 0.99, 1),
            _quantiles(found.tolerances, 0.5, 0.99, 1),
            _quantiles(found.own_solver, 0.5, 1),
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with library.silenced_warnings():
        main(int(sys.argv[1]) if sys.argv[1:] else 6_000, sys.argv[2:] or list(MODELS))
