"""A result names its code."""

import subprocess

import pytest
from requirements import need_program

from envscale.jobs.conditions import during, read_counters
from envscale.launcher.software import Stamp
from envscale.launcher.user_code import user_code
from envscale.study.records import to_json
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec
from envscale.system import energy

FILES = {
    "train.py": "import os, numpy, helper\nfrom mazes import walls",
    "helper.py": "def late():\n    import deep.er",
    "deep/er.py": "def broken(:",
    "mazes/__init__.py": "register('Maze-v0', entry_point='mazes.maze:Maze')",
    "mazes/maze.py": "from . import physics\nfrom .walls import *",
    "mazes/physics.py": "",
    "mazes/walls.py": "",
    "mazes/unused.py": "",
    "robot.xml": "<mujoco/>",
    "lr.yaml": "lr: 1",
    "log.json": "{}",
}
MAZES = {"mazes/__init__.py", "mazes/maze.py", "mazes/physics.py", "mazes/walls.py"}
TRAIN = MAZES | {"train.py", "helper.py", "deep/er.py"}


def cell(env="train.py", command=(), **kwargs):
    return CellSpec(EnvSpec(env, kwargs=kwargs), MethodSpec("forloop"), 1, 1, 1, command=command)


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("spec", "counted"),
    [
        (cell("CartPole-v1"), set()),
        (cell("mazes:Maze-v0"), MAZES),
        (cell("Ant-v5", xml_file="robot.xml", note="x" * 5000 + "\0.py"), {"robot.xml"}),
        (cell(command=("python", "train.py", "--conf=lr.yaml", "log.json")), TRAIN | {"lr.yaml"}),
        (cell(command=("python", "-m", "train")), TRAIN),
        (cell(command=("sh", "-c", "python train.py > log.json")), TRAIN),
    ],
)
def test_the_digest_changes_with_the_files_that_are_used_and_no_others(project, spec, counted):
    found, digest = set(), user_code(spec).digest
    assert bool(digest) == bool(counted)
    for name, text in FILES.items():
        (project / name).write_text(f"{text}\n# edited")
        before, digest = digest, user_code(spec).digest
        found |= {name} if digest != before else set()
    assert found == counted


def test_git_modules_and_listed_variables_are_recorded_but_no_secret(project, monkeypatch):
    git = [need_program("git"), "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in ("init -q", "add .", "commit -qm first"):
        subprocess.run([*git, *words.split()], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    for name, value in (("LOADEDMODULES", "gcc/13:ucx"), ("MUJOCO_GL", "egl"), ("KEY", "s3cret")):
        monkeypatch.setenv(name, value)
    spec = cell(command=("python", "train.py"))
    clean = Stamp(spec, (0,)).software
    (project / "helper.py").write_text("")
    dirty = Stamp(spec, (0,)).software
    assert (clean.git_commit, clean.git_dirty, dirty.git_dirty) == (commit, False, True)
    assert clean.modules == ("gcc/13", "ucx") and clean.environment["MUJOCO_GL"] == "egl"
    assert clean.kernel and "s3cret" not in to_json(clean)


def test_energy_is_counted_across_the_counters_round(tmp_path, monkeypatch):
    zone = tmp_path / "sys/class/powercap/intel-rapl:0"
    zone.mkdir(parents=True)
    (zone / "name").write_text("package-0\n")
    (zone / "max_energy_range_uj").write_text(f"{10_000 * 10**6}\n")

    def reading(seconds, joules):
        monkeypatch.setattr(energy.time, "monotonic", lambda: seconds)
        (zone / "energy_uj").write_text(f"{joules * 10**6}\n")
        return read_counters([0], tmp_path)

    first, second, late = reading(0, 9_900), reading(2, 300), reading(60, 400)
    assert during([(first, second)], 0).watts == 200
    assert during([(first, late)], 0).watts is None  # it may have gone round meanwhile
    (zone / "energy_uj").unlink()
    assert read_counters([0], tmp_path).energy is None
