"""One job's cells, a comparison at a time."""

import collections
import dataclasses
import socket
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

from envscale.launcher.dispatch import outcomes
from envscale.launcher.dispatch.comparison import Comparison, Member, joined_where_short
from envscale.launcher.dispatch.job_nodes import JobNodes
from envscale.launcher.dispatch.runs import Event, RunFolder, run_folders, stored_profile
from envscale.launcher.dispatch.scheduler import Allocation
from envscale.launcher.dispatch.working_folder import enter_working_folder
from envscale.launcher.grouping import comparisons, repeat_seconds
from envscale.launcher.hardware import check_fit
from envscale.launcher.provenance.software import Stamp
from envscale.launcher.run.repeat import RepeatOutcome
from envscale.launcher.run.turns import CrowdedError, run_set
from envscale.launcher.topology import detect, to_xml
from envscale.study import notation
from envscale.study.folder import Study, known_secrets
from envscale.study.masking import Secrets
from envscale.study.result import CellResult, Provenance
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec

# No result of a comparison is final before its last round, so keep that from being far off.
_LONGEST_COMPARISON_SECONDS = 1800


class Worker:
    def __init__(
        self, study: Study, run_folder: RunFolder, job: int, allocation: Allocation
    ) -> None:
        self._study = study
        self._run_folder = run_folder
        self._job = job
        self._allocation = allocation
        self._run = run_folder.load()
        self._machine = detect()
        self._settled = 0
        self._stamps: dict[str, Stamp] = {}  # of each cell's latest repeat
        self._notices: set[str] = set()
        runs = [each.load() for each in run_folders(study)]
        sent = [(run.number, cell) for run in runs for each in run.jobs for cell in each.cells]
        self._tries = collections.Counter(c for number, c in sent if number < self._run.number)
        # A job that is requeued must leave alone what `resume` has since sent in another.
        self._taken = {cell for number, cell in sent if number > self._run.number}
        node, nodes, restarts = allocation.node, allocation.nodes, allocation.restarts
        meeting_place = run_folder.path / f"job-{job}-nodes" / str(restarts)
        self._timeout = study.origin.config.get("timeout")
        self._job_nodes = JobNodes(study, meeting_place, node, nodes, self._machine)

    def work(self) -> None:
        planned = {cell.id: cell for cell in self._study.cells}
        check_fit(stored_profile(self._study), self._machine)
        enter_working_folder(self._study)
        if self._allocation.node > 0:
            self._job_nodes.follow(planned)
            return
        self._note("begin")
        self._notice(f"{self._machine.summary()} (read from {self._machine.source})")
        ids = [each for each in self._run.jobs[self._job].cells if each not in self._taken]
        done = set(self._study.results_folder.iterdir())  # a listing refreshes NFS's cache
        cells = [planned[each] for each in ids if self._study.result_path(each) not in done]
        cells = outcomes.settle_unavailable(self._study, cells)
        spare = 0.0  # of max_time: what a comparison leaves goes to the next
        groups = comparisons(cells, _LONGEST_COMPARISON_SECONDS, whole_curves=True)
        for group in joined_where_short(groups):
            comparison = Comparison(self._study, group, spare + sum(c.allowance for c in group))
            self._measure(comparison)
            spare = comparison.seconds_left() if any(c.max_time for c in group) else spare
        self._job_nodes.dismiss()

    def _measure(self, comparison: Comparison) -> None:
        """A repeat of every cell in each round, so that the machine's drift hits all alike."""
        self._settled += sum(min(len(e.repeats), e.cell.repeats) for e in comparison.members)
        while due := comparison.due():
            began = time.monotonic()
            while due:
                self._repeat(comparison, next(comparison.sets(due)), due)
            comparison.round_took(time.monotonic() - began)
        for member in list(comparison.members):
            self._finish(comparison, member, RepeatOutcome("ok"))

    def _repeat(self, comparison: Comparison, members: list[Member], due: list[Member]) -> None:
        """One repeat of each. Those that have had theirs leave `due`."""
        first, cells = members[0], [each.cell for each in members]
        self._allocation.check_time_for(sum(repeat_seconds(c) for c in cells if c.duration))
        beside = tuple(cell.id for cell in cells[1:])
        self._note("repeat", first.cell.id, str(first.next_repeat), beside)
        enter_working_folder(self._study)  # it may have been removed or replaced meanwhile
        self._stamps |= {cell.id: Stamp(cell, self._machine.cpus) for cell in cells}
        results: Mapping[str, RepeatOutcome | str]
        if len(members) == 1:
            results = {first.cell.id: self._job_nodes.lead(first.cell, first.next_repeat)}
        else:
            numbers = {each.cell.id: each.next_repeat for each in members}
            untried = [each.cell.id for each in members if each.may_gain_from_stops]
            try:
                results = run_set(
                    cells, numbers, self._machine, self._timeout, self._study.repeat_folder, untried
                )
            except CrowdedError:
                self._notice("the compared cells do not fit in memory together; fewer take turns")
                comparison.part(first, "it does not fit in memory beside the others")
                return
        for member in members:
            outcome = results[member.cell.id]
            if isinstance(outcome, str):
                member.alone = outcome
            else:
                due.remove(member)
                self._keep(comparison, member, outcome)

    def _keep(self, comparison: Comparison, member: Member, outcome: RepeatOutcome) -> None:
        cell, repeats, number = member.cell, member.repeats, member.next_repeat
        for notice in outcome.notices:
            self._notice(notice)
        if outcome.status == "ok":
            outcome = dataclasses.replace(
                outcome, samples=self._stamps[cell.id].on(outcome.samples)
            )
            outcomes.save_repeat(self._study, cell, number, outcome.samples)
            if member.inherited:
                member.inherited = False
                self._set_aside_unlike(cell, repeats, outcome.samples)
            repeats[number] = outcome.samples
            self._settled += len(repeats) <= cell.repeats
        if outcome.status != "ok" or (len(repeats) >= cell.repeats and not cell.max_time):
            self._finish(comparison, member, outcome)

    def _set_aside_unlike(
        self, cell: CellSpec, repeats: outcomes.Repeats, fresh: Sequence[RankSample]
    ) -> None:
        """An earlier attempt's repeats count only if they ran on the same kind of set-up."""

        def set_up(samples: Sequence[RankSample]) -> list[Any]:
            return [(s.cpu_model, s.versions, s.code, s.planned.workers) for s in samples]

        for repeat in [n for n, samples in repeats.items() if set_up(samples) != set_up(fresh)]:
            self._settled -= len(repeats) <= cell.repeats
            del repeats[repeat]
            outcomes.set_aside_repeat(self._study, cell, repeat)
            self._notice(
                "earlier repeats ran on another CPU, other code or versions, and run again; "
                f"they are kept in {self._study.folder / outcomes.SET_ASIDE_REPEATS}"
            )

    def _finish(self, comparison: Comparison, member: Member, last: RepeatOutcome) -> None:
        comparison.members.remove(member)
        cell, repeats = member.cell, member.repeats
        stamp = self._stamps.pop(cell.id, None) or Stamp(cell, self._machine.cpus)
        provenance = Provenance(
            study=self._study.folder.name,
            host=socket.gethostname(),
            finished_at=time.time(),
            machine=self._machine.summary(),
            topology_source=self._machine.source,
            attempt=self._tries[cell.id] + self._allocation.restarts,
            slurm=self._allocation.provenance(),
            node_cores=self._machine.shape.cores,
            granted_cores=len(self._machine.cores),
            software=stamp.software,
            failed_code=stamp.code_after_run() if last.status == "failed" else "",
        )
        samples = tuple(sample for _, ranks in sorted(repeats.items()) for sample in ranks)
        config = outcomes.resolved_config(self._study, cell, self._allocation.request)
        topology = to_xml(self._machine)
        result = CellResult(
            cell, last.status, last.reason, samples, config, topology, last.log, provenance
        )
        if cell.command:
            exit_status = 0 if last.status == "ok" else last.exit_status
            result = dataclasses.replace(result, exit_status=exit_status)
        outcomes.commit(self._study, dataclasses.replace(result, whole_windows=member.alone))
        self._settled += max(0, cell.repeats - len(repeats))
        if last.status == "ok":
            rate = statistics.median(result.summary().frames_per_second)
            text = (
                f"{notation.plain(1 / rate)} s"
                if cell.command
                else f"{notation.number(rate)} frames/s"
            )
            self._note("cell", cell.id, text)
        else:
            self._note("cell", cell.id, f"{last.status}: {last.reason}")

    def _notice(self, text: str) -> None:
        if text not in self._notices:
            self._notices.add(text)
            self._note("notice", text=text)

    def _note(
        self, kind: Any, cell: str = "", text: str = "", beside: tuple[str, ...] = ()
    ) -> None:
        text = Secrets(known=known_secrets(self._study)).masked_output(text)
        self._run_folder.note(
            self._job, Event(kind, cell, text, self._settled, beside, time.time())
        )
