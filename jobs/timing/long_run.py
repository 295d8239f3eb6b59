"""Whether a window's rate is the long-run rate: do resets and slow steps have their true share?"""

import collections
import math
import statistics
import time
from collections.abc import Callable

from envscale.jobs.methods.stepper import Stepper
from envscale.jobs.timing.loop import Window

TOLERANCE = 0.02  # of the rate

_OVERTIME_DURATIONS = 5
_USUAL_OVERTIME_SECONDS = 10.0
_LEAST_SLOW_CALL_SECONDS = 0.025  # a busy machine delays any call by less than this
_SLOW_RESET_SECONDS = 0.002  # beside a lead-in
_RESET_LEEWAY = 1.5  # over the timed one, before a reset is a slow call
_CALLS_OF_AN_ENDLESS_EPISODE = 5000
_MOST_RESET_TRIALS = 12
_RESET_TRIAL_SECONDS = 0.25  # for those after the first


def overtime(duration: float) -> float:
    """How long past `duration` a repeat may count. A job's time limit has room for as much."""
    return min(_OVERTIME_DURATIONS * duration, max(duration, _USUAL_OVERTIME_SECONDS))


class EpisodeLength:
    """Bounds on the mean length of an episode, in steps, from when a pool's envs were reset.

    The resets are taken in generations of `num_envs`. Where episodes are all alike, a generation
    comes at once and the bounds meet. Where they vary, the mean lies between what a generation's
    average reset gives and what its last one gives.
    """

    def __init__(self, num_envs: int) -> None:
        self._num_envs = num_envs
        self.age = 0.0  # the steps of each env since the whole pool was reset
        self.generations = 0
        self._ages: tuple[float, float] = (0.0, 0.0)  # the latest generation's average and last
        self._resets, self._age_sum = 0, 0.0  # of the unfinished one

    def add(self, steps: float, resets: int) -> None:
        self.age += steps / self._num_envs
        while resets:
            taken = min(resets, self._num_envs - self._resets)
            resets -= taken
            self._resets += taken
            self._age_sum += taken * self.age
            if self._resets == self._num_envs:
                self.generations += 1
                self._ages = (self._age_sum / self._num_envs, self.age)
                self._resets, self._age_sum = 0, 0.0

    @property
    def least(self) -> float:
        if self.generations:
            return self._ages[0] / self.generations
        unended = self._num_envs - self._resets
        return (self._age_sum + unended * self.age) / self._num_envs

    @property
    def most(self) -> float:
        if not self.generations:
            return math.inf
        return max(self._ages[1] / self.generations, self.age / (self.generations + 1))


