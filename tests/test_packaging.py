"""The package as users install it: into a clean venv outside the checkout."""

import os
import shutil
import subprocess
import venv
import zipfile

import pytest
from requirements import REPOSITORY, need_program

import envscale

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packaging"), pytest.mark.timeout(900)]

TINY_STUDY = [
    "env=cartpole",
    "method=forloop,native_sync",
    "workers=1",
    "duration=0.2",
    "repeats=1",
]


def run(*command, cwd):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a venv, and in it the wheel that pip builds from a git URL."""
    git = (need_program("git"), "-c", "user.name=test", "-c", "user.email=test@example.org")
    home = tmp_path_factory.mktemp("home")
    # A repository of its own, so that uncommitted changes are tested too.
    clutter = shutil.ignore_patterns(".*", "build", "outputs", "__pycache__")
    source = shutil.copytree(REPOSITORY, home / "source", symlinks=True, ignore=clutter)
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "all"]):
        run(*git, *command, cwd=source)
    venv.create(home / "venv", with_pip=True)
    pip = (home / "venv/bin/python", "-m", "pip")
    run(*pip, "wheel", "--no-deps", "-w", "dist", f"git+{source.as_uri()}", cwd=home)
    run(*pip, "install", "--no-compile", *(home / "dist").glob("*.whl"), cwd=home)
    return home


def test_the_wheel_installs_one_import_name_and_no_rom_or_model(home):
    (wheel,) = (home / "dist").glob("envscale-*-abi3-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    tops = {name.partition("/")[0] for name in names}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"envscale"}
    assert "envscale/include/envscale/family.h" in names
    for_hydra = "envscale/jobs/program/for_hydra"
    assert f"{for_hydra}/hydra_plugins/envscale_folders.py" in names
    assert f"{for_hydra}/run-defaults/hydra/output/default.yaml" in names
    assert not [name for name in names if name.endswith((".bin", ".xml", ".pyc"))]


def test_the_wheel_knows_its_commit(home):
    commit = run("git", "rev-parse", "--short=12", "HEAD", cwd=home / "source").strip()
    said = run(home / "venv/bin/envscale", "--version", cwd=home)
    assert said == f"envscale {envscale.__version__}+g{commit}\n"


def test_a_study_runs_and_reports_from_a_folder_with_clashing_names(home, tmp_path):
    for name in ("conf", "jobs", "launcher", "analysis", "slurm"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('the wrong package')\n")
    program = home / "venv/bin/envscale"
    assert "native_sync" in run(program, "run", *TINY_STUDY, "out=study", cwd=tmp_path)
    run(program, "report", "study", "-o", "page.html", cwd=tmp_path)
    assert "native_sync" in (tmp_path / "page.html").read_text()


def test_every_family_steps_with_the_required_packages_alone(home, tmp_path):
    script = """
import sys, envscale
for env_id, engine in [
    ("CartPole-v1", "native"), ("Ant-v5", "native"), ("ALE/Pong-v5", "native"),
    ("Ant-v5", "lanes"), ("FrozenLake-v1", "process"),
]:
    with envscale.make(env_id, 2, engine=engine) as envs:
        envs.reset(seed=0)
        print(len(envs.step(envs.action_space.sample())[1]))
print(envscale.__file__)
"""
    *lengths, path = run(home / "venv/bin/python", "-c", script, cwd=tmp_path).split()
    assert lengths == ["2"] * 5
    assert path.startswith(str(home))


def test_a_c_env_builds_against_the_installed_header(home, tmp_path):
    example = REPOSITORY / "examples/corridor.py"
    assert "reached the right end" in run(home / "venv/bin/python", example, cwd=tmp_path)
