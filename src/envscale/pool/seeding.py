"""Users' seeds and options as the C pool's `es_reset`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from envscale._native import ffi, lib
from envscale.pool.arguments import Seeds, first_seed, seed_list

_UNKNOWN = (1 << 128) - 1


def seed_fields(seed: Seeds, num_envs: int, limit: int | None) -> dict[str, Any]:
    """The members of `es_reset` that hold the seeds."""
    if seed is None:
        return {}
    if isinstance(seed, str) or np.ndim(seed) == 0:  # type: ignore[arg-type]
        return _as_words([first_seed(seed, num_envs, limit)])
    if _is_plain_array(seed, num_envs, limit):
        words = np.array(seed, "<u8").view("<u4")
        fields = {"seeds": ffi.from_buffer("uint32_t[]", words), "seed_words": 2}
        has_seed = bytes([True]) * num_envs
    else:
        seeds = seed_list(seed, num_envs, limit)
        fields = _as_words([each or 0 for each in seeds])
        has_seed = bytes(each is not None for each in seeds)
    return fields | {"has_seed": ffi.from_buffer("uint8_t[]", has_seed)}


def last_seeds(words: bytes) -> tuple[int, ...]:
    """From `es_pool_seeds`. Gymnasium writes an unknown seed as -1."""
    seeds = (int.from_bytes(words[at : at + 16], "little") for at in range(0, len(words), 16))
    return tuple(-1 if seed == _UNKNOWN else seed for seed in seeds)


def _is_plain_array(seed: Any, num_envs: int, limit: int | None) -> bool:
    if not isinstance(seed, np.ndarray) or seed.shape != (num_envs,) or seed.dtype.kind not in "iu":
        return False
    return int(seed.min()) >= 0 and (limit is None or int(seed.max()) < limit)


def _as_words(seeds: Sequence[int]) -> dict[str, Any]:
    count = max(seeds).bit_length() // 32 + 1
    if count > lib.ES_MAX_SEED_WORDS:
        raise ValueError(f"a seed must have fewer than {32 * lib.ES_MAX_SEED_WORDS:,} bits")
    words = b"".join([seed.to_bytes(4 * count, "little") for seed in seeds])
    return {"seeds": ffi.from_buffer("uint32_t[]", words), "seed_words": count}
