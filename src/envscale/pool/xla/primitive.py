"""One call of a pool as a primitive of JAX, and how Python waits for such calls.

XLA calls the C pool itself where the computation is on one CPU device. Anywhere else, a callback
makes the call on copies in host memory.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import numpy as np
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from envscale._native import ffi, lib
from envscale.pool.xla.handler import target


@dataclass(frozen=True)
class Call:
    plan: tuple[int, ...]  # an es_xla_plan
    types: tuple[jax.ShapeDtypeStruct, ...]  # of the results
    is_on_cpu: bool
    in_python: Callable[..., Sequence[Any]] | None  # makes the call, if C alone cannot

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        results: Sequence[Any] = _bind(self, *arguments)
        return results

    def emit(self, *arguments: Any, device_count: int = 1) -> Sequence[Any]:
        if self.is_on_cpu and device_count == 1 and self.in_python is None:
            call = jax.ffi.ffi_call(target(), self.types, has_side_effect=True)
            results: Sequence[Any] = call(*arguments, plan=np.array(self.plan, np.int32))
        else:
            results = io_callback(self._on_host, list(self.types), *arguments)
        return results

    def _on_host(self, *arguments: Any) -> list[Any]:
        inputs = [np.ascontiguousarray(argument) for argument in arguments]
        if self.in_python:
            pairs = zip(self.in_python(self.plan[0], *inputs), self.types, strict=True)
            return [array.astype(kind.dtype) for array, kind in pairs]
        results = [np.empty(kind.shape, kind.dtype) for kind in self.types]
        buffers = (
            [(ffi.from_buffer(array), array.size) for array in arrays]
            for arrays in (inputs, results)
        )
        plan = ffi.new("int32_t[]", self.plan)
        if problem := lib.es_xla_call(ffi.cast("es_xla_plan *", plan), *buffers, len(results)):
            raise RuntimeError(ffi.string(problem).decode(errors="replace"))
        return results


def wait() -> None:
    """For the calls that this thread has dispatched, and those whose results any thread holds."""
    if isinstance(threading.current_thread(), threading._DummyThread):
        return  # XLA's own thread, in a callback, would wait for itself
    # A failure belongs to whoever awaits its results. Here, JAX would raise it for ever.
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        jax.effects_barrier()
    # JAX tells of another thread's work only through its results, and a CPU keeps no order.
    arrays = jax.live_arrays()
    try:
        jax.block_until_ready(arrays)
    except RuntimeError:  # one has failed, or was donated meanwhile
        for array in arrays:
            with contextlib.suppress(RuntimeError):
                array.block_until_ready()


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _bind(call: Call, *arguments: Any) -> Any:
    return _primitive.bind(*arguments, call=call)


def _result_types(*arguments: Any, call: Call) -> tuple[Any, Any]:
    traced = jax.make_jaxpr(call.emit)(*arguments)
    return traced.out_avals, traced.effects


def _lower(context: Any, *arguments: Any, call: Call) -> Any:
    # Under pmap and shard_map there is no count: each device then makes its own calls.
    device_count = getattr(context.module_context.axis_context, "num_devices", 1)
    emit = functools.partial(call.emit, device_count=device_count)
    return mlir.lower_fun(emit, multiple_results=True)(context, *arguments)


def _refuse_vmap(*arguments: Any, call: Call) -> NoReturn:
    raise ValueError(
        "vmap cannot map a pool's calls, which step the same envs each time: make a pool with "
        "more envs, and reshape its actions and results"
    )


_primitive = Primitive("envscale_pool")
_primitive.multiple_results = True
_primitive.def_impl(lambda *arguments, call: call.emit(*arguments))
_primitive.def_effectful_abstract_eval(_result_types)
mlir.register_lowering(_primitive, _lower)
batching.primitive_batchers[_primitive] = _refuse_vmap
