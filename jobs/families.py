"""What an env id stands for, told without importing any simulator."""

import re
from typing import Any, Literal

from envscale.study.spec import EnvSpec

Family = Literal["classic", "mujoco", "atari", "dm_control", "python"]

CLASSIC_IDS = frozenset(
    {"Acrobot-v1", "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"}
)
MUJOCO_FRAME_SKIPS = {
    "Ant": 5,
    "HalfCheetah": 5,
    "Hopper": 4,
    "Humanoid": 5,
    "HumanoidStandup": 5,
    "InvertedDoublePendulum": 5,
    "InvertedPendulum": 2,
    "Pusher": 5,
    "Reacher": 2,
    "Swimmer": 4,
    "Walker2d": 4,
}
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

_MUJOCO_ID = re.compile(rf"({'|'.join(MUJOCO_FRAME_SKIPS)})-v\d")
_ATARI_ID = re.compile(r"ALE/\w+-v5")
_DM_CONTROL_ID = re.compile(r"dm_control/\w+-\w+-v0")
_SIMULATORS: dict[Family, tuple[str, ...]] = {
    "classic": ("gymnasium",),
    "mujoco": ("gymnasium", "mujoco"),
    "atari": ("gymnasium", "ale_py"),
    "dm_control": ("gymnasium", "mujoco", "dm_control"),
    "python": ("gymnasium",),
}


def family_of(env_id: str) -> Family:
    if env_id in CLASSIC_IDS:
        return "classic"
    if _MUJOCO_ID.fullmatch(env_id):
        return "mujoco"
    if _ATARI_ID.fullmatch(env_id):
        return "atari"
    return "dm_control" if _DM_CONTROL_ID.fullmatch(env_id) else "python"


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
    family = family_of(env.id)
    if family == "atari":
        return int(atari_settings(env)["frameskip"])
    if family == "mujoco":
        return int(env.kwargs.get("frame_skip", MUJOCO_FRAME_SKIPS[task_name(env.id)]))
    return 1
