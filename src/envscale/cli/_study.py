"""What the commands that follow a study share."""

import argparse
import collections
import shlex
from collections.abc import Sequence
from pathlib import Path

from envscale.launcher.dispatch.scheduler import Scheduler
from envscale.launcher.dispatch.status import StudyStatus, study_status
from envscale.launcher.wording import describe
from envscale.slurm.queue import SlurmScheduler
from envscale.study.folder import Study
from envscale.system.text import counted

_SHOWN_PER_REASON = 5


def add_folder_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the study's folder")


def scheduler_of(study: Study) -> Scheduler:
    """A study stays where it began: on Slurm if it was submitted, and otherwise on this machine."""
    return Scheduler() if study.origin.config.get("slurm") is None else SlurmScheduler()


def status_of(study: Study) -> StudyStatus:
    return study_status(study, scheduler_of(study))


def command_for(name: str, study: Study) -> str:
    try:
        path = study.folder.relative_to(Path.cwd())
    except (ValueError, FileNotFoundError):  # it is elsewhere, or this folder has been removed
        path = study.folder
    return f"`envscale {name} {shlex.quote(str(path))}`"


def status_lines(study: Study, status: StudyStatus, detailed: Sequence[str]) -> list[str]:
    """The counts, then the cells in the `detailed` states under their reasons."""
    counts = ", ".join(f"{count} {state}" for state, count in status.counts.items() if count)
    lines = [f"{study.folder}: {counted(len(status.cells), 'cell')}: {counts}"]
    groups = collections.defaultdict(list)
    for each in status.cells:
        if each.state in detailed and (each.reason or each.state == "running"):
            name = describe(each.cell)
            if each.state == "running" or each.repeats:
                name += f" ({each.repeats} of {each.cell.repeats} repeats)"
            groups[each.state, each.reason].append(name)
    for (state, reason), names in sorted(groups.items(), key=lambda g: detailed.index(g[0][0])):
        lines.append(f"{state}: {reason}" if reason else f"{state}:")
        shown = names if state == "failed" else names[:_SHOWN_PER_REASON]
        lines += [f"  {name}" for name in shown]
        if len(names) > len(shown):
            lines.append(f"  and {len(names) - len(shown):,} more")
    if status.counts["failed"]:
        lines.append(f"{command_for('logs', study)} shows their output")
    if status.counts["failed"] or status.counts["missing"]:
        lines.append(f"{command_for('resume', study)} runs the failed and missing cells")
    return lines
