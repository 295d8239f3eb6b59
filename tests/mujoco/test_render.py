"""Pictures. MuJoCo picks its OpenGL when it is imported, so they are drawn in a child process."""

import ctypes.util
import os
import pickle
import subprocess
import sys

import pytest
from equality import assert_same
from mujoco_tasks import native, random_actions, reference
from requirements import REPOSITORY, missing, need_module
from tasks import WHOLE_SUITE
from written_tasks import Reach

import envscale

CASES = {
    "Ant-v5": {"render_mode": "rgb_array", "width": 96, "height": 64},
    "Hopper-v5": {"render_mode": "depth_array", "width": 64, "height": 64, "camera_id": 0},
    "Humanoid-v5": {"render_mode": "rgb_array", "width": 64, "height": 64, "camera_id": -1},
    "Reacher-v5": {"render_mode": "rgbd_tuple", "width": 64, "height": 64},
}
# But for the cheetah, a reset changes what these show: a colour, a target, a light or a holder.
CASES |= {
    f"{name}-v1": {
        "render_mode": "rgb_array",
        "render_kwargs": {"width": 64, "height": 48, "camera_id": 0},
    }
    for name in ("CheetahRun", "SwimmerSwimmer6")
    + (("FingerSpin", "ReacherEasy", "ManipulatorInsertPeg") if WHOLE_SUITE else ())
}


def pictures(pool):
    with pool as envs:
        envs.reset(seed=0)
        drawn = [envs.render()]
        for actions in random_actions(envs, 4):
            envs.step(actions)
            drawn.append(envs.render())
    return drawn


@pytest.mark.slow
def test_pictures_are_the_references(tmp_path):
    need_module("dm_control")
    if not ctypes.util.find_library("OSMesa"):
        missing("libOSMesa is not installed")
    variables = {"MUJOCO_GL": "osmesa", "PYTHONPATH": str(REPOSITORY / "tests" / "support")}
    subprocess.run([sys.executable, __file__], env=os.environ | variables, cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


def two_pools_draw_in_turn():
    with (
        native("Ant-v5", **CASES["Ant-v5"]) as ant,
        native("Hopper-v5", **CASES["Hopper-v5"]) as hopper,
    ):
        ant.reset(seed=0)
        hopper.reset(seed=0)
        first = ant.render(), hopper.render()
        assert_same((ant.render(), hopper.render()), first)


def each_env_is_drawn_with_its_own_sizes():
    with (
        native("Ant-v5", **CASES["Ant-v5"]) as ours,
        reference("Ant-v5", **CASES["Ant-v5"]) as theirs,
    ):
        ours.expand("geom_size")[1, 1, 0] = theirs.envs[1].unwrapped.model.geom_size[1, 0] = 0.45
        ours.reset(seed=0)
        theirs.reset(seed=0)
        assert_same(ours.render(), expected := theirs.render())
        assert_same(ours.render([1]), expected[1:])


def a_written_task_is_drawn_with_its_mocap_pose_and_its_own_sizes():
    class Sized(Reach):
        def reset(self, env):
            super().reset(env)
            env.geom("ball").size[0] = env.uniform(0.05, 0.1)

    arguments = {"render_mode": "rgb_array", "render_kwargs": {"width": 96, "height": 64}}
    ours, theirs = (
        pictures(envscale.make(Sized, 2, engine=engine, **arguments))
        for engine in ("native", "process")
    )
    assert_same(ours, theirs)
    assert ours[0][0].shape == (64, 96, 3) and (ours[0][0] != ours[0][1]).any()


if __name__ == "__main__":
    a_written_task_is_drawn_with_its_mocap_pose_and_its_own_sizes()
    each_env_is_drawn_with_its_own_sizes()
    two_pools_draw_in_turn()
    for env_id, arguments in CASES.items():
        ours = pictures(native(env_id, max_episode_steps=2, **arguments))
        assert_same(ours, pictures(reference(env_id, max_episode_steps=2, **arguments)), env_id)
        assert pickle.dumps(ours[0]) != pickle.dumps(ours[2])
