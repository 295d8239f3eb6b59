"""One of dm_control's tasks."""

import copy
import importlib
import inspect
import operator
from types import ModuleType
from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.registration import load_env_creator

from envscale.errors import UnsupportedError
from envscale.mujoco import control_env, library
from envscale.mujoco.descriptions.control.common import ControlDescription
from envscale.mujoco.exact import tuning
from envscale.mujoco.language.description import STATE_PARTS
from envscale.mujoco.language.rules import EnvView, Rules
from envscale.mujoco.task import MujocoTask, applied_spec, checked_render_mode
from envscale.tasks import registry


class ControlTask(MujocoTask):
    """dm_control's own env loads the model, and gives the spaces."""

    reference_name = "the installed dm_control"
    seed_limit = 2**32  # RandomState's

    def __init__(self, env_id: str, *, max_episode_steps: int | None = None, **kwargs: Any) -> None:
        control_env.check_arguments(kwargs)
        kwargs.pop("disable_env_checker", None)  # an argument of gymnasium.make
        self.render_mode = checked_render_mode(kwargs.get("render_mode"), ("rgb_array",))
        self.action_repeat = int(kwargs.get("action_repeat", 1))
        spec = control_env.spec(env_id, self.action_repeat)
        self.spec = applied_spec(spec, max_episode_steps, {**spec.kwargs, **kwargs})
        self.max_episode_steps = self.spec.max_episode_steps

        domain, name = registry.dm_control_tasks()[env_id]
        self._domain = control_env.import_domain(domain)
        self._description = _description(domain, name)
        library.refuse_callbacks()
        self.reference = load_env_creator(str(spec.entry_point))(**self.spec.kwargs)
        self.observation_space = self.reference.observation_space
        self.action_space = self.reference.action_space
        self.metadata = self.reference.metadata
        self.model = copy.copy(self.reference.model)
        self._description.edit(self.model)
        try:
            self.rules = Rules(self._description, self.model, self.reference.frame_skip)
        except LookupError as error:
            raise self._difference(f"its model: {error}") from None
        self._check_what_a_trial_may_miss(name)
        shimmy_id = f"dm_control/{domain}-{name}-v0"
        self.identity, self.older_identities = self.rules.identities(shimmy_id)

    def tune_model(self) -> mujoco.MjModel:
        def load_spec() -> Any:
            xml, assets = self._description.source(self._domain)
            text = xml if isinstance(xml, str) else xml.decode()
            included = {name: assets[name] for name in assets if name.endswith(".xml")}
            return mujoco.MjSpec.from_string(text, include=included, assets=assets)

        tuned = tuning.tune_model(self.model, load_spec, self._description.edit)
        tuned.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_ENERGY)  # no task reads it
        return tuned

    def picture(self, env: EnvView, env_id: int) -> Any:
        physics = self.reference.physics
        env.write_varied_values(physics.model.ptr)
        with physics.reset_context():
            mujoco.mj_setState(physics.model.ptr, physics.data.ptr, env.state, STATE_PARTS)
        return self.reference.render()

    def _check_what_a_trial_may_miss(self, name: str) -> None:
        if list(self.rules.observation_shapes.items()) != list(self.reference.shapes.items()):
            raise self._difference(f"its observations, {self.reference.shapes}")
        for constant, assumed in self._description.assumes.items():
            if (found := _constant(self._domain, constant)) != assumed:
                raise self._difference(f"{constant}, which is {found} and not {assumed}")
        seconds = inspect.signature(self._domain.SUITE[name]).parameters["time_limit"].default
        steps = np.ceil(seconds / (self.model.opt.timestep * self.reference.frame_skip))
        if steps != (control_env.spec(self._env_id).max_episode_steps or np.inf):
            raise self._difference(f"its time limit, which is {steps:.0f} steps")

    @property
    def _env_id(self) -> str:
        return str(self.spec and self.spec.id)

    def _difference(self, what: str) -> UnsupportedError:
        return UnsupportedError(
            f"the native {self._env_id} differs from {self.reference_name} in {what}"
        )


def _description(domain: str, name: str) -> ControlDescription:
    tasks = importlib.import_module(f"{__package__}.descriptions.control.{domain.lower()}").TASKS
    if isinstance(found := tasks[name], str):
        raise UnsupportedError(f"{domain} {name} does not run in C: {found}")
    description: ControlDescription = found
    return description


def _constant(module: ModuleType, name: str) -> Any:
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        return None
