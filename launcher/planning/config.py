"""Overrides and config files, composed and checked into one `Config`.

In rising order of precedence: the files of env, method, hardware and site; the sweep; the
experiment; their rules; the command line. Links are resolved after all of those.
"""

import contextlib
import dataclasses
import datetime
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

from envscale.conf.library import GROUPS, Library, user_path
from envscale.conf.overrides import split_override
from envscale.conf.schema import SlurmConfig, typed
from envscale.conf.tree import (
    Resolver,
    Tree,
    has_link,
    literal,
    merged,
    value_at,
    varying,
    with_value,
    without,
)
from envscale.errors import UsageError, unknown_name
from envscale.jobs.methods.command import COMMAND_METHODS, placeholders, program_name
from envscale.launcher.hardware import HardwareProfile, profile_of_xml, self_contained
from envscale.launcher.planning import keys
from envscale.launcher.planning.keys import NODE_KEYS, Layer, is_axis, layered
from envscale.pool.registry import Family
from envscale.study.records import from_data

Facts = Mapping[str, set[str]]  # for each condition, the names that a cell goes by
_Record = TypeVar("_Record")

MAX_NODE_TYPES = 100
MACHINE_CONDITIONS = ("cpus", "cores", "numa_nodes", "gpus")
CONDITIONS = ("env", "family", "method", "runs", *MACHINE_CONDITIONS)

_FAMILIES = (*get_args(Family), "python")
_DEFAULT_FOLDER = Path("outputs")
_DEFAULT_CHOICES = {"experiment": "", "sweep": "default", "site": "default", "hardware": "detect"}
# For a sweep that leaves them out. The other keys have their defaults in `CellSpec`.
_DEFAULT_AXES: Layer = {
    "env": ["cartpole"],
    "method": ["forloop", "native_sync"],
    "workers": ["doubling(cpus)"],
}


@dataclass(frozen=True)
class Rule:
    """Other axes for the cells that meet every condition."""

    when: dict[str, tuple[str, ...]]
    axes: Layer
    skip: bool = False
    add: bool = False  # its cells come beside the others, not in their place

    def applies_to(self, facts: Facts) -> bool:
        return all(facts.get(name, set()) & set(wanted) for name, wanted in self.when.items())


