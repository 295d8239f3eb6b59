"""`envscale compare`: is B faster or slower than A? The exit status can gate a regression."""

import argparse
from pathlib import Path

from envscale.analysis import destination
from envscale.analysis.compare import compare, comparison_table, side_of
from envscale.analysis.quality import warnings_about
from envscale.analysis.report import chosen, read_aloud, tell, warn
from envscale.analysis.selection import check_poolable
from envscale.errors import UsageError
from envscale.study.estimates import LEVEL, MIN_REPEATS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 1 if B is slower or has lost a cell; 2 for bad input, or if no cell has "
        "enough repeats to be judged; else 0."
    )
    add = parser.add_argument
    add("before", metavar="A", help="the baseline: a study folder, a result file or a CSV table")
    add("after", metavar="B", help="the results to judge")
    add(
        "--tolerance",
        type=percentage,
        default=0.0,
        metavar="PERCENT",
        help="give no verdict on a change that may be this small (default: 0)",
    )
    add(
        "--level",
        type=percentage,
        default=LEVEL,
        metavar="PERCENT",
        help="confidence in all the verdicts together (default: 95)",
    )
    add("--pool", action="append", default=[], metavar="KEY", help="take as repeats, as seed is")
    destination.add_options(parser, destination.TEXTS)


def percentage(text: str) -> float:
    return float(text.removesuffix("%")) / 100


def execute(args: argparse.Namespace) -> int:
    if not 0.5 <= args.level <= 0.99999:
        raise UsageError("--level is a percentage from 50 to 99.999, such as 95")
    if not 0 <= args.tolerance < 1:
        raise UsageError("--tolerance is a percentage from 0 to below 100, such as 5")
    form = destination.format_of(args.format, args.output, destination.TEXTS)
    names = (args.before, args.after)
    destination.refuse_to_overwrite(args.output, map(Path, names))
    sides = [read_aloud([name]) for name in names]
    cells = [chosen(side, args.where) for side in sides]
    pool = [key.strip() for keys in args.pool for key in keys.split(",")]
    for key in pool:
        check_poolable(cells[0] + cells[1], key)
    before, after = (side_of(side, pool) for side in cells)
    comparison = compare(before, after, args.level, args.tolerance)
    problems = [problem for side in sides for problem in side.problems]
    warnings = [f"A: {line}" for line in warnings_about(before, paired=False)]
    warnings += [f"B: {line}" for line in warnings_about(after, paired=False)]
    tables = [comparison_table(comparison, names)]
    text = destination.as_text(tables, form, args.output, problems + warnings)
    destination.write(text, args.output)
    warn(warnings)
    if not (comparison.judged or comparison.regressed):
        tell(
            f"no verdict: no cell has {MIN_REPEATS} repeats or seeds with a figure in both A and B"
        )
        return 2
    return 2 if problems else int(comparison.regressed)
