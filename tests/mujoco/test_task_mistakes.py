"""What users get wrong in a Task is refused at make, with their line and the way to write it."""

import collections
import inspect

import mujoco
import numpy as np
import pytest
from gymnasium import spaces
from written_tasks import XML, Plain, model

import envscale

MISTAKES = {}  # a task, and what its message says. The line at fault has a comment


def mistake(name, advice):
    def register(hook):
        MISTAKES[hook.__name__] = type(hook.__name__, (Keeping,), {name: hook}), hook, advice

    return register


class Keeping(Plain):
    def __init__(self):
        super().__init__()
        self.count, self.last, self.log = 0, np.zeros(2), {"poses": collections.deque()}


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


ONLY_IN_C = ("python_if", "unsupported_function")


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
