"""Overrides and config files, composed and checked into one `Config`.

In rising order of precedence: the files of env, method, hardware and site; the sweep; the
experiment; their rules; the command line. Interpolations are resolved after all of those.
"""

import dataclasses
import datetime
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envscale.conf.interpolation import escaped, resolved, varying
from envscale.conf.layers import Layer, first_of, layer_of_overrides, stacked, with_first
from envscale.conf.library import Library
from envscale.conf.overrides import split_override
from envscale.conf.schema import COUNTS, GROUPS, KEYS, NODE_KEYS, STUDY_KEYS, is_axis, is_within
from envscale.conf.sweep import CHOOSING, Records, Sweep, load_sweep, read_records
from envscale.conf.tree import Tree, value_at, with_value, without
from envscale.errors import UsageError
from envscale.jobs.methods import COMMAND_METHODS
from envscale.launcher.hardware import HardwareProfile, self_contained
from envscale.slurm.config import Change, SlurmConfig
from envscale.study.folder import Study
from envscale.study.records import from_data

MAX_NODE_TYPES = 100


@dataclass(frozen=True)
class NodeType:
    """One combination of the values of NODE_KEYS."""

    axes: dict[str, str | None]  # those that are swept
    settings: Tree  # the study's keys for its cells, resolved

    @property
    def keys(self) -> dict[str, str | None]:
        """As a cell stores them."""
        return {key.removeprefix("slurm."): value for key, value in self.axes.items()}

    @property
    def slurm(self) -> SlurmConfig:
        return from_data(SlurmConfig, self.settings["slurm"])


@dataclass(frozen=True)
class Config:
    overrides: tuple[str, ...]
    library: Library
    sweep: Sweep
    records: Records
    node_types: tuple[NodeType, ...]
    hardware: HardwareProfile

    @property
    def settings(self) -> Tree:
        return self.node_types[0].settings

    @property
    def slurm(self) -> SlurmConfig:
        return self.node_types[0].slurm

    @property
    def names_a_cluster(self) -> bool:
        return any(is_within(key, "site", "slurm") for key in self.sweep.layer())

    def shared(self, slurm: SlurmConfig | None) -> Tree:
        """What a study stores beside its cells. `slurm` is None if it runs locally."""
        stored = {"timeout": None} | without(without(self.settings, "out"), "choices")
        stored["config_dirs"] = [str(folder.absolute()) for folder in self.library.folders]
        stored["hardware"] = dataclasses.asdict(self.hardware)
        stored["slurm"] = slurm and dataclasses.asdict(slurm)
        if slurm and "site" in self.node_types[0].axes:
            stored["sites"] = {n.axes["site"]: dataclasses.asdict(n.slurm) for n in self.node_types}
        return stored


def load_config(
    overrides: Sequence[str], config_dirs: Sequence[Path] = (), command: Sequence[str] = ()
) -> Config:
    """`command` is the words after `--`. They stay as they are, even `${a}` and `???`."""
    library = Library(config_dirs)
    given = layer_of_overrides(overrides, library)
    sweep = load_sweep(library, given, command)
    layer = sweep.layer()
    layer["site"] = [site or "default" for site in layer.get("site") or [None]]
    layer["hardware"] = [first_of(layer, "hardware") or "detect"]
    layer["sweep"] = [escaped(sweep.name)]
    if command:  # for `${command}`; OmegaConf has no escape for `???`
        layer["command"] = [[escaped(word) if word != "???" else "" for word in command]]
    if first_of(layer, "out") is None:
        layer["out"] = [_unused_folder(first_of(layer, "experiment") or sweep.name)]
    records = read_records(library, layer)
    _check_methods(layer, records, has_program=bool(first_of(layer, "command")))
    _check_removals(sweep, records)
    common = common_keys(sweep, records)
    node_types = tuple(_node_type(point, layer, records, common) for point in _node_points(layer))
    _check_settings(node_types)
    if command:
        for node_type in node_types:
            node_type.settings["command"] = list(command)
    hardware = self_contained(from_data(HardwareProfile, node_types[0].settings["hardware"]))
    return Config(tuple(overrides), library, sweep, records, node_types, hardware)


def load_profile(chosen: str) -> HardwareProfile:
    """A hardware profile by its name or its file."""
    library = Library()
    layer = {"hardware": [library.option_for("hardware", chosen)]}
    [record] = read_records(library, layer).values()
    if "topology" not in record:
        raise UsageError(f"{chosen} is not a hardware profile: it needs text under `topology:`")
    return from_data(HardwareProfile, resolved({"hardware": record}, STUDY_KEYS)["hardware"])


def slurm_change(study: Study, overrides: Sequence[str]) -> Change | None:
    """For `resume` and `extend`, which may ask Slurm for something else."""
    if not overrides:
        return None
    if study.origin.config.get("slurm") is None:
        raise UsageError(f"{overrides[0]:.80}: a study on this machine goes on as it was")
    for key, _ in map(split_override, overrides):
        if not key.startswith("slurm."):
            raise UsageError(f"resume takes only slurm. keys; {key}= would make another study")
    given = layer_of_overrides(overrides, Library())
    for key, values in given.items():
        if len(values) > 1:
            raise UsageError(f"resume cannot sweep {key}; quote the value for Slurm's own comma")

    def change(slurm: SlurmConfig) -> SlurmConfig:
        tree = with_first({"slurm": escaped(dataclasses.asdict(slurm))}, given)
        return from_data(SlurmConfig, resolved(tree, STUDY_KEYS)["slurm"])

    return change


