"""The tasks against episodes of Playground's own, which tests/support/record_*.py made."""

import json
from pathlib import Path

import mujoco
import numpy as np
import pytest
import record_mjx
from gymnasium.spaces import Box
from playground_tasks import bare, task_class
from record_playground import TASKS, flat, quantile_of, quantiles

import envscale


def episodes(env_id):
    with np.load(Path(__file__).parent / f"data/{env_id}.npz") as stored:
        for index in range(len(TASKS[env_id][-1])):
            own = {name[2:]: stored[name] for name in stored if name.startswith(f"{index}/")}
            settings = json.loads(own["settings"].item())
            names = np.array(settings["metrics"])
            is_ours = names != "swing_peak"  # which the term feet_height is made of
            yield (
                settings
                | own
                | {"names": names[is_ours].tolist(), "metrics": own["metrics"][:, is_ours]}
            )


class FixedDraws:
    """An env whose draws are the recording's."""

    def __init__(self, env, quantile):
        vars(self).update(env=env, quantile=quantile)

    def __getattr__(self, name):
        return getattr(self.env, name)

    def __setattr__(self, name, value):
        setattr(self.env, name, value)

    def uniform(self, low=0.0, high=1.0, size=None):
        shape = np.shape(low) if size is None else size
        return low + np.subtract(high, low) * quantiles(self.quantile, shape)

    def normal(self, loc=0.0, scale=1.0, size=None):
        return loc + scale * self.uniform(-2, 2, size or np.shape(loc))

    def integers(self, low, high):
        return np.floor(self.uniform(low, high))


class Replay(envscale.Task):
    """A task whose action also has the state to start the step from, and the step's quantile."""

    reads_new_state = False

    def __init__(self, task, first_quantile):
        model = task.model
        model.opt.tolerance, model.opt.iterations, model.opt.ls_iterations = 1e-15, 100, 50
        space = Box(-np.inf, np.inf, (model.nq + model.nv + model.nu + 1,), np.float64)
        super().__init__(model, action_space=space, substeps=task.substeps)
        self.task, self.first_quantile = task, first_quantile

    def reset(self, env):
        env.memory("quantile")[:] = self.first_quantile
        self.task.reset(self.fixed(env))

    def before_step(self, env, action):
        nq, nv = self.model.nq, self.model.nv
        env.qpos[:], env.qvel[:] = action[:nq], action[nq : nq + nv]
        self.task.before_step(self.fixed(env), action[nq + nv : -1])
        env.memory("quantile")[:] = action[-1]

    def after_step(self, env):
        self.task.after_step(self.fixed(env))

    def reward(self, env):
        return self.task.reward(env)

    def terminated(self, env):
        return self.task.terminated(env)

    def observe(self, env):
        return self.task.observe(self.fixed(env))

    def info(self, env):
        return self.task.info(env)

    def fixed(self, env):
        return FixedDraws(env, env.memory("quantile")[0])


def as_playgrounds(name, reward, info, episode):
    """Its metrics lack the step's length, and some their weight."""
    term = name.removeprefix("reward/")
    if name == "reward":
        return reward
    if name == "reward/success":
        return info["reward_success"] / 100
    if name != term:
        return info[f"reward_{term}"] / episode["dt"]
    return info[f"reward_{name}"] / episode["weights"][name] if name not in info else info[name]


def replayed(env_id, episode, engine):
    task = Replay(bare(env_id, **episode["kwargs"]), episode["quantile"])
    with envscale.make(task, 1, engine=engine) as envs:
        observations, metrics, endings = [flat(envs.reset(seed=0)[0])[0]], [], []
        for step, row in enumerate(episode["inputs"][episode["order"]]):
            action = np.append(row.astype(float), quantile_of(step + 1, episode["quantile"]))
            observation, reward, terminated, _, info = envs.step(action[None])
            endings.append(terminated[0])
            if step in episode["kept"]:
                observations.append(flat(observation)[0])
                metrics.append(
                    [as_playgrounds(name, reward, info, episode)[0] for name in episode["names"]]
                )
        assert engine != "lanes" or envs.fallback_share < 0.05
    return np.array(observations), np.array(metrics), endings


@pytest.mark.parametrize(
    ("env_id", "engine"),
    [
        pytest.param(env_id, engine, marks=() if is_quick else pytest.mark.slow)
        for env_id in TASKS
        for engine in ("process", "native", "lanes")
        for is_quick in [engine == "lanes" or (engine == "native" and env_id.startswith("Go1"))]
    ],
)
def test_observations_terms_and_endings_are_playgrounds(env_id, engine):
    for episode in episodes(env_id):
        observations, metrics, endings = replayed(env_id, episode, engine)
        assert np.flatnonzero(endings).tolist() == [len(endings) - 1]
        np.testing.assert_allclose(observations, episode["observations"], 2e-7, 1e-7)
        for name, ours, theirs in zip(
            episode["names"], metrics.T, episode["metrics"].T, strict=True
        ):
            np.testing.assert_allclose(ours, theirs, 2e-7, 1e-9, err_msg=name)


@pytest.mark.parametrize("env_id", TASKS)
def test_the_recording_has_each_term_at_work(env_id):
    recorded = list(episodes(env_id))
    is_at_work = np.vstack([episode["metrics"] for episode in recorded]).any(axis=0)
    assert [
        name for name, used in zip(recorded[0]["names"], is_at_work, strict=True) if not used
    ] == []
    assert task_class(env_id).weights == recorded[0]["weights"]


@pytest.mark.parametrize("env_id", record_mjx.IDS)
def test_they_are_playgrounds_at_the_states_of_its_rollout_on_mjx(env_id, monkeypatch):
    """Each of the recording's states, with its outputs, takes the place of MuJoCo's physics."""
    theirs = dict(np.load(Path(__file__).parent / f"data/{env_id}.mjx.npz"))
    env = envscale.TaskEnv(Replay(bare(env_id, noise_level=0), record_mjx.QUANTILE))
    rows = iter(range(len(theirs["qpos"])))

    def physics(model, data, substeps=0):
        row = next(rows)
        for name in record_mjx.OUTPUTS:
            getattr(data, name).flat = theirs[name][row].ravel()

    monkeypatch.setattr(mujoco, "mj_forward", physics)
    monkeypatch.setattr(mujoco, "mj_step", physics)
    observations, metrics, endings = [flat(env.reset(seed=0)[0])], [], [False]
    for step, action in enumerate(theirs["actions"]):
        quantile = quantile_of(step + 1, record_mjx.QUANTILE)
        row = np.hstack([theirs["qpos"][step], theirs["qvel"][step], action, quantile])
        observation, reward, terminated, _, info = env.step(row)
        observations.append(flat(observation))
        endings.append(terminated)
        metrics.append(
            [as_playgrounds(name, reward, info, {"dt": 0.02}) for name in theirs["names"]]
        )
    assert endings == theirs["endings"].tolist() and endings[-1]
    np.testing.assert_allclose(observations, theirs["observations"], 2e-7, 1e-9)
    np.testing.assert_allclose(metrics, theirs["metrics"], 2e-7, 1e-9)
