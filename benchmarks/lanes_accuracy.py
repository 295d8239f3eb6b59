"""The lanes engine against MuJoCo: python benchmarks/lanes_accuracy.py [STATES [MODEL...]]

MuJoCo, with its solver converged, plays each model under small, random and saturated actions and
never resets on a fall. From each of its states lanes takes the same physics step. The error is the
largest absolute difference in qpos and qvel. It prints the table of docs/lanes.md.
"""

import sys
from dataclasses import dataclass
from typing import Any

import mujoco
import mujoco.batch
import numpy as np
from scenes import NAMED, Play

import envscale
from envscale.mujoco.lanes.physics import Physics, converged
from envscale.mujoco.lanes.rows import simulate
from envscale.mujoco.lanes.tree import Array
from envscale.pool.task import simd_path
from envscale.tasks import registry

CONTROL = ("acrobot-swingup", "cartpole-swingup", "cheetah-run", "hopper-hop", "humanoid-walk")
CONTROL += (
    "pendulum-swingup",
    "point_mass-easy",
    "reacher-easy",
    "swimmer-swimmer6",
    "walker-walk",
)
MODELS = (
    *(env_id for env_id in registry.ids("lanes", "mujoco") if env_id.endswith("-v5")),
    *(f"dm_control/{task}-v0" for task in CONTROL),
    *NAMED,
)
SIMS = 96
EPISODE_STEPS = 1000


@dataclass(frozen=True)
class Errors:
    """One for each state that lanes stepped itself."""

    lanes: Array
    own_solver: Array  # of the model's own solver settings, from the same states
    is_fallen: Array
    touches_itself: Array
    fallback_share: float


def model_and_starts(name: str) -> tuple[mujoco.MjModel, Array]:
    if name in NAMED:
        model = NAMED[name].load()
        return model, Play(NAMED[name], model, SIMS).starts[:, 1 : 1 + model.nq]
    with envscale.make(name, SIMS, engine="lanes", num_threads=1) as envs:
        envs.reset(seed=0)
        pool: Any = envs
        return pool._task.model, pool.qpos


def stepwise_errors(name: str, count: int) -> Errors:
    model, starts = model_and_starts(name)
    thorough, physics, rng = converged(model), Physics(model, {}), np.random.default_rng(0)
    thorough.opt.tolerance = 0
    batch = mujoco.batch.Batch(thorough, SIMS, 1)
    stock = mujoco.batch.Batch(model, SIMS, 1) if model.opt.iterations <= 50 else None
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]).T
    scales = np.resize([0.1, 1, 10], (SIMS, 1))
    rows, fallbacks, probe = [], 0, mujoco.MjData(thorough)
    for step in range(-(-count // SIMS)):
        if step % EPISODE_STEPS == 0:
            batch.reset(stage=0)
            batch.qpos = starts
        redrawn = rng.random(batch.ctrl.shape) < 0.05  # seldom, so that joints reach their limits
        drawn = (
            low + high + (high - low) * np.clip(scales * rng.uniform(-1, 1, redrawn.shape), -1, 1)
        ) / 2
        batch.ctrl[redrawn] = drawn[redrawn]
        start = {field: batch.bind(field).copy() for field in ("qpos", "qvel", "ctrl")}
        ours = simulate(physics, simd_path(), 1, **start)
        if stock:
            stock.state[:] = batch.state
            stock.step()
        batch.step()
        theirs = np.hstack([batch.qpos, batch.qvel])
        errors = np.abs(np.hstack([ours.fields["qpos"], ours.fields["qvel"]]) - theirs).max(1)
        own = (
            np.abs(np.hstack([stock.qpos, stock.qvel]) - theirs).max(1)
            if stock
            else errors * np.nan
        )
        # Counting contacts takes a call of its own, so one simulation stands for all.
        probe.qpos = start["qpos"][step % SIMS]
        mujoco.mj_kinematics(thorough, probe)
        mujoco.mj_collision(thorough, probe)
        touches = (model.body_weldid[model.geom_bodyid[probe.contact.geom]] > 0).all(1).any()
        shares = np.full((2, SIMS), [[probe.xmat[1, 8] < 0.5], [touches]])
        rows.append(np.stack([errors, own, *shares])[:, ours.is_done])
        fallbacks += np.count_nonzero(~ours.is_done)
    return Errors(*np.hstack(rows), fallbacks / (len(rows) * SIMS))


def main(count: int, names: list[str]) -> None:
    print(
        "| Model | Tipped over | Links touch | Left to MuJoCo | Median | 99.9% | Worst |", end=" "
    )
    print("Own solver: median, worst |\n|---|" + "--:|" * 7)
    for name in names:
        found = stepwise_errors(name, count)
        shares = [f"{flags.mean():.0%}" for flags in (found.is_fallen, found.touches_itself)]
        errors = [f"{error:.0e}" for error in np.quantile(found.lanes, [0.5, 0.999, 1])]
        own = f"{np.median(found.own_solver):.0e}, {found.own_solver.max():.0e}".replace(
            "nan, nan", ""
        )
        cells = [
            name.removeprefix("dm_control/"),
            *shares,
            f"{found.fallback_share:.1%}",
            *errors,
            own,
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 105_000, sys.argv[2:] or list(MODELS))
