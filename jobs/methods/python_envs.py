"""The methods that step plain Python envs: what they share, and Gymnasium's two vector envs."""

import contextlib
import functools
import os
import resource
from collections.abc import Sequence
from typing import Any, ClassVar

from envscale.jobs.envs.families import Kind, atari_settings, family_of, is_playground
from envscale.jobs.errors import UnavailableError
from envscale.jobs.methods.base import Method, call_text
from envscale.jobs.methods.stepper import PoolStepper, Stepper, seconds_of
from envscale.study.spec import CellSpec, EnvSpec, RankSpec

MAX_PROCESSES = 4096


class PythonEnvMethod(Method):
    kinds: ClassVar[tuple[Kind, ...]] = ("python", "task")

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return super().packages(env) + (("cv2",) if family_of(env.id) == "atari" else ())

    def refusal(self, cell: CellSpec) -> str | None:
        if family_of(cell.env.id) == "atari" and not atari_settings(cell.env)["maxpool"]:
            return "Gymnasium's Atari wrapper always max-pools; use method=ale_vector"
        return None


def factory_text(env: EnvSpec) -> str:
    """Source code for a callable that builds the env; empty where that takes more than a line."""
    if family_of(env.id) in ("atari", "dm_control") or is_playground(env.id):
        return ""
    module, colon, name = env.id.partition(":")
    if colon and name.replace(".", "_").isidentifier():
        return "lambda: " + call_text(f"{module}.{name}", **env.kwargs)
    return "lambda: " + call_text("gymnasium.make", repr(env.id), **env.kwargs)


def shared_reset_seconds(env: Any, rank: RankSpec) -> float:
    """What a framework's workers need to reset all their envs, timed on a spare one."""
    with contextlib.closing(env):
        env.reset()
        return seconds_of(env.reset) * rank.num_envs / rank.placement.workers


def single_agent_env(env: EnvSpec) -> Any:
    from envscale.jobs.envs.reference import make_env

    made = make_env(env)
    if hasattr(getattr(made, "unwrapped", made), "possible_agents"):
        raise UnavailableError("this method cannot step a multi-agent env; use method=process")
    return made


def _vector_env(kind: Any, rank: RankSpec, **options: Any) -> Any:
    pool = kind([functools.partial(single_agent_env, rank.cell.env)] * rank.num_envs, **options)
    # Given a seed, ale-py loads each ROM again, which takes as long as hundreds of steps.
    pool.reset(seed=None if family_of(rank.cell.env.id) == "atari" else rank.seed)
    return pool


class ForLoop(PythonEnvMethod):
    """The baseline: one Python thread steps each env in turn."""

    setup_seconds = 2.0

    def recipe(self, cell: CellSpec) -> str:
        build = factory_text(cell.env)
        return build and f"gymnasium.vector.SyncVectorEnv([{build}] * {cell.num_envs})"

    def open(self, rank: RankSpec) -> Stepper:
        from gymnasium.vector import SyncVectorEnv

        if family_of(rank.cell.env.id) == "dm_control":
            return _DmControlStepper(_DmControlLoop(rank), rank)
        return _LoopStepper(_vector_env(SyncVectorEnv, rank), rank)


class _LoopStepper(PoolStepper):
    def __init__(self, pool: Any, rank: RankSpec) -> None:
        super().__init__(pool, rank)
        self._is_pinned = rank.placement.cpus and rank.placement.pin_threads
        if self._is_pinned:
            os.sched_setaffinity(0, rank.placement.cpus[:1])

    def pinned_tasks(self) -> Sequence[int]:
        return [os.getpid()] if self._is_pinned else []


class _DmControlStepper(_LoopStepper):
    def ended(self, result: Any) -> Any:
        return [step.last() for step in result]


class _DmControlLoop:
    """Plain dm_control, with no wrapper. Its step after an episode's last is a reset."""

    def __init__(self, rank: RankSpec) -> None:
        from envscale.jobs.envs.reference import dm_control_box, load_dm_control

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


class Subprocess(PythonEnvMethod):
    """AsyncVectorEnv: a process per env, with observations in shared memory."""

    def refusal(self, cell: CellSpec) -> str | None:
        if cell.num_envs > MAX_PROCESSES:
            return f"a process per env is run up to num_envs={MAX_PROCESSES}; use method=process"
        return super().refusal(cell)

    def recipe(self, cell: CellSpec) -> str:
        build = factory_text(cell.env)
        return build and f"gymnasium.vector.AsyncVectorEnv([{build}] * {cell.num_envs})"

    def open(self, rank: RankSpec) -> Stepper:
        from gymnasium.vector import AsyncVectorEnv

        # Three descriptors per env pass the usual soft limit of 1,024 on a large machine.
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        return PoolStepper(_vector_env(AsyncVectorEnv, rank, context="fork"), rank)
