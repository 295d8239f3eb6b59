"""`envscale.Task`: a robot task, written for one env in NumPy. docs/tasks.md is its manual."""

import functools
import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import mujoco
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import DTypeLike

from envscale.mujoco.arguments import MAX_FRAME_SKIP
from envscale.mujoco.language.env import Array, Env
from envscale.pool.settings import whole_number
from envscale.tasks.registry import WrittenTask

_KEYS_OF_A_POOL = ("env_id", "final_obs", "final_info")


class ResultError(ValueError):
    """A hook has returned what it must not."""


@dataclass(frozen=True)
class Outcome:
    """Of a step."""

    reward: Array
    terminated: Array = False
    infos: Mapping[str, Array] = field(default_factory=dict)


class Task(WrittenTask, ABC):
    """Subclass this, and give an instance to `envscale.make`.

    A reset calls `reset`, `observe` and `info`. A step calls `before_step`, the physics,
    `after_step`, `reward`, `terminated`, `observe` and `info`. The methods must not change `self`.

    Args:
        model: An `MjModel`, an `MjSpec`, or the path of a model's file.
        action_space: A `Box` of floats, or a `Discrete`. By default the actuators' ranges.
        substeps: How many physics steps there are in a step.
        max_episode_steps: After so many steps an episode is truncated.
        observation_dtype: float32 or float64. By default float32 if all that `observe` returns is.
    """

    # After a step, what depends only on positions and velocities is of the new state, as in
    # dm_control. False: it is as mj_step leaves it, one physics step old, as in Gymnasium.
    reads_new_state: ClassVar[bool] = True
    # Whether lanes may solve the constraints to the end, though the model's solver stops short.
    converge: ClassVar[bool] = False

    def __init__(
        self,
        model: "mujoco.MjModel | mujoco.MjSpec | str | os.PathLike[str]",
        *,
        action_space: Box | Discrete | None = None,
        substeps: int = 1,
        max_episode_steps: int | None = None,
        observation_dtype: DTypeLike | None = None,
    ) -> None:
        self.model = _loaded(model)
        self.action_space = _control_space(self.model) if action_space is None else action_space
        self.substeps = whole_number("substeps", substeps, 1, MAX_FRAME_SKIP)
        if max_episode_steps is not None:
            max_episode_steps = whole_number("max_episode_steps", max_episode_steps, 1)
        self.max_episode_steps = max_episode_steps
        self.observation_dtype = (
            None if observation_dtype is None else checked_dtype(observation_dtype)
        )

        space = self.action_space
        is_floats = isinstance(space, Box) and space.dtype in (np.float32, np.float64)
        if not is_floats and not isinstance(space, Discrete):
            raise TypeError(f"action_space must be a Box of floats or a Discrete, not {space!r}")
        if isinstance(space, Discrete) and space.start:
            raise ValueError(f"{space} must start at 0: add the offset in before_step")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} task>"

    def reset(self, env: Env) -> None:
        """Change the model's initial state. The memory is zero, and the model is as loaded."""

    def before_step(self, env: Env, action: Array) -> None:
        """`action` is a float64 array of the space's shape, or an integer for a `Discrete`."""
        if action.shape != env.ctrl.shape:
            raise ValueError(
                f"the action has the shape {action.shape} and env.ctrl has {env.ctrl.shape}: "
                "define before_step(self, env, action), and write the controls there"
            )
        env.ctrl[:] = action

    def after_step(self, env: Env) -> None:
        """For timers and the like."""

    @abstractmethod
    def reward(self, env: Env) -> Array | Mapping[str, Array]:
        """A number, or a dict of terms, which are summed and given as infos."""

    def terminated(self, env: Env) -> Array:
        return False

    @abstractmethod
    def observe(self, env: Env) -> Array | Mapping[str, Array]:
        """An array, or a dict of arrays."""

    def info(self, env: Env) -> Mapping[str, Array]:
        """More infos, which a reset has too."""
        return {}

    def _outcome(self, env: Env) -> Outcome:
        """Gymnasium's tasks override this, since their infos are not their rewards' terms."""
        terms = {}
        if isinstance(reward := self.reward(env), Mapping):
            _require_free_names(reward)
            terms = {
                name: _number(env, term, f"the reward term {name!r}")
                for name, term in reward.items()
            }
            reward = functools.reduce(operator.add, terms.values()) if terms else 0.0
        reward = _number(env, reward, "the reward")
        return Outcome(reward, _number(env, self.terminated(env), "terminated") != 0, terms)


