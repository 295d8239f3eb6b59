"""One of Gymnasium's MuJoCo tasks."""

import copy
import importlib
import math
import os
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import load_env_creator

from envscale.errors import UnsupportedError
from envscale.mujoco import library
from envscale.mujoco.arguments import with_defaults
from envscale.mujoco.descriptions.gym.common import GymBuiltin
from envscale.mujoco.exact import tuning
from envscale.mujoco.language.layout import STATE_PARTS
from envscale.mujoco.language.rules import EnvView, Rules
from envscale.mujoco.task import MujocoTask, applied_spec, checked_render_mode
from envscale.pool.task import InfoKey
from envscale.tasks import registry
from envscale.tasks.reference import GYMNASIUM

_RENDER_MODES = ("rgb_array", "depth_array", "rgbd_tuple")
_EDGE_WIDTH = 0.05  # of a bound: more than one step from rest moves an env


class GymnasiumTask(MujocoTask):
    """Gymnasium's own env loads the model, and gives the spaces and the infos' types."""

    reference_name = GYMNASIUM

    def __init__(self, env_id: str, *, max_episode_steps: int | None = None, **kwargs: Any) -> None:
        self._camera_aims: dict[int, Any] = {}
        kwargs.pop("disable_env_checker", None)  # an argument of gymnasium.make
        spec, entry_point = gymnasium.spec(env_id), str(registry.entries()[env_id].entry_point)
        if spec.entry_point != entry_point:
            raise UnsupportedError(f"{env_id} has been registered again, as {spec.entry_point}")
        kwargs = {**spec.kwargs, **kwargs}
        if isinstance(kwargs.get("xml_file"), os.PathLike):
            kwargs["xml_file"] = os.path.abspath(kwargs["xml_file"])  # noqa: PTH100 (needs a str)
        env_class: Any = load_env_creator(entry_point)
        builtin = _builtin_class(entry_point)(with_defaults(env_class, kwargs))
        self.render_mode = checked_render_mode(kwargs.get("render_mode"), _RENDER_MODES)
        self.keeps_replay = self.render_mode is not None
        library.refuse_callbacks()

        with library.silenced_warnings():
            self.reference = env_class(**kwargs)
            self.model = copy.copy(self.reference.model)
            self.observation_space = self.reference.observation_space
            self.action_space = self.reference.action_space
            keys = self._probe_info_keys(builtin)
            self.rules = Rules(builtin.on(self.model, int(self.reference.frame_skip)))
        self.spec = applied_spec(spec, max_episode_steps, kwargs)
        self.max_episode_steps = self.spec.max_episode_steps
        self.metadata = {**self.reference.metadata, "render_modes": list(_RENDER_MODES)}
        self.identity, self.older_identities = self.rules.identities(env_id)
        if set(keys) != set(self.rules.info_names):
            raise self.new_check().refusal(f"the keys of the info, which are {list(keys)}")
        self.info_keys = [keys[name] for name in self.rules.info_names]
        self._healthy_ranges = builtin.healthy_ranges()
        self.check()

    def edges(self) -> list[tuple[int | slice, float]]:
        return [
            (index, bound + side * _EDGE_WIDTH * (abs(bound) or 1))
            for index, bounds in self._healthy_ranges.items()
            for bound in bounds
            if math.isfinite(bound)
            for side in (-1, 1)
        ]

    def tune_model(self) -> mujoco.MjModel:
        path = self.reference.fullpath
        return tuning.tune_model(self.model, lambda: mujoco.MjSpec.from_file(path))

    def picture(self, env: EnvView, env_id: int) -> Any:
        model, data = self.reference.model, self.reference.data
        mujoco.mj_resetData(model, data)
        if env.has_replay:
            mujoco.mj_setState(model, data, env.replay_state, STATE_PARTS)
            self.reference.do_simulation(env.replay_controls, self.reference.frame_skip)
        else:
            mujoco.mj_setState(model, data, env.state, STATE_PARTS)
            mujoco.mj_forward(model, data)
        # Gymnasium aims each env's free camera once, at where the env is in its first picture.
        renderer = self.reference.mujoco_renderer
        aim = (renderer.default_cam_config or {}).get("lookat", np.median(data.geom_xpos, axis=0))
        aim = self._camera_aims.setdefault(env_id, aim)
        if renderer.viewer is not None:
            renderer.viewer.make_context_current()  # another pool may have drawn since
            renderer.viewer.cam.lookat[:] = aim
        return self.reference.render()

    def _probe_info_keys(self, builtin: GymBuiltin) -> dict[str, InfoKey]:
        """Run the reference once. That also shows that the model has all that the task reads."""
        path = self.reference.fullpath
        if min(self.model.nq, self.model.nv) < builtin.least_positions:
            raise UnsupportedError(f"{path} has fewer joints than the task reads")
        try:
            observation, on_reset = self.reference.reset(seed=0)
            single, double = (
                self.reference.step(np.zeros(self.model.nu, dtype))[4]
                for dtype in (np.float32, np.float64)
            )
        except (LookupError, TypeError, ValueError, OverflowError, mujoco.FatalError) as error:
            raise ValueError(f"Gymnasium cannot run {path} with these arguments: {error}") from None
        if observation.shape != self.observation_space.shape:
            raise ValueError(
                f"{path} gives observations of shape {observation.shape}, "
                f"but the task's space has {self.observation_space.shape}"
            )
        return {
            name: InfoKey(
                name,
                dtype=np.asarray(value).dtype,
                shape=np.shape(value),
                on_reset=name in on_reset,
                follows_action_dtype=type(single[name]) is not type(value),
            )
            for name, value in double.items()
        }


def _builtin_class(entry_point: str) -> type[GymBuiltin]:
    """Gymnasium's module ant_v5 is class V5 in descriptions/gym/ant.py."""
    stem, _, version = entry_point.partition(":")[0].rpartition(".")[2].rpartition("_")
    module = importlib.import_module(f"{__package__}.descriptions.gym.{stem}")
    found: type[GymBuiltin] = getattr(module, version.upper())
    return found
