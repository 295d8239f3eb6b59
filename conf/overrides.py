"""Overrides in Hydra's grammar. A plain value stays as it was typed, until its key types it."""

import contextlib
import functools
import re
from collections.abc import Sequence
from typing import Any

from envscale.conf.yamlfile import MAX_DEPTH, MAX_VALUES, is_free_form
from envscale.errors import UsageError

_MAX_STRUCTURED_LENGTH = 10_000
_GRAMMAR = re.compile(r"""['"\[\]{}()\\]""")


def split_override(override: str) -> tuple[str, str | None]:
    """The key and its text, which is None for `~key`. `+key=` is `key=`."""
    key, equals, text = override.partition("=")
    if key.startswith("~"):
        if equals:
            raise UsageError(f"{override[:80]}: Hydra checks the value first; here write {key}")
        return key[1:], None
    if not equals or not key.strip("+ "):
        advice = "write KEY=VALUE, with no spaces, and put `--` before a program"
        raise UsageError(f"{override[:80]!r} is not an override; {advice}")
    return key.strip("+ "), text


def one_text(text: str) -> str | None:
    """The value of a key that cannot be swept. Its commas and brackets are just text."""
    if "\\" in text:
        with contextlib.suppress(UsageError):
            if len(values := values_of("", text)) == 1 and isinstance(values[0], str):
                return values[0]
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return None if text == "null" else text


def values_of(key: str, text: str, options: Sequence[str] = ()) -> Sequence[Any]:
    """Each value of a sweep. `options` are the names that `glob(...)` chooses from."""
    if not _GRAMMAR.search(text):
        return [_plain(key, item.strip()) for item in text.split(",")]
    if len(text) > _MAX_STRUCTURED_LENGTH or max(_depths(text), default=0) > MAX_DEPTH:
        limits = f"{_MAX_STRUCTURED_LENGTH:,} characters and {MAX_DEPTH} levels"
        raise UsageError(f"{key}: the value is past the limits of {limits}")
    try:
        return _parsed(text, options)
    except (ArithmeticError, ValueError) as error:
        problem = str(error).strip().partition("\n")[0]
        advice = "put quotes around text that holds brackets"
        raise UsageError(f"cannot read {key}={text[:80]}: {problem}; {advice}") from None


def _plain(key: str, text: str) -> Any:
    """Hydra's parser refuses `=` and letters outside ASCII, and would make 1.1 of the name 1.10."""
    if not text:
        raise UsageError(f"{key} has an empty value; write {key}=A,B with no spaces")
    if is_free_form(key) and re.fullmatch(r"[\w.+-]{1,100}", text, re.ASCII):
        return _parsed(text)[0]
    return None if text == "null" else text


def _parsed(text: str, options: Sequence[str] = ()) -> Sequence[Any]:
    from hydra.core.override_parser.types import Glob, RangeSweep, Transformer
    from hydra.errors import HydraException

    if re.match(r"\s*(shuffle|sort)\s*\(", text):
        raise ValueError("the plan sets the order of cells")
    try:
        override = _parser().parse_override(f"key={text}")
        value = override.value()
        if isinstance(value, Glob):
            return value.filter(list(options))
        if isinstance(value, RangeSweep):
            assert value.start is not None and value.stop is not None
            if isinstance(steps := value.range(), range):
                return steps
            if not (value.stop - value.start) / value.step <= MAX_VALUES:
                raise ValueError(f"it has more than the limit of {MAX_VALUES:,} values")
        if override.is_sweep_override():
            return [_unquoted(item) for item in override.sweep_iterator(Transformer.identity)]
    except HydraException as error:
        raise ValueError(str(error)) from None
    return [value]


@functools.cache
def _parser() -> Any:
    from hydra.core.override_parser.overrides_parser import OverridesParser

    return OverridesParser.create()


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {name: _unquoted(item) for name, item in value.items()}
    return getattr(value, "text", value)


def _depths(text: str) -> list[int]:
    depths, depth = [], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        depths.append(depth)
    return depths


def split_outside_brackets(text: str) -> list[str]:
    """`1, max(2, cpus)` has two parts."""
    commas = [at for at, depth in enumerate(_depths(text)) if text[at] == "," and depth == 0]
    bounds = zip([-1, *commas], [*commas, len(text)], strict=True)
    return [text[start + 1 : end].strip() for start, end in bounds]
