"""Overrides, read by Hydra's parser."""

import contextlib
import functools
import itertools
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, QuotedString, Transformer
from hydra.errors import HydraException

from envscale.conf.schema import FREE_FORM, is_within
from envscale.conf.yamlfile import MAX_DEPTH
from envscale.errors import UsageError
from envscale.launcher.plan import MAX_CELLS, check_size

_MAX_LENGTH = 10_000  # of a value with brackets
_parser = functools.cache(OverridesParser.create)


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
            if len(values := parse_values("", text)) == 1 and isinstance(values[0], str):
                return values[0]
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return None if text == "null" else text


def parse_values(key: str, text: str, options: Sequence[str] = ()) -> list[Any]:
    """Each value of a sweep. `options` are the names that `glob(...)` chooses from."""
    source = text
    if not re.search(r"""['"\[\]{}()\\]""", text):
        source = ",".join(_protected(key, word.strip()) for word in text.split(","))
    elif len(text) > _MAX_LENGTH or _depth(text) > MAX_DEPTH:
        limits = f"{_MAX_LENGTH:,} characters and {MAX_DEPTH} levels"
        raise UsageError(f"{key}: the value is past the limits of {limits}")
    if re.search(r"(^|\()\s*(shuffle|sort)\s*\(", text):
        raise UsageError(f"{key}={text[:80]}: the plan sets the order of cells")
    try:
        override = _parser().parse_override(f"key={source}")
        if isinstance(value := override.value(), Glob):
            return value.filter(list(options))
        if not override.is_sweep_override():
            return [value]
        values = list(
            itertools.islice(override.sweep_iterator(Transformer.identity), MAX_CELLS + 1)
        )
    except (HydraException, ArithmeticError, ValueError) as error:
        problem = str(error).strip().partition("\n")[0]
        advice = "put quotes around text that holds brackets"
        raise UsageError(f"cannot read {key}={text[:80]}: {problem}; {advice}") from None
    check_size(len(values))
    return list(map(_unquoted, values))


def _protected(key: str, word: str) -> str:
    """In quotes, since Hydra would make 1.1 of the name 1.10, and refuses `=` and `é`."""
    if not word:
        raise UsageError(f"{key} has an empty value; write {key}=A,B with no spaces")
    if not is_within(key, *FREE_FORM):
        return word if word == "null" else f"'{word}'"
    if word.lower() in ("yes", "no", "on", "off"):
        raise UsageError(
            f"{key}={word} is text to Hydra and a truth value to YAML; write true or false, "
            f"""or "'{word}'" for the text"""
        )
    return word if re.fullmatch(r"[\w.+-]{1,100}", word, re.ASCII) else f"'{word}'"


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {name: _unquoted(item) for name, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def _depth(text: str) -> int:
    """How deeply its brackets nest. Hydra's parser takes ever longer for each level."""
    return max(itertools.accumulate((each in "([{") - (each in ")]}") for each in text))
