"""Tasks whose hooks are random programs over the whole task language.

A statement is a form with random variables put in. It is kept if NumPy can run it.
"""

import contextlib
import random
import re
import textwrap
import warnings

import gymnasium
import mujoco
import numpy as np

import envscale

# Its numbers are powers of two, so its true state is on a grid, to which the hooks round it.
XML = """<mujoco><option timestep="0.015625" gravity="0 0 0"/><worldbody><body>
  <joint name="x" type="slide" axis="1 0 0"/><joint name="z" type="slide" axis="0 0 1"/>
  <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body></worldbody>
  <actuator><motor joint="x"/><motor joint="z"/></actuator></mujoco>"""

# $a is any variable, $f one of floats, $d of doubles, $m of bools and $i of integers. $n is a
# Python number, $k a small integer and $x an axis. `index` gives integers that fit an axis.
EXACT = r"""
$a + $a; $a - $a; small($a * $a); $a / $a; $a // $a; $a % $a; np.fmod($a, $a); divmod($f, $n)[1]
$a + $n; $n - $a; $n * $a; $n / $a; $a % $n; $a // $n; 1.0 * $a; $a * 1; $a + 0; $f - 0.0; $f * 0
-$a; +$a; abs($a); small(np.square($a)); np.sqrt($f); np.reciprocal($f); np.sign($a); np.fabs($f)
$d ** 2; $d ** 0.5; $d ** -1; $d ** $n; $d ** $d; 2.0 ** $d; small(small($i) ** 2); 2 ** ($i % 5)
$a < $a; $a <= $n; $a > $a; $a >= $n; $a == $a; $a != $a; $a == $n; $a * np.float32(0.1)
$m & $m; $m | $m; $m ^ $m; ~$m; $m + $m; $m * $m; $m & True; np.logical_not($a)
np.logical_and($a, $a); np.logical_or($a, $n); np.logical_xor($a, $a); np.isclose($d, $d, 0.5)
np.isnan($a); np.isinf($f); np.isfinite($f); np.nan_to_num($f); np.signbit(np.nan_to_num($f))
np.minimum($a, $a) + 0; np.maximum($a, $n) + 0; np.fmin($a, $a) + 0; np.fmax($f, $f) + 0
np.clip($a, $a, $a) + 0; $f.clip(-1, $f) + 0; np.clip($a, None, $n) + 0; $a.clip(min=$a) + 0
np.sin($f); np.cos($f); np.tan($f); np.exp($f); np.log($f); np.log1p($f); np.tanh($f)
np.arcsin($f); np.arccos($f); np.arctan2($f, $f); np.hypot($f, $n); np.deg2rad($f); np.exp($i)
np.floor($f); np.ceil($f); np.rint($f); np.round($f, $k); np.round($i, -1); np.heaviside($f, 0.5)
np.where($a, $a, $a); np.where($m, $n, $a); np.where($m, 1, 0); np.select([$m, $m], [$f, $f], 2)
$a.astype(float); $a.astype(np.float32); $a.astype(bool); whole($f); whole($f).astype(np.int32)
$a[$k]; $a[1:]; $a[::-1]; $a[..., ::2]; $a[None]; $a[:, $k]; $a[[0, $k, 0]]; $a[1:, [1, 0]]
$a.T; $a.reshape(-1); $a.reshape(2, -1); $a.ravel(); $a.flatten(); $a.copy(); $a.squeeze()
np.roll($a, $k, $x); np.tile($a, 2); np.repeat($a, 2, $x); np.flip($a); np.split($a, 2)[1]
np.swapaxes($a, 0, -1); np.expand_dims($a, $x); np.broadcast_to($a, (2, 3)); np.atleast_1d($a)
np.diagonal($a); np.delete($a, 0); np.append($a, $a); np.take($a, [1, 0], $x); np.diff($a)
np.concatenate([$a, $a], $x); np.stack([$a, $a], $x); np.hstack([$a, $n, $a]); np.vstack([$a, $a])
np.column_stack([$a, $a]); np.array([$a, $a]); np.array([$a, 1.0]); np.asarray([[$a, $n]], float)
np.zeros_like($a); np.ones_like($a); np.full_like($f, $n); np.zeros(3, like=env.qpos)
np.array([$m, $m]).sum(); np.sum([$m, $m], axis=0); np.abs([$f, $f]); np.outer($a, $f)
np.sum(coarse($f)); coarse($f).sum($x, keepdims=True); $m.sum($x); np.mean(coarse($f), $x)
$a.min($x) + 0; np.max($a, $x, keepdims=True) + 0; $a.any($x); np.all($a, $x); $m.mean()
np.argmin($a, $x); $a.argmax($x); np.count_nonzero($a, 0); np.cumsum($a, $x); np.trace(coarse($f))
np.prod(np.sign($a), $x); coarse($f) @ coarse($f) + 0; np.dot(coarse($f).T, coarse($f)) + 0
$m @ $m; np.cross($f, $f); np.linalg.norm(coarse($f), axis=$x); np.searchsorted(TABLE[0], $f)
np.einsum("ij,kj->ki", coarse($d), coarse($d)) + 0; np.sum(coarse($f), axis=(0, -1))
TABLE[0].clip($f, 5) + 0
$a[index($i, 2)]; $a[..., index($i, 2).ravel()[0]]; np.take(TABLE, index($i, 3), axis=$x)
$a[index($i, 2).ravel()[0]]; $a[index($i, 2).ravel()[0], index($i, 2).ravel()[-1]]
env.uniform(size=3); env.normal(size=(2, 3)); env.uniform(coarse($d), 2); env.integers(-3, 4)
"""
WRITES = r"""
$a += $a; $a -= $n; $f *= $a; $f /= $n; $m |= $m; $m &= $a > 0; $a[1:] += $a[:-1]; $f += 1
$a[...] = $m; $f[...] = $a; $a[$k] = $n; $f[::2] = $a; $f[[1, 0]] = $a; $f[:, $k] = $a
$f[$m] = $n; $f[index($i, 2)] = $n; $f[index($i, 2).ravel()[0]] += $a; $f[1:].fill($n)
np.add($f, $a, out=$f); $i[...] = 3 * coarse($f); line[1:] = line[:-1]; line[:] = line[::-1]
grid[:-1] = grid[1:]; grid[0] = line[:4]; line[:3] = grid[:, 1]; line[[0, 1]] = line[[1, 0]]
"""
# NumPy may add these up in another order. A later statement could magnify that, so none has them.
ROUNDED = r"""
np.sum(mild($d), $x); np.mean(mild($d), $x); np.std(mild($d), $x); mild($d).var(); np.prod(mild($d))
mild($d) @ mild($d); np.dot(mild($d), mild($d)); np.vecdot(mild($d), mild($d)); mild($d) @ TABLE
np.linalg.norm(mild($d)); np.linalg.norm(mild($d), 1, -1); np.linalg.norm(mild($d), np.inf, 0)
np.linalg.norm([mild($d), mild($d)]); np.interp($d, TABLE[0], TABLE[2]); np.tile(mild($d), 30).sum()
"""
FORMS = {
    form: kind for kind in (EXACT, WRITES, ROUNDED) for form in re.split("; |\n", kind.strip())
}
HELPERS = """
TABLE = np.array([[-1.5, 0.25, 2.0], [3.0, -0.0, 7.5], [0.5, -4.0, 1.0]])
def mild(x): return np.tanh(np.nan_to_num(x))
def coarse(x): return np.round(mild(x) * 64) / 64
def whole(x): return (9 * mild(x)).astype(int)
def index(i, length): return i % (2 * length) - length
def small(x): return np.clip(x, -99, 99) if x.dtype.kind == "i" else x
def told(*arrays):
    values = np.concatenate([np.ravel(array).astype(float) for array in arrays])
    return np.nan_to_num(values, nan=123.0, posinf=456.0, neginf=-789.0)
"""
OPENING = """
grid, line = env.memory("grid", (3, 4)), env.memory("line", 6)
grid += env.normal(size=(3, 4))
state = np.round(np.concatenate([env.qpos, env.qvel]) * 2**20) / 2**20 + 0
gain = env.parameter("gain", [0.5, -2, 3])
number, count, flags = env.normal(), env.integers(-2, 5, 3), env.uniform(size=3) < 0.5
single, square = env.normal(size=3).astype(np.float32), env.normal(size=(3, 3))
"""
HOOKS = {
    "reset(self, env)": "env.qpos[:] = coarse(outputs[-2:])",
    "before_step(self, env, action)": "env.ctrl[:] = coarse(outputs[-2:] + action)",
    "after_step(self, env)": "env.qvel += coarse(outputs[:2])",
    "observe(self, env)": "return np.concatenate([env.memory(*each) for each in SIZES.items()])",
}
_KINDS = {"a": "?ilfd", "f": "fd", "d": "d", "m": "?", "i": "il"}
_CONSTANTS = {"n": (0, 1, 2, -3, 0.5, 1.0, -1.7), "k": (0, 1, 2, -1), "x": (None, 0, -1, 1)}
_MOST_VALUES, _TRIES = 24, 60


