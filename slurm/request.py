"""The `slurm.` keys, checked so that none can become shell code or a line of its own."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from envscale.conf.schema import SlurmConfig, typed
from envscale.conf.units import slurm_minutes
from envscale.errors import UsageError
from envscale.launcher.dispatch.runs import Run
from envscale.launcher.planning.config import changed_slurm
from envscale.study.folder import Study
from envscale.study.records import from_data

NodeType = Mapping[str, str | None]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_NAME = r"[\w.,:@+/-]+"
_PATTERNS = {
    "partition": _NAME,
    "account": _NAME,
    "qos": _NAME,
    "reservation": _NAME,
    "constraint": r"[\w.,:@+/&|*()\[\]=-]+",
}
# sbatch's options that envscale sets, each with the key that steers it, if one does.
_MANAGED = {
    **{name: f"slurm.{name}" for name in (*_PATTERNS, "time", "mem", "exclusive")},
    **{"cpus-per-task": "slurm.cpus", "array": "slurm.max_array", "nodes": "nodes"},
    **dict.fromkeys(["job-name", "output", "error", "open-mode", "signal", "export", "chdir"], ""),
    **dict.fromkeys(["ntasks", "ntasks-per-node", "wrap", "wait", "test-only", "parsable"], ""),
    **dict.fromkeys(["quiet", "clusters", "help", "usage", "version"], ""),
}
# Its options without a value. Any other, left bare, would take the script's next line for one.
_SWITCHES = (
    *("contiguous", "hold", "ignore-pbs", "no-kill", "no-requeue", "oversubscribe", "overcommit"),
    *("reboot", "requeue", "spread-job", "use-min-nodes", "verbose"),
)


def request_for(
    study: Study, node_type: NodeType, earlier: Sequence[Run] = (), overrides: Sequence[str] = ()
) -> SlurmConfig:
    """For the cells of one node type: what was last asked for them, with the `slurm.` overrides."""
    alike = {cell.id for cell in study.cells if cell.node_type == node_type}
    sent = (
        run.request_of(job) for run in earlier[::-1] for job in run.jobs if job.cells[0] in alike
    )
    if (slurm := next(sent, None)) is None:
        config, swept = study.origin.config, dict(node_type)
        first = config["sites"][swept.pop("site")] if "site" in swept else config["slurm"]
        slurm = from_data(SlurmConfig, (first or {}) | swept)
    changed = changed_slurm(slurm, overrides)
    for key in node_type.keys() - {"site"}:
        if getattr(changed, key) != getattr(slurm, key):
            raise UsageError(f"the study sweeps slurm.{key}, so its cells cannot move to another")
    return checked(changed)


def checked(slurm: SlurmConfig) -> SlurmConfig:
    """With the defaults that a site puts in the environment, and set-up text cut into lines."""
    from_shell = {key: os.environ.get(f"SBATCH_{key.upper()}") or None for key in _PATTERNS}
    names: dict[str, str | None] = {
        key: getattr(slurm, key) or from_shell[key] for key in _PATTERNS
    }
    for key, value in names.items():
        if value is not None and not re.fullmatch(_PATTERNS[key], value):
            raise UsageError(f"slurm.{key}={value[:80]!r} has a character that no {key} has")
    if slurm.mem is not None and not re.fullmatch(r"(?i)[0-9]+([KMGT]B?)?", slurm.mem):
        raise UsageError(f"slurm.mem={slurm.mem[:80]!r} is not a size such as 8000M or 64G")
    for key in ("cpus", "max_parallel", "max_array"):
        if (count := getattr(slurm, key)) is not None and count < 1:
            raise UsageError(f"slurm.{key} must be at least 1, not {count}")
    for key in ("time", "pack"):
        if (text := getattr(slurm, key)) is not None:
            slurm_minutes(f"slurm.{key}", text)
    extra = dict(pair for key, value in slurm.extra.items() for pair in _extra(key, value))
    return dataclasses.replace(slurm, **names, setup=_setup_lines(slurm), extra=extra)  # type: ignore[arg-type]


def _extra(key: str, value: str | None) -> list[tuple[str, str | None]]:
    """The option, with None for the value of a switch; nothing for a switch that is off."""
    name = key.removeprefix("--").replace("_", "-")
    if not re.fullmatch("[a-z][a-z0-9-]*", name):
        raise UsageError(f"slurm.extra: {key[:80]!r} is not the name of an sbatch option")
    for managed, instead in _MANAGED.items():
        if managed.startswith(name):  # sbatch takes any unambiguous beginning
            advice = f"; use {instead}=" if instead else ""
            raise UsageError(f"slurm.extra.{key}: envscale sets sbatch's --{managed}{advice}")
    if name in _SWITCHES:
        return [(name, None)] if value is None or typed(bool, value, f"slurm.extra.{key}") else []
    if not value:
        raise UsageError(f"slurm.extra.{key} has no value")
    if _CONTROL.search(value) or "\\" in value:
        raise UsageError(f"slurm.extra.{key} must be one line, with no backslash")
    return [(name, value)]


def _setup_lines(slurm: SlurmConfig) -> tuple[str, ...]:
    lines = tuple(line for text in slurm.setup for line in text.splitlines())
    for line in lines:
        if re.match(r"\s*#\s*(SBATCH|SLURM|PBS|BSUB)\b", line):
            raise UsageError(f"slurm.setup is for commands; put {line[:80]!r} in slurm.extra")
    return lines


def check_folder(folder: Path) -> None:
    if found := _CONTROL.search(str(folder)) or re.search(r"[%\\]", str(folder)):
        raise UsageError(
            f"Slurm cannot write logs under {str(folder)!r}, because of the {found[0]!r}; "
            "choose another out="
        )
