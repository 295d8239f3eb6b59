"""The cells that `envscale extend` adds to a study. No stored cell or result is ever changed."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from envscale.conf.config import Config, NodeType, load_config
from envscale.conf.expand import MAX_TIME_FOR_A_PRECISION
from envscale.conf.interpolation import escaped
from envscale.conf.layers import layer_of_overrides
from envscale.conf.library import Library
from envscale.conf.overrides import split_override
from envscale.conf.plan import Part
from envscale.conf.schema import COUNTS, NODE_KEYS, is_within, type_of
from envscale.conf.tree import value_at
from envscale.errors import UsageError
from envscale.launcher.grouping import with_allowances
from envscale.launcher.planning.plan import MAX_CELLS, check_amounts
from envscale.study.folder import Study
from envscale.study.resultfile import ResultError, read_summary
from envscale.study.spec import CellSpec

_Overrides = Mapping[str, str]  # each as it was typed, by its key

_GOALS = ("repeats", "precision", "max_time")
# Each value of these makes a row of its own. So does one of any key that the study sweeps.
_ROWS = ("env", "env.id", "method", "method.python", "seed", "pause", *COUNTS)
_ROW_GROUPS = ("method.options", "placement", "params", "slurm")
_TIMING = ("duration", "warmup", "turn", "repeats")  # new cells have the study's own
_MOST_PLANS = 64


def by_key(overrides: Iterable[str]) -> dict[str, str]:
    return {split_override(each)[0]: each for each in overrides}


def new_cells(
    study: Study,
    overrides: Sequence[str],
    config_dirs: Sequence[Path],
    plan: Callable[[Config], Sequence[CellSpec]],
) -> list[CellSpec]:
    """More repeats of the stored cells, and the points that are new. Raises UsageError."""
    given = by_key(overrides)
    _check_keys(study, given)
    cells = list(_more_repeats(study, [given[key] for key in _GOALS if key in given]))
    if given.keys() - set(_GOALS):
        stored = study.origin.config.get("config_dirs", ())
        folders = [*config_dirs, *(path for path in map(Path, stored) if path.is_dir())]
        cells += _new_points(study, given, lambda each: plan(_config(study, each, folders)))
    if len(study.cells) + len(cells) > MAX_CELLS:
        raise UsageError(f"the study would pass the limit of {MAX_CELLS:,} cells; start another")
    return with_allowances(cells)


def as_stored(study: Study, node_type: NodeType) -> NodeType:
    """Told apart by the keys that the study swept at first, and by any changed since."""
    config, site = study.origin.config, node_type.settings["site"]
    first = config.get("sites", {}).get(site, config["slurm"])
    axes = {}
    for key in NODE_KEYS:
        name, value = key.removeprefix("slurm."), value_at(node_type.settings, key)
        if name in study.cells[0].node_type or value not in (None, first.get(name, site)):
            axes[key] = value
    return NodeType(axes, node_type.settings)


def with_stored_label(study: Study, part: Part) -> Part:
    """Nodes that the study has keep their label, and the default partition is not new by name."""
    for cell in study.cells:
        if cell.node_type == part.node_type.keys:
            return part._replace(label=cell.hardware)
    if any(cell.hardware == part.label and not cell.node_type for cell in study.cells):
        return part._replace(node_type=NodeType({}, part.node_type.settings))
    return part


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
    goals = {}
    for key, values in layer_of_overrides(overrides, Library()).items():
        if len(values) > 1 or isinstance(values[0], str):
            raise UsageError(f"`extend` takes one plain value of {key}")
        goals[key] = values[0]
    if not goals:
        return
    precision = goals.get("precision", 0.0)
    max_time = goals.get("max_time", MAX_TIME_FOR_A_PRECISION if precision else 0.0)
    check_amounts(dataclasses.replace(study.cells[0], **goals))
    points: dict[str, tuple[CellSpec, int]] = {}
    for cell in study.cells:
        first, count = points.get(cell.point, (cell, 0))
        points[cell.point] = first, count + _repeats_of(study, cell)
    fewest = min(count for _, count in points.values())
    if goals.get("repeats", fewest) < fewest:
        raise UsageError(
            f"repeats={goals['repeats']} is fewer than the {fewest} that the study has; `extend` "
            "takes the new total, and removes nothing"
        )
    for cell, count in points.values():
        more = max(goals.get("repeats", 0) - count, 1 if max_time else 0)
        if more:
            yield dataclasses.replace(
                cell, first_repeat=count, repeats=more, precision=precision, max_time=max_time
            )


def _repeats_of(study: Study, cell: CellSpec) -> int:
    if cell.max_time:
        with contextlib.suppress(ResultError):
            if (summary := read_summary(study.result_path(cell.id))).status == "ok":
                return len(summary.steps_per_second)
    return cell.repeats


def _new_points(
    study: Study, given: _Overrides, plan: Callable[[_Overrides], Sequence[CellSpec]]
) -> list[CellSpec]:
    """The new values beside every combination that the study has, earlier extensions' included."""
    layers: list[_Overrides] = [{}]
    goals: dict[str, str] = {}
    for extension in map(by_key, study.extensions):
        goals |= {key: extension.pop(key) for key in _GOALS if key in extension}
        layers = _distinct([*layers, *({**layer, **extension} for layer in layers)])
    goals |= {key: given[key] for key in _GOALS if key in given}
    if len(layers) > _MOST_PLANS:
        raise UsageError("the study has been extended in too many ways; start another")
    grown = _distinct({**layer, **goals, **given} for layer in layers)
    cells = [cell for layer in grown for cell in plan(layer)]
    replanned = [cell for layer in layers for cell in plan({**layer, **goals})]
    _check_same_files(study, replanned)
    if "workers" in given:  # a curve needs one batch shape, and the default may have changed
        measured = set(map(_shapeless, study.cells))
        cells += [cell for cell in replanned if _shapeless(cell) in measured]
    if "method" not in given:
        methods = {cell.method.name for cell in study.cells}
        cells = [cell for cell in cells if cell.method.name in methods]
    stored = {cell.point for cell in study.cells}
    return list({c.point: _swept(c, set(given)) for c in cells if c.point not in stored}.values())


