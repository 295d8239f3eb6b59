"""Send cells to Slurm, after asking it whether it would take them."""

import contextlib
import dataclasses
import functools
import io
import math
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from submitit.core.utils import FailedJobError

from envscale.errors import UsageError
from envscale.jobs.availability import why_unavailable
from envscale.jobs.program.command import continues
from envscale.launcher.dispatch.runs import Job, Launcher, Run, RunFolder, stored_profile
from envscale.launcher.hardware import HardwareProfile
from envscale.launcher.placement import plan_ranks
from envscale.launcher.wording import say
from envscale.slurm.allocation import SPARE_SECONDS
from envscale.slurm.commands import SlurmError, ask, clean_environment, one_line
from envscale.slurm.config import Change, SlurmConfig
from envscale.slurm.packing import Array, pack
from envscale.slurm.queue import SlurmScheduler
from envscale.slurm.request import check_folder, megabytes, request_for, request_of
from envscale.slurm.script import Executor, executor_for
from envscale.slurm.site import Target, target_for
from envscale.study.folder import Study, read_study_to_run
from envscale.study.spec import CellSpec
from envscale.system.files import writing
from envscale.system.groups import split_by
from envscale.system.proc import user_name
from envscale.system.text import counted

_NO_NODES = re.compile("(node|partition)( configuration)?( is)? not available(?! .inactive)")


