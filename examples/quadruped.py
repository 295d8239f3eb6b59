"""Teach a quadruped to walk on lanes, then try its gait in MuJoCo: python examples/quadruped.py

The policy is linear in a clock and in the trunk's attitude. The cross-entropy method improves it,
on robots whose weight and grip are drawn anew in every generation.
"""

from pathlib import Path
from typing import Any

import mujoco
import mujoco.batch
import numpy as np
from numpy.typing import NDArray

import envscale

ROBOTS, ELITE, GENERATIONS = 256, 24, 15
SECONDS, SUBSTEPS, STRIDES_PER_SECOND = 3, 4, 2.5
INPUTS = 6

Array = NDArray[np.float64]


def walk(batch: Any, weights: Array, rng: np.random.Generator) -> Array:
    """Each robot's speed in m/s, counted until it tips over. `weights` has a matrix for each."""
    model, qpos = batch.model, batch.qpos
    batch.body("trunk").mass = model.body("trunk").mass * rng.uniform(0.7, 1.5, (batch.nsim, 1))
    batch.expand("geom_friction")[:, model.geom("floor").id, 0] = rng.uniform(0.5, 1.2, batch.nsim)
    batch.set_const()
    batch.reset()
    distance, is_upright = np.zeros(batch.nsim), np.ones(batch.nsim, np.bool_)
    while batch.time[0] < SECONDS:
        phase = 2 * np.pi * STRIDES_PER_SECOND * batch.time
        inputs = np.column_stack([np.sin(phase), np.cos(phase), np.ones_like(phase), qpos[:, 4:7]])
        batch.ctrl = np.einsum("rji,ri->rj", weights, inputs)
        batch.step(nstep=SUBSTEPS)
        is_upright &= (qpos[:, 2] > 0.15) & (np.hypot(qpos[:, 4], qpos[:, 5]) < 0.3)
        distance[is_upright] = qpos[is_upright, 0]
    return distance / SECONDS


def main() -> None:
    model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_suffix(".xml")))
    rng = np.random.default_rng(0)
    batch = envscale.Batch(model, ROBOTS)
    mean, spread = np.zeros((model.nu, INPUTS)), np.full((model.nu, INPUTS), 0.25)
    for generation in range(GENERATIONS):
        weights = rng.normal(mean, spread, (ROBOTS, *mean.shape))
        speeds = walk(batch, weights, rng)
        elite = weights[np.argsort(speeds)[-ELITE:]]
        mean, spread = elite.mean(0), elite.std(0) + 0.01
        print(f"generation {generation}: median {np.median(speeds):.2f} m/s")
    for name, make in (("lanes", envscale.Batch), ("MuJoCo", mujoco.batch.Batch)):
        speeds = walk(make(model, 32), np.tile(mean, (32, 1, 1)), np.random.default_rng(1))
        print(f"{name}: {speeds.mean():.2f} m/s")


if __name__ == "__main__":
    main()
