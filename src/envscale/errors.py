"""The errors that users see, and the wording that they share."""

import difflib
from collections.abc import Iterable
from typing import Any


class UsageError(ValueError):
    """Bad usage or input. The command line prints its message alone and exits with 2."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """One line that refuses `name` and offers the nearest of `known`."""
    by_folded_case = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(name[:200].casefold(), by_folded_case, n=1, cutoff=0)
    advice = f"; did you mean {by_folded_case[nearest[0]]!r}?" if nearest else ""
    return f"unknown {kind} {name[:200]!r}{advice}"


class EnvError(RuntimeError):
    """Some envs failed in a call.

    `env_ids` names them. `result` is what the call would have returned, with the failed envs
    truncated, or None where the failure left no result.
    """

    def __init__(self, message: str, env_ids: Iterable[int] = (), result: Any = None) -> None:
        super().__init__(message)
        self.env_ids = tuple(int(env_id) for env_id in env_ids)
        self.result = result
