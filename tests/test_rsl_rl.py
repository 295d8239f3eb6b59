"""The rsl_rl adapter, under rsl_rl's own runner."""

import numpy as np
import pytest
from requirements import need_module
from written_tasks import Asymmetric, Plain, Switch

import envscale

# Importing torch takes seconds, so one worker runs them all.
pytestmark = pytest.mark.xdist_group("torch")


@pytest.fixture(scope="module")
def torch():
    need_module("rsl_rl")
    import torch

    torch.set_num_threads(1)
    return torch


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_every_step_is_a_transition_of_the_task_and_time_outs_are_not_terminations(torch, mode):
    with envscale.make(Asymmetric, 3, autoreset_mode=mode, max_episode_steps=20) as envs:
        adapter = envscale.rsl_rl.PoolVecEnv(envs, seed=0)
        singles = [envscale.TaskEnv(Asymmetric, max_episode_steps=20) for _ in range(3)]
        for seed, env in enumerate(singles):
            env.reset(seed=seed)
        endings = set()
        for actions in np.random.default_rng(0).uniform(-1, 1, (60, 3, 3)).astype(np.float32):
            seen, rewards, dones, extras = adapter.step(torch.from_numpy(actions))
            efforts = []
            for row, env in enumerate(singles):
                last, reward, terminated, truncated, info = env.step(actions[row])
                now = env.reset()[0] if terminated or truncated else last
                for name in ("state", "privileged_state"):
                    np.testing.assert_allclose(seen[name][row], now[name], 1e-5, 1e-6)
                    np.testing.assert_allclose(
                        extras["final_obs"][name][row], last[name], 1e-5, 1e-6
                    )
                assert rewards[row] == pytest.approx(reward)
                assert dones[row] == (terminated or truncated)
                assert extras["time_outs"][row] == (truncated and not terminated)
                endings.add((terminated, truncated))
                efforts.append(info["effort"])
            assert extras["log"]["/info/effort"] == pytest.approx(np.mean(efforts))
        assert endings >= {(True, False), (False, True)}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_first_episodes_end_where_the_runner_puts_them(torch, mode):
    with envscale.make(Plain(max_episode_steps=4), 3, autoreset_mode=mode) as envs:
        adapter = envscale.rsl_rl.PoolVecEnv(envs)
        adapter.episode_length_buf = torch.tensor([0, 3, 2])
        steps = [adapter.step(torch.ones(3, 2)) for _ in range(8)]
    time_outs = np.array([extras["time_outs"] for *_, extras in steps])
    assert [np.flatnonzero(column).tolist() for column in time_outs.T] == [[3, 7], [0, 4], [1, 5]]
    is_at_rest = np.array([(seen["policy"][:, 9:] == 0).all(axis=1) for seen, *_ in steps])
    assert (is_at_rest == time_outs).all()


def test_discrete_actions_are_refused(torch):
    with envscale.make(Switch) as envs, pytest.raises(TypeError, match="a Box of actions"):
        envscale.rsl_rl.PoolVecEnv(envs)


@pytest.mark.slow
def test_ppo_learns_with_a_privileged_critic(torch, tmp_path):
    from rsl_rl.runners import OnPolicyRunner

    class Hold(Plain):
        def reward(self, env):
            return {"hold": -np.sum((env.ctrl - 0.5) ** 2)}

        def observe(self, env):
            return {"state": env.qpos[:2], "privileged_state": super().observe(env)}

    network = {"class_name": "MLPModel", "hidden_dims": [16]}
    gaussian = {"class_name": "GaussianDistribution", "init_std": 0.5}
    config = {
        "num_steps_per_env": 8,
        "save_interval": 100,
        "obs_groups": {"actor": ["state"], "critic": ["privileged_state"]},
        "algorithm": {"class_name": "PPO", "gamma": 0.5, "num_learning_epochs": 2},
        "actor": {**network, "distribution_cfg": gaussian},
        "critic": network,
    }
    torch.manual_seed(0)
    with envscale.make(Hold(max_episode_steps=10), 64) as envs:
        adapter = envscale.rsl_rl.PoolVecEnv(envs, seed=0)
        runner = OnPolicyRunner(adapter, config, str(tmp_path))
        runner.learn(25, init_at_random_ep_len=True)
        actions = runner.get_inference_policy()(adapter.get_observations())
    assert (runner.alg.actor.obs_dim, runner.alg.critic.obs_dim) == (2, 17)
    assert (actions - 0.5).abs().mean() < 0.1
