"""The lanes engine against MuJoCo: python benchmarks/lanes_accuracy.py [--states N] [--episodes N]

Prints the Markdown tables of docs/lanes.md. MuJoCo's side is the native engine, which equals
Gymnasium bit for bit.
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from lanes_gaits import Array, Gait

import envscale
from envscale.pool import states

TASKS = ("Ant-v5", "HalfCheetah-v5", "Walker2d-v5")
STEPWISE_ACTIONS = ("random", "small", "saturated", "gait")
EPISODE_ACTIONS = ("random", "gait")
NUM_ENVS = 16
SAVED_QPOS = 4 + 8 * 8  # a saved env's bytes before qpos: see docs/lanes.md
NOTABLE_ERROR = 1e-11

Policy = Callable[[Array], Array]


def policy(env_id: str, actions: str, envs: Any) -> Policy:
    rng, shape = np.random.default_rng(0), envs.action_space.shape
    held: Array = rng.choice([-1.0, 1.0], shape)

    def saturated(_: Array) -> Array:
        held[rng.random(shape) < 0.1] *= -1  # seldom, so that the joints reach their limits
        return held

    policies: dict[str, Policy] = {
        "random": lambda _: rng.uniform(-1, 1, shape),
        "small": lambda _: rng.uniform(-0.1, 0.1, shape),
        "saturated": saturated,
        "gait": Gait.load(env_id),
    }
    return policies[actions]


@dataclass(frozen=True)
class StepErrors:
    """The largest absolute difference after one env step, for each state."""

    state: Array  # in qpos and qvel
    outputs: Array  # in the observation and the reward
    converged: Array  # as `state`, but a notable one is measured again with MuJoCo's tolerance at 0
    is_fallen: Array
    is_at_limit: Array


def stepwise_errors(env_id: str, count: int) -> StepErrors:
    # Episodes go on after a fall, and contact forces are not clipped.
    arguments: dict[str, Any] = {"max_episode_steps": 250, "autoreset_mode": "SameStep"}
    if env_id != "HalfCheetah-v5":
        arguments["terminate_when_unhealthy"] = False
    if env_id == "Ant-v5":
        arguments |= {"contact_force_range": (-np.inf, np.inf), "contact_cost_weight": 0.0}
    with (
        envscale.make(env_id, NUM_ENVS, engine="native", **arguments) as native,
        envscale.make(env_id, NUM_ENVS, engine="lanes", **arguments) as lanes,
        converged_pool(env_id, native, arguments) as converged,
    ):
        steps = -(-count // (NUM_ENVS * len(STEPWISE_ACTIONS)))
        rows: list[Any] = []
        for seed, actions in enumerate(STEPWISE_ACTIONS):
            act = policy(env_id, actions, native)
            rows += itertools.islice(compare_steps(native, lanes, converged, act, seed), steps)
    return StepErrors(*np.concatenate(rows, axis=1))


def converged_pool(env_id: str, native: Any, arguments: dict[str, Any]) -> Any:
    text = Path(reference_of(native).fullpath).read_text()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "converged.xml"
        path.write_text(text.replace("<option ", '<option tolerance="0" '))
        return envscale.make(env_id, NUM_ENVS, engine="native", xml_file=path, **arguments)


def reference_of(envs: Any) -> Any:
    return envs._task.reference


def compare_steps(native: Any, lanes: Any, converged: Any, act: Policy, seed: int) -> Iterator[Any]:
    model = reference_of(native).model
    observations, _ = native.reset(seed=NUM_ENVS * seed)
    while True:
        saved, actions = native.get_state(), act(observations)
        poses = qpos_and_qvel(saved, model)[:, : model.nq]
        theirs, their_state = step_from(saved, native, actions)
        ours, our_state = step_from(saved, lanes, actions)
        observations = theirs[:, :-1]
        if np.array_equal(our_state, their_state):
            continue  # the time limit: these are the next episodes' first states
        errors = best_errors = np.abs(our_state - their_state).max(axis=1)
        if errors.max() > NOTABLE_ERROR:
            best_errors = np.abs(our_state - step_from(saved, converged, actions)[1]).max(axis=1)
        yield errors, np.abs(ours - theirs).max(axis=1), best_errors, *postures(poses, model)


def step_from(saved: bytes, envs: Any, actions: Array) -> tuple[Array, Array]:
    envs.set_state(saved)
    outputs = np.column_stack(envs.step(actions)[:2])
    return outputs, qpos_and_qvel(envs.get_state(), reference_of(envs).model)


def qpos_and_qvel(saved: bytes, model: mujoco.MjModel) -> Array:
    size = model.nq + model.nv
    return np.array([np.frombuffer(e, float, size, SAVED_QPOS) for e in states.unpack(saved).envs])


def postures(poses: Array, model: mujoco.MjModel) -> tuple[Any, Any]:
    """Whether the torso leans by over 60 degrees, and whether some joint is at a limit."""
    is_planar = model.nq == model.nv
    upright = np.cos(poses[:, 2]) if is_planar else 1 - 2 * (poses[:, 4:6] ** 2).sum(axis=1)
    limited = model.jnt_limited.astype(bool)
    angles, (low, high) = poses[:, model.jnt_qposadr[limited]], model.jnt_range[limited].T
    return upright < 0.5, ((angles < low) | (angles > high)).any(axis=1)


def play_episodes(env_id: str, engine: str, actions: str, count: int) -> dict[str, Array]:
    """The first episode of `count` envs. Both engines get the same starts and random actions."""
    with envscale.make(env_id, count, engine=engine) as envs:
        act = policy(env_id, actions, envs)
        observations, _ = envs.reset(seed=0)
        totals = {name: np.zeros(count) for name in ("return", "length", "distance")}
        running = np.arange(count)
        while len(running):  # only these are stepped, since a few episodes last far longer
            envs.send(act(observations)[running], running)
            seen, rewards, terminated, truncated, info = envs.recv(partial=True)
            ids = info["env_id"]
            observations[ids] = seen
            totals["return"][ids] += rewards
            totals["length"][ids] += 1
            totals["distance"][ids] = info["x_position"]
            running = ids[~(terminated | truncated)]
    return totals


def standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def print_stepwise(count: int) -> None:
    print("| Task | States | Fallen | At a limit | Median | 99.9% | Worst |", end=" ")
    print("Worst, MuJoCo converged | Observation and reward: median | 99.9% | Worst |")
    print("|---|" + "--:|" * 10)
    for env_id in TASKS:
        found = stepwise_errors(env_id, count)
        shares = [f"{flags.mean():.0%}" for flags in (found.is_fallen, found.is_at_limit)]
        state, outputs = (np.quantile(e, [0.5, 0.999, 1]) for e in (found.state, found.outputs))
        errors = [f"{error:.1e}" for error in (*state, found.converged.max(), *outputs)]
        print("|", " | ".join([env_id, f"{len(found.state):,}", *shares, *errors]), "|", flush=True)


def print_episodes(count: int) -> None:
    print("| Task | Actions | Engine | Return | Length | Distance (m) |\n|---|---|---|--:|--:|--:|")
    for case in itertools.product(TASKS, EPISODE_ACTIONS, ("native", "lanes")):
        env_id, actions, engine = case
        totals = play_episodes(env_id, engine, actions, count).values()
        means = [f"{values.mean():.1f} ± {standard_error(values):.1f}" for values in totals]
        print("|", " | ".join([*case, *means]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=128_000, help="per task")
    parser.add_argument("--episodes", type=int, default=256, help="per task, actions and engine")
    options = parser.parse_args()
    if options.states < 1 or options.episodes < 2:
        parser.error("it takes at least 1 state and 2 episodes")
    print(f"MuJoCo {mujoco.__version__}\n")
    print_stepwise(options.states)
    print()
    print_episodes(options.episodes)
