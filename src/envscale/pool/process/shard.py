"""The envs of one worker. Each public method answers the request of the same name."""

import contextlib
import copy
import reprlib
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from envscale.pool.process import snapshots
from envscale.pool.process.actions import PackedLeaf, Unpacker
from envscale.pool.process.building import Report, build_envs
from envscale.pool.process.description import layers
from envscale.pool.process.generators import GlobalGenerators
from envscale.pool.process.infos import Collector
from envscale.pool.process.layout import Buffers, observation_writer
from envscale.pool.process.module_state import SharedVariables
from envscale.pool.process.pickling import load_in_worker
from envscale.pool.process.recipe import Recipe
from envscale.pool.process.results import Results
from envscale.pool.process.stages import Stage

# Finished envs wait at most this long for the others that were sent with them. Each reply costs
# both processes some tens of microseconds.
_REPLY_AFTER_SECONDS = 0.004
_SURVEY_SPACING = 8


class Shard:
    def __init__(self, memory_fd: int) -> None:
        self._memory_fd = memory_fd
        self._envs: dict[int, Any] = {}
        self._ended: set[int] = set()  # their next step is a reset
        self._infos = Collector()
        self._failures: dict[int, str] = {}
        self._warning = ""
        self._calls, self._next_survey = 0, 2
        self._has_had_reset = False
        self._loaded: dict[int, tuple[Any, list[Any]]] = {}
        self._generators = GlobalGenerators()

    def build(self, recipe: Recipe, ids: range, num_envs: int, mode: AutoresetMode) -> Report:
        report = build_envs(recipe, ids, self._generators, self._envs)
        description = report.description
        self._buffers = buffers = Buffers(
            self._memory_fd, description.observation_space, num_envs, description.num_agents
        )
        self._ids = list(ids)
        self._has_agents = description.agents is not None
        self._resets_at_once = mode is AutoresetMode.SAME_STEP
        self._stage_at_end = Stage.ENDED if mode is AutoresetMode.DISABLED else Stage.READY
        self._unpack = Unpacker(description.action_space)
        self._write = observation_writer(buffers.paths, buffers.observations)
        self._shared_variables = SharedVariables(report.survey.after_last or {})
        self._generators_as_built = self._generators.all_states()
        return report

    def reset(self, ids: Sequence[int], seeds: list[int | None], options: bytes) -> Results:
        for _ in self._resetting(ids, seeds, options):
            pass
        if not self._has_had_reset:
            self._has_had_reset = True
            self._warning = self._shared_variables.warning() or self._warning
        self._buffers.stages[list(self._failures)] = Stage.NEW  # there is no result to go on from
        return self._results(self._ids)

    def step(self, actions: Any, plain_dtype: str | None = None) -> Results | None:
        """Step every env. None where shared memory says it all."""
        ids = self._ids
        if plain_dtype is None:
            unpacked = self._unpack(actions, len(ids))
        else:
            unpacked = self._unpack.plain(actions, plain_dtype, len(ids))
        for _ in self._stepping(ids, unpacked):
            pass
        if self._infos.is_empty() and not (
            self._failures or self._warning or self._buffers.private
        ):
            return None
        return self._results(ids)

    def rollout(self, actions: list[PackedLeaf], steps: int) -> tuple[list[Any], list[Results]]:
        """This worker's part of each returned array, with a row per step, and each step's rest."""
        ids, count = self._ids, len(self._ids)
        latest = [rows[ids[0] : ids[0] + count] for rows in self._buffers.returned]
        records = [np.empty((steps, *rows.shape), rows.dtype) for rows in latest]
        unpacked, reports = self._unpack(actions, steps * count), []
        for step in range(steps):
            for _ in self._stepping(ids, unpacked[step * count : (step + 1) * count]):
                pass
            # Objects are copied, since the next step may change them.
            for record, rows in zip(records, latest, strict=True):
                record[step] = copy.deepcopy(rows) if rows.dtype.hasobject else rows
            reports.append(self._results(ids)._replace(private=[]))
            for _, kind, _, values in reports[-1].columns:
                if kind is object:
                    values[:] = copy.deepcopy(values)
        return records, reports

    def async_reset(
        self, ids: Sequence[int], seeds: list[int | None], options: bytes
    ) -> Iterator[Results]:
        return self._in_parts(ids, self._resetting(ids, seeds, options))

    def async_step(self, ids: Sequence[int], actions: list[PackedLeaf]) -> Iterator[Results]:
        return self._in_parts(ids, self._stepping(ids, self._unpack(actions, len(ids))))

    def ping(self) -> None:
        """Its answer shows that every earlier request is done."""

    def call(self, ids: Sequence[int], request: bytes) -> list[Any]:
        def ask(env_id: int) -> Any:
            name, args, kwargs, may_call = load_in_worker(request)  # each env may change its own
            found = self._envs[env_id].get_wrapper_attr(name)
            if not (may_call and callable(found)):
                return found
            with self._generators.watch(env_id):
                return found(*args, **kwargs)

        return self._for_each(ids, ask)

    def set_attr(self, ids: Sequence[int], values: list[bytes], name: str) -> None:
        value_of = dict(zip(ids, map(load_in_worker, values), strict=True))
        self._for_each(ids, lambda i: self._envs[i].set_wrapper_attr(name, value_of[i]))

    def inspect(self, ids: Sequence[int], function: bytes) -> list[Any]:
        look = load_in_worker(function)
        return self._for_each(ids, lambda env_id: look(self._envs[env_id]))

    def wrapper_types(self, ids: Sequence[int]) -> list[list[type]]:
        return [[type(layer) for layer in layers(self._envs[i])[:-1]] for i in ids]

    def render(self, ids: Sequence[int]) -> list[Any]:
        return self._for_each(ids, lambda env_id: self._envs[env_id].render())

    def save(self, ids: Sequence[int]) -> list[tuple[bytes, bool]]:
        if used := self._generators.used_since(self._generators_as_built):
            raise TypeError(
                f"the state cannot be saved: the env uses the global generator of `{used[0]}`, "
                "which is no part of it; draw from self.np_random instead"
            )

        def save_env(env_id: int) -> tuple[bytes, bool]:
            last_observation = [rows[env_id : env_id + 1] for rows in self._buffers.observations]
            saved = snapshots.save(self._envs[env_id], [rows.copy() for rows in last_observation])
            return saved, env_id in self._ended

        return self._for_each(ids, save_env)

    def load(self, ids: Sequence[int], states: list[bytes]) -> None:
        """The half of a restore that can fail. No env changes until `commit`."""
        state_of = dict(zip(ids, states, strict=True))
        loaded = self._for_each(ids, lambda i: snapshots.load(state_of[i], self._envs[i]))
        self._loaded = dict(zip(ids, loaded, strict=True))

    def commit(self, ids: Sequence[int], ended: list[bool]) -> None:
        for env_id, has_ended in zip(ids, ended, strict=True):
            _close(self._envs[env_id])
            self._envs[env_id], observation = self._loaded.pop(env_id)
            for rows, last in zip(self._buffers.observations, observation, strict=True):
                rows[env_id : env_id + 1] = last
            if self._has_agents:
                self._buffers.acting[env_id] = self._envs[env_id].acting()
            (self._ended.add if has_ended else self._ended.discard)(env_id)
            self._buffers.stages[env_id] = self._stage_at_end if has_ended else Stage.READY

    def close(self) -> None:
        while self._envs:
            _close(self._envs.popitem()[1])

    def _stepping(self, ids: Sequence[int], actions: Iterable[Any]) -> Iterator[None]:
        """Step an env, then yield. One frame for all of them: a call per env would be felt."""
        envs, ended, write, has_agents = self._envs, self._ended, self._write, self._has_agents
        rewards, terminations, truncations = self._buffers.cells
        has_own_generators = bool(self._generators.parked)
        self._calls += 1
        if self._calls == self._next_survey:
            self._next_survey *= _SURVEY_SPACING  # ever more rarely: it takes a millisecond or more
            self._warning = self._shared_variables.warning() or self._warning
        for env_id, action in zip(ids, actions, strict=False):
            if has_own_generators:
                self._generators.hand_to(env_id)
            if env_id in ended:
                self._reset_env(env_id)
                yield
                continue
            env = envs[env_id]
            try:
                observation, reward, terminated, truncated, info = env.step(action)
                try:
                    rewards[env_id] = reward
                    terminations[env_id], truncations[env_id] = terminated, truncated
                except (TypeError, ValueError):
                    self._store_outcome(env_id, reward, terminated, truncated)
                over = self._record_agents(env_id) if has_agents else terminated or truncated
                if over and self._resets_at_once:
                    # A copy, since an env may write its next observation into the same array.
                    self._begin_next_episode(env_id, copy.deepcopy(observation), info)
                else:
                    if over:
                        self._end_episode(env_id)
                    write(env_id, observation)
                    if info:
                        self._infos.add(env_id, info)
            except Exception as error:
                self._fail(env_id, error)
                if self._resets_at_once:
                    self._restart_failed(env_id)
            yield

    def _store_outcome(self, env_id: int, *values: Any) -> None:
        """The slow way, for numbers that come wrapped in arrays or tensors."""
        names = ("the reward", "terminated", "truncated")
        for name, cells, value in zip(names, self._buffers.cells, values, strict=True):
            numbers = [_number(name, each) for each in (value if self._has_agents else [value])]
            cells[env_id] = numbers if self._has_agents else numbers[0]

    def _end_episode(self, env_id: int) -> None:
        self._ended.add(env_id)
        self._buffers.stages[env_id] = self._stage_at_end

    def _record_agents(self, env_id: int) -> bool:
        """Note which agents act next, and return whether none does."""
        self._buffers.acting[env_id] = acting = self._envs[env_id].acting()
        self._buffers.over[env_id] = over = True not in acting
        return over

    def _begin_next_episode(self, env_id: int, observation: Any, info: dict[Any, Any]) -> None:
        self._infos.add(env_id, {"final_obs": observation, "final_info": info})
        self._begin_episode(env_id, {})

    def _resetting(
        self, ids: Sequence[int], seeds: list[int | None], options: bytes
    ) -> Iterator[None]:
        stages, generators = self._buffers.stages, self._generators
        own_options = [load_in_worker(options) for _ in ids]  # an env may change its own

        def reset_env(env_id: int, seed: int | None, options: Any) -> None:
            is_watched = seed is not None or stages[env_id] == Stage.NEW
            stages[env_id] = Stage.READY
            generators.hand_to(env_id)
            with generators.watch(env_id) if is_watched else contextlib.nullcontext():
                self._reset_env(env_id, seed=seed, options=options)
            if seed is not None and generators.drawn_from:
                self._warning = (
                    f"the env draws from {generators.drawn_from[0]} without seeding it, so a seed "
                    "does not make it repeat: draw from self.np_random instead"
                )

        return map(reset_env, ids, seeds, own_options)

    def _reset_env(self, env_id: int, **arguments: Any) -> None:
        self._buffers.outcomes[env_id] = self._buffers.no_outcome
        try:
            self._begin_episode(env_id, arguments)
        except Exception as error:
            self._fail(env_id, error)

    def _begin_episode(self, env_id: int, arguments: dict[str, Any]) -> None:
        env = self._envs[env_id]
        observation, info = env.reset(**arguments)
        self._ended.discard(env_id)
        if self._has_agents:
            self._buffers.acting[env_id] = env.acting()
        self._write(env_id, observation)
        if info:
            self._infos.add(env_id, info)

    def _fail(self, env_id: int, error: Exception) -> None:
        """End the env's episode as truncated, on its last good observation."""
        self._failures.setdefault(env_id, explain(error))
        self._buffers.outcomes[env_id] = (0.0, False, True, False, True)
        self._end_episode(env_id)

    def _restart_failed(self, env_id: int) -> None:
        try:
            self._begin_next_episode(env_id, self._buffers.observation_of(env_id), {})
        except Exception as error:
            self._fail(env_id, error)

    def _in_parts(self, ids: Sequence[int], work: Iterable[None]) -> Iterator[Results]:
        """Results as `work` yields them, an env at a time."""
        start, due = 0, time.monotonic() + _REPLY_AFTER_SECONDS
        for done, _ in enumerate(work, 1):
            if done == len(ids) or time.monotonic() > due:
                yield self._results(ids[start:done])
                start, due = done, time.monotonic() + _REPLY_AFTER_SECONDS

    def _results(self, ids: Sequence[int]) -> Results:
        failures, self._failures = self._failures, {}
        warning, self._warning = self._warning, ""
        private = [[rows[env_id] for env_id in ids] for rows in self._buffers.private]
        return Results(ids, self._infos.take(), private, failures, warning)

    def _for_each(self, ids: Sequence[int], function: Callable[[int], Any]) -> list[Any]:
        answers = []
        for env_id in ids:
            self._generators.hand_to(env_id)
            try:
                answers.append(function(env_id))
            except Exception as error:
                error.add_note(f"Raised by env {env_id}.")
                raise
        return answers


def _close(env: Any) -> None:
    try:
        env.close()
    except Exception:
        traceback.print_exc()


def explain(error: BaseException) -> str:
    """The error's own line, then its traceback."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    return f"{type(error).__name__}: {error}\n\nIn the worker process:\n{trace}"


def _number(name: str, value: Any) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be one number, not {reprlib.repr(value)}")
    return float(array.item())
