"""A result names its code."""

import csv
import subprocess
from pathlib import Path

import pytest
from requirements import need_program

from envscale.jobs.evidence.conditions import during, read_counters
from envscale.launcher.provenance.software import Stamp
from envscale.launcher.provenance.user_code import UserCode
from envscale.study.folder import Study, create_study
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
    "set.json": "{}",
}
MAZES = {"mazes/__init__.py", "mazes/maze.py", "mazes/physics.py", "mazes/walls.py"}
TRAIN = MAZES | {"train.py", "helper.py", "deep/er.py"}


def cell(env="train.py", command=(), params=None, **kwargs):
    own = {"command": command, "params": params or {}}
    return CellSpec(EnvSpec(env, kwargs=kwargs), MethodSpec("forloop"), 1, 1, 1, **own)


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
        (cell(command=("python", "train.py", "--conf=lr.yaml", "x.json")), TRAIN | {"lr.yaml"}),
        (cell(command=("python", "-m", "train")), TRAIN),
        (cell(command=("sh", "-c", "python train.py {seed} <set.json")), TRAIN | {"set.json"}),
        (cell(command=("cat", "{params.a}.json"), params={"a": "set"}), {"set.json"}),
        (cell(command=("python", "{params.a}"), params={"a": "train.py"}), TRAIN),
    ],
)
def test_the_digest_changes_with_the_files_that_are_used_and_no_others(project, spec, counted):
    found, digest = set(), UserCode(spec).digest
    assert bool(digest) == bool(counted)
    for name, text in FILES.items():
        (project / name).write_text(f"{text}\n# edited")
        before, digest = digest, UserCode(spec).digest
        found |= {name} if digest != before else set()
    assert found == counted


def git(*lines):
    command = [need_program("git"), "-c", "user.name=a", "-c", "user.email=a@example.org"]
    return [subprocess.check_output([*command, *line.split()], text=True) for line in lines][-1]


def code_of(*command, writes=()):
    """The two digests of a run that writes these files."""
    code = UserCode(cell(command=command))
    for name in writes:
        with Path(name).open("a") as output:
            output.write("more")
    code.finish()
    return code.digest, code.untracked


def test_an_output_that_the_command_names_does_not_change_the_digest(project):
    git("init -q", "add .")
    words = ("sh", "-c", "python train.py > out.json")
    runs = {code_of(*words, writes=["out.json", "set.json"]) for _ in range(3)}
    [(digest, untracked)] = runs
    assert digest and not untracked


def test_a_programs_digest_covers_its_git_tree(project):
    assert code_of("python", "train.py")[1] == ""
    git("init -q", "add .", "commit -qm first")
    first = code_of("python", "train.py")
    (project / "set.json").write_text("[]")
    edited = code_of("python", "train.py")
    assert all(first) and edited[0] != first[0]
    create_study(Study(project / "study", ()))
    (project / "train.log").touch()
    assert code_of("python", "train.py") == edited
    git("add study set.json", "commit -qm second")
    assert code_of("python", "train.py") == edited
    (project / "own").mkdir()
    (project / "own/study.json").write_text("{}")
    digest, untracked = code_of("python", "train.py")
    assert digest == edited[0] and untracked not in ("", edited[1])


def test_a_readme_is_no_code_unless_the_command_names_it(project):
    (project / "README.md").write_text("first")
    git("init -q", "add .")
    before = code_of("python", "train.py"), code_of("cat", "README.md")
    (project / "README.md").write_text("second")
    assert code_of("python", "train.py") == before[0]
    assert code_of("cat", "README.md") != before[1]


def test_a_failed_seed_counts_against_the_code_that_it_ran(desk):
    desk.write("train.sh", "[ $1 != 1 ]")
    desk.envscale("run", "workers=1", "seed=0,1", "out=study", "--", "sh", "train.sh", "{seed}")
    desk.write("train.sh", "true")
    desk.envscale("extend", "study", "seed=2,3")
    desk.envscale("report", "study", "--pool", "seed", "--table", "scaling", "-o", "t.csv")
    with (desk.folder / "t.csv").open() as table:
        rows = {row["repeats"]: row["left_out"] for row in csv.DictReader(table)}
    assert rows == {"1": "seed=1 failed", "2": ""}


def test_what_git_ignores_leaves_the_code_unknown(project):
    (project / ".gitignore").write_text("deep\n")
    git("init -q", "add .")
    assert code_of("python", "train.py", "mazes")[1]
    assert not code_of("python", "train.py", "deep")[1]
    assert not code_of("python", "deep/er.py")[1]


def test_git_modules_and_listed_variables_are_recorded_but_no_secret(project, monkeypatch):
    commit = git("init -q", "add .", "commit -qm first", "rev-parse HEAD").strip()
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
