"""A task that writes and reads whatever a seed chooses, on a model that has a bit of everything."""

import gymnasium
import mujoco
import numpy as np

import envscale
from envscale.mujoco.language.env import OUTPUTS

XML = """
<mujoco>
  <option timestep="0.004" tolerance="1e-14" integrator="{integrator}"/>
  <default><joint damping=".1" armature=".01"/></default>
  <worldbody>
    <geom name="floor" type="plane" size="3 3 .1"/>
    <geom name="wall" type="box" pos="1 0 .2" size=".1 1 .2" group="1"/>
    <body name="pad" mocap="true" pos="-.5 0 .4">
      <geom size=".1" contype="0" conaffinity="0" group="2"/><site name="pad"/>
    </body>
    <body name="trunk" pos="0 0 .11" euler="3 5 0">
      <joint type="free" damping="0" armature="0"/>
      <geom name="trunk" type="capsule" fromto="-.1 0 0 .1 .02 0" size=".11"/>
      <geom name="head" pos=".2 0 .1" size=".04"/>
      <site name="eye" pos=".25 0 .1" euler="0 110 0"/>
      <body name="thigh" pos="0 .15 0">
        <joint name="hip" axis="1 0 0" range="-30 30" frictionloss=".02" stiffness="1"/>
        <geom name="thigh" type="capsule" fromto="0 0 0 0 .2 0" size=".03"/>
        <body name="shin" pos="0 .2 0">
          <joint name="knee" axis="1 .2 0" range="-60 10"/>
          <geom name="foot" pos="0 .05 -.08" size=".04"/>
          <site name="foot" pos="0 .05 -.08" size=".05"/>
        </body>
      </body>
    </body>
  </worldbody>
  <contact><pair geom1="floor" geom2="foot" friction=".7 .7 .005 .0001 .0001"/></contact>
  <tendon>
    <fixed name="leg"><joint joint="hip" coef="1"/><joint joint="knee" coef="-.5"/></fixed>
  </tendon>
  <actuator>
    <position joint="hip" kp="5" kv=".1" ctrlrange="-1 1"/>
    <general joint="knee" dyntype="filter" dynprm=".05" gainprm="2"/>
  </actuator>
  <sensor>
    <rangefinder site="eye"/><accelerometer site="eye"/><gyro site="eye"/><touch site="foot"/>
    <framepos objtype="site" objname="pad" reftype="site" refname="eye"/>
    <tendonpos tendon="leg"/><contact geom1="foot" geom2="floor"/>
  </sensor>
</mujoco>
"""
NOT_ON_LANES = ("xanchor", "xaxis", "qfrc_bias", "qfrc_passive", "actuator_length")
INPUTS = {  # by how much each is moved
    **{"qpos": 0.002, "qvel": 0.1, "act": 0.1, "ctrl": 0.3},
    **{"qfrc_applied": 0.2, "xfrc_applied": 0.3, "mocap_pos": 0.05, "mocap_quat": 0.05},
}
SCALED = {  # and which values of each field
    **dict.fromkeys(("body_mass", "body_inertia", "body_ipos"), slice(2, None)),
    **dict.fromkeys(("dof_armature", "dof_damping", "dof_frictionloss"), slice(6, None)),
    **dict.fromkeys(("geom_friction", "pair_friction", "jnt_stiffness", "site_pos"), slice(None)),
    **dict.fromkeys(("actuator_gainprm", "actuator_biasprm"), slice(None)),
    **{"geom_size": slice(1, None), "geom_pos": slice(1, 2), "qpos0": slice(2, 3)},
}
CONSTANTS = ("body_mass", "body_subtreemass", "dof_invweight0", "geom_rbound")
_POINTS = np.random.default_rng(0).uniform([-0.6, -0.3, 1], [1.2, 0.3, 2], (9, 3))


def model(integrator="Euler"):
    return mujoco.MjModel.from_xml_string(XML.format(integrator=integrator))


class Busy(envscale.Task):
    """It only copies, adds and multiplies, so that the native engine must give NumPy's bits."""

    def __init__(self, seed, on_lanes=False):
        rng = np.random.default_rng(seed)
        space = gymnasium.spaces.Box(-1, 1, (3,), np.float64)
        own = model(("Euler", "implicitfast", "RK4")[seed % 3])
        super().__init__(own, action_space=space, substeps=1 + seed % 4, max_episode_steps=7)

        def some(names, share):
            return [name for name in names if rng.random() < share]

        hooks = {"reset": 0.6, "before_step": 0.3, "after_step": 0.15}
        self.moved = {hook: some(INPUTS, share) for hook, share in hooks.items()}
        self.scaled = {hook: some(SCALED, share / 2) for hook, share in hooks.items()}
        self.read = some(
            [name for name in OUTPUTS if not on_lanes or name not in NOT_ON_LANES], 0.5
        )
        self.read += some(CONSTANTS, 0.4)

    def write(self, env, hook):
        for name in self.moved[hook]:
            values = getattr(env, name)
            values += env.uniform(-INPUTS[name], INPUTS[name], values.shape)
        for name in self.scaled[hook]:
            getattr(env, name)[SCALED[name]] *= env.uniform(0.9, 1.1)

    def reset(self, env):
        env.qvel[:] = env.uniform(-1, 1, env.qvel.shape)
        self.write(env, "reset")

    def before_step(self, env, action):
        env.ctrl[:] = action[:2] * action[2]
        env.memory("steps")[:] += 1
        self.write(env, "before_step")

    def after_step(self, env):
        self.write(env, "after_step")

    def reward(self, env):
        return env.memory("steps")[0]

    def observe(self, env):
        parts = {name: getattr(env, name) for name in ("qpos", "qvel", *self.read)}
        floor, down = env.geom("floor"), [0.1, 0, -1]
        flags = env.touching(env.geom("foot", "head"), floor), env.touching(env.body("trunk"))
        rays = [
            env.ray(_POINTS, down),
            env.ray(_POINTS, down, geomgroup=[0, 1, 1, 0, 0, 0]),
            env.ray(_POINTS, env.qpos[:3] - _POINTS, flg_static=False, bodyexclude="thigh"),
        ]
        return parts | {"touching": np.hstack(flags), "rays": np.hstack(rays)}


class BusyWithOldOutputs(Busy):
    reads_new_state = False


def busy(seed, on_lanes=False):
    return (Busy, BusyWithOldOutputs)[seed % 2](seed, on_lanes)
