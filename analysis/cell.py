"""One cell as the tables see it, whether it came from a result file, a plan or a CSV row."""

import contextlib
import datetime
import functools
import hashlib
import json
import math
import re
import shlex
import statistics
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from envscale.study import estimates
from envscale.study.result import CellSummary, Software
from envscale.study.sample import Cause
from envscale.study.spec import CellSpec

Status = Literal["ok", "failed", "unavailable", "missing", "unreadable"]

FRAMES, STEPS, RUNS = "frames/s", "steps/s", "runs/hour"
HOUR = 3600
SOFTWARE = ("git_commit", "git_dirty", "kernel", "governor", "modules", "variables", "untracked")
UNSETTLED, CONTINUED = "*", "‡"  # marks of a figure; those of a method are ≈ and †
# What a study calls its machine when the user gave it no name.
UNNAMED_HARDWARE = ("detect", "local")
# Overrides that are a label already, stand among the settings only if set, or say how often.
_NOT_AXES = {"hardware", "env", "env.name", "method", "method.name", "workers", "pause", "turn"}
_NOT_AXES |= {"repeats", "precision", "max_time"}
_NOT_OF_COMMANDS = ("num_envs", "batch_size", "duration", "warmup", "env.action_scale")
_JSON_START = re.compile(r"-?\d|[\[{]|true|false|null")
_CPU_NOISE = re.compile(r"\((R|TM)\)|\b(CPU|Processor|\d+-Core)\b|@.*", re.IGNORECASE)


