"""EnvPool's thread pool, given the same task settings as every other method."""

from typing import Any

from envscale.jobs.envs.families import atari_settings, family_of, task_name
from envscale.jobs.errors import UnavailableError
from envscale.jobs.methods.base import Method, call_text
from envscale.jobs.methods.stepper import AsyncStepper, PoolStepper, Stepper, seconds_of, shape_of
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec, RankSpec
from envscale.tasks.registry import envpool_dm_control_id

_RENAMED = {
    "frameskip": "frame_skip",
    "grayscale": "gray_scale",
    "reward_clipping": "reward_clip",
    "include_cfrc_ext_in_observation": "use_contact_force",
}


class EnvPool(Method):
    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return ("envpool",)

    def interpreter(self, method: MethodSpec) -> str | None:
        """The newest EnvPool may need a newer Python than ours; `peers envpool` makes it one."""
        from envscale.jobs.peers import is_installed, peer_python

        newest = str(peer_python("envpool")) if is_installed("envpool") else None
        return super().interpreter(method) or newest

    def refusal(self, cell: CellSpec) -> str | None:
        if ":" in cell.env.id:
            return "EnvPool runs only the envs built into it; use method=process"
        if family_of(cell.env.id) == "atari" and not atari_settings(cell.env)["maxpool"]:
            return "EnvPool always max-pools; use method=ale_vector"
        return None

    def caveat(self, cell: CellSpec) -> str:
        if family_of(cell.env.id) in ("mujoco", "dm_control"):
            return "steps the MuJoCo version built into EnvPool, not the installed one"
        return ""

    def recipe(self, cell: CellSpec) -> str:
        shape = shape_of(cell) | self._threads(cell)
        task = repr(envpool_id(cell.env.id))
        return call_text("envpool.make_gymnasium", task, **shape, **envpool_kwargs(cell.env))

    def open(self, rank: RankSpec) -> Stepper:
        import envpool

        task, kwargs = envpool_id(rank.cell.env.id), envpool_kwargs(rank.cell.env)
        if task not in envpool.list_all_envs():
            raise UnavailableError(f"EnvPool has no task {task}; use method=process")
        if lacking := sorted(set(kwargs) - set(envpool.make_spec(task).config._fields)):
            raise UnavailableError(f"EnvPool's {task} has no setting {', '.join(lacking)}")
        if self.option(rank.cell, "pin"):
            kwargs["thread_affinity_offset"] = _first_of_consecutive(rank.placement.cpus)
        shape = shape_of(rank) | self._threads(rank.cell)
        pool = envpool.make_gymnasium(task, **shape, seed=rank.seed, **kwargs)
        space = pool.spec.action_space
        if rank.batch_size < rank.num_envs:
            pool.async_reset()
            return _EnvPoolAsyncStepper(pool, rank, space)
        pool.reset()
        return PoolStepper(pool, rank, space)

    def _threads(self, cell: CellSpec) -> dict[str, int]:
        return {"num_threads": count} if (count := self.option(cell, "threads")) else {}


class _EnvPoolAsyncStepper(AsyncStepper):
    def time_reset(self) -> float:
        """EnvPool may be given only envs that it has returned, and returns only whole batches."""
        batches, waiting = divmod(self.rank.num_envs, self.rank.batch_size)
        held = [self.pool.recv()[4]["env_id"] for _ in range(batches)]

        def reset_a_batch() -> None:
            held[0] = self.pool.reset(held[0])[1]["env_id"]

        seconds = seconds_of(reset_a_batch)
        for ids in held:
            self.pool.send(next(self._actions), ids)
        return seconds * self.rank.num_envs / (self.rank.batch_size - waiting)


def envpool_id(env_id: str) -> str:
    family = family_of(env_id)
    if family == "atari":
        return f"{task_name(env_id)}-v5"
    if family == "dm_control":
        return envpool_dm_control_id(*task_name(env_id).split("-"))
    return env_id


def envpool_kwargs(env: EnvSpec) -> dict[str, Any]:
    """The env's settings under EnvPool's names."""
    settings = dict(env.kwargs)
    if family_of(env.id) == "atari":
        settings = atari_settings(env)
        del settings["maxpool"]
        frames = settings.pop("max_num_frames_per_episode")
        settings["max_episode_steps"] = frames // settings["frameskip"]
        settings["noop_max"] = max(1, settings["noop_max"])  # its least; 0 crashes it
    kwargs = {}
    for key, value in settings.items():
        if key.endswith("_range") and not isinstance(value, bool):
            stem = key.removesuffix("_range")
            kwargs[f"{stem}_min"], kwargs[f"{stem}_max"] = value
        else:
            kwargs[_RENAMED.get(key, key)] = value
    return kwargs


def _first_of_consecutive(cpus: tuple[int, ...]) -> int:
    """EnvPool pins thread i to CPU offset + i, even outside the mask."""
    if not cpus or sorted(cpus) != list(range(min(cpus), max(cpus) + 1)):
        raise UnavailableError("EnvPool can pin only to consecutive CPUs; drop method.options.pin")
    return min(cpus)
