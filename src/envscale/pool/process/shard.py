"""The envs of one worker. Each public method answers the request of the same name."""

import copy
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from gymnasium.vector import AutoresetMode

from envscale.pool.process import snapshots
from envscale.pool.process.actions import PackedLeaf, Unpacker
from envscale.pool.process.description import Description, describe, layers, steppable
from envscale.pool.process.infos import Collector
from envscale.pool.process.layout import Buffers, observation_writer
from envscale.pool.process.pickling import load_in_worker
from envscale.pool.process.recipe import Recipe, load_factory
from envscale.pool.process.results import Results

# Finished envs wait at most this long for the others that were sent with them. Each reply costs
# both processes some tens of microseconds.
_REPLY_AFTER_SECONDS = 0.004


class Shard:
    def __init__(self, memory_fd: int) -> None:
        self._memory_fd = memory_fd
        self._envs: dict[int, Any] = {}
        self._ended: set[int] = set()  # their next step is a reset
        self._infos = Collector()
        self._failures: dict[int, str] = {}
        self._loaded: dict[int, snapshots.Loaded] = {}

    def build(self, recipe: Recipe, ids: range, num_envs: int, mode: AutoresetMode) -> Description:
        factory = load_factory(recipe)
        self._envs[ids[0]] = steppable(factory())
        description = describe(self._envs[ids[0]], getattr(factory, "keywords", {}))
        self._buffers = buffers = Buffers(
            self._memory_fd, description.observation_space, num_envs, description.num_agents
        )
        for env_id in ids[1:]:
            self._envs[env_id] = steppable(factory())
            description.check_same(self._envs[env_id], env_id)
        self._ids = list(ids)
        self._has_agents = description.agents is not None
        self._resets_at_once = mode is AutoresetMode.SAME_STEP
        self._unpack = Unpacker(description.action_space)
        self._write = observation_writer(buffers.paths, buffers.observations)
        self._global_generators = snapshots.global_generators()
        return description

    def reset(self, ids: Sequence[int], seeds: list[int | None], options: bytes) -> Results:
        for _ in map(self._resetter(options), ids, seeds):
            pass
        return self._results(ids)

    def step(self, actions: list[PackedLeaf] | bytes) -> Results | None:
        """Step every env. None where shared memory says it all."""
        ids = self._ids
        if isinstance(actions, bytes):
            unpacked = self._unpack.plain(actions, len(ids))
        else:
            unpacked = self._unpack(actions, len(ids))
        for _ in self._stepping(ids, unpacked):
            pass
        if self._infos.is_empty() and not self._failures and not self._buffers.private:
            return None
        return self._results(ids)

    def async_reset(
        self, ids: Sequence[int], seeds: list[int | None], options: bytes
    ) -> Iterator[tuple[Results, bool]]:
        return self._in_parts(ids, map(self._resetter(options), ids, seeds))

    def async_step(
        self, ids: Sequence[int], actions: list[PackedLeaf]
    ) -> Iterator[tuple[Results, bool]]:
        return self._in_parts(ids, self._stepping(ids, self._unpack(actions, len(ids))))

    def ping(self) -> None:
        """Its answer shows that every earlier request is done."""

    def call(self, ids: Sequence[int], request: bytes) -> list[Any]:
        name, args, kwargs, may_call = load_in_worker(request)

        def ask(env_id: int) -> Any:
            found = self._envs[env_id].get_wrapper_attr(name)
            return found(*args, **kwargs) if may_call and callable(found) else found

        return _for_each(ids, ask)

    def set_attr(self, ids: Sequence[int], values: list[bytes], name: str) -> None:
        value_of = dict(zip(ids, map(load_in_worker, values), strict=True))
        _for_each(ids, lambda env_id: self._envs[env_id].set_wrapper_attr(name, value_of[env_id]))

    def wrapper_types(self, ids: Sequence[int]) -> list[list[type]]:
        return [[type(layer) for layer in layers(self._envs[i])] for i in ids]

    def render(self, ids: Sequence[int]) -> list[Any]:
        return _for_each(ids, lambda env_id: self._envs[env_id].render())

    def save(self, ids: Sequence[int]) -> list[tuple[bytes, bool]]:
        snapshots.refuse_if_drawn_from(self._global_generators)

        def save_env(env_id: int) -> tuple[bytes, bool]:
            last_observation = [rows[env_id : env_id + 1] for rows in self._buffers.observations]
            saved = snapshots.save(self._envs[env_id], [rows.copy() for rows in last_observation])
            return saved, env_id in self._ended

        return _for_each(ids, save_env)

    def load(self, ids: Sequence[int], states: list[bytes]) -> None:
        """The half of a restore that can fail. No env changes until `commit`."""
        state_of = dict(zip(ids, states, strict=True))
        loaded = _for_each(ids, lambda env_id: snapshots.load(state_of[env_id], self._envs[env_id]))
        self._loaded = dict(zip(ids, loaded, strict=True))

    def commit(self, ids: Sequence[int], ended: list[bool]) -> Results:
        for env_id, has_ended in zip(ids, ended, strict=True):
            loaded = self._loaded.pop(env_id)
            self._envs[env_id] = loaded.env
            for rows, last in zip(self._buffers.observations, loaded.observation, strict=True):
                rows[env_id : env_id + 1] = last
            if self._has_agents:
                self._buffers.acting[env_id] = self._envs[env_id].acting()
            (self._ended.add if has_ended else self._ended.discard)(env_id)
        return self._results(ids)

    def close(self) -> None:
        while self._envs:
            try:
                self._envs.popitem()[1].close()
            except Exception:
                traceback.print_exc()

    def _stepping(self, ids: Sequence[int], actions: Iterable[Any]) -> Iterator[None]:
        """Step an env, then yield. One frame for all of them: a call per env would be felt."""
        envs, ended, write, has_agents = self._envs, self._ended, self._write, self._has_agents
        rewards, terminations, truncations = self._buffers.cells
        for env_id, action in zip(ids, actions, strict=False):
            if env_id in ended:
                self._reset_env(env_id)
                yield
                continue
            env = envs[env_id]
            try:
                observation, rewards[env_id], terminated, truncated, info = env.step(action)
                terminations[env_id], truncations[env_id] = terminated, truncated
                over = self._record_agents(env_id) if has_agents else terminated or truncated
                if over and self._resets_at_once:
                    # A copy, since an env may write its next observation into the same array.
                    self._begin_next_episode(env_id, copy.deepcopy(observation), info)
                else:
                    if over:
                        ended.add(env_id)
                    write(env_id, observation)
                    if info:
                        self._infos.add(env_id, info)
            except Exception as error:
                self._fail(env_id, error)
                if self._resets_at_once:
                    self._restart_failed(env_id)
            yield

    def _record_agents(self, env_id: int) -> bool:
        """Note which agents act next, and return whether none does."""
        self._buffers.acting[env_id] = acting = self._envs[env_id].acting()
        self._buffers.over[env_id] = over = True not in acting
        return over

    def _begin_next_episode(self, env_id: int, observation: Any, info: dict[Any, Any]) -> None:
        self._infos.add(env_id, {"final_obs": observation, "final_info": info})
        self._begin_episode(env_id, {})

    def _resetter(self, options: bytes) -> Callable[[int, int | None], None]:
        loaded = load_in_worker(options)
        return lambda env_id, seed: self._reset_env(env_id, seed=seed, options=loaded)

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
        self._ended.add(env_id)

    def _restart_failed(self, env_id: int) -> None:
        try:
            self._begin_next_episode(env_id, self._buffers.observation_of(env_id), {})
        except Exception as error:
            self._fail(env_id, error)

    def _in_parts(self, ids: Sequence[int], work: Iterable[None]) -> Iterator[tuple[Results, bool]]:
        """Results as `work` yields them, an env at a time, and whether they are the last."""
        start, due = 0, time.monotonic() + _REPLY_AFTER_SECONDS
        for done, _ in enumerate(work, 1):
            if done == len(ids) or time.monotonic() > due:
                yield self._results(ids[start:done]), done == len(ids)
                start, due = done, time.monotonic() + _REPLY_AFTER_SECONDS

    def _results(self, ids: Sequence[int]) -> Results:
        failures, self._failures = self._failures, {}
        private = [[rows[env_id] for env_id in ids] for rows in self._buffers.private]
        return Results(ids, self._infos.take(), private, failures)


def explain(error: BaseException) -> str:
    """The error's own line, then its traceback."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    return f"{type(error).__name__}: {error}\n\nIn the worker process:\n{trace}"


def _for_each(ids: Sequence[int], function: Callable[[int], Any]) -> list[Any]:
    answers = []
    for env_id in ids:
        try:
            answers.append(function(env_id))
        except Exception as error:
            error.add_note(f"Raised by env {env_id}.")
            raise
    return answers
