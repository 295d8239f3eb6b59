"""`envscale report`: tables, plots or a page from any results."""

import argparse
import re
import shlex
from pathlib import Path

from envscale.analysis import destination
from envscale.analysis.published import published_cells
from envscale.analysis.report import TABLES, Report, chosen, read_aloud, warn
from envscale.analysis.sources import Results
from envscale.errors import UsageError, unknown_name
from envscale.launcher.placement import PlacementRequest
from envscale.launcher.topology import parse_xml

_SIZE = re.compile(r"(\d*\.?\d+)(?:[x,](\d*\.?\d+))?(in|cm|mm|pt|)")
_PER_INCH = {"": 1, "in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # TeX's point, as in \textwidth


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="study folder, result or merged file, CSV table")
    add(
        "--table",
        action="append",
        default=[],
        metavar="NAME",
        help=f"{', '.join(TABLES)}; may be repeated (default: those that apply)",
    )
    destination.add_options(parser, destination.FORMATS)
    add("--by", action="append", default=[], metavar="KEY", help="a table for each value of KEY")
    add("--baseline", metavar="METHOD", help="of the ratios (default: envpool, else forloop)")
    add("--reference", action="store_true", help="add the figures that EnvPool has published")
    add("--pool", action="append", default=[], metavar="KEY", help="take KEY's values as repeats")
    add("--unit", choices=("frames", "steps"), default="frames", help="what a rate counts")
    add("--steps", type=float, metavar="N", help="that the cost is for (default: 1e9, or one run)")
    add = parser.add_argument_group("plots, which also obey your matplotlibrc").add_argument
    add("--size", metavar="W[xH]", help="in inches, or as in 8.5cm or 240x160pt")
    add("--font", metavar="NAME", help="serif, sans-serif or an installed family")
    add("--font-size", type=float, metavar="POINTS", help="(default: 9)")
    add("--overlay", action="store_true", help="draw all machines in one panel")


def execute(args: argparse.Namespace) -> int:
    names = table_names(args)
    if not args.paths and not args.reference:
        raise UsageError("name a study folder, a result file or a CSV table; or try --reference")
    form = destination.format_of(args.format, args.output, destination.FORMATS)
    for option in ("size", "font", "font_size", "overlay"):
        if getattr(args, option) and form not in destination.IMAGES:
            raise UsageError(f"--{option.replace('_', '-')} is for a plot; add -o figure.pdf")
    destination.refuse_to_overwrite(args.output, map(Path, args.paths))
    results = read_aloud(args.paths)
    report = report_on(results, args)
    destination.write(_rendered(report, names, form, args, results.problems), args.output)
    warn(report.warnings)
    return 2 if results.problems else int(any(cell.status == "failed" for cell in report.cells))


def table_names(args: argparse.Namespace) -> list[str]:
    implied = ["ratios"] * bool(args.baseline) + ["cost"] * (args.steps is not None)
    names = _split(args.table) or implied
    for name in names:
        if name not in TABLES:
            raise UsageError(unknown_name("table", name, TABLES))
    if args.steps is not None and not 1 <= args.steps <= 1e30:
        raise UsageError(f"--steps is a number of env steps, such as 1e9, not {args.steps:g}")
    return names


def report_on(results: Results, args: argparse.Namespace) -> Report:
    if args.reference:
        results.cells += published_cells()
    cells = chosen(results, args.where)
    if args.unit == "steps":
        cells = [cell.in_steps() for cell in cells]
    defaults = {f"placement.{key}": value for key, value in vars(PlacementRequest()).items()}
    return Report(cells, _split(args.by), args.baseline, defaults, _split(args.pool), args.steps)


def _split(values: list[str]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


def _rendered(
    report: Report, names: list[str], form: str, args: argparse.Namespace, problems: list[str]
) -> str | bytes:
    if form == "html":
        from envscale.analysis.page import page

        command = _command_line(args)
        return page(report, names, problems, command, lambda x: parse_xml(x, "the result").cores)
    if form in ("csv", *destination.IMAGES) and len(names) > 1:
        raise UsageError(f"a {form.upper()} file holds one table; give --table once")
    if form in destination.IMAGES:
        from envscale.analysis.plots.images import image
        from envscale.analysis.plots.style import Style

        if args.font_size is not None and not 3 <= args.font_size <= 40:
            raise UsageError(f"--font-size is from 3 to 40 points, not {args.font_size:g}")
        style = Style(*_inches(args.size), args.font, args.font_size, args.overlay)
        content, warnings = image(report, names[0] if names else "overview", form, style)
        warn(warnings)
        return content
    tables = report.tables(names or (["cells"] if form == "csv" else []))
    return destination.as_text(tables, form, args.output, problems + report.warnings)


def _inches(size: str | None) -> tuple[float | None, float | None]:
    if size is None:
        return None, None
    if match := _SIZE.fullmatch(size.lower().replace(" ", "")):
        sides = match.groups()[:2]
        width, height = (float(side) / _PER_INCH[match[3]] if side else None for side in sides)
        if all(1 <= side <= 60 for side in (width, height) if side is not None):
            return width, height
    raise UsageError(f"--size {size[:40]!r}: write 3.3, 7x2.5 or 8.5cm, from 1 to 60 inches")


def _command_line(args: argparse.Namespace) -> str:
    """One that makes the same page."""
    words = ["envscale", "report", *args.paths, *["--reference"] * args.reference]
    words += ["--unit", "steps"] * (args.unit == "steps")
    for option in ("table", "where", "by", "pool", "baseline", "steps", "format", "output"):
        given = getattr(args, option)
        for value in given if isinstance(given, list) else filter(None, [given]):
            words += [f"--{option}", f"{value:g}" if option == "steps" else str(value)]
    return shlex.join(words)
