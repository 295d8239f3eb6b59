"""Every keyword argument, against `AtariVectorEnv` and against EnvPool."""

import ale_py
import gymnasium
import numpy as np
import pytest
from ale_oracle import load_ale
from atari_console import choose_path, paths
from equality import assert_same
from requirements import need_module
from tasks import random_actions

import envscale
from envscale.tasks.atari.games import games

gymnasium.register_envs(ale_py)
NUM_ENVS = 2


def results_of(envs, steps, reset_kwargs):
    actions = random_actions(envs.single_action_space, steps, NUM_ENVS)
    results = [envs.reset(**reset_kwargs), *map(envs.step, actions)]
    envs.close()
    return results


def compare_with_ale(title, steps, kwargs):
    env_id = f"ALE/{title}-v5"
    ours, theirs = (
        make(env_id, NUM_ENVS, num_threads=1, **kwargs)
        for make in (envscale.make, gymnasium.make_vec)
    )
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    expected = results_of(theirs, steps, {"seed": 3})
    for observations, _, terminated, truncated, info in expected[1:]:
        if "final_obs" in info:  # ale-py fills in only the rows of envs that it has reset
            info["final_obs"][~(terminated | truncated)] = 0
            goes_on = terminated & (info["episode_frame_number"] > 30)
            info["final_obs"][goes_on] = observations[goes_on]
    assert_same(results_of(ours, steps, {"seed": 3}), expected)
    return expected


def cases(quick, slow):
    marked = [*quick, *(pytest.param(*case, marks=pytest.mark.slow) for case in slow)]
    return {"argvalues": marked, "ids": lambda value: str(value).replace("'", "")}


# Breakout loses a life within 50 steps, and the game within 200.
@pytest.mark.parametrize(
    ("title", "kwargs"),
    **cases(
        [
            ("Breakout", {"episodic_life": True, "reward_clipping": False, "noop_max": 3}),
            ("Breakout", {"life_loss_info": True, "frameskip": 3, "stack_num": 2}),
        ],
        [
            ("Breakout", {"continuous": True, "grayscale": False, "frameskip": 5}),
            ("Breakout", {"autoreset_mode": "SameStep"}),
            ("Breakout", {"autoreset_mode": "SameStep", "life_loss_info": True}),
            ("Breakout", {"episodic_life": True, "life_loss_info": True}),
            ("Breakout", {"episodic_life": True, "frameskip": 1}),
            ("Breakout", {"episodic_life": True, "frameskip": 2, "grayscale": False}),
            ("Breakout", {"episodic_life": True, "maxpool": False}),
            ("Breakout", {"use_fire_reset": False, "noop_max": 0, "stack_num": 1}),
            ("Breakout", {"full_action_space": True, "repeat_action_probability": 0.0}),
            ("Pong", {"repeat_action_probability": 1.0, "max_num_frames_per_episode": 101}),
            ("Pong", {"max_num_frames_per_episode": 102, "noop_max": 1}),
            ("Pong", {"max_num_frames_per_episode": 103, "maxpool": False}),
            ("Pong", {"continuous": True, "continuous_action_threshold": 0.2}),
            ("Assault", {"reward_clipping": False, "frameskip": 8, "episodic_life": True}),
            ("Alien", {"continuous": True, "reward_clipping": False}),
            ("Freeway", {"max_num_frames_per_episode": 200, "noop_max": 200}),  # it has no FIRE
            ("AirRaid", {"grayscale": False, "img_height": 50}),
            ("Skiing", {"full_action_space": True, "reward_clipping": False}),
            ("Tetris", {"noop_max": 2000, "frameskip": 1}),  # it can end during the no-ops
        ],
    ),
)
def test_options_of_ale_py(title, kwargs):
    expected = compare_with_ale(title, 200 if title == "Breakout" else 60, kwargs)
    if title == "Breakout" and kwargs.get("use_fire_reset", True):
        assert any(result[2].any() for result in expected[1:])


