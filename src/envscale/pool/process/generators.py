"""The global random generators, which the envs of a worker would otherwise share.

Once an env has seeded one, each env has a state of its own for it, as in a process of its own.
"""

import contextlib
import pickle
import random
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

_WORDS_DRAWN_AT_MOST = 1 << 13  # more than this passes for seeding, which costs only time


class _Source(NamedTuple):
    name: str
    get: Callable[[], Any]  # a state that `==` compares
    set: Callable[[Any], object]
    seed: Callable[[int], object]
    was_seeded: Callable[[Any, Any], bool]  # between two states that differ


class GlobalGenerators:
    def __init__(self) -> None:
        self.parked: dict[_Source, dict[int, Any]] = {}  # per seeded generator, the envs' states
        self.drawn_from: list[str] = []  # the others, as far as the last `watch` saw them change
        self._entropy = 0
        self._holder = -1

    def hand_to(self, env_id: int) -> None:
        if env_id == self._holder:
            return
        for source, states in self.parked.items():
            states[self._holder] = source.get()
            if env_id in states:
                source.set(states[env_id])
            else:
                source.seed((self._entropy + env_id) % 2**32)
        self._holder = env_id

    @contextlib.contextmanager
    def watch(self, env_id: int) -> Iterator[None]:
        """Around a call in which an env may seed a generator. Too slow for every step."""
        self.hand_to(env_id)
        before = {source: source.get() for source in _sources() if source not in self.parked}
        yield
        self.drawn_from = []
        for source, earlier in before.items():
            if (state := source.get()) == earlier:
                continue
            if source.was_seeded(earlier, state):
                self.parked[source] = {}
                self._entropy = zlib.crc32(pickle.dumps(earlier))
            else:
                self.drawn_from.append(source.name)

    def all_states(self) -> dict[str, Any]:
        """Unchanged for as long as no env uses a global generator."""
        return {
            source.name: self.parked[source] | {self._holder: source.get()}
            if source in self.parked
            else source.get()
            for source in _sources()
        }

    def used_since(self, earlier: dict[str, Any]) -> list[str]:
        return [name for name, now in self.all_states().items() if earlier.get(name, now) != now]


def restorer_of_generators() -> Callable[[], None]:
    """A function that puts the global generators back to where they are now."""
    states = {source: source.get() for source in _sources()}

    def restore() -> None:
        for source, state in states.items():
            source.set(state)

    return restore


def changed_by_imports(earlier: dict[str, Any]) -> list[str]:
    """Leaves out mere draws from `random`, which libraries make for names and ids."""
    return [
        source.name
        for source in _sources()
        if (now := source.get()) != (before := earlier.get(source.name, now))
        and (source is not _RANDOM or source.was_seeded(before, now))
    ]


def _sources() -> list[_Source]:
    return [_RANDOM, _NUMPY, _TORCH] if "torch.random" in sys.modules else [_RANDOM, _NUMPY]


def _twister(key: Any, position: int) -> np.random.MT19937:
    twister = np.random.MT19937(0)
    twister.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}
    return twister


def _has_jumped(before: np.random.MT19937, after: np.random.MT19937) -> bool:
    """Whether `after` is not where a few draws lead from `before`."""
    return after.random_raw(4).tobytes() not in before.random_raw(_WORDS_DRAWN_AT_MOST).tobytes()


def _get_numpy() -> tuple[Any, ...]:
    state: Any = np.random.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        return (state,)
    twister = state["state"]
    return "MT19937", twister["key"].tolist(), twister["pos"], state["has_gauss"], state["gauss"]


def _torch() -> Any:
    return sys.modules["torch"]


_RANDOM = _Source(
    "random",
    random.getstate,
    random.setstate,
    random.seed,
    lambda *states: _has_jumped(*(_twister(words[:-1], words[-1]) for _, words, _ in states)),
)
_NUMPY = _Source(
    "np.random",
    _get_numpy,
    lambda state: np.random.set_state(state if len(state) > 1 else state[0]),
    np.random.seed,
    lambda *states: min(map(len, states)) == 1 or _has_jumped(*(_twister(*s[1:3]) for s in states)),
)
_TORCH = _Source(
    "torch",
    lambda: bytearray(_torch().get_rng_state().numpy()),
    lambda state: _torch().set_rng_state(_torch().frombuffer(state, dtype=_torch().uint8)),
    lambda seed: _torch().default_generator.manual_seed(seed),
    lambda before, after: before[:8] != after[:8],  # its state begins with its seed
)
