"""The options that `report` and `compare` share: which cells, in what format, to where."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from envscale.analysis import formats
from envscale.analysis.latex import latex
from envscale.analysis.report import COLUMNS, show, terminal_width, use_colour
from envscale.analysis.table import Table
from envscale.errors import UsageError, unknown_name
from envscale.study.folder import MANIFEST
from envscale.study.resultfile import SUFFIX
from envscale.system.files import replacing

TEXTS = ("table", "md", "csv", "json", "latex")
IMAGES = ("png", "svg", "pdf")
FORMATS = (*TEXTS, "html", *IMAGES)
_OTHER_NAMES = {"txt": "table", "markdown": "md", "tex": "latex", "htm": "html"}


def add_options(parser: argparse.ArgumentParser, known: Sequence[str]) -> None:
    add = parser.add_argument
    add("--format", help=f"{', '.join(known)} (default: by the file's ending, else table)")
    add("-o", "--output", type=Path, metavar="FILE", help="instead of standard output")
    add(
        "--where",
        action="append",
        default=[],
        metavar="CONDITION",
        help="only cells with, say, env=ant,pong or 'method!=envpool*' or 'workers<=8'",
    )


def format_of(asked: str | None, output: Path | None, known: Sequence[str]) -> str:
    name = (asked or (output.suffix[1:] if output else "") or "table").lower()
    name = _OTHER_NAMES.get(name, name)
    if name not in known and asked:
        raise UsageError(unknown_name("format", asked, known))
    if name not in known:
        raise UsageError(f"{output}: unknown ending; add --format, one of {', '.join(known)}")
    if name in ("png", "pdf") and output is None and sys.stdout.isatty():
        raise UsageError(f"a {name.upper()} file needs -o FILE")
    return name


def refuse_to_overwrite(output: Path | None, inputs: Iterable[Path]) -> None:
    if output is None or not output.is_file():
        return
    is_input = any(path.exists() and output.samefile(path) for path in inputs)
    if is_input or output.suffix == SUFFIX or output.name == MANIFEST:
        raise UsageError(f"{output} holds results, which are never overwritten; give another name")


def as_text(tables: Sequence[Table], form: str, output: Path | None, warnings: list[str]) -> str:
    if form == "table":
        if output is None:
            return formats.terminal(tables, terminal_width(), use_colour())
        return formats.terminal(tables, COLUMNS)
    if form == "json":
        return formats.as_json(tables, warnings)
    if form == "csv":
        return formats.as_csv(tables[0])
    return formats.markdown(tables) if form == "md" else latex(tables)


def write(content: str | bytes, output: Path | None) -> None:
    if output is not None:
        with replacing(output) as draft:
            draft.write_bytes(
                content.encode(errors="replace") if isinstance(content, str) else content
            )
    elif isinstance(content, str):
        show(content)
    else:
        sys.stdout.buffer.write(content)
