"""dm_control's own tasks behind Gymnasium's interface: what the native tasks equal."""

import functools
import importlib
import inspect
import math
from collections.abc import Mapping
from numbers import Real
from types import ModuleType
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict, Space
from numpy.typing import NDArray

from envscale.errors import unknown_name
from envscale.mujoco import library
from envscale.mujoco.arguments import MAX_FRAME_SKIP, switch
from envscale.pool.settings import whole_number
from envscale.tasks import registry

RENDER_MODES = ("rgb_array", "depth_array", "multi_camera")
_DICTS = ("task_kwargs", "environment_kwargs", "render_kwargs")
_SWITCHES = ("flat_observation", "visualize_reward")
_OF_GYMNASIUM_MAKE = ("max_episode_steps", "disable_env_checker")
_ARGUMENTS = (*_DICTS, *_SWITCHES, *_OF_GYMNASIUM_MAKE, "action_repeat", "render_mode")


def spec(env_id: str) -> EnvSpec:
    """It is not registered, since Shimmy registers these ids."""
    return EnvSpec(env_id, f"{__name__}:ControlEnv", kwargs={"env_id": env_id})


def make_env(env_id: str, **kwargs: Any) -> gymnasium.Env[Any, Any]:
    """As `gymnasium.make`. The time limit is dm_control's unless `max_episode_steps` is given."""
    env: Any = gymnasium.make(spec(env_id), **kwargs)
    if kwargs.get("max_episode_steps") is None and (limit := env.unwrapped.step_limit):
        return gymnasium.wrappers.TimeLimit(env, limit)
    return cast(gymnasium.Env[Any, Any], env)


def builder(env_id: str, kwargs: Mapping[str, Any]) -> functools.partial[Any]:
    """It takes these arguments."""
    check_arguments(kwargs)
    import_domain(registry.dm_control_tasks()[env_id][0])
    return functools.partial(make_env, env_id)