@dataclass(frozen=True)
class Sweep:
    name: str
    axes: Layer
    rules: tuple[Rule, ...]
    overrides: Layer  # from the command line; they beat both
    defaults: Layer
    files: dict[str, dict[str, Tree]]  # of the groups env and method, by option

    def axes_for(self, facts: Facts, added: Layer | None = None) -> Layer:
        changes = (rule.axes for rule in self.rules if not rule.add and rule.applies_to(facts))
        axes = layered(self.axes, *changes, added or {}, self.overrides)
        unset = {key: values for key, values in self.defaults.items() if not axes.get(key)}
        if axes.get("env") or axes.get("env.id"):
            unset = {key: values for key, values in unset.items() if key not in ("env", "env.id")}
        return axes | unset

    def additions_for(self, facts: Facts) -> list[Layer]:
        return [self.axes_for(facts, r.axes) for r in self.rules if r.add and r.applies_to(facts)]

    def skips(self, facts: Facts) -> bool:
        """A method that the command line asks for is never skipped."""
        rules = () if "method" in self.overrides else self.rules
        return any(rule.skip and rule.applies_to(facts) for rule in rules)

    def asks(self, condition: str) -> bool:
        """Whether any rule that could apply depends on it."""
        rules = (rule for rule in self.rules if not (rule.skip and "method" in self.overrides))
        return any(condition in rule.when for rule in rules)

    def tree_of(self, env: str, env_id: str, method: str) -> Tree:
        """A cell's keys as its two files give them. An `env_id` replaces the file's id and name."""
        own = self.files["env"].get(env, {})
        own = without(own, "name") | {"id": env_id} if env_id else own
        hydra = {"runtime": {"choices": {"env": env or None, "method": method}}}
        return {"env": own, "method": self.files["method"][method], "hydra": hydra}

    def common(self) -> Tree:
        """The keys on which all cells agree, and a refusal in place of each of the others."""
        axes = self.axes_for({})
        tree = self.tree_of(*(_first(axes, key) or "" for key in ("env", "env.id", "method")))
        ruled = {key for rule in self.rules for key in rule.axes} - self.overrides.keys()
        swept = ruled | {key for key, values in axes.items() if len(values[:2]) > 1}
        for key in keys.COUNTS:
            text = _first(axes, key) or ("1" if key == "nodes" else "")
            axes[key] = [int(text) if text.isdecimal() else varying(key)]
        tree = keys.with_first(tree, {key: v for key, v in axes.items() if key not in GROUPS})
        for key in sorted(swept, reverse=True):
            for place in [key, f"hydra.runtime.choices.{key}"] if key in GROUPS else [key]:
                tree = with_value(without(tree, place), place, varying(key))
        return tree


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
    sweep, in_files = _sweep(library, given, tuple(command))
    shared = {k: values for k, values in layered(in_files, given).items() if not is_axis(k)}
    chosen = {group: _first(shared, group) or name for group, name in _DEFAULT_CHOICES.items()}
    distinct = {key: list(dict.fromkeys(shared.get(key, ()))) for key in NODE_KEYS}
    swept = {key: values for key, values in distinct.items() if len(values) > 1}
    if math.prod(map(len, swept.values())) > MAX_NODE_TYPES:
        raise UsageError(f"the sweep has more than the limit of {MAX_NODE_TYPES} node types")
    sites = _records(library, "site", [s or "default" for s in swept.get("site", [chosen["site"]])])
    base = {"sweep": sweep.name, "hardware": _hardware(library, chosen["hardware"])}
    own = [{group: file} for group, files in sweep.files.items() for file in files.values()]
    _check_removals(given, in_files, sweep, [*own, *({"slurm": each} for each in sites.values())])
    own_keys = {key: values for key, values in shared.items() if key not in GROUPS}
    if command:
        own_keys["command"] = ()
    if _first(own_keys, "out") is None:
        own_keys["out"] = [literal(str(_unused_folder(chosen["experiment"] or sweep.name)))]
    choices = chosen | {"site": "${site}"}
    runtime = {"cwd": literal(str(Path.cwd())), "output_dir": "${out}", "choices": choices}
    hydra = {"hydra": {"runtime": runtime, "job": {"name": "envscale"}}}
    node_types = []
    for values in itertools.product(*swept.values()):
        axes = dict(zip(swept, values, strict=True))
        site = axes.get("site", chosen["site"]) or "default"
        point = {key: [value] for key, value in axes.items() if key != "site"}
        tree = keys.with_first(base | {"site": site, "slurm": sites[site]}, own_keys | point)
        beside = merged(hydra, sweep.common()) if has_link(tree) else {}
        settings = keys.resolved(tree, keys.STUDY_KEYS, beside, resolver)
        settings |= {"command": tuple(command)} if command else {}
        axes = {key: value_at(settings, key) for key in axes}
        node_types.append(NodeType(axes, settings))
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


def _first(layer: Layer, key: str) -> Any:
    return next(iter(layer.get(key, ())), None)


def _axes(layer: Layer) -> Layer:
    return {key: values for key, values in layer.items() if is_axis(key)}


def _yielding(lower: Layer, upper: Layer) -> Layer:
    """`env` and `env.id` are two ways to choose the envs, so each displaces the other."""
    displaced: tuple[str, ...] = ()
    if "env" in upper:
        displaced = ("env.id", "env.name")
    elif "env.id" in upper and "env.id" not in lower:
        displaced = ("env",)
    return {key: values for key, values in lower.items() if key not in displaced}


def _sweep(library: Library, given: Layer, command: tuple[str, ...]) -> tuple[Sweep, Layer]:
    """The sweep, and all that its file and the experiment's set."""
    experiment, own_rules = _top_level_file(library, "experiment", _first(given, "experiment"))
    upper = layered(experiment, given)
    needs_none = command or _first(upper, "command") or upper.get("sweep") == ()
    name = _first(upper, "sweep") or (None if needs_none else "default")
    base, rules = _top_level_file(library, "sweep", name)
    in_files = layered(_yielding(base, experiment), experiment)
    everything = layered(in_files, given)
    command = command or _first(everything, "command") or ()
    sweep = Sweep(
        name or (program_name(command) if command else "none"),
        _axes(_yielding(in_files, given)),
        (rules if own_rules is None else own_rules) or (),
        _axes(given),
        _defaults_for(command, everything) if command else _DEFAULT_AXES,
        {},
    )
    for group in ("env", "method"):
        sweep.files[group] = _records(library, group, sweep.axes_for({}).get(group, ()))
    for option, method in sweep.files["method"].items():
        if command and method.get("name") not in COMMAND_METHODS:
            origin = "" if "method" in upper else f" (of sweep={name})"
            advice = "a program takes method=command or command_numa, and needs no sweep="
            raise UsageError(f"method={option}{origin} steps envs; {advice}")
        if not command and method.get("name") in COMMAND_METHODS:
            raise UsageError(f"method={option} needs a program, as in `-- python train.py`")
    if not command and any(key.partition(".")[0] == "params" for key in everything):
        raise UsageError("params are for a program, as in `-- python train.py --lr {params.lr}`")
    return sweep, in_files


