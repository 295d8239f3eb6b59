"""The commands `status` and `cancel`, and what the others need to follow a study."""

import argparse
import collections
import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from envscale.launcher.dispatch.control import cancel
from envscale.launcher.dispatch.scheduler import Scheduler
from envscale.launcher.dispatch.status import CellStatus, JobStatus, StudyStatus, study_status
from envscale.launcher.wording import describe, identity, rough_time, say
from envscale.slurm.queue import SlurmScheduler
from envscale.study.folder import Study, read_study
from envscale.system.text import counted

_DETAILED = ("running", "queued", "unavailable", "unknown", "missing", "failed")
_JOBS_SHOWN, _SHOWN_PER_REASON = 10, 5


def configure_status(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser)
    parser.add_argument("--json", action="store_true", help="print every cell's state as JSON")


def execute_status(args: argparse.Namespace) -> int:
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
        "attempts": status.attempts,
        "attempts_seconds": status.seconds,
    }


def configure_cancel(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser)


def execute_cancel(args: argparse.Namespace) -> int:
    study = read_study(args.folder)
    if jobs := cancel(study, scheduler_of(study)):
        say(f"cancelled {counted(jobs, 'job')}; {command_for('resume', study)} runs the rest")
    else:
        say("nothing to cancel: the study is not running")
    return 0


def add_folder_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the study's folder")


def scheduler_of(study: Study) -> Scheduler:
    """A study stays where it began: on Slurm if it was submitted, and otherwise on this machine."""
    return Scheduler() if study.origin.config.get("slurm") is None else SlurmScheduler()


def status_of(study: Study) -> StudyStatus:
    return study_status(study, scheduler_of(study))


def command_for(name: str, study: Study) -> str:
    try:
        path = study.folder.relative_to(Path.cwd())
    except (ValueError, FileNotFoundError):  # it is elsewhere, or this folder has been removed
        path = study.folder
    return f"`envscale {name} {shlex.quote(str(path))}`"


def status_lines(study: Study, status: StudyStatus, detailed: Sequence[str]) -> list[str]:
    """The counts, then the cells in the `detailed` states under their reasons."""
    counts = ", ".join(f"{count} {state}" for state, count in status.counts.items() if count)
    lines = [f"{study.folder}: {counted(len(status.cells), 'cell')}: {counts}"]
    groups = collections.defaultdict(list)
    for each in status.cells:
        if each.state in detailed and (each.reason or each.state == "running"):
            name = describe(each.cell)
            if each.state == "running" or each.repeats:
                name += f" ({each.repeats} of {each.cell.repeats} repeats)"
            if each.attempts > 1:
                name += f" ({each.attempts} attempts, {rough_time(each.seconds)} in all)"
            groups[each.state, each.reason].append(name)
    for (state, reason), names in sorted(groups.items(), key=lambda g: detailed.index(g[0][0])):
        lines.append(f"{state}: {reason}" if reason else f"{state}:")
        shown = names if state == "failed" else names[:_SHOWN_PER_REASON]
        lines += [f"  {name}" for name in shown]
        if len(names) > len(shown):
            lines.append(f"  and {len(names) - len(shown):,} more")
    if status.counts["failed"]:
        lines.append(f"{command_for('logs', study)} shows their output")
    if status.counts["failed"] or status.counts["missing"]:
        lines.append(f"{command_for('resume', study)} runs the failed and missing cells")
    return lines
