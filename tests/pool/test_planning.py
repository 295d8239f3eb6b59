"""`rollout`, and one state copied into many envs."""

import copy

import numpy as np
import pytest
from equality import assert_same
from tasks import ATARI, LANES, PROCESS, TIME_LIMIT, Case, random_actions

CASES = [Case("CartPole-v1", "native"), Case("Ant-v5", "native"), ATARI[0], LANES[0], PROCESS[0]]
every_kind = pytest.mark.parametrize("case", CASES, ids=str)


def assert_step_of(rolled, step, expected):
    """A key that this step lacks has only zeros, False or None there."""
    if isinstance(rolled, dict):
        assert set(expected) <= set(rolled)
        for key, value in rolled.items():
            if key in expected:
                assert_step_of(value, step, expected[key])
            elif isinstance(value, dict):
                assert_step_of(value, step, {})
            elif f"_{key}" in rolled or key[0] == "_":
                assert not any(np.any(each) for each in value[step]), key
    else:
        assert_same(rolled[step], expected)


@every_kind
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_rollout_equals_as_many_steps(case, mode):
    with case.make(5, autoreset_mode=mode, num_threads=2) as envs:
        actions = random_actions(envs.single_action_space, TIME_LIMIT + 6, 5)
        envs.reset(seed=3)
        start = envs.get_state()
        expected = [copy.deepcopy(envs.step(batch)) for batch in actions]
        end = envs.get_state()
        envs.set_state(start)
        rolled = envs.rollout(actions[:-1])
        for step, result in enumerate(expected[:-1]):
            for ours, theirs in zip(rolled, result, strict=True):
                assert_step_of(ours, step, theirs)
        assert (rolled[2] | rolled[3]).any()
        assert_same(envs.rollout(actions[-1:])[0][0], expected[-1][0])
        assert case.engine == "process" or envs.get_state() == end


@every_kind
def test_a_bad_rollout_steps_no_env(case):
    with case.make(3) as envs:
        actions = random_actions(envs.single_action_space, 4, 3)
        envs.reset(seed=0)
        late = actions.copy()
        late[3, 2] = np.nan if late.dtype.kind == "f" else 99
        for bad, words in [(late, "env 2"), (actions[0], "shape"), (actions[:0], ""), (None, "")]:
            with pytest.raises(ValueError, match=words or "shape|step"):
                envs.rollout(bad)
        first = envs.step(actions[0])
        envs.reset(seed=0)
        assert_same(envs.step(actions[0]), first)
    manual = case.make(3, autoreset_mode="Disabled")
    with manual, pytest.raises(ValueError, match="needs autoreset"):
        manual.rollout(actions)


@every_kind
def test_one_state_goes_into_many_envs(case):
    with case.make(6, num_threads=2) as envs:
        actions = random_actions(envs.single_action_space, TIME_LIMIT + 3, 1).repeat(6, axis=1)
        envs.reset(seed=0)
        envs.step(actions[0])
        everyone = envs.get_state()
        expected = envs.rollout(actions)[0]
        envs.set_state(everyone)
        envs.set_state(envs.get_state([1]), env_ids=[5, 0, 3])
        assert_same(envs.rollout(actions)[0], expected[:, [1, 1, 2, 1, 4, 1]])


def test_a_rollout_too_large_for_memory_is_refused():
    with ATARI[0].make(2) as envs, pytest.raises(MemoryError, match="take fewer"):
        envs.rollout(np.zeros((1 << 25, 2), np.int32))
