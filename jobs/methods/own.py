"""envscale's own pool, on each of its engines."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from envscale.errors import UnsupportedError
from envscale.jobs.envs.families import Kind, has_engine
from envscale.jobs.errors import UnavailableError
from envscale.jobs.methods.base import Method, call_text
from envscale.jobs.methods.python_envs import PythonEnvMethod, factory_text
from envscale.jobs.methods.stepper import AsyncStepper, PoolStepper, Stepper, seconds_of, shape_of
from envscale.study.spec import CellSpec, EnvSpec, RankSpec

_SIMD_PATHS = ("portable", "avx2", "avx512")  # in the order of es_simd


class _OwnPool(Method):
    """`envscale.make` on the engine that a subclass names."""

    engine: str

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return ("envscale", *super().packages(env))

    def _recipe(self, cell: CellSpec, env_text: str, kwargs: dict[str, Any]) -> str:
        settings = shape_of(cell) | {"engine": self.engine}
        if cell.batch_size == cell.num_envs:
            del settings["batch_size"]
        if self.spans_numa_nodes:
            settings["cpus"] = "auto"
        return env_text and call_text("envscale.make", env_text, **settings, **kwargs)

    def _open(self, rank: RankSpec, env: Any, kwargs: dict[str, Any]) -> Stepper:
        import envscale

        cpus: Any = rank.placement.cpus if rank.placement.pin_threads else ()
        if cpus and self.spans_numa_nodes:  # the pool places itself on them
            os.sched_setaffinity(0, cpus)
            cpus = "auto"
        try:
            pool = envscale.make(
                env, **shape_of(rank), cpus=cpus or None, engine=self.engine, **kwargs
            )
        except UnsupportedError as error:
            error.advise(native="use method=native_sync", process="use method=process")
            raise UnavailableError(str(error)) from error
        if pool.cpus:  # only now, since its workers inherit this thread's mask
            os.sched_setaffinity(0, pool.cpus[:1])
        if rank.batch_size < rank.num_envs:
            pool.async_reset(seed=rank.seed)
            return _OwnAsyncStepper(pool, rank)
        pool.reset(seed=rank.seed)
        return _OwnStepper(pool, rank)


class _OwnStepper(PoolStepper):
    def ended(self, result: Any) -> Any:
        has_agents = result[2].ndim > 1
        return result[4]["episode_over"] if has_agents else result[2] | result[3]

    def versions(self) -> dict[str, str]:
        from envscale.pool.task import simd_path

        if self.pool.engine == "process":
            return {}
        back_end = getattr(self.pool._task, "back_end", None)
        return {"simd": _SIMD_PATHS[simd_path()]} | ({"atari": back_end} if back_end else {})

    def pinned_tasks(self) -> Sequence[int]:
        if not self.pool.cpus:
            return ()
        # With cpus="auto", the pool has its own order of the planned CPUs.
        workers = dict(zip(self.pool.cpus, self.pool.placement(), strict=True))
        return [workers[cpu].task_id for cpu in self.rank.placement.cpus if cpu in workers]

    def buffer_addresses(self) -> Sequence[int]:
        owned = [worker.memory for worker in self.pool.placement() if worker.memory]
        return [*super().buffer_addresses(), *(start for start, size in owned if size)]


class _OwnAsyncStepper(_OwnStepper, AsyncStepper):
    def time_reset(self) -> float:
        self.pool.reset()  # waits for the pending one
        seconds = seconds_of(self.pool.reset)
        self.pool.send(self.pool.action_space.sample())
        return seconds


class Process(_OwnPool, PythonEnvMethod):
    engine = "process"
    kinds = ("python", "task", "multi-agent")
    setup_seconds = 4.0

    def recipe(self, cell: CellSpec) -> str:
        return self._recipe(cell, factory_text(cell.env), {})

    def open(self, rank: RankSpec) -> Stepper:
        _require_library()
        from envscale.jobs.envs.reference import factory

        return self._open(rank, factory(rank.cell.env), {})


class Native(_OwnPool):
    engine = "native"
    kinds: ClassVar[tuple[Kind, ...]] = ("c", "task")
    setup_seconds = 2.0
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {"simd": ("auto", *_SIMD_PATHS)}

    def refusal(self, cell: CellSpec) -> str | None:
        if not has_engine(cell.env.id, "native") and ":" not in cell.env.id:
            return f"there is no native {cell.env.id}; use method=process"
        return None

    def recipe(self, cell: CellSpec) -> str:
        env = cell.env
        text = env.id.replace(":", ".") if ":" in env.id else repr(env.id)
        return self._recipe(cell, text, env.kwargs)

    def open(self, rank: RankSpec) -> Stepper:
        _require_library()
        from envscale.jobs.envs.reference import kind_of, users_object
        from envscale.pool.task import simd_path

        if (simd := self.option(rank.cell, "simd")) != "auto":
            os.environ["ENVSCALE_SIMD"] = simd
        try:
            simd_path()
        except ValueError as error:
            raise UnavailableError(str(error)) from error
        env = rank.cell.env
        if ":" in env.id and (kind := kind_of(env.id)) not in self.kinds:
            if kind == "c":
                raise UnavailableError(f"{env.id} is a CEnv, not a Task; use method=native_sync")
            raise UnavailableError(f"{env.id} is a Python env; use method=process")
        return self._open(rank, users_object(env.id) or env.id, env.kwargs)


class Lanes(Native):
    engine = "lanes"
    kinds = ("task",)
    approximate = True

    def refusal(self, cell: CellSpec) -> str | None:
        if not has_engine(cell.env.id, "lanes") and ":" not in cell.env.id:
            return f"the lanes engine does not have {cell.env.id}; use method=native_sync"
        return None

    def caveat(self, cell: CellSpec) -> str:
        return "matches MuJoCo within a tolerance on each step, not bit for bit"


class Separate(Native):
    """A one-thread pool in a process of its own on each CPU: the mark for one pool's threads."""

    rank_per_worker = True

    def caveat(self, cell: CellSpec) -> str:
        return "the sum of independent one-thread processes; no process receives a whole batch"

    def recipe(self, cell: CellSpec) -> str:
        return ""


def _require_library() -> None:
    """In an interpreter without this release, boot.py mounts only the measuring code."""
    import envscale

    if not hasattr(envscale, "make"):
        raise ModuleNotFoundError("No module named 'envscale'", name="envscale")
