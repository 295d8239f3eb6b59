"""Every task and engine, each with its reference, for the suites that run over all of them."""

import os
from dataclasses import dataclass

import gymnasium
import numpy as np
import written_tasks

import envscale
from envscale.tasks import registry

TIME_LIMIT = 23  # short, so that every task is truncated, and not only terminated
QUICK_ONES = ("HalfCheetah-v4", "dm_control/cheetah-run-v0", "dm_control/finger-turn_easy-v0")


@dataclass(frozen=True)
class Case:
    env_id: str
    engine: str

    def __str__(self):
        return f"{self.engine}-{self.env_id}"

    @property
    def is_atari(self):
        return self.env_id.startswith("ALE/")

    @property
    def is_slow(self):
        """The quick tests take one task of each kind from the largest families."""
        is_one_of_many = self.env_id.startswith("dm_control/") or self.env_id.endswith("-v4")
        return is_one_of_many and not self.is_atari and self.env_id not in QUICK_ONES

    @property
    def limit(self):
        if self.is_atari:
            return {"max_num_frames_per_episode": 4 * TIME_LIMIT}
        return {"max_episode_steps": TIME_LIMIT}

    def make(self, num_envs, **kwargs):
        return envscale.make(self.env_id, num_envs, engine=self.engine, **self.limit | kwargs)

    def reference(self, num_envs, mode, **kwargs):
        """What the pool must equal. Lanes is within a tolerance, so it has none."""
        kwargs = self.limit | kwargs
        if self.is_atari:
            import ale_py

            gymnasium.register_envs(ale_py)
            return gymnasium.make_vec(self.env_id, num_envs, autoreset_mode=mode, **kwargs)
        make = gymnasium.make
        if self.env_id not in gymnasium.registry:
            from envscale.mujoco.control_env import make_env as make
        builders = [lambda: make(self.env_id, **kwargs)] * num_envs
        return gymnasium.vector.SyncVectorEnv(builders, autoreset_mode=mode)


DM_CONTROL_IDS = [
    env_id
    for env_id in registry.ids("native", "dm_control")
    if env_id.startswith("dm_control/") and "quadruped-escape" not in env_id
]
WHOLE_SUITE = os.environ.get("ENVSCALE_DM_CONTROL") == "all"
# Each keeps something else in its envs: nothing, a target, a drawn model, activations.
SOME_OF_DM_CONTROL = [
    f"dm_control/{name}-v0"
    for name in ("cheetah-run", "finger-turn_easy", "lqr-lqr_2_1", "quadruped-walk")
]
NATIVE = [
    Case(env_id, "native")
    for env_id in (
        *registry.ids("native", "classic", "mujoco"),
        *(DM_CONTROL_IDS if WHOLE_SUITE else SOME_OF_DM_CONTROL),
        "CheetahRun-v1",
        *written_tasks.IDS,
    )
]
ATARI = [Case("ALE/Pong-v5", "native"), Case("ALE/Seaquest-v5", "native")]
PROCESS = [Case(env_id, "process") for env_id in ("CartPole-v1", "Pendulum-v1", "Hopper-v5")]
# They share their pool code, so those that differ in their state or their reset stand for the rest.
ON_LANES = ("Ant-v5", "HalfCheetah-v5", "Walker2d-v5", "HalfCheetah-v4", "Humanoid-v5", "Pusher-v5")
ON_LANES += ("dm_control/cheetah-run-v0", "dm_control/point_mass-hard-v0", written_tasks.IDS[1])
LANES = [Case(env_id, "lanes") for env_id in ON_LANES]
EXACT = NATIVE + ATARI + PROCESS
ALL = EXACT + LANES


def random_actions(space, steps, num_envs, seed=0):
    rng = np.random.default_rng(seed)
    if isinstance(space, gymnasium.spaces.Discrete):
        return rng.integers(space.n, size=(steps, num_envs))
    # A little past the bounds, as a Gaussian policy's are.
    shape = (steps, num_envs, *space.shape)
    low, high = np.clip([space.low, space.high], -10, 10)  # LQR's are MuJoCo's largest numbers
    return rng.uniform(1.2 * low, 1.2 * high, shape).astype(space.dtype)


def play(envs, actions):
    """Every result of stepping through `actions`, with the user's resets where they are needed."""
    results = []
    for batch in actions:
        results.append(envs.step(batch))
        ended = results[-1][2] | results[-1][3]
        if envs.metadata["autoreset_mode"].value == "Disabled" and ended.any():
            results.append(envs.reset(options={"reset_mask": ended}))
    return results


def working_threads(envs):
    """How many threads of a C pool have stepped an env."""
    return sum(thread.envs_stepped > 0 for thread in envs._envs.threads())


def grow_until_threads_share(run):
    """Calls `run(copies)`, which returns its pool's `working_threads`, with ever more envs.

    A pool keeps cheap work to one thread, and on a busy machine a worker may come too late.
    """
    assert any(run(copies) > 1 for copies in (1, 4, 16, 64, 256)), "one thread did all the work"
