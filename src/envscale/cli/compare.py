"""`envscale compare`: is B faster or slower than A, or better? The exit status can be a gate."""

import argparse
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from envscale.analysis.frame import check_poolable, frame_of, select
from envscale.analysis.output import console
from envscale.analysis.stats.compare import REGRESSIONS, Pair, compare, compare_scores
from envscale.analysis.stats.quality import warnings_about
from envscale.analysis.stats.scores import Scores
from envscale.analysis.stats.series import arrange, panels
from envscale.analysis.tables.comparison import comparison, score_comparison
from envscale.analysis.tables.table import Section
from envscale.errors import UsageError
from envscale.study.estimates import LEVEL, MIN_REPEATS
from envscale.study.notation import significant


def configure_compare(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 1 if B is slower or worse, or has lost a cell; 2 for bad input, or if "
        "no cell has enough repeats to be judged; else 0."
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
    problems = [problem for side in sides for problem in side.problems]
    with significant(args.digits):
        judge = _by_score if console.question_of(args).metric else _by_speed
        section, pairs, is_judged, warnings = judge(frames, args)
    text = console.as_text({"compare": [section]}, form, args.output, problems + warnings)
    console.write(text, args.output)
    console.warn(warnings)
    has_regressed = any(pair.verdict in REGRESSIONS for pair in pairs)
    if not has_regressed and not is_judged:
        lack = f"no cell has {MIN_REPEATS} repeats or seeds with a figure in both A and B"
        console.tell(f"no verdict: {lack}")
        return 2
    return 2 if problems else int(has_regressed)


class _Outcome(NamedTuple):
    section: Section
    pairs: list[Pair]
    is_judged: bool  # some pair has enough repeats for a verdict
    warnings: list[str]


def _by_speed(frames: list[pd.DataFrame], args: argparse.Namespace) -> _Outcome:
    before, after = (arrange(frame, pool=["seed", *args.pool]) for frame in frames)
    pairs, mean = compare(before, after, args.level, args.tolerance)
    warnings = [f"A: {line}" for line in warnings_about(panels(before), paired=False)]
    warnings += [f"B: {line}" for line in warnings_about(panels(after), paired=False)]
    section = comparison(pairs, mean, (args.before, args.after), args.level, args.tolerance)
    is_judged = any(pair.is_judged for pair in pairs)
    return _Outcome(section, [*pairs, mean] if mean else pairs, is_judged, warnings)


def _by_score(frames: list[pd.DataFrame], args: argparse.Namespace) -> _Outcome:
    asked, bounds = console.question_of(args), (args.level, args.tolerance)
    before, after = (Scores(frame, asked, pool=args.pool) for frame in frames)
    before.check()  # If B alone lacks the metric, it is lost.
    pairs = compare_scores(before.series, after.series, asked, *bounds)
    section = score_comparison(pairs, args.metric, (args.before, args.after), *bounds)
    is_judged = any(pair.difference and pair.difference.low is not None for pair in pairs)
    return _Outcome(section, pairs, is_judged, [])
