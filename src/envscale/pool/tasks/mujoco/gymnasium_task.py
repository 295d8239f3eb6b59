"""A Gymnasium MuJoCo task, all but its physics."""

import dataclasses
import os
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from numpy.typing import NDArray

from envscale._native import lib
from envscale.errors import unknown_name
from envscale.pool.settings import whole_number
from envscale.pool.task import InfoKey, Task, UnsupportedError
from envscale.pool.tasks.mujoco import library, numpy_math
from envscale.pool.tasks.mujoco.arguments import rule_fields, with_defaults
from envscale.pool.tasks.mujoco.catalog import GYMNASIUM_TASKS
from envscale.pool.tasks.mujoco.rules import STATE_PARTS, EnvView, ModelRules

_RENDER_MODES = ("rgb_array", "depth_array", "rgbd_tuple")


class GymnasiumTask(Task):
    """An engine subclasses this and writes `family`, from `model` and `rules`.

    One Gymnasium env, `reference`, loads the model, gives the spaces and the infos' types, and
    draws the pictures.
    """

    def __init__(self, env_id: str, *, max_episode_steps: int | None = None, **kwargs: Any) -> None:
        self.entry = GYMNASIUM_TASKS[env_id]
        self._camera_aims: dict[int, Any] = {}
        kwargs.pop("disable_env_checker", None)  # an argument of gymnasium.make
        spec = gymnasium.spec(env_id)
        if spec.entry_point != f"gymnasium.envs.mujoco.{self.entry.entry_point}":
            raise UnsupportedError(f"{env_id} has been registered again, as {spec.entry_point}")
        kwargs = {**spec.kwargs, **kwargs}
        if isinstance(kwargs.get("xml_file"), os.PathLike):
            kwargs["xml_file"] = os.path.abspath(kwargs["xml_file"])  # noqa: PTH100 (needs a str)
        env_class: Any = load_env_creator(spec.entry_point)
        arguments = with_defaults(env_class, kwargs)
        fields = rule_fields(arguments, self.entry.root_positions)
        self.render_mode = checked_render_mode(kwargs.get("render_mode"), _RENDER_MODES)
        library.refuse_callbacks()

        with library.silenced_warnings():
            self.reference = env_class(**kwargs)
            self.model: mujoco.MjModel = self.reference.model
            self.observation_space = self.reference.observation_space
            self.action_space = self.reference.action_space
            self._model_rules = ModelRules(
                self.model, self.entry.kind, self.reference.observation_space.shape[0]
            )
            fields |= self._body_fields(arguments) | self._numpy_fields()
            self.info_keys = self._probe_info_keys()
        fields["info_count"] = sum(int(np.prod(key.shape)) for key in self.info_keys)
        self.rules = self._model_rules.pointer
        for name, value in fields.items():
            setattr(self.rules, name, value)

        self.spec = applied_spec(spec, max_episode_steps, kwargs)
        self.max_episode_steps = self.spec.max_episode_steps
        self.metadata = {**self.reference.metadata, "render_modes": list(_RENDER_MODES)}
        self.identity = f"{env_id} (model and layout {self._model_rules.checksum()})"

    def render_all(self, envs: NDArray[np.uint8]) -> tuple[Any, ...]:
        if self.render_mode is None:
            raise ValueError("render: give make() a render_mode, such as 'rgb_array'")
        with library.silenced_warnings():
            return tuple(self._picture(env_id, env) for env_id, env in enumerate(envs))

    def close(self) -> None:
        self.reference.close()

    def _picture(self, env_id: int, env: NDArray[np.uint8]) -> Any:
        view, data = EnvView(self.rules, env), self.reference.data
        mujoco.mj_resetData(self.model, data)
        if view.has_replay:
            mujoco.mj_setState(self.model, data, view.replay_state, STATE_PARTS)
            self.reference.do_simulation(view.replay_controls, self.rules.frame_skip)
        else:
            mujoco.mj_setState(self.model, data, view.state, STATE_PARTS)
            mujoco.mj_forward(self.model, data)
        # Gymnasium aims each env's free camera once, at where the env is in its first picture.
        renderer = self.reference.mujoco_renderer
        aim = (renderer.default_cam_config or {}).get("lookat", np.median(data.geom_xpos, axis=0))
        aim = self._camera_aims.setdefault(env_id, aim)
        if renderer.viewer is not None:
            renderer.viewer.make_context_current()  # another pool may have drawn since
            renderer.viewer.cam.lookat[:] = aim
        return self.reference.render()

    def _body_fields(self, arguments: dict[str, Any]) -> dict[str, int]:
        bodies = dict(self.entry.bodies)
        if "main_body" in arguments:
            bodies["main_body"] = arguments["main_body"]
        try:
            return {field: self.model.body(body).id for field, body in bodies.items()}
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError(f"{self.reference.fullpath} needs {bodies}: {error}") from None

    def _numpy_fields(self) -> dict[str, Any]:
        """Asks only for what the task uses, so that an unusual NumPy costs only those tasks."""
        kind, fields = self.entry.kind, {}
        if kind in (lib.ES_MUJOCO_INVERTED_DOUBLE_PENDULUM, lib.ES_MUJOCO_REACHER):
            numpy_math.require_libm_trigonometry()
        if self.entry.bodies or "distance_from_origin" in self.entry.info_columns.split():
            fields["dot_is_fused"] = numpy_math.dot_is_fused()
        if kind == lib.ES_MUJOCO_HUMANOID:
            fields["einsum_is_fused"] = numpy_math.einsum_is_fused()
        return {**fields, "standard_normal": numpy_math.standard_normal()}

    def _probe_info_keys(self) -> list[InfoKey]:
        """Run the reference once. That also shows that the model has all that the rules read."""
        path = self.reference.fullpath
        if min(self.model.nq, self.model.nv) < self.entry.least_positions:
            raise UnsupportedError(f"{path} has fewer joints than the task reads")
        try:
            observation, on_reset = self.reference.reset(seed=0)
            single, double = (
                self.reference.step(np.zeros(self.model.nu, dtype))[4]
                for dtype in (np.float32, np.float64)
            )
        except (IndexError, ValueError, OverflowError, mujoco.FatalError) as error:
            raise ValueError(f"Gymnasium cannot run {path} with these arguments: {error}") from None
        if observation.shape != self.observation_space.shape:
            raise ValueError(
                f"{path} gives observations of shape {observation.shape}, "
                f"but the task's space has {self.observation_space.shape}"
            )
        names = self.entry.info_columns.split()
        if set(names) != set(double):
            raise UnsupportedError(f"this release of Gymnasium has other infos: {list(double)}")
        return [
            InfoKey(
                name,
                dtype=np.asarray(double[name]).dtype,
                shape=np.shape(double[name]),
                on_reset=name in on_reset,
                follows_action_dtype=type(single[name]) is not type(double[name]),
            )
            for name in names
        ]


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
