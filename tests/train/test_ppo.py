import copy
import json

import numpy as np
import pytest
from mpi import run_ranks
from training import loop, trainer

pytestmark = pytest.mark.xdist_group("torch")

CASES = [
    ("Acrobot-v1", "activation=tanh"),
    ("Hopper-v5", "activation=elu"),
    ("written_tasks:Asymmetric", "hidden=[8,5]"),
    ("train_envs:Guess", "kwargs.shows=image"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_update_is_that_of_autograd_and_torchs_adam(case):
    settings = "minibatches=1 epochs=6 entropy=0.05 max_grad_norm=0.3 target_kl=null"
    rate = 3e-4 if "image" in case[1] else 0.01
    with trainer(*case, *settings.split(), f"learning_rate={rate}", f"clip={2 * rate}") as run:
        import torch

        batch, before = run.collect(), copy.deepcopy(run.agent.state_dict())
        run.update(batch)
    learned = run.agent
    agent = type(learned)(learned.architecture).requires_grad_()
    weights = {name: before[name] for name, _ in agent.named_parameters(remove_duplicate=False)}
    agent.load_state_dict(learned.state_dict() | weights)
    if not agent.policy.sees_image:
        seen = batch.actor_rows.flatten(0, 1)
        torch.testing.assert_close(agent.policy.encoder.mean, seen.mean(0))
        torch.testing.assert_close(agent.policy.encoder.std, seen.std(0, correction=0).clamp(1e-4))

    advantages, returns = (
        (each.flatten() - each.mean()) / each.std(correction=0)
        for each in (batch.advantages, batch.returns)
    )
    optimizer = torch.optim.Adam(agent.parameters(), rate, eps=1e-5)
    for _ in range(6):
        outputs = agent.policy.mlp(agent.policy.encoder(batch.actor_rows.flatten(0, 1)))
        values = agent.critic(agent.critic_encoder(batch.critic_rows.flatten(0, 1)))[:, 0]
        if agent.is_discrete:
            policy, constant = torch.distributions.Categorical(logits=outputs), 0
        else:
            normal = torch.distributions.Normal(outputs, agent.log_std.exp())
            policy = torch.distributions.Independent(normal, 1)
            constant = outputs.shape[1] * np.log(2 * np.pi) / 2
        log_probs = policy.log_prob(batch.choices.flatten(0, 1).clone()) + constant
        ratios = (log_probs - batch.log_probs.flatten()).exp()
        gain = torch.min(ratios * advantages, ratios.clamp(1 - 2 * rate, 1 + 2 * rate) * advantages)
        optimizer.zero_grad()
        ((values - returns) ** 2 / 2 - gain - 0.05 * policy.entropy()).mean().backward()
        torch.nn.utils.clip_grad_norm_(agent.parameters(), 0.3)
        optimizer.step()
    assert ((ratios - 1).abs() > 2 * rate).any()
    torch.testing.assert_close(learned.state_dict(), agent.state_dict(), atol=rate / 50, rtol=0)


ON_RANKS = """
import json
import numpy as np
from envscale.train.config import compose
from envscale.train.loop import Trainer
from envscale.train.world import MpiWorld, World

def trained(env, world):
    settings = "num_envs=7 rollout_steps=50 minibatches=3 epochs=2 kwargs.max_episode_steps=20"
    with Trainer(compose(env, settings.split()), world) as run:
        first = run.learner.weights.clone()
        metrics = run.iterate()
    state = np.concatenate([each.flatten() for each in run.agent.state_dict().values()])
    return state, metrics, float((run.learner.weights - first).abs().mean())

world = MpiWorld()
for env in ("CartPole-v1", "Hopper-v5"):
    state, metrics, moved = trained(env, world)
    assert (state == world.broadcast(state)).all()
    if world.rank == 0:
        alone, own_metrics, _ = trained(env, World())
        error = np.max(np.abs(state - alone) / np.maximum(1, np.abs(alone)))
        print(json.dumps([error, moved, metrics, own_metrics]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_with_uneven_shares_collect_and_learn_what_one_does(ranks):
    loop()
    lines = run_ranks(ranks, "-c", ON_RANKS).splitlines()
    assert len(lines) == 2
    for error, moved, metrics, alone in map(json.loads, lines):
        assert error < 1e-4 and moved > 3e-3
        assert metrics | {"seconds": 0} == pytest.approx(alone | {"seconds": 0}, rel=1e-3, abs=1e-5)


def test_a_minibatch_in_chunks_gives_the_same_update(monkeypatch):
    weights = []
    loop()
    for chunk in (1024, 5):
        monkeypatch.setattr("envscale.train.ppo._CHUNK", chunk)
        with trainer("Pendulum-v1") as run:
            run.iterate()
        weights.append(run.learner.weights)
    np.testing.assert_allclose(*weights, atol=1e-6)


@pytest.mark.parametrize(
    ("shows", "continuous"), [("discrete", False), ("nested", True), ("image", False)]
)
def test_it_learns_from_each_kind_of_observation(shows, continuous):
    arguments = f"kwargs.shows={shows}", f"kwargs.continuous={continuous}"
    rate = 1e-3 if shows == "image" else 0.02
    with trainer("train_envs:Guess", *arguments, "num_envs=16", f"learning_rate={rate}") as run:
        for _ in range(20):
            run.iterate()
        envs = run.collector.envs
        rewards = envs.step(run.policy()(envs.reset(seed=0)[0]))[1]
    assert rewards.min() > -0.2
