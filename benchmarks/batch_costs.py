"""What `set_const`, `rollout` and rays cost on lanes: python benchmarks/batch_costs.py

Prints a Markdown table of CPU times, on one thread. Go1 is Playground's, with its sensors
bound, and every env has its own masses and friction.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import harness
import mujoco
import mujoco.batch
import numpy as np
from scenes import NAMED, Play

import envscale
from envscale.study.notation import plain, times

ENVS, TURNS, SUBSTEPS, SCANS = 1024, 15, 20, 128
GROUND = [1, 0, 0, 0, 0, 0]  # the geom group of these scenes' terrain
TERRAINS = {
    "a height field": ("Go1-rough", GROUND),
    "1,024 boxes": ("Go1-boxes", GROUND),
    "a height field and Go1's own meshes": ("Go1-rough", None),
}


def seconds(call: Callable[[], object]) -> float:
    start = time.thread_time()
    call()
    return time.thread_time() - start


def set_const_ms(envs: Any) -> float:
    """After one env has had new masses, as at its reset."""
    masses, took = envs.expand("body_mass"), []
    for turn in range(TURNS):
        masses[61 * turn] *= 1.01
        took.append(seconds(envs.set_const))
    return 1e3 * statistics.median(took)


def rollout_over_step(batch: Any, play: Play) -> float:
    """Both take the same steps from the same states."""
    batch.state[:], ratios = play.starts, []
    record = [mujoco.mjtState.mjSTATE_FULLPHYSICS]
    for _ in range(TURNS):
        play.restart_the_fallen(batch)
        batch.ctrl = play.draw_controls()
        start, control = batch.state.copy(), np.repeat(batch.ctrl[:, None], SUBSTEPS, 1)
        stepping = seconds(lambda: batch.step(nstep=SUBSTEPS))
        batch.state[:] = start
        rolling = seconds(functools.partial(batch.rollout, SUBSTEPS, control, record=record))
        ratios.append(rolling / stepping)
    return statistics.median(ratios)


def scan_microseconds(name: str, geomgroup: list[int] | None) -> list[float]:
    """Ours and MuJoCo's, for 17 by 11 rays, 10 cm apart, straight down around a robot."""
    model = NAMED[name].load()
    sides = envscale.Batch(model, SCANS, 1, converge=True), mujoco.batch.Batch(model, SCANS, 1)
    starts = Play(NAMED[name], model, SCANS).starts
    grid, medians = np.mgrid[-8:9, -5:6, 10:11].reshape(3, -1).T / 10, []
    for batch, turns in zip(sides, (TURNS, 3), strict=True):
        batch.state[:] = starts
        scan = functools.partial(batch.ray, batch.qpos[:, None, :3] + grid, [0, 0, -1], geomgroup)
        medians.append(1e6 * statistics.median(seconds(scan) for _ in range(turns)) / SCANS)
    return medians


def measure(args: argparse.Namespace) -> dict[str, float]:
    model, rng = NAMED["Go1"].load(), np.random.default_rng(0)
    robots, play = envscale.Batch(model, ENVS, 1, converge=True), Play(NAMED["Go1"], model, ENVS)
    robots.bind("sensordata")
    with envscale.make("Ant-v5", ENVS, num_threads=1, engine="lanes") as ants:
        for envs in (ants, robots):
            for name in ("body_mass", "geom_friction"):
                envs.expand(name)[:] *= rng.uniform(0.8, 1.2, envs.expand(name).shape)
            envs.set_const()
        found = {
            "ant": set_const_ms(ants),
            "robot": set_const_ms(robots),
            "rollout": rollout_over_step(robots, play),
        }
    for terrain, scan in TERRAINS.items():
        found[terrain], found[f"{terrain} in MuJoCo"] = scan_microseconds(*scan)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=6, help="fresh processes (%(default)s)")
    found = harness.repeated(measure, parser.parse_args())
    rows = {
        "`set_const` for one changed Ant in a pool, ms": harness.median(found["ant"], plain),
        "`set_const` for one changed Go1 in a `Batch`, ms": harness.median(found["robot"], plain),
        "Go1's `rollout`, against `step(nstep=)`": harness.median(found["rollout"], times),
    }
    for terrain in TERRAINS:
        ours = harness.median(found[terrain], plain)
        theirs = harness.median(found[f"{terrain} in MuJoCo"], plain)
        rows[f"187 rays on {terrain}, µs an env"] = f"{ours} (`mujoco.batch`: {theirs})"
    harness.print_header(f"With {ENVS:,} envs, or {SCANS} for rays", "Time")
    for name, figure in rows.items():
        harness.print_row(name, figure)


if __name__ == "__main__":
    main()
