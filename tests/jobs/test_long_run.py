"""Simulated pools, on a clock of their own, whose long-run rates are known exactly."""

import itertools
import random

import pytest

from envscale.jobs.methods.stepper import Stepper
from envscale.jobs.timing.long_run import TOLERANCE, LongRun, overtime
from envscale.jobs.timing.loop import TimingLoop, Window
from envscale.jobs.timing.pacing import why_not_stop

STEP = 0.001


class Pool(Stepper):
    """A for-loop over envs. Each reset takes the place of the step after an episode's last."""

    reset_lag = 1

    def __init__(self, num_envs, lengths, reset, delay=lambda: 0.0):
        self.lengths, self.reset, self.delay = lengths, reset, delay
        self.left = [next(lengths) for _ in range(num_envs)]
        self.episode_ends, self.now = [], 0.0
        self.reset_delay = lambda: 0.0

    def run(self, calls):
        for _ in range(calls):
            self.now += sum(STEP + self.delay() if left else self.reset for left in self.left)
            self.left = [left - 1 if left else next(self.lengths) for left in self.left]
            if self.episode_ends is not None:
                self.episode_ends.append(self.left.count(0))
        return calls * len(self.left)

    def time_reset(self):
        seconds = len(self.left) * self.reset
        self.now += seconds + self.reset_delay()
        return seconds


def measured(pool, warmup=0.2, turn=None, elsewhere=0.0):
    """A repeat of one second: its window, and its doubt."""
    run = LongRun(pool, len(pool.left), 1.0, expects_slow_calls=True)
    run.time_resets(lambda: pool.now)
    run.least_elsewhere = elsewhere
    loop, windows, jitter = TimingLoop(pool.run, lambda: pool.now), [], random.Random(0)
    loop.measure(warmup, 1, run.uncounted)
    while not run.finished:
        if turn:
            loop.measure(0.004, 1, run.leading_in)
        seconds = turn * jitter.uniform(0.75, 1.25) if turn else 1 + overtime(1.0)
        windows.append(loop.measure(seconds, 1, run.counted))
    run.close()
    return Window.joined([*run.counted_early, *windows]), run.doubt


@pytest.mark.parametrize("turn", [None, 0.05])
def test_with_equal_episodes_a_rate_is_right_or_in_doubt(turn):
    draw, sure = random.Random(1), 0
    for _ in range(150):
        num_envs, length = draw.choice([1, 2, 4, 16]), int(10 ** draw.uniform(1, 3.5))
        reset = 10 ** draw.uniform(-3, 0)
        pool = Pool(num_envs, itertools.repeat(length), reset)
        window, doubt = measured(pool, draw.uniform(0, 0.4), turn)
        truth = (length + 1) / (length * STEP + reset)
        if not doubt:
            sure += 1
            assert window.steps / window.seconds == pytest.approx(truth, rel=1.2 * TOLERANCE)
        elif num_envs * (length + 1) / truth < 1:
            pytest.fail(f"there was time for several episodes, yet {doubt}")
    assert sure > 75


def test_with_varied_episodes_rates_without_doubt_centre_on_the_truth():
    draw = random.Random(2)
    lengths = iter(lambda: draw.randint(1, 39), None)
    repeats = [measured(Pool(4, lengths, 0.02)) for _ in range(30)]
    rates = [window.steps / window.seconds for window, doubt in repeats if not doubt]
    assert len(rates) == 30
    assert sum(rates) / 30 == pytest.approx(21 / (20 * STEP + 0.02), rel=TOLERANCE)


def test_a_cheap_reset_costs_no_overtime_and_ends_the_counting():
    pool = Pool(1, itertools.repeat(30), STEP)
    window, doubt = measured(pool)
    assert window.seconds < 1.01 and not doubt and pool.episode_ends is None


def test_the_length_that_another_cell_found_settles_it_or_saves_the_overtime():
    def repeat(reset, elsewhere):
        window, doubt = measured(Pool(16, itertools.repeat(1000), reset), elsewhere=elsewhere)
        return round(window.seconds), bool(doubt)

    assert repeat(0.015, elsewhere=0) == (6, True)
    assert repeat(0.015, elsewhere=1000) == (1, False)
    assert repeat(0.5, elsewhere=1000) == (1, True)


@pytest.mark.parametrize(("delay", "in_doubt"), [(0.06, False), (0.5, True)])
def test_a_rare_slow_step_is_counted_until_one_more_would_not_matter(delay, in_doubt):
    delays = itertools.cycle([0.0] * 699 + [delay])
    window, doubt = measured(Pool(1, itertools.repeat(10**9), 0.0, delays.__next__))
    assert ("slow call" in doubt) == in_doubt
    if not in_doubt:
        truth = 700 / (700 * STEP + delay)
        assert window.steps / window.seconds == pytest.approx(truth, rel=TOLERANCE)


@pytest.mark.parametrize("slow_trial", [0, 1, 7])
def test_a_reset_that_is_seldom_slow_raises_doubt_though_the_window_has_none(slow_trial):
    pool = Pool(1, itertools.repeat(30), STEP)
    pool.reset_delay = (0.5 * (trial == slow_trial) for trial in itertools.count()).__next__
    _, doubt = measured(pool)
    assert doubt == "some resets take 0.50 s longer than others"


class Simulator:
    """It works, then waits until its next step is due. Its machine is noisy."""

    def __init__(self, work, period, catches_up=True, seed=0):
        self.work, self.period, self.catches_up = work, period, catches_up
        self.now = self.due = 0.0
        self.random = random.Random(seed)

    def step(self):
        self.due = (self.due if self.catches_up else max(self.due, self.now)) + self.period
        self.now = max(self.due, self.now + self.work * self.random.uniform(0.9, 1.1))

    def sleep(self, seconds):
        self.now += seconds

    def verdict(self):
        return why_not_stop(self.step, 1, lambda: self.now, self.sleep)


@pytest.mark.parametrize("period", [1e-4, 0.005, 0.1])
@pytest.mark.parametrize("busy", [0.001, 0.4, 0.85])
def test_a_simulator_that_makes_up_for_a_stop_is_found_out(period, busy):
    assert "wall clock" in Simulator(busy * period, period).verdict()
    assert not Simulator(busy * period, period, catches_up=False).verdict()


def test_noise_is_seldom_taken_for_a_clock():
    assert sum(bool(Simulator(0.005, 0, seed=seed).verdict()) for seed in range(200)) <= 4
