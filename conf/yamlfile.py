"""Read a config file, with each scalar as the text that was written.

Hydra's reader makes 5400 of `1:30:00`, 8 of `010` and false of `off` before any schema sees
them. Only free-form settings, which have no schema, are typed as they are read.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from envscale.errors import UsageError
from envscale.system.text import decode

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000
MAX_DEPTH = 20

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_OTHER_BASE = re.compile(r"[-+]?0[0-9_]{2,}|[-+]?0[bx].*|.*:.*")
_LOOKALIKES = re.compile("[\u00a0\u200b\u2018\u2019\u201c\u201d\ufeff]")


def typed_by_looks(text: str) -> Any:
    if re.fullmatch(r"[-+]?[0-9]{1,99}(_[0-9]{1,9}){0,99}", text):
        return int(text)
    if re.fullmatch(r"(?i)[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|\.?inf)", text):
        return float(text.lower().replace(".inf", "inf"))
    return _WORDS.get(text.lower(), text)


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a config")
    try:
        lines = re.split(r"\r+\n?|\n", decode(data).rstrip("\x1a"))  # `copy` ends with Ctrl-Z
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return "\n".join(line.rstrip(" \t") for line in lines)


def parse_mapping(text: str, path: Path) -> dict[str, Any]:
    try:
        root = yaml.compose(text, _Loader)
        content = None if root is None else _value_of(root, (), itertools.count(1))
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        if "character '\\t'" in problem:
            problem = "YAML allows no tab here; use spaces"
        raise UsageError(f"{path}, line {number}: {problem}") from None
    except yaml.YAMLError:
        raise UsageError(f"{path} holds control characters; remove them") from None
    if not isinstance(content, dict | None):
        raise UsageError(f"{path} must hold `key: value` lines, with a space after each colon")
    return content or {}


class _Loader(yaml.SafeLoader):
    def fetch_more_tokens(self) -> Any:
        """Refuse while scanning, whose cost grows with the square of the depth."""
        if self.flow_level + len(self.indents) > MAX_DEPTH:
            raise _error(self.get_mark(), f"nested deeper than the limit of {MAX_DEPTH} levels")
        return super().fetch_more_tokens()

    def scan_plain(self) -> Any:
        """In quotes, in a block of text and in a comment, any character is meant."""
        token = super().scan_plain()
        if found := _LOOKALIKES.search(token.value):
            problem = f"U+{ord(found[0]):04X} only looks like a space or a quote; retype it"
            raise _error(token.start_mark, problem)
        return token


def _value_of(node: yaml.Node, keys: tuple[str, ...], count: Iterator[int]) -> Any:
    """`keys` lead to the node. The values are counted, since aliases can multiply a file."""
    if next(count) > MAX_VALUES or len(keys) > MAX_DEPTH:
        limits = f"{MAX_VALUES:,} values and {MAX_DEPTH} levels"
        raise _error(node.start_mark, f"past the limits of {limits} for a config")
    if isinstance(node, yaml.ScalarNode):
        return _scalar(node, keys)
    if isinstance(node, yaml.SequenceNode):
        return [_value_of(item, (*keys, ""), count) for item in node.value]
    mapping: dict[str, Any] = {}
    for name_node, value_node in node.value:
        if not isinstance(name := name_node.value, str):
            raise _error(name_node.start_mark, "a key must be plain text")
        if name in mapping:
            raise _error(name_node.start_mark, f"the key {name!r} is given twice")
        mapping[name] = _value_of(value_node, (*keys, name), count)
    inherited = mapping.pop("<<") if isinstance(mapping.get("<<"), dict) else {}
    return inherited | mapping


def _scalar(node: yaml.ScalarNode, keys: tuple[str, ...]) -> Any:
    if node.tag.endswith(":null"):
        return None
    is_quoted = node.style is not None
    if is_quoted or {"kwargs", "options", "params"}.isdisjoint(".".join(keys).split(".")):
        return node.value
    if node.tag.endswith((":int", ":float")) and _OTHER_BASE.fullmatch(node.value):
        problem = f"to Hydra, {node.value[:80]} is a number in base 2, 8, 16 or 60"
        raise _error(node.start_mark, f"{problem}; write it in base 10, or put it in quotes")
    return typed_by_looks(node.value)


def _error(mark: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
