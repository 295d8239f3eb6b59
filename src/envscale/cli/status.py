"""`envscale status`: how far a study is, and why cells have no result."""

import argparse
import json
from typing import Any

from envscale.cli._study import add_folder_argument, status_lines
from envscale.launcher.dispatch.status import CellStatus, study_status
from envscale.launcher.wording import identity
from envscale.study.folder import read_study

_DETAILED = ("running", "queued", "unavailable", "unknown", "missing", "failed")


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser)
    parser.add_argument("--json", action="store_true", help="print every cell's state as JSON")


def execute(args: argparse.Namespace) -> int:
    study = read_study(args.folder)
    status = study_status(study)
    if args.json:
        content = {"folder": str(study.folder), "active": status.is_active, "counts": status.counts}
        print(json.dumps(content | {"cells": [_as_json(cell) for cell in status.cells]}, indent=1))
    else:
        print("\n".join(status_lines(study, status, _DETAILED)))
    return status.exit_status


def _as_json(status: CellStatus) -> dict[str, Any]:
    return identity(status.cell) | {
        "state": status.state,
        "reason": status.reason,
        "job": status.job,
    }
