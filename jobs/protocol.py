"""How the launcher and a rank talk: one line of JSON per message.

    launcher (the rank's stdin)         rank (its stdout)
    RankSpec                      ->
                                  <-    Ready       the pool is made and reset
    Prepare                       ->                while no other cell runs
                                  <-    Prepared    it has timed a reset
    Turn                          ->                any number of times
                                  <-    Counted
    Finish                        ->
                                  <-    RankSample  if it took a turn; it closes the pool, and exits

A rank may answer `Failure` in place of any of its messages. Whatever else it or its
libraries print goes to its stderr. Keep its stdin open: when that closes, the rank ends.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from envscale.jobs.methods import METHODS
from envscale.study.records import from_data, to_json
from envscale.study.sample import RankSample
from envscale.study.spec import MethodSpec, RankSpec


@dataclass(frozen=True)
class Ready:
    pid: int


@dataclass(frozen=True)
class Prepare:
    try_stopping: bool = False  # also find out whether it may be stopped between turns


@dataclass(frozen=True)
class Prepared:
    why_not_stop: str = ""


@dataclass(frozen=True)
class Turn:
    """Step uncounted until `opens`, then count for `seconds`, or until it has counted enough."""

    opens: float  # Unix time, so that it means the same on every node
    seconds: float  # 0 for a warm-up alone
    whole: bool = False  # it is the only turn
    least_episode_steps: float = 0.0  # as the other cells of its env have found


@dataclass(frozen=True)
class Counted:
    seconds: float  # in all its turns so far
    call_seconds: float  # what one call took in this one
    finished: bool = False  # it has counted enough
    least_episode_steps: float = 0.0


@dataclass(frozen=True)
class Finish:
    pass


@dataclass(frozen=True)
class Failure:
    status: Literal["failed", "unavailable"]
    reason: str  # one line
    traceback: str = ""


Message = RankSpec | Ready | Prepare | Prepared | Turn | Counted | Finish | RankSample | Failure
_KINDS: dict[str, type[Message]] = {kind.__name__: kind for kind in get_args(Message)}


def rank_command(method: MethodSpec) -> list[str]:
    """The argv of a rank. The interpreter need not have envscale installed."""
    python = METHODS[method.name].interpreter(method) or sys.executable
    return [python, str(Path(__file__).with_name("boot.py"))]


def encode(message: Message) -> bytes:
    return (to_json({"kind": type(message).__name__, "body": message}) + "\n").encode()


def decode(line: bytes | str) -> Message:
    """Raises ValueError for a line that is not a message."""
    try:
        envelope = json.loads(line)
        message: Message = from_data(_KINDS[envelope["kind"]], envelope["body"])
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"not a rank's message ({error}): {line[:200]!r}") from None
    return message
