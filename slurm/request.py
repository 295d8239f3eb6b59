"""The `slurm.` keys, checked so that none can become shell code or a line of its own."""

import dataclasses
import functools
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from envscale.errors import UsageError
from envscale.launcher.dispatch.runs import Job, Run
from envscale.slurm.config import Change, SlurmConfig
from envscale.slurm.times import slurm_minutes
from envscale.study.folder import Study
from envscale.study.records import from_data

NodeType = Mapping[str, str | None]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_MAX_SETUP_LINES = 500
_NAME = r"[\w.,:@+/-]+"
_PATTERNS = {
    "cluster": r"(?!all$)[\w.-]+",
    "partition": _NAME,
    "account": _NAME,
    "qos": _NAME,
    "reservation": _NAME,
    "constraint": r"[\w.,:@+/&|*()\[\]=-]+",
}
# sbatch's options that envscale sets, each with the key that steers it, if one does.
_MANAGED = {
    **{name: f"slurm.{name}" for name in (*_PATTERNS, "time", "mem", "exclusive")},
    "clusters": "slurm.cluster",
    **{"cpus-per-task": "slurm.cpus", "array": "slurm.max_array", "nodes": "nodes"},
    **dict.fromkeys(["job-name", "output", "error", "open-mode", "signal", "export", "chdir"], ""),
    **dict.fromkeys(["ntasks", "ntasks-per-node", "wrap", "wait", "test-only", "parsable"], ""),
    **dict.fromkeys(["quiet", "help", "usage", "version"], ""),
}
# Its options without a value. Any other, left bare, would take the script's next line for one.
_SWITCHES = (
    *("contiguous", "hold", "ignore-pbs", "no-kill", "no-requeue", "oversubscribe", "overcommit"),
    *("reboot", "requeue", "spread-job", "use-min-nodes", "verbose"),
)


def request_of(run: Run, job: Job) -> SlurmConfig:
    """What was asked for a job."""
    try:
        return from_data(SlurmConfig, run.requests.get(job.array) or run.slurm or {})
    except ValueError as error:
        raise UsageError(f"runs/{run.number}/run.json is damaged ({error})") from None


def request_for(
    study: Study, node_type: NodeType, earlier: Sequence[Run] = (), change: Change | None = None
) -> SlurmConfig:
    """For the cells of one node type: what was last asked for them, with the `slurm.` overrides."""
    alike = {cell.id for cell in study.cells if cell.node_type == node_type}
    sent = (
        request_of(run, job) for run in earlier[::-1] for job in run.jobs if job.cells[0] in alike
    )
    if (slurm := next(sent, None)) is None:
        config, swept = study.origin.config, dict(node_type)
        first = config["sites"][swept.pop("site")] if "site" in swept else config["slurm"]
        slurm = from_data(SlurmConfig, (first or {}) | swept)
    changed = change(slurm) if change else slurm
    for key in node_type.keys() - {"site"}:
        if getattr(changed, key) != getattr(slurm, key):
            raise UsageError(f"the study sweeps slurm.{key}, so its cells cannot move to another")
    if changed.exclusive is None:
        changed = dataclasses.replace(changed, exclusive=_measures_speed(study))
    return checked(changed)


def _measures_speed(study: Study) -> bool:
    """Then other jobs on its nodes would spoil its figures."""
    swept = {"workers", "slurm.nodelist"}
    return any(not cell.command or not swept.isdisjoint(cell.axes) for cell in study.cells)


