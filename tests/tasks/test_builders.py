"""Builders in C equal SyncVectorEnv of the same builders."""

import functools

import gymnasium
import numpy as np
import pytest
from equality import assert_same
from gymnasium import spaces
from gymnasium import wrappers as w
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from requirements import need_module
from tasks import play

import envscale
from envscale.tasks.builders.functions import is_elementwise

pytestmark = pytest.mark.filterwarnings("ignore:.*(WARN|overflow encountered in cast)")
MODES = list(AutoresetMode)
BOUND = 3


@pytest.fixture(autouse=True)
def away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo leaves a log


def built(env_id, *wrappers, **kwargs):
    def build():
        env = gymnasium.make(env_id, **{"max_episode_steps": 7, **kwargs})
        for wrap in wrappers:
            env = wrap(env)
        return env

    return build


def usual_wrappers(env):
    env = w.ClipAction(w.RecordEpisodeStatistics(w.FlattenObservation(env)))
    env = w.NormalizeObservation(env)
    env = w.TransformObservation(env, lambda obs: np.clip(obs, -2, 2), env.observation_space)
    env = w.NormalizeReward(env, gamma=0.99)
    return w.TransformReward(env, lambda reward: np.clip(reward, -2, 2))


def timeless(value):
    """Elapsed times differ, but must be reported for the same envs."""
    if isinstance(value, dict):
        return {key: each > 0 if key == "t" else timeless(each) for key, each in value.items()}
    return type(value)(map(timeless, value)) if isinstance(value, list | tuple) else value


def some_actions(space, steps, count, dtype=np.float32):
    rng = np.random.default_rng(0)
    if isinstance(space, spaces.Discrete):
        return rng.integers(space.n, size=(steps, count))
    return rng.normal(0, 1.5, (steps, count, *space.shape)).astype(dtype)


def assert_equals_sync(builders, mode=MODES[0], steps=20, dtype=np.float32, seed=3):
    reference = SyncVectorEnv(builders, autoreset_mode=mode)
    with envscale.make(builders, autoreset_mode=mode, num_threads=2) as envs:
        assert envs.engine == "native"
        assert envs.single_observation_space == reference.single_observation_space
        assert envs.single_action_space == reference.single_action_space
        actions = some_actions(envs.single_action_space, steps, len(builders), dtype)
        mask = np.arange(len(builders)) == 1
        ours, theirs = (
            [
                each.reset(seed=seed),
                play(each, actions),
                each.reset(options={"reset_mask": mask}),
                play(each, actions[:9]),
            ]
            for each in (envs, reference)
        )
        assert_same(timeless(ours), timeless(theirs))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("env_id", ["HalfCheetah-v4", "Hopper-v5", "Pendulum-v1"])
def test_the_usual_make_env(env_id, mode):
    assert_equals_sync([built(env_id, usual_wrappers, max_episode_steps=12)] * 3, mode)


@pytest.mark.slow
def test_the_usual_make_env_with_256_envs():
    assert_equals_sync([built("HalfCheetah-v4", usual_wrappers, max_episode_steps=12)] * 256)


