"""`envscale resume`: a study's failed and missing cells, where it ran before."""

import argparse

from envscale.cli import _study
from envscale.errors import UsageError
from envscale.launcher.dispatch import control
from envscale.launcher.dispatch.local import check_local
from envscale.launcher.dispatch.runs import stored_profile
from envscale.launcher.dispatch.status import study_status
from envscale.launcher.hardware import check_fit
from envscale.launcher.planning.config import changed_slurm
from envscale.launcher.repeat import plan_ranks
from envscale.launcher.topology import detect
from envscale.launcher.topology.model import counted
from envscale.launcher.wording import say
from envscale.slurm.request import checked
from envscale.slurm.site import find_partition
from envscale.slurm.submit import Submission, planning_machine
from envscale.study.folder import Study, read_study


def configure(parser: argparse.ArgumentParser) -> None:
    _study.add_folder_argument(parser)
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="another request, such as slurm.time=2h"
    )
    _study.add_wait_argument(parser)


def execute(args: argparse.Namespace) -> int:
    study = read_study(args.folder)
    with control.in_directory_of(study):
        return _resume(study, args.overrides, args.wait)


def _resume(study: Study, overrides: list[str], wait: bool) -> int:
    status = study_status(study)
    slurm = control.stored_slurm(study, status)
    if slurm is None and overrides:
        raise UsageError("a study that runs on this machine resumes as it was, with no overrides")
    slurm = slurm and checked(changed_slurm(slurm, overrides))
    cells = control.cells_to_resume(status)
    if not cells:
        say("nothing to resume" + (": the rest is in the queue" if status.is_active else ""))
        if status.is_active:
            return _study.wait_and_report(study) if wait else 0
        return _study.report(study)
    number = 1 + max((run.number for run in status.runs), default=0)
    profile = stored_profile(study)
    if slurm is None:
        machine = detect()
        check_fit(profile, machine)
        check_local(study)
        for cell in cells:
            plan_ranks(cell, machine)
        say(f"resuming {len(cells)} of {counted(len(study.cells), 'cell')}")
        return _study.run_and_report(study, cells, number)
    partition = find_partition(slurm)
    machine = planning_machine(profile, slurm, partition)
    for cell in cells:
        plan_ranks(cell, machine)
    submission = Submission.of(study, cells, number, slurm, machine, partition.limits)
    submission.rehearse()
    return _study.send(submission, wait)
