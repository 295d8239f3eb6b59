"""ale-py's own C++ thread pool, which `gymnasium.make_vec` returns for an Atari id."""

import contextlib
from typing import Any

from envscale.jobs.envs.families import atari_settings
from envscale.jobs.methods.base import Method, call_text
from envscale.jobs.methods.stepper import PoolStepper, Stepper, seconds_of, shape_of
from envscale.study.spec import CellSpec, RankSpec


class AleVector(Method):
    only_family = "atari"
    setup_seconds = 4.0

    def recipe(self, cell: CellSpec) -> str:
        game = repr(f"ale_py:{cell.env.id}")
        return call_text("gymnasium.make_vec", game, **shape_of(cell), **cell.env.kwargs)

    def open(self, rank: RankSpec) -> Stepper:
        # Its reset returns the first batch, and each step goes to the envs last returned.
        return _AleStepper(_reset_pool(rank, **shape_of(rank)), rank)


class _AleStepper(PoolStepper):
    def time_reset(self) -> float:
        """In a pool of its own. A second reset of an async one races with its unfinished envs."""
        workers = min(self.rank.placement.workers, self.rank.num_envs)
        with contextlib.closing(
            _reset_pool(self.rank, num_envs=workers, num_threads=workers)
        ) as own:
            return seconds_of(own.reset) * self.rank.num_envs / workers


def _reset_pool(rank: RankSpec, **shape: Any) -> Any:
    import ale_py
    import gymnasium

    gymnasium.register_envs(ale_py)
    pool = gymnasium.make_vec(rank.cell.env.id, **shape, **atari_settings(rank.cell.env))
    pool.reset(seed=rank.seed)
    return pool
