"""envscale's process engine: many Python envs in each worker process."""

from collections.abc import Mapping
from typing import Any, ClassVar

from envscale.jobs.families import Family
from envscale.jobs.methods.native import OwnPool
from envscale.jobs.methods.python_envs import PythonEnvMethod, factory_text
from envscale.study.spec import EnvSpec


class Process(OwnPool, PythonEnvMethod):
    name = "process"
    engine = "process"
    kinds = ("python", "multi-agent")
    setup_seconds = 4.0
    envs_per_worker: ClassVar[Mapping[Family, int]] = {
        "classic": 64,
        "mujoco": 16,
        "atari": 8,
        "dm_control": 16,
        "python": 8,
    }

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return ("envscale", *PythonEnvMethod.packages(self, env))

    def env_text(self, env: EnvSpec) -> str:
        return factory_text(env)

    def env_argument(self, env: EnvSpec) -> Any:
        from envscale.jobs.reference import factory

        return factory(env)

    def kwargs(self, env: EnvSpec) -> dict[str, Any]:
        return {}  # the callable applies them


class ProcessAsync(Process):
    name = "process_async"
    asynchronous = True


class ProcessNuma(ProcessAsync):
    name = "process_numa"
    rank_per_numa_node = True
