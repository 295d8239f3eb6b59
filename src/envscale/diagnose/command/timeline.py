"""A watched command's samples, each boiled down to the cause that it points to. No I/O."""

import collections
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

from envscale.diagnose.split import Split
from envscale.diagnose.usage import Load, ProcessUse
from envscale.system.cpus import CpuLimits

_IDLE_CORES, _ONE_CORE = 0.3, 1.35
_DOMINANT_SHARE = 0.7
_TURNS_PER_SECOND = 25  # a process that sleeps this often is exchanging steps with others
_RAPID_TURNS_PER_SECOND = 2000
_ACTIVE_CORES = 0.1
_POOL_ASLEEP, _POOL_BUSY = 0.01, 0.35  # shares of a sample in which a pool's threads want a CPU


@dataclass(frozen=True, slots=True)
class Sample:
    seconds: float
    cause: str | None  # None where the work ran side by side
    busiest: int  # a process id
    load: Load
    mask: tuple[int, ...]  # of the active processes together
    processes: int  # active ones
    threads: int  # their busy ones


@dataclass
class Watched:
    machine: CpuLimits
    split: Split | None = None  # from the command's own `Timer`
    exit_status: int | None = None  # None where the watcher stopped it
    samples: list[Sample] = field(default_factory=list)
    processes: dict[int, ProcessUse] = field(default_factory=dict)  # with the whole run's `cpu`

    def add(self, seconds: float, uses: Sequence[ProcessUse], load: Load) -> None:
        active = [use for use in uses if use.demand > _ACTIVE_CORES * seconds]
        mask = tuple(sorted({cpu for use in active for cpu in use.mask}))
        if self.samples and mask == self.samples[-1].mask:  # one copy, since a run may take days
            mask = self.samples[-1].mask
        top, threads = max(uses, key=lambda use: use.cpu), sum(use.busy_threads for use in active)
        cause = _cause_of(seconds, top, uses, load)
        self.samples.append(Sample(seconds, cause, top.pid, load, mask, len(active), threads))
        for use in uses:
            earlier = self.processes.get(use.pid) or dataclasses.replace(use, cpu=0.0)
            self.processes[use.pid] = dataclasses.replace(
                use if use.cpu else earlier,  # a process that has ended has no command line
                cpu=earlier.cpu + use.cpu,
                threads=max(earlier.threads, use.threads),
            )

    @property
    def seconds(self) -> float:
        return sum(sample.seconds for sample in self.samples)

    def share(self, samples: Sequence[Sample]) -> float:
        return sum(sample.seconds for sample in samples) / self.seconds if samples else 0.0

    def one_core_shares(self) -> dict[int, float]:
        """For each process, how much of the run it had the one busy core."""
        seconds: dict[int, float] = collections.defaultdict(float)
        for sample in self.samples:
            if sample.cause not in (None, "mostly_idle") and sample.load.own <= _ONE_CORE:
                seconds[sample.busiest] += sample.seconds
        return {pid: own / self.seconds for pid, own in seconds.items()}


def mean_load(samples: Sequence[Sample]) -> Load:
    seconds = sum(sample.seconds for sample in samples) or 1

    def mean(name: str) -> float:
        return sum(vars(sample.load)[name] * sample.seconds for sample in samples) / seconds

    return Load(*map(mean, vars(Load())))


def _cause_of(
    seconds: float, top: ProcessUse, uses: Sequence[ProcessUse], load: Load
) -> str | None:
    """By the cores that were asked for, so that a mask or a busy machine does not mislead."""
    if load.throttled:  # the quota hides how much it would use
        return None
    cores = load.own + load.waiting
    if cores < _IDLE_CORES:
        return "mostly_idle"
    dominates = top.cpu > _DOMINANT_SHARE * sum(use.cpu for use in uses)
    if top.pool_threads and dominates:  # its workers are those threads
        stepping = top.pool_demand / top.pool_threads / seconds
        if stepping >= _POOL_BUSY:
            return None
        return "learner_bound" if stepping < _POOL_ASLEEP else "inference_bound"
    others = _beside(top, uses)
    has_twins = any((use.parent, use.command) == (top.parent, top.command) for use in others)
    # Processes that wake each other this often also queue behind each other.
    if others and max(use.sleeps for use in uses) / seconds > _RAPID_TURNS_PER_SECOND:
        if not dominates and (load.own <= _ONE_CORE or not has_twins):
            return "env_too_cheap"
        cores = load.own
    if cores > _ONE_CORE:
        return None
    if not others:
        return "single_process"
    if has_twins:
        return "stragglers" if dominates else "serial_lock"
    # Workers that it wakes on its own CPU may have answered before it comes to wait for them.
    own_turns, other_turns = max(top.sleeps, top.exchanges), max(use.sleeps for use in others)
    # A loop that waits for a CPU makes fewer steps a second, but no fewer for its CPU time.
    unhindered_seconds = seconds * top.cpu / top.demand if top.cpu else seconds
    is_stepping = min(own_turns, other_turns) / unhindered_seconds >= _TURNS_PER_SECOND
    return "inference_bound" if is_stepping else "learner_bound"


def _beside(top: ProcessUse, uses: Sequence[ProcessUse]) -> list[ProcessUse]:
    """The other processes, but for the shells and launchers that only wait for `top`."""
    others, parent = {use.pid: use for use in uses if use is not top}, top.parent
    while parent in others and not others[parent].sleeps:
        parent = others.pop(parent).parent
    return list(others.values())
