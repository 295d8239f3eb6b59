"""Overrides and config files, composed and checked into one `Config`.

In rising order of precedence: the files of env, method, hardware and site; the sweep; the
experiment; their rules; the command line. Links are resolved after all of those.
"""

import dataclasses
import datetime
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from envscale.conf import keys
from envscale.conf.keys import NODE_KEYS, Layer, is_axis, layered
from envscale.conf.library import GROUPS, Library, user_path
from envscale.conf.overrides import split_override
from envscale.conf.sweep import Sweep, first_of, load_sweep, records_of
from envscale.conf.tree import (
    Resolver,
    Tree,
    has_link,
    literal,
    merged,
    value_at,
    without,
)
from envscale.errors import UsageError
from envscale.launcher.hardware import HardwareProfile, profile_of_xml, self_contained
from envscale.slurm.config import Change, SlurmConfig
from envscale.study.folder import Study
from envscale.study.records import from_data

_Record = TypeVar("_Record")

MAX_NODE_TYPES = 100
_DEFAULT_FOLDER = Path("outputs")
_DEFAULT_CHOICES = {"experiment": "", "sweep": "default", "site": "default", "hardware": "detect"}


@dataclass(frozen=True)
class NodeType:
    """One combination of the values of `site`, `slurm.partition` and `slurm.constraint`."""

    axes: dict[str, str | None]  # those that are swept
    settings: Tree  # the study's keys for its cells, resolved

    @property
    def keys(self) -> dict[str, str | None]:
        """As a cell stores them."""
        return {key.removeprefix("slurm."): value for key, value in self.axes.items()}

    @property
    def slurm(self) -> SlurmConfig:
        return record(SlurmConfig, self.settings, "slurm")


@dataclass(frozen=True)
class Config:
    overrides: tuple[str, ...]
    config_dirs: tuple[str, ...]
    sweep: Sweep
    node_types: tuple[NodeType, ...]
    hardware: HardwareProfile
    names_a_cluster: bool
    notices: tuple[str, ...]
    _hydra: Tree
    _resolver: Resolver

    @property
    def settings(self) -> Tree:
        return self.node_types[0].settings

    @property
    def slurm(self) -> SlurmConfig:
        return self.node_types[0].slurm

    @property
    def out(self) -> Path:
        return user_path(self.settings["out"])

    def resolved(self, cell: Tree, which: Iterable[str], node_type: NodeType) -> Tree:
        scope = literal(node_type.settings) | self._hydra
        return keys.resolved(cell, which, scope, self._resolver)

    def shared(self, slurm: SlurmConfig | None) -> dict[str, Any]:
        """What a study stores beside its cells. `slurm` is None if it runs locally."""
        stored = {"timeout": None, "config_dirs": self.config_dirs} | without(self.settings, "out")
        stored |= {"hardware": dataclasses.asdict(self.hardware)}
        if slurm and "site" in self.node_types[0].axes:
            stored["sites"] = {n.axes["site"]: dataclasses.asdict(n.slurm) for n in self.node_types}
        return stored | {"slurm": slurm and dataclasses.asdict(slurm)}


def load_config(
    overrides: Sequence[str], config_dirs: Sequence[Path] = (), command: Sequence[str] = ()
) -> Config:
    """`command` is the words after `--`, which are not searched for interpolations."""
    library, resolver = Library(config_dirs), Resolver()
    given = keys.layer_of_overrides(overrides, library)
    sweep, in_files = load_sweep(library, given, tuple(command))
    shared = {k: values for k, values in layered(in_files, given).items() if not is_axis(k)}
    chosen = {group: first_of(shared, group) or name for group, name in _DEFAULT_CHOICES.items()}
    sites = records_of(library, "site", [each or "default" for each in shared.get("site") or [""]])
    _check_removals(given, in_files, sweep, sites.values())
    own = {key: values for key, values in shared.items() if key not in GROUPS}
    if command:
        own["command"] = ()
    if first_of(own, "out") is None:
        own["out"] = [literal(str(_unused_folder(chosen["experiment"] or sweep.name)))]
    base = {"sweep": sweep.name, "hardware": _hardware(library, chosen["hardware"])}
    hydra = _hydra_node(chosen)

    def node_type(point: dict[str, Any]) -> NodeType:
        site = point.get("site", chosen["site"]) or "default"
        swept: Layer = {key: [value] for key, value in point.items() if key != "site"}
        tree = keys.with_first(base | {"site": site, "slurm": sites[site]}, layered(own, swept))
        beside = merged(hydra, sweep.common()) if has_link(tree) else {}
        settings = keys.resolved(tree, keys.STUDY_KEYS, beside, resolver)
        settings |= {"command": tuple(command)} if command else {}
        return NodeType({key: value_at(settings, key) for key in point}, settings)

    node_types = list(map(node_type, _node_points(shared)))
    _check_settings(node_types)
    return Config(
        tuple(overrides),
        tuple(str(folder.absolute()) for folder in library.folders),
        sweep,
        tuple(node_types),
        self_contained(record(HardwareProfile, node_types[0].settings, "hardware")),
        any(key == "site" or key.startswith("slurm.") for key in shared),
        tuple(library.notices),
        hydra,
        resolver,
    )


