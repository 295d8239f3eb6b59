"""Gymnasium's AsyncVectorEnv: a process per env, with observations in shared memory."""

import functools
from collections.abc import Mapping
from typing import ClassVar

from envscale.jobs.families import Family
from envscale.jobs.methods.python_envs import (
    PythonEnvMethod,
    factory_text,
    first_seed,
    single_agent_env,
)
from envscale.jobs.stepper import PoolStepper, Stepper
from envscale.study.spec import CellSpec, RankSpec

MAX_PROCESSES = 4096


class Subprocess(PythonEnvMethod):
    name = "subprocess"
    setup_seconds = 3.0
    # With a process for each CPU, they all idle while the caller gathers their results.
    envs_per_worker: ClassVar[Mapping[Family, int]] = {
        "classic": 4,
        "mujoco": 2,
        "atari": 4,
        "dm_control": 2,
        "python": 2,
    }

    def refusal(self, cell: CellSpec) -> str | None:
        if cell.num_envs > MAX_PROCESSES:
            return f"a process per env is run up to num_envs={MAX_PROCESSES}; use method=process"
        return super().refusal(cell)

    def recipe(self, cell: CellSpec) -> str:
        build = factory_text(cell.env)
        return build and f"gymnasium.vector.AsyncVectorEnv([{build}] * {cell.num_envs})"

    def open(self, rank: RankSpec) -> Stepper:
        import resource

        from gymnasium.vector import AsyncVectorEnv

        # Three descriptors per env pass the usual soft limit of 1,024 on a large machine.
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        builders = [functools.partial(single_agent_env, rank.cell.env)] * rank.num_envs
        pool = AsyncVectorEnv(builders, context="fork")
        pool.reset(seed=first_seed(rank))
        return PoolStepper(pool, rank, pool.single_action_space)
