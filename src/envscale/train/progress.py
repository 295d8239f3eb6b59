"""What a run shows of itself: lines of metrics, TensorBoard's events and a progress bar."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console
from torch.utils.tensorboard import SummaryWriter

from envscale.system.files import write_whole, writing

Metrics = dict[str, Any]

METRICS_NAME = "metrics.jsonl"
_SECONDS_BETWEEN_LINES = 10


def summary(metrics: Metrics) -> str:
    shown = "no episode has ended" if metrics["return"] is None else "return {return:,.1f}"
    return f"{{steps:,}} steps in {{seconds:,.1f}} s, {shown}".format_map(metrics)


def append(path: Path | str | None, metrics: Metrics) -> None:
    if path:
        with writing(Path(path)), Path(path).open("a") as file:
            print(json.dumps(metrics), file=file)


class Progress(contextlib.ExitStack):
    """Of a run that starts at `metrics`. What an earlier attempt wrote after those is dropped."""

    def __init__(self, out: Path, metrics: Metrics, total_steps: float) -> None:
        super().__init__()
        self._path, steps = out / METRICS_NAME, metrics["steps"]
        self._written = self._printed = metrics
        write_whole(self._path, "".join(_lines_up_to(self._path, steps)))
        self._events = self.enter_context(SummaryWriter(str(out), purge_step=steps + 1))
        console = Console(stderr=True)
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}"),
            console=console,
            transient=True,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=total_steps, completed=steps)
        if console.is_terminal:
            self.enter_context(self._bar)

    def show(self, metrics: Metrics, must_write: bool) -> None:
        """A line is written for each 1% more steps, so a long run's curve stays small."""
        self._bar.update(self._task, completed=metrics["steps"], description=summary(metrics))
        if metrics["seconds"] >= self._printed["seconds"] + _SECONDS_BETWEEN_LINES:
            self._printed, must_write = metrics, True
            if not self._bar.console.is_terminal:
                print(summary(metrics), flush=True)
        if must_write or metrics["steps"] >= 1.01 * self._written["steps"]:
            self._written = metrics
            append(self._path, metrics)
            append(os.environ.get("ENVSCALE_METRICS"), metrics)
            for name, value in metrics.items():
                if value is not None and name != "steps":
                    self._events.add_scalar(name, value, metrics["steps"])


def _lines_up_to(path: Path, steps: int) -> list[str]:
    lines = []
    for line in path.read_text(errors="replace").splitlines() if path.exists() else []:
        with contextlib.suppress(ValueError, KeyError, TypeError):  # a kill may have cut it short
            if json.loads(line)["steps"] <= steps:
                lines.append(line + "\n")
    return lines
