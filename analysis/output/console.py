"""What the commands share: reading with its problems told, and the format and place of output."""

import argparse
import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from envscale.analysis.frame import frame_of
from envscale.analysis.output import text
from envscale.analysis.output.latex import latex
from envscale.analysis.output.terminal import terminal
from envscale.analysis.reading.sources import Results, read_results
from envscale.analysis.report import Report
from envscale.analysis.stats.scores import Question
from envscale.analysis.tables.table import Table, printable
from envscale.errors import UsageError, unknown_name
from envscale.study.folder import MANIFEST
from envscale.study.resultfile import SUFFIX
from envscale.system.files import replacing

TEXTS = ("table", "md", "csv", "json", "latex")
IMAGES = ("png", "svg", "pdf")
FORMATS = (*TEXTS, "html", *IMAGES)
_OTHER_NAMES = {"txt": "table", "markdown": "md", "tex": "latex", "htm": "html"}
_COLUMNS, _NARROWEST = 80, 40
_PROBLEMS_SHOWN = 100


# For an option that may be repeated, or be given several names with commas between.
NAMES: dict[str, Any] = {
    "action": "extend",
    "type": lambda text: [name.strip() for name in text.split(",")],
    "default": [],
}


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
    add("--pool", **NAMES, metavar="KEY", help="take KEY's values as repeats")
    add("--metric", metavar="NAME", help="judge by this metric of a program, and not by speed")
    add("--lowest", action="store_true", help="the metric is better where it is lower")
    add("--digits", type=int, choices=range(1, 16), metavar="N", help="of a figure (default: 3)")


def question_of(args: argparse.Namespace, **more: Any) -> Question:
    if args.lowest and not args.metric:
        raise UsageError("--lowest is for a metric; add --metric NAME")
    return Question(args.metric, lowest=args.lowest, **more)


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


def as_text(
    tables: Mapping[str, Table], form: str, output: Path | None, warnings: list[str]
) -> str:
    if form == "table" and output is None:
        width = max(_NARROWEST, shutil.get_terminal_size((_COLUMNS, 0)).columns)
        colour = sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"
        return terminal(tables.values(), width, colour)
    if form == "table":
        return terminal(tables.values(), _COLUMNS)
    if form == "json":
        return text.as_json(tables, warnings)
    if form == "csv":
        return text.as_csv(*tables.values())
    return text.markdown(tables.values()) if form == "md" else latex(tables.values())


def write(content: str | bytes, output: Path | None) -> None:
    if output is not None:
        with replacing(output) as draft:
            draft.write_bytes(
                content.encode(errors="replace") if isinstance(content, str) else content
            )
    elif isinstance(content, str):  # even if the terminal's encoding lacks some of its characters
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(content.encode(encoding, errors="replace").decode(encoding))
    else:
        sys.stdout.buffer.write(content)


def tell(line: str) -> None:
    print(f"envscale: {printable(line)}", file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    sys.stdout.flush()
    for warning in warnings:
        tell(f"warning: {warning}")


def read_and_tell(paths: Iterable[str | os.PathLike[str]]) -> Results:
    """Names on standard error whatever could not be read."""
    results = read_results(paths)
    for lines in (results.problems, results.notices):
        for line in lines[:_PROBLEMS_SHOWN]:
            tell(line)
        if len(lines) > _PROBLEMS_SHOWN:
            tell(f"and {len(lines) - _PROBLEMS_SHOWN:,} more like these")
    return results


def print_study(folder: str | os.PathLike[str]) -> None:
    """What `run` prints at its end."""
    report = Report(frame_of(read_and_tell([folder]).cells))
    write(as_text(report.tables(), "table", None, []), None)
    warn(report.warnings)
