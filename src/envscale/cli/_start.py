"""What the commands that start a study share."""

import argparse
from collections.abc import Sequence

from envscale.cli._study import command_for, scheduler_of, status_lines, status_of
from envscale.launcher.dispatch.control import wait_for
from envscale.launcher.dispatch.local import LocalRun
from envscale.launcher.dispatch.runs import Run
from envscale.launcher.dispatch.scheduler import Allocation
from envscale.launcher.run.processes import Interrupted
from envscale.launcher.wording import say
from envscale.slurm.allocation import surrounding_job
from envscale.slurm.config import Change
from envscale.slurm.submission import Submission
from envscale.study.folder import Study, read_study
from envscale.study.spec import CellSpec


def add_wait_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wait", action="store_true", help="wait for Slurm, then print the tables")


def prepare(
    study: Study, cells: Sequence[CellSpec], earlier: Sequence[Run], change: Change | None = None
) -> LocalRun | Submission:
    """The run that follows the `earlier` ones, checked. Nothing is written or queued yet."""
    if study.origin.config.get("slurm") is None:
        return LocalRun(study, cells, earlier, Allocation(provenance=surrounding_job()))
    return Submission.of(study, cells, earlier, change).checked_by_slurm()


def launch(study: Study, run: LocalRun | Submission, wait: bool = False) -> int:
    """Start a run. Unless it is left to a scheduler, print the tables at its end."""
    try:
        queued = run.start()
    except Interrupted as stop:
        say(f"stopped; finished cells are kept, and {command_for('resume', study)} runs the rest")
        return 128 + stop.signal_number
    if not queued:
        return report(study)
    say(f"{command_for('status', study)} shows how far they are")
    if wait:
        return wait_and_report(study)
    print(study.folder)
    return 0


def wait_and_report(study: Study) -> int:
    try:
        wait_for(study, scheduler_of(study))
    except KeyboardInterrupt:
        say(f"the jobs go on; {command_for('cancel', study)} stops them")
        raise
    return report(study)


def report(study: Study) -> int:
    from envscale.analysis.output.console import print_study  # pandas takes a moment to load

    study = read_study(study.folder, with_secrets=False)  # what follows may end up in a log
    status = status_of(study)
    if len(status.cells) > status.counts["missing"]:
        print_study(study.folder)
    say("\n".join(status_lines(study, status, ("failed", "missing", "unknown"))))
    return status.exit_status
