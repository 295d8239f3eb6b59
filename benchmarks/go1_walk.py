"""Tell a trained Go1 to walk, in plain MuJoCo under the model's own solver settings.

envscale train Go1JoystickFlatTerrain-v1 engine=lanes out=go1
MUJOCO_GL=osmesa python benchmarks/go1_walk.py go1 --picture docs/go1.jpg

The task has its default settings, sensor noise included. An episode lasts 20 s. Speeds are in the
trunk's frame, after the first second, and the error is that of the worst episode's mean.
"""

import argparse

import harness
import imageio.v3 as imageio
import mujoco
import numpy as np

import envscale
from envscale.mujoco.playground import Go1JoystickFlatTerrain

COMMANDS = [(0.8, 0, 0), (0, 0, 0), (-0.5, 0, 0), (0, 0.4, 0), (0.5, 0, 0.8)]
HELD = {"command_a0": 0, "command_a1": 0, "command_a2": 0}
STEPS, SETTLING_STEPS = 1000, 50


def walk(policy, envs, command):
    """Each episode's mean forward, sideways and turning speed, and whether it fell."""
    envs.set_attr("command_offset", np.array(command, float))
    observations, _ = envs.reset(seed=1000)
    speeds, fell = [], np.zeros(envs.num_envs, bool)
    for _ in range(STEPS):
        observations, _, terminated, _, _ = envs.step(policy(observations))
        exact = observations["privileged_state"][:, 48:]  # gyro, acceleration, gravity, velocity
        speeds.append(exact[:, [9, 10, 2]])
        fell |= terminated | (exact[:, 8] > -0.7)  # or tilted by 45 degrees
    return np.mean(speeds[SETTLING_STEPS:], axis=0), fell


def draw(policy, path):
    """Six frames, 0.06 s apart, seen from the side."""
    env = envscale.TaskEnv(Go1JoystickFlatTerrain(**HELD, command_offset=COMMANDS[0]))
    observation, _ = env.reset(seed=0)
    camera, frames = mujoco.MjvCamera(), []
    with mujoco.Renderer(env.model, 200, 240) as renderer:
        for step in range(118):
            action = policy({key: value[None] for key, value in observation.items()})[0]
            observation = env.step(action)[0]
            if step >= 100 and step % 3 == 1:
                camera.lookat[:] = *env.data.qpos[:2], 0.2
                camera.azimuth = np.degrees(envscale.quaternions.yaw(env.data.qpos[3:7])) + 100
                camera.distance, camera.elevation = 0.95, -12
                renderer.update_scene(env.data, camera)
                frames.append(renderer.render())
    imageio.imwrite(path, np.hstack(frames))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", help="the trainer's folder")
    parser.add_argument("--episodes", type=int, default=16, help="for each command")
    parser.add_argument("--engine", default="native")
    parser.add_argument("--picture", help="also draw a strip of frames into this file")
    args = parser.parse_args()
    policy = envscale.train.load(args.out)
    harness.print_header("Told: forwards, left (m/s), turn (rad/s)", "Did", "Largest error", "Fell")
    with envscale.make(Go1JoystickFlatTerrain(**HELD), args.episodes, engine=args.engine) as envs:
        for command in COMMANDS:
            speeds, fell = walk(policy, envs, command)
            told, did = (", ".join(f"{x:z.2f}" for x in row) for row in (command, speeds.mean(0)))
            error = np.abs(speeds - command).max()
            harness.print_row(told, did, f"{error:.2f}", f"{fell.sum()} of {len(fell)}")
    if args.picture:
        draw(policy, args.picture)


if __name__ == "__main__":
    main()
