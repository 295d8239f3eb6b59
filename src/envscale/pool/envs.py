"""The envs inside a C pool, as its task and its Python methods reach them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.pool.arguments import EnvIds
from envscale.pool.status import check

SIGNAL_CHECK_NS = 50_000_000  # a wait comes back to Python this often, so that Ctrl-C ends it
ArrayPairs = Sequence[tuple[NDArray[Any], NDArray[Any]]]


class Copies(NamedTuple):
    """An `es_saved`. Each array is contiguous, with a row per env."""

    envs: NDArray[np.uint8]
    elapsed_steps: NDArray[np.uint32]
    ended: NDArray[np.bool_]

    def members(self) -> dict[str, Any]:
        return {
            "count": len(self.envs),
            "envs": ffi.from_buffer(self.envs),
            "elapsed_steps": ffi.from_buffer("uint32_t[]", self.elapsed_steps),
            "ended": ffi.from_buffer("uint8_t[]", self.ended),
        }


class Envs:
    """It does not keep the pool open: after `close`, each call raises."""

    def __init__(self, handle: int) -> None:
        self.handle = handle  # an es_handle
        self.layout = ffi.new("es_layout *")
        check(lib.es_pool_layout(handle, self.layout))
        self.count: int = self.layout.num_envs

    def wait(self) -> None:
        """Until no thread steps an env. Results that are pending stay so."""
        while (status := lib.es_pool_wait(self.handle, SIGNAL_CHECK_NS)) == lib.ES_TIMED_OUT:
            pass
        check(status)

    def copy_out(self, call: str, ids: EnvIds) -> Copies:
        """`call` is the name that an error gives."""
        envs = np.empty((len(ids), self.layout.env_size), np.uint8)
        copies = Copies(envs, np.empty(len(ids), np.uint32), np.empty(len(ids), np.bool_))
        saved = ffi.new("es_saved *", copies.members())
        c_ids = ffi.from_buffer("int32_t[]", ids)
        check(lib.es_pool_save(self.handle, call.encode(), c_ids, saved))
        return copies

    def copy_in(
        self, ids: EnvIds, copies: Copies, extras: ArrayPairs = (), *, keeps_seeds: bool = False
    ) -> None:
        """Undo `copy_out`, or copy one env into all of `ids`. `extras` are `Task.load_extras`'."""
        table = []
        for rows, saved_rows in extras:
            row_size = rows[:1].nbytes
            assert len(rows) == self.count and saved_rows.nbytes == len(copies.envs) * row_size
            table.append((ffi.from_buffer(rows), ffi.from_buffer(saved_rows), row_size))
        members = copies.members() | {"keeps_seeds": keeps_seeds}
        members |= {"extras": ffi.new("es_extra[]", table), "extra_count": len(table)}
        c_ids = ffi.from_buffer("int32_t[]", ids)
        check(lib.es_pool_restore(self.handle, c_ids, len(ids), ffi.new("es_saved *", members)))

    def threads(self) -> list[Any]:
        """An `es_thread_report` for each."""
        reports = [ffi.new("es_thread_report *") for _ in range(self.layout.num_threads)]
        for index, report in enumerate(reports):
            check(lib.es_pool_thread(self.handle, index, report))
        return reports

    def addresses(self) -> NDArray[np.uintp]:
        """Of each env's bytes, until `close`."""
        addresses = np.empty(self.count, np.uintp)
        for thread in self.threads():
            rows = np.arange(thread.env_count)
            addresses[thread.first_env + rows] = thread.memory + self.layout.env_stride * rows
        return addresses