def checked(slurm: SlurmConfig) -> SlurmConfig:
    """With the defaults that a site puts in the environment, and set-up text cut into commands."""
    from_shell = {key: os.environ.get(f"SBATCH_{key.upper()}") for key in _PATTERNS}
    from_shell["cluster"] = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
    names: dict[str, str | None] = {
        key: getattr(slurm, key) or from_shell[key] or None for key in _PATTERNS
    }
    for key, value in names.items():
        if value is not None and not re.fullmatch(_PATTERNS[key], value):
            raise UsageError(f"slurm.{key}={value[:80]!r} is not the name of one {key}")
    if slurm.mem is not None and not re.fullmatch(r"(?i:[0-9]+([KMGT]B?)?)|none", slurm.mem):
        raise UsageError(f"slurm.mem={slurm.mem[:80]!r} is not none or a size such as 8000M or 64G")
    if slurm.gpus is not None and not re.fullmatch(r"([\w.-]+:)?[0-9]{1,4}", slurm.gpus):
        raise UsageError(f"slurm.gpus={slurm.gpus[:80]!r} is not a count such as 2 or a100:2")
    if slurm.nodelist is not None and not re.fullmatch(r"\w[\w.,\[\]-]*", slurm.nodelist):
        problem = f"slurm.nodelist={slurm.nodelist[:80]!r} is not each"
        raise UsageError(f"{problem}, a node's name, or names such as node[1-4]")
    _check_python(slurm.python or "")
    for key in ("cpus", "max_parallel", "max_array"):
        if (count := getattr(slurm, key)) is not None and count < 1:
            raise UsageError(f"slurm.{key} must be at least 1, not {count}")
    for key in ("time", "pack"):
        if (text := getattr(slurm, key)) is not None:
            slurm_minutes(f"slurm.{key}", text)
    extra: dict[str, str | None] = {}
    for key, value in slurm.extra.items():
        extra |= _extra(key, value)
    if slurm.nodelist and "nodelist" in extra:
        raise UsageError("give slurm.nodelist or slurm.extra.nodelist, not both")
    return dataclasses.replace(slurm, **names, setup=_setup_commands(slurm), extra=extra)  # type: ignore[arg-type]


def _extra(key: str, value: str | None) -> dict[str, str | None]:
    """The option, with None for the value of a switch; nothing for a switch that is off."""
    name = key.removeprefix("--").replace("_", "-")
    if not re.fullmatch("[a-z][a-z0-9-]*", name):
        raise UsageError(f"slurm.extra: {key[:80]!r} is not the name of an sbatch option")
    for managed, instead in _MANAGED.items():
        if managed.startswith(name):  # sbatch takes any unambiguous beginning
            problem = f"use {instead}= for" if instead else "envscale sets"
            raise UsageError(f"slurm.extra.{key}: {problem} sbatch's --{managed}")
    if name in _SWITCHES:
        if value is None or value.lower() in ("true", "yes", "on", "1"):
            return {name: None}
        if value.lower() in ("false", "no", "off", "0"):
            return {}
        raise UsageError(f"slurm.extra.{key} must be true or false, not {value[:80]!r}")
    if not value:
        raise UsageError(f"slurm.extra.{key} has no value")
    if _CONTROL.search(value) or "\\" in value:
        raise UsageError(f"slurm.extra.{key} must be one line, with no backslash")
    return {name: value}


def _check_python(command: str) -> None:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"slurm.python={command[:80]!r}: {str(error).lower()}") from None
    # srun would take a leading option for its own.
    if _CONTROL.search(command) or any(word.startswith("-") for word in words[:1]):
        raise UsageError(f"slurm.python={command[:80]!r} is not a program and its arguments")


def _setup_commands(slurm: SlurmConfig) -> tuple[str, ...]:
    """The lines of an `if`, a quotation or a here-document make one command."""
    lines = [line for text in slurm.setup for line in text.splitlines()]
    if len(lines) > _MAX_SETUP_LINES:
        raise UsageError(f"slurm.setup has over {_MAX_SETUP_LINES} lines; `source` a file instead")
    commands, pending = [], ""
    for line in lines:
        if re.match(r"\s*#\s*(SBATCH|SLURM|PBS|BSUB)\b", line):
            raise UsageError(f"slurm.setup is for commands; put {line[:80]!r} in slurm.extra")
        if pending or line.strip()[:1] not in ("", "#"):
            pending += f"{line}\n"
        if pending and _is_complete(pending):
            commands.append(pending.removesuffix("\n"))
            pending = ""
    if pending:
        raise UsageError(f"slurm.setup: bash cannot read the command that begins {pending[:80]!r}")
    return tuple(commands)


@functools.cache
def _is_complete(command: str) -> bool:
    """bash reads it, and runs nothing. The brace shows up a line that asks to be continued."""
    text = os.fsencode(f"{{ {command}}}\n")
    parsed = subprocess.run(
        ["/bin/bash", "-n", "-O", "extglob"], input=text, capture_output=True, env={}
    )
    return parsed.returncode == 0


def megabytes(mem: str | None) -> float:
    size = re.match(r"([0-9]+)([KMGT]?)", (mem or "").upper())
    return int(size[1]) * 1024.0 ** ("KMGT".index(size[2] or "M") - 1) if size else 0


def check_folder(folder: Path) -> None:
    if found := _CONTROL.search(str(folder)) or re.search(r"[%\\]", str(folder)):
        raise UsageError(
            f"Slurm cannot write logs under {str(folder)!r}, because of the {found[0]!r}; "
            "choose another out="
        )
