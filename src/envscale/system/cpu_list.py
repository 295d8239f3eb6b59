"""The kernel's and numactl's notation for sets of CPUs or nodes: `0-3,8`."""

import itertools
from collections.abc import Iterable


def parse_list(text: str) -> frozenset[int]:
    numbers: set[int] = set()
    for item in filter(None, text.strip().split(",")):
        first, _, last = item.partition("-")
        numbers.update(range(int(first), int(last or first) + 1))
    return frozenset(numbers)


def format_list(numbers: Iterable[int]) -> str:
    steps = enumerate(sorted(set(numbers)))
    runs = ([n for _, n in run] for _, run in itertools.groupby(steps, lambda s: s[1] - s[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
