"""Presets and xla() beside their references: python benchmarks/atari_and_xla.py [presets] [xla]

Prints steps per CPU second, on one thread with 8 envs. The sides take short turns in one process,
and a ratio is the median over the rounds, with its quartiles.
"""

import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

import envscale
import envscale.envpool

NUM_ENVS, ROUNDS, TURN_SECONDS = 8, 9, 0.05
GAMES = ("Pong", "Breakout", "Seaquest", "MsPacman", "SpaceInvaders")

Side = Callable[[], int]  # takes some steps, and returns how many


def random_actions(envs: Any, steps: int) -> Any:
    count = envs.single_action_space.n
    return np.random.default_rng(0).integers(count, size=(steps, NUM_ENVS), dtype=np.int32)


def from_python(envs: Any, steps: int) -> Side:
    """Successive turns go on through one long list of actions."""
    blocks = itertools.cycle(random_actions(envs, 64 * steps).reshape(64, steps, NUM_ENVS))
    envs.reset()

    def run() -> int:
        for actions in next(blocks):
            envs.step(actions)
        return steps * NUM_ENVS

    return run


def inside_scan(envs: Any, steps: int) -> Side:
    import jax

    blocks = itertools.cycle(random_actions(envs, 64 * steps).reshape(64, steps, NUM_ENVS))
    envs.reset()
    handle, _, _, step = envs.xla()

    def turn(handle: Any, actions: Any) -> tuple[Any, Any]:
        handle, (observations, rewards, *_) = step(handle, actions)
        return handle, (observations.ravel()[-1], rewards)

    scan = jax.jit(lambda actions: jax.lax.scan(turn, handle, actions))

    def run() -> int:
        jax.block_until_ready(scan(next(blocks)))
        return steps * NUM_ENVS

    return run


def rate(side: Side) -> float:
    start, steps = time.process_time(), 0
    while (seconds := time.process_time() - start) < TURN_SECONDS:
        steps += side()
    return steps / seconds


def compare(name: str, ours: Side, theirs: Side) -> str:
    ours(), theirs()
    rates = np.array([(rate(ours), rate(theirs)) for _ in range(ROUNDS)])
    low, ratio, high = np.percentile(rates[:, 0] / rates[:, 1], [25, 50, 75])
    own, other = np.median(rates, axis=0)
    return f"| {name} | {own:,.0f} | {other:,.0f} | {ratio:.2f} ({low:.2f} to {high:.2f}) |"


def presets() -> Iterator[str]:
    from stable_baselines3.common.atari_wrappers import AtariWrapper

    wrappers = {"gymnasium": gymnasium.wrappers.AtariPreprocessing, "sb3": AtariWrapper}
    for (preset, wrapper), game in itertools.product(wrappers.items(), GAMES):
        env_id = f"ale_py:{game}NoFrameskip-v4"
        ours = envscale.make(env_id, NUM_ENVS, num_threads=1, preset=preset)
        stack = functools.partial(gymnasium.wrappers.FrameStackObservation, stack_size=4)
        theirs = gymnasium.make_vec(env_id, NUM_ENVS, "sync", wrappers=[wrapper, stack])
        name = f"{game}, preset {preset}, against `SyncVectorEnv`"
        yield compare(name, from_python(ours, 8), from_python(theirs, 8))


def xla() -> Iterator[str]:
    import envpool

    for task_id, steps in ("Pong-v5", 128), ("CartPole-v1", 4096):
        ours, again, theirs = (
            module.make_gymnasium(task_id, num_envs=NUM_ENVS, num_threads=1)
            for module in (envscale.envpool, envscale.envpool, envpool)
        )
        scanned, plain = inside_scan(ours, steps), envscale.make(task_id, NUM_ENVS, num_threads=1)
        others = {
            "EnvPool's `xla()`": inside_scan(theirs, steps),
            "`envscale.envpool` from Python": from_python(again, steps),
            "`envscale.make` from Python": from_python(plain, steps),
        }
        for name, other in others.items():
            yield compare(f"{task_id} in `lax.scan`, against {name}", scanned, other)


if __name__ == "__main__":
    print("| Case | envscale | Other | Ratio |\n|---|--:|--:|--:|")
    for part in sys.argv[1:] or ("presets", "xla"):
        for line in {"presets": presets, "xla": xla}[part]():
            print(line, flush=True)
