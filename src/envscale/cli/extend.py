"""`envscale extend`: more cells or repeats for a study, where it ran before."""

import argparse
import dataclasses

from envscale.cli._config import add_config_dir_argument
from envscale.cli._start import add_wait_argument, launch, prepare
from envscale.cli._study import (
    add_folder_argument,
    command_for,
    status_of,
)
from envscale.conf.extension import Extension
from envscale.launcher.dispatch import control
from envscale.launcher.wording import say
from envscale.study.folder import add_extension, read_study_to_run
from envscale.system.text import counted


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser)
    parser.add_argument(
        "overrides",
        nargs="+",
        metavar="OVERRIDE",
        help="what to add: workers=8,16 method=lanes, or a new goal: repeats=10 precision=2%%",
    )
    add_config_dir_argument(parser)
    add_wait_argument(parser)


def execute(args: argparse.Namespace) -> int:
    study = read_study_to_run(args.folder)
    with control.in_directory_of(study):
        earlier = status_of(study).runs
        extension = Extension(study, args.overrides, args.config_dir, earlier)
        if not (cells := extension.cells()):
            say(f"nothing is new; {command_for('resume', study)} runs any cells that are missing")
            return 0
        grown = dataclasses.replace(study, cells=(*study.cells, *cells))
        run = prepare(grown, cells, earlier, extension.change)
        add_extension(study, list(extension.given.values()), cells)
        say(f"adding {counted(len(cells), 'cell')} to {len(study.cells):,}")
        return launch(grown, run, args.wait)
