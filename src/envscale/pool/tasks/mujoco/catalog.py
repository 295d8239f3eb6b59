"""What tells the tasks apart, beside their rules in C."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from envscale._native import lib

CHEETAH_RUN_IDS = ("dm_control/cheetah-run-v0", "CheetahRun-v1")


@dataclass(frozen=True)
class TaskEntry:
    kind: int  # an es_mujoco_kind
    entry_point: str  # under gymnasium.envs.mujoco
    step_us: int  # a rough cost of one step
    info_columns: str  # the keys, in the order that the rules write them
    root_positions: int = 0  # what exclude_current_positions_from_observation leaves out
    bodies: Mapping[str, str] = field(default_factory=dict)  # field of the rules: body's name
    least_positions: int = 3  # how much of qpos the rules read


_XY = "x_position y_position distance_from_origin"
_TENDONS = "tendon_length tendon_velocity"
_SPEED = "reward_forward reward_ctrl"
_PLANAR = f"x_position z_distance_from_origin x_velocity {_SPEED} reward_survive"
_SPATIAL = f"x_velocity y_velocity reward_contact {_SPEED} reward_survive"

GYMNASIUM_TASKS = {
    "Ant-v5": TaskEntry(lib.ES_MUJOCO_ANT, "ant_v5:AntEnv", 120, f"{_XY} {_SPATIAL}", 2),
    "HalfCheetah-v5": TaskEntry(
        lib.ES_MUJOCO_HALF_CHEETAH,
        "half_cheetah_v5:HalfCheetahEnv",
        20,
        f"x_position x_velocity {_SPEED}",
        root_positions=1,
        least_positions=1,
    ),
    "Hopper-v5": TaskEntry(lib.ES_MUJOCO_HOPPER, "hopper_v5:HopperEnv", 50, _PLANAR, 1),
    "Walker2d-v5": TaskEntry(lib.ES_MUJOCO_WALKER, "walker2d_v5:Walker2dEnv", 70, _PLANAR, 1),
    "Swimmer-v5": TaskEntry(
        lib.ES_MUJOCO_SWIMMER,
        "swimmer_v5:SwimmerEnv",
        30,
        f"{_XY} x_velocity y_velocity {_SPEED}",
        root_positions=2,
        least_positions=2,
    ),
    "Humanoid-v5": TaskEntry(
        lib.ES_MUJOCO_HUMANOID, "humanoid_v5:HumanoidEnv", 200, f"{_XY} {_TENDONS} {_SPATIAL}", 2
    ),
    "HumanoidStandup-v5": TaskEntry(
        lib.ES_MUJOCO_HUMANOID_STANDUP,
        "humanoidstandup_v5:HumanoidStandupEnv",
        400,
        f"x_position y_position z_distance_from_origin {_TENDONS} "
        "reward_linup reward_quadctrl reward_impact",
        root_positions=2,
    ),
    "InvertedPendulum-v5": TaskEntry(
        lib.ES_MUJOCO_INVERTED_PENDULUM,
        "inverted_pendulum_v5:InvertedPendulumEnv",
        10,
        "reward_survive",
        least_positions=2,
    ),
    "InvertedDoublePendulum-v5": TaskEntry(
        lib.ES_MUJOCO_INVERTED_DOUBLE_PENDULUM,
        "inverted_double_pendulum_v5:InvertedDoublePendulumEnv",
        25,
        "reward_survive distance_penalty velocity_penalty",
    ),
    "Reacher-v5": TaskEntry(
        lib.ES_MUJOCO_REACHER,
        "reacher_v5:ReacherEnv",
        15,
        "reward_dist reward_ctrl",
        bodies={"tip_body": "fingertip", "goal_body": "target"},
    ),
    "Pusher-v5": TaskEntry(
        lib.ES_MUJOCO_PUSHER,
        "pusher_v5:PusherEnv",
        30,
        "reward_dist reward_ctrl reward_near",
        bodies={"tip_body": "tips_arm", "object_body": "object", "goal_body": "goal"},
        least_positions=7,
    ),
}
