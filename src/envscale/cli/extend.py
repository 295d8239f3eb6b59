"""`envscale extend`: more cells or repeats for a study, where it ran before."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from envscale.cli import _study
from envscale.cli._backend import prepare, scheduler_of
from envscale.conf.config import Config, NodeType, slurm_change
from envscale.conf.extension import as_stored, by_key, new_cells, with_stored_label
from envscale.conf.plan import Part, make_plan, part_for, plan_of
from envscale.launcher.dispatch import control
from envscale.launcher.dispatch.runs import stored_profile
from envscale.launcher.dispatch.status import study_status
from envscale.launcher.topology import detect
from envscale.launcher.topology.model import counted
from envscale.launcher.wording import say
from envscale.slurm.request import request_for
from envscale.slurm.site import Target, target_for
from envscale.study.folder import Study, add_extension, read_study_to_run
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
    study = read_study_to_run(args.folder)
    with control.in_directory_of(study):
        return _extend(study, args.overrides, args.config_dir, args.wait)


def _extend(study: Study, overrides: list[str], config_dirs: list[Path], wait: bool) -> int:
    status = study_status(study, scheduler_of(study))
    given = by_key(overrides)
    on_cluster = study.origin.config.get("slurm") is not None
    adding = ("slurm.partition", "slurm.constraint") if on_cluster else ()
    request = [given.pop(k) for k in list(given) if k.startswith("slurm.") and k not in adding]
    change = slurm_change(study, request)
    targets: dict[str, Target] = {}

    def part_of(config: Config, node_type: NodeType) -> Part:
        node_type = as_stored(study, node_type)
        if (key := repr(node_type.keys)) not in targets:
            slurm = request_for(study, node_type.keys, status.runs, change)
            targets[key] = target_for(slurm, config.hardware)
        return with_stored_label(study, part_for(config, node_type, targets[key]))

    def plan(config: Config) -> Sequence[CellSpec]:
        config = dataclasses.replace(config, hardware=stored_profile(study))
        if not on_cluster:
            return make_plan(config, detect()).cells
        return plan_of(config, [part_of(config, n) for n in config.node_types]).cells

    cells = new_cells(study, list(given.values()), config_dirs, plan)
    if not cells:
        say(
            f"nothing is new; {_study.command_for('resume', study)} runs any cells that are missing"
        )
        return 0
    grown = dataclasses.replace(study, cells=(*study.cells, *cells))
    dispatch = prepare(grown, cells, status.runs, change)
    add_extension(study, list(given.values()), cells)
    say(f"adding {counted(len(cells), 'cell')} to {len(study.cells):,}")
    return _study.launch(grown, dispatch, wait)
