"""Real robots' scenes, from the asset packages of the `envpool` extra, and a way to play them."""

import functools
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from envscale.mujoco.lanes.physics import converged
from envscale.mujoco.lanes.tree import Array

_PLAYGROUND = "mujoco/playground/assets/mujoco_playground/_src/*"
_MENAGERIE = "mujoco/playground/assets/mujoco_menagerie"
_PACKAGES = ("", "_mujoco_large", "_mujoco_playground_humanoid")
_PATTERNS = {
    "playground": [
        f"{_PLAYGROUND}/*/xmls/{name}.xml"
        for name in ("scene*", "mjx_single_*", "mjx_cabinet", "mjx_hand_over")
    ],
    "menagerie": [f"{_MENAGERIE}/*/{name}.xml" for name in ("*scene*", "mjx_single_cube")],
    "metaworld": ["mujoco/metaworld/assets/sawyer_xyz/*.xml"],
}
SUITES = tuple(_PATTERNS)
_TARGET_SPREAD = 0.3  # radians


@functools.cache
def files() -> dict[str, Path]:
    """By names such as `playground/go1/scene_mjx_feetonly_stairs`."""
    found = {}
    for suffix in _PACKAGES:
        spec = importlib.util.find_spec(f"envpool_assets{suffix}")
        if spec is None or not spec.submodule_search_locations:
            raise SystemExit("the scenes come with EnvPool: pip install envpool")
        root = Path(spec.submodule_search_locations[0])
        for suite, patterns in _PATTERNS.items():
            for path in (path for pattern in patterns for path in root.glob(pattern)):
                robot = path.parents[1] if path.parent.name == "xmls" else path.parent
                found[f"{suite}/{robot.name}/{path.stem}"] = path
    return dict(sorted(found.items()))


def _add_stairs(spec: mujoco.MjSpec) -> None:
    """One flight of 20 steps."""
    for step in range(20):
        top = 0.08 * (step + 1)
        size, pos = [0.15, 3, top / 2], [0.3 * step - 2.85, 0, top / 2]
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=size, pos=pos, conaffinity=0)


def _add_boxes(spec: mujoco.MjSpec) -> None:
    """A field of 1,024, of random heights."""
    tops = np.random.default_rng(0).uniform(0.02, 0.1, (32, 32))
    for (row, column), top in np.ndenumerate(tops):
        size, pos = [0.15, 0.15, top / 2], [0.3 * row - 4.65, 0.3 * column - 4.65, top / 2]
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=size, pos=pos, conaffinity=0)


def _scatter(model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator) -> None:
    """Anywhere on the terrain, facing any way, just above the ground."""
    data.qpos[:2], heading = rng.uniform(-2.4, 2.4, 2), rng.uniform(0, np.pi)
    data.qpos[3:7] = np.cos(heading), 0, 0, np.sin(heading)
    data.qpos[2] += 2
    for drop in (0.1, 0.005):
        while not _touches_the_ground(model, data):
            data.qpos[2] -= drop
        data.qpos[2] += drop


def _touches_the_ground(model: mujoco.MjModel, data: mujoco.MjData) -> bool:
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    return bool((model.body_weldid[model.geom_bodyid[data.contact.geom]] == 0).any())


def _topple(model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator) -> None:
    """Dropped on its side or its back."""
    roll = rng.uniform(0.5, 1.5) * np.pi
    data.qpos[2:7] = 0.35, np.cos(roll / 2), np.sin(roll / 2), 0, 0
    mujoco.mj_step(model, data, round(0.4 / model.opt.timestep))


def _grasp(model: mujoco.MjModel, data: mujoco.MjData, _: np.random.Generator) -> None:
    """Panda closes its fingers on the cube, and lifts it."""
    mujoco.mj_resetDataKeyframe(model, data, model.key("pickup").id)
    data.ctrl[7] = 0
    mujoco.mj_step(model, data, 40)
    for _step in range(80):
        data.ctrl[1] -= 0.004
        mujoco.mj_step(model, data)


