"""What Gymnasium's and dm_control's tasks have in common."""

import contextlib
import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError, unknown_name
from envscale.mujoco import library
from envscale.mujoco.exact.engine import Engine
from envscale.mujoco.language.rules import EnvView, Rules
from envscale.pool.base import Pool
from envscale.pool.envs import Envs
from envscale.pool.settings import whole_number
from envscale.pool.task import Task
from envscale.tasks.reference import Check, check_task


class MujocoTask(Task):
    """A described task on the native engine. Another engine overrides `family`."""

    reference: Any  # a Gymnasium env that the task must equal; it also draws the pictures
    reference_name: str
    model: mujoco.MjModel  # a copy of the reference's, which pictures change
    rules: Rules
    engine: Engine  # from `family` on
    action_repeat = 1
    keeps_replay = False
    has_physics = True

    @abstractmethod
    def tune_model(self) -> mujoco.MjModel:
        """A new model that steps as `model` does."""

    @functools.cached_property
    def tuned_model(self) -> mujoco.MjModel:
        with library.silenced_warnings():
            return self.tune_model()

    @abstractmethod
    def picture(self, env: EnvView, env_id: int) -> Any:
        """What the reference draws. Its model has the env's expanded values."""

    def family(self, num_threads: int) -> Any:
        self.engine = Engine(
            self.rules,
            self.tuned_model,
            num_threads,
            action_repeat=self.action_repeat,
            keeps_replay=self.keeps_replay,
        )
        return self.engine.family

    def commit_hook(self) -> dict[str, Any]:
        return {
            "context": self.engine.models.pointer,
            "is_due": ffi.addressof(lib, "es_mujoco_has_changes"),
            "run": ffi.addressof(lib, "es_mujoco_set_const"),
        }

    def attach(self, envs: Envs) -> None:
        super().attach(envs)
        self.engine.serve(envs.count)

    def expand(self, name: str) -> NDArray[np.float64]:
        if isinstance(name, str) and name in self.rules.drawn and not self.rules.sets_const:
            raise ValueError(f"{name} cannot be expanded: this task draws it at a reset")
        if name in getattr(self.rules.task, "shared_fields", ()):
            raise ValueError(f"{name} cannot be expanded: this task starts from the model's")
        if not self.engine.models.is_expanded(name):
            self.envs.wait()
        return self.engine.models.expand(name)

    def physics_view(self, name: str, envs: NDArray[np.uint8]) -> NDArray[np.float64]:
        view: NDArray[np.float64] = getattr(EnvView(self.rules, envs), name)
        return view

    def forward(self, env_id: int, env: NDArray[np.uint8]) -> str | None:
        return self.engine.forward(env_id, env)

    def save_extras(self, ids: NDArray[np.int32]) -> list[bytes] | None:
        return self.engine.models.save(ids)

    def load_extras(self, extras: list[bytes]) -> Sequence[tuple[NDArray[Any], NDArray[Any]]]:
        return self.engine.models.load(extras, self.expand)

    def render_envs(self, ids: NDArray[np.int32], envs: NDArray[np.uint8]) -> tuple[Any, ...]:
        if self.render_mode is None:
            raise ValueError("render: give make() a render_mode, such as 'rgb_array'")
        drawn = []
        with library.silenced_warnings():
            for env, env_id in zip(envs, ids.tolist(), strict=True):
                self.engine.models.write(self.reference.model, env_id)
                drawn.append(self.picture(EnvView(self.rules, env), env_id))
        return tuple(drawn)

    def close(self) -> None:
        self.reference.close()

    def new_check(self) -> Check:
        reference = f"{self.reference_name} on MuJoCo {mujoco.__version__}"
        return Check(f"the native {self.spec and self.spec.id}", reference)

    @abstractmethod
    def edges(self) -> list[tuple[int | slice, float]]:
        """Changes to a first state's qpos and qvel that put an env next to an ending."""

    def check(self) -> Check:
        """On the native engine, whichever will step the task."""
        moves = [functools.partial(self._move, *edge) for edge in self.edges()]
        family = functools.partial(MujocoTask.family, self)
        with library.silenced_warnings():
            return check_task(self.new_check(), self, self.reference, moves, family)

    def _move(self, index: int | slice, value: float, pool: Pool) -> None:
        states = np.hstack([pool.qpos, pool.qvel])
        states[0, index] = value
        qpos, qvel = np.hsplit(states, [self.model.nq])
        with contextlib.suppress(ValueError):  # MuJoCo refuses the state
            pool.qpos, pool.qvel = qpos, qvel
            self.reference.set_state(qpos[0], qvel[0])


def applied_spec(spec: EnvSpec, max_episode_steps: int | None, kwargs: dict[str, Any]) -> EnvSpec:
    """As `gymnasium.make` reads a time limit: None is the registered one, and -1 is none."""
    limit = spec.max_episode_steps if max_episode_steps is None else max_episode_steps
    if limit is not None and limit != -1:
        limit = whole_number("max_episode_steps", limit, 1)
    return dataclasses.replace(
        spec, kwargs=kwargs, max_episode_steps=None if limit == -1 else limit
    )


def checked_render_mode(mode: str | None, native_modes: tuple[str, ...]) -> str | None:
    if mode is None or mode in native_modes:
        return mode
    if mode == "human" or str(mode).removesuffix("_list") in native_modes:
        raise UnsupportedError(f"the native engine has no render_mode {mode!r}")
    raise ValueError(unknown_name("render_mode", str(mode), native_modes))
