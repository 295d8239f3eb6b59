"""What to measure: a cell, and each rank's share of it."""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from envscale.study.masking import Secrets, may_hold_secret
from envscale.study.records import to_json

# Any other setting counts only where it is not the default, so that adding one changes no id.
_ALWAYS_IN_ID = frozenset(
    {"env", "method", "workers", "num_envs", "batch_size", "duration", "warmup", "repeats", "seed"}
    | {"placement", "nodes", "hardware"}
)


@dataclass(frozen=True)
class EnvSpec:
    """The task. Its fields are the keys of a file in conf/env."""

    id: str  # a Gymnasium id, or module:name
    name: str = ""  # the label in tables; the id if empty
    kwargs: dict[str, Any] = field(default_factory=dict)
    action_scale: float = 1.0  # continuous actions span this share of their range

    @property
    def label(self) -> str:
        return self.name or self.id


@dataclass(frozen=True)
class MethodSpec:
    """The way of stepping. Its fields are the keys of a file in conf/method."""

    name: str
    python: str | None = None  # the interpreter of its ranks; this one if None
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class CellSpec:
    """One point of a study. `workers`, `num_envs` and `batch_size` count one machine's."""

    env: EnvSpec
    method: MethodSpec
    workers: int
    num_envs: int
    batch_size: int
    duration: float = 2.0  # seconds counted in each repeat
    warmup: float = 0.5
    repeats: int = 3
    seed: int = 0
    placement: dict[str, Any] = field(default_factory=dict)  # the request; the launcher reads it
    nodes: int = 1  # machines that run the cell at once
    hardware: str = "local"
    axes: dict[str, Any] = field(default_factory=dict)  # each swept key with its value here
    pause: float = 0.0  # seconds for which the calling thread is busy before each step
    turn: float = 0.025  # seconds counted at a time beside the cells that it is compared with
    precision: float = 0.0  # repeat until the intervals' half-widths are this share; 0: do not
    max_time: float = 0.0  # seconds in which the study may repeat; 0: just `repeats`
    allowance: float = 0.0  # this cell's share of `max_time`
    first_repeat: int = 0  # a cell that `extend` adds to another's repeats counts on from there
    command: tuple[str, ...] = ()  # a user's program, with {placeholders}; a repeat is a run of it
    params: dict[str, Any] = field(default_factory=dict)  # what {params.NAME} stands for
    node_type: dict[str, str | None] = field(default_factory=dict)  # the swept keys of its nodes
    concurrent: bool = False  # other cells may run beside it, so that its times are shared

    @functools.cached_property
    def id(self) -> str:
        """A file name that depends on the settings alone, not on which of them were swept."""
        words = re.sub(r"\W+", "_", self.env.label, flags=re.ASCII)[:40], self.method.name[:40]
        return f"{'-'.join(words)}-w{self.workers}-{self._digest()}"

    @functools.cached_property
    def point(self) -> str:
        """The same for cells that differ only in how often they are repeated."""
        return self._digest("repeats", "precision", "max_time", "first_repeat")

    def _digest(self, *ignored: str) -> str:
        settings = {
            name: getattr(self, name)
            for name, default in _DEFAULTS.items()
            if name not in ("axes", "allowance", *ignored)
            and (name in _ALWAYS_IN_ID or getattr(self, name) != default)
        }
        settings |= {"duration": float(self.duration), "warmup": float(self.warmup)}
        settings["env"] = vars(self.env) | {"action_scale": float(self.env.action_scale)}
        text = json.dumps(settings, sort_keys=True, default=vars)
        if may_hold_secret(text):  # a digest of a secret would let anyone try out guesses
            texts = {name: settings[name] for name in TEXT_FIELDS if name in settings}
            text = json.dumps(settings | _masked(to_json(texts)), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:12]


@functools.lru_cache(maxsize=1024)
def _masked(settings: str) -> Any:
    """Cached, since most cells differ only in numbers."""
    data = json.loads(settings)
    return Secrets(data).masked(data)


NUMBER_FIELDS = {each.name for each in dataclasses.fields(CellSpec) if each.type in (int, float)}
TEXT_FIELDS = [each.name for each in dataclasses.fields(CellSpec) if each.name not in NUMBER_FIELDS]
_DEFAULTS = {
    each.name: each.default_factory() if callable(each.default_factory) else each.default
    for each in dataclasses.fields(CellSpec)
}


@dataclass(frozen=True)
class PlannedPlacement:
    """Where the launcher put one rank."""

    workers: int
    cpus: tuple[int, ...] = ()  # one per worker, the main thread's first; empty leaves it unbound
    pin_threads: bool = True  # False: the threads float inside `cpus`
    memory_nodes: tuple[int, ...] = ()  # where its pages belong; empty if anywhere will do
    memory_policy: str = "default"  # the policy in force, after any fallback
    prefix: tuple[str, ...] = ()  # the numactl words before its command; empty if it binds itself
    notes: tuple[str, ...] = ()  # fallbacks taken
    gpu: str = ""  # the bus id, or else the number, of the one that it alone sees


@dataclass(frozen=True)
class RankSpec:
    """All that one measuring process is told."""

    cell: CellSpec
    placement: PlannedPlacement
    num_envs: int
    batch_size: int
    repeat: int = 0
    node: int = 0
    rank: int = 0  # counted within its node
    seed: int = 0


def share_out(
    cell: CellSpec, placements: Sequence[PlannedPlacement], repeat: int = 0, node: int = 0
) -> tuple[RankSpec, ...]:
    """Split one machine's envs and batch over its ranks, in proportion to their workers."""
    workers = [placement.workers for placement in placements]
    envs = _apportion(cell.num_envs, workers)
    batches = _apportion(cell.batch_size, envs)
    first_seed = cell.seed + ((cell.first_repeat + repeat) * cell.nodes + node) * cell.num_envs
    return tuple(
        RankSpec(
            cell=cell,
            placement=placement,
            num_envs=envs[rank],
            batch_size=min(batches[rank], envs[rank]),
            repeat=repeat,
            node=node,
            rank=rank,
            seed=first_seed + sum(envs[:rank]),
        )
        for rank, placement in enumerate(placements)
    )


def _apportion(total: int, weights: Sequence[int]) -> list[int]:
    """Shares that sum to `total`, except that none is less than one."""
    shares = [max(1, total * weight // sum(weights)) for weight in weights]
    ranks = range(len(weights))
    while sum(shares) < total:
        shares[min(ranks, key=lambda rank: shares[rank] / weights[rank])] += 1
    while sum(shares) > total and max(shares) > 1:
        shares[shares.index(max(shares))] -= 1
    return shares
