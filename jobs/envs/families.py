"""What an env id stands for, told without importing any simulator."""

import re
from typing import Any, Literal

from envscale.study.spec import EnvSpec
from envscale.tasks import registry

Family = Literal[registry.Family, "python"]
Kind = Literal["c", "task", "python", "multi-agent"]  # of a user's own env

# What gymnasium.make_vec("ALE/Pong-v5") means. Each peer has defaults of its own, so each is
# given all of these.
ATARI_DEFAULTS: dict[str, Any] = {
    "frameskip": 4,
    "maxpool": True,
    "stack_num": 4,
    "img_height": 84,
    "img_width": 84,
    "grayscale": True,
    "repeat_action_probability": 0.25,
    "full_action_space": False,
    "noop_max": 30,
    "use_fire_reset": True,
    "episodic_life": False,
    "reward_clipping": True,
    "max_num_frames_per_episode": 108_000,
}

_DM_CONTROL_ID = re.compile(r"dm_control/\w+-\w+-v0")
_SIMULATORS: dict[Family, tuple[str, ...]] = {
    "classic": ("gymnasium",),
    "mujoco": ("gymnasium", "mujoco"),
    "atari": ("gymnasium", "ale_py"),
    "dm_control": ("gymnasium", "mujoco", "dm_control"),
    "python": ("gymnasium",),
}


def family_of(env_id: str) -> Family:
    entry = registry.entries().get(env_id)
    if entry is not None and entry.entry_point is not None:
        return entry.family
    if _DM_CONTROL_ID.fullmatch(env_id):
        return "dm_control"
    return "mujoco" if _mujoco_entry(env_id) else "python"


def is_playground(env_id: str) -> bool:
    """These count as MuJoCo's, but Gymnasium does not have them."""
    return env_id in registry.ids("native", "playground")


def has_engine(env_id: str, engine: str) -> bool:
    return family_of(env_id) != "python" and env_id in registry.ids(engine)


def simulator_packages(env: EnvSpec) -> tuple[str, ...]:
    """The modules that the env's own implementation needs."""
    return _SIMULATORS[family_of(env.id)]


def task_name(env_id: str) -> str:
    """The id without its namespace and version: Pong, Ant or cheetah-run."""
    return env_id.rpartition("/")[2].rpartition("-v")[0]


def atari_settings(env: EnvSpec) -> dict[str, Any]:
    return ATARI_DEFAULTS | env.kwargs


def frame_skip(env: EnvSpec) -> int:
    """Simulator frames per step, as EnvPool's benchmark page counts them."""
    if family_of(env.id) == "atari":
        return int(atari_settings(env)["frameskip"])
    entry = _mujoco_entry(env.id)
    return int(env.kwargs.get("frame_skip", entry.frame_skip)) if entry else 1


def _mujoco_entry(env_id: str) -> registry.Entry | None:
    """Peers also have versions of the MuJoCo tasks that do not run in C."""
    if is_playground(env_id):
        return registry.entry_of(env_id)
    entry = registry.entries().get(re.sub(r"-v\d$", "-v5", env_id))
    return entry if entry is not None and entry.family == "mujoco" else None
