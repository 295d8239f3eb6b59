import numpy as np
import pytest
from training import trainer

pytestmark = pytest.mark.xdist_group("torch")


# The observations are 0, 1, 2, (3), 0, 1 and the rewards 1, 2, 3, 1. A value is 10 + 10 x, so with
# a discount of 1/2 the errors are 1 + 10 - 10, 2 + 15 - 20, 3 + (20 or 0) - 30 and 1 + 10 - 10.
# Each carries 1/4 of the next one's advantage, except across the episode's end.
@pytest.mark.parametrize(
    ("ending", "advantages"),
    [
        ("truncated", [-0.1875, -4.75, -7, 1]),
        ("terminated", [-1.4375, -9.75, -27, 1]),
        ("both", [-1.4375, -9.75, -27, 1]),
    ],
)
def test_only_a_time_limit_bootstraps_and_from_the_last_observation(ending, advantages):
    settings = ["num_envs=1", "rollout_steps=4", "hidden=[]", "discount=0.5", "gae_lambda=0.5"]
    with trainer("train_envs:Count", *settings, f"kwargs.ending={ending}") as run:
        for parameter in run.agent.critic.parameters():
            parameter.fill_(10)
        batch = run.collect()
        assert run.collector.finished_returns == [6]
    assert batch.advantages[:, 0].tolist() == advantages
    assert (batch.returns - batch.advantages)[:, 0].tolist() == [10, 20, 30, 10]


def test_choices_are_as_frequent_as_the_policy_says():
    with trainer("Acrobot-v1", "num_envs=100", "rollout_steps=100", "hidden=[]") as run:
        weight, bias = run.agent.policy.mlp.layers[0]
        weight.zero_()
        bias.numpy()[:] = np.log(chances := np.array([0.1, 0.3, 0.6]))
        batch = run.collect()
    assert np.bincount(batch.choices.flatten()) / 10_000 == pytest.approx(chances, abs=0.015)
    np.testing.assert_allclose(batch.log_probs.exp(), chances[batch.choices], rtol=1e-5)


def test_the_actor_sees_nothing_privileged_and_the_critic_all():
    with trainer("written_tasks:Asymmetric") as run:
        batch = run.collect()
        whole = run.collector.envs.single_observation_space["privileged_state"].shape[0]
        assert run.policy()({"state": np.zeros((5, 6))}).shape == (5, 3)
        assert "info/near" in run.iterate()
    assert (batch.actor_rows.shape[2], batch.critic_rows.shape[2]) == (6, whole + 6)


def test_the_infos_of_a_step_that_ends_an_episode_are_logged():
    with trainer("train_envs:Count", "num_envs=2", "rollout_steps=3", "minibatches=1") as run:
        assert run.iterate()["info/number"] == 3
