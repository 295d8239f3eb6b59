"""One of dm_control's tasks."""

import copy
import importlib
import operator
from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

import mujoco
from gymnasium.spaces import Dict

from envscale.errors import UnsupportedError
from envscale.mujoco import control_env, library
from envscale.mujoco.descriptions.control.common import ControlBuiltin
from envscale.mujoco.exact import tuning
from envscale.mujoco.language.layout import STATE_PARTS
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
        _refuse_python_only_arguments(kwargs)
        self.render_mode = checked_render_mode(kwargs.get("render_mode"), control_env.RENDER_MODES)
        self.action_repeat = int(kwargs.get("action_repeat", 1))
        domain, name = registry.dm_control_tasks()[env_id]
        self._domain = control_env.import_domain(domain)
        self._builtin = _builtin(domain, name)
        library.refuse_callbacks()

        self.reference = control_env.ControlEnv(env_id, **kwargs)
        spec = replace(control_env.spec(env_id), max_episode_steps=self.reference.step_limit)
        self.spec = applied_spec(spec, max_episode_steps, {**spec.kwargs, **kwargs})
        self.max_episode_steps = self.spec.max_episode_steps
        if isinstance(self.reference.observation_space, Dict):
            self.row_keys = list(self.reference.shapes)
        self.observation_space = self.reference.observation_space
        self.action_space = self.reference.action_space
        self.metadata = self.reference.metadata
        self.model = copy.copy(self.reference.model)
        self._builtin.edit(self.model)
        check = self.new_check()
        try:
            self.rules = Rules(self._builtin.on(self.model, self.reference.frame_skip))
        except LookupError as error:
            raise check.refusal(f"its model: {error}") from None
        for constant, assumed in self._builtin.assumes.items():
            if (found := _constant(self._domain, constant)) != assumed:
                raise check.refusal(f"{constant}, which is {found} and not {assumed}")
        shimmy_id = f"dm_control/{domain}-{name}-v0"
        self.identity, self.older_identities = self.rules.identities(shimmy_id)
        self.check()

    def edges(self) -> list[tuple[int | slice, float]]:
        return [(slice(None), 0)] if self._builtin.ends_at_rest else []

    def tune_model(self) -> mujoco.MjModel:
        def load_spec() -> Any:
            xml, assets = self._builtin.source(self._domain)
            text = xml if isinstance(xml, str) else xml.decode()
            included = {name: assets[name] for name in assets if name.endswith(".xml")}
            return mujoco.MjSpec.from_string(text, include=included, assets=assets)

        tuned = tuning.tune_model(self.model, load_spec, self._builtin.edit)
        tuned.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_ENERGY)  # no task reads it
        return tuned

    def picture(self, env: EnvView, env_id: int) -> Any:
        physics = self.reference.physics
        env.write_varied_values(physics.model.ptr)
        with physics.reset_context():
            mujoco.mj_setState(physics.model.ptr, physics.data.ptr, env.state, STATE_PARTS)
        return self.reference.render()


def _refuse_python_only_arguments(kwargs: Mapping[str, Any]) -> None:
    for name, in_c in ("task_kwargs", "time_limit"), ("environment_kwargs", "flat_observation"):
        if others := [key for key in kwargs.get(name) or () if key != in_c]:
            raise UnsupportedError(f"{name} has {others[0]!r}, and C takes only {in_c!r}")
    if kwargs.get("visualize_reward") and kwargs.get("render_mode"):
        raise UnsupportedError("pictures of a task in C have no visualize_reward")


def _builtin(domain: str, name: str) -> ControlBuiltin:
    tasks = importlib.import_module(f"{__package__}.descriptions.control.{domain.lower()}").TASKS
    if isinstance(found := tasks[name], str):
        raise UnsupportedError(f"{domain} {name} does not run in C: {found}")
    builtin: ControlBuiltin = found
    return builtin


def _constant(module: ModuleType, name: str) -> Any:
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        return None
