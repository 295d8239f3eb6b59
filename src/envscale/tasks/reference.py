"""The one check of envscale's code against the installed code that it must equal.

Tasks, wrappers and lanes' physics all pass it before use. So a later release of a reference is
followed or refused, and never differs in silence.
"""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Self

import gymnasium
import numpy as np

from envscale.errors import UnsupportedError, warn_user

GYMNASIUM = f"Gymnasium {gymnasium.__version__}"
_OF_A_RESET = ("the first observation", "the first info")
_OF_A_STEP = ("the observation", "the reward", "terminated", "truncated", "the info")


class Check:
    """Raises `UnsupportedError` at the first difference, or after its `with` block if that
    compared nothing."""

    def __init__(
        self,
        subject: str,
        reference: str,
        *,
        engines: Iterable[str] = ("process",),
        ignored_keys: Collection[str] = (),
    ) -> None:
        self._subject, self._reference, self._engines = subject, reference, engines
        self._ignored_keys = ignored_keys
        self.obstacle = "nothing could be compared"
        self.values = self.terminations = self.truncations = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None and not self.values:
            reason = f"{self._subject} cannot be checked against {self._reference}: {self.obstacle}"
            raise UnsupportedError(reason, engines=self._engines)

    def refusal(self, what: str) -> UnsupportedError:
        reason = f"{self._subject} differs from {self._reference} in {what}"
        return UnsupportedError(reason, engines=self._engines)

    def compare(self, what: str, ours: Any, theirs: Any, tolerance: float = 0) -> None:
        """Numbers, arrays, and dicts or lists of them. Two arrays must also have one dtype."""
        if isinstance(theirs, Mapping):
            keys = [key for key in theirs if key not in self._ignored_keys]
            if not isinstance(ours, Mapping) or ours.keys() - self._ignored_keys != set(keys):
                raise self.refusal(f"the keys of {what}, which are {keys}")
            for key in keys:
                self.compare(f"{what}[{key!r}]", ours[key], theirs[key], tolerance)
        elif isinstance(theirs, list | tuple):
            if len(ours) != len(theirs):
                raise self.refusal(f"the length of {what}")
            for own, expected in zip(ours, theirs, strict=True):
                self.compare(what, own, expected, tolerance)
        else:
            self._compare_numbers(what, ours, theirs, tolerance)

    def play(
        self,
        ours: Any,
        theirs: Any,
        actions: Iterable[Any],
        *,
        seed: int | None = None,
        after_reset: Callable[[], None] | None = None,
    ) -> None:
        """Reset two envs and step both. Single envs stop at an ending, and vector envs go on."""
        values_before = self.values
        self._compare_results(_OF_A_RESET, ours.reset(seed=seed), theirs.reset(seed=seed))
        self.values = values_before  # a reset alone shows too little
        if after_reset is not None:
            after_reset()
        for action in actions:
            result = ours.step(copy.copy(action))
            self._compare_results(_OF_A_STEP, result, theirs.step(copy.copy(action)))
            terminated, truncated = result[2:4]
            self.terminations += np.count_nonzero(terminated)
            self.truncations += np.count_nonzero(truncated)
            if np.ndim(terminated) == 0 and (terminated or truncated):
                return

    def _compare_results(self, names: Iterable[str], ours: Any, theirs: Any) -> None:
        for name, own, expected in zip(names, ours, theirs, strict=True):
            self.compare(name, own, expected)

    def _compare_numbers(self, what: str, ours: Any, theirs: Any, tolerance: float) -> None:
        are_arrays = isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if ours.shape != theirs.shape or (are_arrays and ours.dtype != theirs.dtype):
            raise self.refusal(f"the shape or dtype of {what}")
        self.values += theirs.size
        if ours.dtype == theirs.dtype and ours.tobytes() == theirs.tobytes():
            return
        if not tolerance:
            if not np.array_equal(ours, theirs, equal_nan=True):
                raise self.refusal(what)
        elif not (error := relative_error(ours, theirs)) < tolerance:
            raise self.refusal(f"{what}, by {error:.0e}")


def relative_error(ours: Any, theirs: Any) -> float:
    """The largest of any row, each relative to that row's largest value."""
    errors = np.abs(ours - theirs).max(axis=-1, initial=0)
    return float((errors / (1 + np.abs(theirs).max(axis=-1, initial=0))).max(initial=0))


def equals_portable(subject: str, ours: Any, portable: Any, tolerance: float = 0) -> bool:
    """Whether a vector path gave the portable path's results. If not, warns of the change."""
    try:
        with Check(f"the vector code of {subject}", "the portable code") as check:
            check.compare("its results", ours, portable, tolerance)
    except UnsupportedError as error:
        warn_user(
            f"on this CPU {error.reason}, so the slower portable code runs: please report this "
            "with the CPU's name, and try ENVSCALE_SIMD=avx2",
            RuntimeWarning,
        )
        return False
    return True


def sample_actions(space: gymnasium.Space[Any], count: int) -> list[Any]:
    """Always the same ones. Floats take turns in both precisions, and go past their bounds."""
    space = copy.deepcopy(space)
    space.seed(0)
    actions = [space.sample() for _ in range(count)]
    if not (isinstance(space, gymnasium.spaces.Box) and np.issubdtype(space.dtype, np.floating)):
        return actions
    return [
        1.5 * action.astype(np.float32 if number % 2 else np.float64)
        for number, action in enumerate(actions)
    ]
