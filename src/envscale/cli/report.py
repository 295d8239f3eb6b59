"""`envscale report`: tables, plots or a page from any results."""

import argparse
import contextlib
import gc
import re
from collections.abc import Iterator
from pathlib import Path

from envscale.analysis.frame import frame_of, in_steps, select
from envscale.analysis.output import console
from envscale.analysis.reading.published import published_cells
from envscale.analysis.reading.sources import Results
from envscale.analysis.report import TABLES, WHY_EMPTY, Report
from envscale.analysis.stats.scores import STATS
from envscale.errors import UsageError, unknown_name
from envscale.launcher.placement import PlacementRequest
from envscale.study.notation import significant

_SIZE = re.compile(r"(\d*\.?\d+)(?:[x,](\d*\.?\d+))?(in|cm|mm|pt|)")
_PER_INCH = {"": 1, "in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # TeX's point, as in \textwidth


def configure_report(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="study folder, result or merged file, CSV table")
    add("--table", **console.NAMES, metavar="NAME", help=f"one or more of {', '.join(TABLES)}")
    console.add_options(parser, console.FORMATS)
    add("--by", **console.NAMES, metavar="KEY", help="a table for each value of KEY")
    add("--x", metavar="NAME", help="the metric along the curves (default: steps)")
    add("--stat", choices=STATS, default="median", help="of a metric over seeds (default: median)")
    add("--baseline", metavar="METHOD", help="of the ratios (default: envpool, else forloop)")
    add("--reference", action="store_true", help="add the figures that EnvPool has published")
    add("--unit", choices=("frames", "steps"), help="what a rate counts (default: frames)")
    add("--steps", type=float, metavar="N", help="that the cost is for (default: 1e9, or one run)")
    add = parser.add_argument_group("plots, which also obey your matplotlibrc").add_argument
    add("--size", metavar="W[xH]", help="in inches, or as in 8.5cm or 240x160pt")
    add("--font", metavar="NAME", help="serif, sans-serif or an installed family")
    add("--font-size", type=float, metavar="POINTS", help="(default: 9)")
    add("--overlay", action="store_true", help="draw all machines in one panel")
    add("--log", action="store_true", help="give the overview or the curves a logarithmic axis")


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A large report keeps nearly all its objects, and the search for garbage takes a sixth."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_rarely()
def execute_report(args: argparse.Namespace) -> int:
    names = table_names(args)
    if not args.paths and not args.reference:
        raise UsageError("name a study folder, a result file or a CSV table; or try --reference")
    form = console.format_of(args.format, args.output, console.FORMATS)
    if args.metric and not names and form != "html":
        names = ["curves" if form in console.IMAGES else "best"]
    for option in ("size", "font", "font_size", "overlay", "log"):
        if getattr(args, option) and form not in console.IMAGES:
            raise UsageError(f"--{option.replace('_', '-')} is for a plot; add -o figure.pdf")
    if form in ("csv", *console.IMAGES) and len(names) > 1:
        raise UsageError(f"a {form.upper()} file holds one table; give --table once")
    console.refuse_to_overwrite(args.output, map(Path, args.paths))
    results = console.read_and_tell(args.paths)
    report = report_on(results, args)
    if names and set(names) <= {"curves", "best" if args.metric else ""}:
        report.warnings.clear()  # They are about times.
    with significant(args.digits):
        console.write(_rendered(report, names, form, args, results.problems), args.output)
    console.warn(report.warnings)
    return 2 if results.problems else int((report.frame["status"] == "failed").any())


def table_names(args: argparse.Namespace) -> list[str]:
    for name in args.table:
        if name not in TABLES:
            raise UsageError(unknown_name("table", name, TABLES))
    if args.steps is not None and not 1 <= args.steps <= 1e30:
        raise UsageError(f"--steps is a number of env steps, such as 1e9, not {args.steps:g}")
    implied = {"ratios": args.baseline, "cost": args.steps, "curves": args.x}
    names = args.table or [name for name, option in implied.items() if option]
    if args.metric and names and {"curves", "best"}.isdisjoint(names):
        raise UsageError("--metric is for --table curves or --table best")
    return names


def report_on(results: Results, args: argparse.Namespace) -> Report:
    results.documents.clear()  # only `merge` needs them
    frame = frame_of(results.cells + (published_cells() if args.reference else []))
    results.cells.clear()  # of no more use, and large
    frame = select(frame, args.where)
    if args.unit == "steps":
        frame = in_steps(frame)
    defaults = {f"placement.{key}": value for key, value in vars(PlacementRequest()).items()}
    asked = console.question_of(args, x=args.x, stat=args.stat)
    return Report(frame, args.by, args.pool, args.baseline, args.steps, defaults, asked)


def _rendered(
    report: Report, names: list[str], form: str, args: argparse.Namespace, problems: list[str]
) -> str | bytes:
    # Matplotlib takes half a second to import, which tables need not wait for.
    if form == "html":
        from envscale.analysis.output.page import page

        return page(report, names, problems, args.line)
    if form in console.IMAGES:
        from envscale.analysis.plots.drawing import Style, image

        if args.font_size is not None and not 3 <= args.font_size <= 40:
            raise UsageError(f"--font-size is from 3 to 40 points, not {args.font_size:g}")
        style = Style(*_inches(args.size), args.font, args.font_size, args.overlay, args.log)
        return image(report, names[0] if names else "overview", form, style)
    tables = report.tables(names or (["cells"] if form == "csv" else []))
    for name, table in tables.items():
        if not table:
            console.tell(f"the table {name} is empty: {WHY_EMPTY[name]}")
    return console.as_text(tables, form, args.output, problems + report.warnings)


def _inches(size: str | None) -> tuple[float | None, float | None]:
    if size is None:
        return None, None
    if match := _SIZE.fullmatch(size.lower().replace(" ", "")):
        sides = match.groups()[:2]
        width, height = (float(side) / _PER_INCH[match[3]] if side else None for side in sides)
        if all(1 <= side <= 60 for side in (width, height) if side is not None):
            return width, height
    raise UsageError(f"--size {size[:40]!r}: write 3.3, 7x2.5 or 8.5cm, from 1 to 60 inches")
