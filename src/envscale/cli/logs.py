"""`envscale logs`: what a study's cells printed, and the tracebacks of those that failed."""

import argparse
import codecs
import contextlib
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from envscale.cli.follow import add_folder_argument, command_for, status_of
from envscale.errors import UsageError
from envscale.launcher.dispatch.status import CellStatus, StudyStatus
from envscale.launcher.wording import describe, rough_time, say
from envscale.study.attempts import Attempt, Attempts
from envscale.study.folder import Study, log_tail, read_study
from envscale.study.resultfile import ResultError, read_result

_LINES_OF_SEVERAL = 20
_OPEN = ("running", "queued")
_POLL_SECONDS = 0.5
_SLOWEST_STATUS_SECONDS = 30


def configure_logs(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser)
    parser.add_argument(
        "cell",
        nargs="*",
        metavar="CELL",
        help="a cell's id or a part of it, or words of its name such as `ant workers=2` "
        "(default: the cells that run, failed or are missing; else all)",
    )
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the cells end")
    parser.add_argument(
        "-n",
        "--lines",
        type=int,
        metavar="N",
        help=f"each log's last N lines (default: all of one cell, {_LINES_OF_SEVERAL} of several)",
    )


def execute_logs(args: argparse.Namespace) -> int:
    if args.lines is not None and args.lines < 0:
        raise UsageError(f"--lines must be 0 or more, not {args.lines}")
    study = read_study(args.folder, with_secrets=False)
    status = status_of(study)
    words = [word for text in args.cell for word in text.split()]
    states = _OPEN if args.follow else ("running", "failed", "missing")
    chosen = [each for each in status.cells if _matches(each, words)]
    if not chosen:
        example = describe(study.cells[0])
        raise UsageError(f"no cell matches {' '.join(words)[:200]!r}; the first is {example!r}")
    if not words:
        chosen = [each for each in chosen if each.state in states] or chosen
    lines = _LINES_OF_SEVERAL if args.lines is None and len(chosen) > 1 else args.lines
    printer = _Printer(study, lines)
    for each in chosen:
        printer.show(each, status)
    if args.follow:
        _follow(study, printer, [each for each in chosen if each.state in _OPEN])
    if not printer.has_printed:
        say(f"nothing was printed; {command_for('status', study)} shows the cells' states")
    return 0


def _matches(status: CellStatus, words: Sequence[str]) -> bool:
    cell = status.cell
    named = {*describe(cell).split(), f"env={cell.env.label}", f"method={cell.method.name}"}
    named |= {f"seed={cell.seed}", status.state}
    return all(word in named or ("=" not in word and word in cell.id) for word in words)


def _follow(study: Study, printer: "_Printer", waiting: list[CellStatus]) -> None:
    """Logs are read often, and the scheduler is asked less and less often."""
    began = asked = time.monotonic()
    while waiting:
        time.sleep(_POLL_SECONDS)
        begun = set(study.folder.glob("cells/*"))
        for each in waiting:
            if study.cell_folder(each.cell.id) in begun:
                printer.show_output(each)
        if (now := time.monotonic()) - asked > min(_SLOWEST_STATUS_SECONDS, (now - began) / 10):
            asked, status = now, status_of(study)
            ids = {each.cell.id for each in waiting}
            waiting = [each for each in status.cells if each.cell.id in ids and each.state in _OPEN]
            for each in status.cells:
                if each.cell.id in ids and each.state not in _OPEN:
                    printer.show(each, status)


def _logs_of(study: Study, cell_id: str) -> Iterator[tuple[Path, Path, str]]:
    """By repeat, attempt and rank, each with its repeat's folder and a word on its attempt.

    Attempts that were run again from the start are left out.
    """
    for latest in study.repeat_folders(cell_id):
        folders = Attempts(latest).counted()
        for number, folder in enumerate(folders, start=1):
            about = f", attempt {number}" if len(folders) > 1 else ""
            if folder != latest:
                attempt = Attempt.read(folder)
                where = f" on {attempt.host}" if attempt.host else ""
                about += f" ({rough_time(attempt.seconds)}{where}; {attempt.ending or 'killed'})"
            logs = sorted(folder.glob("rank-*.log"), key=lambda log: (len(log.name), log.name))
            yield from ((log, latest, about) for log in logs)


class _Printer:
    """Prints what is new in each log, a piece at a time."""

    def __init__(self, study: Study, lines: int | None) -> None:
        self.has_printed = False
        self._study, self._lines = study, lines
        self._offsets: dict[tuple[Path, int], int] = {}
        self._title = ""

    def show(self, status: CellStatus, whole: StudyStatus) -> None:
        self.show_output(status)
        if status.state not in ("failed", "missing"):
            return
        logs, details = [log for log, *_ in _logs_of(self._study, status.cell.id)], ""
        with contextlib.suppress(ResultError):
            details = read_result(self._study.result_path(status.cell.id)).log
        for log in reversed(logs):  # a failure's record begins with the end of its output
            details = details.removeprefix(log_tail(log)).lstrip("\n")
        job = next((job for job in whole.jobs[::-1] if status.cell.id in job.job.cells), None)
        if status.state == "missing" and job:
            ending = log_tail(job.folder.log_of(job.job))
            details = "".join(ending.splitlines(True)[-_LINES_OF_SEVERAL:])
        self._print(f"{describe(status.cell)}: {status.state}", f"{details}\n".lstrip("\n"))
        self._print(self._title, f"{status.reason}\n")

    def show_output(self, status: CellStatus) -> None:
        for log, repeat, about in _logs_of(self._study, status.cell.id):
            title = f"{describe(status.cell)}{about} ({log})"
            with contextlib.suppress(FileNotFoundError, PermissionError), log.open("rb") as file:
                key = repeat / log.name, log.stat().st_ino  # an attempt keeps it when it is moved
                if key not in self._offsets and self._lines is not None:
                    self._offsets[key] = _start_of_last_lines(log, self._lines)
                file.seek(self._offsets.get(key, 0))
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                while piece := file.read(1 << 20):
                    self._print(title, decoder.decode(piece))
                self._offsets[key] = file.tell()

    def _print(self, title: str, text: str) -> None:
        if title != self._title:
            print("\n" * self.has_printed + f"==> {title} <==")
        sys.stdout.write(text)
        sys.stdout.flush()
        self._title, self.has_printed = title, True


def _start_of_last_lines(log: Path, lines: int) -> int:
    """A line counts as at most 4 kB, so that one without an end is not shown whole."""
    with log.open("rb") as file:
        end = file.seek(0, 2)
        file.seek(max(0, end - min(4096 * lines, 64 << 20)))
        return end - sum(map(len, file.read(end - file.tell()).splitlines(True)[-lines:]))
