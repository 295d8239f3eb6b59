"""A Gymnasium task on MuJoCo itself, checked against Gymnasium before it is used."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.pool.task import UnsupportedError
from envscale.pool.tasks.mujoco import library
from envscale.pool.tasks.mujoco.engine import Engine
from envscale.pool.tasks.mujoco.gymnasium_task import GymnasiumTask
from envscale.pool.tasks.mujoco.rules import EnvView, pointer_to
from envscale.pool.tasks.mujoco.tuning import faster_twin

_TRIAL_STEPS = 8


class NativeTask(GymnasiumTask):
    def __init__(self, env_id: str, **kwargs: Any) -> None:
        super().__init__(env_id, **kwargs)
        with library.silenced_warnings():
            self._fast_model = faster_twin(self.model, self.reference.fullpath)
            difference = next(self._differences(), None)
        if difference:
            raise UnsupportedError(
                f"the native {env_id} differs in {difference} from Gymnasium "
                f"{gymnasium.__version__} on MuJoCo {mujoco.__version__}, "
                "with this model and these arguments"
            )

    def family(self, num_threads: int) -> Any:
        self._engine = Engine(
            self.rules,
            self._fast_model,
            num_threads,
            step_us=self.entry.step_us,
            keeps_replay=self.render_mode is not None,
        )
        return self._engine.family

    def _differences(self) -> Iterator[str]:
        """Run a few steps both ways, while another env takes turns on the same mjData."""
        engine = Engine(self.rules, self._fast_model, 1, step_us=self.entry.step_us)
        env, neighbour = (_LoneEnv(engine, self.rules, seed) for seed in (0, 1))
        neighbour.run()
        neighbour.run(np.ones(self.model.nu))
        if not env.run():
            return  # the pool will report it, for each env that it happens to
        observation, info = self.reference.reset(seed=0)
        yield from self._compare(env, {"the observation": observation, **info})
        actions = np.random.default_rng(0).uniform(-1, 1, (_TRIAL_STEPS, self.model.nu))
        for number, row in enumerate(actions):
            action = row.astype(np.float32) if number % 2 else row
            neighbour.run(-action)
            if not env.run(action):
                return
            observation, reward, terminated, _, info = self.reference.step(action)
            outcome = {"the observation": observation, "the reward": reward, "ending": terminated}
            yield from self._compare(env, outcome | info)

    def _compare(self, env: "_LoneEnv", expected: Mapping[str, Any]) -> Iterator[str]:
        ours = {"the observation": env.view.observation}
        names = ["the reward", "ending", *(key.name for key in self.info_keys)]
        sizes = [1, 1, *(int(np.prod(key.shape)) for key in self.info_keys)]
        ours.update(zip(names, np.split(env.results, np.cumsum(sizes)[:-1]), strict=True))
        for name, value in expected.items():
            if not np.array_equal(ours[name], np.ravel(value), equal_nan=True):
                yield name


class _LoneEnv:
    """One env outside any pool."""

    def __init__(self, engine: Engine, rules: Any, seed: int) -> None:
        self._engine = engine
        self._bytes = np.zeros(engine.env_size, np.uint8)
        self.results = np.zeros(2 + rules.info_count)
        self.view = EnvView(rules, self._bytes)
        generator = np.random.PCG64(seed).state["state"]
        words = [divmod(generator[name], 2**64)[::-1] for name in ("state", "inc")]
        self.view.rng[:] = np.array(words, np.uint64).ravel()

    def run(self, action: NDArray[Any] | None = None) -> bool:
        """Step, or reset if there is no action. False if the env failed."""
        controls = None if action is None else action.astype(np.float64)
        succeeded: bool = lib.es_mujoco_run_alone(
            self._engine.family,
            pointer_to(self._bytes),
            ffi.NULL if controls is None else pointer_to(controls),
            action is not None and action.dtype == np.float32,
            pointer_to(self.results),
        )
        return succeeded
