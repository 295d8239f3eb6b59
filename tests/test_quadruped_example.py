import re
import runpy

import pytest
from requirements import REPOSITORY


@pytest.mark.slow
def test_it_learns_to_walk_on_lanes_and_does_so_in_mujoco(capsys):
    runpy.run_path(str(REPOSITORY / "examples/quadruped.py"), run_name="__main__")
    ours, theirs = map(float, re.findall(r"(?:lanes|native): (\S+) m", capsys.readouterr().out))
    assert theirs > 1.2 and ours == pytest.approx(theirs, rel=0.1)
