import os
import re
import subprocess
import sys

import imageio.v3 as imageio
import pytest
from requirements import REPOSITORY, need_module
from training import loop

from envscale.train.config import compose


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_go1_soon_walks_in_plain_mujoco(tmp_path):
    """A fifth of the preset's steps gives the speed, but not yet a safe gait."""
    need_module("envpool_assets_mujoco_large")
    settings = ["engine=lanes", "steps=1e6", f"out={tmp_path}"]
    assert loop().train(compose("Go1JoystickFlatTerrain-v1", settings), loop().World()) == 0
    script, picture = REPOSITORY / "benchmarks/go1_walk.py", tmp_path / "go1.jpg"
    command = [sys.executable, script, tmp_path, "--episodes=4", "--picture", picture]
    table = subprocess.check_output(command, env=os.environ | {"MUJOCO_GL": "osmesa"}, text=True)
    assert float(re.search(r"\| 0.80, 0.00, 0.00 \| (\S+),", table)[1]) > 0.4, table
    assert imageio.imread(picture).std() > 10
