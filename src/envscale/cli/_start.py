"""What the commands that plan or start a study share."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import yaml

from envscale.cli._study import command_for, scheduler_of, status_lines, status_of
from envscale.conf.library import user_path
from envscale.conf.plan import Plan
from envscale.launcher.dispatch.control import wait_for
from envscale.launcher.dispatch.runs import Run
from envscale.launcher.dispatch.scheduler import Allocation
from envscale.launcher.run.processes import Interrupted
from envscale.launcher.wording import say
from envscale.slurm.allocation import surrounding_job
from envscale.slurm.config import Change
from envscale.slurm.submission import Submission
from envscale.study.folder import Study
from envscale.study.spec import CellSpec

if TYPE_CHECKING:
    from envscale.launcher.dispatch.local import LocalRun


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="OVERRIDE",
        help="KEY=VALUE, and a comma sweeps: env=ant,pong method=forloop,native_async workers=1,2 "
        "num_envs='3*workers' duration=2 repeats=3 sweep=NAME hardware=NAME site=NAME out=DIR",
    )
    parser.set_defaults(command=())
    parser.epilog = (
        "To sweep your own program, end with `-- COMMAND`, as in: workers=1,2 params.lr=0.1,0.2 "
        "-- python train.py --workers {workers} --lr {params.lr} --out {folder}"
    )
    add_config_dir_argument(parser)
    parser.add_argument("-c", "--cfg", choices=["job"], help="print each cell's config, and stop")
    # Hydra's users type these by habit; here a comma always sweeps, and --cfg always resolves.
    parser.add_argument("-m", "--multirun", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)


def add_config_dir_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-cd",
        "--config-dir",
        action="append",
        default=[],
        type=lambda text: user_path(text).absolute(),
        metavar="DIR",
        help="a folder with your own env/, experiment/, hardware/, method/, site/ or sweep/ files, "
        "beside those of $ENVSCALE_CONFIG_DIR",
    )


def add_wait_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wait", action="store_true", help="wait for Slurm, then print the tables")


def print_config(plan: Plan) -> int:
    """A YAML document for each cell."""
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    yaml.dump_all(plan.configs(), sys.stdout, dumper, sort_keys=False, allow_unicode=True)
    return 0


def prepare(
    study: Study, cells: Sequence[CellSpec], earlier: Sequence[Run], change: Change | None = None
) -> "LocalRun | Submission":
    """The run that follows the `earlier` ones, checked. Nothing is written or queued yet."""
    if study.origin.config.get("slurm") is None:
        from envscale.launcher.dispatch.local import LocalRun  # `plan` does not wait for NumPy

        return LocalRun(study, cells, earlier, Allocation(provenance=surrounding_job()))
    return Submission.of(study, cells, earlier, change).rehearsed()


def launch(study: Study, run: "LocalRun | Submission", wait: bool = False) -> int:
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
    from envscale.analysis import print_study  # pandas takes a moment to load

    status = status_of(study)
    if len(status.cells) > status.counts["missing"]:
        print_study(study.folder)
    say("\n".join(status_lines(study, status, ("failed", "missing", "unknown"))))
    return status.exit_status
