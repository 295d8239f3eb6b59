"""What the scripts share: the suite's way of measuring, for calls that no method makes.

Each repeat is a fresh process, in which the sides take short turns. A figure is the median of the
repeats, a ratio is paired within each, and both are written as `envscale report` writes them.
"""

import argparse
import itertools
import math
import multiprocessing
import random
import shlex
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from envscale import __version__
from envscale.jobs.envs.actions import action_batches
from envscale.jobs.timing.loop import TimingLoop, Window
from envscale.launcher.topology import detect
from envscale.study import estimates, notation
from envscale.study.estimates import Repeats
from envscale.system.revision import revision
from envscale.system.text import counted

TURN_SECONDS = 0.025
LEAD_IN_SECONDS = 0.003  # uncounted: they refill the caches, while the last side's threads go idle

Key = TypeVar("Key")
Side = Callable[[int], int]  # makes so many calls, and returns how many steps that was


def argument_parser(description: str | None, duration: float) -> argparse.ArgumentParser:
    """With the options that `repeated` and `take_turns` need."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=6, help="fresh processes (%(default)s)")
    parser.add_argument(
        "--duration", type=float, default=duration, help="seconds a side in each (%(default)s)"
    )
    return parser


def stepping(envs: Any, action_space: Any = None) -> Side:
    """Steps a vector env that is already reset, with the suite's random actions."""
    if action_space is None:
        action_space = envs.single_action_space
    num_envs = int(envs.num_envs)
    batches = itertools.cycle(action_batches(action_space, num_envs, scale=1, seed=0))
    latest = None  # the last result, which is alive as a training loop's would be

    def run(calls: int) -> int:
        nonlocal latest
        for actions in itertools.islice(batches, calls):
            latest = envs.step(actions)
        return calls * num_envs

    return run


def take_turns(
    sides: Mapping[Key, Side], duration: float, clock: Callable[[], float] = time.perf_counter
) -> dict[Key, float]:
    """Each side's steps per second of `clock`, over turns in random order."""
    loops = {key: TimingLoop(side, clock) for key, side in sides.items()}
    for loop in loops.values():
        loop.measure(duration / 4)
    rounds = math.ceil(duration / TURN_SECONDS)
    turns: dict[Key, list[Window]] = {key: [] for key in sides}
    for _ in range(rounds):
        for key in random.sample(list(loops), len(loops)):
            loops[key].measure(LEAD_IN_SECONDS)
            turns[key].append(loops[key].measure(duration / rounds))
    windows = {key: Window.joined(own) for key, own in turns.items()}
    return {key: window.steps / window.seconds for key, window in windows.items()}


def repeated(
    measure: Callable[[argparse.Namespace], Mapping[Key, float]], args: argparse.Namespace
) -> dict[Key, Repeats]:
    """The figures that `measure(args)` gives in each of `args.repeats` fresh processes."""
    values: dict[Key, list[float]] = defaultdict(list)
    for _ in range(args.repeats):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            for key, value in process.submit(measure, args).result().items():
                values[key].append(value)
    sets = [str(repeat) for repeat in range(args.repeats)]
    return {key: Repeats(own, sets) for key, own in values.items()}


def median(repeats: Repeats, style: notation.Notation = notation.number) -> str:
    """As in 39.0M [35.1, 42.0]."""
    return style.whole(estimates.rate(repeats))


def ratio(top: Repeats, bottom: Repeats) -> str:
    """As in 2.24x [2.15, 2.33]."""
    return notation.times.whole(estimates.ratio(top, bottom))


def print_header(*titles: str) -> None:
    """Of a Markdown table whose first column holds labels, and the others figures."""
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_method(args: argparse.Namespace) -> None:
    """The line under a table, so that a kept table says how it was measured."""
    command = shlex.join(["python", f"benchmarks/{Path(sys.argv[0]).name}", *sys.argv[1:]])
    machine = detect()
    print(
        f"\n`{command}`: {counted(args.repeats, 'repeat')} on "
        f"{counted(machine.usable_cpu_count, 'CPU')} of an {machine.cpu_model}, "
        f"{time.strftime('%Y-%m-%d')}; envscale {__version__}{revision()}."
    )
