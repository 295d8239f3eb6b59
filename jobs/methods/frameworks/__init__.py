"""The training frameworks as methods. Each one's driver loads only in its own interpreter."""

import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from envscale.jobs.envs.families import family_of
from envscale.jobs.errors import UnavailableError
from envscale.jobs.methods.frameworks import isolation
from envscale.jobs.methods.python_envs import PythonEnvMethod
from envscale.jobs.methods.stepper import Stepper
from envscale.study.spec import CellSpec, EnvSpec, RankSpec

_OFFLINE_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: loopback, with no route look-up
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "GLOO_SOCKET_IFNAME": "lo",  # or several learners look up this machine's name
}


class RLlib(PythonEnvMethod):
    peer = "rllib"
    kinds = ("python", "multi-agent")
    whole_windows = "it runs a whole framework, whose processes watch each other"
    setup_seconds = 40.0

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return ("ray", "torch", *super().packages(env))

    def refusal(self, cell: CellSpec) -> str | None:
        runners = self.option(cell, "env_runners") or cell.workers
        if cell.num_envs % runners:
            return (
                f"RLlib gives its {runners} env runners equal shares; set num_envs= to a multiple"
            )
        return super().refusal(cell)

    def caveat(self, cell: CellSpec) -> str:
        actions = "policy inference" if self.option(cell, "inference") else "drawing the actions"
        return f"includes {actions}, and building and sending RLlib's episodes"

    def open(self, rank: RankSpec) -> Stepper:
        home = take_ray_offline()
        from envscale.jobs.methods.frameworks.rllib import Sampling

        return Sampling(rank, rank.cell.method.options, home)


class RLlibPpo(RLlib):
    setup_seconds = 90.0

    def refusal(self, cell: CellSpec) -> str | None:
        if not (self.option(cell, "num_epochs") and self.option(cell, "lr")):
            return "RLlib needs method.options.num_epochs and lr above 0"
        if not 0 < self.option(cell, "minibatch_size") <= self.option(cell, "train_batch_size"):
            return "RLlib needs method.options.minibatch_size from 1 to train_batch_size"
        learners = self.option(cell, "num_learners") or 1
        if any(
            self.option(cell, size) % learners for size in ("train_batch_size", "minibatch_size")
        ):
            return (
                f"RLlib gives its {learners} learners equal shares; set "
                "method.options.train_batch_size and minibatch_size to multiples"
            )
        return super().refusal(cell)

    def caveat(self, cell: CellSpec) -> str:
        return "whole PPO iterations: includes inference, learning and weight sync"

    def open(self, rank: RankSpec) -> Stepper:
        home = take_ray_offline()
        from envscale.jobs.methods.frameworks.rllib import Training

        return Training(rank, rank.cell.method.options, home)


def take_ray_offline() -> Path:
    """Turn off all that Ray would ask of the network, before it is imported. Returns its home."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before its network settings were made")
    try:
        isolation.leave_network()
    except OSError as error:
        raise UnavailableError(
            f"Ray runs only in a network namespace, which this machine refuses ({error.strerror}); "
            "allow user namespaces, or use a container that has no network"
        ) from error
    home = isolation.enter_private_home()
    # Without this file Ray asks the clouds' metadata addresses, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.update(_OFFLINE_SETTINGS)
    os.environ.setdefault("RAY_raylet_start_wait_time_s", "300")  # cold shared file systems
    for name in ("RAY_ADDRESS", "RAY_REDIS_ADDRESS"):
        os.environ.pop(name, None)
    return home


class SampleFactory(PythonEnvMethod):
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
