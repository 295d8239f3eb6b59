"""Cells from a result file's summary, or from the plan of one that has no result."""

import datetime
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from envscale.analysis.cell import FIGURES, HOUR, RUNS, UNNAMED_HARDWARE, Cell, digest_of
from envscale.study.records import flattened
from envscale.study.result import CellSummary, Software
from envscale.study.spec import CellSpec
from envscale.system.groups import split_by

# Overrides that are a label already, stand among the settings only if set, or say how often.
_NOT_AXES = {"hardware", "env", "env.name", "method", "method.name", "workers", "pause", "turn"}
_NOT_AXES |= {"repeats", "precision", "max_time", "concurrent"}
_NOT_OF_COMMANDS = ("num_envs", "batch_size", "duration", "warmup", "env.action_scale")
_CPU_NOISE = re.compile(r"\((R|TM)\)|\b(CPU|Processor|\d+-Core)\b|@.*", re.IGNORECASE)


def from_spec(spec: CellSpec, **fields: Any) -> Cell:
    settings = {
        "num_envs": spec.num_envs,
        "batch_size": spec.batch_size,
        "nodes": spec.nodes,
        "duration": spec.duration,
        "warmup": spec.warmup,
        "seed": spec.seed,
        **({"pause": spec.pause} if spec.pause else {}),
        **({"turn": spec.turn} if spec.turn != CellSpec.turn else {}),
        "env.id": spec.env.id,
        "env.action_scale": spec.env.action_scale,
        **dict(flattened(spec.env.kwargs, "env.kwargs.")),
        **({"method.python": spec.method.python} if spec.method.python else {}),
        **dict(flattened(spec.method.options, "method.options.")),
        **dict(flattened(spec.placement, "placement.")),
    }
    if spec.command:
        settings = {key: value for key, value in settings.items() if key not in _NOT_OF_COMMANDS}
        settings |= {"command": shlex.join(spec.command), **dict(flattened(spec.params, "params."))}
        settings |= {"concurrent": True} if spec.concurrent else {}
        fields["unit"] = RUNS
    settings |= {key: spec.axes[key] for key in spec.axes if key not in settings.keys() | _NOT_AXES}
    fields["first_repeat"] = spec.first_repeat
    labels = (spec.hardware, spec.env.label, spec.method.name, spec.workers)
    return Cell(*labels, settings=settings, precision=spec.precision, **fields)


def from_summary(summary: CellSummary, path: str) -> list[Cell]:
    """One cell, or one for each version of the user's code that its repeats ran."""
    if len(set(summary.code)) < 2:
        return [_measured(summary, path)]
    repeats = split_by(range(len(summary.code)), lambda repeat: summary.code[repeat])
    return [
        replace(_measured(summary.of_repeats(each), path), runs=tuple(each)) for each in repeats
    ]


def _measured(summary: CellSummary, path: str) -> Cell:
    rates, provenance = summary.frames_per_second, summary.provenance
    timed = sum(map(sum, summary.split.values()))
    values = {name: figure.values(summary) for name, figure in FIGURES.items()}
    cell = from_spec(
        summary.spec,
        status=summary.status,
        reason=summary.reason,
        samples=tuple(rate * HOUR for rate in rates) if summary.spec.command else rates,
        sets=summary.sets if any(summary.sets) else (),
        measures=summary.extras,
        unwritten=summary.unwritten,
        figures={name: FIGURES[name].summary(each) for name, each in values.items() if each},
        frame_skip=summary.frame_skip if rates and not summary.spec.command else None,
        whole_windows=summary.whole_windows,
        caveat=summary.caveat,
        approximate=summary.approximate,
        unsettled=summary.unsettled,
        earlier_attempts=sum(summary.earlier_attempts),
        recipe=summary.recipe,
        conditions=_worst_conditions(summary),
        mismatches=summary.mismatches,
        split={phase: sum(each) / timed for phase, each in summary.split.items() if timed},
        causes=summary.causes,
        cpu_model=summary.cpu_model,
        machine=provenance.machine,
        node_cores=provenance.node_cores,
        host=" ".join(summary.hosts) or provenance.host,
        versions=summary.versions,
        software=_software_columns(provenance.software),
        code=summary.code[0] if summary.code else provenance.failed_code,
        job=provenance.slurm.get("job_id", ""),
        study=provenance.study,
        study_id=digest_of(f"{Path(path).absolute().parent} {provenance.study}"),
        source=path,
        file=path,
        group="/",
    )
    if summary.status == "failed" and summary.spec.command:  # the one that failed, too
        cell.runs = tuple(range(len(summary.seconds) + 1))
    if 0 < provenance.finished_at < 1e11:
        date = datetime.datetime.fromtimestamp(provenance.finished_at, datetime.UTC)
        cell.date = date.isoformat(timespec="seconds")
    if cell.hardware in UNNAMED_HARDWARE and cell.cpu_model:
        cell.hardware = " ".join(_CPU_NOISE.sub("", cell.cpu_model).split()) or cell.cpu_model
    return cell


def _worst_conditions(summary: CellSummary) -> dict[str, float]:
    worst: dict[str, float] = {}
    for repeat in summary.conditions:
        for name, value in vars(repeat).items():
            if value and name not in ("frequency_mhz", "watts"):
                worst[name] = max(value, worst.get(name, 0.0))
    windows = zip(summary.conditions, summary.seconds, strict=False)
    if shares := [(each.throttled_seconds or 0) / seconds for each, seconds in windows]:
        worst["throttled_share"] = max(shares)
    return worst


def _software_columns(software: Software) -> dict[str, Any]:
    variables = dict(software.environment)
    variables.pop("CUDA_VISIBLE_DEVICES", None)  # A scheduler sets it anew for each job.
    return {
        "git_commit": software.git_commit,
        "git_dirty": software.git_dirty,
        "kernel": software.kernel,
        "governor": software.governor,
        "modules": " ".join(software.modules),
        "variables": shlex.join(f"{name}={value}" for name, value in variables.items()),
        "untracked": software.untracked,
    }
