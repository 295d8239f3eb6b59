"""The same compiled library on the oldest releases that pyproject.toml allows."""

import os
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from equality import assert_same
from mujoco_tasks import native
from packaging.requirements import Requirement
from requirements import REPOSITORY, need_module

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("oldest")]

INSTALL = ("-m", "pip", "install", "--no-deps", "--no-compile", "--target")
SAVE = """
import pickle, sys, envscale, gymnasium, mujoco
envs = envscale.make("Ant-v5", 2, engine="native")
observations, _ = envs.reset(seed=0)
versions = {"mujoco": mujoco.__version__, "gymnasium": gymnasium.__version__}
pickle.dump((versions, observations, envs.get_state()), sys.stdout.buffer)
"""


def oldest_releases():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    lines = [*project["dependencies"], *project["optional-dependencies"]["dm-control"]]
    return {
        requirement.name: bound.version
        for requirement in map(Requirement, lines)
        for bound in requirement.specifier
        if requirement.name in ("mujoco", "gymnasium", "dm_control") and bound.operator == ">="
    }


@pytest.fixture(scope="module")
def old_python(tmp_path_factory):
    """Runs this interpreter with the old packages in front of the installed ones."""
    need_module("pip")
    need_module("dm_control")
    if sys.version_info >= (3, 13):
        pytest.skip("the oldest MuJoCo has no wheel for this Python")
    folder = tmp_path_factory.mktemp("oldest")
    pins = [f"{name}=={version}" for name, version in oldest_releases().items()]

    def run(*arguments, path=folder):
        variables = os.environ | {"PYTHONPATH": str(path)}
        done = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout

    run(*INSTALL, folder, *pins, path="")
    return run


def test_every_task_is_equal_and_errors_are_caught(old_python):
    chosen = "every_argument or cheetah_run or users_models or divergence or mujoco_error or clock"
    folder = Path(__file__).parent
    lanes = f"--ignore={folder / 'lanes'}"  # it needs MuJoCo 4
    old_python("-m", "pytest", "-p", "no:cacheprovider", folder, lanes, "-k", chosen)


def test_the_timer_is_off_on_envpools_release_of_mujoco(old_python, tmp_path):
    """Its bindings keep their timer in another module than the oldest and the newest do."""
    old_python(*INSTALL, tmp_path, "mujoco==3.11.0", path="")
    tests = Path(__file__).with_name("test_errors.py")
    old_python("-m", "pytest", "-p", "no:cacheprovider", tests, "-k", "clock", path=tmp_path)


def test_playgrounds_tasks_say_what_to_install(old_python):
    with pytest.raises(AssertionError, match=r"need MuJoCo 4.*envscale\[playground\]"):
        old_python("-c", "import envscale; envscale.make('PandaPickCube-v1')")


def test_a_state_saved_there_loads_here(old_python):
    versions, observations, state = pickle.loads(old_python("-c", SAVE))
    for name, version in versions.items():
        assert Requirement(f"{name}=={oldest_releases()[name]}").specifier.contains(version)
    with native("Ant-v5") as envs:
        envs.set_state(state)
        second_is_kept = envs.reset(options={"reset_mask": [True, False]})[0][1]
        assert_same(second_is_kept, observations[1])
