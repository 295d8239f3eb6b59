"""What Gymnasium's and dm_control's tasks have in common."""

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError, unknown_name
from envscale.mujoco import library
from envscale.mujoco.exact.engine import Engine, LoneEnv
from envscale.mujoco.expansion import Expansions, has_model_values
from envscale.mujoco.language.rules import EnvView, Rules
from envscale.pool.settings import whole_number
from envscale.pool.task import Task

_TRIAL_STEPS = 8


class MujocoTask(Task):
    """A described task on the native engine. Another engine overrides `family`."""

    reference: Any  # a Gymnasium env that the task must equal; it also draws the pictures
    reference_name: str
    model: mujoco.MjModel  # a copy of the reference's, which pictures change
    rules: Rules
    action_repeat = 1
    keeps_replay = False
    has_physics = True
    expansions: Expansions | None = None

    @abstractmethod
    def tune_model(self) -> mujoco.MjModel:
        """A new model that steps as `model` does."""

    @functools.cached_property
    def tuned_model(self) -> mujoco.MjModel:
        with library.silenced_warnings():
            return self.tune_model()

    @abstractmethod
    def picture(self, env: EnvView, env_id: int) -> Any:
        """What the reference draws. Its model has the env's expanded values."""

    @functools.cached_property
    def engine(self) -> Engine:
        """The pool's, or else one for single envs."""
        return self.new_engine(0)

    def family(self, num_threads: int) -> Any:
        self.engine = self.new_engine(num_threads)
        return self.engine.family

    def commit_hook(self) -> dict[str, Any]:
        def run(_: Any) -> Any:
            try:
                self.open_expansions().commit()
            except ValueError as error:
                self._refusal = ffi.new("char[]", str(error).encode())
                return self._refusal
            return ffi.NULL

        self._hook = {
            "is_due": ffi.callback("bool(*)(const void *)", lambda _: self.expansions is not None),
            "run": ffi.callback("const char *(*)(void *)", run),
        }
        return self._hook

    def open_expansions(self) -> Expansions:
        if self.expansions is None:
            wait = functools.partial(lib.es_pool_wait, self.envs.handle, -1)
            self.expansions = self.new_expansions(self.envs.count, wait)
        return self.expansions

    def expand(self, name: str) -> NDArray[np.float64]:
        return self.open_expansions().expand(name)

    def physics_view(self, name: str, envs: NDArray[np.uint8]) -> NDArray[np.float64]:
        view: NDArray[np.float64] = getattr(EnvView(self.rules, envs), name)
        return view

    def forward(self, env_id: int, env: NDArray[np.uint8]) -> str | None:
        return LoneEnv(self.engine, env, env_id).observe()

    def new_expansions(self, num_envs: int, wait_for_steps: Callable[[], None]) -> Expansions:
        return Expansions(self.engine, num_envs, wait_for_steps)

    def save_extras(self, ids: NDArray[np.int32]) -> list[bytes] | None:
        return None if self.expansions is None else self.expansions.save(ids)

    def load_extras(self, extras: list[bytes]) -> Sequence[tuple[NDArray[Any], NDArray[Any]]]:
        if self.expansions is None and not any(map(has_model_values, extras)):
            return super().load_extras(extras)
        return self.open_expansions().load(extras)

    def render_envs(self, ids: NDArray[np.int32], envs: NDArray[np.uint8]) -> tuple[Any, ...]:
        if self.render_mode is None:
            raise ValueError("render: give make() a render_mode, such as 'rgb_array'")
        drawn = []
        with library.silenced_warnings():
            for env, env_id in zip(envs, ids.tolist(), strict=True):
                if self.expansions is not None:
                    self.expansions.write(self.reference.model, env_id)
                drawn.append(self.picture(EnvView(self.rules, env), env_id))
        return tuple(drawn)

    def new_engine(self, num_threads: int) -> Engine:
        return Engine(
            self.rules,
            self.tuned_model,
            num_threads,
            action_repeat=self.action_repeat,
            keeps_replay=self.keeps_replay,
        )

    def close(self) -> None:
        self.reference.close()

    def require_equality(self) -> None:
        with library.silenced_warnings():
            difference = next(self._differences(), None)
        if difference:
            raise UnsupportedError(
                f"the native {self.spec and self.spec.id} differs in {difference} from "
                f"{self.reference_name} on MuJoCo {mujoco.__version__}, "
                "with this model and these arguments"
            )

    def _differences(self) -> Iterator[str]:
        """Run a few steps both ways, while another env takes turns on the same mjData."""
        engine = self.new_engine(0)
        env, neighbour = (LoneEnv(engine, np.zeros(engine.env_size, np.uint8)) for _ in range(2))
        neighbour.reset(seed=1)
        neighbour.step(np.ones(self.model.nu))
        if env.reset(seed=0):
            return  # the pool will report the failure, for each env that it happens to
        observation, info = self.reference.reset(seed=0)
        yield from self._compare(env, observation, info)
        actions = np.random.default_rng(0).uniform(-1, 1, (_TRIAL_STEPS, self.model.nu))
        for number, row in enumerate(actions):
            action = row.astype(np.float32) if number % 2 else row
            neighbour.step(-action)
            if env.step(action):
                return
            observation, reward, terminated, _, info = self.reference.step(action)
            outcome = {"the reward": reward, "ending": terminated}
            yield from self._compare(env, observation, outcome | info)

    def _compare(self, env: LoneEnv, observation: Any, rest: Mapping[str, Any]) -> Iterator[str]:
        flat: Any = gymnasium.spaces.flatten(self.reference.observation_space, observation)
        if not np.array_equal(env.view.observation, flat, equal_nan=True):
            yield "the observation"
        ours = {"the reward": [env.results.reward], "ending": [env.results.terminated]}
        ends = np.cumsum([np.prod(key.shape) for key in self.info_keys], dtype=int)
        for key, column in zip(self.info_keys, np.split(env.info, ends), strict=False):
            ours[key.name] = column.tolist()
        for name, value in rest.items():
            if not np.array_equal(ours[name], np.ravel(value), equal_nan=True):
                yield name


def applied_spec(spec: EnvSpec, max_episode_steps: int | None, kwargs: dict[str, Any]) -> EnvSpec:
    """As `gymnasium.make` reads a time limit: None is the registered one, and -1 is none."""
    limit = spec.max_episode_steps if max_episode_steps is None else max_episode_steps
    if limit is not None and limit != -1:
        limit = whole_number("max_episode_steps", limit, 1)
    return dataclasses.replace(
        spec, kwargs=kwargs, max_episode_steps=None if limit == -1 else limit
    )


def checked_render_mode(mode: str | None, native_modes: tuple[str, ...]) -> str | None:
    if mode is None or mode in native_modes:
        return mode
    if mode == "human" or str(mode).removesuffix("_list") in native_modes:
        raise UnsupportedError(f"the native engine has no render_mode {mode!r}")
    raise ValueError(unknown_name("render_mode", str(mode), native_modes))
