"""Any Gymnasium env: its spaces, infos and attributes come out as SyncVectorEnv's do."""

import functools
import os
import subprocess
import sys
import threading

import gymnasium
import numpy as np
import pytest
from equality import assert_same
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from python_envs import BOX, NESTED, Faulty, Sampler
from tasks import play

import envscale
from envscale.pool.process import infos

LARGE = spaces.Box(-1, 1, (30_000,))  # more than one packet of actions
SPACES = [
    (NESTED, NESTED, AutoresetMode.NEXT_STEP),
    (NESTED, spaces.MultiDiscrete([[2, 3], [4, 5]]), AutoresetMode.SAME_STEP),
    (spaces.Discrete(4), spaces.Tuple((BOX, spaces.Discrete(3))), AutoresetMode.DISABLED),
    (LARGE, LARGE, AutoresetMode.NEXT_STEP),
]


@pytest.mark.parametrize(("observations", "actions", "mode"), SPACES, ids=range(len(SPACES)))
def test_spaces_and_infos_equal_the_for_loops(observations, actions, mode):
    build = functools.partial(Sampler, observations, actions)
    reference = SyncVectorEnv([build] * 5, autoreset_mode=mode)
    reference.action_space.seed(0)
    batches = [reference.action_space.sample() for _ in range(15)]
    with envscale.make(build, 5, num_threads=2, autoreset_mode=mode) as envs:
        assert envs.observation_space == reference.observation_space
        assert envs.action_space == reference.action_space
        assert_same(*(pool.reset(seed=1, options={"level": 2}) for pool in (envs, reference)))
        state = envs.get_state()
        expected = play(reference, batches)
        assert_same(play(envs, batches), expected)
        envs.set_state(state)
        assert_same(play(envs, batches), expected)


def at_step(value, step):
    if isinstance(value, dict):
        return {key: at_step(part, step) for key, part in value.items()}
    return value[step]


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_a_rollout_is_its_steps_and_one_state_goes_into_many_envs(mode):
    space = spaces.Dict(word=spaces.Text(4), point=BOX)
    arguments = {"observations": space, "actions": space, "autoreset_mode": mode}
    with envscale.make(Sampler, 3, num_threads=2, **arguments) as envs:
        envs.reset(seed=0)
        envs.action_space.seed(0)
        batches, state = [envs.action_space.sample() for _ in range(12)], envs.get_state()
        steps = [envs.step(batch) for batch in batches]
        envs.set_state(state)
        actions = {key: [batch[key] for batch in batches] for key in space}
        with pytest.raises(ValueError, match=r"step 11: .*shape"):
            envs.rollout(actions | {"point": [*actions["point"][:11], np.zeros(2)]})
        *arrays, info = envs.rollout(actions)
        for step, (*expected, expected_info) in enumerate(steps):
            assert_same([at_step(array, step) for array in arrays], expected)
            own = at_step(info, step)
            for key in own.keys() - expected_info.keys():
                assert not own[f"_{key.lstrip('_')}"].any()
            assert_same(
                {key: own[key] for key in ("draw", "_draw")},
                {key: expected_info.get(key, np.zeros_like(own[key])) for key in ("draw", "_draw")},
            )
            if "final_obs" in expected_info:
                assert_same(own["final_obs"], expected_info["final_obs"])

        envs.set_state(envs.get_state([1]))
        points = envs.step(batches[0])[0]["point"]
        assert (points == points[1]).all()


@pytest.mark.parametrize("seed", range(20))
def test_infos_merge_as_gymnasiums_do_however_the_envs_are_shared_out(seed):
    rng = np.random.default_rng(seed)
    kinds = {
        "mixed": lambda: rng.choice([int, float, bool, np.float32, np.uint64])(3 * rng.random()),
        "array": lambda: rng.random(3).astype(rng.choice([np.float32, np.float64])),
        "always": lambda: rng.choice([np.float16, np.uint8], p=[0.9, 0.1])(9 * rng.random()),
        "text": lambda: str(rng.random()),
        "dict": lambda: {key: {"x": rng.random()} for key in "ab" if rng.random() < 0.5},
    }
    each = [
        {key: draw() for key, draw in kinds.items() if key == "always" or rng.random() < 0.6}
        for _ in range(9)
    ]
    reference, expected = gymnasium.vector.VectorEnv(), {}
    reference.num_envs = 9
    collector, columns = infos.Collector(), []
    for env_id, info in enumerate(each):
        reference._add_info(expected, info, env_id)
        collector.add(env_id, info)
        if env_id == 8 or rng.random() < 0.3:
            columns += collector.take()
    merged = infos.merge(columns, 9)
    for env_id, info in enumerate(each):
        collector.add(env_id, info)
    assert_same(merged, infos.merge(collector.take(), 9))
    for key in expected.keys() & {"mixed", "always"}:
        given = [float(info.get(key, 0)) for info in each]
        if expected[key].dtype.kind != "f" and expected[key].tolist() != given:  # cut there
            np.testing.assert_allclose(merged.pop(key), given, rtol=1e-6)
            del expected[key]
    assert_same(merged, expected)


