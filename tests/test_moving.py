"""Each library's example in docs/training.md, before its one change and after it."""

import multiprocessing
import re

import pytest
from equality import assert_same
from requirements import REPOSITORY, need_module

PAGE = (REPOSITORY / "docs/training.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## "))
MODULES = {  # by their headings
    "Your own training loop": "gymnasium",
    "Stable-Baselines3": "stable_baselines3",
    "TorchRL": "torchrl",
    "Moving from EnvPool": "envpool",
}


def results_of(program):
    exec(program, names := {})
    names["envs"].close()
    return names["obs"], names["reward"]


@pytest.fixture(autouse=True)
def keep_the_start_method():
    """Importing TorchRL changes it."""
    method = multiprocessing.get_start_method(allow_none=True)
    yield
    multiprocessing.set_start_method(method, force=True)


@pytest.mark.slow
@pytest.mark.parametrize("library", MODULES)
def test_the_one_change_keeps_the_results(library):
    need_module(MODULES[library])
    example = re.search(r"^```python\n(.*?)^```", SECTIONS[library], re.M | re.S)[1]
    before, changes = re.subn(r"^# (.*)\n.*", r"\1", example, flags=re.M)
    assert changes == 1
    assert_same(results_of(example), results_of(before))
