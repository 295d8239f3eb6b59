"""The pool whose envs are Python objects in worker processes.

Each call checks its arguments, then takes effect in one indivisible change (see `atomic`).
"""

import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from envscale._native import lib
from envscale.errors import warn_user
from envscale.pool import states
from envscale.pool.arguments import ArraySpace, Seeds, env_id_array, seed_list, split_reset_options
from envscale.pool.base import EnvIds, Info, Pool, Step, WorkerPlacement, guarded
from envscale.pool.infos import stack
from envscale.pool.process import actions as action_batches
from envscale.pool.process import infos, snapshots
from envscale.pool.process.atomic import Change, at_once
from envscale.pool.process.building import Report
from envscale.pool.process.children import Masks
from envscale.pool.process.description import require_same_spaces
from envscale.pool.process.layout import Buffers
from envscale.pool.process.pickling import dump_for_worker
from envscale.pool.process.recipe import Recipe
from envscale.pool.process.results import Results, count_envs, oldest, raise_failures
from envscale.pool.process.stages import EVERY_ENV, Stage, Stages
from envscale.pool.process.workers import Requests, Workers
from envscale.pool.settings import Settings
from envscale.pool.status import check


class ProcessPool(Pool, VectorEnv[Any, Any, NDArray[Any]]):  # skrl looks at direct bases only
    engine = "process"

    def __init__(self, recipe: Recipe, settings: Settings, *, cap_threads: bool = True) -> None:
        self.closed = True  # until there is something to close
        count, num_envs = settings.num_threads, settings.num_envs
        edges = [place * num_envs // count for place in range(count + 1)]
        self._edges = np.array(edges)
        self._workers = workers = Workers([range(*pair) for pair in pairwise(edges)])
        self._finalizer = weakref.finalize(self, workers.stop)
        try:
            memory_fd = workers.start(_masks(settings), recipe.context.inherited_fds, cap_threads)
            env = self._build_envs(recipe, settings).description
            self._buffers = Buffers(memory_fd, env.observation_space, num_envs, env.num_agents)
            self._stages = Stages(self._buffers.stages)
            self.possible_agents = env.agents
            self._state_identity, *self._older_identities = env.identities
            self._copies = settings.copy
            self._check_actions = action_batches.Checker(env.action_space)
            self._has_plain_actions = isinstance(env.action_space, ArraySpace)
            super().__init__(
                settings, env.observation_space, env.action_space, env.metadata, env.render_mode
            )
        except BaseException:
            workers.stop()
            raise

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    @guarded
    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        mask, requests, changes = self._prepare_reset(seed, options)
        self._stages.refuse("reset with a mask", ~mask, Stage.PENDING, Stage.NEW)
        if self._buffers.private:  # only the workers have the other envs' observations
            requests = {**self._workers.to_all([], [], b""), **requests}
        batch = _as_results(self._workers.ask("reset", requests, *changes))
        raise_failures(batch, None)
        observations, *_, info = self._gather(batch, None)
        return observations, info

    @guarded
    def step(self, actions: Any) -> Step:
        workers = self._workers
        if not (workers.is_settled and self._stages.are_all_ready()):
            self._refuse("step", EVERY_ENV, Stage.PENDING, Stage.NEW, Stage.ENDED)
        leaves = self._check_actions(actions, self.num_envs, None)
        if self._has_plain_actions and leaves[0].dtype.isnative:
            answers = workers.step_plainly(leaves[0])
        else:
            packed = (action_batches.pack(leaves, slice(s.start, s.stop)) for s in workers.shares)
            answers = workers.ask("step", dict(enumerate(zip(packed, strict=True))))
        if not answers:
            return self._gather([], None)
        batch = _as_results(answers)
        result = self._gather(batch, None)
        raise_failures(batch, result)
        return result

    @guarded
    def rollout(self, actions: Any) -> Step:
        if self.autoreset_mode is AutoresetMode.DISABLED:
            raise ValueError("rollout needs autoreset: an episode may end before its last step")
        self._refuse("rollout", EVERY_ENV, Stage.PENDING, Stage.NEW)
        leaves = self._check_actions.steps(actions, self.num_envs)
        requests = {}
        for worker, ids in enumerate(self._workers.shares):
            own = [np.concatenate(leaf[:, ids.start : ids.stop]) for leaf in leaves]
            requests[worker] = action_batches.pack(own, EVERY_ENV), len(leaves[0])
        records, reports = zip(*self._workers.ask("rollout", requests), strict=True)
        arrays = [np.concatenate(parts, axis=1) for parts in zip(*records, strict=True)]
        batches = [list(batch) for batch in zip(*reports, strict=True)]
        info = stack([self._merged_info(batch, None) for batch in batches])
        result = self._assemble(arrays, info)
        raise_failures([results for batch in batches for results in batch], result)
        return result

    @guarded
    def async_reset(self, seed: Seeds = None, options: dict[str, Any] | None = None) -> None:
        mask, requests, changes = self._prepare_reset(seed, options)
        self._workers.tell(
            "async_reset", requests, *changes, self._stages.marking(mask, pending=True)
        )

    @guarded
    def send(self, actions: Any, env_id: Any = None) -> None:
        ids = env_id_array(env_id, self.num_envs)
        self._refuse("send", ids, Stage.PENDING, Stage.NEW, Stage.ENDED)
        leaves = self._check_actions(actions, len(ids), ids)
        requests = {
            worker: (own, action_batches.pack(leaves, rows))
            for worker, own, rows in self._shares(ids)
        }
        self._workers.tell("async_step", requests, self._stages.marking(ids, pending=True))

    @guarded
    def recv(self, *, partial: bool = False) -> Step:
        workers = self._workers
        workers.settle()
        pending = self._stages.count_pending()
        check(lib.es_check_pending(pending, self.batch_size, bool(partial)))
        count = min(pending, self.batch_size)
        while count_envs(workers.finished) < count:
            workers.collect()
        batch, rest = oldest(workers.finished, count)
        ids = np.array([env_id for results in batch for env_id in results.ids], dtype=np.int32)
        if self.batch_size == self.num_envs:
            ids.sort()
        result = self._gather(batch, ids)
        result[4]["env_id"] = ids
        at_once((setattr, workers, "finished", rest), self._stages.marking(ids, pending=False))
        raise_failures(batch, result)
        return result

    @guarded
    def get_state(self, env_ids: Any = None) -> bytes:
        ids = env_id_array(env_ids, self.num_envs)
        self._refuse("get_state", ids, Stage.PENDING, Stage.NEW)
        envs, ended = zip(*self._ask_each("save", ids), strict=True)
        saved = states.SavedEnvs(self._state_identity, snapshots.VERSION, list(envs), list(ended))
        return states.pack(states.signed(saved))

    @guarded
    def set_state(self, state: bytes, env_ids: Any = None, *, allow_pickle: bool = False) -> None:
        ids = env_id_array(env_ids, self.num_envs)
        saved = self._unpack_for(state, len(ids))
        if not (allow_pickle or states.is_signed_here(saved)):
            raise ValueError(
                "this state holds pickled Python envs, and this process did not make it. Loading "
                "it runs code: if you trust its source, pass allow_pickle=True"
            )
        self._refuse("set_state", ids, Stage.PENDING)
        if saved.version > snapshots.VERSION:
            raise ValueError(f"the state has version {saved.version}: upgrade envscale to load it")
        copies = len(ids) // len(saved.envs)  # a pickle holds the same bytes only once
        self._workers.ask("load", self._requests(ids, [list(saved.envs) * copies]))
        self._workers.ask("commit", self._requests(ids, [list(saved.ended) * copies]))

    @guarded
    def render(self, env_ids: Any = None) -> tuple[Any, ...]:
        ids = env_id_array(env_ids, self.num_envs)
        self._refuse("render", ids, Stage.PENDING, Stage.NEW)
        return self._ask_each("render", ids)

    @guarded
    def ask(
        self,
        ids: EnvIds,
        name: str,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] = {},
        may_call: bool = True,
    ) -> tuple[Any, ...]:
        if may_call and name in ("reset", "step", "close"):
            raise ValueError(f"call({name!r}) would bypass the pool: use its own {name}()")
        return self._ask_each("call", ids, dump_for_worker((name, args, kwargs, may_call)))

    @guarded
    def _set_attr(self, name: str, values: Sequence[Any], ids: EnvIds) -> None:
        self._was_changed_by_hand = True
        pickled = [dump_for_worker(value) for value in values]
        self._workers.ask("set_attr", self._requests(ids, [pickled], [name]))

    @guarded
    def wrapper_types(self, ids: EnvIds) -> tuple[list[type], ...]:
        return self._ask_each("wrapper_types", ids)

    @guarded
    def _snapshots(self, ids: list[int]) -> list[bytes]:
        """Each env as it is, also before its first reset, for `snapshots.build`."""
        return [env for env, _ in self._ask_each("save", np.array(ids, np.int32))] if ids else []

    @guarded
    def _inspect(self, function: Callable[[Any], Any]) -> Any:
        """What `function` returns for env 0, in its worker."""
        return self._ask_each("inspect", np.zeros(1, np.int32), dump_for_worker(function))[0]

    def _build_envs(self, recipe: Recipe, settings: Settings) -> Report:
        shares = self._workers.shares
        requests = {
            worker: (recipe.for_envs(ids), ids, settings.num_envs, settings.autoreset_mode)
            for worker, ids in enumerate(shares)
        }
        reports: list[Report] = self._workers.ask("build", requests)
        for ids, report in zip(shares, reports, strict=True):
            require_same_spaces(reports[0].description, report.description, 0, ids[0])
        for warning in reports[-1].warnings():  # no worker has more envs than the last
            warn_user(warning)
        return reports[0]

    def _refuse(self, call: str, envs: Any, *stages: Stage) -> None:
        self._workers.settle()
        self._stages.refuse(call, envs, *stages)

    def _prepare_reset(
        self, seed: Seeds, options: dict[str, Any] | None
    ) -> tuple[NDArray[np.bool_], Requests, list[Change]]:
        """Which envs, their requests, and the changes that drop pending results."""
        mask, env_options = split_reset_options(options, self.num_envs)
        seeds = seed_list(seed, self.num_envs, None)
        try:
            pickled_options = dump_for_worker(env_options)
        except Exception as error:
            raise TypeError(f"options cannot be sent to a worker process: {error}") from error
        ids = np.flatnonzero(mask).astype(np.int32)
        requests = self._requests(ids, [[seeds[env_id] for env_id in ids]], [pickled_options])
        if mask.all() and self._stages.count_pending():
            forgetting = self._stages.marking(EVERY_ENV, pending=False)
            return mask, requests, [*self._workers.dropping_results(), forgetting]
        self._refuse("reset with a mask", mask, Stage.PENDING)
        return mask, requests, []

    def _shares(self, ids: EnvIds) -> Iterator[tuple[int, list[int], NDArray[np.intp]]]:
        """Each worker with envs among `ids`: those envs, rising, and where they stand in `ids`."""
        order = ids.argsort()
        rising = ids[order]
        for worker, (start, end) in enumerate(pairwise(rising.searchsorted(self._edges).tolist())):
            if start < end:
                yield worker, rising[start:end].tolist(), order[start:end]

    def _requests(
        self, ids: EnvIds, per_env: Sequence[Sequence[Any]] = (), shared: Sequence[Any] = ()
    ) -> Requests:
        """Per worker: its envs, its part of each list in `per_env`, then `shared`."""
        return {
            worker: (own, *([values[row] for row in rows] for values in per_env), *shared)
            for worker, own, rows in self._shares(ids)
        }

    def _ask_each(self, name: str, ids: EnvIds, *shared: Any) -> tuple[Any, ...]:
        requests = self._requests(ids, shared=shared)
        answer_of: dict[int, Any] = {}
        for asked, answers in zip(
            requests.values(), self._workers.ask(name, requests), strict=True
        ):
            answer_of.update(zip(asked[0], answers, strict=True))
        return tuple(map(answer_of.get, ids.tolist()))

    def _gather(self, batch: list[Results], ids: EnvIds | None) -> Step:
        """The rows of `ids` (None: all) out of shared memory, with what `batch` adds."""
        buffers = self._buffers
        for results in batch:
            if results.warning:
                warn_user(results.warning)
            for rows, values in zip(buffers.private, results.private, strict=False):
                for env_id, value in zip(results.ids, values, strict=True):
                    rows[env_id] = value
        arrays: list[Any]
        if ids is not None:
            arrays = [rows[ids] for rows in buffers.returned]
        elif self._copies:
            arrays = [*map(np.ndarray.copy, buffers.returned)]
        else:
            count = len(buffers.observations)
            arrays = [*map(np.ndarray.copy, buffers.returned[:-count]), *buffers.observations]
        return self._assemble(arrays, self._merged_info(batch, ids) if batch else {})

    def _assemble(self, arrays: list[Any], info: Info) -> Step:
        rewards, terminated, truncated, *leaves = arrays
        if self.possible_agents is not None:
            info["agent_mask"], info["episode_over"], *leaves = leaves
        if self._buffers.private:
            leaves = [_as_tuples(rows) if rows.dtype.hasobject else rows for rows in leaves]
        return self._buffers.assemble(iter(leaves)), rewards, terminated, truncated, info

    def _merged_info(self, batch: list[Results], ids: EnvIds | None) -> Info:
        columns = [column for results in batch for column in results.columns]
        if not columns:
            return {}
        if self.plain_infos:
            columns = [*map(infos.as_objects, columns)]
        if ids is None:
            return infos.merge(columns, self.num_envs)
        row_of = {env_id: row for row, env_id in enumerate(ids.tolist())}
        columns.sort(key=lambda column: row_of[column[2][0]])  # the first row decides the dtype
        return infos.merge(columns, len(ids), row_of)

    def _placement(self) -> list[WorkerPlacement]:
        self._workers.settle()
        pids = self._workers.children.pids
        return [WorkerPlacement(p, tuple(sorted(os.sched_getaffinity(p))), None) for p in pids]

    def _shut_down(self) -> None:
        self._workers.stop()
        self._finalizer.detach()
        for name in ("_buffers", "_stages"):  # this unmaps them, unless the user holds a view
            vars(self).pop(name, None)


def _masks(settings: Settings) -> Masks:
    """Each worker's CPUs. None leaves them the caller's."""
    if settings.cpus is not None:
        return [[cpu] for cpu in settings.cpus]
    return [settings.allowed_cpus] * settings.num_threads if settings.allowed_cpus else None


def _as_results(answers: list[Any]) -> list[Results]:
    return [Results(*answer) for answer in answers if answer]


def _as_tuples(rows: NDArray[Any]) -> tuple[Any, ...]:
    return tuple(rows if rows.ndim == 1 else map(tuple, rows))
