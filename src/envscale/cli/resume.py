"""`envscale resume`: a study's failed and missing cells, where it ran before."""

import argparse

from envscale.cli._start import (
    add_wait_argument,
    launch,
    prepare,
    report,
    wait_and_report,
)
from envscale.cli._study import (
    add_folder_argument,
    status_of,
)
from envscale.conf.config import slurm_change
from envscale.launcher.dispatch import control
from envscale.launcher.wording import say
from envscale.study.folder import read_study_to_run
from envscale.system.text import counted


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser)
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="another request, such as slurm.time=2h"
    )
    add_wait_argument(parser)
    parser.add_argument(
        "--force", action="store_true", help="also send the unknown cells: their jobs have ended"
    )


def execute(args: argparse.Namespace) -> int:
    study = read_study_to_run(args.folder)
    with control.in_directory_of(study):
        status = status_of(study)
        cells = control.cells_to_resume(status, args.force)
        run = prepare(study, cells, status.runs, slurm_change(study, args.overrides))
        if cells:
            say(f"resuming {len(cells)} of {counted(len(study.cells), 'cell')}")
            return launch(study, run, args.wait)
        if status.is_active:
            say("nothing to resume: the rest is in the queue")
            return wait_and_report(study) if args.wait else 0
        say("nothing to resume")
        return report(study)
