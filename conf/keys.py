"""Every key with its type, and the values that a file or a command line gives to keys.

A cell's key is an axis: it takes one value or several. A study's key takes one.
"""

import contextlib
import dataclasses
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from envscale.conf.counts import Counts
from envscale.conf.library import GROUPS, Library, flattened
from envscale.conf.overrides import one_text, split_outside_brackets, split_override, values_of
from envscale.conf.schema import fields_of, typed
from envscale.conf.tree import (
    Resolver,
    Tree,
    has_link,
    literal,
    map_text,
    merged,
    shell_line,
    value_at,
    with_value,
    without,
)
from envscale.conf.yamlfile import is_free_form
from envscale.errors import UsageError, unknown_name
from envscale.jobs.methods.command import COMMAND_METHODS
from envscale.launcher.hardware import HardwareProfile
from envscale.launcher.placement import PlacementRequest
from envscale.slurm.config import SlurmConfig
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec
from envscale.study.units import Seconds, Share

Layer = dict[str, Sequence[Any]]  # each key's values; none, if `~key` removed it

COUNTS = ("nodes", "workers", "num_envs", "batch_size")
NODE_KEYS = ("site", "slurm.partition", "slurm.constraint")  # a study's keys that can be swept


def _fields(prefix: str, record: type) -> dict[str, Any]:
    return {f"{prefix}.{name}": kind for name, kind in fields_of(record).items()}


CELL_KEYS: dict[str, Any] = {
    **dict.fromkeys(COUNTS, str | None),  # expressions; see `Counts`
    **dict.fromkeys(["duration", "warmup", "pause", "turn", "max_time"], Seconds),
    "precision": Share,
    "repeats": int,
    "seed": int,
    "params": dict[str, Any],
    **_fields("env", EnvSpec),
    **_fields("method", MethodSpec),
    **_fields("placement", PlacementRequest),
}
STUDY_KEYS: dict[str, Any] = {
    "command": tuple[str, ...],
    "out": str | None,
    "timeout": Seconds | None,
    **_fields("hardware", HardwareProfile),
    **_fields("slurm", SlurmConfig),
}
KEYS = dict.fromkeys(GROUPS, str | None) | {"env": str, "method": str} | CELL_KEYS | STUDY_KEYS

# The mappings that take any name, each with the type of its values.
OPEN = {"env.kwargs": Any, "method.options": Any, "params": Any, "slurm.extra": str | None}
_DEFAULTS = {  # what a link to a key that nothing sets is worth
    **{f.name: f.default for f in dataclasses.fields(CellSpec) if type(f.default) in (int, float)},
    "env": vars(EnvSpec("???", "${.id}")),
    "method": vars(MethodSpec("???")),
    "placement": vars(PlacementRequest()),
    "hardware": vars(HardwareProfile()),
    "slurm": vars(SlurmConfig()),
    "timeout": None,
}
_LAUNCHER_KEYS = {
    **{"timeout_min": "slurm.time", "cpus_per_task": "slurm.cpus", "mem_gb": "slurm.mem"},
    **{"array_parallelism": "slurm.max_parallel", "additional_parameters": "slurm.extra"},
    **{"nodes": "nodes", "submitit_folder": "out", "gpus_per_node": "slurm.gpus"},
}
_SBATCH_OPTIONS = re.compile(
    r"gres|comment|exclude|nodelist|licenses|begin|dependency|wckey|cpus[-_]per[-_]gpu"
    r"|(mail|mem|gpus)[-_].*"
)


def is_axis(key: str) -> bool:
    return key in ("env", "method") or key in CELL_KEYS or _open_part(key) in CELL_KEYS


def _open_part(key: str) -> str:
    return next((part for part in OPEN if key.startswith(f"{part}.") and key[-1] != "."), "")


def kind_of(key: str, *also_known: str) -> Any:
    """Raises UsageError for an unknown key."""
    if key in KEYS or _open_part(key):
        return KEYS.get(key) or OPEN[_open_part(key)]
    group, _, name = key.rpartition(".")
    if re.match("hydra($|[./])", key):
        raise UsageError(f"{key[:80]} is Hydra's own; {_instead_of_hydra(key)}")
    if group == "slurm" and _SBATCH_OPTIONS.fullmatch(name):
        raise UsageError(f"unknown key {key!r}; sbatch's other options go in slurm.extra.{name}")
    misplaced = [known for known in KEYS if known.rpartition(".")[2] == name]
    if misplaced:
        raise UsageError(f"unknown key {key!r}; did you mean {misplaced[0]!r}?")
    raise UsageError(f"{unknown_name('key', key, [*KEYS, *also_known])} (see `envscale list keys`)")


