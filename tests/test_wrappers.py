"""`envscale.wrappers` against Gymnasium's vector wrappers, byte for byte."""

import copy
import inspect
import time
from types import SimpleNamespace

import numpy as np
import pytest
from equality import assert_same
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import vector
from python_envs import BOX
from tasks import grow_until_threads_share, working_threads

import envscale
from envscale import wrappers
from envscale._native import lib
from envscale.wrappers import _check, _kernels

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered", "ignore:overflow.*in cast")
NEXT, SAME, DISABLED = AutoresetMode
IMAGE = spaces.Box(0, 255, (9, 7, 3), np.uint8)
MIXED = spaces.Dict(
    box=spaces.Box(-1, 1, (2, 3)),
    parts=spaces.Tuple((spaces.Discrete(5, start=-2), spaces.MultiBinary(3))),
    dials=spaces.MultiDiscrete([[2, 7], [3, 4]], start=[[1, 0], [0, -1]]),
)


class Noise(VectorEnv):
    """Random results of any space. Its info repeats the actions."""

    def __init__(self, num_envs, observations=BOX, actions=BOX, mode=NEXT, reward_dtype=float):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": mode}
        self.single_observation_space, self.single_action_space = observations, actions
        self.observation_space = batch_space(observations, num_envs)
        self.action_space = batch_space(actions, num_envs)
        self.rng, self.reward_dtype = np.random.default_rng(0), reward_dtype
        self.observation_space.seed(0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, actions):
        rewards, *flags, some = self.rng.random((4, self.num_envs))
        deep = {"all": rewards.copy(), "few": some.copy(), "_few": some < 0.2, "_own": some}
        info = {"actions": actions.copy(), "deep": deep, "_deep": some < 0.5}
        rewards = (9 * rewards - 3).astype(self.reward_dtype)
        return self.observation_space.sample(), rewards, *(flag < 0.15 for flag in flags), info


def assert_alike(wrap, build, steps=12, action_dtype=np.float32, between=lambda envs, step: None):
    start = time.perf_counter()
    ours, theirs = wrap(wrappers, build()), wrap(vector, build())
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    theirs.action_space.seed(0)
    for step in range(steps):
        actions = theirs.action_space.sample()
        if actions.dtype.kind == "f":
            actions = 1.7 * actions.astype(action_dtype)
        given = actions.copy()
        got, expected = ours.step(given), theirs.step(actions.copy())
        assert_same(given, actions)
        if "episode" in expected[4]:
            seconds = got[4]["episode"].pop("t"), expected[4]["episode"].pop("t")
            assert not seconds[0][~expected[4]["_episode"]].any()
            assert 0 <= seconds[0].min() <= seconds[0].max() <= time.perf_counter() - start
        assert_same(got, expected)
        between(ours, step), between(theirs, step)
    return ours, theirs


@pytest.fixture(params=range(lib.es_best_simd() + 1), ids="path{}".format)
def every_path(request, monkeypatch):
    for wrapper in _kernels.UsesKernels.__subclasses__():
        getattr(wrappers, wrapper.__name__)  # its check sets its path
        monkeypatch.setattr(wrapper, "_kernels", lib.es_wrapper_kernels_for(request.param))


def arguments_of(kind):
    return [(p.name, p.default) for p in inspect.signature(kind).parameters.values()]


@pytest.mark.filterwarnings("ignore")
def test_every_name_is_gymnasiums_class_or_a_subclass_with_its_arguments():
    for name in set(vector.__all__) - {
        "JaxToNumpy",
        "JaxToTorch",
        "NumpyToTorch",
        "ArrayConversion",
    }:
        ours, theirs = getattr(wrappers, name), getattr(vector, name)
        assert issubclass(ours, theirs) and arguments_of(ours) == arguments_of(theirs)
    assert dir(envscale.wrappers) == sorted(vector.__all__)
    assert not hasattr(wrappers, "NormaliseReward")


@pytest.mark.parametrize("name", sorted({sample.wrapper.__name__ for sample in _check._SAMPLES}))
def test_each_wrapper_passes_its_check_until_gymnasiums_changes(name, monkeypatch):
    theirs = getattr(vector, name)
    assert getattr(wrappers, name).__module__.startswith("envscale.")

    class Later(theirs):
        def step(self, actions):
            observations, rewards, terminated, truncated, info = super().step(actions)
            return observations, np.where(truncated, 0, rewards), terminated, truncated, info

    class WithAnotherArgument(theirs):
        def __init__(self, env, strict=False, **kwargs):
            super().__init__(env, **kwargs)

    for later in (Later, WithAnotherArgument):
        monkeypatch.setattr(vector, name, later)
        assert _check.checked_wrapper.__wrapped__(name) is later


