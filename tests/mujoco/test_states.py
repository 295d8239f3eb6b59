"""Saved states."""

import pickle
import subprocess
import sys

import pytest
from equality import assert_same
from mujoco_tasks import edited_model, native, random_actions
from requirements import need_module

CONTINUE = """
import pickle, sys, envscale
results = []
for env_id, state, actions in pickle.load(sys.stdin.buffer):
    envs = envscale.make(env_id, 2, num_threads=2, max_episode_steps=20)
    envs.set_state(state)
    results.append([envs.step(each) for each in actions])
pickle.dump(results, sys.stdout.buffer)
"""


def test_a_state_continues_alike_in_another_process():
    need_module("dm_control")
    requests, expected = [], []
    for env_id in ("Ant-v5", "Humanoid-v5", "Pusher-v5", "CheetahRun-v1"):
        with native(env_id, max_episode_steps=20) as envs:
            envs.reset(seed=1)
            actions = random_actions(envs, 30, scale=0.3)
            for each in actions[:15]:
                envs.step(each)
            requests.append((env_id, envs.get_state(), actions[15:]))
            expected.append([envs.step(each) for each in actions[15:]])
    answer = subprocess.check_output([sys.executable, "-c", CONTINUE], input=pickle.dumps(requests))
    assert_same(pickle.loads(answer), expected)


def test_a_state_belongs_to_its_model_and_layout_but_not_to_its_weights(tmp_path):
    with native("Ant-v5") as envs:
        envs.reset(seed=0)
        state = envs.get_state()
    copied = edited_model(tmp_path, "ant.xml", ('rgba="0.8 0.6 0.4 1"', 'rgba="1 0 0 1"'))
    with native("Ant-v5", xml_file=copied, ctrl_cost_weight=2.0) as envs:
        envs.set_state(state)
        assert envs.get_state() == state
    for edit in (
        ('density="5.0"', 'density="6"'),
        ('integrator="RK4"', 'integrator="Euler"'),
        ('ctrlrange="-1.0 1.0"', 'ctrlrange="-2 2"'),
    ):
        with (
            native("Ant-v5", xml_file=edited_model(tmp_path, "ant.xml", edit)) as envs,
            pytest.raises(ValueError, match="model and layout"),
        ):
            envs.set_state(state)
    for other in (
        {"frame_skip": 4},
        {"main_body": 2},
        {"exclude_current_positions_from_observation": False},
    ):
        with native("Ant-v5", **other) as envs, pytest.raises(ValueError, match="model and layout"):
            envs.set_state(state)