def cell_files(records: Records, env: str | None, env_id: str | None, method: str) -> Tree:
    """A cell's keys as its two files give them. An `env_id` replaces the file's id and name."""
    own = records["env", env] if env else {}
    if env_id:
        own = without(own, "name") | {"id": env_id}
    choices = {"env": env, "method": method}
    return {"env": own, "method": records["method", method], "choices": choices}


def common_keys(sweep: Sweep, records: Records) -> Tree:
    """The cells' keys on which all agree, and a refusal in place of each of the others."""
    axes = {key: values for key, values in sweep.layer().items() if is_axis(key)}
    tree = cell_files(records, *(first_of(axes, key) for key in CHOOSING))
    tree = with_first(tree, {key: axes[key] for key in axes if key not in GROUPS})
    swept = {key for rule in sweep.rules for key in rule.axes} - sweep.overrides.keys()
    swept |= {key for key, values in axes.items() if len(values) > 1}
    for key in COUNTS:
        text = tree.get(key, "1" if key == "nodes" else "")
        tree[key] = int(text) if text.isdecimal() else varying(key)
    for key in sorted(swept, reverse=True):
        for place in [key, f"choices.{key}"] if key in GROUPS else [key]:
            tree = with_value(without(tree, place), place, varying(key))
    return tree


def _node_points(layer: Layer) -> list[dict[str, Any]]:
    distinct = {key: list(dict.fromkeys(layer.get(key, ()))) for key in NODE_KEYS}
    swept = {key: values for key, values in distinct.items() if len(values) > 1}
    if math.prod(map(len, swept.values())) > MAX_NODE_TYPES:
        raise UsageError(f"the sweep has more than the limit of {MAX_NODE_TYPES} node types")
    return [dict(zip(swept, values, strict=True)) for values in itertools.product(*swept.values())]


def _node_type(point: dict[str, Any], layer: Layer, records: Records, common: Tree) -> NodeType:
    layer = stacked(layer, {key: [value] for key, value in point.items()})
    choices = {group: first_of(layer, group) for group in GROUPS if not is_axis(group)}
    tree = {"choices": choices, "sweep": choices["sweep"], "site": choices["site"]}
    tree["hardware"] = records["hardware", choices["hardware"]]
    tree["slurm"] = records["site", choices["site"]]
    own = {key: layer[key] for key in layer if not is_axis(key) and key not in GROUPS}
    settings = resolved(with_first(tree, own), STUDY_KEYS, common)
    return NodeType({key: value_at(settings, key) for key in point}, settings)


def _check_methods(layer: Layer, records: Records, has_program: bool) -> None:
    for option in layer["method"]:
        runs_programs = records["method", option].get("name") in COMMAND_METHODS
        if has_program and not runs_programs:
            advice = "a program takes method=command or command_numa, and needs no sweep="
            raise UsageError(f"method={option} steps envs; {advice}")
        if runs_programs and not has_program:
            raise UsageError(f"method={option} needs a program, as in `-- python train.py`")


def _check_removals(sweep: Sweep, records: Records) -> None:
    """No schema would catch a misspelt name in a mapping that takes any."""
    trees = [{"slurm" if group == "site" else group: tree} for (group, _), tree in records.items()]
    in_layers = stacked(sweep.in_files, *(rule.axes for rule in sweep.rules))
    for key, values in sweep.overrides.items():
        if values or key in KEYS or any(is_within(other, key) for other in in_layers):
            continue
        if all(without(tree, key) == tree for tree in trees):
            raise UsageError(f"~{key}: no file sets that key")


def _check_settings(node_types: Sequence[NodeType]) -> None:
    settings = node_types[0].settings
    for key in ("timeout", "grace"):
        if (seconds := settings.get(key)) is not None and not 0 < seconds < math.inf:
            raise UsageError(f"{key} must be above 0, not {seconds:g}")
    if not settings["out"]:
        raise UsageError("out is empty; name a folder, or leave the key out")
    of_site = {each.settings["site"]: each.settings for each in node_types}
    for each, key in itertools.product(node_types, STUDY_KEYS):
        alike = of_site[each.settings["site"]] if key.startswith("slurm.") else settings
        if key not in each.axes and value_at(each.settings, key) != value_at(alike, key):
            raise UsageError(f"{key} follows the node type, but has one value for the whole study")


def _unused_folder(name: str) -> str:
    name = re.sub(r"[^\w.-]", "_", f"{datetime.datetime.now():%Y-%m-%d_%H-%M-%S}-{name}")
    folder, number = f"outputs/{name}", 1
    while Path(folder).exists():
        number += 1
        folder = f"outputs/{name}-{number}"
    return folder