@dataclass
class Cell:
    """Merged files store these fields by name: add new ones with defaults, and rename none."""

    hardware: str
    env: str
    method: str
    workers: int
    status: Status = "ok"
    reason: str = ""  # why there is no figure, and what to do
    samples: tuple[float, ...] = ()  # one rate per repeat; empty unless the status is ok
    unit: str = FRAMES
    frame_skip: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # by the names of their overrides
    measures: dict[str, tuple[float, ...]] = field(default_factory=dict)
    caveat: str = ""
    approximate: bool = False
    recipe: str = ""
    cpu_model: str = ""
    machine: str = ""
    host: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    conditions: dict[str, float] = field(default_factory=dict)  # the worst of any repeat
    mismatches: tuple[str, ...] = ()
    credit: str = ""  # whose figure this is, if it is a published one
    pooled_over: str = ""  # the settings that it had, of those that are taken as repeats
    study: str = ""
    study_id: str = ""  # tells it from another study of that name
    kept_apart: str = ""  # its study's label, where it is not known to be like the others
    source: str = ""  # the file that it first came from
    file: str = ""  # the HDF5 file and group that hold its whole result now, if any
    group: str = ""
    sets: tuple[str, ...] = ()  # for each repeat, the set of processes that it took turns in
    whole_windows: str = ""  # why it took no turns
    precision: float = 0.0  # what the study was asked to repeat it for
    busy_cpus: float | None = None  # the median of the repeats
    node_cores: int = 0  # of a whole node; 0 if unknown
    peak_memory_bytes: int | None = None  # the most of any repeat
    split: dict[str, float] = field(default_factory=dict)  # a Timer's share of each phase
    causes: tuple[Cause, ...] = ()  # what the watcher saw holding a command back
    code: str = ""  # the digest of the user's source files
    software: dict[str, Any] = field(default_factory=dict)  # by the columns of `load()`
    watts: float | None = None  # of one node's CPU packages; the median of the repeats
    date: str = ""  # when it was finished, in UTC
    job: str = ""
    invocation: str = ""  # the command line that planned its study
    unsettled: str = ""  # why its rate may not be the long-run rate
    earlier_attempts: int = 0  # at its runs of a program, in all
    unwritten: dict[str, tuple[bool, ...]] = field(default_factory=dict)  # as in CellSummary

    def __post_init__(self) -> None:
        if self.workers < 1:
            raise ValueError(f"workers must be at least 1, not {self.workers}")
        if self.status != "ok":
            self.samples = ()
        elif not self.samples or not all(0 < sample < math.inf for sample in self.samples):
            self.status, self.reason, self.samples = "failed", "a repeat counted no steps", ()

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def parts(self) -> tuple["Cell", ...]:
        """The cells that it was pooled from, also those without a figure."""
        return (self,)

    @property
    def gap(self) -> str:
        """Its status, as the rest of a sentence."""
        return "failed" if self.status == "failed" else f"is {self.status}"

    @property
    def study_key(self) -> str:
        return self.study_id or self.study or self.source

    @property
    def repeats(self) -> estimates.Repeats:
        return estimates.Repeats(self.samples, self.sets, sequential=self.precision > 0)

    @functools.cached_property
    def rate(self) -> estimates.Estimate:
        return estimates.rate(self.repeats)

    @property
    def steps_per_second(self) -> float | None:
        """A program's are known if it wrote the metric `steps`."""
        if not self.ok:
            return None
        if self.unit == RUNS:
            steps = statistics.median(self.finite("steps") or [0])
            return self.rate.value / HOUR * steps if steps > 0 else None
        per_step = 1 if self.unit == STEPS else self.frame_skip
        return self.rate.value / per_step if per_step else None

    @property
    def is_ours(self) -> bool:
        """Measured by envscale, and not just a row of someone's table."""
        return "env.id" in self.settings

    @property
    def is_command(self) -> bool:
        return self.is_ours and "command" in self.settings

    @property
    def nodes(self) -> int:
        nodes = self.settings.get("nodes")
        return nodes if type(nodes) is int and nodes > 0 else 1

    @property
    def cores(self) -> int:
        """On each node. Two workers on one core's hardware threads pay for one."""
        return min(self.workers, self.node_cores or self.workers)

    @property
    def pause(self) -> Any:
        return self.settings.get("pause", 0)

    def in_steps(self) -> "Cell":
        """A table that gives no frame skip stays in frames."""
        if self.unit != FRAMES or (self.ok and not self.frame_skip):
            return self
        samples = tuple(sample / (self.frame_skip or 1) for sample in self.samples)
        return replace(self, samples=samples, unit=STEPS)

    @property
    def name(self) -> str:
        return f"{self.method} on {self.env} at {count_of(self.workers, 'worker')}"

    @property
    def mark(self) -> str:
        """≈ for results within a tolerance, † for other work than the rest do."""
        return " ≈" if self.approximate else " †" if self.caveat else ""

    @property
    def left_out(self) -> str:
        """Those of its parts that gave no figure, such as "seed=3 failed"."""
        gaps = [part for part in self.parts if not part.ok and part is not self]
        return "; ".join(f"{part.pooled_over or part.study} {part.gap}" for part in gaps)

    def finite(self, measure: str) -> list[float]:
        """A repeat may have nothing to say, as one without a finished episode has no return."""
        return [value for value in self.measures.get(measure, ()) if math.isfinite(value)]

    def measure_medians(self) -> dict[str, float]:
        known = {name: self.finite(name) for name in self.measures}
        return {name: statistics.median(values) for name, values in known.items() if values}

    def record(self) -> dict[str, Any]:
        """The figure, with all that must not be parted from it."""
        fps, low, high = self.rate if self.ok else (None, None, None)
        return {
            "hardware": self.hardware,
            "env": self.env,
            "method": self.method,
            "workers": self.workers,
            "fps": fps,
            "fps_low": low,
            "fps_high": high,
            "unit": self.unit,
            "steps_per_second": self.steps_per_second,
            "seconds": HOUR / self.rate.value if self.ok and self.unit == RUNS else None,
            "status": self.status,
            "reason": self.reason,
            "caveat": self.caveat,
            "approximate": self.approximate,
            "credit": self.credit,
            "repeats": len(self.samples),
            "left_out": self.left_out,
            "unsettled": self.unsettled,
            "earlier_attempts": self.earlier_attempts,
        }

    def axes(self) -> dict[str, Any]:
        """All that can be filtered or grouped by."""
        return {
            "hardware": self.hardware,
            "env": self.env,
            "method": self.method,
            "workers": self.workers,
            "status": self.status,
            "pause": 0,
            "code": self.code,
            **self.settings,
            **self.software,
            "host": self.host,
            "study": self.study,
            **{f"version.{package}": version for package, version in self.versions.items()},
        }


def from_spec(spec: CellSpec, **fields: Any) -> Cell:
    settings = {
        "num_envs": spec.num_envs,
        "batch_size": spec.batch_size,
        "nodes": spec.nodes,
        "duration": spec.duration,
        "warmup": spec.warmup,
        "seed": spec.seed,
        **({"pause": spec.pause} if spec.pause else {}),
        **({"turn": spec.turn} if spec.turn != CellSpec.turn else {}),
        "env.id": spec.env.id,
        "env.action_scale": spec.env.action_scale,
        **dict(_flattened("env.kwargs", spec.env.kwargs)),
        **({"method.python": spec.method.python} if spec.method.python else {}),
        **dict(_flattened("method.options", spec.method.options)),
        **dict(_flattened("placement", spec.placement)),
    }
    if spec.command:
        settings = {key: value for key, value in settings.items() if key not in _NOT_OF_COMMANDS}
        settings |= {"command": shlex.join(spec.command), **dict(_flattened("params", spec.params))}
        fields["unit"] = RUNS
    settings |= {key: spec.axes[key] for key in spec.axes if key not in settings.keys() | _NOT_AXES}
    labels = (spec.hardware, spec.env.label, spec.method.name, spec.workers)
    return Cell(*labels, settings=settings, precision=spec.precision, **fields)


