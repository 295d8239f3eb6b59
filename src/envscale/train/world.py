"""The ranks of a run, as each of them sees the others."""

import contextlib
from collections.abc import Iterator, MutableSequence
from pathlib import Path
from typing import Any, TypeVar, cast

from numpy.typing import NDArray

_Value = TypeVar("_Value")

BEATS, WAITS = 0, 1  # the counters of a pulse; the second is odd during a wait


class World:
    """One rank, which needs no MPI. Every rank makes the same sums and broadcasts, in one order."""

    rank, size = 0, 1

    def __init__(self, pulse: MutableSequence[int] | memoryview | None = None) -> None:
        """`pulse` is shared with the process that watches this rank."""
        self._pulse = [0, 0] if pulse is None else pulse

    def beat(self) -> None:
        """Call it after each env step and minibatch: a rank that stops doing so has hung."""
        self._pulse[BEATS] += 1

    def sum(self, array: NDArray[Any]) -> None:
        """Replace a contiguous array with its sum over the ranks, the same bits on each."""

    def broadcast(self, value: _Value) -> _Value:
        """Rank 0's value."""
        return value


class MpiWorld(World):
    """The ranks that mpiexec or srun started."""

    def __init__(self, pulse: MutableSequence[int] | memoryview | None = None) -> None:
        super().__init__(pulse)
        with self._waiting():
            from mpi4py import MPI

            self._ranks, self._in_place = MPI.COMM_WORLD, MPI.IN_PLACE
            self._ranks.Barrier()
        self.rank, self.size = self._ranks.rank, self._ranks.size
        _unlink_shared_memory()

    def sum(self, array: NDArray[Any]) -> None:
        with self._waiting():
            self._ranks.Allreduce(self._in_place, array)

    def broadcast(self, value: _Value) -> _Value:
        with self._waiting():
            return cast(_Value, self._ranks.bcast(value))

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        self._pulse[WAITS] += 1
        yield
        self._pulse[WAITS] += 1


def _unlink_shared_memory() -> None:
    """MPICH removes its file only at a clean exit, and every rank has mapped it by now."""
    for word in set(Path("/proc/self/maps").read_text(errors="replace").split()):
        if word.startswith("/dev/shm/mpich_shm_"):
            Path(word).unlink(missing_ok=True)
