"""The cells that `envscale extend` adds to a study. No stored cell or result is ever changed."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from envscale.conf import keys
from envscale.conf.config import Config, NodeType, load_config
from envscale.conf.expand import MAX_CELLS, MAX_TIME_FOR_A_PRECISION
from envscale.conf.library import Library
from envscale.conf.overrides import split_override
from envscale.conf.plan import Part, check_amounts
from envscale.conf.tree import value_at
from envscale.errors import UsageError
from envscale.launcher.grouping import with_allowances
from envscale.study.folder import Study
from envscale.study.resultfile import ResultError, read_summary
from envscale.study.spec import CellSpec

_Overrides = Mapping[str, str]  # each as it was typed, by its key

_GOALS = ("repeats", "precision", "max_time")
# Each value of these makes a row of its own. So does one of any key that the study sweeps.
_ROWS = ("env", "env.id", "method", "method.python", "seed", "pause", *keys.COUNTS)
_ROW_PREFIXES = ("method.options.", "placement.", "params.", "slurm.")
# A packaged sweep may have changed since the study was made.
_KEPT = ("duration", "warmup", "turn", "repeats")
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
    for key in keys.NODE_KEYS:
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
        keys.kind_of(key)
        adds = key in (*_GOALS, *_ROWS, *swept) or key.startswith(_ROW_PREFIXES)
        if not adds or typed.startswith("~"):
            raise UsageError(
                f"{typed[:100]} would change what the study's cells mean. `extend` adds methods, "
                "envs, counts, seeds, repeats, or values of a key that is swept already; for "
                f"another {key}, run a new study and `envscale report` the two together"
            )


def _more_repeats(study: Study, overrides: Sequence[str]) -> Iterator[CellSpec]:
    """For each point, one more cell, which a report joins to the others there."""
    goals = {}
    for key, values in keys.layer_of_overrides(overrides, Library()).items():
        if len(values[:2]) > 1 or isinstance(values[0], str):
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
    if len(layers) > _MOST_PLANS:
        raise UsageError("the study has been extended in too many ways; start another")
    before = [cell for layer in layers for cell in plan({**layer, **goals})]
    grown = _distinct({**layer, **goals, **given} for layer in layers)
    after = list(itertools.chain.from_iterable(map(plan, grown)))
    _check_same_files(study, before)
    if "method" not in given:
        methods = {cell.method.name for cell in study.cells}
        after = [cell for cell in after if cell.method.name in methods]
    if not given.keys() & {"num_envs", "batch_size"}:
        after = _with_stored_shapes(study, before, after)
    stored = {cell.point for cell in study.cells}
    added = {key for key in given if key not in _GOALS}
    return list({c.point: _swept(c, added) for c in after if c.point not in stored}.values())


def _distinct(layers: Iterable[_Overrides]) -> list[_Overrides]:
    return list({frozenset(layer.values()): layer for layer in layers}.values())


def _config(study: Study, layer: _Overrides, folders: Sequence[Path]) -> Config:
    first = by_key(study.origin.overrides)
    planned = [cell for cell in study.cells if not cell.first_repeat]
    values = {key: {getattr(cell, key) for cell in planned} for key in _KEPT}
    kept = [f"{key}={found.pop()}" for key, found in values.items() if len(found) == 1]
    command = study.origin.config.get("command", ())
    config = load_config([*study.origin.overrides, *kept, *layer.values()], folders, command)
    if "workers" not in layer or "workers" in first or "method" in layer:
        return config
    # They join the sweep's own, so a rule that keeps the for-loop at one worker still does.
    typed = dict(config.sweep.overrides)
    axes = config.sweep.axes | {"workers": typed.pop("workers")}
    sweep = dataclasses.replace(config.sweep, axes=axes, overrides=typed)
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


def _with_stored_shapes(
    study: Study, before: Sequence[CellSpec], after: Sequence[CellSpec]
) -> list[CellSpec]:
    """A method's default shape may have changed. Its curve goes on with the one that it had."""

    def shapeless(cell: CellSpec) -> str:
        return dataclasses.replace(cell, num_envs=0, batch_size=0).point

    points, stored = {c.point for c in study.cells}, {shapeless(c): c for c in study.cells}
    changed = {
        (new.env.label, new.method.name): (old.num_envs, new.num_envs)
        for new in before
        if new.point not in points and (old := stored.get(shapeless(new)))
    }

    def reshaped(cell: CellSpec) -> CellSpec:
        old, new = changed.get((cell.env.label, cell.method.name), (1, 1))
        envs, batch = (max(1, count * old // new) for count in (cell.num_envs, cell.batch_size))
        return dataclasses.replace(cell, num_envs=envs, batch_size=batch)

    return list(map(reshaped, after))


def _swept(cell: CellSpec, added: set[str]) -> CellSpec:
    """So that its description tells it from the cells before it."""
    plain = {key: getattr(cell, key) for key in added & {"seed", "pause", "nodes", "workers"}}
    plain |= {key: value_at(vars(cell), key) for key in added if key.startswith("params.")}
    return dataclasses.replace(cell, axes=cell.axes | plain)