def _instead_of_hydra(key: str) -> str:
    if key.startswith("hydra.launcher."):
        return _instead_of_submitit(key.split(".")[2])
    if key.startswith("hydra/launcher"):
        return "`envscale submit` goes to Slurm through submitit, and `envscale run` runs here"
    if key in ("hydra.run.dir", "hydra.sweep.dir"):
        return "here it is out="
    if key == "hydra.searchpath":
        return "here it is --config-dir"
    return "here a comma, or a list in a file, always sweeps, and every point is run"


def _instead_of_submitit(name: str) -> str:
    if (ours := _LAUNCHER_KEYS.get(name, f"slurm.{name}")) in KEYS:
        return f"here it is {ours}="
    if _SBATCH_OPTIONS.fullmatch(name):
        return f"here it is slurm.extra.{name.replace('_', '-')}="
    if name in ("tasks_per_node", "ntasks_per_node"):
        return "the method sets the ranks on a node, with placement.rank_per="
    if name in ("srun_args", "use_srun"):
        return "envscale writes the srun line, and binds the ranks by the placement. keys"
    return "it has no equivalent among the slurm. keys (see `envscale list keys`)"


def layered(*layers: Layer) -> Layer:
    """Each beats those before it."""
    joined: Layer = {}
    for layer in layers:
        for key, values in layer.items():
            if not values:
                joined = {k: v for k, v in joined.items() if not f"{k}.".startswith(f"{key}.")}
            joined[key] = values
    return joined


def with_first(tree: Tree, layer: Layer) -> Tree:
    """With each key's first value, and without the keys that were removed."""
    for key, values in layer.items():
        tree = with_value(tree, key, values[0]) if values else without(tree, key)
    return tree


def resolved(tree: Tree, keys: Iterable[str], beside: Tree, resolver: Resolver) -> Tree:
    """With final values for the links at `keys`, which may lead to the keys of `beside` too."""
    linked = [key for key in keys if has_link(value_at(tree, key))]
    if linked:
        values = resolver.resolve(merged(merged(_DEFAULTS, beside), tree), linked)
        for key, value in zip(linked, values, strict=True):
            tree = with_value(without(tree, key), key, typed(KEYS[key], value, key))
    return tree


def layer_of_overrides(overrides: Sequence[str], library: Library) -> Layer:
    layer: Layer = {}
    for key, text in map(split_override, overrides):
        if text is None:
            kind_of(key)
            layer = layered(layer, {key: ()})
        elif text.startswith("{") and key in ("placement", "slurm", "slurm.extra"):
            layer |= _checked(key, values_of(key, text)[:1], library)
        else:
            kind_of(key)
            layer |= _checked(key, _from_text(key, text, library), library)
    return layer


def layer_of_file(content: Tree, library: Library, *also_known: str) -> Layer:
    layer: Layer = {}
    for key, value in flattened(content).items():
        if key in ("placement", "slurm") and not value:  # all its lines are commented out
            continue
        kind = kind_of(key, *also_known)
        values: Sequence[Any]
        if key in NODE_KEYS:
            values = value if isinstance(value, list) else [value]
        elif not is_axis(key):
            values = [value]
        elif key in COUNTS and isinstance(value, list) and value and None not in value:
            values = _counts(key, ", ".join(map(str, value)))  # YAML cuts `[max(2, cpus)]` in two
        elif isinstance(value, str) and kind is not Any:
            _refuse_ambiguous_comma(key, value)
            value = with_variables(value)  # which may hold a list, such as SEEDS=1,2,3
            is_whole = has_link(value) and key not in COUNTS
            values = [value] if is_whole else _from_text(key, value, library)
        else:
            values = value if isinstance(value, list) else [value]
        layer |= _checked(key, values, library)
    return layer


def with_variables(value: Any) -> Any:
    """Resolve the text that names environment variables alone, as no override can change it."""

    def early(text: str) -> str:
        if 0 < text.count("${") == text.count("${oc.env:"):
            with contextlib.suppress(UsageError):  # it may yet be overridden
                return str(literal(Resolver().resolve({"text": text}, ["text"])[0]))
        return text

    return map_text(early, value)


