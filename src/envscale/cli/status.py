"""`envscale status`: how far a study is, and why cells have no result."""

import argparse
import json
from collections.abc import Iterator, Sequence
from typing import Any

from envscale.cli._study import add_folder_argument, status_lines
from envscale.launcher.dispatch.status import CellStatus, StudyStatus, study_status
from envscale.launcher.dispatch.time_left import TimeLeft, times_left
from envscale.launcher.wording import identity, rough_time
from envscale.study.folder import read_study

_DETAILED = ("running", "queued", "unavailable", "unknown", "missing", "failed")
_JOBS_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser)
    parser.add_argument("--json", action="store_true", help="print every cell's state as JSON")


def execute(args: argparse.Namespace) -> int:
    study = read_study(args.folder)
    status = study_status(study)
    jobs = sorted(times_left(status), key=lambda each: each.job.state.phase != "running")
    if args.json:
        content = {"folder": str(study.folder), "active": status.is_active, "counts": status.counts}
        content |= {"jobs": [*map(_job_json, jobs)], "cells": [*map(_cell_json, status.cells)]}
        print(json.dumps(content, indent=1))
    else:
        first, *rest = status_lines(study, status, _DETAILED)
        print("\n".join([first, *_progress_lines(status, jobs), *rest]))
    return status.exit_status


def _progress_lines(status: StudyStatus, jobs: Sequence[TimeLeft]) -> Iterator[str]:
    runnable = [each for each in status.cells if each.state != "unavailable"]
    done = sum(each.repeats for each in runnable)
    wanted = sum(
        each.repeats if each.state == "done" else max(each.cell.repeats, each.repeats)
        for each in runnable
    )
    yield f"repeats: {done:,} of {wanted:,} done"
    for each in jobs[:_JOBS_SHOWN]:
        job, launcher = each.job, each.job.run.launcher
        name = f"job {job.job.slurm_id or '(no id yet)'}"
        parts: list[str] = [job.state.phase]
        if each.seconds is not None:
            parts.append(f"about {rough_time(each.seconds)} of work left")
        if job.state.phase == "running" and job.state.seconds_left is not None:
            parts.append(f"{rough_time(job.state.seconds_left)} to its time limit")
        name = name if job.run.slurm else f"process {launcher.pid} on {launcher.host}"
        yield f"{name}: {', '.join(parts)}"
    if len(jobs) > _JOBS_SHOWN:
        yield f"and {len(jobs) - _JOBS_SHOWN:,} more jobs"


def _job_json(left: TimeLeft) -> dict[str, Any]:
    state = left.job.state
    times = {"seconds_of_work": left.seconds, "seconds_to_limit": state.seconds_left}
    return {"job": left.job.job.slurm_id, "state": state.phase, **times}


def _cell_json(status: CellStatus) -> dict[str, Any]:
    return identity(status.cell) | {
        "hardware": status.cell.hardware,
        "axes": status.cell.axes,
        "state": status.state,
        "reason": status.reason,
        "job": status.job,
        "repeats": status.cell.repeats,
        "repeats_done": status.repeats,
    }
