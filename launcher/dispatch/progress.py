"""A bar on a terminal; elsewhere just the lines."""

import sys
from typing import Self

from rich import progress
from rich.console import Console
from rich.table import Column

from envscale.launcher.wording import say


class Progress:
    def __init__(self, total: int, unit: str) -> None:
        label = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.MofNCompleteColumn(),
            progress.TextColumn(unit),
            progress.TimeRemainingColumn(compact=True),
            progress.TextColumn("{task.description}", markup=False, table_column=label),
            console=Console(stderr=True),
            auto_refresh=False,  # drawing takes CPU time from the cell being measured
            speed_estimate_period=3600,
            redirect_stdout=False,
            transient=True,
            expand=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("starting", total=total)
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, done: int, doing: str) -> None:
        self._bar.update(self._task, completed=done, description=doing, refresh=True)

    def say(self, text: str) -> None:
        """Once, however often it is asked."""
        if text in self._said:
            return
        self._said.add(text)
        if self._bar.disable:
            say(text)
        else:
            self._bar.console.out(text, highlight=False)
