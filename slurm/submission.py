"""Send cells to Slurm, after asking it whether it would take them."""

import collections
import contextlib
import dataclasses
import functools
import io
import os
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from submitit.core.utils import FailedJobError

from envscale.conf.schema import SlurmConfig
from envscale.jobs.availability import why_unavailable
from envscale.launcher.dispatch.runs import (
    Job,
    Launcher,
    Run,
    RunFolder,
    next_number,
    stored_profile,
)
from envscale.launcher.hardware import HardwareProfile
from envscale.launcher.planning.config import changed_slurm
from envscale.launcher.planning.estimates import estimated_seconds
from envscale.launcher.repeat import plan_ranks
from envscale.launcher.topology.model import counted
from envscale.launcher.wording import rough_time, say
from envscale.slurm.commands import SlurmError, ask, clean_environment, one_line
from envscale.slurm.packing import Array, pack
from envscale.slurm.request import check_folder, request_for
from envscale.slurm.script import Executor, executor_for
from envscale.slurm.site import Target, target_for
from envscale.study.folder import Study
from envscale.study.spec import CellSpec


@dataclass(frozen=True)
class Submission:
    """One run's arrays, before they are sent."""

    study: Study
    folder: RunFolder
    arrays: dict[str, Array]  # by job name, which finds them even if their ids were never saved
    unavailable: tuple[CellSpec, ...]

    @classmethod
    def of(
        cls,
        study: Study,
        cells: Sequence[CellSpec],
        earlier: Sequence[Run] = (),
        overrides: Sequence[str] = (),
        find: Callable[[SlurmConfig, HardwareProfile], Target] = target_for,
    ) -> Self:
        """Each node type's cells get arrays of their own."""
        changed_slurm(SlurmConfig(), overrides)  # a mistake is refused even with no cell to send
        by_node_type = collections.defaultdict(list)
        for cell in cells:
            by_node_type[frozenset(cell.node_type.items())].append(cell)
        arrays: list[Array] = []
        absent: dict[str, CellSpec] = {}
        for alike in by_node_type.values():
            slurm = request_for(study, alike[0].node_type, earlier, overrides)
            target = find(slurm, stored_profile(study))
            for cell in alike if earlier else ():  # the nodes may not be those of the plan
                plan_ranks(cell, target.machine)
            # Set-up lines may make a method available that is not here.
            absent |= {cell.id: cell for cell in alike if not slurm.setup and why_unavailable(cell)}
            runnable = [cell for cell in alike if cell.id not in absent]
            arrays += pack(runnable, slurm, target.limits, target.machine)
        token = uuid.uuid4().hex[:8]
        named = {f"envscale-{token}-{n}": array for n, array in enumerate(arrays)}
        folder = RunFolder(study.folder, next_number(earlier))
        return cls(study, folder, named, tuple(absent.values()))

    def script(self, name: str) -> str:
        return self._executor(name).script(len(self.arrays[name].jobs))

    def rehearsed(self) -> Self:
        """Slurm accepts an impossible request and holds it for ever, but admits so in a test."""
        check_folder(self.study.folder)
        shapes = {
            (id(a.request), a.nodes, a.cpus, a.minutes): name for name, a in self.arrays.items()
        }
        for name in shapes.values():
            try:
                ask("sbatch", "--test-only", script=self.script(name))
            except SlurmError as error:
                raise SlurmError(f"Slurm refuses {self._request(name)}: {error}") from None
        return self

    def start(self) -> bool:
        run = self._send()
        if jobs := [cells for array in self.arrays.values() for cells in array.jobs]:
            ids = ", ".join(dict.fromkeys(job.slurm_id.partition("_")[0] for job in run.jobs))
            longest = rough_time(max(map(estimated_seconds, jobs)))
            size = f"{counted(sum(map(len, jobs)), 'cell')} in {counted(len(jobs), 'job')}"
            say(f"queued {size} of up to about {longest} (Slurm id {ids})")
        return bool(jobs)

    def _send(self) -> Run:
        from envscale.launcher.dispatch import outcomes  # these load HDF5, which a plan does not
        from envscale.launcher.dispatch.worker import work

        jobs = [
            Job(tuple(cell.id for cell in cells), name, index)
            for name, array in self.arrays.items()
            for index, cells in enumerate(array.jobs)
        ]
        usual = next((array.request for array in self.arrays.values()), SlurmConfig())
        own = {name: array.request for name, array in self.arrays.items() if array.request != usual}
        run = Run(self.folder.number, Launcher.this_process(), tuple(jobs), usual, own)
        with self.folder.dispatching(run), _clean_process_environment():
            outcomes.settle_unavailable(self.study, self.unavailable)
            for name, array in self.arrays.items():
                if self.folder.stop_reason():
                    break
                self.folder.beat()
                cells = (cell for job in array.jobs for cell in job)
                outcomes.set_aside(self.study, cells, self.folder.path)
                numbers = [n for n, job in enumerate(jobs) if job.array == name]
                task = functools.partial(work, str(self.study.folder), run.number)
                with self._refusal_explained(name):
                    sent = self._executor(name).map_array(task, numbers)
                for n, accepted in zip(numbers, sent, strict=True):
                    jobs[n] = dataclasses.replace(jobs[n], slurm_id=accepted.job_id)
                run = dataclasses.replace(run, jobs=tuple(jobs))
                self.folder.save(run)
        return run

    def _executor(self, name: str) -> Executor:
        return executor_for(self.arrays[name], name, self.folder.logs)

    def _request(self, name: str) -> str:
        array = self.arrays[name]
        share = "whole" if array.cpus is None else f"{array.cpus} CPUs each"
        return f"the request (nodes={array.nodes}, {share}, {array.minutes} min)"

    @contextlib.contextmanager
    def _refusal_explained(self, name: str) -> Iterator[None]:
        try:
            with contextlib.redirect_stderr(io.StringIO()) as remarks:  # submitit echoes sbatch
                yield
            sys.stderr.write(remarks.getvalue())
        except FailedJobError as error:
            for leftover in self.folder.logs.glob("[0-9a-f]" * 32 + ".pkl"):
                leftover.unlink()
            raise SlurmError(
                f"Slurm refused {self._request(name)}: {one_line(str(error))}. Jobs already queued "
                f"go on; `envscale resume {self.study.folder}` sends the rest"
            ) from None


@contextlib.contextmanager
def _clean_process_environment() -> Iterator[None]:
    """submitit gives sbatch this process's environment."""
    before = dict(os.environ)
    for name in before.keys() - clean_environment(before).keys():
        del os.environ[name]
    try:
        yield
    finally:
        os.environ.update(before)
