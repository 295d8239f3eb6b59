"""One job's work: its cells, a comparison at a time."""

import collections
import contextlib
import dataclasses
import socket
import statistics
import time
from collections.abc import Sequence

from envscale.errors import UsageError
from envscale.jobs.program.command import continues
from envscale.launcher.dispatch import store
from envscale.launcher.dispatch.comparison import Comparison, OpenCell
from envscale.launcher.dispatch.nodes import JobNodes, enter_working_folder
from envscale.launcher.dispatch.progress import Progress
from envscale.launcher.dispatch.runs import Event, RunFolder, run_folders, stored_profile
from envscale.launcher.dispatch.scheduler import Allocation
from envscale.launcher.grouping import comparisons_of, repeat_seconds
from envscale.launcher.hardware import check_fit
from envscale.launcher.provenance.software import Stamp
from envscale.launcher.run.barrier import Barrier
from envscale.launcher.run.processes import Interrupted, OutOfTimeError
from envscale.launcher.run.programs import Programs
from envscale.launcher.run.rank import RankError
from envscale.launcher.run.repeat import Node
from envscale.launcher.run.sets import CrowdedError
from envscale.launcher.topology import detect, to_xml
from envscale.launcher.wording import describe
from envscale.study import notation
from envscale.study.attempts import Attempt, Attempts
from envscale.study.folder import Study, known_secrets
from envscale.study.masking import Secrets
from envscale.study.result import CellResult, Provenance
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec

STOPS = (Interrupted, UsageError, OSError)  # what ends a job early


