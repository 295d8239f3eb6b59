"""Lanes' own inverse weights, which spare a reset mj_setConst."""

import copy

import mujoco
import numpy as np
import pytest
from busy_task import model

from envscale._native import ffi, lib
from envscale.mujoco.expansion import INVWEIGHTS
from envscale.mujoco.lanes.physics import Physics

SPATIAL = """<mujoco><worldbody>
  <body mocap="true"><geom size=".1" pos="9 0 0"/></body>
  <body pos="0 0 2"><joint type="ball"/><geom type="box" size=".1 .2 .3" pos=".1 0 0"/>
    <body pos=".5 0 .1"><geom size=".1"/>
      <body pos="0 .4 0"><joint type="slide" axis="1 1 0"/><joint/><geom size=".1" pos=".1 0 0"/>
      </body>
    </body>
    <body pos="-.5 0 0"><joint axis="0 1 0"/><geom size=".1" pos="0 0 .2"/></body>
  </body>
  <body pos="3 1 2"><freejoint/><geom size=".1"/><geom size=".2" pos=".1 .2 0"/></body>
</worldbody></mujoco>"""
PLANAR = """<mujoco><worldbody><body>
  <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/><joint axis="0 1 0"/>
  <geom size=".1" pos=".1 0 0"/>
  <body pos=".4 0 0"><joint axis="0 1 0"/><geom size=".1" pos="0 0 .2"/></body>
</body></worldbody></mujoco>"""


def all_of(own, *names):
    sizes = {name: range(getattr(own, name).size) for name in names}
    return {name: (indices, indices) for name, indices in sizes.items()}


@pytest.mark.parametrize("xml", [SPATIAL, PLANAR], ids=["spatial", "planar"])
def test_they_are_those_of_mj_setconst(xml):
    ours, rng = mujoco.MjModel.from_xml_string(xml), np.random.default_rng(0)
    physics, data = Physics(copy.copy(ours), {}), mujoco.MjData(ours)
    for _ in range(5):
        ours.body_mass *= rng.uniform(0.2, 5, ours.nbody)
        ours.dof_armature[:] = rng.uniform(0, 0.1, ours.nv)
        theirs = copy.copy(ours)
        mujoco.mj_setConst(theirs, data)
        addresses = (ffi.cast("void *", each._address) for each in (ours, data))
        lib.es_lanes_set_invweights(physics.pointer, *addresses)
        for name in INVWEIGHTS:
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-11)


def test_they_stand_in_for_mj_setconst_only_where_nothing_else_follows():
    own = model()
    physics = Physics(own, {})
    assert physics.serve(2, all_of(own, "body_mass", "dof_armature", "geom_friction"), True)
    assert not physics.serve(2, all_of(own, "body_mass", "geom_size"), True)
    assert not physics.serve(2, all_of(own, "body_mass", "actuator_biasprm"), True)