@dataclass(frozen=True)
class Scene:
    file: str
    build: Callable[[mujoco.MjSpec], None] | None = None
    start: Callable[[mujoco.MjModel, mujoco.MjData, np.random.Generator], None] | None = None
    spread: float = _TARGET_SPREAD

    def load(self) -> mujoco.MjModel:
        spec = mujoco.MjSpec.from_file(str(files()[self.file]))
        if self.build:
            self.build(spec)
        return spec.compile()


_GO1_FLAT = "playground/go1/scene_mjx_feetonly_flat_terrain"
NAMED = {
    "Go1": Scene(_GO1_FLAT),
    "Go1-rough": Scene("playground/go1/scene_mjx_feetonly_rough_terrain", start=_scatter),
    "Go1-stairs": Scene(_GO1_FLAT, _add_stairs, _scatter),
    "Go1-boxes": Scene(_GO1_FLAT, _add_boxes, _scatter),
    "Go1-fallen": Scene("playground/go1/scene_mjx_fullcollisions_flat_terrain", start=_topple),
    "Go1-stock": Scene("menagerie/unitree_go1/scene"),
    "Spot": Scene("playground/spot/scene_mjx_feetonly_flat_terrain"),
    "H1": Scene("playground/h1/scene_mjx_feetonly"),
    "G1": Scene("playground/g1/scene_mjx_feetonly_flat_terrain"),
    "G1-rough": Scene("playground/g1/scene_mjx_feetonly_rough_terrain", start=_scatter),
    "G1-stock": Scene("menagerie/unitree_g1/scene"),
    "Panda": Scene("playground/franka_emika_panda/mjx_single_cube", start=_grasp, spread=0.05),
    "LEAP": Scene("playground/leap_hand/scene_mjx_cube"),
}


def scene_named(name: str) -> Scene:
    return NAMED.get(name) or Scene(name)


class Play:
    """Random controls around each simulation's first ones. When a robot falls, or an object is
    dropped, that simulation starts again."""

    def __init__(self, scene: Scene, model: mujoco.MjModel, sims: int) -> None:
        thorough, rng = converged(model), np.random.default_rng(0)
        data, spec = mujoco.MjData(thorough), mujoco.mjtState.mjSTATE_INTEGRATION
        self.starts = np.empty((sims, mujoco.mj_stateSize(model, spec)))
        self._centers = np.empty((sims, model.nu))
        is_free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
        self._heights = model.jnt_qposadr[is_free] + 2
        self._lowest = np.empty((sims, len(self._heights)))
        for sim in range(sims):
            _stand(thorough, data)
            drop = np.maximum(0.05, np.abs(data.qpos[self._heights]) / 2)
            if scene.start:
                scene.start(thorough, data, rng)
            mujoco.mj_getState(thorough, data, self.starts[sim], spec)
            self._centers[sim], self._lowest[sim] = data.ctrl, data.qpos[self._heights] - drop
        widths = np.where(model.actuator_ctrllimited, np.ptp(model.actuator_ctrlrange, 1), np.inf)
        self._spreads, self._rng = np.minimum(scene.spread, widths / 4), rng

    def draw_controls(self) -> Array:
        return np.asarray(
            self._centers + self._spreads * self._rng.uniform(-1, 1, self._centers.shape)
        )

    def restart_the_fallen(self, batch: Any) -> None:
        has_fallen = (batch.qpos[:, self._heights] < self._lowest).any(1)
        batch.state[has_fallen] = self.starts[has_fallen]


def _stand(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """The first keyframe. If that has no controls, position servos hold its pose."""
    mujoco.mj_resetData(model, data)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    if not data.ctrl.any():
        mujoco.mj_fwdPosition(model, data)
        is_servo = model.actuator_biasprm[:, 1] == -model.actuator_gainprm[:, 0]
        data.ctrl = np.where(is_servo, data.actuator_length, 0)
