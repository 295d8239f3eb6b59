"""Every task that runs in C. The pool, the job suite and the tests all read this one table.

It imports only the standard library, since a peer's interpreter may have nothing else.
"""

import csv
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Family = Literal["classic", "mujoco", "atari", "dm_control", "written", "playground"]


@dataclass(frozen=True)
class Entry:
    id: str
    family: Family
    entry_point: str | None  # of the Python env that it equals; None if Gymnasium has no such id
    engines: tuple[str, ...] = ("native",)
    frame_skip: int = 1

    def __reduce__(self) -> tuple[Callable[[str], "Entry"], tuple[str]]:
        return entry_of, (self.id,)  # a pickled pool gets the entry of the release that loads it


class WrittenTask:
    """The base of `envscale.Task`, by which it is known without importing MuJoCo."""


# Any of those. It has no id of its own, and its argument `task` says which it is.
WRITTEN = Entry("envscale.Task", "written", "envscale:TaskEnv", ("native", "lanes"))

_CLASSIC = {
    "Acrobot-v1": "acrobot:AcrobotEnv",
    "CartPole-v0": "cartpole:CartPoleEnv",
    "CartPole-v1": "cartpole:CartPoleEnv",
    "MountainCar-v0": "mountain_car:MountainCarEnv",
    "MountainCarContinuous-v0": "continuous_mountain_car:Continuous_MountainCarEnv",
    "Pendulum-v1": "pendulum:PendulumEnv",
}
_MUJOCO = {  # the module's stem, and the frame skip
    "Ant": ("ant", 5),
    "HalfCheetah": ("half_cheetah", 5),
    "Hopper": ("hopper", 4),
    "Humanoid": ("humanoid", 5),
    "HumanoidStandup": ("humanoidstandup", 5),
    "InvertedDoublePendulum": ("inverted_double_pendulum", 5),
    "InvertedPendulum": ("inverted_pendulum", 2),
    "Pusher": ("pusher", 5),
    "Reacher": ("reacher", 2),
    "Swimmer": ("swimmer", 4),
    "Walker2d": ("walker2d", 4),
}
_EXACT, _BOTH = ("native",), ("native", "lanes")
_DOMAINS_ON_LANES = (
    *("acrobot", "cartpole", "cheetah", "finger", "fish", "hopper", "humanoid", "humanoid_CMU"),
    *("pendulum", "point_mass", "quadruped", "reacher", "stacker", "swimmer", "walker"),
)
_DM_CONTROL = {
    "acrobot": "swingup swingup_sparse",
    "ball_in_cup": "catch",
    "cartpole": "balance balance_sparse swingup swingup_sparse two_poles three_poles",
    "cheetah": "run",
    "dog": "stand walk trot run fetch",
    "finger": "spin turn_easy turn_hard",
    "fish": "upright swim",
    "hopper": "stand hop",
    "humanoid": "stand walk run run_pure_state",
    "humanoid_CMU": "stand walk run",
    "lqr": "lqr_2_1 lqr_6_2",
    "manipulator": "bring_ball bring_peg insert_ball insert_peg",
    "pendulum": "swingup",
    "point_mass": "easy hard",
    "quadruped": "walk run escape fetch",
    "reacher": "easy hard",
    "stacker": "stack_2 stack_4",
    "swimmer": "swimmer6 swimmer15",
    "walker": "stand walk run",
}
_PLAYGROUND = {  # the class in mujoco/playground, and the physics steps in a step
    "Go1JoystickFlatTerrain": 5,
    "Go1JoystickRoughTerrain": 5,
    "G1JoystickFlatTerrain": 10,
    "G1JoystickRoughTerrain": 10,
    "PandaPickCube": 4,
    "LeapCubeReorient": 5,
}


@functools.cache
def entries() -> Mapping[str, Entry]:
    """By id. Of several with one entry point, the last stands for a user's alias."""
    families = _classic(), _mujoco(), _dm_control(), _playground(), _atari()
    return {entry.id: entry for family in families for entry in family}


def entry_of(env_id: str) -> Entry:
    return WRITTEN if env_id == WRITTEN.id else entries()[env_id]


def ids(engine: str = "native", *families: Family) -> list[str]:
    """The tasks of an engine: in these families, or in all."""
    return [
        entry.id
        for entry in entries().values()
        if engine in entry.engines and entry.family in (families or (entry.family,))
    ]


@functools.cache
def dm_control_tasks() -> Mapping[str, tuple[str, str]]:
    """The domain and task of each id, in Shimmy's spelling and in EnvPool's."""
    return {
        env_id: (domain, task)
        for domain, tasks in _DM_CONTROL.items()
        for task in tasks.split()
        for env_id in (f"dm_control/{domain}-{task}-v0", envpool_dm_control_id(domain, task))
    }


def envpool_dm_control_id(domain: str, task: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in f"{domain}_{task}".split("_")) + "-v1"


def _classic() -> Iterator[Entry]:
    for env_id, name in _CLASSIC.items():
        entry_point = f"gymnasium.envs.classic_control.{name}"
        yield Entry(env_id, "classic", entry_point)


def _mujoco() -> Iterator[Entry]:
    for name, (stem, frame_skip) in _MUJOCO.items():
        for version in (5,) if name == "Pusher" else (5, 4):  # Pusher-v4 needs MuJoCo 2
            entry_point = f"gymnasium.envs.mujoco.{stem}_v{version}:{name}Env"
            yield Entry(f"{name}-v{version}", "mujoco", entry_point, _BOTH, frame_skip)


def _dm_control() -> Iterator[Entry]:
    for env_id, (domain, _) in dm_control_tasks().items():
        is_on_lanes = domain in _DOMAINS_ON_LANES and "quadruped-escape" not in env_id
        engines = _BOTH if is_on_lanes else _EXACT
        yield Entry(env_id, "dm_control", None, engines)


def _playground() -> Iterator[Entry]:
    for name, substeps in _PLAYGROUND.items():
        yield Entry(f"{name}-v1", "playground", None, _BOTH, substeps)  # EnvPool's id


def _atari() -> Iterator[Entry]:
    table = Path(__file__).parent / "atari" / "games.csv"
    for row in csv.DictReader(table.read_text(encoding="ascii").splitlines()):
        title = row["name"].title().replace("_", "")
        yield Entry(f"{title}-v5", "atari", None, frame_skip=4)  # EnvPool's id
        if "3D" in title:  # as EnvPool spells it
            yield Entry(f"{title.replace('3D', '3d')}-v5", "atari", None, frame_skip=4)
        yield Entry(f"ALE/{title}-v5", "atari", "ale_py.env:AtariEnv", frame_skip=4)
