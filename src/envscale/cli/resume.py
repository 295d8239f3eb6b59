"""`envscale resume`: a study's failed and missing cells, where it ran before."""

import argparse

from envscale.cli import _study
from envscale.cli._backend import prepare, scheduler_of
from envscale.conf.config import slurm_change
from envscale.launcher.dispatch import control
from envscale.launcher.dispatch.status import study_status
from envscale.launcher.topology.model import counted
from envscale.launcher.wording import say
from envscale.study.folder import Study, read_study_to_run


def configure(parser: argparse.ArgumentParser) -> None:
    _study.add_folder_argument(parser)
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="another request, such as slurm.time=2h"
    )
    _study.add_wait_argument(parser)
    parser.add_argument(
        "--force", action="store_true", help="also send the unknown cells: their jobs have ended"
    )


def execute(args: argparse.Namespace) -> int:
    study = read_study_to_run(args.folder)
    with control.in_directory_of(study):
        return _resume(study, args.overrides, args.wait, args.force)


def _resume(study: Study, overrides: list[str], wait: bool, force: bool) -> int:
    status = study_status(study, scheduler_of(study))
    cells = control.cells_to_resume(status, force)
    dispatch = prepare(study, cells, status.runs, slurm_change(study, overrides))
    if cells:
        say(f"resuming {len(cells)} of {counted(len(study.cells), 'cell')}")
        return _study.launch(study, dispatch, wait)
    say("nothing to resume" + (": the rest is in the queue" if status.is_active else ""))
    if status.is_active:
        return _study.wait_and_report(study) if wait else 0
    return _study.report(study)
