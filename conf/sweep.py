"""A sweep: the axes and rules of its file, of the experiment and of the command line."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from envscale.conf.interpolation import is_unresolved, resolved
from envscale.conf.layers import Layer, checked_value, first_of, layer_of_file, stacked
from envscale.conf.library import Choice, Library
from envscale.conf.schema import KEYS, RULE_KEYS, is_axis, is_within, type_of, typed
from envscale.conf.tree import Tree, dotted, with_value
from envscale.errors import UsageError, unknown_name
from envscale.jobs.program.command import placeholders
from envscale.tasks.registry import Family

Records = dict[Choice, Tree]
Facts = Callable[[str], set[Any]]  # for a condition's name, the values that meet it

CHOOSING = ("env", "env.id", "method")  # the axes that rules test, and so cannot set
_FAMILIES = (*get_args(Family), "python")


@dataclass(frozen=True)
class Rule:
    """Other axes for the cells that meet every condition."""

    when: dict[str, list[Any]]
    axes: Layer
    skip: bool = False
    add: bool = False  # its cells come beside the others, not in their place

    def applies_to(self, facts: Facts) -> bool:
        return all(facts(name) & set(wanted) for name, wanted in self.when.items())


@dataclass(frozen=True)
class Sweep:
    """Its layers are in rising order of precedence."""

    name: str
    defaults: Layer  # for what nothing else sets
    in_files: Layer
    rules: list[Rule]
    overrides: Layer

    def layer(self, *rules: Rule) -> Layer:
        """Every key that is set, with these rules applied."""
        layer = stacked(self.in_files, *(rule.axes for rule in rules), self.overrides)
        given = {key for key, values in layer.items() if values}
        if given & {"env", "env.id"}:
            given |= {"env", "env.id"}
        return layer | {key: values for key, values in self.defaults.items() if key not in given}

    def layers_for(self, facts: Facts) -> list[Layer]:
        """The usual one and those that rules add; none if a rule skips these cells."""
        asked_for = "method" in self.overrides
        if not asked_for and any(rule.skip and rule.applies_to(facts) for rule in self.rules):
            return []
        rules = [rule for rule in self.rules if rule.axes and rule.applies_to(facts)]
        changing = [rule for rule in rules if not rule.add]
        return [self.layer(*changing), *(self.layer(*changing, rule) for rule in rules if rule.add)]


def load_sweep(library: Library, given: Layer, command: Sequence[str]) -> Sweep:
    experiment, own_rules = _read_layer(library, "experiment", first_of(given, "experiment"))
    upper = stacked(experiment, given)
    needs_none = command or first_of(upper, "command") or upper.get("sweep") == []
    name = first_of(upper, "sweep") or (None if needs_none else "default")
    base, rules = _read_layer(library, "sweep", name)
    in_files = _under(given, stacked(_under(experiment, base), experiment))
    everything = stacked(in_files, given)
    defaults: Layer = {
        "env": ["cartpole"],
        "method": ["forloop", "native_sync"],
        "workers": ["doubling(cpus)"],
    }
    if command := command or first_of(everything, "command"):
        name, defaults = name or program_name(command), _defaults_of_program(command, everything)
    elif any(is_within(key, "params") for key in everything):
        raise UsageError("params are for a program, as in `-- python train.py --lr {params.lr}`")
    rules = rules if own_rules is None else own_rules
    return Sweep(name or "none", defaults, in_files, rules or [], given)


def program_name(command: Sequence[str]) -> str:
    """What a person would call it: the script or module, not its interpreter."""
    words = [command[0]]
    for before, word in itertools.pairwise(command):
        words += word.split() if re.fullmatch("-[a-z]*c", before) else [word]  # sh -c LINE
    for before, word in itertools.pairwise(["", *words]):
        if word.endswith((".py", ".sh")) or (before == "-m" and word[:1].isalpha()):
            return Path(word).name[-60:]
    return Path(command[0]).name[-60:] or "program"


def _defaults_of_program(command: Sequence[str], given: Layer) -> Layer:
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


def read_records(library: Library, layer: Layer) -> Records:
    """The chosen files of env/, method/, hardware/ and site/, typed as far as they can be yet."""
    groups = ("env", "method", "site", "hardware")
    choices = dict.fromkeys((group, option) for group in groups for option in layer.get(group, ()))
    records = {}
    for (group, option), content in library.compose(list(choices)).items():
        record: Tree = {}
        with _blamed_on(library.path(group, option)):
            for name, value in content.items():
                key = f"{'slurm' if group == 'site' else group}.{name}"
                record = with_value(record, name, checked_value(key, value))
        records[group, option] = record
    return records


def _read_layer(library: Library, group: str, name: str | None) -> tuple[Layer, list[Rule] | None]:
    """The keys and the rules of a sweep or an experiment."""
    if name is None:
        return {}, None
    [content] = library.compose([(group, name)]).values()
    with _blamed_on(library.path(group, name)):
        if own := content.keys() & {"experiment", group}:
            advice = "start from another with `defaults:`"
            raise UsageError(f"a {group} cannot set {min(own)}; {advice}")
        rules = None
        if "rules" in content:
            entries = content.pop("rules") or []
            if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
                raise UsageError("rules must be a list, with `- when: ...` for each")
            rules = [_rule(entry, library) for entry in entries]
        return layer_of_file(content, library), rules


def _rule(entry: Tree, library: Library) -> Rule:
    own: Tree = {"when": {}}
    axes = {}
    for key, value in dotted(entry).items():
        if key == "when" and not value:
            continue
        type_of(key, RULE_KEYS | KEYS)
        if key in RULE_KEYS:
            own = with_value(own, key, value if is_unresolved(value) else typed(key, value))
        elif key in CHOOSING:
            raise UsageError(f"a rule cannot set {key}; test it under `when`, or use `skip: true`")
        elif not is_axis(key):
            raise UsageError(f"a rule cannot set {key}, which holds for the whole study")
        else:
            axes[key] = value
    if re.search(r"\$\{(?!oc\.(env|decode):)", str(own)):
        raise UsageError("`when`, `skip` and `add` take no interpolation but ${oc.env:NAME}")
    rule = Rule(**resolved(own, RULE_KEYS), axes=layer_of_file(axes, library))
    for method in rule.when.get("method", ()):
        library.path("method", method)
    for family in rule.when.get("family", ()):
        if family not in _FAMILIES:
            raise UsageError(unknown_name("family", family, _FAMILIES))
    return rule


def _under(upper: Layer, lower: Layer) -> Layer:
    """What is left of `lower`. `env` and `env.id` both choose envs, so each displaces the other."""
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
