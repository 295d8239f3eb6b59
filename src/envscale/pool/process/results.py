"""What a worker says about the envs that it has stepped. Their arrays are in shared memory."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from envscale.errors import EnvError
from envscale.pool.ledger import name_envs
from envscale.pool.process.infos import Column


class Results(NamedTuple):
    ids: Sequence[int]  # rising
    columns: list[Column]
    private: list[Any]  # per leaf of the observation that is not an array, a value for each id
    failures: dict[int, str]  # tracebacks

    def split(self, count: int) -> tuple["Results", "Results"]:
        edge = self.ids[count]
        head = Results(self.ids[:count], [], [rows[:count] for rows in self.private], {})
        tail = Results(self.ids[count:], [], [rows[count:] for rows in self.private], {})
        for path, kind, ids, values in self.columns:
            cut = bisect_left(ids, edge)
            if cut > 0:
                head.columns.append((path, kind, ids[:cut], values[:cut]))
            if cut < len(ids):
                tail.columns.append((path, kind, ids[cut:], values[cut:]))
        for env_id, failure in self.failures.items():
            (head if env_id < edge else tail).failures[env_id] = failure
        return head, tail


def count_envs(queue: deque[Results]) -> int:
    return sum([len(results.ids) for results in queue])


def take(queue: deque[Results], count: int) -> list[Results]:
    """Remove the oldest results, of exactly `count` envs."""
    taken = []
    while count:
        if len(queue[0].ids) > count:
            head, queue[0] = queue[0].split(count)
        else:
            head = queue.popleft()
        taken.append(head)
        count -= len(head.ids)
    return taken


def raise_failures(batch: list[Results], result: Any) -> None:
    failures = {env_id: text for results in batch for env_id, text in results.failures.items()}
    if failures:
        ids = sorted(failures)
        raise EnvError(f"{name_envs(ids)} failed: {failures[ids[0]]}", ids, result)