@dataclass(frozen=True)
class Submission:
    """One run's arrays, before they are sent."""

    study: Study
    folder: RunFolder
    arrays: dict[str, Array]  # by job name, which finds them even if their ids were never saved
    unavailable: tuple[CellSpec, ...]
    earlier: Sequence[Run]

    @classmethod
    def of(
        cls,
        study: Study,
        cells: Sequence[CellSpec],
        earlier: Sequence[Run] = (),
        change: Change | None = None,
        find: Callable[[SlurmConfig, HardwareProfile], Target] = target_for,
    ) -> Self:
        """Each node type's cells get arrays of their own."""
        arrays: list[Array] = []
        absent: dict[str, CellSpec] = {}
        for alike in split_by(cells, lambda cell: frozenset(cell.node_type.items())):
            slurm = request_for(study, alike[0].node_type, earlier, change)
            target = find(slurm, stored_profile(study))
            for cell in alike:
                if earlier:  # the nodes may not be those of the plan
                    plan_ranks(cell, target.machine)
                if not slurm.changes_software and why_unavailable(cell):
                    absent[cell.id] = cell
            arrays += pack([cell for cell in alike if cell.id not in absent], slurm, target)
        _check_grace(study, arrays)
        token = uuid.uuid4().hex[:8]
        named = {f"envscale-{token}-{n}": array for n, array in enumerate(arrays)}
        return cls(study, RunFolder.after(study, earlier), named, tuple(absent.values()), earlier)

    def script(self, name: str) -> str:
        return self._executor(name).script(len(self.arrays[name].jobs))

    @property
    def node_hours(self) -> float:
        """At most, as far as the estimates hold."""
        return sum(array.node_hours for array in self.arrays.values())

    def cost(self) -> str:
        jobs = counted(sum(len(array.jobs) for array in self.arrays.values()), "job")
        if math.isinf(self.node_hours):
            return f"{jobs}, whose node-hours have no known limit"
        return f"{jobs}, up to about {self.node_hours:,.2f} node-hours"

    def time_notices(self) -> list[str]:
        """What is asked for a program that has no `duration`."""
        if any(a.is_open_ended and a.request.time is None for a in self.arrays.values()):
            return [
                "without duration=, a job asks for all the time that it may have, or gets the "
                "default where the limit is hidden; an estimate may start sooner"
            ]
        return []

    def checked_by_slurm(self) -> Self:
        """Slurm accepts an impossible request and holds it for ever, but admits so in a test."""
        check_folder(self.study.folder)
        notices = [notice for array in self.arrays.values() for notice in array.target.notices]
        one_of_each_shape = {
            (id(array.request), array.nodes, array.cpus, array.minutes): name
            for name, array in self.arrays.items()
        }
        for name in one_of_each_shape.values():
            if not (refusal := self._refusal(name)):
                continue
            array = self.arrays[name]
            if array.request.whole_nodes and array.request.mem is None:
                lighter = self._without_memory(array.request)
                if lighter._refusal(name) != refusal:
                    lighter = lighter.checked_by_slurm()
                    say("this cluster refuses --mem=0, so the jobs ask as with slurm.mem=none")
                    return lighter
            # The test has the same words for nodes that are drained and nodes that do not exist.
            needs = array.nodes, array.cpus or 1, megabytes(array.request.mem)
            if not (_NO_NODES.search(refusal) and array.target.awaits_repair(*needs)):
                raise SlurmError(f"Slurm refuses {array}: {refusal}")
            notices.append(f"nodes of {array.target.name} are out of service; jobs will wait")
        for notice in dict.fromkeys(notices):
            say(notice)
        return self

    def _refusal(self, name: str) -> str:
        try:
            ask("sbatch", "--test-only", script=self.script(name))
        except SlurmError as error:
            return str(error)
        return ""

    def _without_memory(self, old: SlurmConfig) -> Self:
        new = dataclasses.replace(old, mem="none")
        arrays = {
            name: dataclasses.replace(array, request=new) if array.request is old else array
            for name, array in self.arrays.items()
        }
        return dataclasses.replace(self, arrays=arrays)

    def start(self) -> bool:
        run = self._send()
        if run.jobs:
            cells = counted(sum(len(job.cells) for job in run.jobs), "cell")
            ids = ", ".join(dict.fromkeys(job.slurm_id.partition("_")[0] for job in run.jobs))
            say(f"queued {cells} in {self.cost()} (Slurm id {ids})")
            for notice in self.time_notices():
                say(notice)
            states = SlurmScheduler().states([run], with_history=False).values()
            for reason in {state.reason for state in states if state.phase == "stuck"}:
                say(f"a job waits for {reason}")
        return bool(run.jobs)

    def _send(self) -> Run:
        from envscale.launcher.dispatch import store  # these load HDF5, which a plan does not
        from envscale.slurm.job import work

        study = read_study_to_run(self.study.folder)  # with the secrets found as it was written
        jobs = [
            Job(tuple(cell.id for cell in cells), name, index)
            for name, array in self.arrays.items()
            for index, cells in enumerate(array.jobs)
        ]
        usual = next((array.request for array in self.arrays.values()), SlurmConfig())
        own = {name: vars(a.request) for name, a in self.arrays.items() if a.request != usual}
        homes = (a.target.cluster for a in self.arrays.values() if not a.request.cluster)
        sender, home = Launcher.this_process(), next(homes, "")
        run = Run(self.folder.number, sender, tuple(jobs), vars(usual), own, user_name(), home)
        claim = self.folder.dispatching(run, study.secrets)
        with claim, _clean_process_environment(), writing(study.folder):
            store.settle_unavailable(study, self.unavailable)
            for cell in self._moved():
                store.set_aside_repeats(study, cell)
            for name, array in self.arrays.items():
                if self.folder.stop_reason():
                    break
                self.folder.beat()
                store.set_aside(study, array.cells, self.folder.path)
                numbers = [n for n, job in enumerate(jobs) if job.array == name]
                task = functools.partial(work, str(study.folder), run.number)
                with self._refusal_explained(name):
                    ids = self._executor(name).send([functools.partial(task, n) for n in numbers])
                for n, slurm_id in zip(numbers, ids, strict=True):
                    jobs[n] = dataclasses.replace(jobs[n], slurm_id=slurm_id)
                run = dataclasses.replace(run, jobs=tuple(jobs))
                self.folder.save(run, study.secrets)
        return run

    def _moved(self) -> Iterator[CellSpec]:
        """The cells that go to another partition, where their earlier repeats do not count."""
        last: dict[str, SlurmConfig] = {}
        for run in self.earlier:
            for job in run.jobs:
                last |= dict.fromkeys(job.cells, request_of(run, job))
        for array in self.arrays.values():
            for cell in array.cells:
                old, new = last.get(cell.id, array.request), array.request
                if (old.cluster, old.partition) != (new.cluster, new.partition):
                    yield cell

    def _executor(self, name: str) -> Executor:
        return executor_for(self.arrays[name], name, self.folder.logs)

    @contextlib.contextmanager
    def _refusal_explained(self, name: str) -> Iterator[None]:
        try:
            with contextlib.redirect_stderr(io.StringIO()) as remarks:  # submitit echoes sbatch
                yield
            sys.stderr.write(remarks.getvalue())
        except FailedJobError as error:
            raise SlurmError(
                f"Slurm refused {self.arrays[name]}: {one_line(str(error))}. Jobs already queued "
                f"go on; `envscale resume {self.study.folder}` sends the rest"
            ) from None


def _check_grace(study: Study, arrays: Sequence[Array]) -> None:
    grace = study.origin.config.get("grace") or 0
    for array in arrays:
        leaves_time = grace + SPARE_SECONDS < 60 * (array.minutes or math.inf)
        if not leaves_time and continues(array.jobs[0][0]):
            raise UsageError(
                f"grace={grace:g} s leaves a run no time within the limit of {array.minutes:g} "
                "min; raise slurm.time or lower grace"
            )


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