def test_async_batches_hold_the_rows_and_infos_of_their_envs():
    alone = [Sampler(NESTED) for _ in range(6)]
    expected = {i: (env.reset(seed=i)[0], None) for i, env in enumerate(alone)}
    ended = set()
    with envscale.make(Sampler, 6, batch_size=2, num_threads=2, observations=NESTED) as envs:
        envs.async_reset(seed=0)
        for _ in range(40):
            observations, *_, info = envs.recv()
            for row, i in enumerate(info["env_id"]):
                observation, draw = expected[i]
                assert observations["word"][row] == observation["word"]
                assert_same(observations["image"][row], observation["image"])
                assert (info["draw"][row] if "draw" in info else 0) == (draw or 0)
                if i in ended:
                    ended.remove(i)
                    expected[i] = alone[i].reset()[0], None
                else:
                    observation, _, terminated, truncated, own = alone[i].step(None)
                    expected[i] = observation, own["draw"]
                    ended |= {i} if terminated or truncated else set()
            envs.send(np.zeros((2, 2), np.float32), info["env_id"])


def test_attributes_and_calls_reach_each_env_through_its_wrappers():
    def build():
        return gymnasium.wrappers.TimeLimit(Sampler(NESTED, NESTED), 5)

    with envscale.make(build, 3, num_threads=2) as envs:
        envs.reset(seed=4)
        assert envs.np_random_seed == (4, 5, 6)
        envs.set_attr("gain", 5)
        assert envs.get_attr("gain") == (5, 5, 5)
        envs.set_attr("gain", [1, 2, 3])
        assert envs.call("scaled", 10, offset=1) == (11, 21, 31)
        actions = envs.action_space.sample()
        for mistake, error, words in [
            (lambda: envs.set_attr("gain", [1, 2]), ValueError, "one per env: 3, not 2"),
            (lambda: envs.get_attr("gian"), AttributeError, "gian"),
            (lambda: envs.call("scaled", None), TypeError, "Raised by env 0"),
            (lambda: envs.call("step", 0), ValueError, "bypass the pool"),
            (lambda: envs.reset(options={"x": threading.Lock()}), TypeError, "cannot be sent"),
            (lambda: envs.step({"image": 0}), ValueError, "a batch under each of"),
            (lambda: envs.step(actions | {"word": "abc"}), ValueError, r"\['word'\] must be"),
            (lambda: envs.step(actions | {"dials": [[0, 7]] * 3}), ValueError, "dials.*outside"),
        ]:
            with pytest.raises(error, match=words):
                mistake()
        _, rewards, *_, info = envs.step(actions)
        assert_same(rewards, info["draw"] * [1, 2, 3])


def test_workers_are_pinned_and_their_math_libraries_have_one_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    mask = os.sched_getaffinity(0)
    cpus = [max(mask), min(mask)]

    def threads_after_a_product():
        np.ones((300, 300)) @ np.ones((300, 300))
        return len(os.listdir("/proc/self/task"))  # noqa: PTH208

    with envscale.make(Faulty, 2, cpus=cpus) as envs:
        assert [worker.cpus for worker in envs.placement()] == [(cpu,) for cpu in cpus]
        assert envs.call("run", threads_after_a_product) == (1, 1)
    assert os.sched_getaffinity(0) == mask


MAIN_SCRIPT = """
import dataclasses, gymnasium, envscale
print("started")

@dataclasses.dataclass
class Note:
    steps: int

class Counter(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(9)
    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}
    def step(self, action):
        self.steps += 1
        return self.steps, 0.0, False, False, {"note": Note(self.steps)}

gymnasium.register("Counter-v0", "__main__:Counter")
for env in (Counter, "Counter-v0"):
    envs = envscale.make(env, 2, num_threads=1)
    envs.reset()
    state = envs.get_state()
    envs.step([0, 0])
    envs.set_state(state)
    print(envs.step([0, 0])[4]["note"].tolist() == [Note(1)] * 2)
"""


def test_an_env_of_the_main_script_needs_no_main_guard(tmp_path):
    (tmp_path / "train.py").write_text(MAIN_SCRIPT)
    output = subprocess.check_output([sys.executable, tmp_path / "train.py"], timeout=120)
    assert output.split() == [b"started", b"True", b"True"]


def test_a_module_and_name_is_an_env():
    with envscale.make("python_envs:Sampler", 1, observations=spaces.Discrete(1)) as envs:
        assert (envs.engine, envs.reset()[0].tolist()) == ("process", [0])


def test_envs_that_cannot_be_built_say_why():
    lock = threading.Lock()
    for env, error, words in [
        ("python_envs:Sampeler", ValueError, "did you mean 'Sampler'"),
        ("envs/maze.py:Maze", ValueError, "not a module's name"),
        ("no_such_module:Maze", ModuleNotFoundError, "no_such_module"),
        (lambda: lock, TypeError, "cannot be sent to a worker"),
        (lambda: 1 / 0, ZeroDivisionError, "In the worker process of envs 0"),
        (lambda: [Sampler()], TypeError, "must return one gymnasium.Env"),
    ]:
        with pytest.raises(error, match=words):
            envscale.make(env, 2, num_threads=1)


def test_a_state_that_would_not_repeat_the_run_is_refused():
    with envscale.make(Faulty, 1) as envs:
        envs.reset()
        envs.get_state()
        envs.call("run", lambda: np.random.random())
        with pytest.raises(TypeError, match="global generator"):
            envs.get_state()


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([0, 0.7], float), ([True, 3], int), ([1, np.nan], float), ([1, 2.0], int), ([0.5, 1], float)],
)
def test_one_envs_info_never_cuts_anothers(values, dtype):
    collector = infos.Collector()
    for env_id, value in enumerate(values):
        collector.add(env_id, {"cost": value})
    assert_same(infos.merge(collector.take(), 2)["cost"], np.array(values, dtype))
