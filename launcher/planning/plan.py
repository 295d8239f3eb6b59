"""A study before it starts: its cells, each of them checked."""

import datetime
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envscale.conf.schema import SlurmConfig
from envscale.conf.yamlfile import typed_by_looks
from envscale.errors import UsageError
from envscale.jobs.availability import check_cell
from envscale.jobs.methods import METHODS
from envscale.launcher.planning.config import Config
from envscale.launcher.planning.estimates import with_allowances
from envscale.launcher.planning.expand import Expansion
from envscale.launcher.planning.keys import CELL_KEYS
from envscale.launcher.repeat import plan_ranks
from envscale.launcher.topology import Topology
from envscale.launcher.topology.model import counted
from envscale.study.folder import Origin, Study, check_vacant
from envscale.study.records import to_json
from envscale.study.spec import CellSpec

MAX_ENVS = 2**24
MAX_REPEATS = 1_000
MAX_SECONDS = 86_400


@dataclass(frozen=True)
class Plan:
    config: Config
    machine: Topology
    cells: tuple[CellSpec, ...]
    notices: tuple[str, ...]

    def as_study(self, slurm: SlurmConfig | None) -> Study:
        """The study that this would be. Nothing is written yet."""
        check_vacant(self.config.out)
        created = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        origin = Origin(created, self.config.overrides, str(Path.cwd()), self.config.shared(slurm))
        return Study(self.config.out.absolute(), self.cells, origin)

    def configs(self) -> Iterator[dict[str, Any]]:
        """For each cell, every key with its final value."""
        shared = self.config.shared(self.config.slurm)
        del shared["config_dirs"]
        shared["out"] = str(self.config.out)
        if "<" in (self.config.hardware.topology or ""):
            shared["hardware"]["topology"] = f"hwloc XML of {self.machine.shape}"
        own = dict.fromkeys(key.partition(".")[0] for key in CELL_KEYS)
        for cell in self.cells:
            yield json.loads(to_json({key: getattr(cell, key) for key in own} | shared))


def make_plan(config: Config, machine: Topology, place: str = "local") -> Plan:
    """`place` labels the results if no hardware profile does. Raises UsageError for a bad cell."""
    label = place if config.hardware.name == "detect" else config.hardware.name
    expansion = Expansion(config, machine, label)
    cells = with_allowances(expansion.cells())
    for cell in cells:
        check_amounts(cell)
        check_cell(cell)
        _check_shares(cell, len(plan_ranks(cell, machine)))
    notices = [*config.notices, *dict.fromkeys(_quoted_settings(cells))]
    notices += map(_ignored_batch, expansion.ignored_batches)
    if expansion.left_out:
        left_out = counted(expansion.left_out, "cell")
        notices.append(f"left out {left_out} whose batch_size is more than num_envs")
    return Plan(config, machine, tuple(cells), tuple(notices))


def _ignored_batch(method: str) -> str:
    twin = f"{method.removesuffix('_sync')}_async"
    instead = f"; method={twin} takes batches" if twin in METHODS else ""
    return f"{method} steps all its envs at once, so it ignores batch_size{instead}"


def _quoted_settings(cells: Iterable[CellSpec]) -> Iterator[str]:
    """No schema types an env's settings, and to Python the text "false" is true."""
    for cell in cells:
        for name, value in cell.env.kwargs.items():
            if isinstance(value, str) and typed_by_looks(value) != value:
                yield f"env.kwargs.{name} is the text {value!r}; if it is not text, drop the quotes"


def check_amounts(cell: CellSpec) -> None:
    limits = {
        "duration": (0.001, MAX_SECONDS),
        "warmup": (0, MAX_SECONDS),
        "pause": (0, 60),
        "turn": (0.001 if cell.turn else 0, MAX_SECONDS),
        "max_time": (0, 365 * MAX_SECONDS),
        "repeats": (1, MAX_REPEATS),
        "num_envs": (1, MAX_ENVS),
        "seed": (0, 2**31 - 1),
    }
    for key, (least, most) in limits.items():
        if not least <= (value := getattr(cell, key)) <= most:
            raise UsageError(f"{key} must be from {least} to {most:,}, not {value}")


def _check_shares(cell: CellSpec, ranks: int) -> None:
    """Every rank steps an env, so a smaller count would be a false label."""
    for key in ("num_envs", "batch_size"):
        if (count := getattr(cell, key)) < ranks:
            raise UsageError(
                f"{key}={count} is too few for the {ranks} ranks of {cell.method.name} at "
                f"workers={cell.workers}; it counts all ranks together"
            )
