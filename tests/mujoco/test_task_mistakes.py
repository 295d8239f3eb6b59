"""What users get wrong in a Task is refused at make, with their line and the way to write it."""

import collections
import functools
import inspect
import logging
import random
import time

import mujoco
import numpy as np
import pytest
from gymnasium import spaces
from scipy.spatial.transform import Rotation
from written_tasks import XML, Plain, model

import envscale

GENERATOR, STEPS, SQUARES, LOG = np.random.default_rng(0), 0, {}, logging.getLogger(__name__)
MISTAKES = {}  # a task, and what its message says. The line at fault has a comment


def mistake(name, advice):
    def register(hook):
        MISTAKES[hook.__name__] = type(hook.__name__, (Keeping,), {name: hook}), hook, advice

    return register


class Keeping(Plain):
    def __init__(self):
        super().__init__()
        self.count, self.last, self.log = 0, np.zeros(2), {"poses": collections.deque()}
        self.generator, self.terms = random.Random(0), [self.air_time]

    def air_time(self, env):
        self.count += 1
        return 0


@mistake("after_step", r"self\.count.*env\.memory\('count'")
def counter(self, env):
    env.memory("fine")[:] += 1
    self.count += 1  # here
    env.memory("fine")[:] += 1


@mistake("after_step", r"self\.last.*env\.memory")
def inside_an_array(self, env):
    self.last[:] = env.ctrl  # here


@mistake("reset", r"self\.log.*env\.memory")
def inside_a_list(self, env):
    self.log["poses"].append(env.qpos.copy())  # here


@mistake("reset", r"self\.goal.*env\.memory\('goal'")
def new_attribute(self, env):
    self.goal = env.uniform(-1, 1, 3)  # here


@mistake("reset", r"env\.memory\('goal'")
def attribute_of_env(self, env):
    env.goal = 1  # here


@mistake("reset", r"all envs share.*env\.body_mass")
def shared_model(self, env):
    env.model.body_mass[2] *= 2  # here


@mistake("reset", r"env\.uniform")
def global_generator(self, env):
    env.qpos[0] = np.random.uniform()  # here


@mistake("after_step", "read-only.*may also write qpos")
def output(self, env):
    env.site("tip").xpos[2] = 0  # here


@mistake("reward", "read-only.*after_step may")
def input_in_reward(self, env):
    env.qvel[:] = 0  # here


@mistake("reset", "read-only.*assign to the attribute")
def copy_of_several(self, env):
    env.joint("elbow", "shoulder").qpos[:] = 0  # here


@mistake("reset", "not known in reset")
def output_in_reset(self, env):
    env.mocap_pos[0] = env.site("tip").xpos  # here


@mistake("reset", r"\(3,\).*\(2,\)")
def wrong_shape(self, env):
    env.ctrl[:] = np.zeros(3)  # here


@mistake("reward", r"term 'each' must be one number.*np\.sum")
def vector_reward(self, env):
    squares = env.ctrl**2
    return {"each": squares}  # here


@mistake("observe", r"np\.concatenate")
def ragged_observation(self, env):
    return [env.qpos, env.qvel]  # here


@mistake("reward", "cannot name a reward term")
def name_of_the_pools(self, env):
    return {"env_id": 1}  # here


@mistake("before_step", "must return nothing")
def returned_controls(self, env, action):
    return action  # here


@mistake("observe", "did you mean 'qvel'")
def misspelt_field(self, env):
    return env.qvell  # here


@mistake("observe", "Invalid name 'toe'")
def misspelt_part(self, env):
    return env.site("toe").xpos  # here


@mistake("observe", r"shape \(3,\) from its first use")
def two_shapes(self, env):
    env.memory("goal", 3)
    return env.memory("goal", 2)  # here


@mistake("observe", "65,536")
def huge_memory(self, env):
    return env.memory("all", (10**6, 10**6))  # here


@mistake("reward", r"np\.where")
def python_if(self, env):
    if env.qpos[0] > 0:  # here
        return 1
    return 0


@mistake("reward", "svd")
def unsupported_function(self, env):
    return np.linalg.svd(env.site("tip").xmat.reshape(3, 3))[1][0]  # here


@mistake("reset", r"env\.uniform")
def own_generator(self, env):
    env.qpos[0] = self.generator.random() < 1e-3  # here


# A few steps of these give what the compiled task would give for ever.


@mistake("after_step", r"env\.uniform")
def generator_of_a_module(self, env):
    env.qvel[0] += GENERATOR.random() < 1e-3  # here


@mistake("after_step", r"env\.uniform")
def new_generator(self, env):
    env.qvel[0] += np.random.default_rng().random() < 1e-9  # here


@mistake("reward", r"time\.monotonic would be read once.*env\.parameter")
def clock(self, env):
    return time.monotonic() > 1e12  # here


@mistake("reward", r"change STEPS.*env\.memory")
def global_counter(self, env):
    global STEPS
    STEPS += 1  # here
    return STEPS > 1000


class Progress:
    steps = 0


