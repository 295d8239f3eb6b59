"""`envscale extend`: more cells or repeats for a study, where it ran before."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from envscale.cli import _study
from envscale.launcher.dispatch import control
from envscale.launcher.dispatch.runs import Run, stored_profile
from envscale.launcher.dispatch.scheduler import scheduler_of
from envscale.launcher.dispatch.status import study_status
from envscale.launcher.planning.config import Config
from envscale.launcher.planning.extension import by_key, new_cells
from envscale.launcher.planning.plan import make_plan
from envscale.launcher.topology import Topology, detect
from envscale.launcher.topology.model import counted
from envscale.launcher.wording import say
from envscale.slurm.request import request_for
from envscale.slurm.site import target_for
from envscale.study.folder import Study, add_extension, read_study
from envscale.study.spec import CellSpec


def configure(parser: argparse.ArgumentParser) -> None:
    _study.add_folder_argument(parser)
    parser.add_argument(
        "overrides",
        nargs="+",
        metavar="OVERRIDE",
        help="what to add: workers=8,16 method=lanes, or a new goal: repeats=10 precision=2%%",
    )
    parser.add_argument(
        "--config-dir",
        action="append",
        default=[],
        type=lambda text: Path(text).absolute(),
        metavar="DIR",
        help="a folder of your own files, beside those that the study was made with",
    )
    _study.add_wait_argument(parser)


def execute(args: argparse.Namespace) -> int:
    study = read_study(args.folder)
    with control.in_directory_of(study):
        return _extend(study, args.overrides, args.config_dir, args.wait)


def _extend(study: Study, overrides: list[str], config_dirs: list[Path], wait: bool) -> int:
    status = study_status(study)
    given = by_key(overrides)
    request = [given.pop(key) for key in list(given) if key.startswith("slurm.")]
    machine = _machine(study, status.runs, request)

    def plan(config: Config) -> Sequence[CellSpec]:
        config = dataclasses.replace(config, hardware=stored_profile(study))
        return make_plan(config, machine, study.cells[0].hardware).cells

    cells = new_cells(study, list(given.values()), config_dirs, plan)
    if not cells:
        say(
            f"nothing is new; {_study.command_for('resume', study)} runs any cells that are missing"
        )
        return 0
    grown = dataclasses.replace(study, cells=(*study.cells, *cells))
    dispatch = scheduler_of(study).prepare(grown, cells, status.runs, request)
    add_extension(study, list(given.values()), cells)
    say(f"adding {counted(len(cells), 'cell')} to {len(study.cells):,}")
    return _study.launch(grown, dispatch, wait)


def _machine(study: Study, runs: Sequence[Run], request: Sequence[str]) -> Topology:
    if study.origin.config.get("slurm") is None:
        return detect()
    return target_for(request_for(study, {}, runs, request), stored_profile(study)).machine
