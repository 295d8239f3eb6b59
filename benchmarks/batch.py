"""envscale.Batch beside mujoco.batch.Batch on real robots: python benchmarks/batch.py [SCENE...]

A SCENE is a name such as Go1-rough; by default, all of those. With --census it is any part of a
file's name, such as playground or menagerie/unitree; by default, every scene of Playground,
Menagerie and MetaWorld. The census also times a converged MuJoCo: Newton's method, to its usual
tolerance of 1e-8.

All sides have one thread, bind the sensors, and get the same starts and controls. They take short
turns, timed in CPU time. A ratio is the geometric mean of the turns' own, with its 95% interval.
"""

import argparse
import time
from dataclasses import dataclass
from typing import Any

import harness
import mujoco
import mujoco.batch
from scenes import NAMED, SUITES, Play, Scene, files, scene_named

import envscale
from envscale.mujoco import library
from envscale.mujoco.lanes.physics import converged
from envscale.study import estimates
from envscale.study.notation import percent, plain, times

SUBSTEPS, CALLS_IN_A_TURN, WARM_UP_TURNS = 5, 2, 2


@dataclass(frozen=True)
class Timing:
    """Physics steps per CPU second, in each turn."""

    rates: dict[str, estimates.Repeats]
    fallback_share: float

    def microseconds(self, side: str) -> str:
        return plain(1e6 / estimates.rate(self.rates[side]).value)

    def ratio_to(self, side: str) -> str:
        return harness.ratio(self.rates["lanes"], self.rates[side])


def _rate(batch: Any, play: Play, controls: list[Any]) -> float:
    seconds = 0.0
    for control in controls:
        play.restart_the_fallen(batch)
        batch.ctrl = control
        began = time.process_time()
        batch.step(nstep=SUBSTEPS)
        seconds += time.process_time() - began
    return len(controls) * SUBSTEPS * int(batch.nsim) / seconds


def measure(scene: Scene, model: mujoco.MjModel, sims: int, turns: int, peers: list[str]) -> Timing:
    ours = envscale.Batch(model, sims, 1, converge=True)
    sides = {"lanes": ours}
    for peer in peers:
        sides[peer] = mujoco.batch.Batch(
            converged(model, 1e-8) if peer == "converged" else model, sims, 1
        )
    for batch in sides.values():
        batch.bind("sensordata")
    play = Play(scene, model, sims)
    for batch in sides.values():
        batch.state[:] = play.starts
    rates: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(WARM_UP_TURNS + turns):
        controls = [play.draw_controls() for _ in range(CALLS_IN_A_TURN)]
        for side, batch in sides.items():
            rates[side].append(_rate(batch, play, controls))
    names = [str(turn) for turn in range(turns)]
    repeats = {side: estimates.Repeats(rates[side][WARM_UP_TURNS:], names) for side in sides}
    return Timing(repeats, ours.fallback_share)


def print_table(names: list[str], sims: int, turns: int, peers: list[str]) -> dict[str, Timing]:
    titles = {"own": "`mujoco.batch`", "converged": "Converged"}
    columns = ["Scene", "Lanes, µs a step"]
    for peer in peers:
        columns += [f"{titles[peer]}, µs", "Ratio"]
    harness.print_header(*columns, "Left to MuJoCo")
    timings = {}
    for name in names:
        scene = scene_named(name)
        try:
            model = scene.load()
        except ValueError:
            harness.print_row(name, "MuJoCo cannot load it")
            continue
        try:
            timing = timings[name] = measure(scene, model, sims, turns, peers)
        except envscale.UnsupportedError as error:
            harness.print_row(name, f"Refused: {str(error).splitlines()[0]}")
            continue
        cells = [name, timing.microseconds("lanes")]
        for peer in peers:
            cells += [timing.microseconds(peer), timing.ratio_to(peer)]
        harness.print_row(*cells, percent(timing.fallback_share))
    return timings


def print_summary(names: list[str], timings: dict[str, Timing]) -> None:
    titles = "Geometric mean, to `mujoco.batch`", "To converged", "Least, to converged"
    print()
    harness.print_header("Suite", "Files", "Accepted", *titles)
    for suite in SUITES:
        among = [name for name in names if name.startswith(suite)]
        if not (accepted := [timings[name].rates for name in among if name in timings]):
            continue
        means = [
            times.whole(estimates.mean_ratio([(rates["lanes"], rates[peer]) for rates in accepted]))
            for peer in ("own", "converged")
        ]
        least = min(estimates.ratio(each["lanes"], each["converged"]).value for each in accepted)
        harness.print_row(suite, len(among), len(accepted), *means, times(least))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {', '.join(NAMED)}")
    parser.add_argument("scenes", nargs="*", metavar="SCENE")
    parser.add_argument("--census", action="store_true")
    parser.add_argument("--sims", type=int, help="64, or 32 in the census")
    parser.add_argument("--turns", type=int, help="12, or 5 in the census")
    parser.add_argument("--lanes-only", action="store_true", help="no peer, as for a profile")
    args = parser.parse_args()
    if args.census:
        names = [name for name in files() if any(part in name for part in args.scenes or [""])]
        timings = print_table(names, args.sims or 32, args.turns or 5, ["own", "converged"])
        print_summary(names, timings)
        return
    if unknown := [name for name in args.scenes if name not in NAMED and name not in files()]:
        parser.error(f"no scene {unknown[0]}; there are {', '.join(NAMED)}")
    peers = [] if args.lanes_only else ["own"]
    print_table(args.scenes or list(NAMED), args.sims or 64, args.turns or 12, peers)


if __name__ == "__main__":
    library.remove_default_timer()  # which would slow MuJoCo's side
    with library.silenced_warnings():
        main()