class LongRun:
    """Follows a rank's bursts of calls, and says when it has counted enough."""

    def __init__(
        self, stepper: Stepper, num_envs: int, duration: float, expects_slow_calls: bool
    ) -> None:
        """Without `expects_slow_calls`, a slow call is put down to the machine."""
        self._stepper = stepper
        self._num_envs = num_envs
        self._duration = duration
        self._expects_slow_calls = expects_slow_calls
        self.reset_seconds = 0.0  # of all the envs
        self.least_elsewhere = 0.0  # `length.least` in another pool of the same env
        self.length = EpisodeLength(num_envs)
        self.counted_early: list[Window] = []  # in lead-ins; the caller takes them
        self.finished = False
        self.doubt = ""
        self._in_overtime = False
        self._ends = collections.deque([0] * stepper.reset_lag)  # whose resets are still to come
        self._calls = self._steps = self._resets = 0  # counted, as are the seconds
        self._seconds = 0.0
        self._slowest = (0.0, 0)  # a burst's seconds apart from resets, and its calls
        self._slow_reset_seconds = 0.0  # by how much the slowest timed one stood out

    def time_resets(self, clock: Callable[[], float] = time.perf_counter) -> None:
        """Several where some may be slow, as when an env loads a new scene now and then."""
        trials = _MOST_RESET_TRIALS if self._expects_slow_calls else 1
        resets: list[float] = []
        spans: list[float] = []
        while len(spans) < trials and sum(spans[1:]) < _RESET_TRIAL_SECONDS:
            began = clock()
            resets.append(self._stepper.time_reset())
            spans.append(clock() - began)
        self.reset_seconds = statistics.median(resets)
        # A trial resets twice if that is quick, so one may be twice as long as another.
        excess = max(spans) - 2 * min(spans)
        self._slow_reset_seconds = excess if excess > _LEAST_SLOW_CALL_SECONDS else 0.0

    def uncounted(self, calls: int, steps: int, seconds: float) -> bool:
        self._take_resets(steps)
        return False

    def leading_in(self, calls: int, steps: int, seconds: float) -> bool:
        """A lead-in counts where that restores the resets' share.

        Slow resets end turns and lead-ins, so they do not fall into the two in proportion.
        """
        resets = self._take_resets(steps)
        lacking = sum(self._reset_errors()) / 2
        if resets / self._num_envs * self.reset_seconds > _SLOW_RESET_SECONDS:
            is_wanted = lacking >= 0
        else:  # an async pool's first results were made before the turn
            is_wanted = lacking < -TOLERANCE / 2 and self._stepper.reset_lag == 1
        if is_wanted:
            self._count(calls, steps, seconds, resets)
            self.counted_early.append(Window((seconds,), (steps,)))
        return False

    def counted(self, calls: int, steps: int, seconds: float) -> bool:
        """True once the window should close."""
        self._count(calls, steps, seconds, self._take_resets(steps))
        if self._seconds >= self._duration:
            self.finished = self._has_enough()
            self._in_overtime = True
        return self.finished

    def close(self) -> None:
        """Fix the verdict. Uncounted steps may follow, and say nothing about the window."""
        self.finished = True
        self.doubt = self._doubt()

    @property
    def episode_steps(self) -> float | None:
        return self.length.least if self.length.generations else None

    def _count(self, calls: int, steps: int, seconds: float, resets: int) -> None:
        self._calls += calls
        self._steps += steps
        self._resets += resets
        self._seconds += seconds
        # In a pool that resets its envs side by side, one reset takes as long as all.
        in_resets = math.ceil(resets / self._num_envs) * self.reset_seconds
        self._slowest = max(self._slowest, (seconds - _RESET_LEEWAY * in_resets, calls))

    def _take_resets(self, steps: int) -> int:
        if not (ends := self._stepper.episode_ends):
            return 0
        total = 0
        for ended in ends:
            self._ends.append(ended)
            resets = self._ends.popleft()
            self.length.add(steps / len(ends), resets)
            total += resets
        ends.clear()
        # However a window is placed, it gains or loses at most one reset of each env.
        is_cheap = self.reset_seconds < min(TOLERANCE / 2 * self._duration, _SLOW_RESET_SECONDS)
        if is_cheap and (self.length.generations or self.length.age > _CALLS_OF_AN_ENDLESS_EPISODE):
            self._stepper.episode_ends = None  # counting would slow a cheap env's calls
        return total

    def _has_enough(self) -> bool:
        seconds_left = self._duration + overtime(self._duration) - self._seconds
        if seconds_left <= 0:
            return True
        if not self._doubt():
            # Stopping as soon as the error is tolerable would leave it at the tolerance each time.
            surplus = -sum(self._reset_errors()) / 2
            return not self._in_overtime or surplus < TOLERANCE / 10
        steps_to_first_end = (self._least_length - self.length.age) * self._num_envs
        return steps_to_first_end * self._seconds > seconds_left * self._steps

    @property
    def _least_length(self) -> float:
        if self.length.generations:
            return self.length.least
        return max(self.length.least, self.least_elsewhere, 1.0)

    def _reset_errors(self) -> tuple[float, float]:
        """The time of resets that the window lacks, as a share of it, at either bound on length."""
        if self._stepper.episode_ends is None or not self._steps:
            return 0.0, 0.0
        reset = self.reset_seconds / self._num_envs
        step = max(0.0, self._seconds - self._resets * reset) / max(1, self._steps - self._resets)
        cost = max(0.0, reset - step)  # it takes the place of a step
        fewest, most = self._steps / self.length.most, self._steps / self._least_length
        return (
            (fewest - self._resets) * cost / self._seconds,
            (most - self._resets) * cost / self._seconds,
        )

    def _slow_call_seconds(self) -> float:
        seconds, calls = self._slowest
        excess = seconds - calls * self._seconds / max(1, self._calls)
        return excess if self._expects_slow_calls and excess > _LEAST_SLOW_CALL_SECONDS else 0.0

    def _doubt(self) -> str:
        error = max(map(abs, self._reset_errors()))
        if error > TOLERANCE and not self.length.generations:
            share = error / (1 + error)
            return f"too few episodes ended, and resets may take up to {share:.0%} of the time"
        if error > TOLERANCE:
            return f"resets did not have their true share, so it may be off by {error:.0%}"
        if (slow := self._slow_call_seconds()) > TOLERANCE * self._seconds:
            return f"one slow call took {slow / self._seconds:.0%} of the time counted"
        if self._slow_reset_seconds > TOLERANCE * self._seconds:
            return f"some resets take {self._slow_reset_seconds:.2f} s longer than others"
        return ""
