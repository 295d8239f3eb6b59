"""Tasks as users write them. Importing this registers them with Gymnasium."""

import gymnasium
import mujoco
import numpy as np

import envscale
from envscale import quaternions

XML = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <light pos="0 0 3"/>
    <geom name="floor" type="plane" size="3 3 .1"/>
    <geom name="step" type="box" pos="2 0 .1" size=".5 .5 .1" contype="0" conaffinity="0"/>
    <body name="target" mocap="true" pos=".3 0 .6">
      <geom size=".03" contype="0" conaffinity="0" group="1" rgba="1 0 0 1"/>
    </body>
    <body name="upper" pos="0 0 .8">
      <joint name="shoulder" axis="0 1 0" damping=".2" armature=".01"/>
      <geom type="capsule" fromto="0 0 0 .25 0 0" size=".03" contype="0" conaffinity="0"/>
      <body name="lower" pos=".25 0 0">
        <joint name="elbow" axis="0 1 0" damping=".2" armature=".01" range="-120 120"/>
        <geom type="capsule" fromto="0 0 0 .25 0 0" size=".03" contype="0" conaffinity="0"/>
        <site name="tip" pos=".25 0 0"/>
      </body>
    </body>
    <body name="ball" pos="1 0 .11">
      <freejoint name="ball"/>
      <geom name="ball" size=".1"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="shoulder" joint="shoulder" gear="3" ctrlrange="-1 1"/>
    <motor name="elbow" joint="elbow" gear="2" ctrlrange="-1 1"/>
  </actuator>
  <sensor>
    <velocimeter name="speed" site="tip"/>
    <accelerometer name="jolt" site="tip"/>
  </sensor>
</mujoco>
"""


def model():
    return mujoco.MjModel.from_xml_string(XML)


class Plain(envscale.Task):
    """The least that a task is."""

    def __init__(self, **kwargs):
        super().__init__(model(), **{"substeps": 2, **kwargs})

    def reset(self, env):
        env.qpos[:2] += env.uniform(-0.5, 0.5, 2)

    def reward(self, env):
        return -env.parameter("weight", 1.0) * np.sum(env.ctrl**2)

    def observe(self, env):
        return np.concatenate([env.qpos, env.qvel])


class Reach(Plain):
    """It uses every part of `env`, and has three actions for two actuators."""

    def __init__(self, noise=0.01):
        space = gymnasium.spaces.Box(-1, 1, (3,))
        super().__init__(action_space=space, substeps=3, max_episode_steps=50)
        self.noise = noise

    def reset(self, env):
        env.joint("shoulder", "elbow").qpos = env.uniform(-0.5, 0.5, 2)
        env.joint("ball").qvel[:2] = env.normal(0, 0.3, 2)
        env.body("target").mocap_pos[::2] += env.uniform(-0.1, 0.1, 2)
        env.body("lower").mass[:] *= env.uniform(0.5, 1.5)
        env.memory("steps left")[:] = env.integers(5, 40)

    def before_step(self, env, action):
        env.ctrl[:] += env.parameter("scale", 0.5) * (action[:2] - env.ctrl)
        env.body("ball").xfrc_applied[:2] = action[2] * env.site("tip").xpos[::2]

    def after_step(self, env):
        env.memory("steps left")[:] -= 1
        env.mocap_pos[0] += env.dt * env.parameter("drift", [0.1, 0, 0])

    def reward(self, env):
        distance = np.linalg.norm(env.site("tip").xpos - env.mocap_pos[0])
        return {"near": -distance, "effort": -0.1 * np.sum(env.actuator_force**2)}

    def terminated(self, env):
        return env.memory("steps left") <= 0

    def observe(self, env):
        history = env.memory("history", (3, 2))
        history[1:] = history[:-1]
        history[0] = env.qpos[:2] + env.normal(0, self.noise, 2)
        return np.hstack([history.ravel(), self.privileged(env)])

    def privileged(self, env):
        ball = env.body("ball")
        return np.hstack(
            [
                env.sensor("speed", "jolt").data,
                quaternions.rotate_inverse(ball.xquat, [0, 0, -1]),
                env.touching(env.geom("ball"), env.geom("floor")),
                env.height_scan(ball, [[0, 0], [1, 0]]),
                env.body("lower").mass,
            ]
        )

    def info(self, env):
        return {"target": env.mocap_pos[0]}


class Asymmetric(Reach):
    """As Playground's tasks are: float32, a critic that sees more, and mj_step's outputs."""

    reads_new_state = False

    def observe(self, env):
        whole = super().observe(env).astype(np.float32)
        return {"state": whole[:6], "privileged_state": whole}


class Switch(Plain):
    def __init__(self):
        super().__init__(action_space=gymnasium.spaces.Discrete(3))

    def before_step(self, env, action):
        env.ctrl[:] = action - 1


IDS = [f"written/{task.__name__}-v0" for task in (Reach, Asymmetric, Switch)]
for env_id, task in zip(IDS, (Reach, Asymmetric, Switch), strict=True):
    gymnasium.register(env_id, "envscale:TaskEnv", kwargs={"task": task})