@pytest.mark.parametrize("bounds", [(None, 0), (0, None), (0, 1), (-1, 0), (-1, 1)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_clipped_zero_has_the_sign_that_numpy_gives(bounds, sign):
    def clipped(env):
        return w.ClipReward(w.TransformReward(env, lambda reward: sign * reward), *bounds)

    assert_equals_sync([built("CartPole-v1", clipped, sutton_barto_reward=True)] * 2, steps=3)


def counting(wrapper, *arguments):
    """Its function has a memory, so each env's own must be called, and as often as in Gymnasium."""

    def wrap(env):
        calls = iter(range(10**6))  # from Python 3.14 on, itertools.count cannot be copied
        return wrapper(env, lambda value: value + 0.01 * next(calls), *arguments)

    return wrap


def rescaled_observation(env):
    return w.RescaleObservation(env, -2.0, 5.0) if env.observation_space.is_bounded() else env


def statistics(env):
    return w.RecordEpisodeStatistics(env, stats_key=f"episode {len(str(env))}")


def frozen(env):
    env = w.NormalizeObservation(env)
    env.obs_rms.mean += 0.3
    env.update_running_mean = False
    return env


ANY_ORDER = [
    w.ClipAction,
    lambda env: w.RescaleAction(env, -0.3, 0.9) if env.action_space.is_bounded() else env,
    counting(w.TransformAction, None),
    statistics,
    lambda env: w.TimeLimit(env, 5),
    lambda env: w.ClipReward(env, -3, None),
    lambda env: w.NormalizeReward(env, 0.9, 1e-3),
    counting(w.TransformReward),
    lambda env: w.TransformReward(env, lambda reward: reward / 10),
    w.FlattenObservation,
    w.NormalizeObservation,
    frozen,
    rescaled_observation,
    lambda env: w.DtypeObservation(env, np.float64),
    lambda env: w.DtypeObservation(env, np.float32),
    lambda env: w.ReshapeObservation(env, (1, int(np.prod(env.observation_space.shape)))),
    lambda env: w.FrameStackObservation(env, 3),
    lambda env: w.FrameStackObservation(env, 2, padding_type="zero"),
    counting(w.TransformObservation, None),
    lambda env: w.TransformObservation(env, lambda obs: obs.astype(np.float32), None),
    lambda env: w.TransformObservation(env, lambda obs: obs.astype(np.float64) / 3, None),
]


@pytest.mark.parametrize(
    "seed", [*range(15), *(pytest.param(s, marks=pytest.mark.slow) for s in range(15, 200))]
)
def test_any_stack_of_gymnasiums_wrappers(seed):
    rng = np.random.default_rng(seed)
    stack = [ANY_ORDER[i] for i in rng.integers(len(ANY_ORDER), size=rng.integers(1, 9))]
    env_id = "InvertedPendulum-v5" if seed % 5 == 0 else "Pendulum-v1"  # the first terminates
    dtype = [np.float32, np.float64][seed % 2]
    assert_equals_sync([built(env_id, *stack)] * 3, MODES[seed % 3], dtype=dtype)


def to_choices(env):
    return w.TransformAction(env, lambda a: np.float32([a - 1]), spaces.Discrete(3))


def with_declared_float32(env):
    env.observation_space.dtype = np.dtype(np.float32)
    return env


def noisy(env):
    return w.TransformObservation(env, lambda obs: obs + np.random.random(), None)


@pytest.mark.parametrize(
    "builder",
    [
        built("CartPole-v1", w.RecordEpisodeStatistics, w.NormalizeReward, max_episode_steps=15),
        built("Pendulum-v1", to_choices),
        built("Pendulum-v1", lambda env: w.DtypeObservation(env, np.float16)),
        built("InvertedPendulum-v5", with_declared_float32),
        built("Acrobot-v1"),
        lambda: w.TimeLimit(PendulumEnv(g=2.0), 4),
        lambda: w.TimeLimit(HopperEnv(frame_skip=2), 4),
    ],
)
def test_less_usual_builders(builder):
    assert_equals_sync([builder] * 3, AutoresetMode.SAME_STEP)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("env_id", "name", "values"),
    [("Pendulum-v1", "g", (1.0, 9.0, 1.0, 3.0)), ("Hopper-v5", "frame_skip", (2, 4, 2))],
)
def test_each_builder_may_have_its_own_arguments(env_id, name, values, mode):
    assert_equals_sync([built(env_id, statistics, **{name: value}) for value in values], mode)


def test_a_builder_that_resets_its_env_has_seeded_it():
    def build(seed):
        env = built("Pendulum-v1", w.NormalizeObservation, ANY_ORDER[16])()
        env.reset(seed=seed)
        return env

    assert_equals_sync([functools.partial(build, seed) for seed in (5, 1, 9)], seed=None)


def test_a_function_draws_from_the_global_generator_as_in_gymnasium():
    results = []
    for make in (SyncVectorEnv, functools.partial(envscale.make, engine="native")):
        np.random.seed(0)
        envs = make([built("Pendulum-v1", noisy)] * 3, autoreset_mode=AutoresetMode.SAME_STEP)
        results.append([envs.reset(seed=0), play(envs, np.zeros((9, 3, 1), np.float32))])
        envs.close()
    assert_same(*results)


def test_a_spec_brings_its_wrappers():
    spec = built("Pendulum-v1", w.ClipAction, w.NormalizeObservation)().spec
    reference = gymnasium.make_vec(spec, 2, "sync")
    with envscale.make(spec, 2) as envs:
        assert envs.engine == "native"
        assert_same(envs.reset(seed=0), reference.reset(seed=0))


@pytest.mark.slow
def test_stable_baselines3s_monitor():
    need_module("stable_baselines3")
    from stable_baselines3.common.monitor import Monitor

    assert_equals_sync([built("Pendulum-v1", Monitor)] * 3, AutoresetMode.SAME_STEP)
    with pytest.raises(ValueError, match="VecMonitor"):
        envscale.make(built("Pendulum-v1", lambda env: Monitor(env, "log")), engine="native")


class Replay(gymnasium.Env):
    """One env of a pool's results."""

    def __init__(self, pool, results, row):
        self.observation_space = pool.single_observation_space
        self.action_space = pool.single_action_space
        self.results, self.row = iter(results), row

    def reset(self, **_):
        return next(self.results)[0][self.row], {}

    def step(self, action):
        return *(values[self.row] for values in next(self.results)[:4]), {}


def test_on_lanes_the_wrappers_are_gymnasiums_around_lanes_physics():
    actions = some_actions(spaces.Box(-1, 1, (6,)), 20, 9)
    with envscale.make("HalfCheetah-v4", 9, engine="lanes", max_episode_steps=7) as bare:
        results = [bare.reset(seed=0), *play(bare, actions.clip(-1, 1))]
    replays = [Replay(bare, results, row) for row in range(9)]
    reference = SyncVectorEnv([functools.partial(usual_wrappers, env) for env in replays])
    with envscale.make(built("HalfCheetah-v4", usual_wrappers), 9, engine="lanes") as envs:
        assert_same(envs.reset(seed=0)[0], reference.reset()[0])
        for ours, theirs in zip(play(envs, actions), play(reference, actions), strict=True):
            assert_same(ours[:4], theirs[:4])
            assert_same(timeless(ours[4].get("episode")), timeless(theirs[4].get("episode")))


STATEFUL = [
    built("Pendulum-v1", usual_wrappers, ANY_ORDER[16], statistics),
    built("Pendulum-v1", w.ClipAction, w.NormalizeObservation, ANY_ORDER[16], statistics),
]


@pytest.mark.parametrize("builder", STATEFUL)
def test_a_saved_state_holds_the_wrappers_and_a_rollout_equals_its_steps(builder):
    actions = some_actions(spaces.Box(-1, 1, (1,)), 12, 3)
    with (
        envscale.make(builder, 3, engine="native") as envs,
        envscale.make(builder, 3, engine="native", num_threads=1) as other,
    ):
        envs.reset(seed=0)
        play(envs, actions[:4])
        other.set_state(envs.get_state())
        steps, rollout = play(envs, actions), other.rollout(actions)
        assert_same([np.stack(each) for each in [*zip(*steps, strict=True)][:4]], [*rollout[:4]])
        assert other.get_state() == envs.get_state()
        with envscale.make("Pendulum-v1", 3) as bare, pytest.raises(ValueError, match="another"):
            bare.set_state(envs.get_state())


@pytest.mark.parametrize("builder", STATEFUL)
def test_async_batches_keep_each_envs_own_course(builder):
    reference = SyncVectorEnv([builder] * 5)
    expected = [reference.reset(seed=0), *play(reference, np.ones((40, 5, 1), np.float32))]
    progress = [0] * 5
    with envscale.make(builder, 5, batch_size=2, engine="native") as envs:
        envs.async_reset(seed=0)
        for _ in range(40):
            observations, rewards, *_, info = envs.recv()
            for row, env_id in enumerate(info["env_id"]):
                wanted = expected[progress[env_id]]
                assert_same(observations[row], wanted[0][env_id])
                assert progress[env_id] == 0 or rewards[row] == wanted[1][env_id]
                progress[env_id] += 1
            envs.send(np.ones((2, 1), np.float32), info["env_id"])


def test_the_normalisers_attributes_are_read_and_set_as_in_gymnasium():
    builder = built("InvertedPendulum-v5", w.NormalizeReward, w.NormalizeObservation)
    actions = some_actions(spaces.Box(-1, 1, (1,)), 5, 2)
    results = []
    for envs in (SyncVectorEnv([builder] * 2), envscale.make(builder, 2, engine="native")):
        seen = [envs.reset(seed=0), play(envs, actions)]
        envs.set_attr("update_running_mean", False)
        envs.set_attr("obs_rms", envs.get_attr("obs_rms")[::-1])
        seen += [play(envs, actions), envs.get_attr("update_running_mean")]
        for moments in (*envs.get_attr("obs_rms"), *envs.get_attr("return_rms")):
            seen += [moments.mean, moments.var, moments.count]
        results.append(seen)
        envs.close()
    assert_same(*results)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: np.clip(x, -10, 10), True),
        (lambda x: -np.clip(x / 2, a_min=-BOUND, a_max=None), True),
        (np.sign, True),
        (lambda x: x - x.mean(), False),
        (lambda x: x[::-1], False),
        (lambda x: x * (1, 2, 3), False),
        (lambda x: x + np.random.random(), False),
        (lambda x: x if x > 0 else 0, False),
        (lambda x: max(x, 0), False),
        (lambda x: 1.0, False),
        (lambda x, *, scale=2: x * scale, False),
    ],
)
def test_only_a_function_of_each_value_alone_gets_whole_batches(function, expected):
    assert is_elementwise([function] * 2) == expected


