"""A task's hooks as plain NumPy on a real `MjData`: what the compiled task must equal."""

import copy
import dataclasses
import functools
import pkgutil
from collections.abc import Mapping
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict, Discrete
from numpy.typing import DTypeLike, NDArray

from envscale._native import lib
from envscale.errors import unknown_name
from envscale.mujoco import library
from envscale.mujoco.expansion import FIELDS as MODEL_FIELDS
from envscale.mujoco.language.env import (
    Declared,
    Env,
    Part,
    RayFilter,
    Shape,
    read_only,
)
from envscale.mujoco.language.task import (
    Report,
    Task,
    checked_dtype,
    run_before_step,
    run_report,
    run_reset,
)
from envscale.mujoco.mistakes import loops_limited, tried
from envscale.mujoco.places import array, model_field
from envscale.pool.settings import whole_number
from envscale.tasks import registry
from envscale.tasks.comparing import contents
from envscale.tasks.reference import sample_actions
from envscale.tasks.resolving import Choice

Array = NDArray[Any]

RENDER_MODES = ("rgb_array", "depth_array", "rgbd_tuple")
_POSE = ("qpos", "mocap_pos", "mocap_quat")
_FIRST_GROUP = np.array([1] + [0] * (mujoco.mjNGROUP - 1), np.uint8)


