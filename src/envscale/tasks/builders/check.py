"""Run one built env in Python, and require the chains to give the same bytes."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import ObservationWrapper

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.tasks.builders.chains import Chains, Rows
from envscale.tasks.builders.functions import Function
from envscale.tasks.builders.reading import Parts
from envscale.tasks.reference import GYMNASIUM, Check, sample_actions

_STEPS = 9
_FORCED_ENDINGS = {3: (True, False), 6: (False, True)}  # terminated and truncated, by step


@dataclass
class _Event:
    """A reset or a step, at the task and outside all wrappers."""

    action: Any = None
    inner_action: Any = None
    inner: Any = None
    outer: Any = None


@dataclass
class Recording:
    events: list[_Event] = field(default_factory=list)
    calls: dict[int, list[tuple[Any, Any]]] = field(default_factory=dict)  # by layer

    @property
    def samples(self) -> dict[int, tuple[Any, Any]]:
        return {index: calls[0] for index, calls in self.calls.items()}


def record(parts: Parts) -> Recording:
    """Spoils the env."""
    env, recording = parts.env, Recording()
    _tap_task(parts.task, recording.events)
    for index, wrapper in enumerate(parts.wrappers):
        if hasattr(wrapper, "func"):
            wrapper.func = _tapped(wrapper.func, recording.calls.setdefault(index, []))
    has_ended = True
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for step, action in enumerate(sample_actions(env.action_space, _STEPS)):
                recording.events.append(event := _Event())
                if has_ended:
                    event.outer, has_ended = copy.deepcopy(env.reset(seed=step)), False
                    continue
                event.action = action
                event.outer = copy.deepcopy(env.step(copy.copy(event.action)))
                has_ended = event.outer[2] or event.outer[3]
    except UnsupportedError:  # a function has read a retired env
        raise
    except Exception as error:
        raise ValueError(f"the builder's env fails in its first steps: {error!r}") from error
    for index, calls in recording.calls.items():
        wrapper = parts.wrappers[index]
        dtypes = {np.asarray(result).dtype.name for _, result in calls}
        if len(dtypes) > 1 and isinstance(wrapper, ObservationWrapper):
            raise UnsupportedError(
                f"{type(wrapper).__name__}'s function returns {' and '.join(sorted(dtypes))} in "
                "turn, and C takes one dtype"
            )
    return recording


def check_chains(recording: Recording, chains: Chains) -> None:
    """`chains` is of the recorded env's wrappers alone. Its functions are not called again."""
    env = np.zeros(chains.wrapped.env_size // 8, np.uint64)
    rows = Rows(np.array([env.ctypes.data], np.uintp), np.zeros(1))
    chains.write_states(rows)
    steps = [chains.observation_run, *chains.late_observations]
    with Check("the C code of these wrappers", GYMNASIUM) as check:
        for index, call in chains.calls.items():
            call.functions = [_replayed(check, call.name, recording.calls[index])]
            call.takes_batches = False
        for event in recording.events:
            rows.events[0] = lib.ES_RESET if event.action is None else lib.ES_STEPPED
            observations = chains.wrap_observations(steps, rows, np.asarray(event.inner[0])[None])
            check.compare("the observation", observations[0, ...], np.asarray(event.outer[0]))
            if event.action is not None:
                _compare_action(check, chains, rows, event)
            _compare_outcome(check, chains, rows, event)


def _compare_action(check: Check, chains: Chains, rows: Rows, event: _Event) -> None:
    action = chains.wrap_actions(rows.ids, np.asarray(event.action)[None])[0]
    if chains.action_run.chain.count:
        in_float32, controls = action.dtype == np.float32, action.astype(np.float64)
        if controls.size != np.size(event.inner_action):
            raise ValueError(f"an action of shape {action.shape} does not fit the task")
        lib.es_wrap_action(
            chains.action_run.chain, ffi.from_buffer("double[]", controls), in_float32
        )
        action = controls.astype(np.float32) if in_float32 else controls
    check.compare("the action", np.asarray(action), np.asarray(event.inner_action))


def _compare_outcome(check: Check, chains: Chains, rows: Rows, event: _Event) -> None:
    reward, terminated, truncated = (0, False, False) if event.action is None else event.inner[1:4]
    was_truncated = chains.wrapped.episode + ffi.offsetof("es_wrapped_episode", "was_truncated")
    rows.write(was_truncated, np.array([truncated], np.uint8))
    rewards, flags = np.array([reward], np.float64), np.array([terminated], np.bool_)
    early = np.zeros((1, chains.wrapped.info_count))
    late = np.zeros((1, 3 * len(chains.late_statistics)))
    chains.wrap_outcomes([chains.outcome_run], rows, rewards, flags, early)
    chains.wrap_outcomes(chains.late_outcomes, rows, rewards, flags, late)
    if event.action is None:
        return
    check.compare("the reward", rewards[0], np.asarray(event.outer[1], np.float64).reshape(()))
    totals = np.append(early, late).reshape(-1, 3)
    for key, ours in zip(chains.early_statistics + chains.late_statistics, totals, strict=True):
        theirs = event.outer[4].get(key, {"r": 0, "l": 0})
        check.compare(
            f"the info[{key!r}]", ours[:2], np.array([theirs["r"], theirs["l"]], np.float64)
        )


def _tap_task(task: Any, events: list[_Event]) -> None:
    """Note what passes the task, and end its episodes early so that the check sees both endings."""
    reset, step = task.reset, task.step

    def tapped_reset(**kwargs: Any) -> Any:
        result = reset(**kwargs)
        events[-1].inner = copy.deepcopy(result)
        return result

    def tapped_step(action: Any) -> Any:
        events[-1].inner_action = copy.deepcopy(action)
        observation, reward, terminated, truncated, info = step(action)
        flags = _FORCED_ENDINGS.get(len(events) - 1, (terminated, truncated))
        events[-1].inner = copy.deepcopy((observation, reward, *flags))
        return observation, reward, *flags, info

    task.reset, task.step = tapped_reset, tapped_step


def _tapped(function: Function, calls: list[tuple[Any, Any]]) -> Function:
    def tapped(value: Any) -> Any:
        argument, result = copy.deepcopy(value), function(value)
        calls.append((argument, copy.deepcopy(result)))
        return result

    return tapped


def _replayed(check: Check, name: str, calls: list[tuple[Any, Any]]) -> Function:
    """A function may draw random numbers or count its calls, so it gives what it gave before."""
    waiting = iter(calls)

    def replayed(value: Any) -> Any:
        argument, result = next(waiting)
        is_scalar = np.ndim(argument) == 0
        pair = (np.float64(value), np.float64(argument)) if is_scalar else (value, argument)
        check.compare(f"the argument of {name}", np.asarray(pair[0]), np.asarray(pair[1]))
        return result

    return replayed
