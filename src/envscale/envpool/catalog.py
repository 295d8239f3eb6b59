"""EnvPool's ids, and its tasks' arguments as those of envscale's tasks."""

import functools
import inspect
import tomllib
from collections.abc import Mapping
from importlib import resources
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator

from envscale.errors import UnsupportedError, unknown_name
from envscale.tasks import registry
from envscale.tasks.registry import Entry

COUNTS = ("steps_until_next_cmd", "steps_since_last_success", "success_count")  # int32 infos
_NOT_IN_C = ("QuadrupedEscape-v1",)
# Gymnasium's names for an argument, where it has none of EnvPool's.
_RENAMED = {
    "use_contact_force": "use_contact_forces",
    "ctrl_cost_weight": "reward_control_weight",
    "dist_cost_weight": "reward_dist_weight",
    "near_cost_weight": "reward_near_weight",
    "contact_cost_weight": "impact_cost_weight",
    "contact_cost_range": "impact_cost_range",
}
_WITHOUT_CONTACT_FORCES: Mapping[str, Mapping[str, Any]] = {  # EnvPool's use_contact_force=False
    "Ant-v5": {"contact_cost_weight": 0.0, "include_cfrc_ext_in_observation": False},
    "Humanoid-v5": {"contact_cost_weight": 0.0},
}


def list_all_envs() -> list[str]:
    """The ids that `make` takes."""
    left_out = (*_NOT_IN_C, "TicTacToe3D-v5")  # EnvPool has a small d
    return [name for name in registry.ids() if "/" not in name and name not in left_out]


def entry_of(task_id: str) -> Entry:
    if not isinstance(task_id, str):
        raise TypeError(f"task_id must be a string such as 'Pong-v5', not {task_id!r}")
    if task_id in list_all_envs():
        return registry.entries()[task_id]
    problem = f"envscale.envpool does not have {task_id[:200]!r}"
    # An id that Gymnasium has withdrawn has a function that raises as its entry point.
    in_gymnasium = isinstance(getattr(gymnasium.registry.get(task_id), "entry_point", None), str)
    if task_id in _NOT_IN_C or (in_gymnasium and task_id not in registry.entries()):
        raise ValueError(
            f"{problem} in C. Its Python env runs on the process engine: "
            f"envscale.make({task_id!r}, num_envs, engine='process')"
        )
    if task_id in registry.entries():
        raise ValueError(
            f"{problem}, which is not an id of EnvPool: use envscale.make({task_id!r})"
        )
    raise ValueError(
        f"{problem}: list_all_envs() gives the tasks that it has. If another package has it as a "
        "Gymnasium env, envscale.make runs that on the process engine"
    )


@functools.cache
def _table() -> Mapping[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("defaults.toml").read_text("ascii"))


def _row(entry: Entry) -> dict[str, Any]:
    row = dict(_table().get("atari" if entry.family == "atari" else entry.id, {}))
    return {**_table().get(row.pop("like", None), {}), **row}


def info_names(entry: Entry) -> list[str]:
    if entry.family == "atari":
        return ["lives", "reward", "terminated", "ram"]
    return list(_row(entry).get("infos", ()))


def shared_observations(entry: Entry) -> Mapping[str, tuple[int, ...]]:
    """The shape of each key that all tasks of a dm_control domain have, if some lack any."""
    domain, _ = registry.dm_control_tasks().get(entry.id, ("", ""))
    return {key: tuple(shape) for key, shape in _table()["observations"].get(domain, {}).items()}


def defaults(entry: Entry) -> dict[str, Any]:
    """The task's own arguments. Those of dm_control lack `frame_skip`, which its model gives."""
    if entry.family == "dm_control":
        name = registry.dm_control_tasks()[entry.id][1]
        return {"max_episode_steps": 1000, "frame_stack": 1, "task_name": name}
    row = {name: value for name, value in _row(entry).items() if name != "infos"}
    if entry.family == "playground":
        name, task = entry.id.removesuffix("-v1"), _playground_class(entry)
        common = {"max_episode_steps": task.episode_length, "frame_stack": 1, "task_name": name}
        return {**common, **task.defaults(), **row}
    return row


def info_units(entry: Entry, config: Mapping[str, Any]) -> dict[str, float]:
    """Our terms add up to the reward. Playground's are per second, or lack their weights."""
    if entry.family != "playground":
        return {}
    terms = _playground_class(entry).weights
    if entry.id == "PandaPickCube-v1":
        return {f"reward_{term}": config[f"{term}_scale"] or 1 for term in terms}
    units = {f"reward_{term}": config["ctrl_dt"] for term in terms}
    return units | {"reward_success": config.get("success_reward") or 1}


def task_arguments(entry: Entry, given: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
    """`given` as keyword arguments of the registry's task. `known` are names to suggest."""
    own = defaults(entry)
    for name in given.keys() - own.keys():
        raise TypeError(unknown_name(f"{entry.id} argument", name, [*own, *known]))
    if entry.family == "atari":
        return dict(given)
    arguments = {"max_episode_steps": given.get("max_episode_steps", own["max_episode_steps"])}
    if entry.family == "playground":
        settings = given.keys() & _playground_class(entry).defaults()
        arguments |= {name: given[name] for name in settings} | {"observation_dtype": np.float64}
    parameters = _gymnasiums_parameters(entry)
    for name, value in given.items():
        if name in (*arguments, "reward_threshold") or np.array_equal(value, own[name]):
            continue
        if name == "use_contact_force" and entry.id in _WITHOUT_CONTACT_FORCES:
            continue
        stem, _, end = name.rpartition("_")
        theirs = f"{stem}_range" if end in ("min", "max") else name
        theirs = theirs if theirs in parameters else _RENAMED.get(theirs, "")
        if theirs not in parameters:
            raise UnsupportedError(
                f"{name}={value!r} is not supported: {entry.id} follows its Python env here, "
                f"which has only {name}={own[name]!r}"
            )
        if end in ("min", "max"):
            low, high = arguments.get(theirs, parameters[theirs].default)
            value = (value, high) if end == "min" else (low, value)
        arguments[theirs] = value
    if not given.get("use_contact_force", True):
        arguments |= _WITHOUT_CONTACT_FORCES.get(entry.id, {})
    return arguments


def _playground_class(entry: Entry) -> Any:
    from envscale.mujoco import playground

    return getattr(playground, entry.id.removesuffix("-v1"))


def _gymnasiums_parameters(entry: Entry) -> Mapping[str, inspect.Parameter]:
    if entry.family != "mujoco" or entry.entry_point is None:
        return {}
    return inspect.signature(load_env_creator(entry.entry_point)).parameters
