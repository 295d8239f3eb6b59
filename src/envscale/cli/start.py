"""The commands that start cells: `run`, `submit`, `resume` and `extend`."""

import argparse
import dataclasses
from collections.abc import Sequence

from envscale.cli._config import add_config_arguments, add_config_dir_argument, print_config
from envscale.cli.follow import (
    add_folder_argument,
    command_for,
    scheduler_of,
    status_lines,
    status_of,
)
from envscale.conf.config import load_config, slurm_change
from envscale.conf.extension import Extension
from envscale.conf.plan import Plan, make_cluster_plan, make_plan
from envscale.launcher.dispatch import control
from envscale.launcher.dispatch.local import LocalRun
from envscale.launcher.dispatch.runs import Run
from envscale.launcher.dispatch.scheduler import Allocation
from envscale.launcher.hardware import check_fit
from envscale.launcher.run.processes import Interrupted
from envscale.launcher.topology import detect
from envscale.launcher.wording import say
from envscale.slurm.allocation import surrounding_job
from envscale.slurm.config import Change
from envscale.slurm.request import checked
from envscale.slurm.site import target_for
from envscale.slurm.submission import Submission
from envscale.study.folder import Study, add_extension, create_study, read_study, read_study_to_run
from envscale.study.spec import CellSpec
from envscale.system.text import counted

configure_run = add_config_arguments


def execute_run(args: argparse.Namespace) -> int:
    config = load_config(args.overrides, args.config_dir, args.command)
    machine = detect()
    check_fit(config.hardware, machine)
    plan = make_plan(config, machine)
    if args.cfg:
        return print_config(plan)
    if config.names_a_cluster:
        say("`run` uses this machine; site= and the slurm. keys are for `envscale submit`")
    return _begin(plan, plan.as_study(slurm=None))


def configure_submit(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    _add_wait_argument(parser)


def execute_submit(args: argparse.Namespace) -> int:
    config = load_config(args.overrides, args.config_dir, args.command)
    plan = make_cluster_plan(config, lambda slurm: target_for(checked(slurm), config.hardware))
    if args.cfg:
        return print_config(plan)
    return _begin(plan, plan.as_study(checked(config.slurm)), args.wait)


def _begin(plan: Plan, study: Study, wait: bool = False) -> int:
    run = _prepare(study, study.cells, earlier=())
    create_study(study)
    for notice in plan.notices:
        say(notice)
    if isinstance(run, LocalRun):
        say(f"{counted(len(study.cells), 'cell')}, into {study.folder}")
    return _launch(study, run, wait)


def configure_resume(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser)
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="another request, such as slurm.time=2h"
    )
    _add_wait_argument(parser)
    parser.add_argument(
        "--force", action="store_true", help="also send the unknown cells: their jobs have ended"
    )


def execute_resume(args: argparse.Namespace) -> int:
    study = read_study_to_run(args.folder)
    with control.in_directory_of(study):
        status = status_of(study)
        cells = control.cells_to_resume(status, args.force)
        run = _prepare(study, cells, status.runs, slurm_change(study, args.overrides))
        if cells:
            say(f"resuming {len(cells)} of {counted(len(study.cells), 'cell')}")
            return _launch(study, run, args.wait)
        if status.is_active:
            say("nothing to resume: the rest is in the queue")
            return _wait_and_report(study) if args.wait else 0
        say("nothing to resume")
        return _report(study)


def configure_extend(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser)
    parser.add_argument(
        "overrides",
        nargs="+",
        metavar="OVERRIDE",
        help="what to add: workers=8,16 method=lanes, or a new goal: repeats=10 precision=2%%",
    )
    add_config_dir_argument(parser)
    _add_wait_argument(parser)


def execute_extend(args: argparse.Namespace) -> int:
    study = read_study_to_run(args.folder)
    with control.in_directory_of(study):
        earlier = status_of(study).runs
        extension = Extension(study, args.overrides, args.config_dir, earlier)
        if not (cells := extension.cells()):
            say(f"nothing is new; {command_for('resume', study)} runs any cells that are missing")
            return 0
        grown = dataclasses.replace(study, cells=(*study.cells, *cells))
        run = _prepare(grown, cells, earlier, extension.change)
        add_extension(study, list(extension.given.values()), cells)
        say(f"adding {counted(len(cells), 'cell')} to {len(study.cells):,}")
        return _launch(grown, run, args.wait)


def _add_wait_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wait", action="store_true", help="wait for Slurm, then print the tables")


def _prepare(
    study: Study, cells: Sequence[CellSpec], earlier: Sequence[Run], change: Change | None = None
) -> LocalRun | Submission:
    """The run that follows the `earlier` ones, checked. Nothing is written or queued yet."""
    if study.origin.config.get("slurm") is None:
        return LocalRun(study, cells, earlier, Allocation(provenance=surrounding_job()))
    return Submission.of(study, cells, earlier, change).checked_by_slurm()


def _launch(study: Study, run: LocalRun | Submission, wait: bool = False) -> int:
    """Start a run. Unless it is left to a scheduler, print the tables at its end."""
    try:
        queued = run.start()
    except Interrupted as stop:
        say(f"stopped; finished cells are kept, and {command_for('resume', study)} runs the rest")
        return 128 + stop.signal_number
    if queued:
        say(f"{command_for('status', study)} shows how far they are")
    if wait:  # also for an earlier run's jobs
        return _wait_and_report(study)
    if not queued:
        return _report(study)
    print(study.folder)
    return 0


def _wait_and_report(study: Study) -> int:
    try:
        control.wait_for(study, scheduler_of(study))
    except KeyboardInterrupt:
        say(f"the jobs go on; {command_for('cancel', study)} stops them")
        raise
    return _report(study)


def _report(study: Study) -> int:
    from envscale.analysis.output.console import print_study  # pandas takes a moment to load

    study = read_study(study.folder, with_secrets=False)  # what follows may end up in a log
    status = status_of(study)
    if len(status.cells) > status.counts["missing"]:
        print_study(study.folder)
    say("\n".join(status_lines(study, status, ("failed", "missing", "unknown"))))
    return status.exit_status
