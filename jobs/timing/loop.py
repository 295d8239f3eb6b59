"""The timing loop: warm up until a common moment, then count steps for a fixed time."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from envscale.jobs.methods.stepper import Stepper

_BURST_SECONDS = 0.003  # between readings of the clock, so that a reading costs under 0.1%
SLICES = 20

# Hears of each burst's calls, steps and seconds. It ends the stepping by returning True.
OnBurst = Callable[[int, int, float], bool]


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

    def warm_up(self, seconds: float, on_burst: OnBurst | None = None) -> int:
        """Step for about `seconds`, at least once. Returns the steps made."""
        deadline, steps = self._clock() + seconds, 0
        for calls, made, took, now in self._bursts(self._clock(), math.inf):
            steps += made
            if (on_burst and on_burst(calls, made, took)) or now >= deadline:
                break
        return steps

    def measure(
        self, duration: float, slices: int = SLICES, on_burst: OnBurst | None = None
    ) -> Window:
        """Whole calls only: the time is what they really took, a little over `duration`."""
        opened = self._clock()
        seconds: list[float] = []
        steps: list[int] = []
        for calls, made, took, now in self._bursts(opened, self._stepper.call_limit or math.inf):
            if not seconds or seconds[-1] >= duration / slices:
                seconds.append(0.0)
                steps.append(0)
            seconds[-1] += took
            steps[-1] += made
            if (on_burst and on_burst(calls, made, took)) or now >= opened + duration:
                break
        return Window(tuple(seconds), tuple(steps))

    def _bursts(self, before: float, calls_left: float) -> Iterator[tuple[int, int, float, float]]:
        """Each one's calls, steps and seconds, and the time when it ended."""
        while calls_left > 0:
            calls = int(min(self._calls, calls_left))
            steps = self._stepper.run(calls)
            now = self._clock()
            # Growth is capped: an async pool's first calls return at once, and say nothing.
            fitting = calls * _BURST_SECONDS / max(now - before, 1e-9)
            self._calls = max(1, min(2 * calls, int(fitting)))
            yield calls, steps, now - before, now
            before, calls_left = now, calls_left - calls
