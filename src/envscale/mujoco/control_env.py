"""dm_control's own tasks behind Gymnasium's interface: what the native tasks equal."""

import functools
import importlib
import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict
from numpy.typing import NDArray

from envscale.errors import unknown_name
from envscale.mujoco import library
from envscale.mujoco.arguments import MAX_FRAME_SKIP, switch
from envscale.pool.settings import whole_number
from envscale.tasks import registry

EPISODE_STEPS = 1000
_ARGUMENTS = ("action_repeat", "flat_observation", "render_mode", "render_kwargs")
_OF_GYMNASIUM_MAKE = ("max_episode_steps", "disable_env_checker")


def spec(env_id: str, action_repeat: int = 1) -> EnvSpec:
    """For `gymnasium.make`. It is not registered, since other packages register these ids."""
    domain, _ = registry.dm_control_tasks()[env_id]
    steps = None if domain == "lqr" else math.ceil(EPISODE_STEPS / action_repeat)
    if domain == "cheetah":
        entry_point = f"{__package__}.cheetah_run_env:CheetahRunEnv"
        return EnvSpec(env_id, entry_point, max_episode_steps=steps)
    entry_point = f"{__name__}:ControlEnv"
    return EnvSpec(env_id, entry_point, max_episode_steps=steps, kwargs={"env_id": env_id})


def builder(env_id: str, kwargs: Mapping[str, Any]) -> functools.partial[Any]:
    """It takes these arguments, and builds the env with its time limit."""
    check_arguments(kwargs)
    import_domain(registry.dm_control_tasks()[env_id][0])
    return functools.partial(gymnasium.make, spec(env_id, kwargs.get("action_repeat", 1)))


def check_arguments(kwargs: Mapping[str, Any]) -> None:
    for name in kwargs:
        if name not in (known := (*_ARGUMENTS, *_OF_GYMNASIUM_MAKE)):
            raise TypeError(unknown_name("argument", name, known))
    if not isinstance(options := kwargs.get("render_kwargs"), Mapping | None):
        raise TypeError(f"render_kwargs must be a dict, not {options!r}")
    if whole_number("action_repeat", kwargs.get("action_repeat", 1), 1) > MAX_FRAME_SKIP:
        raise ValueError(f"action_repeat must be at most {MAX_FRAME_SKIP}")
    switch("flat_observation", kwargs.get("flat_observation", False))


def import_domain(domain: str) -> ModuleType:
    try:
        importlib.import_module("dm_control")
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            f"the {domain} tasks take their models from dm_control: pip install dm_control",
            name="dm_control",
        ) from None
    with library.silenced_warnings():  # of a display that it lacks
        return importlib.import_module(f"dm_control.suite.{domain}")


class ControlEnv(gymnasium.Env[Any, NDArray[np.float64]]):
    """`reset(seed=s)` gives the env that `task_kwargs={"random": s}` does.

    It has no time limit of its own: that is in `spec`.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012 (as Env has it)

    def __init__(
        self,
        env_id: str,
        *,
        action_repeat: int = 1,
        flat_observation: bool = False,
        render_mode: str | None = None,
        render_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        self._domain, self._task = registry.dm_control_tasks()[env_id]
        self._action_repeat = action_repeat
        self._is_flat = flat_observation
        self.render_mode = render_mode
        self._render_kwargs = render_kwargs or {}
        self._load(seed=0)
        self._env.task.random.seed()  # for a first reset without a seed

        self.shapes = {name: part.shape for name, part in self._env.observation_spec().items()}
        size = sum(map(math.prod, self.shapes.values()))
        parts = [(name, _unbounded(shape)) for name, shape in self.shapes.items()]
        self.observation_space = _unbounded((size,)) if self._is_flat else Dict(parts)
        bounds = self._env.action_spec()
        self.action_space = Box(bounds.minimum, bounds.maximum, bounds.shape, np.float64)
        self.frame_skip = round(self._env.control_timestep() / self.physics.timestep())
        frame_rate = round(1 / (self._env.control_timestep() * action_repeat))
        self.metadata = {**self.metadata, "render_fps": max(1, frame_rate)}

    @property
    def model(self) -> Any:
        """The mjModel, under the name that Gymnasium's MuJoCo envs give it."""
        return self.physics.model.ptr

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None and self._domain == "lqr":  # it draws its model as it is loaded
            self._load(seed)
        elif seed is not None:
            self._env.task.random.seed(seed)
        if self.render_mode is None:  # else quadruped escape needs OpenGL, to upload its terrain
            self.physics._make_rendering_contexts = lambda: None
        return self._observation(self._env.reset()), {}

    def step(self, action: NDArray[np.float64]) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = 0.0
        for _ in range(self._action_repeat):
            result = self._env.step(action)
            reward += float(result.reward)
            if result.last():
                break
        return self._observation(result), reward, result.last(), False, {}

    def render(self) -> Any:
        return self.physics.render(**self._render_kwargs) if self.render_mode else None

    def close(self) -> None:
        self.physics.free()

    def _load(self, seed: int) -> None:
        load = import_domain(self._domain).SUITE[self._task]
        with library.silenced_warnings():
            self._env = load(time_limit=np.inf, random=seed)
        self.physics = self._env.physics

    def _observation(self, result: Any) -> Any:
        parts = {name: np.array(part, np.float64) for name, part in result.observation.items()}
        return np.concatenate([part.ravel() for part in parts.values()]) if self._is_flat else parts


def _unbounded(shape: tuple[int, ...]) -> Box:
    return Box(-np.inf, np.inf, shape, np.float64)