def test_a_wrong_vector_path_gives_way_to_the_portable_one(monkeypatch):
    def clip_wrongly(values, count, low, high, clipped):
        portable.clip(values, count, 0, high, clipped)

    portable = lib.es_wrapper_kernels_for(lib.ES_SIMD_PORTABLE)
    paths = [portable, SimpleNamespace(clip=clip_wrongly)]
    monkeypatch.setattr(wrappers.ClipReward, "_kernels", portable)
    faulty = SimpleNamespace(ES_SIMD_PORTABLE=0, es_wrapper_kernels_for=paths.__getitem__)
    monkeypatch.setattr(_check, "lib", faulty)
    monkeypatch.setattr(_check, "simd_path", lambda: 1)
    with pytest.warns(RuntimeWarning, match="vector code of ClipReward differs"):
        checked = _check.checked_wrapper.__wrapped__("ClipReward")
    assert checked._kernels is portable


@pytest.mark.parametrize(
    ("name", "arguments", "space"),
    [
        ("DtypeObservation", (np.float32,), BOX),
        ("DtypeObservation", (np.float16,), BOX),
        ("FilterObservation", (["a"],), spaces.Dict(a=BOX, b=BOX)),
        ("FilterObservation", (["a", "b"],), spaces.Dict(a=BOX, b=BOX)),
        ("FlattenObservation", (), BOX),
        ("FlattenObservation", (), spaces.Dict(a=BOX, b=BOX)),
        ("GrayscaleObservation", (), IMAGE),
        ("RescaleObservation", (0.1, 0.7), BOX),
        ("RescaleObservation", (BOX.low, BOX.high), BOX),
        ("ReshapeObservation", ((2,),), BOX),
        ("ReshapeObservation", ((1, 2),), BOX),
    ],
)
def test_observations_that_are_wider_than_their_space(name, arguments, space):
    def widen(batch):
        if isinstance(batch, dict):
            return {key: widen(part) for key, part in batch.items()}
        return batch * np.float64(0.9)

    assert_alike(
        lambda w, envs: getattr(w, name)(w.TransformObservation(envs, widen), *arguments),
        lambda: Noise(5, space),
        steps=2,
    )


@pytest.mark.parametrize(
    "info",
    [
        {"goal": np.arange(5)},
        {"goal": np.arange(2)},
        {"goal": 3},
        {"deep": {"goal": np.arange(5)}},
        {"goal": np.arange(3), "_goal": np.ones(5, bool)},
    ],
)
def test_an_info_needs_a_row_per_env(info):
    envs = Noise(3)
    envs.reset = lambda **_: (None, info)
    with pytest.raises(ValueError, match=r"goal'\] must be an array with a row for each of the 3"):
        wrappers.DictInfoToList(envs).reset()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
@pytest.mark.parametrize("shape", [(), (1,), (2,), (3,), (4,), (5,), (6,), (3, 35)], ids=str)
def test_normalized_observations(shape, dtype, every_path):
    def freeze_for_a_while(envs, step):
        envs.update_running_mean = step != 3

    for num_envs in (1, 7, 203):
        space = spaces.Box(0, 200, shape, dtype)
        pair = assert_alike(
            lambda w, envs: w.NormalizeObservation(envs, epsilon=1e-3),
            lambda n=num_envs, s=space: Noise(n, s),
            steps=6,
            between=freeze_for_a_while,
        )
        assert_same(*(vars(envs.obs_rms) for envs in pair))


@pytest.mark.parametrize("mode", [NEXT, SAME, DISABLED])
@pytest.mark.parametrize("num_envs", [1, 7, 64, 333, 9001])
def test_episode_statistics_and_normalized_rewards(num_envs, mode, every_path):
    def wrap(w, envs):
        gamma = np.float64(0.9) if num_envs == 7 else 0.9
        return w.NormalizeReward(w.RecordEpisodeStatistics(envs, buffer_length=9), gamma)

    def meddle(envs, step):
        envs.update_running_mean = step != 3
        if step == 8 and num_envs < 100:
            envs.kept = envs.env.length_queue
        if step == 6:
            envs.reset(options={"reset_mask": np.arange(num_envs) % 3 == 0})

    dtype = np.float32 if num_envs == 64 else float
    pair = assert_alike(
        wrap, lambda: Noise(num_envs, mode=mode, reward_dtype=dtype), between=meddle
    )
    assert_same(*(list(getattr(envs, "kept", ())) for envs in pair))
    assert_same(*(vars(envs.return_rms) for envs in pair))
    assert_same(*(envs.accumulated_reward for envs in pair))
    for name in ("return_queue", "length_queue", "episode_returns", "episode_lengths"):
        assert_same(*(list(getattr(envs.env, name)) for envs in pair))
    assert pair[0].env.episode_count == pair[1].env.episode_count


