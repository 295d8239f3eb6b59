"""An Atari game for the native engine: its spaces, infos and rendering."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from numpy.typing import DTypeLike, NDArray

from envscale._native import ffi, lib
from envscale.pool.task import InfoKey, Task, episode_keys
from envscale.tasks.atari.core import ENGINES, Core, checked_path
from envscale.tasks.atari.games import Game, read_rom
from envscale.tasks.atari.options import RAM_SIZE, Options

Lineup = Sequence[tuple[Game, Options]]
_FARTHEST = np.finfo(np.float32).max
_FIRE = 1
# By fire; then left, centre or right; then down, centre or up.
_ACTIONS_BY_STICK = np.array(
    [[[9, 4, 7], [5, 0, 2], [8, 3, 6]], [[17, 12, 15], [13, 1, 10], [16, 11, 14]]]
)


class AtariTask(Task):
    def __init__(self, name: str, spec: EnvSpec, lineup: Lineup) -> None:
        game, options = lineup[0]
        _require_same_interface(lineup)
        infos = _infos(lineup)
        cores = {entry: _core(*entry, infos) for entry in set(lineup)}
        self._cores = [cores[entry] for entry in lineup]
        self._core = self._cores[0]
        self.back_end = ENGINES[lib.es_atari_engine_in_use(self._core.handle)]
        if len(cores) > 1:
            self._handles = ffi.new("es_atari *[]", [core.handle for core in self._cores])
            lib.es_atari_mix(self._core.handle, self._handles, len(lineup))
            name += f" in the order {' '.join(game.title for game, _ in lineup)}"
        self._options = options
        self.spec = spec
        self.render_mode = options.render_mode
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 30}
        self.info_keys = [key for _, key in infos]
        self.adapts_controls = options.is_continuous
        self.adapts_info = not _is_preset(options)
        self.masks_info = _is_preset(options)
        self.seed_limit = 2**63 if _is_preset(options) else 2**31
        self.reward_dtype = {"ALE": np.int32, "ENVPOOL": np.float32}.get(options.protocol, float)
        self.observation_space = _observation_space(options)
        self.action_space = _action_space(game, options)
        self.identity = f"{name} with observations of {'x'.join(map(str, options.shape))}"
        if options.protocol == "ENVPOOL" and options.observation == "RGB":
            self.identity += " in colour"
        if _is_preset(options):
            self.identity += f" and preset {options.protocol.lower()}"

    def family(self, num_threads: int) -> Any:
        return self._core.family

    def adapt_controls(self, actions: NDArray[Any]) -> NDArray[Any]:
        """From radius, angle and fire to the console's action and the paddle's strength."""
        xp = actions.__array_namespace__()  # JAX's, inside xla()
        is_finite = xp.isfinite(actions).all(axis=1, keepdims=True)
        usable = xp.where(is_finite, actions, 0).astype(float).clip(-_FARTHEST, _FARTHEST)
        radius, angle, fire = usable.astype(np.float32).T
        threshold = self._options.threshold
        across, up = (
            1 + (reach > threshold).astype(int) - (reach < -threshold)
            for reach in (radius * xp.cos(angle), radius * xp.sin(angle))
        )
        numbers = xp.asarray(_ACTIONS_BY_STICK)[(fire > threshold).astype(int), across, up]
        controls = xp.stack([numbers.astype(np.float32), radius, xp.zeros_like(radius)], axis=1)
        checked: NDArray[Any] = xp.where(is_finite, controls, np.nan)  # for the pool to refuse
        return checked

    def adapt_info(
        self,
        info: dict[str, Any],
        env_ids: NDArray[np.int32],
        observations: NDArray[Any],
        finished: NDArray[np.bool_] | None,
    ) -> dict[str, Any]:
        info["env_id"] = env_ids.copy()
        if self._options.protocol == "ENVPOOL":
            info["players"] = {"env_id": env_ids.copy()}
        elif finished is not None and finished.any():
            # AtariVectorEnv gives one dense array, and no final info.
            final = np.zeros_like(observations)
            final[finished] = observations[finished]  # a lost life may leave the episode running
            if "final_obs" in info:
                was_reset = info.pop("_final_obs")
                final[was_reset] = np.stack(info["final_obs"][was_reset])
                if not self._options.reports_score:
                    del info["final_info"], info["_final_info"]
            info["final_obs"] = final
        return info

    def get_attr(self, name: str, ids: NDArray[np.int32]) -> tuple[Any, ...]:
        """Also "game_return", whatever the info has."""
        if name != "game_return":
            return super().get_attr(name, ids)
        envs = self.envs.copy_out("get_attr", ids).envs
        return tuple(lib.es_atari_game_return(ffi.from_buffer(env)) for env in envs)

    def render(self, env: NDArray[np.uint8]) -> NDArray[np.uint8]:
        aligned = self._core.new_env()
        aligned[:] = env
        core = self._cores[int(lib.es_atari_game_index(ffi.from_buffer(aligned)))]
        return np.take(core.palettes[1:].T, core.screen(aligned, core.new_scratch()), axis=0)


def _core(game: Game, options: Options, infos: Sequence[tuple[str, InfoKey]]) -> Core:
    rom = read_rom(game)
    return Core(game, rom, options, infos, checked_path(game, rom, options))


def _is_preset(options: Options) -> bool:
    return options.protocol in ("GYMNASIUM", "SB3")


def _require_same_interface(lineup: Lineup) -> None:
    first, options = lineup[0]
    for game, own in dict.fromkeys(lineup[1:]):
        if replace(own, mode_offset=options.mode_offset, difficulty=options.difficulty) != options:
            raise ValueError(
                f"{first.title} and {game.title} are preprocessed differently: in one pool, only "
                "the game, its mode and its difficulty may differ"
            )
        if (theirs := _action_space(game, own)) != (ours := _action_space(first, options)):
            advice = "give each a pool" if own.has_all_actions else "pass full_action_space=True"
            raise ValueError(f"{first.title} takes {ours} and {game.title} {theirs}: {advice}")


def _infos(lineup: Lineup) -> list[tuple[str, InfoKey]]:
    """Each key, with the es_atari_info that fills it."""
    options = lineup[0][1]
    kinds: dict[str, tuple[str, DTypeLike]]
    if options.protocol == "ENVPOOL":
        kinds = {
            "lives": ("LIVES", np.int32),
            "reward": ("RAW_REWARD", np.float32),
            "terminated": ("IS_OVER", np.int32),
            "elapsed_step": ("AGE", np.int32),
        }
    else:
        whole = np.int64 if _is_preset(options) else np.int32
        kinds = {
            "lives": ("LIVES", whole),
            "frame_number": ("FRAME", whole),
            "episode_frame_number": ("EPISODE_FRAME", whole),
        }
    # FireResetEnv drops the info of a reset.
    on_reset = options.protocol != "SB3" or any(
        _FIRE not in own.actions_of(game) for game, own in lineup
    )
    infos = [(kind, InfoKey(key, dtype, on_reset=on_reset)) for key, (kind, dtype) in kinds.items()]
    if options.protocol == "ENVPOOL" or options.reports_ram:
        infos.append(("RAM", InfoKey("ram", np.uint8, (RAM_SIZE,), on_reset=True)))
    if options.discounts_life_loss:
        infos.append(("DISCOUNT", InfoKey("discount", np.float32, on_reset=True)))
    if options.reports_score:
        infos += [
            ("RAW_REWARD", InfoKey("raw_reward", on_reset=True)),
            ("GAME_RETURN", InfoKey("game_return", on_reset=True)),
            ("ENDS_GAME", InfoKey("game_over", np.bool_, on_reset=True)),
        ]
    if options.times_episodes:
        kinds_of_episode = "EPISODE_RETURN", "EPISODE_LENGTH", "EPISODE_SECONDS"
        infos += zip(kinds_of_episode, episode_keys("episode"), strict=True)
    return infos


def _observation_space(options: Options) -> spaces.Box:
    if options.scales:
        return spaces.Box(0, 1, options.shape, np.float32)
    return spaces.Box(0, 255, options.shape, np.uint8)


def _action_space(game: Game, options: Options) -> spaces.Space[Any]:
    if not options.is_continuous:
        return spaces.Discrete(len(options.actions_of(game)))
    return spaces.Box(np.array([0, -np.pi, 0], np.float32), np.array([1, np.pi, 1], np.float32))