def _shapeless(cell: CellSpec) -> str:
    return dataclasses.replace(cell, num_envs=0, batch_size=0).point


def _distinct(layers: Iterable[_Overrides]) -> list[_Overrides]:
    return list({frozenset(layer.values()): layer for layer in layers}.values())


def _config(study: Study, layer: _Overrides, folders: Sequence[Path]) -> Config:
    first = by_key(study.origin.overrides)
    planned = [cell for cell in study.cells if not cell.first_repeat]
    values = {key: {getattr(cell, key) for cell in planned} for key in _TIMING}
    kept = [f"{key}={found.pop()}" for key, found in values.items() if len(found) == 1]
    command = study.origin.config.get("command", ())
    config = load_config([*study.origin.overrides, *kept, *layer.values()], folders, command)
    sweep = config.sweep
    if command:  # a program keeps its name
        defaults = sweep.defaults | {"env.id": [escaped(study.cells[0].env.id)]}
        sweep = dataclasses.replace(sweep, defaults=defaults)
    if "workers" in layer and "workers" not in first and "method" not in layer:
        # They join the sweep's own, so a rule that keeps the for-loop at one worker still does.
        overrides = dict(sweep.overrides)
        in_files = sweep.in_files | {"workers": overrides.pop("workers")}
        sweep = dataclasses.replace(sweep, in_files=in_files, overrides=overrides)
    return dataclasses.replace(config, sweep=sweep)


def _check_same_files(study: Study, planned_now: Sequence[CellSpec]) -> None:
    envs: dict[str, set[str]] = {}
    for cell in study.cells:
        envs.setdefault(cell.env.label, set()).add(repr(_settings(cell)))
    for cell in planned_now:
        if repr(now := _settings(cell)) not in envs.get(cell.env.label, {repr(now)}):
            raise UsageError(
                f"env={cell.env.label} has changed since the study was made, to {now}, so new "
                "cells would not be like the old; restore what set it, or run a new study"
            )


def _settings(cell: CellSpec) -> dict[str, object]:
    kwargs = dict(sorted(cell.env.kwargs.items()))
    env = {"id": cell.env.id, "kwargs": kwargs, "action_scale": float(cell.env.action_scale)}
    return {"params": dict(sorted(cell.params.items()))} | env if cell.command else env


def _swept(cell: CellSpec, added: set[str]) -> CellSpec:
    """So that its description tells it from the cells before it."""
    plain = {key: getattr(cell, key) for key in added & {"seed", "pause", "nodes", "workers"}}
    plain |= {key: value_at(vars(cell), key) for key in added if key.startswith("params.")}
    return dataclasses.replace(cell, axes=cell.axes | plain)
