"""What a user writes in a hook gives NumPy's value, or a refusal with its line and the remedy."""

import importlib
import math
import threading

import numpy as np
import pytest
from written_tasks import Plain

import envscale
from envscale import quaternions
from envscale.errors import TaskError
from envscale.mujoco.language.hooks import Hooks
from envscale.mujoco.language.rules import Rules
from envscale.mujoco.mistakes import tried

COUNT = 300
TABLE = np.arange(12.0).reshape(4, 3) ** 2


class Calculator(Plain):
    """Observes `formula` of random numbers."""

    def __init__(self, formula):
        super().__init__()
        self.formula = formula

    def reset(self, env):
        env.memory("x", COUNT)[:] = env.normal(size=COUNT)

    def observe(self, env):
        return np.concatenate(self.formula(env.memory("x"), env), axis=None)


def copy_then_clear(x, env):
    old = 1.0 * x
    x[:] = 0
    return [old, x]


def shifts(x, env):
    x[1:100] = x[:99]
    x[100:199] = x[101:200]
    x[200:] = x[200:][::-1]
    return [x]


def scalars_never_change(x, env):
    first = same = x[0]
    first += 1
    x[0] = 5
    return [first, same, x[0]]


def a_picked_row_is_a_view(x, env):
    grid = x[:12].reshape(4, 3)
    row = grid[env.integers(4)]
    row[1:] *= 2
    before = grid.copy()
    grid += 1
    return [before, row]


def a_row_picked_by_an_array_is_a_copy(x, env):
    ring, oldest = x[:12].reshape(4, 3), np.where(x[12] > 0, 1, 2)
    row = ring[oldest]
    ring[oldest] = 0
    return [row, ring]


def filled_in(x, env):
    force = np.zeros(6, like=x)
    force[:3] = x[:3]
    force[force < 0] = -1
    return [force]


