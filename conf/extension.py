"""The cells that `envscale extend` adds to a study. No stored cell or result is ever changed."""

import collections
import contextlib
import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from envscale.conf.config import Config, NodeType, load_config, slurm_change
from envscale.conf.expand import MAX_TIME_FOR_A_PRECISION, Part
from envscale.conf.interpolation import escaped
from envscale.conf.layers import layer_of_overrides
from envscale.conf.library import Library
from envscale.conf.overrides import split_override
from envscale.conf.plan import make_plan, part_for, plan_of, with_single_nodes
from envscale.conf.schema import COUNTS, NODE_KEYS, is_within, type_of
from envscale.conf.tree import value_at
from envscale.errors import UsageError
from envscale.launcher.dispatch.runs import Run, stored_profile
from envscale.launcher.grouping import with_allowances
from envscale.launcher.plan import check_amounts, check_size
from envscale.launcher.topology import detect
from envscale.slurm.config import SlurmConfig
from envscale.slurm.request import checked, request_for
from envscale.slurm.site import Target, target_for
from envscale.study.folder import Study, known_secrets
from envscale.study.masking import Secrets
from envscale.study.resultfile import ResultError, read_summary
from envscale.study.spec import CellSpec

_Overrides = dict[str, str]  # each as it was typed, by its key

_GOALS = ("repeats", "precision", "max_time")
# Each value of these makes a row of its own. So does one of any key that the study sweeps.
_ROWS = ("env", "env.id", "method", "method.python", "seed", "pause", *COUNTS)
_ROW_GROUPS = ("method.options", "placement", "params", "slurm")
_TIMING = ("duration", "warmup", "turn", "repeats")  # new cells have the study's own
_MOST_PLANS = 64


class Extension:
    """Its constructor and `cells` raise UsageError."""

    def __init__(
        self, study: Study, overrides: list[str], config_dirs: list[Path], runs: Sequence[Run]
    ) -> None:
        self._study, self._runs = study, runs
        stored = map(Path, study.origin.config.get("config_dirs", ()))
        self._folders = [*config_dirs, *(folder for folder in stored if folder.is_dir())]
        self._on_cluster = study.origin.config.get("slurm") is not None
        self._targets: dict[str, Target] = {}
        self.given = _by_key(overrides)
        # A partition or a constraint is another node type. Other slurm. keys change the request.
        adding = NODE_KEYS if self._on_cluster else ()
        request = [key for key in self.given if key.startswith("slurm.") and key not in adding]
        self.change = slurm_change(study, [self.given.pop(key) for key in request])
        _check_keys(study, self.given)

    def cells(self) -> list[CellSpec]:
        """More repeats of the stored cells, and the points that are new."""
        goals = [self.given[key] for key in _GOALS if key in self.given]
        cells = list(_more_repeats(self._study, goals)) if goals else []
        if len(goals) < len(self.given):
            cells += self._new_points()
        check_size(len(self._study.cells) + len(cells))
        return with_allowances(cells)

    def _new_points(self) -> list[CellSpec]:
        """The new values beside every combination that the study has, its extensions' included."""
        study, given = self._study, self.given
        combinations: list[_Overrides] = [{}]
        goals = {key: given[key] for key in _GOALS if key in given}
        for earlier in map(_by_key, study.extensions):
            goals |= {key: earlier[key] for key in _GOALS if key in earlier and key not in given}
            added = {key: earlier[key] for key in earlier if key not in _GOALS}
            combinations = _distinct([*combinations, *(each | added for each in combinations)])
            if len(combinations) > _MOST_PLANS:
                raise UsageError("the study has been extended in too many ways; start another")
        cells = self._planned(each | goals | given for each in combinations)
        replanned = self._planned(each | goals for each in combinations)
        _check_same_envs(study, replanned)
        if "workers" in given:  # a curve needs one batch shape, and the default may have changed
            measured = set(map(_shapeless, study.cells))
            cells += [cell for cell in replanned if _shapeless(cell) in measured]
        if "method" not in given:
            methods = {cell.method.name for cell in study.cells}
            cells = [cell for cell in cells if cell.method.name in methods]
        stored = {cell.point for cell in study.cells}
        new = {cell.point: cell for cell in cells if cell.point not in stored}
        return [_with_axes(cell, given) for cell in new.values()]

    def _planned(self, combinations: Iterable[_Overrides]) -> list[CellSpec]:
        cells: list[CellSpec] = []
        for config in map(self._config, _distinct(combinations)):
            if self._on_cluster:
                single = with_single_nodes(config, self._target_for)
                parts = [self._part(config, node_type) for node_type in single.node_types]
                cells += plan_of(config, parts).cells
            else:
                cells += make_plan(config, detect()).cells
        return cells

    def _target_for(self, slurm: SlurmConfig) -> Target:
        return target_for(checked(slurm), stored_profile(self._study))

    def _config(self, added: _Overrides) -> Config:
        study, first = self._study, self._study.origin.overrides
        planned = [cell for cell in study.cells if not cell.first_repeat]
        values = {key: {getattr(cell, key) for cell in planned} for key in _TIMING}
        timing = [f"{key}={found.pop()}" for key, found in values.items() if len(found) == 1]
        command = study.origin.config.get("command", ())
        config = load_config([*first, *timing, *added.values()], self._folders, command)
        if command:  # a program keeps its name
            config.sweep.defaults["env.id"] = [escaped(study.cells[0].env.id)]
        if "workers" in added and "workers" not in _by_key(first) and "method" not in added:
            # They join the sweep's own, so a rule that keeps the for-loop at one worker still does.
            config.sweep.in_files["workers"] = config.sweep.overrides.pop("workers")
        return dataclasses.replace(config, hardware=stored_profile(study))

    def _part(self, config: Config, node_type: NodeType) -> Part:
        """Told apart by the keys that the study swept at first, and by any changed since."""
        study, settings = self._study, node_type.settings
        origin = study.origin.config
        first = origin.get("sites", {}).get(settings["site"], origin["slurm"])
        axes = {}
        for key in NODE_KEYS:
            name, value = key.removeprefix("slurm."), value_at(settings, key)
            if name in study.cells[0].node_type or value not in (None, first.get(name, value)):
                axes[key] = value
        node_type = NodeType(axes, settings)
        if repr(axes) not in self._targets:
            request = request_for(study, node_type.keys, self._runs, self.change)
            self._targets[repr(axes)] = target_for(request, config.hardware)
        part = part_for(config, node_type, self._targets[repr(axes)])
        for cell in study.cells:
            if cell.node_type == node_type.keys:  # nodes that the study has keep their label
                return part._replace(label=cell.hardware)
        if any(cell.hardware == part.label and not cell.node_type for cell in study.cells):
            return part._replace(node_type=NodeType({}, settings))  # the default partition, by name
        return part


