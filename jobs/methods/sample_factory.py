"""Sample Factory's sampler: rollout workers, double-buffered around an inference process."""

import contextlib
from collections.abc import Mapping
from typing import ClassVar

from envscale.jobs.envs.families import family_of
from envscale.jobs.methods.frameworks import isolation
from envscale.jobs.methods.python_envs import PythonEnvMethod
from envscale.jobs.methods.stepper import Stepper
from envscale.study.spec import CellSpec, EnvSpec, RankSpec


class SampleFactory(PythonEnvMethod):
    name = "sample_factory"
    peer = "sample_factory"
    whole_windows = "it runs a whole framework, which samples ahead on its own"
    setup_seconds = 30.0
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {"policy": ("minimal", "default")}

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return ("sample_factory", "torch", *super().packages(env))

    def refusal(self, cell: CellSpec) -> str | None:
        if cell.num_envs % cell.workers:
            return f"Sample Factory needs a num_envs that {cell.workers} workers divide"
        return super().refusal(cell)

    def caveat(self, cell: CellSpec) -> str:
        text = f"includes inference by its {self.option(cell, 'policy')} policy, which acts"
        if family_of(cell.env.id) == "mujoco" and cell.env.id.endswith("-v5"):
            text += "; steps the task's v4, since its Gymnasium has no v5"
        return text

    def open(self, rank: RankSpec) -> Stepper:
        with contextlib.suppress(OSError):  # a second guard; with wandb off it asks for nothing
            isolation.leave_network()
        home = isolation.enter_private_home()
        from envscale.jobs.methods.frameworks.sample_factory import Sampler

        return Sampler(rank, self.option(rank.cell, "policy"), home)
