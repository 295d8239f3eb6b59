"""What `make_spec` gives: a task's configuration and spaces, and the layout of its results."""

import collections
import dataclasses
import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from envscale.envpool import catalog
from envscale.errors import UnsupportedError, unknown_name
from envscale.families import create_task
from envscale.pool.arguments import seed_list
from envscale.pool.base import Step
from envscale.pool.settings import Settings, check_settings, whole_number
from envscale.pool.task import Task
from envscale.tasks.atari import games
from envscale.tasks.registry import Entry
from envscale.tasks.resolving import Choice

_COMMON = {
    "num_envs": 1,
    "batch_size": 0,
    "num_threads": 0,
    "max_num_players": 1,
    "thread_affinity_offset": -1,
    "base_path": "",  # of EnvPool's assets, so it is ignored
    "seed": 42,
    "env_seed": [],
    "gym_reset_return_info": True,
}
_BESIDE_CONFIG = {
    "engine": "auto",
    "render_mode": None,
    "render_env_id": 0,
    "render_width": 0,
    "render_height": 0,
    "render_camera_id": -1,
    "from_pixels": False,
}
_ENGINES = {"auto": "native", "native": "native", "lanes": "lanes"}
_MAX_PICTURE_SIDE = 16_384
_ONLY_VALUES = {"max_num_players": 1, "gym_reset_return_info": True, "from_pixels": False}
# Gymnasium's names for an info, where it has none of EnvPool's.
_RENAMED_INFOS = {
    "reward_run": "reward_forward",
    "reward_fwd": "reward_forward",
    "reward_linvel": "reward_forward",
    "reward_quadctrl": "reward_ctrl",
    "reward_alive": "reward_survive",
    "reward_impact": "reward_contact",
}


class EnvSpec:
    """`config` is a named tuple of every argument. The spaces are those of one env."""

    config: Any
    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]

    @classmethod
    def with_task(cls, task_id: str, kwargs: Mapping[str, Any]) -> tuple[Self, Task]:
        entry = catalog.entry_of(task_id)
        own = {k: v for k, v in kwargs.items() if k not in _COMMON and k not in _BESIDE_CONFIG}
        shared = _COMMON | _BESIDE_CONFIG | {k: v for k, v in kwargs.items() if k not in own}
        for name, value in _ONLY_VALUES.items():
            if shared[name] != value:
                raise ValueError(f"{name}={shared[name]!r} is not supported: leave it out")
        if shared["engine"] not in _ENGINES:
            raise ValueError(unknown_name("engine", str(shared["engine"]), _ENGINES))
        shared["engine"] = _ENGINES[shared["engine"]]
        substeps = own.pop("frame_skip", None) if entry.family == "dm_control" else None
        has_converge = shared["engine"] == "lanes" and "converge" in own
        arguments = {"converge": own.pop("converge")} if has_converge else {}
        arguments |= catalog.task_arguments(entry, own, [*shared])
        if shared["render_mode"] is not None:
            arguments |= _render_arguments(entry, shared)
        try:
            task = create_task(Choice(entry, arguments), shared["engine"])
        except UnsupportedError as error:
            error.advise(native="leave out engine", process="envscale.make runs its Python env")
            raise
        try:
            own = catalog.defaults(entry) | own | _from_task(entry, task, substeps)
            return cls(entry, task, shared, own), task
        except BaseException:
            task.close()
            raise

    def __init__(
        self, entry: Entry, task: Task, shared: dict[str, Any], own: dict[str, Any]
    ) -> None:
        self._entry = entry
        self._shared = shared
        self._settings = _settings(shared)
        self._seeds = _seeds(shared, self._settings.num_envs, task.seed_limit)
        values = {name: shared[name] for name in _COMMON} | own
        values["batch_size"] = self._settings.batch_size
        if np.ndim(shared["seed"]):
            values |= {"seed": 0, "env_seed": self._seeds}
        self.config = collections.namedtuple("Config", values)(**values)
        self.reward_threshold = values.get("reward_threshold")

        task.reward_dtype, task.masks_info = np.float32, False
        task.info_keys = [
            dataclasses.replace(key, follows_action_dtype=False) for key in task.info_keys
        ]
        reported = {key.name for key in task.info_keys}
        self._infos = {
            name: name if name in reported else _RENAMED_INFOS.get(name, name)
            for name in catalog.info_names(entry)
        }
        self._units = catalog.info_units(entry, values)
        self._padding = catalog.shared_observations(entry)
        self.observation_space = task.observation_space
        if self._padding:
            parts = self._padding.items()
            self.observation_space = spaces.Dict(
                [(name, spaces.Box(-np.inf, np.inf, shape, np.float64)) for name, shape in parts]
            )
        self.action_space = actions = task.action_space
        if entry.family in ("mujoco", "playground") and isinstance(actions, spaces.Box):
            # The digits that the model's file has, and not float32's.
            low, high = (bound.astype(str).astype(float) for bound in (actions.low, actions.high))
            self.action_space = spaces.Box(low, high, dtype=np.float64)
        self.gymnasium_observation_space = self.observation_space
        self.gymnasium_action_space = self.action_space

    def observation_spec(self) -> Any:
        from envscale.envpool import dm_specs

        return dm_specs.observation_spec(self.observation_space, self._infos, self._entry.family)

    def action_spec(self) -> Any:
        from envscale.envpool import dm_specs

        return dm_specs.array_spec("action", self.action_space)

    def __repr__(self) -> str:
        return f"EnvSpec({self._entry.id!r}, {repr(self.config).removeprefix('Config(')}"

    def _in_render_size(self, picture: NDArray[np.uint8]) -> NDArray[Any]:
        height, width = picture.shape[:2]
        size = self._shared["render_width"] or width, self._shared["render_height"] or height
        if size == (width, height):
            return picture
        import cv2

        return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)

    def _as_envpool(self, step: Step, xp: ModuleType) -> Step:
        """A result of the pool in EnvPool's layout. `xp` is NumPy or JAX's version of it."""
        observations, rewards, terminated, truncated, given = step
        # Atari counts its steps itself, over all lives.
        ids, elapsed = given["env_id"], given.get("elapsed_step", given["episode_step"])
        info = {"env_id": ids, "players": {"env_id": ids.copy()}}
        for name, source in self._infos.items():
            if (found := given.get(source)) is None:
                found = _derived_info(name, observations, terminated, elapsed, xp)
            elif name in self._units:
                found = found / self._units[name]
            info[name] = found.astype(np.int32) if name in catalog.COUNTS else found
        info["elapsed_step"] = elapsed
        if self._padding:
            observations = {
                name: observations[name] if name in observations else xp.zeros(ids.shape + shape)
                for name, shape in self._padding.items()
            }
        return observations, rewards, terminated > truncated, truncated, info


