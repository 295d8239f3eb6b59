"""A stopwatch for the phases of a training loop."""

import atexit
import contextlib
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

from envscale.diagnose.split import FOLDER_VARIABLE, ParallelSplit, Split, split_causes
from envscale.system.files import write_whole

_PUBLISH_EVERY_SECONDS = 0.5


class Timer:
    """Splits a loop's time into `with timer.env:`, `timer.inference` and `timer.learning`.

    Blocks may nest, and time counts for the innermost. `sync` is called before each reading of
    the clock: give it `torch.cuda.synchronize`, or a GPU's work counts where it is waited for.
    `parallel` says that every worker runs the whole loop, so no phase limits what more would gain.
    """

    def __init__(self, sync: Callable[[], object] | None = None, parallel: bool = False) -> None:
        self.env = _Phase(self, "env")
        self.inference = _Phase(self, "inference")
        self.learning = _Phase(self, "learning")
        self._sync, self._parallel = sync, parallel
        self._seconds = dict(vars(Split()))
        self._open = ["other"]
        self._thread = 0
        self._since: float | None = None
        self._published = 0.0
        self._folder = os.environ.get(FOLDER_VARIABLE)
        if self._folder:
            atexit.register(self._publish)

    @property
    def split(self) -> Split:
        """Seconds in `env`, `inference`, `learning` and `other`, and the loop's `max_speedup`."""
        return (ParallelSplit if self._parallel else Split)(**self._seconds)

    def reset(self) -> None:
        """Forget the time so far, as after a warm-up."""
        self._seconds = dict(vars(Split()))
        self._since = perf_counter() if len(self._open) > 1 else None

    def __str__(self) -> str:
        split = self.split
        return "\n".join([str(split), *(f"{c.name}: {c.advice}" for c in split_causes(split))])

    def _enter(self, phase: str) -> None:
        if len(self._open) > 1 and self._thread != threading.get_ident():
            raise RuntimeError("another thread is using this timer: give each thread its own")
        self._thread = threading.get_ident()
        self._charge(self._open[-1])
        self._open.append(phase)

    def _charge(self, phase: str) -> None:
        if self._sync is not None:
            self._sync()
        now = perf_counter()
        if self._since is not None:
            self._seconds[phase] += now - self._since
        self._since = now
        if self._folder and now - self._published > _PUBLISH_EVERY_SECONDS:
            self._published = now
            self._publish()

    def _publish(self) -> None:
        path = Path(self._folder or "", f"{os.getpid()}-{id(self)}.json")
        with contextlib.suppress(OSError):  # training matters more than its watcher
            write_whole(path, json.dumps([self._parallel, self._seconds]), durable=False)


class _Phase:
    def __init__(self, timer: Timer, name: str) -> None:
        self._timer = timer
        self._name = name

    def __enter__(self) -> None:
        self._timer._enter(self._name)

    def __exit__(self, *exception: object) -> None:
        self._timer._charge(self._timer._open.pop())
