"""Whether an env keeps to the wall clock, and so makes up for time in which it was stopped."""

import statistics
import time
from collections.abc import Callable

_STRETCH_SECONDS = 0.02
_LEAST_CALLS, _MOST_CALLS = 3, 1000
_SLOWEST_CALL_SECONDS = 0.25
_LEAST_GAIN = 0.04
# A shared machine changes speed by itself, but does not follow our stops time after time.
_GAINS_TO_CONVICT, _MISSES_TO_CLEAR = 4, 2


def why_not_stop(
    call: Callable[[], object],
    waiting_calls: int,
    clock: Callable[[], float] = time.perf_counter,
    sleep: Callable[[float], None] = time.sleep,
) -> str:
    """Empty if a pool steps no faster after a stop, once `waiting_calls` have used up its queue."""

    def call_seconds(calls: int) -> float:
        times = []
        for _ in range(calls):
            began = clock()
            call()
            times.append(clock() - began)
        return max(statistics.median(times), 1e-9)

    call()
    steady = call_seconds(_LEAST_CALLS)
    if steady > _SLOWEST_CALL_SECONDS:
        return "its calls are too slow for short turns"
    calls = min(max(_LEAST_CALLS, round(_STRETCH_SECONDS / steady)), _MOST_CALLS)
    gains = misses = 0
    while gains < _GAINS_TO_CONVICT and misses < _MISSES_TO_CLEAR:
        steady = call_seconds(calls)
        stop_seconds = (waiting_calls + calls) * steady  # so it is behind throughout those calls
        sleep(stop_seconds)
        call_seconds(waiting_calls)
        gain = steady / call_seconds(calls) - 1
        if gain < _LEAST_GAIN:
            misses += 1
            continue
        gains += 1
        caught_up = clock() + stop_seconds / gain
        while clock() < caught_up:
            call()
    return "its env keeps to the wall clock" if gains == _GAINS_TO_CONVICT else ""
