"""Builders of the Python envs that the Atari presets equal."""

import gymnasium
from requirements import need_module

OUR_KEYS = ("raw_reward", "game_return", "game_over")
_OF_THE_ENV = ("max_num_frames_per_episode", "difficulty", "full_action_space")


def builder(env_id, preset, stack_size=4, padding_type="reset", beneath=None, **kwargs):
    own = {name: kwargs.pop(name) for name in _OF_THE_ENV if name in kwargs}
    if preset == "sb3":
        need_module("stable_baselines3")
        from stable_baselines3.common.atari_wrappers import AtariWrapper as wrapper
    else:
        wrapper = gymnasium.wrappers.AtariPreprocessing

    def build():
        env = gymnasium.make(f"ale_py:{env_id}", frameskip=1, **own)
        env = wrapper(beneath(env) if beneath else env, **kwargs)
        if stack_size is None:
            return env
        return gymnasium.wrappers.FrameStackObservation(env, stack_size, padding_type=padding_type)

    return build
