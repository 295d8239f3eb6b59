import pytest

from envscale.jobs.timing.loop import TimingLoop


class Simulated:
    """Eight steps a call, on a clock of its own. The first `free_calls` take no time."""

    def __init__(self, call_seconds, free_calls=0):
        self.call_seconds, self.free_calls = call_seconds, free_calls
        self.calls = self.readings = 0

    def clock(self):
        self.readings += 1
        return max(0, self.calls - self.free_calls) * self.call_seconds

    def run(self, calls):
        self.calls += calls
        return 8 * calls


@pytest.mark.parametrize("call_seconds", [1e-7, 1e-4, 0.03, 7.0])
def test_the_rate_is_exact_and_the_window_barely_overruns(call_seconds):
    stepper = Simulated(call_seconds)
    loop = TimingLoop(stepper.run, stepper.clock)
    warmup_steps = loop.measure(0.5).steps
    window = loop.measure(2.0)
    assert warmup_steps + window.steps == 8 * stepper.calls
    assert window.steps / window.seconds == pytest.approx(8 / call_seconds)
    assert 2.0 <= window.seconds + 1e-9 <= 2.0 + max(call_seconds, 0.005) + 1e-6
    assert stepper.readings < 1000


def test_calls_that_return_at_once_do_not_cause_a_huge_burst():
    stepper = Simulated(0.1, free_calls=3)
    assert TimingLoop(stepper.run, stepper.clock).measure(1.0).seconds < 1.2


@pytest.mark.parametrize("call_seconds", [1e-6, 30.0])
def test_a_call_limit_ends_the_window(call_seconds):
    stepper = Simulated(call_seconds)
    assert TimingLoop(stepper.run, stepper.clock).measure(1000.0, call_limit=5).steps == 40