class _Rehearsal:
    """Enough of an env to give each variable its shape and dtype."""

    qpos = qvel = np.ones(2)

    def __init__(self):
        self.normal, self.integers = (rng := np.random.default_rng(0)).normal, rng.integers

    def uniform(self, low=0, high=1, size=None):
        return low + high * np.ones(size or ())

    def memory(self, _, shape):
        return np.ones(shape)

    def parameter(self, _, default):
        return np.broadcast_to(np.array(default), np.shape(default))


def _body(rng, forms, used):
    scope = {"np": np, "env": _Rehearsal()}
    exec(HELPERS + OPENING, scope)
    scope["number"] = np.float64(scope["number"])
    scope["index"] = lambda i, length: 0 * i - length  # the one that is hardest to fit
    names = ["grid", "line", "state", "gain", "number", "count", "flags", "single", "square"]
    lines, rounded = OPENING.strip().splitlines(), []

    def fill(match):
        if match[1] in _CONSTANTS:
            return f"({rng.choice(_CONSTANTS[match[1]])})"
        return rng.choice([name for name in names if scope[name].dtype.char in _KINDS[match[1]]])

    for number, form in enumerate(forms):
        name = f"v{number}"
        for _ in range(_TRIES):
            line = ("" if FORMS[form] is WRITES else f"{name} = ") + re.sub(r"\$(.)", fill, form)
            try:
                exec(line, scope)
            except (ValueError, TypeError, IndexError, AttributeError, DeprecationWarning):
                continue
            if FORMS[form] is not WRITES:
                result = scope[name]
                if result.dtype.char not in _KINDS["a"] or not 0 < result.size <= _MOST_VALUES:
                    continue
                (rounded if FORMS[form] is ROUNDED else names).append(name)
            lines.append(line)
            used.add(form)
            break
    size = sum(scope[name].size for name in (*rounded, *names))
    return [*lines, f"outputs = told({', '.join([*rounded, *names])})"], size


