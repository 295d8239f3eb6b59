"""One cell as the tables see it, whether it came from a result file, a plan or a CSV row."""

import functools
import json
import math
import re
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from envscale.analysis import estimates
from envscale.study.result import CellSummary
from envscale.study.spec import CellSpec

Status = Literal["ok", "failed", "unavailable", "missing", "unreadable"]

FRAMES = "frames/s"
# What a study calls its machine when the user gave it no name.
UNNAMED_HARDWARE = ("detect", "local")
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
    pooled: int = 1  # how many results its samples were joined from
    study: str = ""
    source: str = ""  # the file that it first came from
    file: str = ""  # the HDF5 file and group that hold its whole result now, if any
    group: str = ""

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

    @functools.cached_property
    def rate(self) -> estimates.Estimate:
        return estimates.median(self.samples)

    @property
    def name(self) -> str:
        return f"{self.method} on {self.env} at {count_of(self.workers, 'worker')}"

    @property
    def mark(self) -> str:
        """≈ for results within a tolerance, † for other work than the rest do."""
        return " ≈" if self.approximate else " †" if self.caveat else ""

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
            "status": self.status,
            "reason": self.reason,
            "caveat": self.caveat,
            "approximate": self.approximate,
            "credit": self.credit,
        }

    def axes(self) -> dict[str, Any]:
        """All that can be filtered or grouped by."""
        return {
            "hardware": self.hardware,
            "env": self.env,
            "method": self.method,
            "workers": self.workers,
            "status": self.status,
            **self.settings,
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
        "env.id": spec.env.id,
        "env.action_scale": spec.env.action_scale,
        **dict(_flattened("env.kwargs", spec.env.kwargs)),
        **({"method.python": spec.method.python} if spec.method.python else {}),
        **dict(_flattened("method.options", spec.method.options)),
        **dict(_flattened("placement", spec.placement)),
    }
    named = {"hardware", "env", "env.name", "method", "method.name", "workers", "repeats"}
    settings |= {key: spec.axes[key] for key in spec.axes if key not in settings.keys() | named}
    return Cell(
        spec.hardware, spec.env.label, spec.method.name, spec.workers, settings=settings, **fields
    )


def from_summary(summary: CellSummary, path: str) -> Cell:
    conditions: dict[str, float] = {}
    for repeat in summary.conditions:
        for name, value in vars(repeat).items():
            if value and name != "frequency_mhz":
                conditions[name] = max(value, conditions.get(name, 0.0))
    cell = from_spec(
        summary.spec,
        status=summary.status,
        reason=summary.reason,
        samples=summary.frames_per_second,
        frame_skip=summary.frame_skip if summary.frames_per_second else None,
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
    )
    if cell.hardware in UNNAMED_HARDWARE and cell.cpu_model:
        cell.hardware = " ".join(_CPU_NOISE.sub("", cell.cpu_model).split()) or cell.cpu_model
    return cell


def value_text(value: Any) -> str:
    """A setting as a user would type it."""
    if isinstance(value, str):
        return value
    if type(value) in (int, float):
        return str(value).removesuffix(".0")
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _flattened(prefix: str, values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _flattened(f"{prefix}.{key}", value)
        else:
            yield f"{prefix}.{key}", value
