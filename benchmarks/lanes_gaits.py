"""Finds the gaits that lanes_accuracy.py uses: python benchmarks/lanes_gaits.py

Each is a linear policy from augmented random search (Mania, Guy and Recht, 2018). The search runs
on the lanes engine, so it is free to exploit any way in which that differs from MuJoCo.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import envscale

Array = NDArray[np.float64]

FILE = Path(__file__).with_suffix(".json")
FORMAT_VERSION = 1
DIRECTIONS, BEST_DIRECTIONS, NOISE, LEARNING_RATE = 48, 16, 0.03, 0.03


@dataclass(frozen=True)
class Search:
    rounds: int
    steps: int
    arguments: dict[str, Any]


# With the full reward for staying upright, the search settles for standing still.
SEARCHES = {
    "Ant-v5": Search(200, 150, {"healthy_reward": 0.5, "include_cfrc_ext_in_observation": False}),
    "HalfCheetah-v5": Search(150, 300, {}),
    "Walker2d-v5": Search(300, 600, {"healthy_reward": 0.2}),
}


@dataclass(frozen=True)
class Gait:
    weights: Array  # a row per action; observations past its last column are ignored
    offsets: Array

    @classmethod
    def load(cls, env_id: str) -> "Gait":
        stored = json.loads(FILE.read_text())
        if stored["version"] != FORMAT_VERSION:
            raise ValueError(f"{FILE} is of another version: run {Path(__file__).name} again")
        return cls(**{name: np.array(values) for name, values in stored[env_id].items()})

    def __call__(self, observations: Array) -> Array:
        used = observations[..., : self.weights.shape[1]]
        return np.clip(used @ self.weights.T + self.offsets, -1, 1)


def find_gait(env_id: str, search: Search) -> Gait:
    rng = np.random.default_rng(0)
    with envscale.make(
        env_id, 2 * DIRECTIONS, engine="lanes", num_threads=1, **search.arguments
    ) as envs:
        inputs = envs.reset(seed=0)[0].shape[1]
        weights = np.zeros((envs.action_space.sample().shape[1], inputs))
        count, sums, squares = 1, np.zeros(inputs), np.ones(inputs)
        for _ in range(search.rounds):
            mean = sums / count
            spread = np.sqrt(squares / count - mean**2)
            directions = rng.normal(size=(DIRECTIONS, *weights.shape))
            trials = (weights + NOISE * np.concatenate([directions, -directions])) / spread
            returns, seen = try_out(envs, trials, mean, search.steps)
            count, sums, squares = count + len(seen), sums + seen.sum(0), squares + (seen**2).sum(0)
            pairs = returns.reshape(2, DIRECTIONS)
            best = pairs.max(0).argsort()[-BEST_DIRECTIONS:]
            gains = (pairs[0, best] - pairs[1, best]) / pairs[:, best].std()
            weights += LEARNING_RATE / BEST_DIRECTIONS * np.tensordot(gains, directions[best], 1)
    print(f"{env_id}: a return of {returns.mean():.0f} in {search.steps} steps")
    return Gait(weights / spread, -(weights / spread) @ mean)


def try_out(envs: Any, trials: Array, mean: Array, steps: int) -> tuple[Array, Array]:
    """One episode of each trial's weights: the returns, and all observations."""
    observations, _ = envs.reset()
    returns, running = np.zeros(len(trials)), np.ones(len(trials), bool)
    seen: list[Array] = []
    while running.any() and len(seen) < steps:
        seen.append(observations[running])
        actions = np.einsum("eao,eo->ea", trials, observations - mean)
        observations, rewards, terminated, _, _ = envs.step(np.clip(actions, -1, 1))
        returns += rewards * running
        running &= ~terminated
    return returns, np.concatenate(seen)


if __name__ == "__main__":
    lines = [f'"version": {FORMAT_VERSION}']
    for name, settings in SEARCHES.items():
        fields = {key: v.round(4).tolist() for key, v in vars(find_gait(name, settings)).items()}
        lines.append(f'"{name}": {json.dumps(fields)}')
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
