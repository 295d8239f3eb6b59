"""envscale's own pool, on each of its engines."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from envscale.jobs.envs.families import has_engine, simulator_packages
from envscale.jobs.errors import UnavailableError
from envscale.jobs.methods.base import Method, call_text
from envscale.jobs.methods.python_envs import PythonEnvMethod, factory_text
from envscale.jobs.methods.stepper import AsyncStepper, PoolStepper, Stepper, seconds_of
from envscale.study.spec import CellSpec, EnvSpec, RankSpec

_SIMD_PATHS = ("portable", "avx2", "avx512")  # in the order of es_simd


class OwnPool(Method):
    """`envscale.make` on the engine that a subclass names."""

    engine: str
    setup_seconds = 2.0

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return ("envscale", *simulator_packages(env))

    def recipe(self, cell: CellSpec) -> str:
        env = self.env_text(cell.env)
        return env and call_text("envscale.make", env, **self._shape(cell), **self.kwargs(cell.env))

    @abstractmethod
    def env_argument(self, env: EnvSpec) -> Any:
        """The first argument of `make`."""

    @abstractmethod
    def env_text(self, env: EnvSpec) -> str:
        """Source code for `env_argument`, or nothing if one line cannot say it."""

    def kwargs(self, env: EnvSpec) -> dict[str, Any]:
        return env.kwargs

    def make(self, rank: RankSpec) -> Any:
        import envscale
        from envscale.errors import UnsupportedError

        placement = rank.placement
        is_pinned = placement.cpus and placement.pin_threads
        try:
            return envscale.make(
                self.env_argument(rank.cell.env),
                rank.num_envs,
                batch_size=rank.batch_size,
                num_threads=placement.workers,
                cpus=self._cpus(placement.cpus) if is_pinned else None,
                engine=self.engine,
                **self.kwargs(rank.cell.env),
            )
        except UnsupportedError as error:
            error.advise(native="use method=native_sync", process="use method=process")
            raise UnavailableError(str(error)) from error

    def open(self, rank: RankSpec) -> Stepper:
        import envscale

        if not hasattr(envscale, "make"):  # only the measuring code is mounted
            raise ModuleNotFoundError("No module named 'envscale'", name="envscale")
        pool = self.make(rank)
        overlapped = rank.batch_size < rank.num_envs
        kind = _OwnAsyncStepper if overlapped else _OwnStepper
        stepper = kind(pool, rank, pool.single_action_space)
        stepper.pin_main_thread()
        (pool.async_reset if overlapped else pool.reset)(seed=rank.seed)
        return stepper

    def _cpus(self, planned: Sequence[int]) -> Sequence[int] | str:
        return planned

    def _shape(self, cell: CellSpec) -> dict[str, Any]:
        batch = {"batch_size": cell.batch_size} if cell.batch_size < cell.num_envs else {}
        return {
            "num_envs": cell.num_envs,
            **batch,
            "num_threads": cell.workers,
            "engine": self.engine,
        }


class _OwnStepper(PoolStepper):
    def count_ends(self, result: Any) -> int:
        if result[2].ndim > 1:  # the flags are each agent's
            return int(self._count(result[4]["episode_over"]))
        return super().count_ends(result)

    def versions(self) -> dict[str, str]:
        from envscale.pool.task import simd_path

        if self.pool.engine == "process":
            return {}
        back_end = getattr(self.pool._task, "back_end", None)
        return {"simd": _SIMD_PATHS[simd_path()]} | ({"atari": back_end} if back_end else {})

    def pinned_tasks(self) -> Sequence[int]:
        if not self.pinned:
            return ()
        # With cpus="auto", the pool has its own order of the planned CPUs.
        order = {cpu: place for place, cpu in enumerate(self._placement.cpus)}
        workers = zip(self.pool.cpus, self.pool.placement(), strict=True)
        return [worker.task_id for _, worker in sorted(workers, key=lambda pair: order[pair[0]])]

    def pin_main_thread(self) -> None:
        if self.pool.cpus:
            os.sched_setaffinity(0, self.pool.cpus[:1])
            self.pinned = True

    def buffer_addresses(self) -> Sequence[int]:
        owned = [worker.memory for worker in self.pool.placement() if worker.memory]
        return [*super().buffer_addresses(), *(start for start, size in owned if size)]


class _OwnAsyncStepper(_OwnStepper, AsyncStepper):
    def time_reset(self) -> float:
        self.pool.reset()  # waits for the pending one
        seconds = seconds_of(self.pool.reset)
        self.pool.send(self.pool.action_space.sample())
        return seconds


class NativeSync(OwnPool):
    name = "native_sync"
    engine = "native"
    kinds = ("c",)
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {"simd": ("auto", *_SIMD_PATHS)}

    def refusal(self, cell: CellSpec) -> str | None:
        if not has_engine(cell.env.id, "native") and ":" not in cell.env.id:
            return f"there is no native {cell.env.id}; use method=process"
        return None

    def env_text(self, env: EnvSpec) -> str:
        return env.id.replace(":", ".") if ":" in env.id else repr(env.id)

    def env_argument(self, env: EnvSpec) -> Any:
        import envscale
        from envscale.jobs.envs.reference import users_object

        if ":" not in env.id:
            return env.id
        if not isinstance(named := users_object(env.id), envscale.CEnv):
            raise UnavailableError(f"{env.id} is a Python env, not a CEnv; use method=process")
        return named

    def make(self, rank: RankSpec) -> Any:
        from envscale.pool.task import simd_path

        if (simd := self.option(rank.cell, "simd")) != "auto":
            os.environ["ENVSCALE_SIMD"] = simd
        try:
            simd_path()
        except ValueError as error:
            raise UnavailableError(str(error)) from error
        return super().make(rank)


class NativeAsync(NativeSync):
    name = "native_async"
    asynchronous = True


class NativeNuma(NativeAsync):
    name = "native_numa"
    rank_per_numa_node = True


class NativeAuto(NativeAsync):
    """One pool that places itself over the CPUs of `native_numa`'s several."""

    name = "native_auto"
    spans_numa_nodes = True

    def _cpus(self, planned: Sequence[int]) -> str:
        os.sched_setaffinity(0, planned)
        return "auto"

    def _shape(self, cell: CellSpec) -> dict[str, Any]:
        return super()._shape(cell) | {"cpus": "auto"}


