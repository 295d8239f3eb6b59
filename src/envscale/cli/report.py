"""`envscale report`: tables, plots or a page from any results."""

import argparse
from pathlib import Path

from envscale.analysis import destination
from envscale.analysis.published import published_cells
from envscale.analysis.report import TABLES, Report, chosen, read_aloud, warn
from envscale.errors import UsageError, unknown_name
from envscale.launcher.placement import PlacementRequest
from envscale.launcher.topology import parse_xml


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="study folder, result or merged file, CSV table")
    add(
        "--table",
        action="append",
        default=[],
        metavar="NAME",
        help=f"{', '.join(TABLES)}; may be repeated (default: overview, scaling, measures)",
    )
    destination.add_options(parser, destination.FORMATS)
    add("--by", action="append", default=[], metavar="KEY", help="a table for each value of KEY")
    add("--baseline", metavar="METHOD", help="of the ratios (default: envpool, else forloop)")
    add("--reference", action="store_true", help="add the figures that EnvPool has published")


def execute(args: argparse.Namespace) -> int:
    names = _split(args.table) or (["ratios"] if args.baseline else [])
    for name in names:
        if name not in TABLES:
            raise UsageError(unknown_name("table", name, TABLES))
    if not args.paths and not args.reference:
        raise UsageError("name a study folder, a result file or a CSV table; or try --reference")
    form = destination.format_of(args.format, args.output, destination.FORMATS)
    destination.refuse_to_overwrite(args.output, map(Path, args.paths))
    results = read_aloud(args.paths)
    if args.reference:
        results.cells += published_cells()
    defaults = {f"placement.{key}": value for key, value in vars(PlacementRequest()).items()}
    report = Report(chosen(results, args.where), _split(args.by), args.baseline, defaults)
    destination.write(_rendered(report, names, form, args.output, results.problems), args.output)
    warn(report.warnings)
    return 2 if results.problems else int(any(cell.status == "failed" for cell in report.cells))


def _split(values: list[str]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


def _rendered(
    report: Report, names: list[str], form: str, output: Path | None, problems: list[str]
) -> str | bytes:
    if form == "html":
        from envscale.analysis.page import page

        return page(report, names, problems, lambda xml: parse_xml(xml, "the result").cores)
    if form in ("csv", *destination.IMAGES) and len(names) > 1:
        raise UsageError(f"a {form.upper()} file holds one table; give --table once")
    if form in destination.IMAGES:
        from envscale.analysis.plots import image

        return image(report, names[0] if names else "overview", form)
    tables = report.tables(names or (["cells"] if form == "csv" else []))
    return destination.as_text(tables, form, output, problems + report.warnings)
