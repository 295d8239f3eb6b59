"""`envscale list`: what can be chosen."""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

from envscale.cli._config import add_config_dir_argument
from envscale.conf.library import PACKAGED, Library
from envscale.conf.schema import GROUPS, KEYS, MAPPINGS, NODE_KEYS, is_axis
from envscale.conf.yamlfile import read_text
from envscale.errors import UsageError, unknown_name

TOPICS = (*GROUPS, "keys")


def configure_list(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", metavar="GROUP", help=", ".join(TOPICS))
    add_config_dir_argument(parser)


def execute_list(args: argparse.Namespace) -> int:
    library = Library(args.config_dir)
    if args.group is None:
        rows = [(group, ", ".join(library.options(group))) for group in GROUPS]
    elif args.group == "keys":
        rows = list(_keys())
    elif args.group in GROUPS:
        options = library.options(args.group)
        rows = [(option, _about(library.path(args.group, option))) for option in options]
    else:
        raise UsageError(unknown_name("group", args.group, TOPICS))
    width = max((len(name) for name, _ in rows), default=0)
    for name, text in rows:
        print(f"{name:<{width}}  {text}".rstrip())
    return 0


def _keys() -> Iterator[tuple[str, str]]:
    for key in sorted(KEYS):
        kind = "an axis" if is_axis(key) or key in NODE_KEYS else "one value"
        yield f"{key}.NAME" if key in MAPPINGS else key, kind


def _about(path: Path) -> str:
    """The first sentence of its opening comment, and where it lies if it is the user's."""
    lines = (line for line in read_text(path).splitlines() if "@package" not in line)
    comment = (line.lstrip("# ") for line in itertools.takewhile(lambda x: x[:1] == "#", lines))
    sentence = " ".join(comment).partition(". ")[0].removesuffix(".")[:200]
    return sentence if path.is_relative_to(PACKAGED) else f"{sentence} ({path})".lstrip()
