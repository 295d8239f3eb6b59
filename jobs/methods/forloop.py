"""The baseline: one Python thread steps each env in turn."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

from envscale.jobs.families import Family, family_of
from envscale.jobs.methods.python_envs import (
    PythonEnvMethod,
    factory_text,
    first_seed,
    single_agent_env,
)
from envscale.jobs.stepper import PoolStepper, Stepper
from envscale.study.spec import CellSpec, RankSpec


class ForLoop(PythonEnvMethod):
    name = "forloop"
    setup_seconds = 2.0
    # More gain under 2%. With one env, the vector env's own work more than halves CartPole's rate.
    envs_per_worker: ClassVar[Mapping[Family, int]] = {
        "classic": 64,
        "mujoco": 8,
        "atari": 4,
        "python": 16,
    }

    def recipe(self, cell: CellSpec) -> str:
        build = factory_text(cell.env)
        return build and f"gymnasium.vector.SyncVectorEnv([{build}] * {cell.num_envs})"

    def open(self, rank: RankSpec) -> Stepper:
        from gymnasium.vector import SyncVectorEnv

        stepper: PoolStepper
        if family_of(rank.cell.env.id) == "dm_control":
            loop = _DmControlLoop(rank)
            stepper = _DmControlStepper(loop, rank, loop.single_action_space)
        else:
            builders = [functools.partial(single_agent_env, rank.cell.env)] * rank.num_envs
            pool = SyncVectorEnv(builders)
            pool.reset(seed=first_seed(rank))
            stepper = PoolStepper(pool, rank, pool.single_action_space)
        stepper.pin_main_thread()
        return stepper


class _DmControlStepper(PoolStepper):
    def count_ends(self, result: Any) -> int:
        return sum(step.last() for step in result)


class _DmControlLoop:
    """Plain dm_control, with no wrapper. Its step after an episode's last is a reset."""

    def __init__(self, rank: RankSpec) -> None:
        from envscale.jobs.reference import dm_control_box, load_dm_control

        self._envs = [load_dm_control(rank.cell.env, rank.seed + i) for i in range(rank.num_envs)]
        self.single_action_space = dm_control_box(self._envs[0].action_spec())
        self.reset()

    def reset(self) -> None:
        for env in self._envs:
            env.reset()

    def step(self, actions: Any) -> list[Any]:
        return [env.step(action) for env, action in zip(self._envs, actions, strict=True)]

    def close(self) -> None:
        for env in self._envs:
            env.close()