# These round as NumPy's own do, which the built-in tasks rely on.
FORMULAS = {
    "sums": lambda x, _: [*(x[:n].sum() for n in (1, 7, 8, 21, 128, 129, 300)), x[::3].mean()],
    "functions": lambda x, _: [np.exp(x), np.tanh(x), np.log1p(abs(x)), np.arctan2(x, x[::-1])],
    "squares": lambda x, _: [x**2, *(each**2 for each in x[:50])],
    "products": lambda x, _: [
        x[:3] @ x[3:12].reshape(3, 3),
        x[:9].reshape(3, 3).dot(x[9:18].reshape(3, 3)),
        np.linalg.norm(x[[5, 1, 9]]),
        np.einsum("b,bj->j", x[:14], x[14:56].reshape(14, 3)),
        x[:6].prod(),
    ],
    "bounds for each": lambda x, _: [x[:3].clip([-1, 0, 0.1], [0, 1, 0.2])],
    "truths": lambda x, _: [(x > 0) | (x < -1), x == x[7], np.array([x[0] > 0, x[1] > 0]).sum()],
    "lists": lambda x, _: [np.array([x[0], 1.0]) * 2, np.max([x[0], x[1]]), np.sin([x[0], 2])],
    "items": lambda x, _: [(x[0] > 0).item() + (x[1] > 0).item(), x.astype("f").item(0) / 3],
    "a table": lambda x, env: [np.take(TABLE, env.integers(-4, 4), axis=0), x[env.integers(3)]],
    **{
        each.__name__: each
        for each in (
            copy_then_clear,
            shifts,
            scalars_never_change,
            a_picked_row_is_a_view,
            a_row_picked_by_an_array_is_a_copy,
            filled_in,
        )
    },
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_has_numpys_bits(name):
    task = Calculator(FORMULAS[name])
    with envscale.make(task, 11, engine="lanes", num_threads=1) as envs:
        observations, _ = envs.reset(seed=0)
    plain = envscale.TaskEnv(task)
    expected = np.stack([plain.reset(seed=seed)[0] for seed in range(11)])
    assert observations.tobytes() == expected.tobytes()


def test_a_class_of_another_module_may_make_arrays(tmp_path, monkeypatch):
    source = "import numpy as np\nclass Gait:\n  def clock(self, t): return np.array([t, 1])"
    (tmp_path / "users_gait.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    task = Calculator(lambda x, _: [task.gait.clock(x[0])])
    task.gait = importlib.import_module("users_gait").Gait()
    assert Rules(task).pointer.observation_count == 2


def most_functions(x, env):
    a, b, grid, row = x[:3], x[3:6], x[:12].reshape(4, 3), env.integers(4)
    whole = (9 * a).astype(int)
    grid[row] = env.uniform(size=3) + env.normal()
    grid[grid < 0] = 0
    return [
        *(a**2, a**3, a % b, np.exp(a), abs(a), np.sqrt(a), -a / b, np.signbit(a), np.isinf(a)),
        *(whole // 2, whole * whole, -whole, whole**2, a.astype("f") * 2, (a > 0) & ~(b >= 0)),
        *(np.select([a > 0], [b]), np.clip(a, 0, 1), np.round(a, 1), np.nan_to_num(a)),
        *(np.interp(a, [0, 1, 2], b), np.searchsorted([0, 1], a), np.isclose(a, b), np.diff(a)),
        *(x.sum(), a.prod(), grid.mean(0), a.std(), a.min(), a.max(), a.any(), a.all()),
        *(a.argmin(), a.argmax(), np.count_nonzero(a), a.cumsum(), np.trace(grid), grid[row]),
        *(grid @ a, np.vecdot(a, b), np.outer(a, b), np.cross(a, b), np.take(TABLE, row, 0)),
        *(np.einsum("ij,j->i", grid, a), np.linalg.norm(a), np.linalg.norm(grid, 1, axis=1)),
        *(quaternions.rotate(x[:4], a), quaternions.to_matrix(x[:4]), quaternions.yaw(x[:4])),
        quaternions.angle_between(quaternions.normalize(x[:4]), quaternions.from_axis_angle(a, 1)),
    ]


def test_the_functions_record_what_users_stored_states_name():
    """With another checksum, every state of a task that calls the changed function is refused."""
    assert Hooks(Calculator(most_functions)).checksum == "bd269f976dd2"


def into_plain(x, env):
    np.zeros(3)[0] = x[0]


def into_plain_slice(x, env):
    np.zeros(3)[:] = x[:3]


def added_to_plain(x, env):
    np.zeros(3).__iadd__(x[:3])


def too_long(x, env):
    x[:, None, None] * x[:, None] * x


def wrong_shape(x, env):
    x[:3] = x[:4]


def array_as_element(x, env):
    x[0] = x[:2]


def read_only(x, env):
    env.xpos[0] = 1


def float_into_integers(x, env):
    x.astype(int).__iadd__(0.5)


REFUSALS = [
    (lambda x, _: [x if x[0] > 0 else -x], r"np\.where\(condition"),
    (lambda x, _: [max(x[0], 0)], "np.maximum"),
    (lambda x, _: [math.sin(x[0])], "np.sin for math.sin"),
    (lambda x, env: [TABLE[env.integers(4)]], r"np\.take\(table"),
    (lambda x, env: [x[: env.integers(1, 2)]], r"start \+ np\.arange"),
    (lambda x, _: [x[x > 0].sum()], r"np\.where\(mask"),
    (lambda x, _: [np.where(x > 0)[0].sum()], "give it x and y"),
    (lambda x, _: [np.fft.fft(x).real], "fft is not in the task language"),
    (lambda x, _: [x.argsort()], "argsort is not in the task language"),
    (lambda x, _: [np.add.accumulate(x)], "accumulate is not in the task language"),
    (lambda x, _: [np.sum(x, where=x > 0)], "sum got an unexpected keyword argument 'where'"),
    (lambda x, _: [x.astype(int) << 1], "left_shift of int64"),
    (lambda x, _: [np.exp(x > 0)], r"float16.*astype\(float\)"),
    (into_plain, "like=env.qpos"),
    (into_plain_slice, "like=env.qpos"),
    (added_to_plain, "like=env.qpos"),
    (wrong_shape, r"shape \(4,\) into shape \(3,\)"),
    (array_as_element, "sequence"),
    (read_only, "read-only"),
    (float_into_integers, "float64"),
    (too_long, "at most 200,000 operations"),
]


@pytest.mark.parametrize(("formula", "remedy"), REFUSALS)
def test_a_refusal_has_the_line_and_the_remedy(formula, remedy):
    line = formula.__code__.co_firstlineno + (formula.__name__ != "<lambda>")
    with pytest.raises(TaskError, match=f"test_tracing.py:{line}, .*{remedy}"):
        tried(Calculator(formula), Rules)
    assert isinstance(np, type(math))  # no longer the proxy


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="NumPy has it from 2.2 on")
def test_c_never_calls_a_loop_that_is_not_elementwise():
    with pytest.raises(TaskError, match="matvec is not in the task language"):
        tried(Calculator(lambda x, _: [np.matvec(TABLE, x[:3])]), Rules)


def test_a_value_cannot_pass_from_hook_to_hook():
    kept = []
    with pytest.raises(TypeError, match=r"another call of a hook: keep it in env\.memory"):
        Rules(Calculator(lambda x, _: [kept.append(x[0] * 2) or kept[0] + 1]))


@pytest.mark.parametrize("engine", ["native", "lanes"])
def test_an_index_out_of_bounds_fails_only_its_env(engine):
    def formula(x, env):
        return [x[:3][env.parameter("index", 0).astype(int)]]

    with envscale.make(Calculator(formula), 4, engine=engine, num_threads=1) as envs:
        first, _ = envs.reset(seed=0)
        envs.set_attr("index", [-3, 3, -4, 1e300])
        line = formula.__code__.co_firstlineno + 1
        with pytest.raises(envscale.EnvError, match=f"py:{line}: an index is out") as failure:
            envs.step(np.zeros((4, 2)))
    assert failure.value.env_ids == (1, 2, 3)
    np.testing.assert_array_equal(failure.value.result[0], first)


def test_other_threads_have_numpy_while_a_task_is_traced():
    results = []

    def elsewhere():
        results.append(np.add.reduce(np.array([1, 2], np.int8)) + np.linalg.norm([3, 4]))

    def formula(x, _):
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        return [x]

    Rules(Calculator(formula))
    assert results == [8, 8]
