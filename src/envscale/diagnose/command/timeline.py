"""A watched command's samples, each boiled down to what kind of moment it was. No I/O."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from envscale.diagnose.split import Split
from envscale.diagnose.usage import Load, ProcessUse
from envscale.system.cpus import CpuLimits

_IDLE_CORES, _ONE_CORE = 0.3, 1.35
_DOMINANT_SHARE = 0.7
_TURNS_PER_SECOND = 25  # a process that sleeps this often is exchanging steps with others
_RAPID_TURNS_PER_SECOND = 2000
_ACTIVE_CORES = 0.1
_POOL_ASLEEP, _POOL_BUSY = 0.01, 0.35  # shares of a sample in which a pool's threads want a CPU


class Moment(StrEnum):
    IDLE = "idle"
    PARALLEL = "parallel"
    THROTTLED = "throttled"  # the quota hides how much it would use
    HANDING_OVER = "handing_over"  # processes wake each other thousands of times a second
    # A process has envscale's C pool, and computes on however many threads of its own:
    POOL_ASLEEP = "pool_asleep"  # in a long stretch
    POOL_WAITING = "pool_waiting"  # between short steps
    # In the rest, about one core is busy.
    SINGLE = "single"  # the only process
    APART = "apart"  # one process, in a long stretch, while the others sleep
    BETWEEN_STEPS = "between_steps"  # one process, which keeps stopping for its workers
    ONE_WORKER = "one_worker"  # one of several alike
    IN_TURN = "in_turn"  # several alike, one after another


@dataclass(frozen=True, slots=True)
class Sample:
    seconds: float
    moment: Moment
    busiest: int  # a process id
    load: Load
    mask: tuple[int, ...]  # of the active processes together
    processes: int  # active ones
    threads: int  # their busy ones

    @property
    def is_one_core(self) -> bool:
        is_narrow = self.moment not in (Moment.IDLE, Moment.PARALLEL, Moment.THROTTLED)
        return is_narrow and self.load.own <= _ONE_CORE


@dataclass(frozen=True)
class Watched:
    machine: CpuLimits
    samples: list[Sample]
    processes: dict[int, ProcessUse]  # sums of the times, and peaks of the counts
    split: Split | None  # from the command's own `Timer`
    exit_status: int | None  # None where the watcher stopped it
    has_library: bool = False  # its only process has loaded envscale's

    @property
    def seconds(self) -> float:
        return sum(sample.seconds for sample in self.samples)

    def share(self, samples: Sequence[Sample]) -> float:
        return sum(sample.seconds for sample in samples) / self.seconds if samples else 0.0

    def one_core_shares(self) -> list[tuple[int, float]]:
        """For each process, how much of the run it had the one busy core; largest first."""
        seconds: dict[int, float] = {}
        for sample in self.samples:
            if sample.is_one_core:
                seconds[sample.busiest] = seconds.get(sample.busiest, 0) + sample.seconds
        return sorted(((pid, s / self.seconds) for pid, s in seconds.items()), key=lambda p: -p[1])


def mean_load(samples: Sequence[Sample]) -> Load:
    seconds = sum(sample.seconds for sample in samples)
    return Load(
        *(
            sum(getattr(sample.load, name) * sample.seconds for sample in samples) / (seconds or 1)
            for name in vars(Load())
        )
    )


def classify(seconds: float, uses: Sequence[ProcessUse], load: Load) -> Moment:
    """By the cores that were asked for, so that a mask or a busy machine does not mislead."""
    if load.throttled:
        return Moment.THROTTLED
    cores = load.own + load.waiting
    if cores < _IDLE_CORES or not uses:
        return Moment.IDLE
    top = max(uses, key=lambda use: use.cpu)
    others = _beside(top, uses)
    if top.pool_threads and top.cpu > _DOMINANT_SHARE * sum(use.cpu for use in uses):
        stepping = top.pool_demand / top.pool_threads / seconds
        if stepping >= _POOL_BUSY:
            return Moment.PARALLEL
        return Moment.POOL_ASLEEP if stepping < _POOL_ASLEEP else Moment.POOL_WAITING
    has_twins = any((use.parent, use.command) == (top.parent, top.command) for use in others)
    dominates = top.cpu > _DOMINANT_SHARE * sum(use.cpu for use in uses)
    # Processes that wake each other this often also queue behind each other.
    if others and max(use.sleeps for use in uses) / seconds > _RAPID_TURNS_PER_SECOND:
        if not dominates and (load.own <= _ONE_CORE or not has_twins):
            return Moment.HANDING_OVER
        cores = load.own
    if cores > _ONE_CORE:
        return Moment.PARALLEL
    if not others:
        return Moment.SINGLE
    if has_twins:
        return Moment.ONE_WORKER if dominates else Moment.IN_TURN
    # Workers that it wakes on its own CPU may have answered before it comes to wait for them.
    own_turns, other_turns = max(top.sleeps, top.exchanges), max(use.sleeps for use in others)
    # A loop that waits for a CPU makes fewer steps a second, but no fewer for its CPU time.
    unhindered_seconds = seconds * top.cpu / top.demand if top.cpu else seconds
    is_stepping = min(own_turns, other_turns) / unhindered_seconds >= _TURNS_PER_SECOND
    return Moment.BETWEEN_STEPS if is_stepping else Moment.APART


def _beside(top: ProcessUse, uses: Sequence[ProcessUse]) -> list[ProcessUse]:
    """The other processes, but for the shells and launchers that only wait for `top`."""
    others, parent = {use.pid: use for use in uses if use is not top}, top.parent
    while parent in others and not others[parent].sleeps:
        parent = others.pop(parent).parent
    return list(others.values())


class Timeline:
    def __init__(self) -> None:
        self.has_library = False
        self._samples: list[Sample] = []
        self._processes: dict[int, ProcessUse] = {}
        self._masks: dict[tuple[int, ...], tuple[int, ...]] = {}  # one copy of each

    def add(self, seconds: float, uses: Sequence[ProcessUse], load: Load) -> Sample:
        active = [use for use in uses if use.demand > _ACTIVE_CORES * seconds]
        mask = tuple(sorted({cpu for use in active for cpu in use.mask}))
        self._samples.append(
            Sample(
                seconds,
                classify(seconds, uses, load),
                max(uses, key=lambda use: use.cpu).pid if uses else 0,
                load,
                self._masks.setdefault(mask, mask),
                len(active),
                sum(use.busy_threads for use in active),
            )
        )
        for use in uses:
            self._processes[use.pid] = _joined(self._processes.get(use.pid), use)
        return self._samples[-1]

    def finish(self, machine: CpuLimits, split: Split | None, exit_status: int | None) -> Watched:
        return Watched(
            machine, self._samples, self._processes, split, exit_status, self.has_library
        )


def _joined(earlier: ProcessUse | None, use: ProcessUse) -> ProcessUse:
    if earlier is None:
        return use
    return dataclasses.replace(
        use if use.cpu else earlier,  # a process that has ended has no command line
        cpu=earlier.cpu + use.cpu,
        waiting=earlier.waiting + use.waiting,
        sleeps=earlier.sleeps + use.sleeps,
        threads=max(earlier.threads, use.threads),
        busy_threads=max(earlier.busy_threads, use.busy_threads),
    )