def check_arguments(kwargs: Mapping[str, Any]) -> None:
    for name, value in kwargs.items():
        if name not in _ARGUMENTS:
            raise TypeError(unknown_name("argument", name, _ARGUMENTS))
        if name in _DICTS and not isinstance(value, Mapping | None):
            raise TypeError(f"{name} must be a dict, not {value!r}")
        if name in _SWITCHES:
            switch(name, value)
    whole_number("action_repeat", kwargs.get("action_repeat", 1), 1, MAX_FRAME_SKIP)
    seconds = (kwargs.get("task_kwargs") or {}).get("time_limit", math.inf)
    if not isinstance(seconds, Real) or not float(seconds) > 0:
        raise ValueError(f"time_limit must be a positive number of seconds, not {seconds!r}")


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

    It takes Shimmy's arguments, and leaves it to a `TimeLimit` to apply `step_limit`.
    """

    metadata = {"render_modes": list(RENDER_MODES)}  # noqa: RUF012 (as Env has it)
    # For stored states that lack these attributes. The first release had only cheetah run.
    _domain, _task, _action_repeat, _is_flat = "cheetah", "run", 1, True
    _task_kwargs: Mapping[str, Any] = {}
    _visualizes_reward = False

    def __init__(
        self,
        env_id: str,
        *,
        task_kwargs: Mapping[str, Any] | None = None,
        environment_kwargs: Mapping[str, Any] | None = None,
        visualize_reward: bool = False,
        action_repeat: int = 1,
        flat_observation: bool = False,
        render_mode: str | None = None,
        render_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        self._domain, self._task = registry.dm_control_tasks()[env_id]
        self._task_kwargs = dict(task_kwargs or {})
        if environment_kwargs is not None:
            self._task_kwargs["environment_kwargs"] = environment_kwargs
        self._visualizes_reward = visualize_reward
        self._action_repeat = action_repeat
        self._is_flat = flat_observation
        self.render_mode = render_mode
        self._render_kwargs = render_kwargs or {}
        self._load(seed=0)
        if "random" not in self._task_kwargs:
            self._env.task.random.seed()  # for a first reset without a seed

        self.shapes = {name: part.shape for name, part in self._env.observation_spec().items()}
        # Shimmy's keys are in the order of their names, and EnvPool's in dm_control's.
        self.observation_space = self._space(sorts_keys=env_id.startswith("dm_control/"))
        bounds = self._env.action_spec()
        self.action_space = Box(bounds.minimum, bounds.maximum, bounds.shape, np.float64)
        step_seconds = self._env.control_timestep()
        self.frame_skip = round(step_seconds / self.physics.timestep())
        frame_rate = round(1 / (step_seconds * action_repeat))
        self.metadata = {**self.metadata, "render_fps": max(1, frame_rate)}
        usual = inspect.signature(self._loader()).parameters["time_limit"].default
        steps = self._task_kwargs.get("time_limit", usual) / step_seconds
        self.step_limit = math.ceil(steps / action_repeat) if steps < math.inf else None

    @property
    def model(self) -> Any:
        """The mjModel, under the name that Gymnasium's MuJoCo envs give it."""
        return self.physics.model.ptr

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None and self._domain == "lqr" and "random" not in self._task_kwargs:
            self._load(seed)  # it draws its model as it is loaded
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

    def set_state(self, qpos: NDArray[np.float64], qvel: NDArray[np.float64]) -> None:
        """As Gymnasium's MuJoCo envs have it."""
        self.physics.data.qpos, self.physics.data.qvel = qpos, qvel
        self.physics.forward()

    def render(self) -> Any:
        if self.render_mode == "multi_camera":
            return self._every_camera()
        if self.render_mode == "depth_array":
            return self.physics.render(**{**self._render_kwargs, "depth": True})
        return self.physics.render(**self._render_kwargs) if self.render_mode else None

    def close(self) -> None:
        self.physics.free()

    def forms_in_older_states(
        self, arguments: Mapping[str, Any]
    ) -> list[tuple[str, Mapping[str, Any], Space[Any]]]:
        """The class name, arguments and observation space in the states of earlier releases."""
        space = self._space(sorts_keys=False)
        if self._domain != "cheetah":
            return [("ControlEnv", arguments, space)]
        given = {name: value for name, value in arguments.items() if name != "env_id"}
        bare = {name: value for name, value in given.items() if name != "flat_observation"}
        return [("CheetahRunEnv", given, space), ("CheetahRunEnv", bare, space)]

    def _loader(self) -> Any:
        return import_domain(self._domain).SUITE[self._task]

    def _load(self, seed: int) -> None:
        with library.silenced_warnings():
            self._env = self._loader()(
                **{"random": seed, **self._task_kwargs, "time_limit": np.inf}
            )
        self._env.task.visualize_reward = self._visualizes_reward
        self.physics = self._env.physics

    def _space(self, *, sorts_keys: bool) -> Space[Any]:
        if self._is_flat:
            return _unbounded((sum(map(math.prod, self.shapes.values())),))
        names = sorted(self.shapes) if sorts_keys else list(self.shapes)
        return Dict([(name, _unbounded(self.shapes[name])) for name in names])

    def _every_camera(self) -> NDArray[np.uint8]:
        """Their pictures in a grid that is as square as can be."""
        cameras = range(self.model.ncam)
        pictures = [self.physics.render(camera_id=i, **self._render_kwargs) for i in cameras]
        columns = math.ceil(math.sqrt(len(pictures)))
        pictures += [np.zeros_like(pictures[0])] * (-len(pictures) % columns)
        rows = [np.hstack(pictures[i : i + columns]) for i in range(0, len(pictures), columns)]
        return np.vstack(rows)

    def _observation(self, result: Any) -> Any:
        parts = {name: np.array(part, np.float64) for name, part in result.observation.items()}
        return np.concatenate([part.ravel() for part in parts.values()]) if self._is_flat else parts


def _unbounded(shape: tuple[int, ...]) -> Box:
    return Box(-np.inf, np.inf, shape, np.float64)
