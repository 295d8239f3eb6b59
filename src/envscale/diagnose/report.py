"""A diagnosis as JSON data, and that data as text."""

import math
import textwrap
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from envscale.diagnose.causes import size_text, time_text
from envscale.diagnose.command.rules import MIN_SAMPLES, command_causes
from envscale.diagnose.command.timeline import Watched, mean_load
from envscale.diagnose.env.measurements import EnvMeasurements, Seconds
from envscale.diagnose.env.rules import env_causes
from envscale.study.sample import Cause
from envscale.system.cpu_list import format_list
from envscale.system.cpus import CpuLimits
from envscale.system.text import counted

FORMAT_VERSION = 1
_WIDTH = 96
_TIMELINE_POINTS = 60
_LISTED_PROCESSES = 12
_BARS = " .:-=+*#"


def env_data(name: str, found: EnvMeasurements) -> dict[str, Any]:
    own, is_reset = found.alone.own, found.alone.is_reset
    fastest_first = sorted(found.configurations.items(), key=lambda tried: -tried[1])
    tried = [{"code": code, "steps_per_second": rate} for code, rate in fastest_first]
    return _common(env_causes(found), found.machine) | {
        "env": name,
        "agents": found.agents,
        "step_seconds": _spread(own[~is_reset]),
        "reset_seconds": _spread(own[is_reset] if is_reset.any() else found.first_resets),
        "episode_steps": float((~is_reset).sum() / is_reset.sum()) if is_reset.any() else None,
        "observation_bytes": found.observation_bytes,
        "info_bytes": found.info_bytes,
        "busy_threads": found.busy_threads,
        "hand_off_seconds": vars(found.hand_off),
        "load": vars(found.load),
        "scaling": [vars(rung) for rung in found.ladder],
        "configurations": tried,
        "best": tried[0] if tried else None,
    }


def env_text(name: str, found: EnvMeasurements) -> str:
    data = env_data(name, found)
    episode = data["episode_steps"]
    facts = {
        "step": _spread_text(data["step_seconds"]),
        "reset": _spread_text(data["reset_seconds"]),
        "episode": f"{episode:,.0f} steps" if episode else "none ended: resets were not judged",
        "observation": size_text(found.observation_bytes)
        + (f" for {counted(found.agents, 'agent')}" if found.agents else ""),
        "hand-off": f"{time_text(found.hand_off.total)} a batch",
        "CPUs": _machine_text(found.machine),
    }
    lines = [name, *(f"  {key:<13}{text}" for key, text in facts.items())]
    lines += ["", "One env per worker, in lock step"]
    lines.append("  workers     steps/s  speed-up  busy in env")
    for rung in found.ladder:
        gain = rung.steps_per_second / found.ladder[0].steps_per_second
        shares = [f"{share:.0%}" for share in sorted(rung.busy)]
        busy = " ".join(shares) if len(shares) <= 8 else f"{shares[0]} to {shares[-1]}"
        lines.append(f"  {rung.workers:>7}{rung.steps_per_second:>12,.0f}{gain:>9.2f}x  {busy}")
    lines += ["", *_causes_text(env_causes(found))]
    lines += ["", "Configurations, best first (steps/s)"] if found.configurations else []
    lines += [f"  {c['steps_per_second']:>11,.0f}  {c['code']}" for c in data["configurations"]]
    return "\n".join(lines)


def command_data(command: Sequence[str], run: Watched) -> dict[str, Any]:
    one_core = run.one_core_shares()
    processes = sorted(run.processes.values(), key=lambda process: -process.cpu)
    split = run.split and vars(run.split) | {
        "max_speedup": run.split.max_speedup if math.isfinite(run.split.max_speedup) else None
    }
    return _common(command_causes(run), run.machine) | {
        "command": list(command),
        "exit_status": run.exit_status,
        "seconds": run.seconds,
        "load": vars(mean_load(run.samples)),
        "busy_cores": _busy_cores(run),
        "one_core_share": sum(one_core.values()),
        "processes": [
            {
                "pid": process.pid,
                "command": process.command,
                "cpu_seconds": process.cpu,
                "one_core_share": one_core.get(process.pid, 0.0),
                "threads": process.threads,
                "mask": format_list(process.mask),
            }
            for process in processes
        ],
        "timer": split,
    }


