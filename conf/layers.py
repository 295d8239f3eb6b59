"""The values that a file or a command line gives to each key, checked and typed."""

import collections
import re
import shlex
from collections.abc import Sequence
from typing import Any, get_origin

from envscale.conf.counts import parse_count
from envscale.conf.interpolation import is_unresolved, resolved, shell_line
from envscale.conf.library import Library
from envscale.conf.overrides import one_text, parse_values, split_override
from envscale.conf.schema import COUNTS, GROUPS, KEYS, NODE_KEYS, is_axis, is_within, type_of, typed
from envscale.conf.tree import Tree, dotted, with_value, without
from envscale.errors import UsageError
from envscale.jobs.methods import COMMAND_METHODS

Layer = dict[str, list[Any]]  # each key's values; none, if `~key` removed it


def stacked(*layers: Layer) -> Layer:
    """Each beats those before it."""
    joined: Layer = {}
    for layer in layers:
        for key, values in layer.items():
            if not values:
                joined = {other: joined[other] for other in joined if not is_within(other, key)}
            joined[key] = values
    return joined


def first_of(layer: Layer, key: str) -> Any:
    return next(iter(layer.get(key, ())), None)


def with_first(tree: Tree, layer: Layer) -> Tree:
    """With each key's first value, and without the keys that were removed."""
    for key, values in layer.items():
        tree = with_value(tree, key, values[0]) if values else without(tree, key)
    return tree


def layer_of_overrides(overrides: Sequence[str], library: Library) -> Layer:
    layer: Layer = {}
    for key, text in map(split_override, overrides):
        if text is None:
            type_of(key)
            layer = stacked(layer, {key: []})
        else:
            layer |= _checked(key, _values_of_text(key, text, library), library)
    return layer


def layer_of_file(content: Tree, library: Library) -> Layer:
    """Of a sweep, an experiment or a rule, where a list sweeps as a comma does."""
    layer: Layer = {}
    for key, value in dotted(content).items():
        if key in ("placement", "slurm") and not value:  # all its lines are commented out
            continue
        kind = type_of(key, KEYS | {"rules": list})
        if isinstance(value, list) and (is_axis(key) or key in NODE_KEYS):
            values = value
        elif isinstance(value, str) and is_axis(key) and kind is not Any:
            _refuse_ambiguous_comma(key, value)
            values = [value] if is_unresolved(value) else _values_of_text(key, value, library)
        else:
            values = [value]
        layer |= _checked(key, values, library)
    return layer


def checked_value(key: str, value: Any) -> Any:
    """Typed, unless that has to wait for its interpolations."""
    type_of(key)
    if key == "slurm.setup":
        texts = value if isinstance(value, list) else [value or ""]
        if not all(isinstance(text, str) for text in texts):
            raise UsageError("slurm.setup must be lines of text; put one with a colon in quotes")
        return [shell_line(line) for text in texts for line in text.splitlines()]
    if key == "command" and isinstance(value, str):
        try:
            return shlex.split(value)  # before it is resolved, so that a value stays one argument
        except ValueError as error:
            raise UsageError(f"command: {error}; a list of words needs no quotes") from None
    if is_unresolved(value):
        return value
    if key in COUNTS:
        parse_count(key, value)
    return typed(key, value)


def _values_of_text(key: str, text: str, library: Library) -> list[Any]:
    if key in ("placement", "slurm", "slurm.extra") and text.startswith("{"):
        return parse_values(key, text)
    kind = type_of(key)
    if key in ("command", "slurm.setup", "hardware.workers") and text.startswith("["):
        return parse_values(key, text)
    has_own_brackets = key in ("slurm.constraint", "slurm.nodelist")  # they are Slurm's
    if has_own_brackets and text[:1] not in ("'", '"'):
        return [one_text(part.strip()) for part in re.split(r",(?![^\[({]*[\])}])", text)]
    if key in COUNTS or not (is_axis(key) or (key in NODE_KEYS and text)):
        return [one_text(text)]
    options = [name for name in library.options(key) if name not in COMMAND_METHODS]
    values = parse_values(key, text, options)
    if len(values) == 1 and isinstance(values[0], list) and kind is not Any:
        return values[0]  # env=[ant,pong]
    return values


def _refuse_ambiguous_comma(key: str, text: str) -> None:
    whole = key in COUNTS or type_of(key) is int
    pattern = r"\d+(,\d{3})+" if whole else r"\d+,\d+"
    if (whole or type_of(key) is float) and re.fullmatch(pattern, text):
        number = text.replace(",", "" if whole else ".")
        raise UsageError(f"`{key}: {text}` is ambiguous; write {number}, or a list in [brackets]")


def _checked(key: str, values: list[Any], library: Library) -> Layer:
    if not values or (key in ("env", "method") and None in values):
        raise UsageError(f"{key} has no values")
    if len(values) == 1 and key not in (leaves := dotted({key: values[0]})):
        # A mapping is merged into what is there, key by key.
        return stacked(*(_checked(leaf, [value], library) for leaf, value in leaves.items()))
    if len(values) > 1 and not is_axis(key) and key not in NODE_KEYS:
        raise UsageError(f"{key} takes one value, and cannot be swept")
    if key in COUNTS:  # one expression; YAML has cut `[max(2, cpus)]` in two
        values = [", ".join("null" if value is None else str(value) for value in values)]
    if key in GROUPS:
        return {key: [_option(key, value, library) for value in values]}
    if type_of(key) is Any or get_origin(type_of(key)) is dict:
        [(value, count)] = collections.Counter(map(repr, values)).most_common(1)
        if count > 1:  # such as 1.1 and 1.10, which would be one cell
            raise UsageError(
                f"{key}: {count} of its values are read as {value[:80]}; give it once, or put "
                """text in quotes, as in "'1.1','1.10'\""""
            )
    return {key: [checked_value(key, value) for value in values]}


def _option(group: str, chosen: Any, library: Library) -> str | None:
    """Files are chosen before any key has a value, so only a resolver can name one."""
    chosen = resolved({group: chosen}, [group])[group]
    if not chosen and group not in ("env", "method"):
        return None
    return library.option_for(group, str(chosen))
