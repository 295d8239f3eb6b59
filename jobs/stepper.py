"""An open pool, as the timing loop sees it."""

from abc import ABC, abstractmethod


class Stepper(ABC):
    frame_skip = 1

    @abstractmethod
    def run(self, calls: int) -> int:
        """Step `calls` batches, and return how many env steps that was."""
