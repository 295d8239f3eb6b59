"""envscale.Batch beside mujoco.batch.Batch on real robots: python benchmarks/batch.py [SCENE...]

A SCENE is a name such as Go1-rough; by default, all of those. With --census it is any part of a
file's name, such as playground or menagerie/unitree; by default, every scene of Playground,
Menagerie and MetaWorld. The census prints a row for each of those suites.

Both sides have one thread, bind the sensors, and get the same starts and controls. They take short
turns, timed in CPU time.
"""

import argparse
import sys
import time
from typing import Any

import harness
import mujoco
import mujoco.batch
from scenes import NAMED, SUITES, Play, Scene, files, scene_named

import envscale
from envscale.mujoco import library
from envscale.study import estimates
from envscale.study.notation import times

SUBSTEPS, CALLS_IN_A_TURN, WARM_UP_TURNS = 5, 2, 2

Pairs = dict[str, tuple[estimates.Repeats, estimates.Repeats]]  # lanes' rates and MuJoCo's


def _seconds(batch: Any, play: Play, controls: list[Any]) -> float:
    seconds = 0.0
    for control in controls:
        play.restart_the_fallen(batch)
        batch.ctrl = control
        began = time.process_time()
        batch.step(nstep=SUBSTEPS)
        seconds += time.process_time() - began
    return seconds


def rates_of(scene: Scene, sims: int, turns: int) -> dict[str, float]:
    """Physics steps per CPU second."""
    model = scene.load()
    sides = {
        "lanes": envscale.Batch(model, sims, 1, converge=True),
        "mujoco": mujoco.batch.Batch(model, sims, 1),
    }
    play = Play(scene, model, sims)
    for batch in sides.values():
        batch.bind("sensordata")
        batch.state[:] = play.starts
    seconds: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(WARM_UP_TURNS + turns):
        controls = [play.draw_controls() for _ in range(CALLS_IN_A_TURN)]
        for side, batch in sides.items():
            seconds[side].append(_seconds(batch, play, controls))
    steps = turns * CALLS_IN_A_TURN * SUBSTEPS * sims
    return {side: steps / sum(own[WARM_UP_TURNS:]) for side, own in seconds.items()}


def measure(args: argparse.Namespace) -> dict[tuple[str, str], float]:
    """A scene that lanes refuses has no rates."""
    library.remove_default_timer()  # which would slow MuJoCo's side
    rates = {}
    for name in args.scenes:
        try:
            with library.silenced_warnings():
                found = rates_of(scene_named(name), args.sims, args.turns)
        except envscale.UnsupportedError as error:
            print(f"{name}: {error.reason}", file=sys.stderr)
            continue
        rates |= {(name, side): rate for side, rate in found.items()}
    return rates


def print_scenes(pairs: Pairs) -> None:
    harness.print_header("Scene", "Physics steps/s", "Against `mujoco.batch`")
    for name, (ours, theirs) in pairs.items():
        harness.print_row(name, harness.median(ours), harness.ratio(ours, theirs))


def print_suites(names: list[str], pairs: Pairs) -> None:
    harness.print_header("Suite", "Scenes", "Accepted", "Geometric mean", "Lowest")
    for suite in SUITES:
        among = [name for name in names if name.startswith(suite)]
        if accepted := [pairs[name] for name in among if name in pairs]:
            ratios = (estimates.ratio(*pair) for pair in accepted)
            figures = estimates.mean_ratio(accepted), min(ratios, key=lambda ratio: ratio.value)
            harness.print_row(suite, len(among), len(accepted), *map(times.whole, figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {', '.join(NAMED)}")
    parser.add_argument("scenes", nargs="*", metavar="SCENE")
    parser.add_argument("--census", action="store_true")
    parser.add_argument("--repeats", type=int, default=6, help="fresh processes (%(default)s)")
    parser.add_argument("--sims", type=int, help="64, or 32 in the census")
    parser.add_argument("--turns", type=int, help="12, or 5 in the census")
    args = parser.parse_args()
    if args.census:
        args.scenes = [name for name in files() if any(p in name for p in args.scenes or [""])]
    elif unknown := [name for name in args.scenes if name not in NAMED and name not in files()]:
        parser.error(f"no scene {unknown[0]}; there are {', '.join(NAMED)}")
    else:
        args.scenes = args.scenes or list(NAMED)
    args.sims = args.sims or (32 if args.census else 64)
    args.turns = args.turns or (5 if args.census else 12)
    rates = harness.repeated(measure, args)
    pairs = {name: (rates[name, "lanes"], rates[name, "mujoco"]) for name, _ in rates}
    if args.census:
        print_suites(args.scenes, pairs)
    else:
        print_scenes(pairs)
    harness.print_method(args)


if __name__ == "__main__":
    main()
