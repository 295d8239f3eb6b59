"""A training loop's time by phase, and the causes that follow from it."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

from envscale.diagnose.causes import MIN_USUAL_LOSS, ranked, time_text
from envscale.study.sample import Cause

FOLDER_VARIABLE = "ENVSCALE_TIMER_FOLDER"  # where a watched command's timers publish their splits
LEARNER_ADVICE = (
    "Workers that only step envs do not shorten learning. Those of `envscale train ENV` do: it is "
    "PPO with a whole learner on each core. Or make fewer, larger updates with more envs and a "
    "higher learning rate, for example "
    "`config.training(minibatch_size=500, num_epochs=10, lr=1e-3)` in RLlib or "
    "`PPO(..., n_steps=256, batch_size=256, learning_rate=1e-3)` on 8 envs in Stable-Baselines3, "
    "and check that the return holds; or give the learner a GPU."
)
INFERENCE_ADVICE = (
    "Run the policy once on a larger batch, and let envs step meanwhile: "
    "`envscale.make(env, num_envs=128, batch_size=64)` with `recv` and `send`."
)
_OTHER_ADVICE = (
    "Find what runs between the timed blocks, such as logging, copies or evaluation: "
    "`python -m cProfile -s cumtime train.py`."
)


@dataclass(frozen=True)
class Split:
    """Seconds in each phase."""

    env: float = 0.0
    inference: float = 0.0
    learning: float = 0.0
    other: float = 0.0

    @property
    def total(self) -> float:
        return self.env + self.inference + self.learning + self.other

    @property
    def max_speedup(self) -> float:
        """What the loop would gain if its envs took no time: Amdahl's limit on more workers."""
        serial = self.inference + self.learning + self.other
        if not self.env:
            return 1.0
        return self.total / serial if serial else math.inf

    def _outlook(self) -> str:
        if self.max_speedup > 100:
            return "Nearly all of the time is the envs': more workers can help."
        return f"More workers can make this loop at most {self.max_speedup:.2f}x as fast."

    def __str__(self) -> str:
        if not self.total:
            return "Nothing has been timed yet."
        rows = [
            f"{phase:<10}{time_text(seconds):>9}{seconds / self.total:>6.0%}"
            for phase, seconds in vars(self).items()
        ]
        return "\n".join([*rows, self._outlook()])


class ParallelSplit(Split):
    """Of a loop that every worker runs whole, so that no phase is serial."""

    @property
    def max_speedup(self) -> float:
        return math.inf

    def _outlook(self) -> str:
        return "Every worker has a share of each phase: more workers can help."


def published_split(folder: Path) -> Split | None:
    """That of the timer which has run longest."""
    published = (json.loads(path.read_text()) for path in folder.glob("*.json"))
    splits = ((ParallelSplit if parallel else Split)(**seconds) for parallel, seconds in published)
    return max((split for split in splits if split.total), key=lambda s: s.total, default=None)


def split_causes(split: Split) -> list[Cause]:
    if isinstance(split, ParallelSplit):
        return []
    return ranked(
        Cause(
            name,
            seconds / split.total,
            f"{what} takes {seconds / split.total:.0%} of the loop and the envs "
            f"{split.env / split.total:.0%}, so more workers can make it at most "
            f"{split.max_speedup:.2f}x as fast.",
            advice,
        )
        for name, what, seconds, advice in (
            ("learner_bound", "Learning", split.learning, LEARNER_ADVICE),
            ("inference_bound", "Inference", split.inference, INFERENCE_ADVICE),
            ("loop_overhead", "Untimed code", split.other, _OTHER_ADVICE),
        )
        if seconds > MIN_USUAL_LOSS * split.total
    )
