"""ale-py's own C++ thread pool, which `gymnasium.make_vec` returns for an Atari id."""

from typing import Any

from envscale.jobs.envs.families import atari_settings, family_of
from envscale.jobs.methods.base import Method, call_text
from envscale.jobs.methods.stepper import PoolStepper, Stepper
from envscale.study.spec import CellSpec, RankSpec


class AleVector(Method):
    name = "ale_vector"
    asynchronous = True
    setup_seconds = 4.0

    def refusal(self, cell: CellSpec) -> str | None:
        if family_of(cell.env.id) != "atari":
            return "ale-py runs Atari games only, such as env=pong"
        return None

    def recipe(self, cell: CellSpec) -> str:
        shape = {
            "num_envs": cell.num_envs,
            "batch_size": cell.batch_size,
            "num_threads": cell.workers,
        }
        return call_text(
            "gymnasium.make_vec", repr(f"ale_py:{cell.env.id}"), **shape, **cell.env.kwargs
        )

    def open(self, rank: RankSpec) -> Stepper:
        import ale_py
        import gymnasium

        gymnasium.register_envs(ale_py)
        pool: Any = gymnasium.make_vec(
            rank.cell.env.id,
            rank.num_envs,
            batch_size=rank.batch_size,
            num_threads=rank.placement.workers,
            **atari_settings(rank.cell.env),
        )
        # Its reset returns the first batch, and each step goes to the envs last returned.
        pool.reset(seed=rank.seed)
        return _AleStepper(pool, rank, pool.single_action_space)


class _AleStepper(PoolStepper):
    def time_reset(self) -> float:
        self.pool.reset()  # waits for the seeded one, in which each env loads its ROM
        return super().time_reset() * self.num_envs / self.batch_size