def record_of_file(prefix: str, content: Tree) -> Tree:
    """The keys of a file in env/, method/, hardware/ or site/, typed as far as they can be yet."""
    tree: Tree = {}
    for name, value in content.items():
        tree = with_value(tree, name, _typed(f"{prefix}.{name}", value))
    return tree


def _from_text(key: str, text: str, library: Library) -> Sequence[Any]:
    if key in COUNTS:
        return _counts(key, one_text(text.strip()))
    if key == "slurm.constraint" and text[:1] not in ("'", '"'):  # its brackets are Slurm's
        return [one_text(part) for part in split_outside_brackets(text)]
    if not is_axis(key) and (key not in NODE_KEYS or not text):
        is_list = key in ("slurm.setup", "hardware.workers", "command") and text.startswith("[")
        return values_of(key, text)[:1] if is_list else [one_text(text)]
    if is_free_form(key) and (word := re.search(r"(?i)(?:^|,)(yes|no|on|off)(?:,|$)", text)):
        raise UsageError(
            f"{key}={word[1]} is text to Hydra and a truth value to YAML; write true or false, "
            f"""or "'{word[1]}'" for the text"""
        )
    options = [name for name in library.options(key) if name not in COMMAND_METHODS]
    values = values_of(key, text, options)
    if len(values) == 1 and isinstance(values[0], list) and not is_free_form(key):
        return values[0]  # env=[ant,pong]
    return values


def _refuse_ambiguous_comma(key: str, text: str) -> None:
    whole = key in COUNTS or KEYS[key] is int
    if KEYS[key] is not str and re.fullmatch(r"\d+(,\d{3})+" if whole else r"\d+,\d+", text):
        number = text.replace(",", "" if whole else ".")
        raise UsageError(f"`{key}: {text}` is ambiguous; write {number}, or a list in [brackets]")


def _counts(key: str, text: str | None) -> list[Any]:
    parts = split_outside_brackets(str(text or "null").removeprefix("[").removesuffix("]"))
    if any(re.fullmatch(r"0\d\d", part) for part in parts[1:]):
        raise UsageError(f"{key}={text}: a comma separates values, so leave it out of a number")
    return [None if part == "null" else part for part in parts]


def _checked(key: str, values: Sequence[Any], library: Library) -> Layer:
    if not values:
        raise UsageError(f"{key} has no values")
    if isinstance(values, range) and kind_of(key) in (int, Any):
        return {key: values}  # it may be too long to walk, which the plan finds out first
    if len(values[:2]) == 1 and key not in (leaves := flattened({key: values[0]})):
        # A mapping is merged into what is there, key by key.
        return layered(*(_checked(leaf, [value], library) for leaf, value in leaves.items()))
    values = [_typed(key, value) for value in values[:1_000_000]]
    if is_free_form(key):
        _refuse_repeated(key, values)
    return {key: [_option(key, value, library) for value in values] if key in GROUPS else values}


def _refuse_repeated(key: str, values: Sequence[Any]) -> None:
    """Such as 1.1 and 1.10, which would be one cell."""
    for value, count in Counter(map(repr, values)).items():
        if count > 1:
            raise UsageError(
                f"{key}: {count} of its values are read as {value[:80]}; give it once, or put "
                """text in quotes, as in "'1.1','1.10'\""""
            )


def _typed(key: str, value: Any) -> Any:
    kind = kind_of(key)
    if key == "slurm.setup":
        lines = (line for text in typed(kind, value, key) for line in text.splitlines())
        return tuple(shell_line(line, KEYS) for line in lines)
    if key == "command" and isinstance(value, str):
        return _words(value)
    if has_link(value):
        return value
    value = typed(kind, value, key)
    if key in COUNTS and value is not None:
        Counts.parse(key, value)
    elif key in ("nodes", "workers"):  # None leaves a shape to the method
        raise UsageError(f"{key} must be a whole number, not empty")
    return value


def _words(command: str) -> tuple[str, ...]:
    """Cut before it is resolved, so that a value stays one argument."""
    try:
        return tuple(shlex.split(command))
    except ValueError as error:
        raise UsageError(f"command: {error}; a list of words needs no quotes") from None


def _option(group: str, chosen: str | None, library: Library) -> str | None:
    """Files are chosen before any key has a value, so only a resolver can name one."""
    chosen = resolved({group: chosen}, [group], {}, Resolver())[group]
    if not chosen or (group == "hardware" and chosen.lower().endswith(".xml")):
        return chosen or None
    return library.option_for(group, chosen)
