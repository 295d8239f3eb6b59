"""`envscale compare`: is B faster or slower than A? The exit status can gate a regression."""

import argparse
from pathlib import Path

import pandas as pd

from envscale.analysis.frame import check_poolable, frame_of, select
from envscale.analysis.output import console
from envscale.analysis.stats.compare import REGRESSIONS, compare
from envscale.analysis.stats.quality import warnings_about
from envscale.analysis.stats.series import arrange, panels
from envscale.analysis.tables.comparison import comparison
from envscale.errors import UsageError
from envscale.study.estimates import LEVEL, MIN_REPEATS


def configure_compare(parser: argparse.ArgumentParser) -> None:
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
    console.add_options(parser, console.TEXTS)


def percentage(text: str) -> float:
    return float(text.removesuffix("%")) / 100


def execute_compare(args: argparse.Namespace) -> int:
    if not 0.5 <= args.level <= 0.99999:
        raise UsageError("--level is a percentage from 50 to 99.999, such as 95")
    if not 0 <= args.tolerance < 1:
        raise UsageError("--tolerance is a percentage from 0 to below 100, such as 5")
    form = console.format_of(args.format, args.output, console.TEXTS)
    names = (args.before, args.after)
    console.refuse_to_overwrite(args.output, map(Path, names))
    sides = [console.read_and_tell([name]) for name in names]
    frames = [select(frame_of(side.cells), args.where) for side in sides]
    for key in args.pool:
        check_poolable(pd.concat(frames), key)
    before, after = (arrange(frame, pool=["seed", *args.pool]) for frame in frames)
    pairs, mean = compare(before, after, args.level, args.tolerance)
    problems = [problem for side in sides for problem in side.problems]
    warnings = [f"A: {line}" for line in warnings_about(panels(before), paired=False)]
    warnings += [f"B: {line}" for line in warnings_about(panels(after), paired=False)]
    tables = {"compare": [comparison(pairs, mean, names, args.level, args.tolerance)]}
    console.write(console.as_text(tables, form, args.output, problems + warnings), args.output)
    console.warn(warnings)
    has_regressed = any(pair.verdict in REGRESSIONS for pair in [*pairs, mean] if pair)
    if not has_regressed and not any(pair.is_judged for pair in pairs):
        lack = f"no cell has {MIN_REPEATS} repeats or seeds with a figure in both A and B"
        console.tell(f"no verdict: {lack}")
        return 2
    return 2 if problems else int(has_regressed)
