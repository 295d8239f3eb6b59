"""Overrides and config files, composed and checked into one `Config`."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from envscale.conf.library import Library
from envscale.conf.overrides import one_text, split_override, values_of
from envscale.conf.schema import SlurmConfig, fields_of, typed
from envscale.conf.units import Seconds
from envscale.errors import UsageError, unknown_name
from envscale.jobs.families import Family
from envscale.launcher.hardware import HardwareProfile, profile_of_xml, self_contained
from envscale.launcher.planning.axes import (
    KINDS,
    Axes,
    axis_from_file,
    axis_from_text,
    flattened,
    is_axis,
)
from envscale.study.spec import EnvSpec, MethodSpec

Facts = Mapping[str, set[str]]  # for each condition, the names that a cell goes by

MACHINE_CONDITIONS = ("cpus", "cores", "numa_nodes")
CONDITIONS = ("env", "family", "method", *MACHINE_CONDITIONS)

_DEFAULT_CHOICES = {"hardware": "detect", "site": "default", "sweep": "default"}
# For a sweep that leaves them out. The other keys have their defaults in `CellSpec`.
_DEFAULT_AXES = {"env": "cartpole", "method": "forloop,native_sync", "workers": "doubling(cpus)"}
_SHARED_KEYS = (
    *_DEFAULT_CHOICES,
    "out",
    "timeout",
    *(f"hardware.{name}" for name in fields_of(HardwareProfile)),
    *(f"slurm.{name}" for name in fields_of(SlurmConfig)),
)


@dataclass(frozen=True)
class Rule:
    """Other axes for the cells that meet every condition."""

    when: dict[str, tuple[str, ...]]
    axes: Axes
    skip: bool = False
    add: bool = False  # its cells come beside the others, not in their place

    def applies_to(self, facts: Facts) -> bool:
        return all(facts.get(name, set()) & set(wanted) for name, wanted in self.when.items())


@dataclass(frozen=True)
class Sweep:
    name: str
    axes: Axes
    rules: tuple[Rule, ...]
    overrides: Axes  # from the command line; they beat both

    def axes_for(self, facts: Facts) -> Axes:
        axes = dict(self.axes)
        for rule in self.rules:
            if not rule.add and rule.applies_to(facts):
                axes |= rule.axes
        return axes | self.overrides

    def additions_for(self, facts: Facts) -> list[Axes]:
        added = (rule.axes for rule in self.rules if rule.add and rule.applies_to(facts))
        return [self.axes_for(facts) | axes | self.overrides for axes in added]

    def skips(self, facts: Facts) -> bool:
        """A method that the command line asks for is never skipped."""
        rules = () if "method" in self.overrides else self.rules
        return any(rule.skip and rule.applies_to(facts) for rule in rules)


@dataclass(frozen=True)
class Config:
    overrides: tuple[str, ...]
    sweep: Sweep
    envs: dict[str, EnvSpec]
    methods: dict[str, MethodSpec]
    hardware: HardwareProfile
    site: str
    slurm: SlurmConfig
    out: Path | None
    timeout: float | None
    notices: tuple[str, ...]

    @property
    def names_a_cluster(self) -> bool:
        return any(each.lstrip("+").startswith(("site=", "slurm.")) for each in self.overrides)

    def shared(self, slurm: SlurmConfig | None) -> dict[str, Any]:
        """What a study stores beside its cells. `slurm` is None if it runs locally."""
        return {
            "sweep": self.sweep.name,
            "hardware": dataclasses.asdict(self.hardware),
            "site": self.site,
            "slurm": slurm and dataclasses.asdict(slurm),
            "timeout": self.timeout,
        }


def load_config(overrides: Sequence[str], config_dirs: Sequence[Path] = ()) -> Config:
    library = Library(config_dirs)
    given = _by_key(overrides)
    chosen = {key: one_text(given.get(key, "")) or name for key, name in _DEFAULT_CHOICES.items()}
    xml = Path(chosen["hardware"]) if chosen["hardware"].lower().endswith(".xml") else None
    if xml:
        chosen["hardware"] = _DEFAULT_CHOICES["hardware"]
    hardware_file, site_file, sweep_file = library.compose(list(chosen.items()))
    with _blamed_on(library.path("hardware", chosen["hardware"])):
        hardware = typed(HardwareProfile, hardware_file, "hardware")
    with _blamed_on(library.path("site", chosen["site"])):
        if not site_file:
            raise UsageError("the site is empty")
        slurm = typed(SlurmConfig, site_file, "slurm")
    hardware = _overridden(profile_of_xml(xml.expanduser()) if xml else hardware, "hardware", given)
    sweep = _sweep(chosen["sweep"], sweep_file, given, library)
    envs, methods = _envs_and_methods(sweep, library)
    timeout = typed(Seconds | None, one_text(given.get("timeout", "null")), "timeout")
    if timeout is not None and timeout <= 0:
        raise UsageError(f"timeout must be above 0, not {timeout:g}")
    out = one_text(given.get("out", "null"))
    if out == "":
        raise UsageError("out is empty; name a folder, or leave the key out")
    return Config(
        overrides=tuple(overrides),
        sweep=sweep,
        envs=envs,
        methods=methods,
        hardware=self_contained(hardware),
        site=chosen["site"],
        slurm=_overridden(slurm, "slurm", given),
        out=None if out is None else Path(out).expanduser(),
        timeout=timeout,
        notices=tuple(library.notices),
    )


def changed_slurm(slurm: SlurmConfig, overrides: Sequence[str]) -> SlurmConfig:
    """For `resume`, which may ask Slurm for something else but never changes a cell."""
    given = _by_key(overrides)
    for key in given:
        if not key.startswith("slurm."):
            raise UsageError(f"resume takes only slurm. keys; {key}= would make another study")
    changed: SlurmConfig = _overridden(slurm, "slurm", given)
    return changed


def _by_key(overrides: Sequence[str]) -> dict[str, str]:
    given = dict(map(split_override, overrides))
    for key in given:
        if not (is_axis(key) or key in _SHARED_KEYS or key.startswith("slurm.extra.")):
            known = [*KINDS, *_SHARED_KEYS]
            misplaced = [k for k in known if k.rpartition(".")[2] == key.rpartition(".")[2]]
            raise UsageError(unknown_name("key", key, misplaced or known))
    return given


def _overridden(record: Any, prefix: str, given: Mapping[str, str]) -> Any:
    values = dataclasses.asdict(record)
    for key, text in given.items():
        group, _, name = key.partition(".")
        if group != prefix or not name:
            continue
        if name.startswith("extra."):
            values["extra"][name.removeprefix("extra.")] = one_text(text)
        elif name in ("setup", "extra", "workers") and text.startswith(("[", "{")):
            values[name] = values_of(key, text)[0]
        else:
            values[name] = one_text(text)
    return typed(type(record), values, prefix)


def _sweep(name: str, content: dict[str, Any], given: Mapping[str, str], library: Library) -> Sweep:
    with _blamed_on(library.path("sweep", name)):
        entries = typed(tuple[dict[str, Any], ...], content.pop("rules", None), "rules")
        rules = tuple(_rule(entry, library) for entry in entries)
        axes = _axes(content, library, "rules")
        if not axes and not rules:
            raise UsageError("the sweep is empty")
    overrides = {k: axis_from_text(k, text, library) for k, text in given.items() if is_axis(k)}
    if "env" in overrides:
        axes = {key: values for key, values in axes.items() if key not in ("env.id", "env.name")}
    elif "env.id" in overrides and "env.id" not in axes:
        axes.pop("env", None)
    defaults = _axes(_DEFAULT_AXES, library)
    if "env.id" in axes | overrides:
        del defaults["env"]
    return Sweep(name, defaults | axes, rules, overrides)


def _rule(entry: dict[str, Any], library: Library) -> Rule:
    when = typed(dict[str, tuple[str, ...]], entry.pop("when", None), "when")
    for name in when.keys() - set(CONDITIONS):
        raise UsageError(unknown_name("condition", name, CONDITIONS))
    for method in when.get("method", ()):
        library.path("method", method)
    for family in set(when.get("family", ())) - set(get_args(Family)):
        raise UsageError(unknown_name("family", family, get_args(Family)))
    for name in MACHINE_CONDITIONS:
        typed(tuple[int, ...], when.get(name), f"when.{name}")
    skip = typed(bool, entry.pop("skip", False), "skip")
    add = typed(bool, entry.pop("add", False), "add")
    axes = _axes(entry, library, "when", "skip", "add")
    for key in axes.keys() & {"env", "env.id", "method"}:
        raise UsageError(f"a rule cannot set {key}; test it under `when`, or use `skip: true`")
    return Rule(when, axes, skip, add)


def _axes(content: Mapping[str, Any], library: Library, *also_known: str) -> Axes:
    axes: Axes = {}
    for key, value in flattened(content):
        if key in _SHARED_KEYS or key == "slurm":
            raise UsageError(f"a sweep cannot set {key}; give it on the command line")
        if not is_axis(key):
            raise UsageError(unknown_name("key", key, [*KINDS, *also_known]))
        axes[key] = axis_from_file(key, value, library)
    return axes


def _envs_and_methods(
    sweep: Sweep, library: Library
) -> tuple[dict[str, EnvSpec], dict[str, MethodSpec]]:
    """The files that the sweep names, in a second and last composition."""
    axes = sweep.axes_for({})
    choices = {(group, name): None for group in ("env", "method") for name in axes.get(group, ())}
    specs: dict[str, dict[str, Any]] = {"env": {}, "method": {}}
    for (group, option), content in zip(choices, library.compose(list(choices)), strict=True):
        with _blamed_on(library.path(group, option)):
            specs[group][option] = typed(EnvSpec if group == "env" else MethodSpec, content, group)
    return specs["env"], specs["method"]


@contextlib.contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
