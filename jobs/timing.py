"""The timing loop: warm up until a common moment, then count steps for a fixed time."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from envscale.jobs.stepper import Stepper

_BURST_SECONDS = 0.003  # between readings of the clock, so that a reading costs under 0.1%
SLICES = 20


@dataclass(frozen=True)
class Window:
    slice_seconds: tuple[float, ...]
    slice_steps: tuple[int, ...]

    @property
    def seconds(self) -> float:
        return math.fsum(self.slice_seconds)

    @property
    def steps(self) -> int:
        return sum(self.slice_steps)

    @classmethod
    def joined(cls, windows: Sequence["Window"]) -> "Window":
        """Turns as one window, with neighbours merged to keep it under twice SLICES parts."""
        seconds = [part for window in windows for part in window.slice_seconds]
        steps = [part for window in windows for part in window.slice_steps]
        size = max(1, len(steps) // SLICES)
        starts = range(0, len(steps), size)
        return cls(
            tuple(math.fsum(seconds[start : start + size]) for start in starts),
            tuple(sum(steps[start : start + size]) for start in starts),
        )


class TimingLoop:
    """Runs a stepper in bursts of calls, sized from the rate seen so far."""

    def __init__(self, stepper: Stepper, clock: Callable[[], float] = time.perf_counter) -> None:
        self._stepper = stepper
        self._clock = clock
        self._calls = 1

    def warm_up(self, seconds: float) -> int:
        """Step for about `seconds`, at least once. Returns the steps made."""
        return self._run_until(self._clock() + seconds)[0]

    def measure(self, duration: float, slices: int = SLICES) -> Window:
        """Whole calls only: the time is what they really took, a little over `duration`."""
        opened = now = self._clock()
        calls_left = self._stepper.call_limit or math.inf
        seconds, steps = [], []
        while now < opened + duration and calls_left > 0:
            deadline = min(now + duration / slices, opened + duration)
            made, calls, then = self._run_until(deadline, calls_left)
            seconds.append(then - now)
            steps.append(made)
            now, calls_left = then, calls_left - calls
        return Window(tuple(seconds), tuple(steps))

    def _run_until(self, deadline: float, call_limit: float = math.inf) -> tuple[int, int, float]:
        """The steps and calls made, and the time when the last call returned."""
        steps = calls = 0
        before = self._clock()
        while True:
            burst = int(min(self._calls, call_limit - calls))
            steps += self._stepper.run(burst)
            calls += burst
            now = self._clock()
            # Growth is capped: an async pool's first calls return at once, and say nothing.
            fitting = burst * _BURST_SECONDS / max(now - before, 1e-9)
            self._calls = max(1, min(2 * burst, int(fitting)))
            if now >= deadline or calls >= call_limit:
                return steps, calls, now
            before = now
