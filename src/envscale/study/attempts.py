"""The attempts at one run of a program, and the checkpoints that last through them.

cells/CELL/REPEAT              the latest attempt: each rank's log, metrics and record
cells/CELL/REPEAT.tryN         the earlier ones
cells/CELL/REPEAT.checkpoints
"""

import contextlib
import hashlib
import itertools
import os
from dataclasses import dataclass, field
from pathlib import Path

from envscale.errors import UsageError
from envscale.study.folder import read_versioned
from envscale.study.records import from_data, to_json
from envscale.system.files import write_whole, writing

_FORMAT = "envscale-attempt"
_FORMAT_VERSION = 1
_STORED = "attempt.stored"  # a file that marks the attempt whose figures became the repeat's
_MOST_BYTES_READ = 256 << 20  # of a run's checkpoints, as an attempt begins


@dataclass(frozen=True)
class Attempt:
    """One rank's record. It is rewritten as the rank runs, since a node may fail unannounced."""

    continues: bool = False  # it goes on from the attempts before it
    start_point: str = ""  # how far the checkpoints and the metrics were when it began
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_memory_bytes: int = 0
    split: dict[str, float] = field(default_factory=dict)
    ending: str = ""  # empty while it runs, and for ever if it was killed with its launcher
    host: str = ""
    cpu_model: str = ""
    sources: str = ""  # a digest of the user's source files, on the first node

    @classmethod
    def read(cls, folder: Path, rank: int = 0) -> "Attempt":
        """An empty one if the rank never started. `Attempts.check_records` names a bad file."""
        try:
            return _read_record(_record_path(folder, rank))
        except UsageError:
            return cls(ending="its record cannot be read")

    def write(self, folder: Path, rank: int) -> None:
        header = {"format": _FORMAT, "format_version": _FORMAT_VERSION}
        text = to_json(header | vars(self))
        write_whole(_record_path(folder, rank), text, durable=self.continues)


def _record_path(folder: Path, rank: int) -> Path:
    return folder / f"rank-{rank}.attempt.json"


def _read_record(path: Path) -> Attempt:
    try:
        # A crash of the machine leaves nothing, or zeros, of a record that was not durable.
        if not path.read_bytes().strip(b"\0"):
            return Attempt()
        return from_data(Attempt, read_versioned(path, _FORMAT, _FORMAT_VERSION))
    except (FileNotFoundError, NotADirectoryError):
        return Attempt()
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read ({error})") from None


@dataclass(frozen=True)
class Attempts:
    folder: Path  # the latest attempt's

    @property
    def checkpoints(self) -> Path:
        return self.folder.with_suffix(".checkpoints")

    def earlier(self) -> list[Path]:
        """Their folders, oldest first."""
        names = (self.folder.with_suffix(f".try{number}") for number in itertools.count(1))
        return list(itertools.takewhile(Path.exists, names))

    def unstored(self) -> list[Path]:
        """The earlier ones that followed the last one to be stored as the repeat."""
        latest_first = reversed(self.earlier())
        return [*itertools.takewhile(lambda f: not (f / _STORED).exists(), latest_first)][::-1]

    def counted(self) -> list[Path]:
        """Those whose times and metrics make up the run, oldest first."""
        folders = [*self.unstored(), self.folder]
        return folders if any(Attempt.read(each).continues for each in folders) else folders[-1:]

    def records(self) -> list[Attempt]:
        """The first rank's, of those that count."""
        return [Attempt.read(folder) for folder in self.counted()]

    def check_records(self) -> None:
        """Raises UsageError for one that cannot be read, since the run's time would lack it."""
        for folder in (*self.unstored(), self.folder):
            for path in folder.glob("rank-*.attempt.json"):
                _read_record(path)

    def metrics_files(self, rank: int) -> list[Path]:
        """Some may not exist, and all but the last may end in half a line."""
        return [metrics_path(folder, rank) for folder in self.counted()]

    def begin(self) -> None:
        """Set the latest one aside. A run that was stored, and now runs again, starts afresh."""
        with writing(self.folder):
            if (self.folder / _STORED).exists() and self.checkpoints.exists():
                self.checkpoints.rename(self.folder / self.checkpoints.name)
            if self.folder.exists():
                self.folder.rename(self.folder.with_suffix(f".try{len(self.earlier()) + 1}"))
            self.folder.mkdir(parents=True)
            self.checkpoints.mkdir(exist_ok=True)

    def mark_stored(self) -> None:
        with contextlib.suppress(OSError):  # the program may have removed its folder
            (self.folder / _STORED).touch()
            self.checkpoints.rmdir()  # only if it is empty

    def checkpoints_digest(self) -> str:
        """Of their names and contents. Those that would take long to read count by their times."""
        digest, bytes_left = hashlib.sha256(), _MOST_BYTES_READ
        for path in sorted(filter(os.path.isfile, self.checkpoints.rglob("*"))):
            with contextlib.suppress(OSError):
                found = path.stat()
                bytes_left -= found.st_size
                digest.update(os.fsencode(path.relative_to(self.checkpoints)))
                digest.update(path.read_bytes() if bytes_left >= 0 else b"%d" % found.st_mtime_ns)
        return digest.hexdigest()[:16]


def metrics_path(folder: Path, rank: int) -> Path:
    return folder / f"rank-{rank}.metrics.jsonl"
