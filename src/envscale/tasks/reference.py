"""The one check of envscale's code against the installed code that it must equal.

Tasks, wrappers and lanes' physics all pass it before use. So a later release of a reference is
followed or refused, and never differs in silence.
"""

import copy
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from envscale.errors import EnvError, UnsupportedError, warn_user
from envscale.pool.forwarding import ForwardingTask
from envscale.pool.native import NativePool
from envscale.pool.settings import Settings
from envscale.pool.task import Task

GYMNASIUM = f"Gymnasium {gymnasium.__version__}"
_TIME_LIMIT = 6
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
        tolerance: float = 0,  # for what `play` compares
    ) -> None:
        self._subject, self._reference, self._engines = subject, reference, engines
        self._ignored_keys, self._tolerance = ignored_keys, tolerance
        self.obstacle: str | None = None  # what has ended a comparison early
        self.values = self.terminations = self.truncations = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None and not self.values:
            obstacle = self.obstacle or "nothing could be compared"
            reason = f"{self._subject} cannot be checked against {self._reference}: {obstacle}"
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
            self.terminations += int(np.count_nonzero(terminated))
            self.truncations += int(np.count_nonzero(truncated))
            if np.ndim(terminated) == 0 and (terminated or truncated):
                return

    def _compare_results(self, names: Iterable[str], ours: Any, theirs: Any) -> None:
        for name, own, expected in zip(names, ours, theirs, strict=True):
            self.compare(name, own, expected, self._tolerance)

    def _compare_numbers(self, what: str, ours: Any, theirs: Any, tolerance: float) -> None:
        are_arrays = isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if ours.shape != theirs.shape or (are_arrays and ours.dtype != theirs.dtype):
            raise self.refusal(f"the shape or dtype of {what}")
        self.values += theirs.size
        if ours.dtype == theirs.dtype and ours.tobytes() == theirs.tobytes():
            return
        if not tolerance or theirs.dtype == np.bool_:
            if not np.array_equal(ours, theirs, equal_nan=True):
                raise self.refusal(what)
        elif not (error := relative_error(ours, theirs)) < tolerance:
            raise self.refusal(f"{what}, by {error:.0e}")


def check_task(
    check: Check,
    task: Task,
    reference: gymnasium.Env[Any, Any],
    moves: Sequence[Callable[[NativePool], None]],
    family: Callable[[int], Any] | None = None,
) -> Check:
    """An episode up to a short time limit, and then an idle step after each of `moves`.

    A move puts env 0 and `reference` into one state, such as one next to an ending. Env 1 shares
    the thread, so that it would show if envs disturbed each other.
    """
    actions = sample_actions(task.action_space, _TIME_LIMIT)
    idle = [0 * actions[0]]
    theirs = gymnasium.wrappers.TimeLimit(reference, _TIME_LIMIT)

    def play(actions: list[Any], seed: int, move: Callable[[], None] | None = None) -> None:
        try:
            check.play(_FirstEnv(pool), theirs, actions, seed=seed, after_reset=move)
        except EnvError as error:  # as a model may, under large actions or in an odd pose
            check.obstacle = str(error)

    with check, open_for_check(check, _Borrowed(task, family or task.family), 2) as pool:
        play(actions, 0)
        for seed, move in enumerate(moves, 1):
            play(idle, seed, functools.partial(move, pool))
        if not check.truncations:
            play(idle * _TIME_LIMIT, 0)
    return check


def open_for_check(check: Check, task: Task, num_envs: int) -> NativePool:
    settings = Settings(num_envs, num_envs, 1, None, AutoresetMode.NEXT_STEP, copy=True)
    try:
        return NativePool(task, settings, "native")
    except UnsupportedError:
        raise
    except ValueError as error:
        raise check.refusal(f"its observations, actions or infos ({error})") from None


class _Borrowed(ForwardingTask):
    """The task under the check's time limit. It stays open for the pool that follows."""

    def __init__(self, task: Task, family: Callable[[int], Any]) -> None:
        super().__init__(task)
        self.max_episode_steps, self._family = _TIME_LIMIT, family

    def family(self, num_threads: int) -> Any:
        return self._family(num_threads)

    def close(self) -> None:
        pass


class _FirstEnv:
    """A pool with the calls of one env. All its envs get the same action."""

    def __init__(self, pool: NativePool) -> None:
        self._pool = pool

    def reset(self, seed: int | None) -> list[Any]:
        return [_first_row(part) for part in self._pool.reset(seed=seed)]

    def step(self, action: Any) -> list[Any]:
        actions = np.array([action] * self._pool.num_envs)
        return [_first_row(part) for part in self._pool.step(actions)]


def _first_row(batch: Any) -> Any:
    if not isinstance(batch, dict):
        return batch[0]
    keys = [key for key in batch if not key.startswith("_") and batch.get(f"_{key}", [True])[0]]
    return {key: batch[key][0] for key in keys}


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
    # Some spaces stand for no bounds with huge ones, and such actions would fail every step.
    actions = [np.where(abs(action) < 1e6, action, np.sign(action)) for action in actions]
    return [
        1.5 * action.astype(np.float32 if number % 2 else np.float64)
        for number, action in enumerate(actions)
    ]
