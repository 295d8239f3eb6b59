"""Run each wrapper beside the installed Gymnasium's, around envs that return random values."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import vector

from envscale._native import lib
from envscale.pool.task import simd_path
from envscale.tasks.reference import GYMNASIUM, Check, equals_portable, sample_actions
from envscale.wrappers import _info, _stateless, _statistics
from envscale.wrappers._kernels import UsesKernels

_NUM_ENVS = 19  # whole vectors and a rest, on every path
_STEPS = 6
_BOX = Box(-2, 5, (3, 7), np.float32)
_DICT = Dict(box=_BOX, choice=Discrete(3))


class _Sample(NamedTuple):
    wrapper: type
    arguments: Mapping[str, Any] = {}  # all that Gymnasium's has
    observations: Space[Any] = _BOX
    mode: AutoresetMode = AutoresetMode.NEXT_STEP


_COUNTING = {"buffer_length": 5, "stats_key": "episode"}
_DISCOUNTING = {"gamma": 0.9, "epsilon": 0.1}
_SAMPLES = (
    _Sample(_info.DictInfoToList),
    _Sample(_stateless.ClipAction),
    _Sample(_stateless.ClipReward, {"min_reward": -1, "max_reward": 0.5}),
    _Sample(_stateless.DtypeObservation, {"dtype": np.float64}),
    _Sample(_stateless.FilterObservation, {"filter_keys": ["box"]}, _DICT),
    _Sample(_stateless.FlattenObservation, {}, _DICT),
    _Sample(_stateless.GrayscaleObservation, {"keep_dim": True}, Box(0, 255, (5, 7, 3), np.uint8)),
    _Sample(_stateless.RescaleAction, {"min_action": 0.1, "max_action": 0.7}),
    _Sample(_stateless.RescaleObservation, {"min_obs": 0.1, "max_obs": 0.7}),
    _Sample(_stateless.ReshapeObservation, {"shape": (7, 3)}),
    _Sample(_statistics.NormalizeObservation, {"epsilon": 0.1}),
    _Sample(_statistics.NormalizeObservation, {"epsilon": 0.1}, Box(-2, 5, (21,), np.float64)),
    _Sample(_statistics.NormalizeReward, _DISCOUNTING),
    _Sample(_statistics.NormalizeReward, _DISCOUNTING, mode=AutoresetMode.SAME_STEP),
    _Sample(_statistics.RecordEpisodeStatistics, _COUNTING),
    _Sample(_statistics.RecordEpisodeStatistics, _COUNTING, mode=AutoresetMode.SAME_STEP),
)


@functools.cache
def checked_wrapper(name: str) -> Any:
    """envscale's wrapper of this name if there is one and it passes, or else Gymnasium's."""
    theirs, simd = getattr(vector, name), simd_path()
    samples = [sample for sample in _SAMPLES if sample.wrapper.__name__ == name]
    if not samples:
        return theirs
    ours = samples[0].wrapper
    if inspect.signature(theirs).parameters.keys() != {"env", *samples[0].arguments}:
        return theirs
    try:
        results = _results(ours, samples, simd)
        if issubclass(ours, UsesKernels):
            portable = _results(ours, samples, lib.ES_SIMD_PORTABLE)
            if equals_portable(name, results, portable):
                ours._kernels = lib.es_wrapper_kernels_for(simd)
            else:
                results = portable
        with Check(name, GYMNASIUM) as check:
            check.compare("the results", results, _results(theirs, samples, simd))
    except (AttributeError, LookupError, TypeError, ValueError):  # it differs, or keeps other state
        return theirs
    return ours


def _results(wrapper: type, samples: list[_Sample], simd: int) -> list[Any]:
    results = []
    for sample in samples:
        envs = wrapper(_RandomEnvs(sample.observations, sample.mode), **sample.arguments)
        envs._kernels = lib.es_wrapper_kernels_for(simd)
        results.append(envs.reset())
        for actions in sample_actions(envs.action_space, _STEPS):
            results.append(result := envs.step(actions))
            if "episode" in result[4]:
                del result[4]["episode"]["t"]  # the wall clock's
    return results


class _RandomEnvs(VectorEnv[Any, Any, Any]):
    """Many episodes end, in both ways. The info repeats the actions."""

    def __init__(self, observations: Space[Any], mode: AutoresetMode) -> None:
        self.num_envs, self.metadata = _NUM_ENVS, {"autoreset_mode": mode}
        self.single_observation_space, self.single_action_space = observations, _BOX
        self.observation_space = batch_space(observations, _NUM_ENVS)
        self.action_space = batch_space(_BOX, _NUM_ENVS)
        self.observation_space.seed(0)
        self.np_random = np.random.default_rng(0)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.observation_space.sample(), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        rewards = self.np_random.normal(size=_NUM_ENVS)
        terminated, truncated, is_reported = self.np_random.random((3, _NUM_ENVS)) < 0.2
        info = {"actions": actions, "group": {"reward": rewards.copy()}, "_group": is_reported}
        return self.observation_space.sample(), rewards, terminated, truncated, info
