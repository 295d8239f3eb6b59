"""A disk that is full or read-only, wherever in a study that is found out."""

import subprocess
import sys

import pytest
from requirements import missing
from studies import BRIEF

SCRIPT = """
mount -t tmpfs -o "$1" tmpfs disk || exit 77
shift
"$@"
echo "status $?"
find disk -mindepth 1
"""


def on_a_disk(desk, options, *arguments):
    """What the command says, then its status and the files that it leaves."""
    (desk.folder / "disk").mkdir()
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", SCRIPT, "sh", options]
    command += [sys.executable, "-m", "envscale", *arguments, "env=cartpole", "method=native_sync"]
    done = subprocess.run([*command, *BRIEF, "out=disk/study"], capture_output=True, text=True)
    if done.returncode:
        missing(f"a small disk cannot be mounted ({done.stderr.strip()})")
    status, *left = done.stdout[done.stdout.index("status ") :].splitlines()
    return done.stderr, status, left


@pytest.mark.slow
@pytest.mark.parametrize("options", [*(f"size={n}k" for n in range(4, 28, 4)), "nr_inodes=9"])
def test_a_full_disk_is_named_and_no_draft_is_left(desk, options):
    said, status, left = on_a_disk(desk, options, "run")
    assert status != "status 0" and "Traceback" not in said
    assert f"cannot write {desk.folder}/disk/study" in said and "the disk is full" in said
    assert ".draft" not in said and not [name for name in left if "/." in name]


def test_a_read_only_disk_is_named(desk):
    said, status, left = on_a_disk(desk, "ro", "run")
    assert "disk/study: the disk is read-only" in said and (status, left) == ("status 2", [])


@pytest.mark.slow
def test_a_study_that_finds_no_room_for_its_plan_leaves_nothing(desk):
    said, status, left = on_a_disk(desk, "size=4k", "run", "seed=range(50)")
    assert "study.json: the disk is full" in said and (status, left) == ("status 2", [])
