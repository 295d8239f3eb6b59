"""Tasks of MuJoCo Playground, written in the public task language. See docs/envs.md."""

from envscale.mujoco.playground.g1 import G1JoystickFlatTerrain, G1JoystickRoughTerrain
from envscale.mujoco.playground.go1 import Go1JoystickFlatTerrain, Go1JoystickRoughTerrain
from envscale.mujoco.playground.leap import LeapCubeReorient
from envscale.mujoco.playground.panda import PandaPickCube

__all__ = [
    "G1JoystickFlatTerrain",
    "G1JoystickRoughTerrain",
    "Go1JoystickFlatTerrain",
    "Go1JoystickRoughTerrain",
    "LeapCubeReorient",
    "PandaPickCube",
]
