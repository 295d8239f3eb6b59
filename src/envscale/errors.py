"""The errors that users see, and the wording that they share."""

import difflib
import re
import sys
import warnings
from collections.abc import Iterable
from typing import Any


class UsageError(ValueError):
    """Bad usage or input. The command line prints its message alone and exits with 2."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """One line that refuses `name` and offers one of `known` that is near it, or a few choices."""
    name, choices = name[:200], {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(name.casefold(), choices, n=5, cutoff=0.5)
    longer = sorted(choice for choice in choices if name and choice.startswith(name.casefold()))
    if near := [choice for choice in nearest if _is_near(name.casefold(), choice)] or longer:
        return f"unknown {kind} {name!r}; did you mean {choices[near[0]]!r}?"
    advice = f"; choose from {', '.join(choices.values())}" if 0 < len(choices) <= 20 else ""
    return f"unknown {kind} {name!r}{advice}"


def _is_near(name: str, choice: str) -> bool:
    """By the parts that differ: a shared `slurm.` or `-v5` makes no two names alike."""
    mine, other = (re.split("[./-]", text) for text in (name, choice))
    rest = ["".join(p for p in a if p not in b) for a, b in ((mine, other), (other, mine))]
    if not all(rest) or all(re.fullmatch("v[0-9]+", text) for text in rest):
        return True
    return difflib.SequenceMatcher(None, rest[0], rest[1]).ratio() >= 0.7


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Blame the user's line, however deep in envscale this is."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("envscale."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


class EnvError(RuntimeError):
    """Some envs failed in a call.

    `env_ids` names them. `result` is what the call would have returned, with the failed envs
    truncated, or None where the failure left no result.
    """

    def __init__(self, message: str, env_ids: Iterable[int] = (), result: Any = None) -> None:
        super().__init__(message)
        self.env_ids = tuple(int(env_id) for env_id in env_ids)
        self.result = result


class UnsupportedError(ValueError):
    """A valid request that one engine cannot meet. `engine="auto"` then runs the Python env.

    `reason` says what is in the way, and `engines` names those that can do it, the best first.
    Only the call that the user made knows how to ask for another engine, so it adds the `advice`.
    """

    def __init__(self, reason: str, *, engines: Iterable[str] = ("process",)) -> None:
        super().__init__(reason)
        self.reason = reason
        self.engines = tuple(engines)
        self.advice: str | None = None

    def advise(self, **advice_by_engine: str) -> None:
        """Take the advice for the first of `engines` that the caller offers."""
        offered = [advice_by_engine[name] for name in self.engines if name in advice_by_engine]
        self.advice = offered[0] if offered else None

    def __str__(self) -> str:
        return f"{self.reason}; {self.advice}" if self.advice else self.reason


class TaskError(ValueError):
    """A mistake in the hooks of an `envscale.Task`. The message begins with the line."""


class SlowPathWarning(UserWarning):
    """`engine="auto"` took the process engine for a task that could run in C."""
