"""A cell as the readers give it, and how its settings are written."""

import contextlib
import hashlib
import json
import math
import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from envscale.study.result import CellSummary
from envscale.study.sample import Cause

Status = Literal["ok", "failed", "unavailable", "missing", "unreadable"]

FRAMES, STEPS, RUNS = "frames/s", "steps/s", "runs/hour"
HOUR = 3600
UNNAMED_HARDWARE = ("detect", "local")  # what a study calls a machine that the user did not name
SYSTEM_SOFTWARE = ("governor", "modules", "variables")
_JSON_START = re.compile(r"-?\d|[\[{]|true|false|null")


class Figure(NamedTuple):
    """A figure beside the rate: each repeat's value in a result, and how values are summed up."""

    values: Callable[[CellSummary], Sequence[float]]
    summary: Callable[[Sequence[float]], float]


# Each is a column of the frame and of `load()`, and a key of the merged file, by being listed here.
FIGURES = {
    "busy_cpus": Figure(lambda result: result.busy_cpus, statistics.median),
    "peak_memory_bytes": Figure(lambda result: [b for b in result.peak_memory_bytes if b], max),
    "watts": Figure(
        lambda result: [c.watts for c in result.conditions if c.watts], statistics.median
    ),
}


@dataclass
class Cell:
    """What a result file, a plan or a CSV row says of one cell."""

    hardware: str
    env: str
    method: str
    workers: int
    status: Status = "ok"
    reason: str = ""  # why there is no figure, and what to do
    samples: tuple[float, ...] = ()  # one rate per repeat; empty unless the status is ok
    sets: tuple[str, ...] = ()  # for each repeat, the set of processes that it took turns in
    measures: dict[str, tuple[float, ...]] = field(default_factory=dict)
    unwritten: dict[str, tuple[bool, ...]] = field(default_factory=dict)  # as in CellSummary
    figures: dict[str, Any] = field(default_factory=dict)  # by their names in FIGURES
    unit: str = FRAMES
    frame_skip: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # by the names of their overrides
    precision: float = 0.0  # what the study was asked to repeat it for
    whole_windows: str = ""  # why it took no turns
    caveat: str = ""
    approximate: bool = False
    unsettled: str = ""  # why its rate may not be the long-run rate
    earlier_attempts: int = 0  # at its runs of a program, in all
    credit: str = ""  # whose figure this is, if it is a published one
    recipe: str = ""
    conditions: dict[str, float] = field(default_factory=dict)  # the worst of any repeat
    mismatches: tuple[str, ...] = ()
    split: dict[str, float] = field(default_factory=dict)  # a Timer's share of each phase
    causes: tuple[Cause, ...] = ()  # what the watcher saw holding a program back
    cpu_model: str = ""
    machine: str = ""
    node_cores: int = 0  # of a whole node; 0 if unknown
    host: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    software: dict[str, Any] = field(default_factory=dict)  # by the columns of `load()`
    code: str = ""  # the digest of the user's source files
    date: str = ""  # when it was finished, in UTC
    job: str = ""
    study: str = ""
    study_id: str = ""  # tells it from another study of that name
    invocation: str = ""  # the command line that planned its study
    source: str = ""  # the file that it first came from
    file: str = ""  # the HDF5 file and group that hold its whole result now, if any
    group: str = ""
    runs: tuple[int, ...] = ()  # its repeats in that result, where `samples` does not tell
    first_repeat: int = 0  # how many a study had before `extend` added these
    folder: str = ""  # where its program's runs write, if it was read from a study

    def __post_init__(self) -> None:
        if self.workers < 1:
            raise ValueError(f"workers must be at least 1, not {self.workers}")
        if self.status != "ok":
            self.samples = ()
        elif not self.samples or not all(0 < sample < math.inf for sample in self.samples):
            self.status, self.reason, self.samples = "failed", "a repeat counted no steps", ()


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def value_text(value: Any) -> str:
    """A setting as a user would type it."""
    if isinstance(value, str):
        return value
    if type(value) in (int, float):
        return str(value).removesuffix(".0")
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def typed_value(text: str) -> Any:
    """Only what is written back the same gets a type, so that 1.10 is never taken for 1.1."""
    if _JSON_START.match(text):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(text)
            if json.dumps(value, separators=(",", ":"), sort_keys=True) == text:
                return value
    return text
