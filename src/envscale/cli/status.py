"""`envscale status`: how far a study is, and why cells have no result."""

import argparse
import json
from collections.abc import Iterator, Sequence
from typing import Any

from envscale.cli._study import (
    add_folder_argument,
    status_lines,
    status_of,
)
from envscale.launcher.dispatch.status import CellStatus, JobStatus, StudyStatus
from envscale.launcher.wording import identity, rough_time
from envscale.study.folder import read_study

_DETAILED = ("running", "queued", "unavailable", "unknown", "missing", "failed")
_JOBS_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser)
    parser.add_argument("--json", action="store_true", help="print every cell's state as JSON")


def execute(args: argparse.Namespace) -> int:
    study = read_study(args.folder, with_secrets=False)
    status = status_of(study)
    live = (job for job in status.jobs if job.state.is_alive)
    jobs = sorted(live, key=lambda job: job.state.phase != "running")
    if args.json:
        content = {"folder": str(study.folder), "active": status.is_active, "counts": status.counts}
        content["jobs"] = [_job_json(status, job) for job in jobs]
        content["cells"] = [_cell_json(cell) for cell in status.cells]
        print(json.dumps(content, indent=1))
    else:
        first, *rest = status_lines(study, status, _DETAILED)
        print("\n".join([first, *_progress_lines(status, jobs), *rest]))
    return status.exit_status


def _progress_lines(status: StudyStatus, jobs: Sequence[JobStatus]) -> Iterator[str]:
    runnable = [each for each in status.cells if each.state != "unavailable"]
    done = sum(each.repeats for each in runnable)
    wanted = sum(
        each.repeats if each.state == "done" else max(each.cell.repeats, each.repeats)
        for each in runnable
    )
    yield f"repeats: {done:,} of {wanted:,} done"
    for job in jobs[:_JOBS_SHOWN]:
        launcher = job.run.launcher
        name = f"job {job.job.slurm_id or '(no id yet)'}"
        parts: list[str] = [job.state.phase]
        if (seconds := status.seconds_of_work(job)) is not None:
            parts.append(f"about {rough_time(seconds)} of work left")
        if job.state.phase == "running" and job.state.seconds_left is not None:
            parts.append(f"{rough_time(job.state.seconds_left)} to its time limit")
        name = name if job.run.slurm else f"process {launcher.pid} on {launcher.host}"
        yield f"{name}: {', '.join(parts)}"
    if len(jobs) > _JOBS_SHOWN:
        yield f"and {len(jobs) - _JOBS_SHOWN:,} more jobs"


def _job_json(status: StudyStatus, job: JobStatus) -> dict[str, Any]:
    return {
        "job": job.job.slurm_id,
        "state": job.state.phase,
        "seconds_of_work": status.seconds_of_work(job),
        "seconds_to_limit": job.state.seconds_left,
    }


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