def _derived_info(
    name: str, observations: Any, terminated: Any, elapsed: Any, xp: ModuleType
) -> Any:
    """An info that EnvPool has and the task lacks."""
    if name == "terminated":
        return terminated
    if name == "state":  # Acrobot's angles
        return xp.arctan2(observations[..., 1:4:2], observations[..., 0:4:2])
    if name == "reward_alive":  # HumanoidStandup's
        return xp.where(elapsed > 0, 1.0, 0.0)
    return xp.zeros(elapsed.shape)  # a term that only the task's kin have


def _from_task(entry: Entry, task: Any, substeps: int | None) -> dict[str, Any]:
    if entry.family == "atari":
        return {"task": games.game_of(entry.id).name}
    if entry.family != "dm_control":
        return {}
    if substeps not in (None, own := task.reference.frame_skip):
        raise UnsupportedError(
            f"frame_skip={substeps!r} is not supported: {entry.id} follows dm_control here, "
            f"which has only frame_skip={own}"
        )
    return {"frame_skip": own}


def _render_arguments(entry: Entry, shared: Mapping[str, Any]) -> dict[str, Any]:
    """MuJoCo draws in any size. The other tasks' pictures are resized."""
    chosen = {}
    for name in ("width", "height", "camera_id"):
        key, unset = f"render_{name}", -1 if name == "camera_id" else 0
        if whole_number(key, shared[key], unset, _MAX_PICTURE_SIDE) != unset:
            chosen[name] = shared[key]
    nested = {"render_kwargs": chosen}
    by_family = {"mujoco": chosen, "dm_control": nested, "playground": nested}
    return {"render_mode": shared["render_mode"], **by_family.get(entry.family, {})}


def _settings(shared: Mapping[str, Any]) -> Settings:
    """EnvPool spells the defaults as 0 and -1."""
    offset = whole_number("thread_affinity_offset", shared["thread_affinity_offset"], -1)
    allowed = sorted(os.sched_getaffinity(0))
    sizes = shared["num_envs"], shared["batch_size"] or None, shared["num_threads"] or None
    settings = check_settings(*sizes, None, AutoresetMode.NEXT_STEP, True)
    if offset < 0:
        return settings
    cpus = [allowed[(offset + thread) % len(allowed)] for thread in range(settings.num_threads)]
    return check_settings(*sizes, cpus, AutoresetMode.NEXT_STEP, True)


def _seeds(shared: Mapping[str, Any], num_envs: int, limit: int | None) -> list[int | None]:
    seeds = shared["env_seed"] if np.size(shared["env_seed"]) else shared["seed"]
    return seed_list(seeds, num_envs, limit)
