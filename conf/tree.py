"""A config as nested dicts. OmegaConf takes milliseconds to copy one, and each cell needs one."""

from collections.abc import Callable
from typing import Any

from envscale.errors import UsageError
from envscale.study.records import flattened

Tree = dict[str, Any]


def value_at(tree: Any, key: str) -> Any:
    for name in key.split("."):
        if isinstance(tree, list) and name.isdecimal() and int(name) < len(tree):
            tree = tree[int(name)]
        else:
            tree = tree.get(name) if isinstance(tree, dict) else None
    return tree


def merged(lower: Any, upper: Any) -> Any:
    """Mappings are joined, and anything else is replaced."""
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {name: merged(lower.get(name), item) for name, item in upper.items()}


def with_value(tree: Any, key: str, value: Any) -> Any:
    name, _, rest = key.partition(".")
    if isinstance(tree, str) and "${" in tree:
        raise UsageError(f"cannot set {key} inside the interpolation {tree[:80]}")
    if isinstance(tree, list):
        items = {str(index): item for index, item in enumerate(tree)}
        if name not in items:
            raise UsageError(f"cannot set {key} in a list of {len(tree)} items")
        return list(with_value(items, key, value).values())
    tree = tree if isinstance(tree, dict) else {}
    old = tree.get(name)
    return tree | {name: with_value(old, rest, value) if rest else merged(old, value)}


def without(tree: Tree, key: str) -> Tree:
    name, _, rest = key.partition(".")
    if not isinstance(tree, dict) or name not in tree:
        return tree
    if rest:
        return tree | {name: without(tree[name], rest)}
    return {other: item for other, item in tree.items() if other != name}


def dotted(content: Tree) -> Tree:
    """A file may nest its keys or write them with dots. Deep down, a dot is part of a name."""
    pairs = flattened(content, stays=lambda key, item: key.count(".") > 1 and "." in "".join(item))
    return dict(pairs)


def map_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: map_text(change, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value
