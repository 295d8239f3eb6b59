"""The pool whose envs are Python objects in worker processes."""

import os
import weakref
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from envscale.pool import states
from envscale.pool.arguments import ArraySpace
from envscale.pool.base import EnvIds, Info, Step, WorkerPlacement, guarded
from envscale.pool.ordered import OrderedPool, ResetRequest
from envscale.pool.process import actions as action_batches
from envscale.pool.process import infos, snapshots
from envscale.pool.process.crew import Crew, Request, Worker
from envscale.pool.process.description import Description
from envscale.pool.process.layout import Buffers
from envscale.pool.process.pickling import dump_for_worker
from envscale.pool.process.recipe import Recipe
from envscale.pool.process.results import Results, count_envs, raise_failures, take
from envscale.pool.settings import Settings


class ProcessPool(OrderedPool):
    engine = "process"
    _casts_infos = True  # False gives object arrays, where one env's type cannot round another's

    def __init__(self, recipe: Recipe, settings: Settings, *, cap_threads: bool = True) -> None:
        self.closed = True  # until there is something to close
        self._crew = Crew()
        self._stop = weakref.finalize(self, self._crew.stop)
        try:
            env = self._start_workers(recipe, settings, cap_threads)
            self._buffers = Buffers(
                self._crew.memory_fd, env.observation_space, settings.num_envs, env.num_agents
            )
        except BaseException:
            self._stop()
            raise
        super().__init__(
            settings, env.observation_space, env.action_space, env.metadata, env.render_mode
        )
        self.closed = False
        self.spec = gymnasium.registry.get(recipe.env_id or "")
        self.possible_agents = env.agents
        self._state_identity = env.identity
        self._copies = settings.copy
        self._check_actions = action_batches.Checker(env.action_space)
        self._has_plain_actions = isinstance(env.action_space, ArraySpace)
        self._actions: list[NDArray[Any]] = []

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each env's attribute `name`, called with the arguments if it is callable."""
        return self._call(name, args, kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self._call(name, (), {})

    def set_attr(self, name: str, values: Any) -> None:
        """Set `name` in each env: from a list or tuple with a value per env, or to one value."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(
                f"a list of values needs one per env: {self.num_envs}, not {len(values)}"
            )
        self._set_attr(name, values)

    @guarded
    def _call(
        self,
        name: str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        ids: EnvIds | None = None,
        may_call: bool = True,
    ) -> tuple[Any, ...]:
        if may_call and name in ("reset", "step", "close"):
            raise ValueError(f"call({name!r}) would bypass the pool: use its own {name}()")
        return self._ask_each("call", ids, shared=[dump_for_worker((name, args, kwargs, may_call))])

    @guarded
    def _set_attr(self, name: str, values: Sequence[Any], ids: EnvIds | None = None) -> None:
        pickled = [dump_for_worker(value) for value in values]
        self._crew.ask("set_attr", self._requests(ids, [pickled], [name]))

    @guarded
    def _wrapper_types(self, ids: EnvIds) -> tuple[list[type], ...]:
        return self._ask_each("wrapper_types", ids)

    def _start_workers(self, recipe: Recipe, settings: Settings, cap_threads: bool) -> Description:
        count, num_envs = settings.num_threads, settings.num_envs
        edges = [place * num_envs // count for place in range(count + 1)]
        self._edges = np.array(edges)
        self._crew.start([range(*pair) for pair in pairwise(edges)], settings.cpus, cap_threads)
        workers = self._crew.workers
        descriptions: list[Description] = self._crew.ask(
            "build", [(w, (recipe, w.ids, num_envs, settings.autoreset_mode)) for w in workers]
        )
        for worker, description in zip(workers, descriptions, strict=True):
            descriptions[0].check_same(description, worker.ids[0])
        return descriptions[0]

    def _shares(self, ids: EnvIds) -> Iterator[tuple[Worker, list[int], NDArray[np.intp]]]:
        """Each worker with envs among `ids`: those envs, rising, and where they stand in `ids`."""
        order = ids.argsort()
        rising = ids[order]
        cuts = pairwise(rising.searchsorted(self._edges).tolist())
        for worker, (start, end) in zip(self._crew.workers, cuts, strict=True):
            if start < end:
                yield worker, rising[start:end].tolist(), order[start:end]

    def _requests(
        self, ids: EnvIds | None, per_env: Sequence[Sequence[Any]] = (), shared: Sequence[Any] = ()
    ) -> list[Request]:
        """Per worker: its envs, its part of each list in `per_env`, then `shared`."""
        ids = np.arange(self.num_envs, dtype=np.int32) if ids is None else ids
        return [
            (worker, (own, *([values[row] for row in rows] for values in per_env), *shared))
            for worker, own, rows in self._shares(ids)
        ]

    def _ask_each(
        self, name: str, ids: EnvIds | None, shared: Sequence[Any] = ()
    ) -> tuple[Any, ...]:
        requests = self._requests(ids, shared=shared)
        answer_of: dict[int, Any] = {}
        for (_, arguments), answers in zip(requests, self._crew.ask(name, requests), strict=True):
            answer_of.update(zip(arguments[0], answers, strict=True))
        return tuple(answer_of.values() if ids is None else map(answer_of.get, ids.tolist()))

    def _reset_requests(self, request: ResetRequest) -> list[Request]:
        ids = np.flatnonzero(request.mask).astype(np.int32)
        seeds = [request.seeds[env_id] for env_id in ids]
        return self._requests(ids, [seeds], [dump_for_worker(request.options)])

    def _check_reset(self, request: ResetRequest) -> None:
        self._crew.check_alive()
        if request.options:
            try:
                dump_for_worker(request.options)
            except Exception as error:
                raise TypeError(f"options cannot be sent to a worker process: {error}") from error

    def _stage_actions(self, actions: Any, ids: EnvIds | None) -> None:
        self._crew.check_alive()
        rows = self.num_envs if ids is None else len(ids)
        self._actions = self._check_actions(actions, rows, ids)

    def _reset(self, request: ResetRequest) -> tuple[Any, Info]:
        batch = self._as_results(self._crew.ask("reset", self._reset_requests(request)))
        raise_failures(batch, None)
        observations, *_, info = self._gather(batch, None)
        return observations, info

    def _step(self) -> Step:
        leaves, crew = self._actions, self._crew
        if self._has_plain_actions and leaves[0].dtype.isnative:
            answers = crew.step_plainly(leaves[0])
        else:
            requests = [(w, (action_batches.pack(leaves, w.rows),)) for w in crew.workers]
            answers = crew.ask("step", requests)
        batch = self._as_results(answers) if answers else []
        result = self._gather(batch, None)
        if batch:
            raise_failures(batch, result)
        return result

    def _async_reset(self, request: ResetRequest) -> None:
        self._crew.post_all("async_reset", self._reset_requests(request))

    def _send(self, ids: EnvIds) -> None:
        requests = [
            (worker, (own, action_batches.pack(self._actions, rows)))
            for worker, own, rows in self._shares(ids)
        ]
        self._crew.post_all("async_step", requests)

    def _recv(self, count: int) -> Step:
        self._crew.check_alive()
        while count_envs(self._crew.finished) < count:
            if not self._crew.wait_for_more():
                raise ResetNeeded("recv: an interrupted call lost some results; call reset()")
        batch = take(self._crew.finished, count)
        self._keep_private(batch)
        ids = np.array([env_id for results in batch for env_id in results.ids], dtype=np.int32)
        if self.batch_size == self.num_envs:
            ids.sort()
        result = self._gather(batch, ids)
        result[4]["env_id"] = ids
        raise_failures(batch, result)
        return result

    def _drop_pending(self) -> None:
        while self._crew.wait_for_more():
            pass
        self._crew.finished.clear()

    def _as_results(self, answers: list[Any]) -> list[Results]:
        batch = [Results(*answer) for answer in answers if answer]
        self._keep_private(batch)
        return batch

    def _keep_private(self, batch: list[Results]) -> None:
        for results in batch if self._buffers.private else ():
            for rows, values in zip(self._buffers.private, results.private, strict=False):
                for env_id, value in zip(results.ids, values, strict=True):
                    rows[env_id] = value

    def _gather(self, batch: list[Results], ids: EnvIds | None) -> Step:
        """The rows of `ids` (None: all) out of shared memory, with the infos of `batch`."""
        buffers = self._buffers
        arrays: list[Any]
        if ids is not None:
            arrays = [rows[ids] for rows in buffers.returned]
        elif self._copies:
            arrays = [*map(np.ndarray.copy, buffers.returned)]
        else:
            count = len(buffers.observations)
            arrays = [*map(np.ndarray.copy, buffers.returned[:-count]), *buffers.observations]
        rewards, terminated, truncated, *leaves = arrays
        info = self._merged_info(batch, ids) if batch else {}
        if self.possible_agents is not None:
            info["agent_mask"], info["episode_over"], *leaves = leaves
        if buffers.private:
            leaves = [tuple(rows) if rows.dtype.hasobject else rows for rows in leaves]
        return buffers.assemble(iter(leaves)), rewards, terminated, truncated, info

    def _merged_info(self, batch: list[Results], ids: EnvIds | None) -> Info:
        columns = [column for results in batch for column in results.columns]
        if not columns:
            return {}
        if not self._casts_infos:
            columns = [*map(infos.as_objects, columns)]
        if ids is None:
            return infos.merge(columns, self.num_envs)
        row_of = {env_id: row for row, env_id in enumerate(ids.tolist())}
        columns.sort(key=lambda column: row_of[column[2][0]])  # the first row decides the dtype
        return infos.merge(columns, len(ids), row_of)

    def _ended(self, result: Step) -> NDArray[np.bool_]:
        if self.possible_agents is None:
            return super()._ended(result)
        over: NDArray[np.bool_] = result[4]["episode_over"]
        return over

    def _save(self, ids: EnvIds) -> states.SavedEnvs:
        envs, ended = zip(*self._ask_each("save", ids), strict=True)
        return states.SavedEnvs(self._state_identity, snapshots.VERSION, list(envs), list(ended))

    def _restore(self, ids: EnvIds, saved: states.SavedEnvs) -> None:
        if saved.version > snapshots.VERSION:
            raise ValueError(f"the state has version {saved.version}: upgrade envscale to load it")
        self._crew.ask("load", self._requests(ids, [saved.envs]))
        self._as_results(self._crew.ask("commit", self._requests(ids, [saved.ended])))

    def _render(self) -> tuple[Any, ...]:
        return self._ask_each("render", None)

    def _placement(self) -> list[WorkerPlacement]:
        self._crew.check_alive()
        pids = [worker.process.pid for worker in self._crew.workers]
        return [WorkerPlacement(p, tuple(sorted(os.sched_getaffinity(p))), None) for p in pids]

    def _shut_down(self) -> None:
        self._stop()
        del self._buffers  # unmaps the memory, unless the user holds a view of it