def _by_key(overrides: Iterable[str]) -> _Overrides:
    return {split_override(each)[0]: each for each in overrides}


def _distinct(combinations: Iterable[_Overrides]) -> list[_Overrides]:
    return list({frozenset(each.values()): each for each in combinations}.values())


def _shapeless(cell: CellSpec) -> str:
    return dataclasses.replace(cell, num_envs=0, batch_size=0).point


def _check_keys(study: Study, given: _Overrides) -> None:
    swept = {key for cell in study.cells for key in cell.axes} - {"site"}
    for key, typed in given.items():
        type_of(key)
        adds = key in (*_GOALS, *_ROWS, *swept) or is_within(key, *_ROW_GROUPS)
        if not adds or typed.startswith("~"):
            raise UsageError(
                f"{typed[:100]} would change what the study's cells mean. `extend` adds methods, "
                "envs, counts, seeds, repeats, or values of a key that is swept already; for "
                f"another {key}, run a new study and `envscale report` the two together"
            )


def _more_repeats(study: Study, overrides: Sequence[str]) -> Iterator[CellSpec]:
    """For each point, one more cell, which a report joins to the others there."""
    goals: dict[str, Any] = {"precision": 0.0}
    for key, values in layer_of_overrides(overrides, Library()).items():
        if len(values) > 1 or isinstance(values[0], str):
            raise UsageError(f"`extend` takes one plain value of {key}")
        goals[key] = values[0]
    goals.setdefault("max_time", MAX_TIME_FOR_A_PRECISION if goals["precision"] else 0.0)
    check_amounts(dataclasses.replace(study.cells[0], **goals))
    counts: dict[str, int] = collections.Counter()
    for cell in study.cells:
        counts[cell.point] += _repeats_of(study, cell)
    if goals.get("repeats", fewest := min(counts.values())) < fewest:
        raise UsageError(
            f"repeats={goals['repeats']} is fewer than the {fewest} that the study has; `extend` "
            "takes the new total, and removes nothing"
        )
    for cell in study.cells:
        if (count := counts.pop(cell.point, None)) is not None:
            more = max(goals.get("repeats", 0) - count, 1 if goals["max_time"] else 0)
            if more:
                wanted = dataclasses.replace(cell, **goals)
                yield dataclasses.replace(wanted, first_repeat=count, repeats=more)


def _repeats_of(study: Study, cell: CellSpec) -> int:
    if cell.max_time:
        with contextlib.suppress(ResultError):
            if (summary := read_summary(study.result_path(cell.id))).status == "ok":
                return len(summary.steps_per_second)
    return cell.repeats


def _check_same_envs(study: Study, replanned: Sequence[CellSpec]) -> None:
    def settings(cell: CellSpec) -> str:
        env = vars(cell.env) | {"name": cell.env.label}
        return json.dumps(env | {"params": cell.params}, sort_keys=True)

    stored = collections.defaultdict(set)
    for cell in study.cells:
        stored[cell.env.label].add(settings(cell))
    for cell in replanned:
        if cell.env.label in stored and settings(cell) not in stored[cell.env.label]:
            now = Secrets(cell, known=known_secrets(study)).masked_output(settings(cell))
            raise UsageError(
                f"env={cell.env.label} has changed since the study was made, to {now}, "
                "so new cells would not be like the old; restore what set it, or run a new study"
            )


def _with_axes(cell: CellSpec, given: _Overrides) -> CellSpec:
    """So that its description tells it from the cells before it."""
    keys = [key for key in given if is_within(key, "seed", "pause", "nodes", "workers", "params")]
    added = {key: value_at(vars(cell), key) for key in keys}
    return dataclasses.replace(cell, axes=cell.axes | added)
