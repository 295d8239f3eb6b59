"""A point is one figure, with the repeats pooled for it. Every ratio and winner is of points."""

import functools
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from envscale.analysis.cell import FIGURES, HOUR, RUNS, STEPS, value_text
from envscale.analysis.frame import Row
from envscale.study import estimates
from envscale.study.estimates import Estimate
from envscale.study.notation import number, plain
from envscale.system.groups import grouped
from envscale.system.text import counted

SHAPE = ("num_envs", "batch_size")
UNSETTLED, CONTINUED, SHARED = "*", "‡", "§"  # marks of a figure; those of a method are ≈ and †
LARGEST = 1e300  # Sums of larger metrics overflow, and np.nan_to_num writes one for infinity.
_REMARKS = ("status", "reason", "caveat", "approximate", "credit")


class Tally(NamedTuple):
    """A metric's values at one point."""

    values: list[float]
    planned: int  # how many there would be if none were left out
    left_out: list[str]  # such as "seed=3 ended as nan"
    seeds: list[str]  # that of each value


class Point:
    """Cells that are alike. Any other column of the frame is an attribute too, that of `head`."""

    def __init__(self, cells: Sequence[Row]) -> None:
        self.cells = cells
        self.ran = [cell for cell in cells if cell.ok]
        self.gaps = [cell for cell in cells if not cell.ok]
        self.ok = bool(self.ran)
        self.head = max(cells, key=lambda cell: (cell.ok, cell.status == "failed"))
        self.workers, self.settings = self.head.workers, self.head.settings
        self.unit: str = self.head.unit
        self.quantity: str = "seconds" if self.unit == RUNS else self.unit
        self.notation = plain if self.unit == RUNS else number
        self.is_pooled = len(cells) > 1
        self.samples = tuple(rate for cell in self.ran for rate in cell.rate)
        sets = tuple(name for cell in self.ran for name in cell.set_id)
        is_sequential = any(cell.precision for cell in self.ran)
        self.repeats = estimates.Repeats(self.samples, sets if any(sets) else (), is_sequential)

    def __getattr__(self, column: str) -> Any:
        return getattr(self.head, column)

    @functools.cached_property
    def rate(self) -> Estimate:
        return estimates.rate(self.repeats)

    @property
    def figure(self) -> Estimate:
        """As it is shown: whole runs by their seconds."""
        return self.rate.inverse(HOUR) if self.unit == RUNS else self.rate

    @property
    def name(self) -> str:
        return f"{self.method} on {self.env} at {counted(self.workers, 'worker')}"

    @property
    def shape(self) -> str:
        """The number of envs, and after a slash the batch where that is smaller."""
        envs, batch = map(self.settings.get, SHAPE)
        counts = () if envs is None else (envs,) if batch in (None, envs) else (envs, batch)
        return "/".join(map(value_text, counts))

    @property
    def nodes(self) -> int:
        nodes = self.settings.get("nodes")
        return nodes if type(nodes) is int and nodes > 0 else 1

    @property
    def typical(self) -> Row:
        """Of its cells, the one of median speed."""
        return sorted(self.ran, key=lambda cell: statistics.median(cell.rate))[len(self.ran) // 2]

    @property
    def left_out(self) -> str:
        """The cells of a pooled point that gave no figure, such as "seed=3 failed"."""
        gaps = self.gaps if self.is_pooled else []
        return "; ".join(f"{cell.pooled_over or cell.study} {_gap(cell)}" for cell in gaps)

    @property
    def steps_per_second(self) -> float | None:
        """A program's are known if it wrote the metric `steps`."""
        if not self.ok:
            return None
        if self.unit == RUNS:
            steps = statistics.median(self.tally("steps").values or [0])
            return self.rate.value / HOUR * steps if steps > 0 else None
        per_step = 1 if self.unit == STEPS else self.frame_skip
        return self.rate.value / per_step if per_step else None

    @property
    def metrics(self) -> list[str]:
        written = (each for cell in self.cells for each in cell.measures if each)
        return list(dict.fromkeys(name for each in written for name in each))

    def summary(self, figure: str) -> float | None:
        """One of the FIGURES, over its cells."""
        values = [value for cell in self.ran if (value := getattr(cell, figure)) is not None]
        return FIGURES[figure].summary(values) if values else None

    def tally(self, metric: str) -> Tally:
        """Runs of one seed say the same of a metric, so among several seeds they count as one."""
        seeds = grouped(self.ran + self.gaps, lambda cell: cell.pooled_over)
        values, planned, left_out, names = [], 0, [], list[str]()
        for seed, cells in seeds.items():
            runs = [outcome for cell in cells for outcome in _outcomes(cell, metric)]
            finite = [outcome for outcome in runs if not isinstance(outcome, str)]
            for repeat, outcome in enumerate(runs):
                if isinstance(outcome, str):
                    name = f"{seed} repeat {repeat}" if len(runs) > 1 or not seed else seed
                    left_out.append(f"{name} {outcome}".lstrip())
            values += [statistics.median(finite)] if finite and len(seeds) > 1 else finite
            planned += 1 if len(seeds) > 1 else len(runs)
            names += [seed] * (len(values) - len(names))
        return Tally(values, planned, left_out, names)

    def record(self) -> dict[str, Any]:
        """The figure, with all that must not be parted from it."""
        fps, low, high = self.rate if self.ok else (None, None, None)
        return {
            **{name: getattr(self.head, name) for name in ("hardware", "env", "method", "workers")},
            **{"fps": fps, "fps_low": low, "fps_high": high, "unit": self.unit},
            "steps_per_second": self.steps_per_second,
            "seconds": self.figure.value if self.ok and self.unit == RUNS else None,
            **{name: getattr(self.head, name) for name in _REMARKS},
            "repeats": len(self.samples),
            "left_out": self.left_out,
            "unsettled": next((cell.unsettled for cell in self.ran if cell.unsettled), ""),
            "shared": any(map(is_shared, self.cells)),
            "earlier_attempts": sum(cell.earlier_attempts for cell in self.ran),
        }


def _gap(cell: Row) -> str:
    """Its status, as the rest of a sentence."""
    return "failed" if cell.status == "failed" else f"is {cell.status}"


def _outcomes(cell: Row, metric: str) -> list[float | str]:
    """Each repeat's value, or why it has none."""
    if not cell.ok:
        return [_gap(cell)]
    values = [each.get(metric, "wrote no value") for each in cell.measures if each is not None]
    return [v if isinstance(v, str) or abs(v) < LARGEST else f"ended as {v}" for v in values]


def gaps_in(points: Iterable[Point]) -> list[Row]:
    return [cell for point in points for cell in point.gaps]


def is_shared(cell: Row) -> bool:
    """Whether other cells may have run beside it."""
    return cell.settings.get("concurrent") is True


def marks_of(points: Iterable[Point | None]) -> str:
    """For a figure that rests on all these points."""
    ran = [cell for point in points if point for cell in point.ran]
    unsettled = UNSETTLED if any(cell.unsettled for cell in ran) else ""
    shared = SHARED if any(map(is_shared, ran)) else ""
    return unsettled + shared + (CONTINUED if any(cell.earlier_attempts for cell in ran) else "")


class Ratio:
    """How many times as fast a point is as a baseline, times a factor."""

    def __init__(self, point: Point, baseline: Point | None, factor: float = 1.0) -> None:
        self.point, self.baseline, self._factor = point, baseline, factor

    @property
    def sides(self) -> list[Point]:
        return [self.point, self.baseline] if self.baseline else [self.point]

    @functools.cached_property
    def estimate(self) -> Estimate | None:
        if not (self.baseline and self.baseline.ok and self.point.ok):
            return None
        if self.point is self.baseline:
            return Estimate(self._factor)
        return estimates.ratio(self.point.repeats, self.baseline.repeats).times(self._factor)

    @property
    def marks(self) -> str:
        return marks_of(self.sides)

    @property
    def is_paired(self) -> bool:
        """Whether it is from sets in which the two took turns."""
        baseline = self.baseline
        return bool(baseline and estimates.paired_ratios(self.point.repeats, baseline.repeats))


def speed_of(point: Point) -> float:
    """For ranking: a failure says more than a cell that has not run."""
    return point.rate.value if point.ok else 0 if point.status == "failed" else -1


def contenders(points: Iterable[Point]) -> list[Point]:
    """The fastest point, and all that it does not beat. A winner is alone in this list."""
    ran = sorted((point for point in points if point.ok), key=speed_of, reverse=True)
    if not ran:
        return []
    first = next((point for point in ran[1:] if _beats(point, ran[0])), ran[0])
    return [first, *(point for point in ran if point is not first and not _beats(first, point))]


def _beats(point: Point, other: Point) -> bool:
    """Beyond doubt. Points that did not take turns must also have intervals that lie apart."""
    if estimates.verdict(estimates.ratio(point.repeats, other.repeats)) != "faster":
        return False
    return Ratio(point, other).is_paired or (point.rate.low or 0) > (other.rate.high or 0)
