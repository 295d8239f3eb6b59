"""One HDF5 file per cell, written whole and renamed into place. docs/results.md has the layout."""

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
from envscale.study.masking import Secrets, may_hold_secret
from envscale.study.records import from_data, from_json, to_json
from envscale.study.result import CellResult, CellSummary
from envscale.study.sample import RankSample
from envscale.system.files import write_whole

FORMAT = "envscale-cell"
FORMAT_VERSION = 1
SUFFIX = ".h5"

_Outcome = TypeVar("_Outcome", CellResult, CellSummary)

_ONLY_IN_SUMMARY = ["spec", "status", "reason", "provenance", "exit_status", "whole_windows"]
_ONLY_IN_SUMMARY += ["caveat", "approximate", "recipe"]
_SAMPLE_TABLE = np.dtype(
    [(name, "<i8") for name in ("repeat", "node", "rank", "steps", "frame_skip", "warmup_steps")]
    + [(name, "<f8") for name in ("seconds", "started_at", "cpu_seconds")]
)


class ResultError(UsageError):
    """A file that cannot be read as a result. The message names it."""


class OtherFormatError(ResultError):
    """A sound HDF5 file that is not one cell's result; `format` is what it says it is."""

    def __init__(self, message: str, format: str = "") -> None:
        super().__init__(message)
        self.format = format


def write_result(path: Path, result: CellResult, known_secrets: Iterable[str] = ()) -> None:
    """Readers see the old file or the whole new one, whenever this process is killed."""
    result = _masked(result, Secrets(result.spec, result.config, known=known_secrets))
    image = io.BytesIO()  # built in memory, so HDF5 never locks or half-writes a shared file
    with h5py.File(image, "w") as file:
        store_result(file, result)
    write_whole(path, image.getvalue())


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
    stored = {key: source[key].asstr("utf-8")[()] for key in ("ranks", "config", "log")}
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
    with opened(path) as file_id:
        return _summary_in(file_id)


def read_result(path: Path, group: str = "/") -> CellResult:
    """The whole result, from its own file or a group of a merged one. Raises ResultError."""
    with opened(path) as file_id:
        return _result_in(h5py.Group(h5py.h5g.open(file_id, group.encode())))


def store_result(group: h5py.Group, result: CellResult) -> None:
    group.attrs["format"] = np.bytes_(FORMAT)
    group.attrs["format_version"] = FORMAT_VERSION
    group.attrs["summary"] = to_json(result.summary())
    columns = _SAMPLE_TABLE.names or ()
    rows = [tuple(getattr(sample, name) for name in columns) for sample in result.samples]
    group["samples"] = np.array(rows, dtype=_SAMPLE_TABLE)
    group["ranks"] = to_json(result.samples)
    group["config"] = to_json(result.config)
    group["topology"] = _storable(result.topology_xml)
    group["log"] = _storable(result.log)


def _result_in(group: h5py.Group) -> CellResult:
    summary = _summary_in(group.id)
    ranks, config, topology, log = (
        group[key].asstr("utf-8")[()] for key in ("ranks", "config", "topology", "log")
    )
    result = CellResult(
        samples=from_json(tuple[RankSample, ...], ranks),
        config=json.loads(config),
        topology_xml=topology,
        log=log,
        **{name: getattr(summary, name) for name in _ONLY_IN_SUMMARY},
    )
    return _masked(result, Secrets(result.spec, result.config))


def _storable(text: str) -> bytes:
    """HDF5 strings hold neither NULs nor lone surrogates, and a crash can print both."""
    return text.replace("\0", "\ufffd").encode(errors="replace")


def check_version(location: Any, newest: int) -> None:
    version = _attribute(location, b"format_version")
    if version > newest:
        raise ResultError(
            f"format {version} is newer than this envscale reads ({newest}); upgrade envscale"
        )


def _summary_in(location: Any) -> CellSummary:
    found = _attribute(location, b"format") if h5py.h5a.exists(location, b"format") else b""
    if found != FORMAT.encode():
        said = found.decode(errors="replace") if isinstance(found, bytes) else ""
        raise OtherFormatError("an HDF5 file, but not an envscale result", said)
    check_version(location, FORMAT_VERSION)
    summary = from_json(CellSummary, _attribute(location, b"summary"))
    # 0.1.0 stored them as they were.
    if may_hold_secret(to_json([summary.spec, summary.reason, summary.causes])):
        return _masked(summary, Secrets(summary.spec))
    return summary


def _attribute(location: Any, name: bytes) -> Any:
    """h5py's low-level calls, which take half the time of `attrs` on a small file."""
    attribute = h5py.h5a.open(location, name)
    if attribute.shape != ():
        return None
    value = np.empty((), attribute.dtype)
    attribute.read(value)
    return value.item()


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    """HDF5's id of a file. Whatever goes wrong in the block is a ResultError that names it."""
    try:
        with contextlib.ExitStack() as stack:
            file_id = _open(path, stack)
            stack.callback(file_id.close)
            yield file_id
    except ResultError as error:
        error.args = (f"{path}: {error}",)
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError) as error:
        raise ResultError(f"{path}: {_explain(error)}") from None


def _open(path: Path, stack: contextlib.ExitStack) -> Any:
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_file_locking(False, True)  # finished files never change; Lustre may lack locks
    access.set_fclose_degree(h5py.h5f.CLOSE_STRONG)
    try:
        return h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, fapl=access)
    except OSError as error:
        if error.errno:
            raise
    # This process may have it open with other settings. Behind a stream, HDF5 does not know it.
    access.set_fileobj_driver(h5py.h5fd.fileobj_driver, stack.enter_context(path.open("rb")))
    return h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, fapl=access)


def _explain(error: Exception) -> str:
    text = " ".join(str(error).split())
    if "unable to lock" in text.lower():
        return "cannot lock the file; unset HDF5_USE_FILE_LOCKING, or set it to FALSE"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    if "signature not found" in text:
        return "not an HDF5 file"
    if "truncated file" in text:
        return "the file is truncated; copy it again, or delete it and resume the study"
    return f"damaged file ({text[:200]})"
