"""What one rank measured in one repeat."""

from dataclasses import dataclass, field

from envscale.study.spec import PlannedPlacement


@dataclass(frozen=True)
class ObservedThread:
    """One thread of the rank or of a child process, as the kernel reports it."""

    pid: int
    tid: int
    name: str
    cpus: tuple[int, ...]  # its affinity mask
    cpu_seconds: float = 0.0  # used during the window
    worker: int | None = None  # its index in the planned CPUs, if it is pinned to one


@dataclass(frozen=True)
class ObservedPlacement:
    """Where a rank really ran, read back after its window."""

    threads: tuple[ObservedThread, ...] = ()
    memory_policy: str = ""  # the kernel's word for it, such as "prefer:1"
    buffer_pages: dict[str, int] = field(default_factory=dict)  # NUMA node -> pages
    mismatches: tuple[str, ...] = ()  # how this differs from the plan; the launcher fills it in


@dataclass(frozen=True)
class Conditions:
    """What else could have affected the window. None where the machine does not tell."""

    load: float | None = None  # one-minute load average before the rank started
    foreign_share: float | None = None  # of the rank's CPUs' time, used by other processes
    steal_share: float | None = None  # of the rank's CPUs' time, taken by the hypervisor
    throttled_seconds: float | None = None  # held back by the cgroup's CPU quota
    thermal_throttles: int | None = None
    frequency_mhz: float | None = None  # mean over the rank's CPUs, as the window ends
    late_seconds: float = 0.0  # how long after the common start its window opened
    watts: float | None = None  # of the node's CPU packages, whatever ran on them


@dataclass(frozen=True)
class Cause:
    """Why something does not scale."""

    name: str
    loss: float  # the share of the time that would be saved if this alone were gone
    evidence: str
    advice: str


@dataclass(frozen=True)
class RankSample:
    """`steps` env steps in `seconds`, with the evidence of how they were made."""

    repeat: int
    node: int
    rank: int
    steps: int
    seconds: float
    frame_skip: int = 1
    num_envs: int = 1
    batch_size: int = 1
    started_at: float = 0.0  # Unix time at which the window opened
    warmup_steps: int = 0
    setup_seconds: float = 0.0
    cpu_seconds: float = 0.0  # of all its threads and children during the window
    peak_memory_bytes: int = 0
    slice_seconds: tuple[float, ...] = ()  # the window in consecutive parts
    slice_steps: tuple[int, ...] = ()
    extras: dict[str, float] = field(default_factory=dict)  # a method's or command's own figures
    host: str = ""
    cpu_model: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    conditions: Conditions = Conditions()
    planned: PlannedPlacement = field(default_factory=lambda: PlannedPlacement(workers=1))
    observed: ObservedPlacement = ObservedPlacement()
    set_id: str = ""  # of the cells that it took turns with; empty for one whole window
    toured_cpus: tuple[int, ...] = ()  # where a one-worker cell took its turns, if it moved
    math_threads: dict[str, str] = field(default_factory=dict)  # the variables as it had them
    split: dict[str, float] = field(default_factory=dict)  # a command's seconds by `Timer` phase
    causes: tuple[Cause, ...] = ()  # what the watcher saw of a command
    code: str = ""  # a digest of the user's source files, as the repeat began
    earlier_attempts: int = 0  # how often this run of a program had been started before
    episode_steps: float | None = None  # a low estimate of their mean length, if enough ended
    reset_seconds: float | None = None  # a timed reset of all its envs
    unsettled: str = ""  # why this may not be the long-run rate, if it may not

    @property
    def steps_per_second(self) -> float:
        return self.steps / self.seconds
