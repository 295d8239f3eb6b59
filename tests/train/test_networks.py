import numpy as np
import pytest
from gymnasium import spaces
from training import loop

from envscale.train.config import Config
from envscale.train.spaces import actions_of, parts_of

pytestmark = pytest.mark.xdist_group("torch")


def policy_for(observations, actions):
    parts = parts_of(observations, Config())
    return loop().Agent(loop().Architecture(*parts, actions_of(actions), [], "relu")).policy


@pytest.mark.parametrize(("low", "high"), [(-0.1, 0.3), (5.1, np.inf), (-np.inf, -7.3)])
def test_actions_stay_in_a_box_of_float64_and_noise_moves_them(low, high):
    space = spaces.Box(low, high, (1,), np.float64)
    policy = policy_for(spaces.Discrete(2), space)
    actions = policy.for_env(loop().torch.tensor([[-99], [-0.5], [0.5], [99]])).numpy()
    assert all(space.contains(action) for action in actions)
    assert actions[2] - actions[1] > 0.19


@pytest.mark.parametrize(
    ("shape", "high", "is_image"),
    [
        ((20, 24), 255, True),
        ((4, 20, 20), 255, True),
        ((8, 99), 255, False),
        ((20, 20, 3), 1, False),
    ],
)
def test_a_grey_picture_is_an_image_and_a_board_of_flags_is_none(shape, high, is_image):
    policy = policy_for(spaces.Box(0, high, shape, np.uint8), spaces.Discrete(2))
    assert policy.sees_image == is_image
    assert policy.act(np.zeros((3, *shape), np.uint8)).shape == (3,)
