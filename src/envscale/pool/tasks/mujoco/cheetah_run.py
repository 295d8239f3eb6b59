"""dm_control's cheetah run. Only pictures import dm_control; stepping needs just its model."""

import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.errors import unknown_name
from envscale.pool.task import Task
from envscale.pool.tasks.mujoco import library
from envscale.pool.tasks.mujoco.cheetah_run_env import CheetahRunEnv, spaces, spec
from envscale.pool.tasks.mujoco.engine import Engine
from envscale.pool.tasks.mujoco.gymnasium_task import applied_spec, checked_render_mode
from envscale.pool.tasks.mujoco.rules import EnvView, ModelRules
from envscale.pool.tasks.mujoco.tuning import faster_twin

_ARGUMENTS = ("max_episode_steps", "render_mode", "render_kwargs")


class CheetahRunTask(Task):
    seed_limit = 2**32  # RandomState's

    def __init__(self, env_id: str, *, max_episode_steps: int | None = None, **kwargs: Any) -> None:
        kwargs.pop("disable_env_checker", None)  # an argument of gymnasium.make
        for name in kwargs:
            if name not in _ARGUMENTS:
                raise TypeError(unknown_name("argument", name, _ARGUMENTS))
        if not isinstance(options := kwargs.get("render_kwargs"), Mapping | None):
            raise TypeError(f"render_kwargs must be a dict, not {options!r}")
        self.metadata = CheetahRunEnv.metadata
        self.render_mode = checked_render_mode(kwargs.get("render_mode"), ("rgb_array",))
        self.observation_space, self.action_space = spaces()
        self.spec = applied_spec(spec(env_id), max_episode_steps, kwargs)
        self.max_episode_steps = self.spec.max_episode_steps
        self._painter_arguments = kwargs
        self._painter: CheetahRunEnv | None = None

        path = _model_path()
        library.refuse_callbacks()
        with library.silenced_warnings():
            model = mujoco.MjModel.from_xml_path(path)
            # The engine computes the one sensor itself, and only for the new state.
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
            self._model = faster_twin(model, path)
        self._rules = ModelRules(model, lib.ES_MUJOCO_CHEETAH_RUN, model.nq - 1 + model.nv)
        rules = self._rules.pointer
        rules.frame_skip = rules.skipped_positions = 1
        rules.main_body = model.body("torso").id
        self.identity = f"dm_control/cheetah-run-v0 (model and layout {self._rules.checksum()})"

    def family(self, num_threads: int) -> Any:
        self._engine = Engine(self._rules.pointer, self._model, num_threads, step_us=6)
        return self._engine.family

    def render(self, env: NDArray[np.uint8]) -> Any:
        if self._painter is None:
            self._painter = CheetahRunEnv(**self._painter_arguments)
        physics = self._painter.physics
        with physics.reset_context():
            physics.data.qpos[:] = EnvView(self._rules.pointer, env).state[1:][: self._model.nq]
        return self._painter.render()

    def close(self) -> None:
        if self._painter is not None:
            self._painter.close()


def _model_path() -> str:
    package = importlib.util.find_spec("dm_control")
    if package is None or package.origin is None:
        raise ModuleNotFoundError(
            "cheetah run takes its model from dm_control: pip install dm_control",
            name="dm_control",
        )
    return str(Path(package.origin).parent / "suite" / "cheetah.xml")
