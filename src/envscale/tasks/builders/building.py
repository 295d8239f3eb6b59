"""Call each builder once, as `SyncVectorEnv` does, and require that C can equal what they built."""

import contextlib
import pickle
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from envscale.errors import UnsupportedError
from envscale.pool.arguments import ArraySpace
from envscale.pool.process.description import require_same_spaces
from envscale.pool.process.generators import restorer_of_generators
from envscale.tasks.builders import check
from envscale.tasks.builders.chains import Chains, Form
from envscale.tasks.builders.functions import duplicate, is_elementwise
from envscale.tasks.builders.layers import Layer
from envscale.tasks.builders.leftovers import Leftovers
from envscale.tasks.builders.reading import (
    Build,
    Parts,
    Reader,
    require_same_wrappers,
)
from envscale.tasks.resolving import Builder

# What a lock, a file or a generator in a function's reach raises.
_UNCOPYABLE = (TypeError, RuntimeError, ValueError, pickle.PicklingError)


@dataclass(frozen=True)
class Built:
    """Pickled pools hold this: other fields need a new `copying.VERSION`."""

    builds: Sequence[Build]  # one for each env
    samples: Mapping[int, tuple[Any, Any]]  # by layer: an argument of its function, and the result

    def with_own_functions(self) -> "Built":
        """For a copy of the pool. Functions that cannot be copied are shared, as by `deepcopy`."""
        try:
            stacks = duplicate([build.layers for build in self.builds])
        except _UNCOPYABLE:
            return self
        builds = zip(self.builds, stacks, strict=True)
        return replace(self, builds=[replace(build, layers=layers) for build, layers in builds])


def read_builders(
    builders: Sequence[Builder], kwargs: Mapping[str, Any], *, must_be_exact: bool
) -> Built:
    """With `must_be_exact`, also refuse what might fail later or differ in the order of calls."""
    with contextlib.closing(Reader()) as reader:
        session = _Session(builders, kwargs, reader)
        builds = [session.read(index) for index in range(len(builders))]
        first, spare = builds[0], session.spare
        tried = session.layers_to_try() if spare else ()
        held = must_be_exact and session.has_held_envs()
        session.leftovers.retire()
    if spare is None:
        return Built(builds, {})
    opaque = _opaque_layers(builds)
    if held and opaque:
        raise UnsupportedError(
            f"your code holds a Python env, which {first.layers[opaque[0]].name}'s function may "
            "read (engine='native' serves one that reads only the spaces)"
        )
    for space in (first.observation_space, first.action_space):
        if not isinstance(space, ArraySpace):
            raise UnsupportedError(f"a wrapped env in C has arrays in its spaces, not {space}")
    recording = _try(spare, tried)
    if must_be_exact and opaque:
        _require_independent_functions(first.layers, recording)
    return Built(builds, recording.samples)


class _Session:
    """The calls of one pool's builders. It keeps none of the envs that they return."""

    def __init__(self, builders: Sequence[Builder], kwargs: Mapping[str, Any], reader: Reader):
        self._builders, self._kwargs, self._reader = builders, kwargs, reader
        self._first: Build | None = None
        self.leftovers = Leftovers()
        self.spare: Parts | None = None  # of env 0, if it has wrappers to try

    def layers_to_try(self) -> Sequence[Layer]:
        """Env 0's, with other functions: the check must leave nothing in what a function keeps."""
        assert self._first is not None
        try:
            return duplicate(self._first.layers)
        except _UNCOPYABLE:
            again = self.read(0).layers
        return [
            replace(layer, function=other.function) if layer.kind is None else layer
            for layer, other in zip(self._first.layers, again, strict=True)
        ]

    def has_held_envs(self) -> bool:
        """Refuses if one is older than its builder's call: that is not the pool's to retire."""
        if not (held := self.leftovers.held_envs()):
            return False
        index, env = held[0]
        again = None
        with contextlib.suppress(Exception):  # as when it hands out the envs of a list
            again = self._builders[index](**self._kwargs)
        if again is None or again.unwrapped is env.unwrapped:
            raise UnsupportedError("the builder returns an env that your code has made and holds")
        self.leftovers.watch(index, again)
        return True

    def read(self, index: int) -> Build:
        env, unshared = self._builders[index](**self._kwargs), object()
        is_ours = sys.getrefcount(env) == sys.getrefcount(unshared)
        try:
            if self._first is not None:
                require_same_spaces(self._first, env, 0, index)
            build, parts = self._reader.read(env, self._first)
            if self._first is None:
                self._first, self.spare = build, parts.spare() if build.layers else None
            self.leftovers.watch(index, env)
        except UnsupportedError as error:
            if index == 0:
                raise
            raise UnsupportedError(f"env {index}: {error.reason}") from error
        finally:
            if is_ours and hasattr(env, "close"):
                env.close()
        require_same_wrappers(self._first, build, index)
        return build


def _opaque_layers(builds: Sequence[Build]) -> list[int]:
    """Those with a function of the user's that may reach more than its argument."""
    stacks: Any = zip(*(build.layers for build in builds), strict=True)
    return [
        index
        for index, layers in enumerate(stacks)
        if layers[0].kind is None and not is_elementwise([layer.function for layer in layers])
    ]


def _try(spare: Parts, layers: Sequence[Layer]) -> check.Recording:
    for wrapper, layer in zip(spare.wrappers, layers, strict=True):
        if layer.function is not None:
            wrapper.func = layer.function
    with contextlib.ExitStack() as ending:
        ending.callback(restorer_of_generators())
        ending.callback(spare.env.close)
        recording = check.record(spare)
    observation = np.asarray(recording.events[0].inner[0])
    form = Form(observation.dtype, observation.shape)
    check.check_chains(recording, Chains([layers], recording.samples, form, 0, 0))
    return recording


def _require_independent_functions(layers: Sequence[Layer], recording: check.Recording) -> None:
    """The pool calls one wrapper's functions for all envs, and then the next wrapper's.

    That order is of no account if each function alone gives what it gave among the others.
    Plain arithmetic counts too: another function may assign to a number that it reads.
    """
    users = [index for index, layer in enumerate(layers) if layer.kind is None]
    for index in users if len(users) > 1 else ():
        restore_generators = restorer_of_generators()
        try:
            function: Any = duplicate(layers[index].function)
            with np.errstate(all="ignore"):
                is_alike = all(
                    np.array_equal(function(argument), result, equal_nan=True)
                    for argument, result in duplicate(recording.calls[index])
                )
        except Exception:  # as when it reads what another has stored
            is_alike = False
        restore_generators()
        if not is_alike:
            raise UnsupportedError(
                f"{layers[index].name}'s function may share a variable or a generator with "
                "another wrapper's, and C calls them in another order"
            )
