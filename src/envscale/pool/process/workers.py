"""Talking to the workers of one pool.

A request reaches all of its workers or none, and they carry it out whatever then happens to the
caller. Answers that an interrupted call left behind are dropped by the next.
"""

import contextlib
import os
import pickle
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import EnvError
from envscale.pool.arguments import name_envs
from envscale.pool.process.atomic import Change, at_once
from envscale.pool.process.channel import NO_ROOM, RAISED, REQUEST, body_of, open_channel
from envscale.pool.process.children import Children, Masks, cause_of_death
from envscale.pool.process.results import Results

_SECONDS_BETWEEN_CHECKS = 0.1
_SECONDS_TO_FINISH_STEP = 1.0
_SECONDS_TO_CLOSE_ENVS = 10.0

Requests = Mapping[int, tuple[Any, ...]]  # the arguments for some of the workers, by their place


class Workers:
    def __init__(self, shares: Sequence[range]) -> None:
        self.shares = shares  # each worker's envs
        self.children = Children()
        self.finished: list[Results] = []  # of asynchronous requests, oldest first
        self.is_settled = True  # no worker owes an answer, and none has died
        self._channel: Any = None
        self._death: tuple[str, range] | None = None
        self._next_check = 0.0
        self._plain_steps: dict[np.dtype[Any], tuple[int, Any]] = {}

    def start(self, masks: Masks, inherited: Sequence[int], cap_threads: bool) -> int:
        """Returns the file in which the workers will put their results."""
        channel_fd, results_fd = self.children.open_files()
        self._channel = open_channel(channel_fd, len(self.shares))
        self.children.start(len(self.shares), masks, inherited, cap_threads)
        return results_fd

    def settle(self) -> None:
        """Wait until the last call that awaited answers has taken its full effect."""
        if self._death is not None:
            raise EnvError(*self._death)
        while not self.is_settled and lib.es_channel_await_answers(self._channel) < 0:
            self._check_alive()
        self.is_settled = True

    def tell(self, name: str, requests: Requests, *changes: Change) -> None:
        """Have workers run the `Shard` method `name`, whose results come through `collect`."""
        at_once(*changes, self._posting(name, requests, awaits_answers=False))

    def ask(self, name: str, requests: Requests, *changes: Change) -> list[Any]:
        """Have workers run the `Shard` method `name`, and return their answers in that order."""
        self.settle()
        posting = self._posting(name, requests, awaits_answers=True)
        self.is_settled = False
        at_once(*changes, posting)
        self.settle()
        return [self._answer_of(worker) for worker in requests]

    def step_plainly(self, actions: NDArray[Any]) -> list[Any]:
        """Step every env with one array of numbers, and return the answers if any has a body.

        Every worker waits while this runs, so it does the least that it can.
        """
        channel = self._channel
        kind, sizes = self._plain_steps.get(actions.dtype) or self._plan_plain_step(actions)
        self.is_settled = False
        if not lib.es_channel_post(channel, kind, actions.tobytes(), sizes, True):
            raise MemoryError(NO_ROOM)
        while (with_body := lib.es_channel_await_answers(channel)) < 0:
            self._check_alive()
        self.is_settled = True
        return [*map(self._answer_of, range(len(self.shares)))] if with_body else []

    def collect(self) -> None:
        """Wait briefly for more results of asynchronous requests, and add them to `finished`."""
        worker = lib.es_channel_await_results(self._channel)
        self._check_alive()
        if worker >= 0:
            body = body_of(lib.es_channel_peek(self._channel, worker, lib.ES_RESULTS))
            at_once(
                (self.finished.append, Results(*pickle.loads(body))),
                (lib.es_channel_take, self._channel, worker, lib.ES_RESULTS),
            )

    def dropping_results(self) -> list[Change]:
        """Wait for all asynchronous requests, and return the changes that forget their results."""
        self.ask("ping", self.to_all())
        return [(lib.es_channel_drop_results, self._channel), (self.finished.clear,)]

    def to_all(self, *arguments: Any) -> Requests:
        return dict.fromkeys(range(len(self.shares)), arguments)

    def stop(self) -> None:
        """Let the workers close their envs, within limits, then kill whatever is left."""
        if os.getpid() != self.children.owner_pid:
            return
        try:
            if self._channel is not None and len(self.children.pids) == len(self.shares):
                self._close_envs()
        finally:
            self._channel = None
            self.children.end()

    def _posting(self, name: str, requests: Requests, awaits_answers: bool) -> Change:
        sizes, bodies = [-1] * len(self.shares), []
        for worker in sorted(requests):
            bodies.append(pickle.dumps((name, requests[worker]), pickle.HIGHEST_PROTOCOL))
            sizes[worker] = len(bodies[-1])
        if not lib.es_channel_reserve(self._channel, sizes):
            raise MemoryError(NO_ROOM)
        return lib.es_channel_post, self._channel, REQUEST, b"".join(bodies), sizes, awaits_answers

    def _plan_plain_step(self, actions: NDArray[Any]) -> tuple[int, Any]:
        sizes = ffi.new("int64_t[]", [len(ids) * actions[:1].nbytes for ids in self.shares])
        return self._plain_steps.setdefault(actions.dtype, (ord(actions.dtype.char), sizes))

    def _answer_of(self, worker: int) -> Any:
        message = lib.es_channel_peek(self._channel, worker, lib.ES_ANSWERS)
        body = body_of(message)
        if message.kind == RAISED:
            raise _remote_error(self.shares[worker], *pickle.loads(body))
        return pickle.loads(body) if body else None

    def _check_alive(self) -> None:
        if (now := time.monotonic()) < self._next_check:
            return
        self._next_check = now + _SECONDS_BETWEEN_CHECKS
        for ids, pid in zip(self.shares, self.children.pids, strict=True):
            if cause := cause_of_death(pid):
                self.is_settled = False
                self._death = (
                    f"the worker process of {name_envs(list(ids))} {cause}; "
                    "close this pool and make a new one",
                    ids,
                )
                raise EnvError(*self._death)

    def _close_envs(self) -> None:
        with contextlib.suppress(MemoryError):
            self.tell("close", self.to_all())
        start, pids = time.monotonic(), self.children.pids
        while running := [w for w, pid in enumerate(pids) if cause_of_death(pid) is None]:
            are_stuck = all(lib.es_channel_has_unread_requests(self._channel, w) for w in running)
            limit = _SECONDS_TO_FINISH_STEP if are_stuck else _SECONDS_TO_CLOSE_ENVS
            if time.monotonic() - start > limit:
                return
            time.sleep(0.002)


def _remote_error(ids: range, pickled: bytes, summary: str, trace: str) -> Exception:
    error: Exception
    try:
        error = pickle.loads(pickled)
    except Exception:
        error = EnvError(summary, ids)
    error.add_note(f"In the worker process of {name_envs(list(ids))}:\n{trace}")
    return error