def from_summary(summary: CellSummary, path: str) -> list[Cell]:
    """One cell, or one for each version of the user's code that its repeats ran."""
    if len(set(summary.code)) < 2:
        return [_from_repeats(summary, path)]
    repeats: dict[str, list[int]] = {}
    for index, digest in enumerate(summary.code):
        repeats.setdefault(digest, []).append(index)
    return [_from_repeats(summary.of_repeats(indices), path) for indices in repeats.values()]


def _from_repeats(summary: CellSummary, path: str) -> Cell:
    conditions: dict[str, float] = {}
    for repeat in summary.conditions:
        for name, value in vars(repeat).items():
            if value and name not in ("frequency_mhz", "watts"):
                conditions[name] = max(value, conditions.get(name, 0.0))
    windows = zip(summary.conditions, summary.seconds, strict=False)
    if shares := [(each.throttled_seconds or 0) / seconds for each, seconds in windows]:
        conditions["throttled_share"] = max(shares)
    rates, is_command = summary.frames_per_second, bool(summary.spec.command)
    watts = [repeat.watts for repeat in summary.conditions if repeat.watts]
    timed = sum(map(sum, summary.split.values()))
    cell = from_spec(
        summary.spec,
        status=summary.status,
        reason=summary.reason,
        samples=tuple(rate * HOUR for rate in rates) if is_command else rates,
        frame_skip=summary.frame_skip if rates and not is_command else None,
        measures=summary.extras,
        caveat=summary.caveat,
        approximate=summary.approximate,
        recipe=summary.recipe,
        cpu_model=summary.cpu_model,
        machine=summary.provenance.machine,
        host=" ".join(summary.hosts) or summary.provenance.host,
        versions=summary.versions,
        conditions=conditions,
        mismatches=summary.mismatches,
        study=summary.provenance.study,
        source=path,
        file=path,
        group="/",
        sets=summary.sets if any(summary.sets) else (),
        whole_windows=summary.whole_windows,
        busy_cpus=statistics.median(summary.busy_cpus) if summary.busy_cpus else None,
        peak_memory_bytes=max(summary.peak_memory_bytes, default=0) or None,
        split={phase: sum(each) / timed for phase, each in summary.split.items() if timed},
        causes=summary.causes,
        node_cores=summary.provenance.node_cores,
        code=next(iter(summary.code), summary.provenance.failed_code),
        software=_software_columns(summary.provenance.software),
        watts=statistics.median(watts) if watts else None,
        date=utc_text(summary.provenance.finished_at),
        job=summary.provenance.slurm.get("job_id", ""),
        study_id=digest_of(f"{Path(path).absolute().parent} {summary.provenance.study}"),
        unsettled=summary.unsettled,
        earlier_attempts=sum(summary.earlier_attempts),
        unwritten=summary.unwritten,
    )
    if cell.hardware in UNNAMED_HARDWARE and cell.cpu_model:
        cell.hardware = " ".join(_CPU_NOISE.sub("", cell.cpu_model).split()) or cell.cpu_model
    return cell


def _software_columns(software: Software) -> dict[str, Any]:
    variables = dict(software.environment)
    variables.pop("CUDA_VISIBLE_DEVICES", None)  # A scheduler sets it anew for each job.
    return {
        "git_commit": software.git_commit,
        "git_dirty": software.git_dirty,
        "kernel": software.kernel,
        "governor": software.governor,
        "modules": " ".join(software.modules),
        "variables": shlex.join(f"{name}={value}" for name, value in variables.items()),
        "untracked": software.untracked,
    }


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def gaps_in(cells: Iterable[Cell]) -> list[Cell]:
    """Those without a figure, also where they were pooled with others."""
    return [part for cell in cells for part in cell.parts if not part.ok]


def marks_of(cells: Iterable[Cell | None]) -> str:
    """For a figure that rests on all these cells."""
    unsettled = continued = ""
    for cell in cells:
        if cell and cell.unsettled and cell.ok:
            unsettled = UNSETTLED
        if cell and cell.earlier_attempts and cell.ok:
            continued = CONTINUED
    return unsettled + continued


def utc_text(unix_time: float) -> str:
    if not 0 < unix_time < 1e11:
        return ""
    return datetime.datetime.fromtimestamp(unix_time, datetime.UTC).isoformat(timespec="seconds")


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


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _flattened(prefix: str, values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _flattened(f"{prefix}.{key}", value)
        else:
            yield f"{prefix}.{key}", value
