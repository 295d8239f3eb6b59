"""A cell's outcome, and the summary of it that tables are made from."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from envscale.study.sample import Cause, Conditions, RankSample
from envscale.study.spec import CellSpec

Status = Literal["ok", "failed", "unavailable"]
_PER_REPEAT = (
    "unwritten",
    *("steps_per_second", "frames_per_second", "busy_cpus", "extras", "conditions", "sets"),
    *("code", "seconds", "cpu_seconds", "peak_memory_bytes", "split", "earlier_attempts"),
)


@dataclass(frozen=True)
class Software:
    """Empty, or None, where it is not known."""

    git_commit: str = ""  # of the directory that the study was started from
    git_dirty: bool | None = None  # whether its tracked files had changes
    packages: dict[str, str] = field(default_factory=dict)
    modules: tuple[str, ...] = ()  # those of `module load`
    kernel: str = ""
    governor: str = ""
    environment: dict[str, str] = field(default_factory=dict)  # variables from a fixed list
    untracked: str = ""  # a digest of a program's untracked files, if all its code is known


@dataclass(frozen=True)
class Provenance:
    """Which run made a result."""

    study: str = ""
    host: str = ""
    finished_at: float = 0.0  # Unix time
    machine: str = ""  # its packages, NUMA nodes, cores and CPUs, in one line
    topology_source: str = ""  # pyhwloc, lstopo or sysfs
    attempt: int = 0  # earlier tries at this cell, by requeue or resume
    slurm: dict[str, str] = field(default_factory=dict)  # job id, partition, exclusive, ...
    node_cores: int = 0  # of one whole machine; 0 where it was not recorded
    granted_cores: int = 0  # those that the job could use
    software: Software = Software()
    failed_code: str = ""  # the digest of the user's code in a run that failed, and left no sample


@dataclass(frozen=True)
class Outcome:
    """What a result and its summary have alike."""

    spec: CellSpec
    status: Status
    reason: str = ""  # one line: why it failed, or what to do to make it available
    _: dataclasses.KW_ONLY
    provenance: Provenance = Provenance()
    caveat: str = ""  # how this method's work differs from the others'
    approximate: bool = False  # its results match the reference only within a tolerance
    recipe: str = ""  # Python that makes the same pool
    whole_windows: str = ""  # why it did not take turns
    exit_status: int | None = None  # of a command's last run; -N after signal N

    def outcome(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(Outcome)}


@dataclass(frozen=True)
class CellSummary(Outcome):
    """All that tables need. Each tuple of numbers has one entry per repeat."""

    steps_per_second: tuple[float, ...] = ()  # summed over ranks and nodes
    frames_per_second: tuple[float, ...] = ()
    frame_skip: int = 1
    ranks: int = 0  # over all nodes
    busy_cpus: tuple[float, ...] = ()  # CPU seconds per second
    extras: dict[str, tuple[float, ...]] = field(default_factory=dict)  # metrics, or a method's
    conditions: tuple[Conditions, ...] = ()  # the worst over each repeat's ranks
    mismatches: tuple[str, ...] = ()  # of planned and observed placement
    hosts: tuple[str, ...] = ()
    cpu_model: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    sets: tuple[str, ...] = ()  # cells whose repeats have the same one took turns; "" if it did not
    math_threads: dict[str, str] = field(default_factory=dict)  # OMP_NUM_THREADS and its like
    code: tuple[str, ...] = ()  # the digest of the user's source files
    seconds: tuple[float, ...] = ()  # of the slowest rank
    cpu_seconds: tuple[float, ...] = ()  # summed over ranks and nodes, as is the next
    peak_memory_bytes: tuple[int, ...] = ()
    split: dict[str, tuple[float, ...]] = field(default_factory=dict)  # the slowest rank's
    causes: tuple[Cause, ...] = ()  # of the slowest rank, in the repeat of median length
    unsettled: str = ""  # why its rate may not be the long-run rate
    # For a metric that some repeats did not write, which those are; `extras` has NaN for them.
    unwritten: dict[str, tuple[bool, ...]] = field(default_factory=dict)
    earlier_attempts: tuple[int, ...] = ()  # at each run of a program

    def of_repeats(self, indices: Sequence[int]) -> "CellSummary":
        def chosen(values: Any) -> Any:
            if isinstance(values, dict):
                return {name: chosen(each) for name, each in values.items()}
            return values and tuple(values[index] for index in indices)

        return dataclasses.replace(self, **{n: chosen(getattr(self, n)) for n in _PER_REPEAT})


@dataclass(frozen=True)
class CellResult(Outcome):
    """Everything known about one cell. `samples` holds whole repeats only."""

    samples: tuple[RankSample, ...] = ()
    config: dict[str, Any] = field(default_factory=dict)  # the resolved config
    topology_xml: str = ""
    log: str = ""  # a failure's traceback, or the end of its stderr

    def summary(self) -> CellSummary:
        ordered = sorted(self.samples, key=lambda sample: sample.repeat)
        repeats = [list(ranks) for _, ranks in itertools.groupby(ordered, lambda s: s.repeat)]
        summary = CellSummary(**self.outcome())
        return _with_measurements(summary, repeats) if repeats else summary


def _with_measurements(summary: CellSummary, repeats: list[list[RankSample]]) -> CellSummary:
    samples = [sample for ranks in repeats for sample in ranks]
    first = samples[0]
    rates = tuple(sum(sample.steps_per_second for sample in ranks) for ranks in repeats)
    slowest = [max(ranks, key=lambda sample: sample.seconds) for ranks in repeats]
    if summary.spec.command:  # runs per second
        rates = tuple(1 / sample.seconds for sample in slowest)
    extras = [_mean_extras(ranks) for ranks in repeats]
    metrics = dict.fromkeys(name for each in extras for name in each)
    unwritten = {name: tuple(name not in each for each in extras) for name in metrics}
    return dataclasses.replace(
        summary,
        steps_per_second=rates,
        frames_per_second=tuple(rate * first.frame_skip for rate in rates),
        frame_skip=first.frame_skip,
        ranks=len(repeats[0]),
        busy_cpus=tuple(sum(s.cpu_seconds / s.seconds for s in ranks) for ranks in repeats),
        extras={name: tuple(each.get(name, math.nan) for each in extras) for name in metrics},
        unwritten={name: flags for name, flags in unwritten.items() if any(flags)},
        conditions=tuple(_worst([sample.conditions for sample in ranks]) for ranks in repeats),
        mismatches=tuple(dict.fromkeys(text for s in samples for text in s.observed.mismatches)),
        hosts=tuple(sorted({sample.host for sample in samples})),
        cpu_model=first.cpu_model,
        versions=first.versions,
        sets=tuple(ranks[0].set_id for ranks in repeats),
        unsettled=next((sample.unsettled for sample in samples if sample.unsettled), ""),
        math_threads=first.math_threads,
        code=tuple(ranks[0].code for ranks in repeats),
        seconds=tuple(sample.seconds for sample in slowest),
        cpu_seconds=tuple(sum(s.cpu_seconds for s in ranks) for ranks in repeats),
        peak_memory_bytes=tuple(sum(s.peak_memory_bytes for s in ranks) for ranks in repeats),
        split=_common([sample.split for sample in slowest]),
        earlier_attempts=tuple(max(s.earlier_attempts for s in ranks) for ranks in repeats),
        causes=sorted(slowest, key=lambda sample: sample.seconds)[len(slowest) // 2].causes,
    )


def _mean_extras(ranks: Sequence[RankSample]) -> dict[str, float]:
    """Over the ranks that have the figure: often only a program's first rank reports."""
    names = dict.fromkeys(name for sample in ranks for name in sample.extras)
    written = {name: [s.extras[name] for s in ranks if name in s.extras] for name in names}
    return {name: sum(values) / len(values) for name, values in written.items()}


def _common(repeats: Sequence[dict[str, float]]) -> dict[str, tuple[float, ...]]:
    names = (name for name in repeats[0] if all(name in repeat for repeat in repeats))
    return {name: tuple(repeat[name] for repeat in repeats) for name in names}


def _worst(conditions: Sequence[Conditions]) -> Conditions:
    worst = {}
    for name in vars(conditions[0]):
        known = [value for each in conditions if (value := getattr(each, name)) is not None]
        if known:
            worst[name] = min(known) if name == "frequency_mhz" else max(known)
    return Conditions(**worst)
