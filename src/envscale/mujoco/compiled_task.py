"""An `envscale.Task`, compiled."""

import copy
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from gymnasium.spaces import Dict

from envscale.errors import TaskError, UnsupportedError
from envscale.mujoco import library, numpy_env
from envscale.mujoco.language.rules import EnvView, Rules
from envscale.mujoco.mistakes import refuse_outside_values, tried
from envscale.mujoco.task import MujocoTask, checked_render_mode
from envscale.pool.arguments import EnvIds
from envscale.pool.task import InfoKey
from envscale.tasks.builders.chains import Form, Rows
from envscale.tasks.reference import Check

_TOLERANCE = 1e-6  # the two may round a sum differently, and the physics magnifies that


class CompiledTask(MujocoTask):
    """Its own hooks in plain NumPy give the spaces, and are the reference."""

    reference: numpy_env.TaskEnv

    def __init__(self, env_id: str, **kwargs: Any) -> None:
        self.render_mode = checked_render_mode(kwargs.get("render_mode"), numpy_env.RENDER_MODES)
        library.refuse_callbacks()
        self.reference = reference = numpy_env.made(env_id, **kwargs)
        task = reference.task
        self.spec, self.max_episode_steps = reference.spec, task.max_episode_steps
        task.max_episode_steps = None  # the check has a limit of its own
        self.metadata = {**reference.metadata, "render_modes": list(numpy_env.RENDER_MODES)}
        self.observation_space, self.action_space = reference.observation_space, task.action_space
        if isinstance(self.observation_space, Dict):
            self.row_keys = list(self.observation_space)
        shapes = reference.info_shapes
        self.info_keys = [
            *(InfoKey(name, shape=shape, on_reset=True) for name, shape in shapes.items()),
            *map(InfoKey, reference.reward_terms),
        ]
        # One step leaves a counter that `reset` clears at another value than the first try's two.
        refuse_outside_values(task, lambda: reference.try_hooks(task, steps=1))
        self.rules = tried(task, Rules)
        self.model = self.rules.model
        self.identity, _ = self.rules.identities(type(task).__name__)
        self.check()

    def tune_model(self) -> mujoco.MjModel:
        return copy.copy(self.model)

    def edges(self) -> list[tuple[int | slice, float]]:
        return []

    def new_check(self) -> Check:
        name = type(self.reference.task).__name__
        self._check = Check(f"the compiled {name}", "its hooks in NumPy", tolerance=_TOLERANCE)
        return self._check

    def check(self) -> Check:
        try:
            return super().check()
        except FloatingPointError as error:
            raise self._check.refusal(f"a step that fails only in NumPy ({error})") from None
        except UnsupportedError:
            if self._check.values or self._check.obstacle is None:
                raise
            name = type(self.reference.task).__name__
            raise TaskError(f"{name} cannot take a step: {self._check.obstacle}") from None

    def picture(self, env: EnvView, env_id: int) -> Any:
        model, data = self.reference.model, self.reference.data
        env.write_varied_values(model)
        mujoco.mj_setState(model, data, env.state, self.rules.pointer.state_parts)
        return self.reference.render()

    def initialize(self, ids: EnvIds) -> None:
        for name, default in self.rules.parameters.items():
            self.set_attr(name, [default] * len(ids), ids)

    def get_attr(self, name: str, ids: EnvIds) -> tuple[Any, ...]:
        form = Form(np.dtype(np.float64), self.reference.parameter(name).shape)
        return tuple(self._rows(ids).read(self._offset(name), form))

    def set_attr(self, name: str, values: Sequence[Any], ids: EnvIds) -> None:
        distinct = {id(value): value for value in values}  # often one for thousands of envs
        checked = {key: self.reference.checked_parameter(name, v) for key, v in distinct.items()}
        rows = np.array([checked[id(value)] for value in values])
        self._rows(ids).write(self._offset(name), rows)

    def _rows(self, ids: EnvIds) -> Rows:
        self.envs.wait()
        return Rows(self.envs.addresses(), ids)

    def _offset(self, name: str) -> int:
        """Of a parameter in an env's bytes."""
        env = np.zeros(self.envs.layout.env_size, np.uint8)
        return int(EnvView(self.rules, env).parameter(name).ctypes.data - env.ctypes.data)