def slurm_change(study: Study, overrides: Sequence[str]) -> Change | None:
    """A mistake is refused even with no cell to send."""
    if not overrides:
        return None
    if study.origin.config.get("slurm") is None:
        raise UsageError(f"{overrides[0]:.80}: a study on this machine goes on as it was")
    changed_slurm(SlurmConfig(), overrides)
    return lambda slurm: changed_slurm(slurm, overrides)


def changed_slurm(slurm: SlurmConfig, overrides: Sequence[str]) -> SlurmConfig:
    """For `resume`, which may ask Slurm for something else but never changes a cell."""
    for key, _ in map(split_override, overrides):
        if not key.startswith("slurm."):
            raise UsageError(f"resume takes only slurm. keys; {key}= would make another study")
    given = keys.layer_of_overrides(overrides, Library())
    for key in (key for key, values in given.items() if len(values) > 1):
        raise UsageError(f"resume cannot sweep {key}; quote the value for Slurm's own comma")
    tree = keys.with_first({"slurm": literal(dataclasses.asdict(slurm))}, given)
    return record(SlurmConfig, keys.resolved(tree, keys.STUDY_KEYS, {}, Resolver()), "slurm")


def load_profile(chosen: str) -> HardwareProfile:
    """A hardware profile by its name or its file."""
    library = Library()
    tree = {"hardware": _hardware(library, library.option_for("hardware", chosen))}
    if "topology" not in tree["hardware"]:
        raise UsageError(f"{chosen} is not a hardware profile: it needs text under `topology:`")
    return record(HardwareProfile, keys.resolved(tree, keys.STUDY_KEYS, {}, Resolver()), "hardware")


def record(kind: type[_Record], tree: Tree, key: str) -> _Record:
    try:
        return from_data(kind, tree.get(key, {}))
    except ValueError as error:
        missing = re.search("argument: '(.*)'", str(error))
        raise UsageError(f"the key {key}.{missing[1]} is missing" if missing else error) from None


def _node_points(shared: Layer) -> list[dict[str, Any]]:
    distinct = {key: list(dict.fromkeys(shared.get(key, ()))) for key in NODE_KEYS}
    swept = {key: values for key, values in distinct.items() if len(values) > 1}
    if math.prod(map(len, swept.values())) > MAX_NODE_TYPES:
        raise UsageError(f"the sweep has more than the limit of {MAX_NODE_TYPES} node types")
    return [dict(zip(swept, values, strict=True)) for values in itertools.product(*swept.values())]


def _hydra_node(chosen: dict[str, str]) -> Tree:
    """What `${hydra:...}` reads."""
    choices = chosen | {"site": "${site}"}
    runtime = {"cwd": literal(str(Path.cwd())), "output_dir": "${out}", "choices": choices}
    return {"hydra": {"runtime": runtime, "job": {"name": "envscale"}}}


def _hardware(library: Library, chosen: str) -> Tree:
    if chosen.lower().endswith(".xml"):
        described: Tree = literal(vars(profile_of_xml(user_path(chosen))))
        return described
    return records_of(library, "hardware", [chosen])[chosen]


def _check_removals(given: Layer, in_files: Layer, sweep: Sweep, sites: Iterable[Tree]) -> None:
    """No schema would catch a misspelt name in an open mapping."""
    trees = [{group: file} for group, files in sweep.files.items() for file in files.values()]
    trees += [{"slurm": site} for site in sites]
    set_keys = [*in_files, *(key for rule in sweep.rules for key in rule.axes)]
    for key in (key for key, values in given.items() if not values and key not in keys.KEYS):
        is_set = any(f"{other}.".startswith(f"{key}.") for other in set_keys)
        if not is_set and all(without(tree, key) == tree for tree in trees):
            raise UsageError(f"~{key}: no file sets that key")


def _check_settings(node_types: Sequence[NodeType]) -> None:
    settings = node_types[0].settings
    if (timeout := settings.get("timeout")) is not None and timeout <= 0:
        raise UsageError(f"timeout must be above 0, not {timeout:g}")
    if not settings["out"]:
        raise UsageError("out is empty; name a folder, or leave the key out")
    of_site = {each.settings["site"]: each.settings for each in node_types}
    for each, key in itertools.product(node_types, keys.STUDY_KEYS):
        alike = of_site[each.settings["site"]] if key.startswith("slurm.") else settings
        if key not in each.axes and value_at(each.settings, key) != value_at(alike, key):
            raise UsageError(f"{key} follows the node type, but has one value for the whole study")


def _unused_folder(name: str) -> Path:
    name = re.sub(r"[^\w.-]", "_", f"{datetime.datetime.now():%Y-%m-%d_%H-%M-%S}-{name}")
    names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
    return next(path for each in names if not (path := _DEFAULT_FOLDER / each).exists())