@pytest.mark.parametrize(
    ("name", "arguments", "space"),
    [
        ("ClipReward", (-1, 2.5), BOX),
        ("ClipReward", (None, 0), BOX),
        ("DictInfoToList", (), BOX),
        ("DtypeObservation", (np.float64,), BOX),
        ("DtypeObservation", (np.float32,), BOX),
        ("DtypeObservation", (np.float32,), spaces.Discrete(4)),
        ("DtypeObservation", (np.int32,), spaces.Box(-9, 9, (3,))),
        ("FilterObservation", (["parts", "box"],), MIXED),
        ("FilterObservation", ([1],), MIXED["parts"]),
        ("FlattenObservation", (), MIXED),
        ("FlattenObservation", (), MIXED["dials"]),
        ("FlattenObservation", (), spaces.Discrete(3)),
        ("FlattenObservation", (), IMAGE),
        ("FlattenObservation", (), spaces.Dict(box=BOX, word=spaces.Text(3))),
        ("GrayscaleObservation", (), IMAGE),
        ("GrayscaleObservation", (True,), IMAGE),
        ("RescaleObservation", (0.1, 0.7), BOX),
        ("RescaleObservation", (np.zeros(2), np.array([3.0, 7])), spaces.Box(-2, 5, (2,), float)),
        ("ReshapeObservation", ((3, 63),), IMAGE),
    ],
)
def test_wrappers_of_observations_rewards_and_infos(name, arguments, space):
    assert_alike(lambda w, envs: getattr(w, name)(envs, *arguments), lambda: Noise(5, space), 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "arguments", "space"),
    [
        ("ClipAction", (), spaces.Box(np.float32([-1, 0]), np.float32([0.3, 2]))),
        ("ClipAction", (), BOX),
        ("ClipAction", (), spaces.Box(-np.inf, np.inf, (2,))),
        ("RescaleAction", (0.1, 0.7), BOX),
        ("RescaleAction", (-1, 1), BOX),
    ],
)
def test_wrappers_of_actions(name, arguments, space, dtype):
    ours, _ = assert_alike(
        lambda w, envs: getattr(w, name)(envs, *arguments), lambda: Noise(5, BOX, space), 3, dtype
    )
    with pytest.raises(ValueError, match=r"shape \(5, 2\)"):
        ours.step(np.zeros(2))


@pytest.mark.slow
def test_every_colour_has_gymnasiums_gray(every_path):
    space = spaces.Box(0, 255, (256, 256, 3), np.uint8)
    pair = [w.GrayscaleObservation(Noise(1, space)) for w in (wrappers, vector)]
    picture = np.stack(np.meshgrid([0], range(256), range(256)), -1).astype(np.uint8)
    for red in range(256):
        picture[..., 0] = red
        assert_same(*(envs.observations(picture.reshape(1, 256, 256, 3)) for envs in pair))


def test_a_training_stack_on_a_pool():
    def wrap(w, envs):
        envs = w.ClipAction(w.RecordEpisodeStatistics(envs))
        envs = w.DtypeObservation(w.NormalizeObservation(envs), np.float32)
        return w.ClipReward(w.NormalizeReward(envs), -1, 1)

    def compare(copies):
        pools = [
            envscale.make("Pendulum-v1", 300 * copies, num_threads=threads, max_episode_steps=5)
            for threads in (2, 1)
        ]
        assert_alike(wrap, iter(pools).__next__)
        return working_threads(pools[0])

    grow_until_threads_share(compare)


def test_a_copy_goes_its_own_way_and_misuse_is_refused():
    envs = wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(Noise(4)))
    options, actions = {"reset_mask": np.ones(4, bool)}, np.zeros((4, 2))
    envs.reset(options=options)
    assert "reset_mask" in options
    other = copy.deepcopy(envs)
    assert_same(
        [envs.step(actions)[1] for _ in range(3)], [other.step(actions)[1] for _ in range(3)]
    )

    envs.accumulated_reward = np.zeros(2)
    with pytest.raises(ValueError, match="keep their shape and dtype"):
        envs.step(actions)
    with pytest.raises(TypeError, match="DictInfoToList outside"):
        wrappers.RecordEpisodeStatistics(wrappers.DictInfoToList(Noise(4))).step(actions)
    with pytest.raises(ValueError, match="stats_key"):
        wrappers.RecordEpisodeStatistics(Noise(99), stats_key="deep").step(actions)
