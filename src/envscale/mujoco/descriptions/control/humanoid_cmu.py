"""The humanoid's tasks, for the body of CMU's motion capture."""

from envscale.mujoco.descriptions.control.common import Y
from envscale.mujoco.descriptions.control.humanoid import Humanoid

TASKS = {
    name: Humanoid(speed, trunk="thorax", spine_axis=Y, sides=("l", "r"))
    for name, speed in {"stand": 0, "walk": 1, "run": 10}.items()
}
