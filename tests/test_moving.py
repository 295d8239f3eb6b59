"""Each example of docs/moving.md, before its one change and after it."""

import multiprocessing
import re

import pytest
from equality import assert_same
from requirements import REPOSITORY, need_module

PAGE = (REPOSITORY / "docs/moving.md").read_text()
EXAMPLES = dict(re.findall(r"^## From (\S+)\n\n```python\n(.*?)^```", PAGE, re.M | re.S))
MODULES = {
    "EnvPool": "envpool",
    "Gymnasium": "gymnasium",
    "Stable-Baselines3": "stable_baselines3",
    "TorchRL": "torchrl",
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
    before, changes = re.subn(r"^# (.*)\n.*", r"\1", EXAMPLES[library], flags=re.M)
    assert changes == 1
    assert_same(results_of(EXAMPLES[library]), results_of(before))


@pytest.mark.slow
def test_the_examples_of_envpools_interface_and_of_atari_run():
    need_module("jax")
    for page in ("envpool.md", "atari.md"):
        text = (REPOSITORY / "docs" / page).read_text()
        blocks = re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)
        assert blocks
        exec("\n".join(blocks), {})