@dataclass(frozen=True)
class Report:
    """What an env gives after a reset or a step. The arrays are float64, and no view of the env."""

    observation: Array | dict[str, Array]
    observation_dtype: np.dtype[Any]
    infos: dict[str, Array]
    outcome: Outcome | None  # of a step


# Every engine runs the hooks through these three.


def run_reset(task: Task, env: Env) -> None:
    env._hook = "reset"
    _refuse_result("reset", task.reset(env))  # type: ignore[func-returns-value]


def run_before_step(task: Task, env: Env, action: Array) -> None:
    env._hook = "before_step"
    _refuse_result("before_step", task.before_step(env, action))  # type: ignore[func-returns-value]


def run_report(task: Task, env: Env, *, after_step: bool) -> Report:
    """All that follows the physics."""
    outcome = None
    if after_step:
        env._hook = "after_step"
        _refuse_result("after_step", task.after_step(env))  # type: ignore[func-returns-value]
    env._hook = "report"
    if after_step:
        outcome = task._outcome(env)

    observed = task.observe(env)
    if isinstance(observed, Mapping):
        parts = list(observed.values())
        observation = {
            name: _finite(env, part, f"the observation {name!r}") for name, part in observed.items()
        }
    else:
        parts, observation = [observed], _finite(env, observed, "the observation")
    if not parts:
        raise ResultError("the observation is empty")
    is_single = all(getattr(part, "dtype", None) == np.float32 for part in parts)
    dtype = task.observation_dtype or np.dtype(np.float32 if is_single else np.float64)

    if not isinstance(given := task.info(env), Mapping):
        raise ResultError(f"info must return a dict, not {type(given).__name__}")
    _require_free_names(given)
    infos = {name: _array(env, value, f"the info {name!r}") for name, value in given.items()}
    if outcome and (shared := infos.keys() & outcome.infos.keys()):
        raise ResultError(f"{min(shared)!r} is both a reward term and an info: rename one")
    return Report(observation, dtype, infos, outcome)


def checked_dtype(given: DTypeLike) -> np.dtype[Any]:
    if (dtype := np.dtype(given)) not in (np.float32, np.float64):
        raise TypeError(f"observation_dtype must be float32 or float64, not {dtype}")
    return dtype


def _array(env: Env, value: Any, what: str) -> Array:
    if value is None or isinstance(value, str | bytes | Mapping):
        raise ResultError(f"{what} must be a number or an array, not {type(value).__name__}")
    try:
        return env._backend.frozen(value)
    except ValueError as error:
        raise ResultError(f"{what} is not one array ({error}): use np.concatenate") from None


def _finite(env: Env, value: Any, what: str) -> Array:
    array = _array(env, value, what)
    env._backend.require_finite(array, what)
    return array


def _number(env: Env, value: Any, what: str) -> Array:
    array = _finite(env, value, what)
    if array.size != 1:
        raise ResultError(
            f"{what} must be one number, but has the shape {array.shape}: use np.sum or np.any"
        )
    return array.reshape(())


def _require_free_names(infos: Mapping[Any, Any]) -> None:
    for name in infos:
        if not isinstance(name, str) or name.startswith("_") or name in _KEYS_OF_A_POOL:
            raise ResultError(
                f"{name!r} cannot name a reward term or an info: use a string that has no leading "
                f"underscore, and is none of {', '.join(_KEYS_OF_A_POOL)}"
            )


def _refuse_result(hook: str, result: Any) -> None:
    if result is not None:
        raise ResultError(f"{hook} must return nothing: it writes to env, as in env.ctrl[:] = ...")


def _loaded(model: Any) -> mujoco.MjModel:
    if isinstance(model, mujoco.MjModel):
        return model
    if hasattr(mujoco, "MjSpec") and isinstance(model, mujoco.MjSpec):  # old releases have none
        return model.compile()
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"model must be an MjModel, an MjSpec or a path, not {model!r}")
    path = os.fspath(model)
    if path.lstrip().startswith("<"):
        raise ValueError("model is XML, not a path: pass mujoco.MjModel.from_xml_string(xml)")
    if path.endswith(".mjb"):
        return mujoco.MjModel.from_binary_path(path)
    return mujoco.MjModel.from_xml_path(path)


def _control_space(model: mujoco.MjModel) -> Box:
    is_limited = model.actuator_ctrllimited.astype(bool)[:, None]
    low, high = np.where(is_limited, model.actuator_ctrlrange, [-np.inf, np.inf]).T
    return Box(low.astype(np.float32), high.astype(np.float32), dtype=np.float32)
