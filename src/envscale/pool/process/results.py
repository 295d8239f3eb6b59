"""What a worker says about the envs that it has stepped. Their arrays are in shared memory."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from envscale.errors import EnvError
from envscale.pool.arguments import name_envs
from envscale.pool.process.infos import Column


class Results(NamedTuple):
    ids: Sequence[int]  # rising
    columns: list[Column]
    private: list[Any]  # per leaf of the observation that is not an array, a value for each id
    failures: dict[int, str]  # tracebacks
    warning: str = ""

    def split(self, count: int) -> tuple["Results", "Results"]:
        edge = self.ids[count]
        head = Results(self.ids[:count], [], [rows[:count] for rows in self.private], {})
        head = head._replace(warning=self.warning)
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


def count_envs(queue: list[Results]) -> int:
    return sum([len(results.ids) for results in queue])


def oldest(queue: list[Results], count: int) -> tuple[list[Results], list[Results]]:
    """The results of exactly `count` envs, and the rest. The queue stays as it is."""
    for place, results in enumerate(queue):
        if len(results.ids) > count:
            head, tail = results.split(count)
            return [*queue[:place], head], [tail, *queue[place + 1 :]]
        if not (count := count - len(results.ids)):
            break
    return queue[: place + 1], queue[place + 1 :]


def raise_failures(batch: list[Results], result: Any) -> None:
    failures = {i: text for results in reversed(batch) for i, text in results.failures.items()}
    if failures:
        ids = sorted(failures)
        raise EnvError(f"{name_envs(ids)} failed: {failures[ids[0]]}", ids, result)
