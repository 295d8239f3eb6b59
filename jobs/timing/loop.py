"""The timing loop: count steps for a fixed time, and read the clock seldom."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
    def joined(cls, windows: Sequence["Window"], slices: int = SLICES) -> "Window":
        """Turns as one window, with neighbours merged to keep it under twice `slices` parts."""
        seconds = [part for window in windows for part in window.slice_seconds]
        steps = [part for window in windows for part in window.slice_steps]
        size = max(1, len(steps) // slices)
        starts = range(0, len(steps), size)
        return cls(
            tuple(math.fsum(seconds[start : start + size]) for start in starts),
            tuple(sum(steps[start : start + size]) for start in starts),
        )


class TimingLoop:
    """Steps in bursts, sized from the rate so far. `run(calls)` returns the steps that it made."""

    def __init__(
        self, run: Callable[[int], int], clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self._run, self._clock = run, clock
        self._calls = 1

    def measure(
        self,
        duration: float,
        slices: int = SLICES,
        on_burst: OnBurst | None = None,
        call_limit: float = math.inf,
    ) -> Window:
        """At least one call, and whole ones only: the time is a little over `duration`."""
        opened = before = self._clock()
        seconds: list[float] = []
        steps: list[int] = []
        while call_limit > 0:
            calls = int(min(self._calls, call_limit))
            made = self._run(calls)
            now = self._clock()
            took, before = now - before, now
            call_limit -= calls
            # Growth is capped: an async pool's first calls return at once, and say nothing.
            self._calls = max(1, min(2 * calls, int(calls * _BURST_SECONDS / max(took, 1e-9))))
            if not seconds or seconds[-1] >= duration / slices:
                seconds.append(0.0)
                steps.append(0)
            seconds[-1] += took
            steps[-1] += made
            if (on_burst and on_burst(calls, made, took)) or now >= opened + duration:
                break
        return Window(tuple(seconds), tuple(steps))
