"""An Atari game for the native engine: its spaces, infos and rendering."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from envscale.pool.task import InfoKey, Task
from envscale.pool.tasks.atari.core import Core
from envscale.pool.tasks.atari.games import Game, read_rom
from envscale.pool.tasks.atari.options import Options

_RAM_SIZE = 128
_FARTHEST = np.finfo(np.float32).max
_ALE_INFOS = tuple(
    InfoKey(name, np.int32, on_reset=True)
    for name in ("lives", "frame_number", "episode_frame_number")
)
_ENVPOOL_INFOS = (
    InfoKey("lives", np.int32, on_reset=True),
    InfoKey("reward", np.float32, on_reset=True),
    InfoKey("terminated", np.int32, on_reset=True),
    InfoKey("elapsed_step", np.int32, on_reset=True),
    InfoKey("ram", np.uint8, (_RAM_SIZE,), on_reset=True),
)
# By fire; then left, centre or right; then down, centre or up.
_ACTIONS_BY_STICK = np.array(
    [[[9, 4, 7], [5, 0, 2], [8, 3, 6]], [[17, 12, 15], [13, 1, 10], [16, 11, 14]]]
)


class AtariTask(Task):
    masks_info = False
    seed_limit = 2**31

    def __init__(self, spec: EnvSpec, game: Game, options: Options) -> None:
        self._core = Core(game, read_rom(game), options)
        self._options = options
        self.spec = spec
        self.render_mode = options.render_mode
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 30}
        self.info_keys = _ENVPOOL_INFOS if options.follows_envpool else _ALE_INFOS
        self.reward_dtype = np.float32 if options.follows_envpool else np.int32
        shape = _observation_shape(options)
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        self.action_space = _action_space(options, len(self._core.actions))
        self.identity = f"{spec.id} with observations of {'x'.join(map(str, shape))}"
        if options.follows_envpool and options.observation == "RGB":
            self.identity += " in colour"

    def family(self, num_threads: int) -> Any:
        return self._core.family

    def adapt_controls(self, actions: NDArray[Any]) -> NDArray[Any]:
        """From radius, angle and fire to the console's action and the paddle's strength."""
        if not np.isfinite(actions).all():
            return actions  # for the pool to refuse
        radius, angle, fire = actions.clip(-_FARTHEST, _FARTHEST).astype(np.float32).T
        threshold = self._options.threshold
        across, up = (
            1 + (reach > threshold).astype(int) - (reach < -threshold)
            for reach in (radius * np.cos(angle), radius * np.sin(angle))
        )
        controls = np.zeros(actions.shape, np.float32)
        controls[:, 0] = _ACTIONS_BY_STICK[(fire > threshold).astype(int), across, up]
        controls[:, 1] = radius
        return controls

    def adapt_info(
        self,
        info: dict[str, Any],
        env_ids: NDArray[np.int32],
        observations: NDArray[Any],
        finished: NDArray[np.bool_] | None,
    ) -> dict[str, Any]:
        info["env_id"] = env_ids.copy()
        if self._options.follows_envpool:
            info["players"] = {"env_id": env_ids.copy()}
        elif finished is not None and finished.any():
            # AtariVectorEnv gives one dense array, and no final info.
            final = np.zeros_like(observations)
            final[finished] = observations[finished]  # a lost life may leave the episode running
            if "final_obs" in info:
                was_reset = info.pop("_final_obs")
                final[was_reset] = np.stack(info["final_obs"][was_reset])
                del info["final_info"], info["_final_info"]
            info["final_obs"] = final
        return info

    def render(self, env: NDArray[np.uint8]) -> NDArray[np.uint8]:
        aligned = self._core.new_env()
        aligned[:] = env
        screen = self._core.screen(aligned, self._core.new_scratch())
        return np.take(self._core.palettes[1:].T, screen, axis=0)


def _observation_shape(options: Options) -> tuple[int, ...]:
    size = (options.image_height, options.image_width)
    if options.observation == "RAM":
        return (_RAM_SIZE,)
    if options.observation == "GREY":
        return (options.stack_size, *size)
    if options.follows_envpool:
        return (3 * options.stack_size, *size)
    return (options.stack_size, *size, 3)


def _action_space(options: Options, action_count: int) -> spaces.Space[Any]:
    if not options.is_continuous:
        return spaces.Discrete(action_count)
    return spaces.Box(np.array([0, -np.pi, 0], np.float32), np.array([1, np.pi, 1], np.float32))
