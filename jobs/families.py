"""Which kind of env an id names, told without importing any simulator."""

import re
from typing import Literal

Family = Literal["classic", "mujoco", "atari", "dm_control", "python"]

CLASSIC_IDS = frozenset(
    {"Acrobot-v1", "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"}
)
_MUJOCO_ID = re.compile(
    "(Ant|HalfCheetah|Hopper|Humanoid|HumanoidStandup|InvertedDoublePendulum|InvertedPendulum"
    r"|Pusher|Reacher|Swimmer|Walker2d)-v\d"
)
ATARI_ID = re.compile(r"ALE/(?P<game>\w+)-v5")
DM_CONTROL_ID = re.compile(r"dm_control/(?P<domain>\w+)-(?P<task>\w+)-v0")


def family_of(env_id: str) -> Family:
    if env_id in CLASSIC_IDS:
        return "classic"
    if _MUJOCO_ID.fullmatch(env_id):
        return "mujoco"
    if ATARI_ID.fullmatch(env_id):
        return "atari"
    return "dm_control" if DM_CONTROL_ID.fullmatch(env_id) else "python"
