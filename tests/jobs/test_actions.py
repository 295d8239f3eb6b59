import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from envscale.jobs.envs.actions import CYCLE, action_batches

SPACES = [
    spaces.Discrete(6),
    spaces.Discrete(3, start=-1),
    spaces.Box(-0.4, 0.4, (17,)),
    spaces.Box(np.float32([-np.inf, 5, -np.inf]), np.float32([np.inf, np.inf, -5])),
    spaces.Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (2,)),
    spaces.Box(0, 255, (2, 2), np.uint8),
    spaces.MultiDiscrete([2, 5], start=[1, -2]),
    spaces.MultiBinary(4),
    spaces.Dict(move=spaces.Box(-1, 1, (2,)), tool=spaces.Tuple([spaces.Discrete(2)] * 2)),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_batches_belong_to_the_space(space):
    batches, batched = action_batches(space, 5, 1.0, seed=1), batch_space(space, 5)
    assert len(batches) == CYCLE
    assert all(batched.contains(batch) for batch in batches[:50])


def test_each_env_sees_every_action_equally_often_and_in_no_order():
    actions = np.array(action_batches(spaces.Discrete(4), 3, 1.0, seed=0))
    for first, second in [(actions[:-1, 0], actions[1:, 0]), (actions[:, 0], actions[:, 1])]:
        pairs = np.bincount(4 * first + second) / len(first)
        np.testing.assert_allclose(pairs, 1 / 16, atol=0.015)


def test_the_seed_decides_the_actions():
    first, again, other = (action_batches(SPACES[2], 2, 1.0, seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("scale", [0.0, 0.1, 1.0])
def test_the_scale_narrows_the_range_about_its_middle(scale):
    actions = np.array(action_batches(spaces.Box(2, 6, (3,)), 2, scale, seed=0))
    assert (actions.min(), actions.max()) == pytest.approx((4 - 2 * scale, 4 + 2 * scale), abs=0.01)


def test_a_space_without_a_shape_is_refused():
    with pytest.raises(ValueError, match="cannot make batches of actions for the space Text"):
        action_batches(spaces.Text(5), 2, 1.0, seed=0)