def test_each_env_is_drawn_with_its_own_arguments(monkeypatch):
    need_module("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    builders = [built("Pendulum-v1", w.ClipAction, g=g, render_mode="rgb_array") for g in (1, 9)]
    frames = []
    for envs in (SyncVectorEnv(builders), envscale.make(builders, engine="native")):
        envs.reset(seed=0)
        envs.step(np.ones((2, 1), np.float32))
        frames.append(envs.render())
        envs.close()
    assert_same(*frames)


def test_a_list_of_ids_is_taken_in_turn():
    games = ["ALE/Pong-v5", "ALE/Breakout-v5"]
    with envscale.make(games, 4, full_action_space=True) as envs:
        observations = envs.reset(seed=[1] * 4)[0]
    for row, game in enumerate(games * 2):
        with envscale.make(game, full_action_space=True) as alone:
            assert_same(observations[row], alone.reset(seed=1)[0][0])


def test_a_number_that_a_function_encloses_may_change_in_one_env():
    results = []
    for make in (SyncVectorEnv, functools.partial(envscale.make, engine="native")):
        setters = []

        def scaled(env, setters=setters, scale=2):
            def set_scale(value):
                nonlocal scale
                scale = value

            setters.append(set_scale)
            return w.TransformReward(env, lambda reward: reward * scale)

        envs, actions = make([built("Pendulum-v1", scaled)] * 3), np.ones((2, 3, 1), np.float32)
        before = envs.reset(seed=0), play(envs, actions)
        setters[1](5)
        results.append([before, play(envs, actions)])
        envs.close()
    assert_same(*results)
