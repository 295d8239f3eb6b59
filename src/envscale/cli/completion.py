"""`envscale completion`: Tab completes commands, flags, keys and their choices."""

import argparse
import contextlib
import os
import re
from collections.abc import Iterable

from envscale.cli import COMMANDS, parser_of
from envscale.conf.library import Library
from envscale.conf.schema import KEYS, MAPPINGS
from envscale.errors import UsageError
from envscale.launcher.placement import CHOICES

_COMPLETE = "complete -o nospace -o default -C 'envscale completion {} --' envscale"
_SCRIPTS = {
    "bash": _COMPLETE.format("bash"),
    "zsh": f"autoload -U +X bashcompinit && bashcompinit\n{_COMPLETE.format('zsh')}",
}


def configure_completion(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'Put this in ~/.bashrc: eval "$(envscale completion bash)"'
    parser.add_argument("shell", choices=_SCRIPTS)
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)  # the shell adds three


def execute_completion(args: argparse.Namespace) -> int:
    if "COMP_LINE" not in os.environ:
        print(_SCRIPTS[args.shell])
        return 0
    line = os.environ["COMP_LINE"]
    *earlier, word = re.split(" +", line[: int(os.environ.get("COMP_POINT", len(line)))])
    with contextlib.suppress(UsageError):
        for candidate in sorted(set(_candidates(earlier[1:], word))):
            if candidate.startswith(word):
                # To bash, a word begins after the `=`.
                start = word.rfind("=") + 1 if args.shell == "bash" else 0
                print(candidate[start:] + ("" if candidate.endswith(("=", ".")) else " "))
    return 0


def _candidates(earlier: list[str], word: str) -> Iterable[str]:
    """With none, the shell offers files."""
    if not earlier:
        return COMMANDS
    if earlier[0] not in COMMANDS or "--" in earlier:
        return ()
    flags = parser_of(earlier[0])._option_string_actions
    if word.startswith("-"):
        return flags
    if earlier[-1] in flags and flags[earlier[-1]].nargs != 0:
        return flags[earlier[-1]].choices or ()
    if earlier[0] not in ("plan", "run", "submit") and not (earlier[0] == "extend" and earlier[1:]):
        return ()
    key, equals, text = word.lstrip("+").partition("=")
    if not equals:
        return (word.removesuffix(key) + name + ("." if name in MAPPINGS else "=") for name in KEYS)
    folders = re.findall(r"(?:--config-dir|-cd)[ =](\S+)", " ".join(earlier))
    values = [*Library(folders).options(key), *CHOICES.get(key.removeprefix("placement."), ())]
    return (word.removesuffix(text.rpartition(",")[2]) + value for value in values)