@mistake("reward", r"change Progress\.steps.*env\.memory")
def counter_of_a_class(self, env):
    Progress.steps += 1  # here
    return Progress.steps > 1000


@mistake("reward", r"np\.where")
def caught_refusal(self, env):
    try:
        return -10 if env.qpos[0] > 50 else 0  # here
    except TypeError:
        return 0


@mistake("reward", r"a dict.*np\.take")
def dict_as_a_table(self, env):
    return {0: 1.0, 1: 2.0}[env.integers(2)]  # here


@mistake("reward", "cannot call MuJoCo.*quaternions")
def function_of_mujoco(self, env):
    return mujoco.mju_norm(env.qpos)  # here


@mistake("observe", "cannot become a Python number")
def function_of_another_library(self, env):
    return Rotation.from_quat(env.qpos[5:]).as_rotvec()  # here


ONLY_IN_C = (
    *("python_if", "unsupported_function", "generator_of_a_module", "new_generator", "clock"),
    *("global_counter", "counter_of_a_class", "caught_refusal", "dict_as_a_table"),
    *("function_of_mujoco", "function_of_another_library"),
)


@pytest.mark.parametrize("name", MISTAKES)
def test_it_is_refused_with_the_line(name):
    task, hook, advice = MISTAKES[name]
    lines, first = inspect.getsourcelines(hook)
    (number,) = (first + index for index, line in enumerate(lines) if "# here" in line)
    for engine in ("auto",) if name in ONLY_IN_C else ("auto", "process"):
        with pytest.raises(envscale.TaskError, match=advice) as caught:
            envscale.make(task(), 2, engine=engine)
        assert str(caught.value).startswith(f"{__file__}:{number}, in {name}: ")
        assert str(caught.value).endswith(lines[number - first].strip())


def with_reward(reward):
    return type("Rewarded", (Keeping,), {"reward": reward})()


def test_state_is_found_behind_a_bound_method_and_in_a_closure():
    with pytest.raises(envscale.TaskError, match=r"in air_time: this changes self\.count"):
        envscale.make(with_reward(lambda self, env: self.terms[0](env)))
    calls = []
    with pytest.raises(envscale.TaskError, match="a closure or default of reward"):
        envscale.make(with_reward(lambda self, env: calls.append(0) or len(calls) > 1000))


def test_a_global_counter_is_found_though_reset_clears_it():
    class Counting(Plain):
        def reset(self, env):
            global STEPS
            STEPS = 0

        def reward(self, env):
            global STEPS
            STEPS += 1
            return STEPS > 1000

    with pytest.raises(envscale.TaskError, match="change STEPS"):
        envscale.make(Counting())


def test_caches_logs_and_lines_that_never_run_are_no_state(caplog):
    cube = functools.cache(lambda x: x**3)

    def reward(self, env):
        LOG.warning("rewarding")
        if self.count:
            return time.time()
        return env.time * SQUARES.setdefault(3, 9) * cube(2)

    with envscale.make(with_reward(reward), engine="native") as envs:
        envs.reset()
        assert envs.step(np.zeros((1, 2)))[1] == pytest.approx(0.72)


def test_a_loop_that_never_ends_is_refused():
    def reward(self, env):
        while env.qpos[0] < 50:
            env.memory("turns")[:] += 1

    started = time.thread_time()
    with pytest.raises(envscale.TaskError, match="in reward: this loop does not end"):
        envscale.make(with_reward(reward))
    assert time.thread_time() - started < 5


def test_the_users_instance_stays_as_it_was():
    task = MISTAKES["counter"][0]()
    with pytest.raises(envscale.TaskError):
        envscale.make(task)
    assert task.count == 0


class NoSuper(Plain):
    def __init__(self):
        self.model = model()


class FromPath(Plain):
    __init__ = envscale.Task.__init__


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: envscale.make(NoSuper), r"super\(\).__init__"),
        (lambda: envscale.make(Plain(action_space=spaces.Box(0, 1, (5,)))), "define before_step"),
        (lambda: envscale.make(Plain(), weight=2), "set_attr"),
        (lambda: envscale.make(lambda: Plain(), num_threads=1), "give the task itself"),
        (lambda: Plain(action_space=spaces.MultiBinary(2)), "Box of floats"),
        (lambda: Plain(action_space=spaces.Discrete(3, start=-1)), "start at 0"),
        (lambda: Plain(substeps=0), "substeps"),
        (lambda: Plain(observation_dtype=int), "float32 or float64"),
        (lambda: FromPath(XML), "from_xml_string"),
        (lambda: FromPath("nowhere.xml"), "nowhere.xml"),
    ],
)
def test_a_wrong_argument_says_what_to_do(call, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        call()


def test_a_model_may_be_a_path_or_a_spec(tmp_path):
    (tmp_path / "arm.xml").write_text(XML)
    for source in (tmp_path / "arm.xml", mujoco.MjSpec.from_string(XML)):
        assert FromPath(source).action_space == spaces.Box(-1, 1, (2,))