class Process(OwnPool, PythonEnvMethod):
    name = "process"
    engine = "process"
    kinds = ("python", "multi-agent")
    setup_seconds = 4.0

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return ("envscale", *PythonEnvMethod.packages(self, env))

    def env_text(self, env: EnvSpec) -> str:
        return factory_text(env)

    def env_argument(self, env: EnvSpec) -> Any:
        from envscale.jobs.envs.reference import factory

        return factory(env)

    def kwargs(self, env: EnvSpec) -> dict[str, Any]:
        return {}  # the callable applies them


class ProcessAsync(Process):
    name = "process_async"
    asynchronous = True


class ProcessNuma(ProcessAsync):
    name = "process_numa"
    rank_per_numa_node = True


class Lanes(NativeSync):
    name = "lanes"
    engine = "lanes"
    approximate = True

    def refusal(self, cell: CellSpec) -> str | None:
        if not has_engine(cell.env.id, "lanes"):
            return f"the lanes engine does not have {cell.env.id}; use method=native_sync"
        return None

    def caveat(self, cell: CellSpec) -> str:
        return "matches MuJoCo within a tolerance on each step, not bit for bit"


class Separate(NativeSync):
    """A one-thread pool in a process of its own on each CPU: the mark for one pool's threads."""

    name = "separate"
    rank_per_worker = True

    def caveat(self, cell: CellSpec) -> str:
        return "the sum of independent one-thread processes; no process receives a whole batch"

    def recipe(self, cell: CellSpec) -> str:
        return ""
