"""A sweep: the axes and rules of its file, of the experiment and of the command line."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from envscale.conf import keys
from envscale.conf.keys import Layer, is_axis, layered
from envscale.conf.library import GROUPS, Library
from envscale.conf.schema import typed
from envscale.conf.tree import (
    Tree,
    has_link,
    varying,
    with_value,
    without,
)
from envscale.errors import UsageError, unknown_name
from envscale.jobs.methods.command import COMMAND_METHODS, placeholders, program_name
from envscale.tasks.registry import Family

Facts = Mapping[str, set[str]]  # for each condition, the names that a cell goes by

MACHINE_CONDITIONS = ("cpus", "cores", "numa_nodes", "gpus")
CONDITIONS = ("env", "family", "method", "runs", *MACHINE_CONDITIONS)

_FAMILIES = (*get_args(Family), "python")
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
        tree = self.tree_of(*(first_of(axes, key) or "" for key in ("env", "env.id", "method")))
        ruled = {key for rule in self.rules for key in rule.axes} - self.overrides.keys()
        swept = ruled | {key for key, values in axes.items() if len(values[:2]) > 1}
        for key in keys.COUNTS:
            text = first_of(axes, key) or ("1" if key == "nodes" else "")
            axes[key] = [int(text) if text.isdecimal() else varying(key)]
        tree = keys.with_first(tree, {key: v for key, v in axes.items() if key not in GROUPS})
        for key in sorted(swept, reverse=True):
            for place in [key, f"hydra.runtime.choices.{key}"] if key in GROUPS else [key]:
                tree = with_value(without(tree, place), place, varying(key))
        return tree


def load_sweep(library: Library, given: Layer, command: tuple[str, ...]) -> tuple[Sweep, Layer]:
    """The sweep, and all that its file and the experiment's set."""
    experiment, own_rules = _top_level_file(library, "experiment", first_of(given, "experiment"))
    upper = layered(experiment, given)
    needs_none = command or first_of(upper, "command") or upper.get("sweep") == ()
    name = first_of(upper, "sweep") or (None if needs_none else "default")
    base, rules = _top_level_file(library, "sweep", name)
    in_files = layered(_yielding(base, experiment), experiment)
    everything = layered(in_files, given)
    command = command or first_of(everything, "command") or ()
    sweep = Sweep(
        name or (program_name(command) if command else "none"),
        _axes(_yielding(in_files, given)),
        (rules if own_rules is None else own_rules) or (),
        _axes(given),
        _defaults_for(command, everything) if command else _DEFAULT_AXES,
        {},
    )
    for group in ("env", "method"):
        sweep.files[group] = records_of(library, group, sweep.axes_for({}).get(group, ()))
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
    timeout = first_of(given, "timeout")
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
    entry = entry | {
        k: keys.with_variables(entry[k]) for k in entry.keys() & {"when", "skip", "add"}
    }
    when = typed(dict[str, tuple[str, ...]], entry.pop("when", None), "when")
    for name in when.keys() - set(CONDITIONS):
        raise UsageError(unknown_name("condition", name, CONDITIONS))
    if has_link(when):
        raise UsageError(
            "`when` takes no interpolation but ${oc.env:NAME}, of a variable that is set"
        )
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


def records_of(library: Library, group: str, options: Sequence[str]) -> dict[str, Tree]:
    records = {}
    for option, content in zip(
        options, library.compose([(group, option) for option in options]), strict=True
    ):
        with _blamed_on(library.path(group, option)):
            if not content:
                raise UsageError(f"the {group} is empty")
            records[option] = keys.record_of_file("slurm" if group == "site" else group, content)
    return records


def first_of(layer: Layer, key: str) -> Any:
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


@contextlib.contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
