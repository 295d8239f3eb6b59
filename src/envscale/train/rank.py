"""A rank's process: what it is told, and how it says that it has ended."""

import faulthandler
import json
import mmap
import os
import re
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envscale.errors import UsageError
from envscale.train.world import MpiWorld, World

WHERE_SIGNAL = signal.SIGURG  # makes it write its stack into its report
_LIBRARIES = ("at <", "-packages/", f"{Path(os.__file__).parent}/", f"{Path(__file__).parents[1]}/")


class Run(NamedTuple):
    env: str
    overrides: Sequence[str]
    workers: int  # on each node
    nodes: int
    cpus: Sequence[int]  # the command's own
    timeout: float
    terminal: str  # the command's, for the progress bar

    @property
    def size(self) -> int:
        return self.workers * self.nodes

    def to_json(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_json(cls, text: str) -> "Run":
        return cls(*json.loads(text))


class Ending(NamedTuple):
    status: int  # 1: it failed, 2: bad input, 128 + N: stopped by a signal
    cause: str = ""

    def line(self) -> bytes:
        cause = self.cause.replace("\n", "\x1f")
        return f"\x1eended {self.status} {cause}\n".encode(errors="replace")

    @classmethod
    def found_in(cls, output: str) -> "Ending | None":
        found = re.search(r"\x1eended (\d+) (.*)", output)
        return cls(int(found[1]), found[2].replace("\x1f", "\n")) if found else None


def main(run: Run, counters: int, report: int) -> None:
    faulthandler.enable(report, all_threads=False)
    faulthandler.register(WHERE_SIGNAL, report, all_threads=False)
    sys.path.append(str(Path.cwd()))  # for a module:Name; last, so that it hides nothing
    pulse = memoryview(mmap.mmap(counters, 0)).cast("q")
    try:
        from envscale.train.config import compose
        from envscale.train.loop import train

        world = MpiWorld(pulse) if run.size > 1 else World(pulse)
        if world.size != run.size:
            raise UsageError(
                f"{run.size} ranks were started, and MPI joined {world.size}; put the mpiexec of "
                "mpi4py's own MPI first on the PATH, or name srun's plug-in in SLURM_MPI_TYPE"
            )
        warnings.formatwarning = lambda message, *_, **__: f"envscale: {message}\n"
        if world.rank > 0:
            warnings.simplefilter("ignore", UserWarning)  # every rank would repeat it
        status = train(compose(run.env, run.overrides), world)
        os.write(report, Ending(world.broadcast(status)).line())  # all wait for the checkpoint
    except BaseException as error:
        if type(error).__module__ == "mpi4py.MPI":
            time.sleep(2)  # another rank has probably died, and that is the better cause
        os.write(report, _ending_of(error).line())
        os._exit(1)  # MPI would wait for the other ranks at exit


def _ending_of(error: BaseException) -> Ending:
    if isinstance(error, UsageError):  # the user's env may have raised it while it was built
        return Ending(2, f"{error}{_users(_places_of(error.__cause__ or error))}")
    summary = f"{type(error).__name__}: {error}".partition("\n")[0]
    return Ending(1, summary + where(_places_of(error)))


def _places_of(error: BaseException) -> list[str]:
    """Innermost first. The stack of an env's worker is written last."""
    return places_in("".join(traceback.format_exception(error)))[::-1]


def places_in(stack: str) -> list[str]:
    """A line of a cause for each frame of a traceback, or of what faulthandler wrote."""
    frames = re.findall(r'File "(.*)", line (\d+),? in (.*)', stack)
    return [f"\n  at {file}:{line} in {function}" for file, line, function in frames]


def where(places: list[str]) -> str:
    """The first place, and the user's own line if that is another."""
    return "".join(dict.fromkeys([*places[:1], _users(places)]))


def _users(places: list[str]) -> str:
    return next((place for place in places if not any(each in place for each in _LIBRARIES)), "")


if __name__ == "__main__":
    main(Run.from_json(sys.argv[1]), *map(int, sys.argv[2:]))
