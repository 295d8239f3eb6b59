"""What is stored of a cell: each repeat as it ends, then the result that replaces them."""

import contextlib
import dataclasses
import itertools
import json
import socket
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from envscale.errors import UsageError
from envscale.jobs.availability import users_kind, why_unavailable
from envscale.jobs.methods import described
from envscale.jobs.program.metrics import curves_in_folder
from envscale.launcher.dispatch.runs import stored_profile
from envscale.study.attempts import Attempts
from envscale.study.folder import Study, known_secrets, read_versioned
from envscale.study.masking import Secrets
from envscale.study.records import from_data, to_json
from envscale.study.result import CellResult, Provenance
from envscale.study.resultfile import masked_samples, write_result
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec
from envscale.system.files import write_whole, writing

SET_ASIDE_REPEATS = "repeats/set-aside"

_FORMAT = "envscale-repeat"
_FORMAT_VERSION = 1


def _repeat_path(study: Study, cell: CellSpec, repeat: int) -> Path:
    return study.folder / "repeats" / f"{cell.id}.{repeat}.json"


def save_repeat(study: Study, cell: CellSpec, repeat: int, samples: Sequence[RankSample]) -> None:
    """Its name is its number, so however often it runs, it counts once."""
    path = _repeat_path(study, cell, repeat)
    with writing(path):
        path.parent.mkdir(exist_ok=True)
    set_aside_repeat(study, cell, repeat)  # one that could not be read
    masked = masked_samples(samples, Secrets(cell, known=known_secrets(study)))
    content = {"format": _FORMAT, "format_version": _FORMAT_VERSION, "samples": masked}
    write_whole(path, to_json(content))
    if cell.command:
        Attempts(study.repeat_folder(cell, repeat)).mark_stored()


def set_aside_repeat(study: Study, cell: CellSpec, repeat: int) -> None:
    """It no longer counts, but it may have taken days, so it is kept."""
    path = _repeat_path(study, cell, repeat)
    if not path.exists():
        return
    folder = study.folder / SET_ASIDE_REPEATS
    names = (folder / f"{path.stem}.try{n}.json" for n in itertools.count(1))
    with writing(folder):
        folder.mkdir(exist_ok=True)
        path.rename(next(name for name in names if not name.exists()))


def set_aside_repeats(study: Study, cell: CellSpec) -> None:
    for repeat in _saved_numbers(study, cell):
        set_aside_repeat(study, cell, repeat)


def _saved_numbers(study: Study, cell: CellSpec) -> list[int]:
    numbers = (path.suffixes[-2][1:] for path in study.folder.glob(f"repeats/{cell.id}.*.json"))
    return sorted(int(number) for number in numbers if number.isdigit())


def saved_repeats(study: Study, cell: CellSpec) -> dict[int, tuple[RankSample, ...]]:
    repeats = {}
    for repeat in _saved_numbers(study, cell):
        with contextlib.suppress(OSError, UsageError, ValueError, KeyError):  # it runs again
            content = read_versioned(_repeat_path(study, cell, repeat), _FORMAT, _FORMAT_VERSION)
            repeats[repeat] = from_data(tuple[RankSample, ...], content["samples"])
    return repeats


def commit(study: Study, result: CellResult, request: dict[str, Any] | None = None) -> None:
    """`request` is what this run, and not the first, asked of the scheduler."""
    config = json.loads(to_json(result.spec)) | study.origin.config
    config |= {"slurm": request, "overrides": study.origin.overrides}
    del config["axes"]
    result = dataclasses.replace(result, config=config)
    path = study.result_path(result.spec.id)
    curves = curves_in_folder(study.cell_folder(result.spec.id), result.spec.first_repeat)
    write_result(
        path, described(_labelled(study, result), users_kind), known_secrets(study), curves
    )
    if result.status == "ok":
        for repeat in {sample.repeat for sample in result.samples}:  # the result holds them now
            _repeat_path(study, result.spec, repeat).unlink(missing_ok=True)
        set_aside_repeats(study, result.spec)


def _labelled(study: Study, result: CellResult) -> CellResult:
    """With the partition where it ran, in place of the one that it was planned for."""
    place = result.provenance.slurm.get("place")
    if not place or stored_profile(study).name != "detect":
        return result
    label = "/".join([place, *result.spec.hardware.split("/")[1:]])
    spec = dataclasses.replace(result.spec, hardware=label)
    return dataclasses.replace(result, spec=spec)


def settle_unavailable(study: Study, cells: Iterable[CellSpec]) -> list[CellSpec]:
    """Record the cells that cannot run with this installation, and return the others."""
    runnable = []
    for cell in cells:
        if (reason := why_unavailable(cell)) is None:
            runnable.append(cell)
        elif not study.result_path(cell.id).exists():
            provenance = Provenance(study.folder.name, socket.gethostname(), time.time())
            commit(study, CellResult(cell, "unavailable", reason, provenance=provenance))
    return runnable


def set_aside(study: Study, cells: Iterable[CellSpec], folder: Path) -> None:
    """Make room for another try. The old results keep a name that no report reads."""
    for cell in cells:
        if (path := study.result_path(cell.id)).exists():
            (folder / "replaced").mkdir(exist_ok=True)
            path.replace(folder / "replaced" / f"{path.name}.old")