def _defaults_for(command: tuple[str, ...], given: Layer) -> Layer:
    """A program is run once, and on all CPUs unless it takes a worker count."""
    timeout = _first(given, "timeout")
    return {
        "env.id": [program_name(command)],
        "method": ["command_numa" if given.get("placement.rank_per") else "command"],
        "workers": ["doubling(cpus)" if "workers" in placeholders(tuple(command)) else "cpus"],
        "duration": [timeout if isinstance(timeout, float) else 0.0],  # 0: it is not known
        "warmup": [0.0],
        "repeats": [1],
    }


def _top_level_file(
    library: Library, group: str, option: str | None
) -> tuple[Layer, tuple[Rule, ...] | None]:
    """The keys and the rules of a sweep or an experiment."""
    if option is None:
        return {}, None
    [content] = library.compose([(group, option)])
    with _blamed_on(library.path(group, option)):
        if not content:
            raise UsageError(f"the {group} is empty")
        for key in content.keys() & {"experiment", group}:
            raise UsageError(f"a {group} cannot set {key}; start from another with `defaults:`")
        rules = None
        if "rules" in content:
            entries = typed(tuple[dict[str, Any], ...], content.pop("rules"), "rules")
            rules = tuple(_rule(entry, library) for entry in entries)
        return keys.layer_of_file(content, library, "rules"), rules


def _rule(entry: Tree, library: Library) -> Rule:
    when = typed(dict[str, tuple[str, ...]], entry.pop("when", None), "when")
    for name in when.keys() - set(CONDITIONS):
        raise UsageError(unknown_name("condition", name, CONDITIONS))
    if has_link(when):
        raise UsageError("`when` takes no interpolation")
    for method in when.get("method", ()):
        library.path("method", method)
    for family in set(when.get("family", ())) - set(_FAMILIES):
        raise UsageError(unknown_name("family", family, _FAMILIES))
    if "runs" in when:
        when["runs"] = tuple(str(typed(bool, each, "when.runs")) for each in when["runs"])
    for name in MACHINE_CONDITIONS:
        typed(tuple[int, ...], when.get(name), f"when.{name}")
    skip = typed(bool, entry.pop("skip", False), "skip")
    add = typed(bool, entry.pop("add", False), "add")
    axes = keys.layer_of_file(entry, library, "when", "skip", "add")
    for key in axes.keys() & {"env", "env.id", "method"}:
        raise UsageError(f"a rule cannot set {key}; test it under `when`, or use `skip: true`")
    for key in axes.keys() - _axes(axes).keys():
        raise UsageError(f"a rule cannot set {key}, which holds for the whole study")
    return Rule(when, axes, skip, add)


def _records(library: Library, group: str, options: Sequence[str]) -> dict[str, Tree]:
    records = {}
    for option, content in zip(
        options, library.compose([(group, option) for option in options]), strict=True
    ):
        with _blamed_on(library.path(group, option)):
            if not content:
                raise UsageError(f"the {group} is empty")
            records[option] = keys.record_of_file("slurm" if group == "site" else group, content)
    return records


def _hardware(library: Library, chosen: str) -> Tree:
    if chosen.lower().endswith(".xml"):
        described: Tree = literal(vars(profile_of_xml(user_path(chosen))))
        return described
    return _records(library, "hardware", [chosen])[chosen]


def _check_removals(given: Layer, in_files: Layer, sweep: Sweep, trees: list[Tree]) -> None:
    """No schema would catch a misspelt name in an open mapping."""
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


@contextlib.contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
