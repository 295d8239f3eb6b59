import dataclasses
import json
import os
import random
from pathlib import Path

import h5py
import made_up_results
import pytest

from envscale.study.resultfile import ResultError, read_result, read_summary, write_result
from envscale.study.sample import Conditions

# Written by `envscale run`. Never regenerate it: users hold files like it.
VERSION_1 = Path(__file__).parent / "data/cell.v1.h5"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "cell.h5").write_bytes(VERSION_1.read_bytes())
    return tmp_path / "cell.h5"


def test_a_file_of_version_1_still_reads():
    result, summary = read_result(VERSION_1), read_summary(VERSION_1)
    assert (result.status, result.spec.env.id, result.spec.workers) == ("ok", "Ant-v5", 2)
    assert result.spec.id == "ant-native_sync-w2-a05160f1e900"
    assert [sample.steps for sample in result.samples] == [144, 172]
    assert summary.frames_per_second == tuple(5 * s.steps / s.seconds for s in result.samples)
    assert result.samples[0].planned.cpus == (0, 1) and result.samples[0].observed.threads
    assert summary.versions["mujoco"] == "4.2.0"
    assert "<topology" in result.topology_xml and result.config


def test_the_layout_is_the_documented_one(path):
    write_result(path, read_result(VERSION_1))
    with h5py.File(path) as new, h5py.File(VERSION_1) as old:
        assert set(new) == {"samples", "ranks", "config", "topology", "log"}
        assert (new.attrs["format"], new.attrs["format_version"]) == (b"envscale-cell", 1)
        assert new["samples"][()].tobytes() == old["samples"][()].tobytes()
        assert new["samples"].dtype == old["samples"].dtype
        assert json.loads(new.attrs["summary"]).keys() >= json.loads(old.attrs["summary"]).keys()


def test_a_result_comes_back_as_it_was_written(path):
    result = made_up_results.result(extras={"return": -1.5}, kwargs={"name": "é\n\"'", "n": [1]})
    write_result(path, result)
    assert read_result(path) == result
    assert read_summary(path) == result.summary()


def test_whatever_a_crash_printed_can_be_stored(path):
    failed = made_up_results.result(status="failed", reason="a\0b\udcff", rates=())
    write_result(path, dataclasses.replace(failed, log="a\0b\udcff"))
    assert (read_result(path).reason, read_result(path).log) == (failed.reason, "a\ufffdb?")


def test_ranks_are_summed_and_their_worst_conditions_kept():
    result = made_up_results.result(rates=(100, 200), frame_skip=4)
    noisy = Conditions(foreign_share=0.5)
    second = [
        dataclasses.replace(s, rank=1, seconds=500.0, conditions=noisy) for s in result.samples
    ]
    summary = dataclasses.replace(result, samples=(*result.samples, *second)).summary()
    assert (summary.steps_per_second, summary.frames_per_second) == ((300, 600), (1200, 2400))
    assert summary.ranks == 2
    assert [each.foreign_share for each in summary.conditions] == [0.5, 0.5]


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"cell\.h5: the disk is full"):
        write_result(path, made_up_results.result())
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == VERSION_1.read_bytes()


def test_keys_of_a_later_release_are_skipped(path):
    with h5py.File(path, "r+") as file:
        file.attrs["summary"] = json.dumps(json.loads(file.attrs["summary"]) | {"joules": 3})
    assert read_summary(path) == read_summary(VERSION_1)


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("format_version", 3, "format 3 is newer.*upgrade envscale"),
        ("format_version", "one", "damaged"),
        ("format", "weights", "not an envscale result"),
        ("format", [1, 2], "not an envscale result"),
        ("summary", ["{}", "{}"], "damaged"),
        ("summary", '{"status": "fine"}', "damaged.*status"),
        ("summary", "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_with_other_contents(path, attribute, value, message):
    with h5py.File(path, "r+") as file:
        file.attrs[attribute] = value
    for read in (read_summary, read_result):
        with pytest.raises(ResultError, match=f"cell.h5: .*{message}"):
            read(path)


def test_a_file_cut_short_anywhere_is_refused(path):
    whole = path.read_bytes()
    for length in [0, 4, len(whole) - 1, *random.Random(0).sample(range(len(whole)), 50)]:
        path.write_bytes(whole[:length])
        with pytest.raises(ResultError, match=r"cell\.h5: (not an HDF5|.*truncated|damaged)"):
            read_summary(path)
