"""Finished work outlives an edit, and none is done in the wrong folder."""

import contextlib
import json
import shutil

import pytest

pytestmark = pytest.mark.slow

# It adds its version to the metrics, and fails at one repeat.
SCRIPT = """echo '{{"version": {0}}}' >> "$ENVSCALE_METRICS"; [ "$1" != {1} ]"""


def test_repeats_from_before_an_edit_are_set_aside_and_never_overwritten(desk):
    desk.write("train.sh", SCRIPT.format(1, 2))
    request = ("workers=1", "repeats=3", "out=study", "--", "sh", "train.sh", "{repeat}")
    assert desk.envscale("run", *request).status == 1
    desk.write("train.sh", SCRIPT.format(2, 1))
    assert "study/repeats/set-aside" in desk.envscale("resume", "study").err
    desk.write("train.sh", SCRIPT.format(3, 0))
    assert desk.envscale("resume", "study").status == 1
    desk.write("train.sh", SCRIPT.format(4, "none"))
    assert desk.envscale("resume", "study").status == 0

    [result] = desk.results()
    assert [sample.extras["version"] for sample in result.samples] == [4, 4, 4]
    kept = [json.loads(path.read_text()) for path in desk.folder.glob("study/repeats/*/*")]
    runs = [(s["extras"]["version"], s["repeat"]) for each in kept for s in each["samples"]]
    assert sorted(runs) == [(1, 0), (1, 1), (2, 0), (2, 2), (3, 1)]
    assert not list(desk.folder.glob("study/repeats/*.json"))


def test_a_program_whose_folder_is_gone_fails_and_no_namesake_runs(desk):
    project = desk.write("project/train.sh", "exit 1").parent
    with contextlib.chdir(project):
        desk.envscale("run", "workers=1", f"out={desk.folder}/study", "--", "sh", "train.sh")
    shutil.rmtree(project)
    desk.write("train.sh", f"touch {desk.folder}/wrong")
    assert desk.envscale("resume", "study").status == 1
    assert desk.states() == ["failed"] and f"working folder {project}: No such" in desk.reasons()[0]
    assert not (desk.folder / "wrong").exists()

    desk.write("project/train.sh", "true")
    assert desk.envscale("resume", "study").status == 0


def test_a_folder_that_goes_during_the_study_fails_the_later_cells(desk):
    project = desk.write("project/notes").parent
    request = ("workers=1", "seed=0,1", f"out={desk.folder}/study")
    with contextlib.chdir(project):
        launcher = desk.start("run", *request, "--", "rm", "-rf", str(project), "{seed}")
    _, err = launcher.communicate()
    assert launcher.returncode == 1 and "Traceback" not in err
    assert desk.states() == ["done", "failed"] and "working folder" in desk.reasons()[1]