class TaskEnv(gymnasium.Env[Any, Any]):
    """One env of a task, in this process, where `print` and a debugger work.

    Args:
        task: A `Task`; or its class, or "module:Class", which is called with `**kwargs`.
        max_episode_steps: In place of the task's own. -1 is no limit.
        observation_dtype: In place of the task's own.
        render_kwargs: `width`, `height`, `camera_name` and the rest of Gymnasium's
            `MujocoRenderer`.
    """

    entry = registry.WRITTEN
    metadata = {"render_modes": ["human", *RENDER_MODES]}  # noqa: RUF012 (as Env has it)

    def __init__(
        self,
        task: Task | type[Task] | str,
        *,
        max_episode_steps: int | None = None,
        observation_dtype: DTypeLike | None = None,
        render_mode: str | None = None,
        render_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.task = task = _instance(task, kwargs)
        if max_episode_steps == -1:
            task.max_episode_steps = None
        elif max_episode_steps is not None:
            task.max_episode_steps = whole_number("max_episode_steps", max_episode_steps, 1)
        if observation_dtype is not None:
            task.observation_dtype = checked_dtype(observation_dtype)
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(unknown_name("render_mode", str(render_mode), RENDER_MODES))
        self.render_mode, self.render_kwargs = render_mode, dict(render_kwargs or {})
        frame_rate = round(1 / (task.model.opt.timestep * task.substeps))
        self.metadata = {**self.metadata, "render_fps": max(1, frame_rate)}

        self.model = copy.copy(task.model)
        self.data, self._scratch = mujoco.MjData(self.model), mujoco.MjData(self.model)
        self.memories: dict[str, Array] = {}
        self.parameters: dict[str, Array] = {}
        self._shapes: dict[str, Shape] = {}
        self._defaults: dict[str, Array] = {}
        self._lent: dict[str, Array] = {}  # fields of the model, as at the last mj_setConst
        self._contacts = np.zeros((0, 2), np.int32)  # their geoms
        self._elapsed_steps: int | None = None
        self.mujoco_renderer: Any = self._new_renderer() if render_mode else None

        self.action_space = task.action_space
        first, second = tried(task, self.try_hooks)
        self._np_random, self._np_random_seed, self._elapsed_steps = None, None, None
        self.observation_space = _space(first.observation, first.observation_dtype)
        assert second.outcome is not None
        self.info_shapes = {name: value.shape for name, value in first.infos.items()}
        self.reward_terms = list(second.outcome.infos)
        results = second.observation, second.outcome.reward
        # Another version of the task has other attributes, or gives other results.
        self.state_checksum = contents((task, self._shapes, list(self._defaults), results), 6)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        report = self._reset(self.task, self._env(self.task))
        return self._observation(report), _plain(report.infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._elapsed_steps is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        report = self._step(self.task, self._env(self.task), action)
        self._elapsed_steps += 1
        is_over = self._elapsed_steps >= (self.task.max_episode_steps or np.inf)
        outcome = report.outcome
        assert outcome is not None
        infos = _plain({**report.infos, **outcome.infos})
        reward, terminated = float(outcome.reward), bool(outcome.terminated)
        return self._observation(report), reward, terminated, is_over, infos

    def set_state(self, qpos: Array, qvel: Array) -> None:
        """As Gymnasium's MuJoCo envs have it. It calls `observe`, as a pool's `qpos` does."""
        self.data.qpos, self.data.qvel = qpos, qvel
        self._forward(self.task, self._env(self.task))

    def render(self) -> Any:
        if (renderer := self.mujoco_renderer) is None:
            return None
        scene = self._posed()
        mujoco.mj_fwdPosition(self.model, scene)
        viewer = renderer._get_viewer(self.render_mode)
        viewer.make_context_current()  # another env may have drawn since
        if self.render_mode != "human" and "lookat" not in (renderer.default_cam_config or {}):
            is_moving = self.model.body_weldid != 0
            viewer.cam.lookat[:] = np.median(scene.xpos[is_moving], axis=0)
        return renderer.render(self.render_mode)

    def close(self) -> None:
        if self.mujoco_renderer is not None:
            self.mujoco_renderer.close()

    @property
    def arguments(self) -> dict[str, Any]:
        """With which another env is as this one was made."""
        rendering = {"render_mode": self.render_mode, "render_kwargs": self.render_kwargs}
        return {"task": self.task, **rendering}

    # A parameter is an attribute, as far as vector envs can tell.

    def has_wrapper_attr(self, name: str) -> bool:
        return name in self.parameters or hasattr(self, name)

    def get_wrapper_attr(self, name: str) -> Any:
        if name in self.parameters or not hasattr(self, name):
            return self.parameter(name).copy()[()]
        return getattr(self, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if not force and name not in self.parameters:
            return False
        self.parameters[name] = self.checked_parameter(name, value)
        return True

    def parameter(self, name: str) -> Array:
        if name not in self.parameters:
            raise AttributeError(
                f"{unknown_name('parameter', name, self.parameters)} "
                "(a task declares one with env.parameter(name, default))"
            )
        return self.parameters[name]

    def checked_parameter(self, name: str, value: Any) -> Array:
        shape, given = self.parameter(name).shape, np.asarray(value)
        if given.dtype.kind not in "biuf" or np.isnan(given).any():
            raise ValueError(f"the parameter {name!r} takes numbers, not {value!r:.200}")
        if given.shape not in (shape, ()):
            raise ValueError(
                f"the parameter {name!r} has the shape {shape}, not {given.shape}: set_attr takes "
                "a list as a value for each env, and an array as one value for all"
            )
        return np.full(shape, given, np.float64)

    def try_hooks(self, task: Task, steps: int = 2) -> tuple[Report, Report]:
        """Shows the shapes, the parameters and any mistake. Bad values are for a real step."""
        super().reset(seed=0)
        env = self._env(task, is_strict=False)
        actions = sample_actions(task.action_space, steps)
        with np.errstate(all="ignore"), loops_limited(task):
            reports = [self._reset(task, env), *(self._step(task, env, each) for each in actions)]
        return reports[0], reports[-1]

    def _env(self, task: Task, is_strict: bool = True) -> Env:
        declared = Declared(self._shapes, self._defaults)
        return Env(task.model, task.substeps, _Backend(self, is_strict), declared)

    def _reset(self, task: Task, env: Env) -> Report:
        model, data = self.model, self.data
        for name in self._lent:
            model_field(model, name)[:] = model_field(self.task.model, name)
        mujoco.mj_resetData(model, data)
        self.memories.clear()
        self._elapsed_steps = 0
        run_reset(task, env)
        return self._forward(task, env)

    def _forward(self, task: Task, env: Any) -> Report:
        env._backend.set_const()
        with library.silenced_warnings():
            mujoco.mj_forward(self.model, self.data)
            self._finish_physics(env, reads_new_state=False)
        return run_report(task, env, after_step=False)

    def _step(self, task: Task, env: Any, action: Any) -> Report:
        space = self.action_space
        given = np.array(action, np.int64 if isinstance(space, Discrete) else np.float64)
        if given.shape != space.shape:
            raise ValueError(f"the action has the shape {given.shape}, not {space.shape}")
        run_before_step(task, env, given[()])
        env._backend.set_const()
        with library.silenced_warnings():
            mujoco.mj_step(self.model, self.data, task.substeps)
            self._finish_physics(env, task.reads_new_state)
        return run_report(task, env, after_step=True)

    def _finish_physics(self, env: Any, reads_new_state: bool) -> None:
        model, data = self.model, self.data
        self._contacts = np.array(data.contact.geom).reshape(-1, 2)
        mujoco.mj_rnePostConstraint(model, data)
        if reads_new_state:
            mujoco.mj_step1(model, data)
        mujoco.mj_subtreeVel(model, data)
        for kind in np.flatnonzero(data.warning.number):
            env._backend.fail(mujoco.mju_warningText(kind, data.warning.lastinfo[kind]))

    def _posed(self) -> mujoco.MjData:
        """At the present positions, without a change to the outputs that the hooks read."""
        for name in _POSE:
            getattr(self._scratch, name)[:] = getattr(self.data, name)
        mujoco.mj_kinematics(self.model, self._scratch)
        return self._scratch

    def _observation(self, report: Report) -> Any:
        if isinstance(parts := report.observation, dict):
            return {name: part.astype(report.observation_dtype) for name, part in parts.items()}
        return parts.astype(report.observation_dtype)

    def _new_renderer(self) -> MujocoRenderer:
        options = {"width": 480, "height": 480, **self.render_kwargs}
        if "camera_name" in options:
            self.model.camera(options["camera_name"])  # the renderer would ignore a wrong one
        size = self.model.vis.global_
        size.offwidth = whole_number("width", options["width"], 1)
        size.offheight = whole_number("height", options["height"], 1)
        options.setdefault("max_geom", 1000 + self.model.ngeom + self.model.nsite)
        return MujocoRenderer(self.model, self._scratch, **options)


class _Backend:
    """`language.env.Backend`, on the arrays themselves."""

    def __init__(self, owner: TaskEnv, is_strict: bool) -> None:
        self._owner, self._model, self._is_strict = owner, owner.model, is_strict

    def field(self, name: str, *, writable: bool) -> Array:
        values = array(self._model, self._owner.data, name)
        if writable and name in MODEL_FIELDS and name not in self._owner._lent:
            self._owner._lent[name] = values.copy()
        return values if writable else read_only(values)

    def memory(self, name: str, shape: Shape) -> Array:
        return self._owner.memories.setdefault(name, np.zeros(shape))

    def parameter(self, name: str, default: Array) -> Array:
        return read_only(self._owner.parameters.setdefault(name, default))

    def random(self, shape: Shape) -> Array:
        return self._owner.np_random.random(shape)

    def standard_normal(self, shape: Shape) -> Array:
        return self._owner.np_random.standard_normal(shape)

    def touching(self, first: Part, second: Part | None) -> Any:
        geoms = self._owner._contacts
        ids = {"geom": geoms, "body": self._model.geom_bodyid[geoms]}
        matches = ids[first[0]] == first[1]
        if second is not None:
            matches &= ids[second[0]][:, ::-1] == second[1]
        return matches.any()

    def rays(self, pnt: Array, vec: Array, hits: RayFilter) -> Array:
        self.set_const()
        model, data = self._model, self._owner._posed()
        groups = model.geom_group.copy()
        clipped = groups.clip(0, mujoco.mjNGROUP - 1)
        is_hit = np.where(
            model.body_weldid[model.geom_bodyid] == 0,
            np.isin(clipped, hits.static_groups),
            np.isin(clipped, hits.moving_groups),
        )
        model.geom_group[:] = ~is_hit  # mj_ray cannot leave out what moves
        try:
            arguments = _FIRST_GROUP, True, hits.bodyexclude, np.zeros(1, np.int32)
            rays = zip(pnt.copy(), vec.copy(), strict=True)
            return np.array([mujoco.mj_ray(model, data, *ray, *arguments) for ray in rays])
        finally:
            model.geom_group[:] = groups

    def frozen(self, value: Any) -> Array:
        return read_only(np.array(value, np.float64))

    def require_finite(self, value: Array, what: str) -> None:
        if not np.isfinite(value).all():
            self.fail(f"{what} is not finite")

    def set_const(self) -> None:
        """Take up what the hooks have written to the model."""
        owner = self._owner
        fields = {name: model_field(self._model, name) for name in owner._lent}
        if all(np.array_equal(fields[name], taken) for name, taken in owner._lent.items()):
            return
        for name, values in fields.items():
            self._require_in_bounds(name, values[values != model_field(owner.task.model, name)])
        try:
            with library.silenced_warnings():
                mujoco.mj_setConst(self._model, owner._scratch)
        except mujoco.FatalError as error:
            advice = ': give the body simple="false" in the model' * ("simple" in str(error))
            raise ValueError(f"MuJoCo refuses the model's values ({error}){advice}") from None
        owner._lent.update({name: values.copy() for name, values in fields.items()})

    def _require_in_bounds(self, name: str, values: Array) -> None:
        self.require_finite(values, name)
        if MODEL_FIELDS[name] == lib.ES_MUJOCO_POSITIVE and (values <= 0).any():
            self.fail(f"{name} must be positive, not {values.min()}")
        if MODEL_FIELDS[name] == lib.ES_MUJOCO_NOT_NEGATIVE and (values < 0).any():
            self.fail(f"{name} must not be negative, but is {values.min()}")

    def fail(self, message: str) -> None:
        if self._is_strict:
            raise FloatingPointError(message)


def made(env_id: str, registered_limit: int | None = None, **kwargs: Any) -> TaskEnv:
    """The env of an entry of the registry, with its spec.

    Gymnasium puts a registered time limit around the task's own, so the shorter one holds.
    """
    kwargs.pop("disable_env_checker", None)  # an argument of gymnasium.make
    if env_id != registry.WRITTEN.id:
        kwargs["task"] = f"{__package__}.playground:{env_id.partition('-')[0]}"
    env = TaskEnv(**kwargs)
    limit = env.task.max_episode_steps
    if registered_limit and (limit is None or registered_limit < limit):
        limit = env.task.max_episode_steps = kwargs["max_episode_steps"] = registered_limit
    env.spec = EnvSpec(env_id, registry.WRITTEN.entry_point, max_episode_steps=limit, kwargs=kwargs)
    return env


def builder_and_spec(choice: Choice) -> tuple[functools.partial[TaskEnv], EnvSpec]:
    """For the process engine. A mistake in the task shows here, in the user's process."""
    env = made(choice.entry.id, **choice.kwargs)
    assert env.spec is not None
    spec = dataclasses.replace(env.spec, id=(choice.alias or choice.entry).id)
    return functools.partial(TaskEnv, **copy.deepcopy(env.arguments)), spec


def _instance(task: Any, kwargs: Mapping[str, Any]) -> Task:
    task = pkgutil.resolve_name(task) if isinstance(task, str) else task
    if isinstance(task, type):
        task = task(**kwargs)
    elif kwargs:
        raise TypeError(
            f"{type(task).__name__} is made already, so it cannot take {min(kwargs)!r}: "
            "give that to its class, or call set_attr for a parameter"
        )
    if not isinstance(task, Task):
        raise TypeError(f"task must be an envscale.Task, not {task!r:.200}")
    if not hasattr(task, "substeps"):
        raise TypeError(f"{type(task).__name__}.__init__ must call super().__init__(model)")
    # Deep, so that a list of its bound methods belongs to the copy.
    return copy.deepcopy(task, {id(task.model): task.model})


def _space(observation: Any, dtype: np.dtype[Any]) -> Box | Dict:
    if isinstance(observation, dict):
        return Dict([(name, _space(part, dtype)) for name, part in observation.items()])
    return Box(-np.inf, np.inf, observation.shape, dtype.type)


def _plain(infos: Mapping[str, Array]) -> dict[str, Any]:
    return {name: value.copy()[()] for name, value in infos.items()}
