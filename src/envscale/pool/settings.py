"""The arguments of `make` that every engine shares, checked."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gymnasium.vector import AutoresetMode

from envscale.errors import unknown_name
from envscale.pool.places import mask_before_pinning, spread
from envscale.system.cpus import allowed_cpus, cpu_quota, cpus_within_quota

MAX_ENVS = 1 << 24
MAX_THREADS = 4096


@dataclass(frozen=True)
class Settings:
    num_envs: int
    batch_size: int
    num_threads: int  # at most num_envs
    cpus: tuple[int, ...] | None  # one per thread, all inside the inherited mask
    autoreset_mode: AutoresetMode
    copy: bool  # False allows a later call to overwrite returned arrays
    # For unpinned workers, where the calling thread's own mask is only its place in another pool.
    allowed_cpus: tuple[int, ...] | None = None


def whole_number(name: str, value: Any, low: int, high: int | None = None) -> int:
    """`value` as an int from `low` to `high`, or an error that names the argument."""
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if number < low or (high is not None and number > high):
        bounds = f"at least {low}" if high is None else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be {bounds}, not {number}")
    return number


def check_settings(
    num_envs: int,
    batch_size: int | None,
    num_threads: int | None,
    cpus: Iterable[int] | str | None,
    autoreset_mode: AutoresetMode | str,
    copy: bool,
) -> Settings:
    num_envs = whole_number("num_envs", num_envs, 1, MAX_ENVS)
    if batch_size is None:
        batch_size = num_envs
    batch_size = whole_number(f"batch_size (with num_envs={num_envs})", batch_size, 1, num_envs)
    earlier_mask = mask_before_pinning()
    allowed = earlier_mask or allowed_cpus()
    is_auto = isinstance(cpus, str) and cpus == "auto"
    pinned = None if cpus is None or is_auto else _named_cpus(cpus, allowed)
    if num_threads is None:
        num_threads = len(pinned) if pinned else cpus_within_quota(len(allowed), cpu_quota())
    num_threads = min(whole_number("num_threads", num_threads, 1, MAX_THREADS), num_envs)
    if is_auto:
        pinned = spread(allowed, num_threads)
    elif pinned is not None:
        if len(pinned) < num_threads:
            raise ValueError(
                f"cpus names {len(pinned)} CPUs for {num_threads} threads: give one per thread"
            )
        pinned = pinned[:num_threads]
    mode = _autoreset_mode(autoreset_mode)
    return Settings(num_envs, batch_size, num_threads, pinned, mode, bool(copy), earlier_mask)


def _named_cpus(cpus: Iterable[int] | str, allowed: tuple[int, ...]) -> tuple[int, ...]:
    if isinstance(cpus, str) or not isinstance(cpus, Iterable):
        raise TypeError(f"cpus must be 'auto' or a list of CPU numbers, not {cpus!r}")
    chosen = []
    for cpu in cpus:
        chosen.append(whole_number("each of cpus", cpu, 0))
        if cpu not in allowed:
            raise ValueError(f"CPU {cpu} is outside this process's CPUs, {sorted(allowed)}")
        if len(chosen) > MAX_THREADS:
            raise ValueError(f"cpus may name at most {MAX_THREADS} CPUs")
    if not chosen:
        raise ValueError("cpus is empty: name one CPU per thread, or leave it out")
    return tuple(chosen)


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    if isinstance(mode, AutoresetMode):
        return mode
    spelling = str(mode).replace("_", "").replace("-", "").casefold()
    for known in AutoresetMode:
        if spelling == known.value.casefold():
            return known
    raise ValueError(unknown_name("autoreset_mode", str(mode), (m.value for m in AutoresetMode)))
