"""A robot task of your own: a quadruped on rough ground. Run: python examples/quadruped.py

`Walk` is written for one robot, in NumPy, and `envscale.make` compiles it for all of them. The
cross-entropy method finds a linear policy on lanes, which is then tried in MuJoCo itself.
"""

from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from gymnasium.spaces import Box

import envscale

ROBOTS, ELITE, GENERATIONS = 128, 16, 12
STEPS, STRIDES_PER_SECOND = 120, 2.5
SCAN = [(ahead, left) for ahead in (0.2, 0.4) for left in (-0.12, 0.12)]  # metres from the trunk


class Walk(envscale.Task):
    def __init__(self) -> None:
        model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_suffix(".xml")))
        model.hfield_data[:] = np.random.default_rng(0).random(model.nhfielddata)
        actions = Box(-1, 1, (model.nu,))
        super().__init__(model, action_space=actions, substeps=4, max_episode_steps=STEPS)

    def reset(self, env: Any) -> None:
        env.qpos[:2] = env.uniform(-3, 3, 2)
        env.body("trunk").mass *= env.uniform(0.7, 1.5)
        env.geom("floor").friction[0] = env.uniform(0.5, 1.2)

    def before_step(self, env: Any, action: Any) -> None:
        env.ctrl[:] = np.clip(action, -1, 1)  # the angles that the servos aim for

    def reward(self, env: Any) -> Any:
        power = np.sum(np.abs(env.actuator_force * env.qvel[6:]))
        return {
            "metres": env.qvel[0] * env.dt,
            "effort": -env.parameter("cost_per_joule", 0.001) * power * env.dt,
        }

    def terminated(self, env: Any) -> Any:
        trunk = env.body("trunk")
        return (trunk.xmat[8] < 0.8) | env.touching(trunk, env.geom("floor"))

    def observe(self, env: Any) -> Any:
        phase = 2 * np.pi * STRIDES_PER_SECOND * env.time
        heights = env.height_scan(env.body("trunk"), SCAN)
        return np.hstack([1, np.sin(phase), np.cos(phase), env.qpos[4:7], heights - 0.25])


def episode(envs: Any, weights: Any) -> tuple[Any, Any]:
    """Each robot's return, and the metres that it walks. `weights` has a matrix for each."""
    observations, _ = envs.reset()
    returns, metres = np.zeros((2, envs.num_envs))
    is_walking = np.ones(envs.num_envs, np.bool_)
    for _ in range(STEPS):
        actions = np.einsum("rji,ri->rj", weights, observations)
        observations, rewards, terminated, _, info = envs.step(actions)
        returns += is_walking * rewards
        metres += is_walking * info.get("metres", 0)
        is_walking &= ~terminated
    return returns, metres


def main() -> None:
    task, rng = Walk(), np.random.default_rng(0)
    with envscale.make(task, ROBOTS, engine="lanes") as envs:
        observations, _ = envs.reset(seed=0)
        mean = np.zeros((task.model.nu, observations.shape[1]))
        spread = np.full_like(mean, 0.25)
        for generation in range(GENERATIONS):
            envs.set_attr("cost_per_joule", 0.001 * generation / GENERATIONS)  # a curriculum
            weights = rng.normal(mean, spread, (ROBOTS, *mean.shape))
            returns, metres = episode(envs, weights)
            elite = weights[np.argsort(returns)[-ELITE:]]
            mean, spread = elite.mean(0), elite.std(0) + 0.01
            print(f"generation {generation}: median {np.median(metres):.2f} m")
    for engine in ("lanes", "native"):
        with envscale.make(task, 32, engine=engine) as envs:
            envs.reset(seed=1)
            _, metres = episode(envs, np.tile(mean, (32, 1, 1)))
            print(f"{engine}: {metres.mean():.2f} m")


if __name__ == "__main__":
    main()
