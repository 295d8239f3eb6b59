"""Users' seeds as the C pool's `es_seed` rows."""

import secrets

import numpy as np
from numpy.typing import NDArray

_WORD = (1 << 64) - 1


def fresh_seed(limit: int | None) -> int:
    """For an env whose first reset has no seed."""
    return secrets.randbits(128) if limit is None else secrets.randbelow(limit)


def seed_rows(seeds: list[int | None]) -> NDArray[np.uint64]:
    rows = np.zeros((len(seeds), 5), np.uint64)
    for env_id, seed in enumerate(seeds):
        if seed is not None:
            generator = np.random.PCG64(seed).state["state"]
            state, increment = generator["state"], generator["inc"]
            words = (seed, state, state >> 64, increment, increment >> 64)
            rows[env_id] = [word & _WORD for word in words]
    return rows
