"""Send cells to Slurm, after asking it whether it would take them."""

import contextlib
import dataclasses
import functools
import io
import os
import sys
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from submitit.core.utils import FailedJobError

from envscale.conf.schema import SlurmConfig
from envscale.errors import UsageError
from envscale.jobs.availability import why_unavailable
from envscale.launcher.dispatch.runs import Job, Launcher, Run, RunFolder
from envscale.launcher.hardware import HardwareProfile, topology_of
from envscale.launcher.topology import Topology
from envscale.slurm.commands import SlurmError, ask, clean_environment, one_line
from envscale.slurm.packing import Array, pack
from envscale.slurm.request import check_folder
from envscale.slurm.script import Executor, executor_for
from envscale.slurm.site import Limits, Partition
from envscale.study.folder import Study
from envscale.study.spec import CellSpec


def planning_machine(
    profile: HardwareProfile, slurm: SlurmConfig, partition: Partition | None
) -> Topology:
    """What a job will get: the profile, or else the partition's smallest node."""
    if partition is not None and profile.topology is None:
        machine = partition.kinds[0].topology()
    else:
        machine = topology_of(profile)
    if partition and machine.shape.cpus not in (sizes := [k.cpus for k in partition.kinds]):
        raise UsageError(
            f"hardware={profile.name} has {machine.shape.cpus} CPUs, but the nodes of partition "
            f"{partition.name} have {' or '.join(map(str, sizes))}; use hardware=detect"
        )
    return machine.restricted([cpu for core in machine.cores for cpu in core.cpus][: slurm.cpus])


@dataclass(frozen=True)
class Submission:
    """One run's arrays, before they are sent."""

    study: Study
    folder: RunFolder
    slurm: SlurmConfig
    arrays: dict[str, Array]  # by job name, which finds them even if their ids were never saved
    unavailable: tuple[CellSpec, ...]

    @classmethod
    def of(
        cls,
        study: Study,
        cells: Sequence[CellSpec],
        number: int,
        slurm: SlurmConfig,
        machine: Topology,
        limits: Limits,
    ) -> "Submission":
        # Set-up lines may make a method available that is not here.
        absent = {cell.id: cell for cell in cells if not slurm.setup and why_unavailable(cell)}
        arrays = pack([cell for cell in cells if cell.id not in absent], slurm, limits, machine)
        token = uuid.uuid4().hex[:8]
        named = {f"envscale-{token}-{n}": array for n, array in enumerate(arrays)}
        return cls(study, RunFolder(study.folder, number), slurm, named, tuple(absent.values()))

    def script(self, name: str) -> str:
        return self._executor(name).script(len(self.arrays[name].jobs))

    def rehearse(self) -> None:
        """Slurm accepts an impossible request and holds it for ever, but admits so in a test."""
        check_folder(self.study.folder)
        shapes = {(a.nodes, a.cpus, a.minutes): name for name, a in self.arrays.items()}
        for name in shapes.values():
            try:
                ask("sbatch", "--test-only", script=self.script(name))
            except SlurmError as error:
                raise SlurmError(f"Slurm refuses {self._request(name)}: {error}") from None

    def send(self) -> Run:
        from envscale.launcher.dispatch import outcomes  # these load HDF5, which a plan does not
        from envscale.launcher.dispatch.worker import work

        jobs = [
            Job(tuple(cell.id for cell in cells), name, index)
            for name, array in self.arrays.items()
            for index, cells in enumerate(array.jobs)
        ]
        run = Run(self.folder.number, Launcher.this_process(), tuple(jobs), self.slurm)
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
        return executor_for(self.arrays[name], name, self.slurm, self.folder.logs)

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
