"""MuJoCo's own thread pool, with as little of a Gymnasium task around it as keeps the work real."""

from collections.abc import Callable
from typing import Any

from envscale.jobs.envs.families import task_name
from envscale.jobs.errors import UnavailableError
from envscale.jobs.methods.base import Method
from envscale.jobs.methods.stepper import PoolStepper, Stepper
from envscale.study.spec import CellSpec, RankSpec

_START_STATES = 509  # drawn beforehand, by the task's own reset


class MujocoBatch(Method):
    only_family = "mujoco"

    def caveat(self, cell: CellSpec) -> str:
        return "steps and resets the physics and copies qpos and qvel, but computes no reward"

    def open(self, rank: RankSpec) -> Stepper:
        try:
            from mujoco.batch import Batch
        except ImportError:
            raise UnavailableError("this MuJoCo has no mujoco.batch; upgrade mujoco") from None
        from envscale.jobs.envs.reference import make_env

        env = make_env(rank.cell.env)
        persistent = self.option(rank.cell, "persistent")
        batch = Batch(env.unwrapped.model, rank.num_envs, rank.placement.workers, persistent)
        return _BatchStepper(Episodes(batch, env, rank.seed), rank, env.action_space)


class _BatchStepper(PoolStepper):
    def ended(self, result: Any) -> Any:
        return result[1]


class Episodes:
    """A fallen robot costs more than a standing one, so episodes end where the task ends them."""

    def __init__(self, batch: Any, env: Any, seed: int) -> None:
        import numpy as np

        task = env.unwrapped
        self._np, self._batch, self._frame_skip = np, batch, task.frame_skip
        self._limit = env.spec.max_episode_steps or np.inf
        self._is_healthy = _health_of(task, task_name(env.spec.id), batch)
        starts = []
        for offset in range(_START_STATES):
            env.reset(seed=seed + offset)
            starts.append(task.state_vector())
        self._starts, self._resets = np.array(starts), 0
        self._qpos, self._qvel, self._ctrl = map(batch.bind, ("qpos", "qvel", "ctrl"))
        self._steps = np.zeros(batch.nsim, int)
        self._ended = np.zeros(batch.nsim, bool)
        self.reset()

    def reset(self) -> None:
        self._ended[:] = True
        self._reset_ended()
        self._ended[:] = False

    def step(self, actions: Any) -> tuple[Any, Any]:
        """An env that has ended is reset in place of its next step."""
        self._ctrl[:] = actions
        self._steps += 1
        if self._ended.any():
            self._batch.step((~self._ended).nonzero()[0], self._frame_skip)
            self._reset_ended()
        else:
            self._batch.step(None, self._frame_skip)
        self._ended = ~self._ended & (~self._is_healthy() | (self._steps >= self._limit))
        return self._np.hstack((self._qpos, self._qvel)), self._ended

    def close(self) -> None:
        del self._batch

    def _reset_ended(self) -> None:
        ids = self._ended.nonzero()[0]
        starts = self._starts[(self._resets + self._np.arange(len(ids))) % _START_STATES]
        self._resets += len(ids)
        self._batch.reset(ids, stage=0)
        self._qpos[ids], self._qvel[ids] = self._np.hsplit(starts, [self._qpos.shape[1]])
        self._steps[ids] = 0


def _health_of(task: Any, name: str, batch: Any) -> Callable[[], Any]:
    import numpy as np

    qpos = batch.bind("qpos")
    limits = []  # live columns, each with its range
    if name == "InvertedPendulum":
        limits.append((qpos[:, 1], (-0.2, 0.2)))
    elif name == "InvertedDoublePendulum":
        limits.append((batch.bind("site_xpos")[:, 0, 2], (1.0, np.inf)))
    elif getattr(task, "_terminate_when_unhealthy", False):
        planar = hasattr(task, "_healthy_angle_range")
        limits.append((qpos[:, 1 if planar else 2], task._healthy_z_range))
        limits += [(qpos[:, 2], task._healthy_angle_range)] if planar else []

    def is_healthy() -> Any:
        healthy = np.ones(len(qpos), bool)
        for column, (low, high) in limits:
            healthy &= (low < column) & (column < high)
        return healthy

    return is_healthy
