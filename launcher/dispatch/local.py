"""Run cells on this machine: one job, in this process."""

import contextlib
import math
import os
import signal
import threading
from collections.abc import Iterator, Sequence

from envscale.errors import UsageError
from envscale.launcher.dispatch import store
from envscale.launcher.dispatch.job import Worker
from envscale.launcher.dispatch.lock import machine_lock
from envscale.launcher.dispatch.runs import Job, Launcher, Run, RunFolder, stored_profile
from envscale.launcher.dispatch.scheduler import Allocation
from envscale.launcher.hardware import check_fit
from envscale.launcher.placement import plan_ranks
from envscale.launcher.run.processes import Interrupted, interruptible
from envscale.launcher.topology import detect
from envscale.launcher.wording import say
from envscale.study.folder import Study, read_study_to_run
from envscale.study.spec import CellSpec

_POLL_SECONDS = 0.25


class LocalRun:
    """The run that follows the `earlier` ones. It is checked at once, and written by `start`."""

    def __init__(
        self,
        study: Study,
        cells: Sequence[CellSpec],
        earlier: Sequence[Run],
        allocation: Allocation,
    ) -> None:
        self._study, self._cells, self._allocation = study, cells, allocation
        self._folder = RunFolder.after(study, earlier)
        if cells:
            machine = detect()
            check_fit(stored_profile(study), machine)
        for cell in cells:
            if cell.nodes > 1:
                raise UsageError(f"nodes={cell.nodes} needs a cluster; use `envscale submit`")
            plan_ranks(cell, machine)

    def start(self) -> bool:
        """Returns False, since no job goes on without this process.

        Raises Interrupted, once nothing is left running, after a signal or `envscale cancel`.
        """
        study = read_study_to_run(self._study.folder)  # with the secrets found as it was written
        folder = self._folder
        cells = store.settle_unavailable(study, self._cells)
        run = Run(folder.number, Launcher.this_process(), (Job(tuple(cell.id for cell in cells)),))
        job_id = self._allocation.provenance.get("job_id", "")
        with interruptible(self._kill_wait), folder.dispatching(run), self._cancellable():
            try:
                with machine_lock(job_id), _keeping_directory():
                    store.set_aside(study, cells, folder.path)
                    Worker(study, folder, 0, self._allocation).work()
            except Interrupted:
                folder.ask_to_stop("interrupted")
                raise
            except OSError as error:  # the cells that were done still get their tables
                say(f"the study ends early: {error}")
        return False

    def _kill_wait(self, signal_number: int) -> float:
        """Whoever else sends SIGTERM, such as a container's runtime, also sends the SIGKILL."""
        is_foreign = signal_number == signal.SIGTERM and not self._folder.stop_reason()
        return math.inf if is_foreign else self._allocation.grace_for(self._study)

    @contextlib.contextmanager
    def _cancellable(self) -> Iterator[None]:
        """`cancel` and `status` may be on another machine, so they use the run's folder."""
        has_ended, worker = threading.Event(), threading.get_ident()

        def watch() -> None:
            while not has_ended.wait(_POLL_SECONDS):
                with contextlib.suppress(OSError):
                    self._folder.beat()
                    if self._folder.stop_reason():
                        signal.pthread_kill(worker, signal.SIGTERM)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            has_ended.set()
            watcher.join()


@contextlib.contextmanager
def _keeping_directory() -> Iterator[None]:
    """Unlike `contextlib.chdir`, this also returns to a folder that has been removed."""
    here = os.open(".", os.O_PATH)
    try:
        yield
    finally:
        os.fchdir(here)
        os.close(here)
