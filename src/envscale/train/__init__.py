"""PPO over MPI ranks, each with its own envs and a whole learner.

    config -> loop: rollout (networks, spaces) -> ppo -> folder

PyTorch is imported only on use.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from envscale.errors import UsageError

__all__ = ["load"]


def load(out: str | os.PathLike[str]) -> Callable[[Any], Any]:
    """The policy of a run's last checkpoint: from a batch of observations to their actions."""
    from envscale.train.checkpoint import read_policy

    if Path(out).is_file():
        raise UsageError(f"{out} is a file; give the run's folder")
    return read_policy(Path(out)).act
