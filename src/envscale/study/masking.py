"""Finding the secrets among a study's settings, and masking them in what users pass on."""

import contextlib
import functools
import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from envscale.study.records import to_json

# A shorter value is masked only beside its name: elsewhere the same letters may mean anything.
_SHORTEST_SOUGHT = 8

_HINT = re.compile(r"token|key|pass|secret|credential|authorization|bearer|login|setup|://")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD = re.compile(
    r"password|passwd|passphrase|(db|user|admin) pass$|secret(?!ar)|credential|authorization"
    r"|(api|access|auth|private|wandb) ?(key|token)|^wandb login$"
)
_KEY = re.compile(r"(token|(^| )key)( value)?$")
# An entry of an observation or a log, a random generator's state, a word of a vocabulary.
_ORDINARY = re.compile(
    r"(^| )((obs|observation|state|image|pixels?|camera|goal|action|reward|cost|done|info|value"
    r"|policy|env|task|metric|score|loss|sort|input|output|p?rng|random) key"
    r"|(bos|eos|pad|unk|sep|cls|mask|start|stop|end) token)$"
)
_WHERE_IT_IS_KEPT = re.compile(r" (file|path|dir|stdin)$")
_SETUP = re.compile(r"(slurm|requests\.[\w-]+)\.setup$")  # a run's record has one for each array
_MASK = re.compile(r"masked-[0-9a-f]{5}")
_REFERENCE = re.compile(r"\{(?P<param>params\.[\w.]+)\}|\$\{(oc\.env:)?[\w.]+\}|\$[A-Z_]+")
_PATH_OR_WORD = re.compile(r"/[\w.]+/.*|[a-z_]{1,11}")
_NO_SECRET = re.compile(r"|true|false|null|none", re.I)
_NUMBERS = re.compile(r"(range)?[\[(]?-?[\d.]{1,7}(, ?-?[\d.]{1,7})*[\])]?")

_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
_ANOTHER_FLAG = re.compile(r"--.*|-\w")
_ASSIGNMENT = re.compile(r"(?P<name>[-+\w.]+)=(?P<value>.*)", re.S)
_NAME_IN_TEXT = re.compile(
    r"(?<![\w.-])(?:(?P<flag>--?[\w.-]++|wandb login)(?:[ \t]|\\\n)++(?!--)"
    r"|(?P<key>[\w.-]++)(?:=|['\"]: *)"
    r"|(?:(?<=[{,])|(?<=, ))(?P<entry>[\w.-]++): *"
    r"|(?P<header>Authorization|X-[\w-]++): +(?:Bearer |Basic )?"
    r"|(?:^|(?<=  ))(?P<yaml>[\w.-]++): +)",
    re.I | re.M,
)
_VALUE_IN_TEXT = re.compile(r"'([^'\n]*)'|\"([^\"\n]*)\"|((?:\$?\{[\w.:]+\}|[^\s'\"&;}])+)")
_SHELL_VARIABLE = re.compile(r"(?<![^\s;&])([A-Za-z_]\w*)=")
_URL_PASSWORD = re.compile(r"://(?:[^\s/:@]*+:([^\s/]+)|([^\s/:@]{20,}))@")


def may_hold_secret(text: str) -> bool:
    """A quick test that lets most files be read without a search."""
    return _HINT.search(text.lower()) is not None


@functools.lru_cache(maxsize=4096)
def mask_of(value: str) -> str:
    """Alike for equal values only, so that tables keep settings apart.

    The hash is slow, and too short to single out one guess among many.
    """
    text = value.encode(errors="surrogatepass")
    return "masked-" + hashlib.scrypt(text, salt=b"envscale", n=2**13, r=8, p=1).hex()[:5]


