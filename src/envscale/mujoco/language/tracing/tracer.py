"""The `Backend` of an `Env` that records one program, where the NumPy backend would run it."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

import envscale.mujoco.language.tracing.functions  # noqa: F401 (it registers them)
from envscale.mujoco import places
from envscale.mujoco.language.compiler.graph import Graph, Op, TraceError, Value, tracing
from envscale.mujoco.language.env import Array, Part, RayFilter, Shape, read_only
from envscale.mujoco.language.layout import STATE_BITS, Layout, Place, Space
from envscale.mujoco.language.tracing.array import Traced, holds_traced, lift
from envscale.mujoco.queries import TOUCHING

FIRST_BLOCK = 0  # it is left empty, for what turns out to be needed before all else


class Tracer:
    """Each of the env's arrays begins as loads. What has changed is stored as a block ends."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.graph = layout, Graph()
        self.graph.block = FIRST_BLOCK + 1
        # Each array as the hooks see it, and as the env's bytes have it.
        self._arrays: dict[tuple[Space, str], tuple[NDArray[Any], NDArray[Any]]] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        token = tracing.set(self.graph)
        try:
            yield
            if self.graph.refusal:
                raise self.graph.refusal
            self._store_changes()
        except ValueError as error:
            if not isinstance(refusal := error.__cause__, TraceError):
                raise
            # NumPy has put "setting an array element with a sequence" in its place.
            raise refusal.with_traceback(error.__traceback__) from None
        finally:
            tracing.reset(token)

    # The Backend

    def field(self, name: str, *, writable: bool) -> Traced:
        shape = places.array(self.layout.model, self.layout.data, name).shape
        space = Space.OUTPUT if hasattr(mujoco.MjData, name) else Space.MODEL
        return self.array(Space.STATE if name in STATE_BITS else space, name, shape, writable)

    def memory(self, name: str, shape: Shape) -> Traced:
        self.layout.keep(Space.MEMORY, name, range(math.prod(shape)))
        return self.array(Space.MEMORY, name, shape, True)

    def parameter(self, name: str, default: NDArray[np.float64]) -> Traced:
        return self.array(Space.PARAMETER, name, default.shape, False)

    def random(self, shape: Shape) -> Traced:
        return self.draws(Op.RANDOM, shape)

    def standard_normal(self, shape: Shape) -> Traced:
        return self.draws(Op.NORMAL, shape)

    def touching(self, first: Part, second: Part | None) -> Array:
        pairs = self.layout.contacts
        if (first, second) not in pairs:
            pairs.append((first, second))
        place = Place(Space.OUTPUT, TOUCHING, pairs.index((first, second)))
        return Traced(self.graph.add(Op.LOAD, detail=place)) != 0

    def rays(self, pnt: Array, vec: Array, hits: RayFilter) -> Traced:
        if self._store_changes():
            self.graph.block += 1
        bits = [*hits.moving_groups, *(mujoco.mjNGROUP + group for group in hits.static_groups)]
        detail = sum(1 << bit for bit in bits), hits.bodyexclude
        rows = np.hstack([lift(pnt).values, lift(vec).values]).tolist()
        return Traced(np.array([self.graph.add(Op.CAST, *row, detail=detail) for row in rows]))

    def frozen(self, value: Any) -> Array:
        if not holds_traced(value):
            return read_only(np.array(value, np.float64))
        return Traced(read_only(lift(value).values.copy("K")))

    def require_finite(self, value: Array, what: str) -> None:
        for each in lift(value).values.flat:
            self.graph.add(Op.REQUIRE_FINITE, each, detail=f"{what} is not finite")

    # For the rules, and for the built-in tasks

    def array(self, space: Space, name: str, shape: Shape, writable: bool) -> Traced:
        if (space, name) not in self._arrays:
            values = self._loads(space, name, shape)
            self._arrays[space, name] = values, values.copy()
        values = self._arrays[space, name][0]
        return Traced(values.view() if writable else read_only(values))

    def draws(self, op: Op, shape: Shape, detail: Any = None) -> Traced:
        nodes = [self.graph.add(op, detail=detail) for _ in range(math.prod(shape))]
        return Traced(np.array(nodes, object).reshape(shape))

    def deliver(self, row: str, parts: list[Array]) -> int:
        """Store the parts one after another, in an array that no hook sees. Returns their size."""
        values = [value for part in parts for value in lift(part).values.flat]
        for offset, value in enumerate(values):
            self.graph.add(Op.STORE, value, detail=Place(Space.ROW, row, offset))
        return len(values)

    @contextlib.contextmanager
    def barrier(self) -> Iterator[Graph]:
        """A block of its own, for what may change any array, or be reached by a jump."""
        self._store_changes()
        self.graph.block += 1
        yield self.graph
        self.graph.block += 1
        for (space, name), (values, stored) in self._arrays.items():
            values[...] = stored[...] = self._loads(space, name, values.shape)

    def _loads(self, space: Space, name: str, shape: Shape) -> NDArray[Any]:
        offsets = range(math.prod(shape))
        loads = [self.graph.add(Op.LOAD, detail=Place(space, name, offset)) for offset in offsets]
        return np.array(loads, object).reshape(shape)

    def _store_changes(self) -> bool:
        """Whether there were any."""
        changes: list[tuple[Value, Place]] = []
        for (space, name), (values, stored) in self._arrays.items():
            for offset, (value, old) in enumerate(zip(values.flat, stored.flat, strict=True)):
                if value is not old:
                    changes.append((value, Place(space, name, offset)))
            stored[...] = values
        for value, place in changes:
            self.graph.add(Op.STORE, value, detail=place)
        return bool(changes)
