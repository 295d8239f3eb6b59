"""One HDF5 file per cell, written whole and renamed into place. docs/analysis.md describes it."""

import contextlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from envscale.errors import UsageError
from envscale.study.curve import Curves, store_curves
from envscale.study.masking import Secrets, may_hold_secret
from envscale.study.records import from_data, from_json, to_json
from envscale.study.result import CellResult, CellSummary, Outcome
from envscale.study.sample import RankSample
from envscale.system.files import write_whole

FORMAT = "envscale-cell"
FORMAT_VERSION = 2
SUFFIX = ".h5"

_Outcome = TypeVar("_Outcome", bound=Outcome)
_DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError, OverflowError)
_SAMPLE_TABLE = np.dtype(
    [(name, "<i8") for name in ("repeat", "node", "rank", "steps", "frame_skip", "warmup_steps")]
    + [(name, "<f8") for name in ("seconds", "started_at", "cpu_seconds")]
)


class ResultError(UsageError):
    """A file that cannot be read as a result. The message names it."""


def write_result(
    path: Path, result: CellResult, known_secrets: Iterable[str] = (), curves: Curves | None = None
) -> None:
    """Readers see the old file or the whole new one, whenever this process is killed."""
    result = _masked(result, Secrets(result.spec, result.config, known=known_secrets))
    image = io.BytesIO()  # built in memory, so HDF5 never locks or half-writes a shared file
    with h5py.File(image, "w") as file:
        store_result(file, result, curves)
    write_whole(path, image.getvalue())


def store_result(file: h5py.Group, result: CellResult, curves: Curves | None = None) -> None:
    columns = _SAMPLE_TABLE.names or ()
    rows = [tuple(getattr(sample, name) for name in columns) for sample in result.samples]
    file.attrs["format"] = np.bytes_(FORMAT)
    file.attrs["format_version"] = FORMAT_VERSION if curves else 1  # which older releases open
    file.attrs["summary"] = to_json(result.summary())
    file["samples"] = np.array(rows, dtype=_SAMPLE_TABLE)
    file["ranks"] = to_json(result.samples)
    file["config"] = to_json(result.config)
    file["topology"] = _storable(result.topology_xml)
    file["log"] = _storable(result.log)
    store_curves(file, curves or {})


def _masked(record: _Outcome, secrets: Secrets) -> _Outcome:
    return from_data(type(record), _masked_fields(json.loads(to_json(record)), secrets))


def _masked_fields(fields: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    """Of a result, a summary, a sample or a cause, whose evidence quotes a command line."""
    masked = dict(fields)
    for name, value in fields.items():
        if name in ("spec", "config", "recipe"):
            masked[name] = secrets.masked(value)
        elif name in ("reason", "log", "evidence"):
            masked[name] = secrets.masked_output(value)
        elif name in ("samples", "causes"):
            masked[name] = [_masked_fields(each, secrets) for each in value]
    return masked


def masked_samples(samples: Sequence[Any], secrets: Secrets) -> list[dict[str, Any]]:
    """Records or JSON data, as JSON data."""
    return [_masked_fields(sample, secrets) for sample in json.loads(to_json(samples))]


def copy_result(source: h5py.Group, parent: h5py.Group, name: str) -> None:
    """Object by object, so that what this release does not know survives, but for secrets.

    Nothing is copied and then changed: HDF5 would leave the old bytes in the file.
    """
    stored = {key: _text(source, key) for key in ("ranks", "config", "log")}
    summary, config = json.loads(source.attrs["summary"]), json.loads(stored["config"])
    secrets = Secrets(summary["spec"], config)
    group = parent.create_group(name)
    group.attrs.update({**source.attrs, "summary": to_json(_masked_fields(summary, secrets))})
    group["ranks"] = to_json(masked_samples(json.loads(stored["ranks"]), secrets))
    group["config"] = to_json(secrets.masked(config))
    group["log"] = _storable(secrets.masked_output(stored["log"]))
    for key in source.keys() - stored.keys():
        source.copy(key, group)


def read_summary(path: Path) -> CellSummary:
    """The cheap read: attributes only. Raises ResultError."""
    with opened(path) as file:
        return summary_in(file)


def read_result(path: Path, group: str = "/") -> CellResult:
    """The whole result, from its own file or a group of a merged one. Raises ResultError."""
    with opened(path) as file:
        result = CellResult(
            **summary_in(file[group]).outcome(),
            samples=from_json(tuple[RankSample, ...], _text(file[group], "ranks")),
            config=json.loads(_text(file[group], "config")),
            topology_xml=_text(file[group], "topology"),
            log=_text(file[group], "log"),
        )
        return _masked(result, Secrets(result.spec, result.config))


def summary_in(group: h5py.Group) -> CellSummary:
    if not has_format(group, FORMAT, FORMAT_VERSION):
        raise ResultError("an HDF5 file, but not an envscale result")
    summary = from_json(CellSummary, _attribute(group, b"summary", h5py.string_dtype()))
    # 0.1.0 stored them as they were.
    if may_hold_secret(to_json([summary.spec, summary.reason, summary.causes])):
        return _masked(summary, Secrets(summary.spec))
    return summary


def has_format(group: h5py.Group, format: str, newest: int) -> bool:
    """Raises ResultError if it has, in a newer version."""
    try:
        if _attribute(group, b"format", "S32") != format.encode():
            return False
    except _DAMAGE:  # Another program's file has none, or one of another type.
        return False
    if (version := _attribute(group, b"format_version", np.int64)) > newest:
        raise ResultError(
            f"format {version} is newer than this envscale reads ({newest}); upgrade envscale"
        )
    return True


def _attribute(group: h5py.Group, name: bytes, dtype: Any) -> Any:
    """`group.attrs` finds out the type each time, which takes a sixth of a large report."""
    value = np.zeros((), dtype)
    h5py.h5a.open(group.id, name).read(value)
    return value.item()


@contextlib.contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Whatever goes wrong in the block is a ResultError that names the file."""
    try:
        # On a stream HDF5 takes no lock, which Lustre may lack; finished files never change.
        with path.open("rb") as stream, h5py.File(stream) as file:
            yield file
    except ResultError as error:
        raise ResultError(f"{path}: {error}") from None
    except _DAMAGE as error:
        raise ResultError(f"{path}: {_explain(error)}") from None


def _explain(error: Exception) -> str:
    text = " ".join(str(error).split())
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    if "signature not found" in text:
        return "not an HDF5 file"
    if "truncated file" in text:
        return "the file is truncated; copy it again, or delete it and resume the study"
    return f"damaged file ({text[:200]})"


def _text(group: h5py.Group, name: str) -> str:
    return str(group[name].asstr("utf-8")[()])


def _storable(text: str) -> bytes:
    """HDF5 strings hold neither NULs nor lone surrogates, and a crash can print both."""
    return text.replace("\0", "\ufffd").encode(errors="replace")