class Worker:
    """The process that runs a job on one of its nodes. The first node's keeps the results."""

    def __init__(self, study: Study, folder: RunFolder, job: int, allocation: Allocation) -> None:
        self._study, self._folder, self._job, self._allocation = study, folder, job, allocation
        self._tries: collections.Counter[str] = collections.Counter()  # by earlier runs
        self._cells = self._own_cells()
        self._progress = Progress(sum(cell.repeats for cell in self._cells), "repeats")
        self._finished = self._finished_repeats = 0
        self._machine = detect()
        self._stamps: dict[str, Stamp] = {}  # of each open cell's latest repeat, on the first node
        meeting_place = folder.path / f"job-{job}-nodes" / str(allocation.restarts)
        barrier = Barrier(meeting_place, allocation.node, allocation.nodes)
        timeout = study.origin.config.get("timeout")
        self._node = Node(
            self._machine,
            study.repeat_folder,
            timeout,
            self._notify,
            barrier,
            grace=allocation.grace_for(study),
            check_time_to_save=allocation.check_time_to_save,
            requeues=allocation.restarts,
            sources_of=lambda cell: self._stamps[cell.id].sources if allocation.node == 0 else "",
        )
        self._nodes = JobNodes(study, self._node)

    def _own_cells(self) -> list[CellSpec]:
        """A job that is requeued leaves alone what is done, and what `resume` has since sent."""
        ids = dict.fromkeys(self._folder.load().jobs[self._job].cells)
        for folder in run_folders(self._study):
            sent = {cell for job in folder.load().jobs for cell in job.cells}
            if folder.number < self._folder.number:
                self._tries.update(sent)
            elif folder.number > self._folder.number:
                ids = {each: None for each in ids if each not in sent}
        done = set(self._study.results_folder.iterdir())  # a listing refreshes NFS's cache
        planned = {cell.id: cell for cell in self._study.cells}
        return [planned[each] for each in ids if self._study.result_path(each) not in done]

    def work(self) -> None:
        """Raises one of STOPS, once nothing is left running and the journal says why."""
        try:
            check_fit(stored_profile(self._study), self._machine)
            enter_working_folder(self._study)
            if self._allocation.node > 0:
                self._nodes.follow()
                return
            with self._progress:
                self._lead()
        except STOPS as stop:
            with contextlib.suppress(OSError):  # the disk may be the trouble
                self._folder.note(self._job, Event("stop", text=self._masked(str(stop))))
            raise

    def _lead(self) -> None:
        self._folder.note(self._job, Event("begin"))
        self._progress.say(f"{self._machine.summary()} (read from {self._machine.source})")
        self._cells = store.settle_unavailable(self._study, self._cells)
        spare = 0.0  # of max_time: what a comparison leaves goes to the next
        for cells in comparisons_of(self._cells):
            comparison = Comparison(self._study, cells, spare + sum(c.allowance for c in cells))
            self._measure(comparison)
            if any(cell.max_time for cell in cells):
                spare = comparison.seconds_left()
        self._nodes.finish()

    def _measure(self, comparison: Comparison) -> None:
        """A repeat of every cell in each round, so that the machine's drift hits all alike."""
        while due := comparison.due():
            began = time.monotonic()
            while due:
                repeated = self._repeat(comparison, comparison.next_set(due))
                due = [each for each in due if each not in repeated]
            comparison.round_seconds.append(time.monotonic() - began)
        for each in list(comparison.open.values()):
            self._finish(comparison, each, CellResult(each.cell, "ok"))

    def _repeat(self, comparison: Comparison, chosen: Sequence[OpenCell]) -> list[OpenCell]:
        """One set. Returns those that have had their repeat; the others need a smaller set."""
        if chosen[0].cell.concurrent:
            self._fill(comparison, chosen)
            return list(chosen)
        self._check_time_for([each.cell for each in chosen])
        self._begin(comparison, [each.cell for each in chosen])
        untried = [each.cell.id for each in chosen if each.may_gain_from_stops]
        try:
            results = self._nodes.lead([(e.cell, e.next_repeats[0]) for e in chosen], untried)
        except CrowdedError:
            self._progress.say("the compared cells do not fit in memory together; fewer take turns")
            comparison.halve(chosen, "it does not fit in memory beside the others")
            return []
        repeated = []
        for each, result in zip(chosen, results, strict=True):
            if result.whole_windows:
                each.alone = result.whole_windows
            else:
                self._end(comparison, result)
                repeated.append(each)
        return repeated

    def _fill(self, comparison: Comparison, chosen: Sequence[OpenCell]) -> None:
        """All their repeats, side by side. Near the time limit, those that have begun go on."""
        running: set[str] = set()
        is_first_turn, is_late = True, False

        def may_begin(cell: CellSpec) -> bool:
            nonlocal is_late
            if problem := enter_working_folder(self._study):
                raise RankError(problem)
            try:
                if not (is_first_turn and running):  # those begin together, or not at all
                    self._check_time_for([cell])
            except OutOfTimeError:
                is_late = True
            if not is_late:
                self._begin(comparison, [cell], sorted(running))
                running.add(cell.id)
            return not is_late

        def end(result: CellResult) -> None:
            nonlocal is_first_turn
            is_first_turn = False
            running.discard(result.spec.id)
            self._end(comparison, result)

        repeats = [(each.cell, number) for each in chosen for number in each.next_repeats]
        Programs(repeats, self._node, end, may_begin).run()
        if is_late:
            raise OutOfTimeError

    def _check_time_for(self, cells: Sequence[CellSpec]) -> None:
        if not continues(cells[0]):  # which is stopped when the time comes
            self._allocation.check_time_for(sum(repeat_seconds(c) for c in cells if c.duration))

    def _begin(
        self, comparison: Comparison, cells: Sequence[CellSpec], running: Sequence[str] = ()
    ) -> None:
        """Just before a repeat of these cells, beside those with the ids in `running`."""
        first, *others = cells
        settled, beside = self._settled_repeats(comparison), (*(c.id for c in others), *running)
        self._folder.note(self._job, Event("repeat", first.id, "", settled, beside, time.time()))
        more = f" and {len(beside)} more" if beside else ""
        self._progress.show(settled, self._masked(describe(first), first) + more)
        enter_working_folder(self._study)  # it may have been removed or replaced meanwhile
        self._stamps |= {cell.id: Stamp(cell, self._machine.cpus) for cell in cells}

    def _end(self, comparison: Comparison, result: CellResult) -> None:
        """Just after a repeat."""
        each = comparison.open[result.spec.id]
        if result.status == "ok":
            sources = [attempt.sources for attempt in self._attempts(each.cell, result.samples)]
            self._keep(each, self._stamps[each.cell.id].on(result.samples, sources))
        has_enough = len(each.repeats) >= each.cell.repeats and not each.cell.max_time
        if result.status != "ok" or has_enough:
            self._finish(comparison, each, result)

    def _attempts(self, cell: CellSpec, samples: Sequence[RankSample]) -> list[Attempt]:
        """Those that a program's samples are made of."""
        repeats = {sample.repeat for sample in samples if cell.command}
        folders = (self._study.repeat_folder(cell, repeat) for repeat in repeats)
        return [attempt for folder in folders for attempt in Attempts(folder).records()]

    def _keep(self, each: OpenCell, samples: tuple[RankSample, ...]) -> None:
        """An earlier attempt's repeats count only if they ran on the same kind of set-up.

        Runs that continue each have attempts of their own, on any node, and might never agree.
        Their result names all their CPUs, and a report tells their codes apart.
        """

        def set_up(samples: Sequence[RankSample]) -> object:
            if continues(each.cell):
                return [(s.versions, s.planned.workers) for s in samples]
            return [(s.cpu_model, s.versions, s.code, s.planned.workers) for s in samples]

        number = samples[0].repeat
        store.save_repeat(self._study, each.cell, number, samples)
        for earlier in list(each.repeats):
            if each.is_new and set_up(each.repeats[earlier]) != set_up(samples):
                del each.repeats[earlier]
                store.set_aside_repeat(self._study, each.cell, earlier)
                self._progress.say(
                    "earlier repeats ran on another CPU, other code or versions, and run again; "
                    f"they are kept in {self._study.folder / store.SET_ASIDE_REPEATS}"
                )
        each.repeats[number], each.is_new = samples, False

    def _finish(self, comparison: Comparison, each: OpenCell, last: CellResult) -> None:
        """Store the cell's result: all its repeats, and how the `last` one ended."""
        cell = each.cell
        stamp = self._stamps.pop(cell.id, None) or Stamp(cell, self._machine.cpus)
        samples = each.samples
        if len(models := {a.cpu_model for a in self._attempts(cell, samples)} - {""}) > 1:
            mixed = " and ".join(sorted(models))
            samples = tuple(dataclasses.replace(sample, cpu_model=mixed) for sample in samples)
        provenance = Provenance(
            study=self._study.folder.name,
            host=socket.gethostname(),
            finished_at=time.time(),
            machine=self._machine.summary(),
            topology_source=self._machine.source,
            attempt=self._tries[cell.id] + self._allocation.restarts,
            slurm=self._allocation.provenance,
            node_cores=self._machine.shape.cores,
            granted_cores=len(self._machine.cores),
            software=stamp.software,
            failed_code=stamp.code_after_run() if last.status == "failed" else "",
        )
        result = dataclasses.replace(
            last,
            spec=cell,
            samples=samples,
            topology_xml=to_xml(self._machine),
            provenance=provenance,
            whole_windows=each.alone,
            exit_status=0 if cell.command and last.status == "ok" else last.exit_status,
        )
        store.commit(self._study, result, self._allocation.request)
        del comparison.open[cell.id]
        self._finished += 1
        self._finished_repeats += cell.repeats
        text = self._masked(_in_a_few_words(result), cell)
        settled = self._settled_repeats(comparison)
        self._folder.note(self._job, Event("cell", cell.id, text, settled, at=time.time()))
        name = self._masked(describe(cell), cell)
        self._progress.say(f"[{self._finished}/{len(self._cells)}] {name}: {text}")

    def _settled_repeats(self, comparison: Comparison) -> int:
        """Of those planned for the job: the ones that are done, or no longer needed."""
        done = (min(len(each.repeats), each.cell.repeats) for each in comparison.open.values())
        return self._finished_repeats + sum(done)

    def _notify(self, text: str) -> None:
        self._progress.say(self._masked(text))

    def _masked(self, text: str, cell: CellSpec | None = None) -> str:
        """The settings are searched too, since a study of 0.1.0 has no list of its secrets."""
        study = self._study
        return Secrets(study.origin, cell, known=known_secrets(study)).masked_output(text)


def _in_a_few_words(result: CellResult) -> str:
    if result.status != "ok":
        return f"{result.status}: {result.reason}"
    rate = statistics.median(result.summary().frames_per_second)
    if result.spec.command:
        return f"{notation.plain(1 / rate)} s"
    return f"{notation.number(rate)} frames/s"
