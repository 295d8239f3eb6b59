"""The plain Python env behind an `EnvSpec`, for the methods that step Python envs."""

import functools
import importlib
import operator
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from envscale.jobs.envs.families import Kind, atari_settings, family_of, is_playground, task_name
from envscale.jobs.errors import UnavailableError
from envscale.study.spec import EnvSpec


def factory(env: EnvSpec) -> Callable[[], Any]:
    return functools.partial(make_env, env)


def make_env(env: EnvSpec) -> Any:
    family = family_of(env.id)
    if family == "atari":
        return _atari(env)
    if family == "dm_control":
        return DmControlEnv(env)
    if family == "mujoco":
        _keep_mujoco_log_off_disk()
    if is_playground(env.id):
        from envscale.mujoco.numpy_env import made

        return made(env.id, **env.kwargs)
    if (build := users_object(env.id)) is not None:
        if type(build).__name__ == "CEnv":
            raise UnavailableError(f"{env.id} is written in C; use method=native_sync")
        if kind_of(env.id) == "task":
            import envscale

            return envscale.TaskEnv(build, **env.kwargs)
        if not callable(build):
            raise TypeError(f"{env.id} must name a class or function that builds an env")
        return build(**env.kwargs)
    if ":" not in env.id and env.id not in gym.registry:
        importlib.import_module("ale_py")  # registers ids such as PongNoFrameskip-v4
    return gym.make(env.id, **{"disable_env_checker": True, **env.kwargs})


def users_object(env_id: str) -> Any:
    """What `module:name` names; None for an id, which that module may have registered."""
    module_name, colon, name = env_id.partition(":")
    if not colon:
        return None
    module = importlib.import_module(module_name)
    if name in gym.registry or not all(part.isidentifier() for part in name.split(".")):
        return None
    return operator.attrgetter(name)(module)


def kind_of(env_id: str) -> Kind:
    """It builds no env, so a function that builds a multi-agent one counts as `python`."""
    named = users_object(env_id)
    if type(named).__name__ == "CEnv":
        return "c"
    bases = {base.__name__ for base in getattr(named, "__mro__", type(named).__mro__)}
    if "WrittenTask" in bases:
        return "task"
    has_agents = bases & {"ParallelEnv", "AECEnv"} or hasattr(named, "possible_agents")
    return "multi-agent" if has_agents else "python"


def load_dm_control(env: EnvSpec, seed: int | None = None) -> Any:
    from dm_control import suite

    domain, task = task_name(env.id).split("-")
    return suite.load(domain, task, task_kwargs={"random": seed, **env.kwargs})


def dm_control_box(spec: Any) -> gym.spaces.Box:
    low, high = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
    return gym.spaces.Box(np.full(spec.shape, low), np.full(spec.shape, high), dtype=spec.dtype)


class DmControlEnv(gym.Env[Any, Any]):
    """The least that Gymnasium's vector envs need around a dm_control task."""

    def __init__(self, env: EnvSpec) -> None:
        self._env = load_dm_control(env)
        specs = self._env.observation_spec()
        self.observation_space = gym.spaces.Dict({k: dm_control_box(v) for k, v in specs.items()})
        self.action_space = dm_control_box(self._env.action_spec())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._env.task.random.seed(seed)
        return self._env.reset().observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._env.step(action)
        terminated = step.last() and step.discount == 0
        return step.observation, step.reward, terminated, step.last() and not terminated, {}


def _atari(env: EnvSpec) -> gym.Env[Any, Any]:
    importlib.import_module("ale_py")
    settings = atari_settings(env)
    width, height = settings["img_width"], settings["img_height"]
    game = gym.make(
        env.id,
        frameskip=1,
        obs_type="grayscale" if settings["grayscale"] else "rgb",
        repeat_action_probability=settings["repeat_action_probability"],
        full_action_space=settings["full_action_space"],
        max_num_frames_per_episode=settings["max_num_frames_per_episode"],
        disable_env_checker=True,
    )
    game = gym.wrappers.AtariPreprocessing(
        game,
        noop_max=settings["noop_max"],
        frame_skip=settings["frameskip"],
        screen_size=width if width == height else (width, height),
        terminal_on_life_loss=settings["episodic_life"],
        grayscale_obs=settings["grayscale"],
    )
    if settings["reward_clipping"]:
        game = gym.wrappers.TransformReward(game, lambda reward: min(max(float(reward), -1), 1))
    # Gymnasium 0.29, which Sample Factory needs, has the wrapper under its old name.
    stack = getattr(gym.wrappers, "FrameStackObservation", None) or vars(gym.wrappers)["FrameStack"]
    stacked: gym.Env[Any, Any] = stack(game, settings["stack_num"])
    return stacked


def _keep_mujoco_log_off_disk() -> None:
    """By default a warning also leaves MUJOCO_LOG.TXT in the user's folder."""
    import mujoco

    if hasattr(mujoco, "set_mju_user_warning"):
        mujoco.set_mju_user_warning(functools.partial(print, "MuJoCo:", file=sys.stderr))