@pytest.mark.parametrize(
    ("height", "width"),
    **cases(
        [(64, 64), (105, 80), (224, 224)],
        [(210, 160), (1, 1), (7, 13), (42, 40), (70, 160), (110, 84), (96, 200), (512, 512)],
    ),
)
def test_image_sizes_on_every_path(height, width, monkeypatch):
    kwargs = {"img_height": height, "img_width": width}
    expected = compare_with_ale("Enduro", 8, kwargs)
    for path in paths():
        choose_path(monkeypatch, path)
        envs = envscale.make("ALE/Enduro-v5", NUM_ENVS, **kwargs)
        assert_same(results_of(envs, 8, {"seed": 3}), expected)


@pytest.mark.parametrize(
    ("title", "kwargs"),
    **cases(
        [],
        [
            ("Breakout", {}),
            ("Pong", {"max_episode_steps": 40, "repeat_action_probability": 0.25}),
            ("Breakout", {"episodic_life": True, "reward_clip": True}),
            ("Breakout", {"episodic_life": True, "max_episode_steps": 70}),
            ("Breakout", {"gray_scale": False, "stack_num": 2, "frame_skip": 3}),
            ("Breakout", {"frame_skip": 1, "episodic_life": True}),
            ("Breakout", {"frame_skip": 2, "use_fire_reset": False, "full_action_space": True}),
            ("Freeway", {"max_episode_steps": 50, "noop_max": 5}),
            ("Assault", {"frame_skip": 8, "img_height": 64, "img_width": 96}),
            ("Alien", {"use_inter_area_resize": False}),
            ("Alien", {"use_inter_area_resize": False, "img_height": 300, "img_width": 200}),
            ("Enduro", {"use_inter_area_resize": False, "img_height": 105, "img_width": 80}),
            ("Carnival", {"max_episode_steps": 90}),  # a tall screen
            ("AirRaid", {"max_episode_steps": 90}),
        ],
    ),
)
def test_options_of_envpool(title, kwargs):
    need_module("envpool")
    import envpool

    theirs = envpool.make_gymnasium(f"{title}-v5", num_envs=NUM_ENVS, seed=3, **kwargs)
    ours = envscale.make(f"{title}-v5", NUM_ENVS, **kwargs)
    assert ours.single_observation_space == theirs.spec.observation_space
    actions = random_actions(ours.single_action_space, 200, NUM_ENVS)
    expected = [theirs.reset(), *map(theirs.step, actions)]
    assert_same(results_of(ours, 200, {"seed": 3}), expected)


@pytest.mark.parametrize("env_id", ["Breakout-v5", "ALE/Breakout-v5"])
def test_an_explicit_reset_starts_a_new_game_under_episodic_life(env_id):
    with envscale.make(env_id, episodic_life=True) as envs:
        envs.reset(seed=0)
        while not (result := envs.step([1]))[2][0]:
            pass
        assert result[4]["lives"][0] == 4
        assert envs.reset()[1]["lives"][0] == 5


@pytest.mark.parametrize("name", ["seaquest", "air_raid"])
def test_ram_and_render_are_the_consoles(name):
    ale = load_ale(ale_py.roms.get_rom_path(name), seed=5, sticky=0.25)
    ale.reset_game()
    envs = envscale.make(
        f"ALE/{games()[name].title}-v5",
        obs_type="ram",
        render_mode="rgb_array",
        full_action_space=True,
        noop_max=0,
        use_fire_reset=False,
    )
    ram, _ = envs.reset(seed=5)
    for action in random_actions(envs.single_action_space, 40, 1):
        assert_same(ram, ale.getRAM()[None])
        assert_same(envs.render(), (ale.getScreenRGB(),))
        ram = envs.step(action)[0]
        for _ in range(4):
            ale.act(action.item())


def test_a_state_is_the_same_bytes_on_every_path(monkeypatch):
    states = []
    for path in paths():
        choose_path(monkeypatch, path)
        envs = envscale.make("ALE/Alien-v5", NUM_ENVS)
        envs.reset(seed=0)
        for actions in random_actions(envs.single_action_space, 30, NUM_ENVS):
            envs.step(actions)
        states.append(envs.get_state())
    assert all(state == states[0] for state in states)


def test_an_env_takes_under_200_kb_beyond_its_observation():
    core = envscale.make("ALE/Pong-v5")._task._core
    assert core.new_env().nbytes - np.prod((4, 84, 84)) < 200_000