def command_text(command: Sequence[str], run: Watched) -> str:
    data = command_data(command, run)
    timed = ["", str(run.split)] if run.split else []
    if len(run.samples) < MIN_SAMPLES:
        return "\n".join(["The command ended too soon for its processes to be judged.", *timed])
    cpus = len(run.machine.mask)
    bars = "".join(_BARS[round(min(1, n / cpus) * (len(_BARS) - 1))] for n in data["busy_cores"])
    lines = [
        f"Watched for {time_text(run.seconds)}",
        f"  CPUs        {_machine_text(run.machine)}",
        f"  busy cores  |{bars}| {data['load']['own']:.1f} on average (# is {cpus})",
        f"  one core    {data['one_core_share']:.0%} of the run",
    ]
    if run.machine.quota is not None:
        lines.append(f"  throttled   {data['load']['throttled']:.0%} of the quota's periods")
    lines += ["", "      pid  CPU time  the one core  threads  mask      command"]
    lines += [
        f"  {p['pid']:>7}{time_text(p['cpu_seconds']):>10}{p['one_core_share']:>14.0%}"
        f"{p['threads']:>9}  {p['mask']:<8}  {p['command'][:44]}"
        for p in data["processes"][:_LISTED_PROCESSES]
    ]
    if (more := len(run.processes) - _LISTED_PROCESSES) > 0:
        lines.append(f"  and {more} more")
    lines += [*timed, "", *_causes_text(command_causes(run))]
    # A command line may hold anything, a terminal's escape codes too.
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in "\n".join(lines))


def _common(causes: Sequence[Cause], machine: CpuLimits) -> dict[str, Any]:
    limits = {"mask": format_list(machine.mask), "cpus": machine.online, "quota": machine.quota}
    return {"version": FORMAT_VERSION, "causes": list(map(vars, causes)), "machine": limits}


def _causes_text(causes: Sequence[Cause]) -> list[str]:
    if not causes:
        return ["No cause found: nothing is large enough to hold this back."]
    lines = ["Causes, largest first"]
    for place, cause in enumerate(causes, 1):
        lines.append(f"  {place}. {cause.name}: {cause.loss:.0%} of the time")
        lines += [*_wrapped(cause.evidence), *_wrapped(f"Try: {cause.advice}")]
    return lines


def _wrapped(text: str) -> list[str]:
    """Code in backquotes stays on one line, so that it can be pasted."""
    parts = text.split("`")
    parts[1::2] = [code.replace(" ", "\0") for code in parts[1::2]]
    lines = textwrap.wrap(
        "`".join(parts), _WIDTH - 5, break_long_words=False, break_on_hyphens=False
    )
    return ["     " + line.replace("\0", " ") for line in lines]


def _machine_text(machine: CpuLimits) -> str:
    quota = "" if machine.quota is None else f", quota {machine.quota:g}"
    return f"{len(machine.mask)} of {machine.online} ({format_list(machine.mask)}){quota}"


def _spread(seconds: Seconds) -> dict[str, float]:
    median, p99, longest = np.quantile(seconds, [0.5, 0.99, 1]).tolist()
    mean = float(seconds.mean())
    return {"mean": mean, "median": median, "p99": p99, "max": longest, "count": len(seconds)}


def _spread_text(spread: dict[str, float]) -> str:
    figures = ", ".join(f"{key} {time_text(spread[key])}" for key in ("mean", "median", "p99"))
    return f"{figures} ({spread['count']:,} timed)"


def _busy_cores(run: Watched) -> list[float]:
    """Means over equal slices of the run."""
    ends = np.cumsum([sample.seconds for sample in run.samples])
    slices = np.ceil(ends / (run.seconds or 1) * _TIMELINE_POINTS - 1e-9)
    groups = groupby(zip(slices, run.samples, strict=True), key=lambda pair: pair[0])
    return [mean_load([sample for _, sample in group]).own for _, group in groups]
