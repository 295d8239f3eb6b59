"""Hopper: Walker2d's rules, with one more way to be unhealthy."""

from envscale.mujoco.descriptions.gym import walker2d
from envscale.mujoco.descriptions.gym.common import is_between, state_vector
from envscale.mujoco.language.env import Array, Env


class _Hopper(walker2d.Planar):
    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        forward_speed = -6  # no step changes it by much
        return super().healthy_ranges() | {forward_speed: self.given.healthy_state_range}

    def is_healthy(self, env: Env) -> Array:
        is_calm = is_between(state_vector(env)[2:], self.given.healthy_state_range)
        return super().is_healthy(env) & is_calm


class V5(_Hopper, walker2d.V5):
    pass


class V4(_Hopper, walker2d.V4):
    pass
