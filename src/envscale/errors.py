"""The error for a user's mistake, and the wording that such errors share."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """Bad usage or input. The command line prints its message alone and exits with 2."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """One line that refuses `name` and offers the nearest of `known`."""
    by_folded_case = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(name[:200].casefold(), by_folded_case, n=1, cutoff=0)
    advice = f"; did you mean {by_folded_case[nearest[0]]!r}?" if nearest else ""
    return f"unknown {kind} {name[:200]!r}{advice}"