def _words_of(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


class Secrets:
    """The secrets in some records or JSON values, and others that are `known` already."""

    def __init__(self, *sources: Any, known: Iterable[str] = ()) -> None:
        self._values = set(known)
        self.used: set[str] = set()  # those that have been masked so far
        self._params: set[str] = set()  # those that a secret flag takes through a placeholder
        data = json.loads(to_json(sources))
        self._by_name(data, ())
        if self._params:
            self._by_name(data, ())

    def _found_in(self, text: str) -> list[str]:
        """Longest first, since one may hold another."""
        found = (v for v in self._values if len(v) >= _SHORTEST_SOUGHT and v in text)
        return sorted(found, key=len, reverse=True)

    def masked(self, data: Any) -> Any:
        """A record or JSON value, as JSON data with masks in place of its secrets."""
        return self._by_value(self._by_name(json.loads(to_json(data)), ()))

    def masked_output(self, text: str) -> str:
        """For a log or a message, whose limit on length may have cut through a secret."""
        text = self._by_value(self._in_text(text))
        for value in sorted(self._values | self._exported(), key=len, reverse=True):
            if len(value) >= _SHORTEST_SOUGHT and value in text:
                text = text.replace(value, mask_of(value))
            for length in range(min(len(value) - 1, len(text)), _SHORTEST_SOUGHT - 1, -1):
                start, end = value[:length], value[-length:]
                if start in text:
                    text = re.sub(rf"{re.escape(start)}(?=\)|$)", mask_of(value), text)
                if end in text:
                    text = re.sub(rf"(^|(?<=: )){re.escape(end)}", mask_of(value), text)
        return text

    def _exported(self) -> set[str]:
        """What the lines of `slurm.setup` assign, under any name, but for paths and plain words."""
        values = set()
        for line in self._values:
            for name in _SHELL_VARIABLE.finditer(line):
                if written := _VALUE_IN_TEXT.match(line, name.end()):
                    values.add(written[written.lastindex or 0])
                values.add(os.environ.get(name[1], ""))  # in the job, what `$(cat FILE)` gave
        return {value for value in values if not _PATH_OR_WORD.fullmatch(value)}

    def masked_command(self, command: str) -> str:
        """For a line of a shell, where one quoted word may hold spaces."""
        with contextlib.suppress(ValueError):
            words = shlex.split(command)
            masked = self.masked(words)
            return command if masked == words else shlex.join(masked)
        return str(self.masked(command))

    def _by_value(self, data: Any) -> Any:
        if not self._values:
            return data
        if isinstance(data, dict):
            return {key: self._by_value(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self._by_value(item) for item in data]
        if isinstance(data, str):
            for value in self._found_in(data):
                data = data.replace(value, self._hide(value))
        return data

    def _by_name(self, data: Any, path: tuple[str, ...]) -> Any:
        """`path` holds the keys that lead to `data`."""
        if not self._params and not may_hold_secret(f"{path} {data}"):
            return data  # most of a plan, which may have 100,000 cells
        if isinstance(data, dict):
            return {key: self._by_name(value, (*path, key)) for key, value in data.items()}
        if isinstance(data, list):
            return list(self._in_list(data, path))
        text = data if isinstance(data, str) else json.dumps(data)
        names = (".".join(path[:depth]) for depth in range(len(path), 0, -1))
        if any(self._is_secret(name, text) for name in names):
            self._in_text(text)  # a program may print a part of it, such as an exported value
            return self._hide(text)
        return self._in_text(data) if isinstance(data, str) else data

    def _in_list(self, items: list[Any], path: tuple[str, ...]) -> Iterator[Any]:
        """A list may be a command's words, or overrides."""
        flag = ""
        for item in items:
            masked = self._by_name(item, path)
            word = item if isinstance(item, str) else ""
            if not _MASK.fullmatch(str(masked)):
                assignment = _ASSIGNMENT.fullmatch(word)
                if flag and not _ANOTHER_FLAG.fullmatch(word) and self._is_secret(flag, word):
                    masked = self._hide(word)
                elif assignment and self._is_secret(assignment["name"], assignment["value"]):
                    masked = f"{assignment['name']}={self._hide(assignment['value'])}"
            flag = word if _FLAG.fullmatch(word) else ""
            yield masked

    def _in_text(self, text: str) -> str:
        if not may_hold_secret(text):
            return text
        spans = [found.span(found.lastindex or 0) for found in _URL_PASSWORD.finditer(text)]
        for name in _NAME_IN_TEXT.finditer(text):
            value = _VALUE_IN_TEXT.match(text, name.end())
            if value and self._is_secret(name[name.lastindex or 0], value[value.lastindex or 0]):
                spans.append(value.span(value.lastindex or 0))
        parts, done = [], 0
        for start, end in sorted(spans):
            if start >= done:
                parts += [text[done:start], self._hide(text[start:end])]
            done = max(done, end)
        return "".join(parts) + text[done:]

    def _is_secret(self, name: str, value: str) -> bool:
        if _NO_SECRET.fullmatch(value):
            return False
        if _SETUP.search(name) or name.endswith(tuple(self._params)):
            return True
        return _names_secret(name, value)

    def _hide(self, value: str) -> str:
        if reference := _REFERENCE.fullmatch(value):
            if reference["param"]:
                self._params.add(reference["param"])
            return value
        if _MASK.fullmatch(value):
            return value
        self._values.add(value)
        self.used.add(value)
        return mask_of(value)


def _names_secret(name: str, value: str) -> bool:
    if not may_hold_secret(name):
        return False
    words = _words_of(name.rpartition(".")[2])
    if _WHERE_IT_IS_KEPT.search(words):
        return False
    if _PASSWORD.search(words):
        return True
    if _ORDINARY.search(words):
        return False
    # A small number under such a name is a seed or an index.
    return _KEY.search(words) is not None and not _NUMBERS.fullmatch(value)


def secrets_in_environment() -> list[str]:
    """A shell or `${oc.env:NAME}` puts these into settings under any name."""
    return [
        value
        for name, value in os.environ.items()
        if _names_secret(name, value) and not _PATH_OR_WORD.fullmatch(value)
    ]