def random_task(seed):
    """The task, its source, and the forms that it has: nearly all of them, once each."""
    rng, used, sizes = random.Random(seed), set(), {}
    forms = rng.sample(list(FORMS), len(FORMS))
    methods = ["def reward(self, env):\n    return np.sum(coarse(env.memory('line')))"]
    with (
        warnings.catch_warnings(action="error", category=DeprecationWarning),
        np.errstate(all="ignore"),
    ):
        for number, (hook, ending) in enumerate(HOOKS.items()):
            lines, sizes[hook] = _body(rng, forms[number :: len(HOOKS)], used)
            lines.append(f"env.memory({hook!r}, outputs.size)[:] = outputs")
            methods.append(f"def {hook}:\n" + textwrap.indent("\n".join([*lines, ending]), "    "))
    source = f"{HELPERS}class Random(Task):\n" + textwrap.indent("\n".join(methods), "    ")
    scope = {"__name__": "random_task", "np": np, "Task": envscale.Task, "SIZES": sizes}
    exec(source, scope)
    model = mujoco.MjModel.from_xml_string(XML)
    space = gymnasium.spaces.Box(-1, 1, (2,), np.float64)
    return scope["Random"](model, action_space=space, max_episode_steps=2), source, used


def play(envs):
    """Through an autoreset."""
    actions = np.random.default_rng(0).uniform(-1, 1, (4, envs.num_envs, 2))
    with contextlib.closing(envs):
        first = envs.reset(seed=0)[0]
        return np.hstack([first, *(np.column_stack(envs.step(each)[:4]) for each in actions)])
