"""ale-py's own C++ thread pool, which `gymnasium.make_vec` returns for an Atari id."""

from envscale.jobs.envs.families import atari_settings
from envscale.jobs.methods.base import Method, call_text
from envscale.jobs.methods.stepper import PoolStepper, Stepper, shape_of
from envscale.study.spec import CellSpec, RankSpec


class AleVector(Method):
    only_family = "atari"
    setup_seconds = 4.0

    def recipe(self, cell: CellSpec) -> str:
        game = repr(f"ale_py:{cell.env.id}")
        return call_text("gymnasium.make_vec", game, **shape_of(cell), **cell.env.kwargs)

    def open(self, rank: RankSpec) -> Stepper:
        import ale_py
        import gymnasium

        gymnasium.register_envs(ale_py)
        env = rank.cell.env
        pool = gymnasium.make_vec(env.id, **shape_of(rank), **atari_settings(env))
        # Its reset returns the first batch, and each step goes to the envs last returned.
        pool.reset(seed=rank.seed)
        return _AleStepper(pool, rank)


class _AleStepper(PoolStepper):
    def time_reset(self) -> float:
        self.pool.reset()  # waits for the seeded one, in which each env loads its ROM
        return super().time_reset() * self.rank.num_envs / self.rank.batch_size
