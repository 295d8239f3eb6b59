"""Read a config file as people's editors save it.

YAML 1.1 reads `1:30:00` as 5400, `010` as 8 and `off` as false. Here a scalar stays the text
that was written until the schema gives it a type. Only free-form settings, which have no
schema, are typed by their looks.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from envscale.errors import UsageError
from envscale.system.text import decode

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000
MAX_DEPTH = 20

_FREE_FORM = {"kwargs", "options", "params"}
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9]+(_[0-9]+)*")
_FLOAT = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|\.?inf)", re.IGNORECASE)
_OTHER_BASE = re.compile(r"[-+]?0[0-9_]{2,}|[-+]?0[bx].*|.*:.*")
_LOOKALIKES = re.compile("[\u00a0\u200b\u2018\u2019\u201c\u201d\ufeff]")


def is_free_form(key: str) -> bool:
    """Whether a dotted key lies in a mapping whose keys and types the schema leaves open."""
    return not _FREE_FORM.isdisjoint(key.split("."))


def typed_by_looks(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text) and len(text) < 100:
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text.lower().replace(".inf", "inf"))
    return text


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a config")
    try:
        text = decode(data)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return re.sub(r"\r+\n?", "\n", text).rstrip("\x1a")


def parse_mapping(text: str, path: Path) -> dict[str, Any]:
    try:
        root = yaml.compose(re.sub(r"(?m)[ \t]+$", "", text), Loader=_Loader)
        content = {} if root is None else _Converter(path).convert(root, "", depth=0)
    except yaml.MarkedYAMLError as error:
        raise UsageError(_explain(error, text, path)) from None
    except yaml.YAMLError:
        raise UsageError(f"{path} holds control characters; remove them") from None
    if not isinstance(content, dict | None):
        raise UsageError(f"{path} must hold `key: value` lines, with a space after each colon")
    return content or {}


class _Loader(yaml.SafeLoader):
    def fetch_flow_collection_start(self, TokenClass: Any) -> None:
        self._check_depth()
        super().fetch_flow_collection_start(TokenClass)

    def add_indent(self, column: int) -> Any:
        self._check_depth()
        return super().add_indent(column)

    def _check_depth(self) -> None:
        """Refuse while scanning: the scanner's cost grows with the square of the depth."""
        if self.flow_level + len(self.indents) > MAX_DEPTH:
            problem = f"nested deeper than the limit of {MAX_DEPTH} levels"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())


def _explain(error: yaml.MarkedYAMLError, text: str, path: Path) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    problem = ", ".join(filter(None, [error.context, error.problem]))
    lines = text.split("\n")
    if "\t" in lines[line]:
        problem = "YAML allows no tab here; use spaces"
    elif lines[line].startswith("```"):
        problem = "remove the ``` lines, which are Markdown's"
    else:  # such a character spoils the line after it
        for earlier in range(max(0, line - 2), line + 1):
            if found := _LOOKALIKES.search(lines[earlier].partition("#")[0]):
                line, problem = earlier, _lookalike(found[0])
    return f"{path}, line {line + 1}: {problem}"


def _lookalike(character: str) -> str:
    return f"U+{ord(character):04X} only looks like a space or a quote; retype it"


class _Converter:
    """Turns YAML nodes into plain values. It counts them, since aliases can multiply a file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._count = 0

    def convert(self, node: yaml.Node, key: str, depth: int) -> Any:
        self._count += 1
        if self._count > MAX_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values and {MAX_DEPTH} levels"
            raise self._error(node, f"past the limits of {limits} for a config")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, key, depth + 1) for item in node.value]
        assert isinstance(node, yaml.ScalarNode)
        if node.tag.endswith(":null"):
            return None
        if node.style is not None:
            return self._text(node, quoted=True)
        text = self._text(node, quoted=False)
        if not is_free_form(key):
            return text
        if node.tag.endswith((":int", ":float")) and _OTHER_BASE.fullmatch(text):
            problem = f"to Hydra, {text[:80]} is a number in base 2, 8, 16 or 60"
            raise self._error(node, f"{problem}; write it in base 10, or put it in quotes")
        return typed_by_looks(text)

    def _mapping(self, node: yaml.MappingNode, key: str, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                raise self._error(name_node, "a key must be plain text")
            name = self._text(name_node, quoted=False)
            if name in own:
                raise self._error(name_node, f"the key {name!r} is given twice")
            value = self.convert(value_node, f"{key}.{name}", depth + 1)
            if name == "<<" and isinstance(value, dict):
                inherited = value | inherited
            else:
                own[name] = value
        return inherited | own

    def _text(self, node: yaml.ScalarNode, quoted: bool) -> str:
        text: str = node.value
        if not quoted and (found := _LOOKALIKES.search(text)):
            raise self._error(node, _lookalike(found[0]))
        return text

    def _error(self, node: yaml.Node, problem: str) -> UsageError:
        return UsageError(f"{self._path}, line {node.start_mark.line + 1}: {problem}")
