import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from made_up_results import around, result, study

from envscale.analysis import load
from envscale.study.masking import mask_of
from envscale.study.resultfile import write_result

STORED = Path(__file__).with_name("merged-v1.h5")


@pytest.fixture
def folder(tmp_path):
    cells = [
        result("forloop", rates=around(10), topology_xml="<topology/>", frame_skip=5),
        result("native_sync", rates=around(40), extras={"episode_return": 3}, frame_skip=5),
        result("native_sync", workers=2, status="missing"),
        result("envpool_sync", status="unavailable", reason="install EnvPool"),
    ]
    return study(tmp_path / "s", cells)


def truncate(path):
    path.write_bytes(path.read_bytes()[:1500])


def foreign(path):
    with h5py.File(path, "w") as file:
        file["weights"] = [1, 2]


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99


def garble(path):
    path.write_bytes(path.read_bytes().replace(b'"workers":', b'"workers"!'))


DAMAGE = {
    "truncated": truncate,
    "not an envscale result": foreign,
    "newer": newer,
    "damaged": garble,
    "not an HDF5 file": lambda path: path.write_bytes(b""),
    "No such file": lambda path: (path.unlink(), path.symlink_to("gone")),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_bad_result_is_named_and_the_rest_are_reported(folder, envscale, cause):
    [path] = folder.glob("results/*forloop*")
    DAMAGE[cause](path)
    rows = envscale.records("cells", folder, status=2)
    assert [row["status"] for row in rows] == ["unreadable", "ok", "missing", "unavailable"]
    assert path.name in envscale.err and cause in envscale.err


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_bad_merged_file_is_named_and_the_rest_are_reported(folder, envscale, tmp_path, cause):
    path = Path(shutil.copy(STORED, tmp_path / "all.h5"))
    DAMAGE[cause](path)
    assert len(envscale.records("cells", path, folder, status=2)) == 4
    assert "all.h5" in envscale.err and cause in envscale.err


def test_results_outlive_a_damaged_plan(folder, envscale):
    (folder / "study.json").write_text("{")
    assert len(envscale.records("cells", folder, status=2)) == 3
    assert "study.json" in envscale.err


def test_a_folder_of_loose_files_with_drafts_and_a_loop(tmp_path, envscale):
    write_result(tmp_path / "one.h5", result())
    (tmp_path / ".half.draft").write_bytes(b"x")
    (tmp_path / "._one.h5").write_bytes(b"x")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert len(envscale.records("cells", tmp_path)) == 1


def contents(group):
    found = {"/": dict(group.attrs)}
    group.visititems(lambda name, item: found.update({name: (repr(item[()]), dict(item.attrs))}))
    return found


def test_merging_loses_nothing(folder, envscale, tmp_path):
    [original] = folder.glob("results/*forloop*")
    with h5py.File(original, "r+") as file:
        file["added_by_a_user"] = [1.5, 2.5]
    table, first, second = tmp_path / "mine.csv", tmp_path / "first.h5", tmp_path / "second.h5"
    table.write_text("workers,fps,note\n1,5,kept\n")
    envscale("merge", folder, table, "-o", first)
    envscale("merge", first, "-o", second)
    assert load(second).equals(load(folder, table))
    assert envscale("report", second) == envscale("report", folder, table)
    with h5py.File(second) as file, h5py.File(original) as source:
        cells = [json.loads(row) for row in file["cells"]]
        assert contents(file[cells[0]["group"]]) == contents(source)
        kept = {each.attrs["name"]: each[()].tobytes() for each in file["documents"].values()}
    assert kept == {str(path): path.read_bytes() for path in (folder / "study.json", table)}


def test_a_short_secret_in_a_table_is_masked_only_in_its_column(envscale, tmp_path):
    table, path = tmp_path / "mine.csv", tmp_path / "all.h5"
    table.write_text("Run 1\nenv;workers;fps;Password\nant;1;1,5;1\nant;2;21,5;an\n")
    envscale("merge", table, "-o", path)
    with h5py.File(path) as file:
        lines = file["documents/0"][()].tobytes().decode().splitlines()
    masked = [f"ant;1;1,5;{mask_of('1')}", f"ant;2;21,5;{mask_of('an')}"]
    assert lines == ["Run 1", "env;workers;fps;Password", *masked]


def test_adding_a_resumed_study_to_its_merged_file(folder, envscale, tmp_path):
    path, late = tmp_path / "all.h5", result("native_sync", workers=2, rates=(100, 101, 102))
    envscale("merge", folder, "-o", path)
    write_result(folder / "results" / f"{late.spec.id}.h5", late)
    envscale("merge", path, folder, "-o", path)
    assert sorted(load(path).status) == ["ok", "ok", "ok", "unavailable"]


def test_results_are_never_overwritten(folder, envscale, tmp_path):
    [path] = folder.glob("results/*forloop*")
    table = tmp_path / "mine.csv"
    table.write_text("workers,fps\n1,5\n")
    before = path.read_bytes(), table.read_bytes()
    envscale("merge", folder, "-o", path, status=2)
    envscale("report", folder, "--format", "md", "-o", path, status=2)
    envscale("report", table, "-o", table, status=2)
    assert (path.read_bytes(), table.read_bytes()) == before


def test_merge_names_what_it_left_out(folder, envscale, tmp_path):
    envscale("merge", folder, tmp_path / "absent.h5", "-o", tmp_path / "all.h5", status=2)
    assert "absent.h5" in envscale.err and len(load(tmp_path / "all.h5")) == 4


def test_a_merged_file_of_version_1_opens(envscale):
    frame = load(STORED)
    assert list(frame.status) == ["ok", "failed", "missing", "ok"]
    assert list(frame.fps.dropna()) == [505, 12.5]
    assert "Placement of native_sync" in envscale(
        "report", STORED, "--table", "cells", "--format", "html", status=1
    )


def test_load_gives_a_row_per_cell(folder, tmp_path):
    with pytest.warns(UserWarning, match="absent.csv"):
        frame = load(folder, tmp_path / "absent.csv")
    row = frame.iloc[1]
    assert (row.hardware, row.env, row.method, row.workers) == ("box", "ant", "native_sync", 1)
    assert (row.fps, row.steps_per_second, row.samples) == (200, 40, (198, 200, 202))
    assert (row["measure.episode_return"], row["version.numpy"]) == (3, "2.0")
    assert math.isnan(frame.fps[2]) and frame.status[2] == "missing"
    with pytest.raises(ValueError, match=r"absent\.csv"):
        load(tmp_path / "absent.csv")


def test_tables_do_not_load_matplotlib(folder):
    code = (
        "import sys, envscale.cli; envscale.cli.main(['report', sys.argv[1]]);"
        "assert 'matplotlib' not in sys.modules;"
        "assert len(envscale.analysis.load(sys.argv[1])) == 4"
    )
    subprocess.run([sys.executable, "-c", code, folder], check=True, capture_output=True)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_this_process_has_open_is_read(folder, envscale, tmp_path, mode):
    [path], merged = folder.glob("results/*forloop*"), tmp_path / "all.h5"
    envscale("merge", folder, "-o", merged)
    with h5py.File(path, mode) as one, h5py.File(merged, mode) as many:
        assert load(path).fps[0] == load(merged).fps[0] == 50
        envscale("merge", path, merged, "-o", tmp_path / "again.h5")
        assert len(one["samples"]) == 3 and len(many["cells"]) == 4
    assert len(load(tmp_path / "again.h5")) == 4
