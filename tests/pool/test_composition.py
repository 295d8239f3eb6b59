"""Any features of a pool, in any order, give what Gymnasium, dm_control and ale-py give env by env.

A seed draws the pool and its calls. ENVSCALE_PROPERTY_SECONDS tries new seeds for that long, and
ENVSCALE_PROPERTY_SEED says where to start.
"""

import copy
import functools
import importlib.util
import itertools
import operator
import os
import pickle
import time
import types

import atari_presets
import gymnasium
import mujoco
import numpy as np
import pytest
import written_tasks
from requirements import need_module
from wrapped_envs import ACTION_WRAPPERS, OTHER_WRAPPERS, build

import envscale
import envscale.envpool
from envscale.mujoco import control_env

# Each with an argument that may differ between its envs.
CLASSIC = {"CartPole-v1": None, "Acrobot-v1": None, "Pendulum-v1": "g"}
CLASSIC["MountainCarContinuous-v0"] = "goal_velocity"
MUJOCO = dict.fromkeys(("Hopper-v5", "HalfCheetah-v4", "Ant-v5", "Swimmer-v5"), "ctrl_cost_weight")
MUJOCO |= {"Reacher-v5": "reward_dist_weight", "InvertedPendulum-v5": "reset_noise_scale"}
CONTROL = [f"dm_control/{name}-v0" for name in ("cheetah-run", "walker-walk", "cartpole-swingup")]
ATARI = ["PongNoFrameskip-v4", "BreakoutNoFrameskip-v0"]
FIELDS = ("body_mass", "body_inertia", "geom_friction", "dof_damping", "dof_armature")
FIELDS += ("actuator_gear", "opt.gravity")
CALLS = 25
LANES_TOLERANCE = 1e-4  # of an episode's steps, which normalising wrappers magnify
SECONDS = float(os.environ.get("ENVSCALE_PROPERTY_SECONDS", "0"))
QUICK_SEEDS = 5
HAS_JAX = importlib.util.find_spec("jax") is not None


class Reference:
    """One env of Gymnasium's. Its state is the list of what was done to it."""

    def __init__(self, builder, mode, converges, history=()):
        self._arguments = builder, mode, converges
        self.envs = gymnasium.vector.SyncVectorEnv([builder], autoreset_mode=mode)
        self.task = self.envs.envs[0].unwrapped
        if converges:
            self.task.model.opt.tolerance = 1e-14
        self.history = []
        self.observation, self.has_ended = None, False
        for call in history:
            self.do(*call)

    def do(self, name, *arguments):
        self.history.append((name, *arguments))
        return getattr(self, name)(*arguments)

    @property
    def data(self):
        return getattr(self.task, "physics", self.task).data

    def with_history(self, history):
        return Reference(*self._arguments, history)

    def reset(self, seed):
        self.observation, info = self.envs.reset(seed=seed)
        self.has_ended = False
        return self.observation, np.zeros(1), np.zeros(1, bool), np.zeros(1, bool), info

    def step(self, action):
        result = self.envs.step(action[None])
        self.observation, self.has_ended = result[0], result[2][0] or result[3][0]
        return result

    def scale(self, field, factor):
        model = self.task.model
        operator.attrgetter(field)(model)[:] *= factor
        mujoco.mj_setConst(model, mujoco.MjData(model))
        if hasattr(self.task, "physics"):  # dm_control has begun its next step with the old values
            self.task.physics.forward()

    def move(self, name, shift):
        state = {"qpos": self.data.qpos.copy(), "qvel": self.data.qvel.copy()}
        state[name][0] += shift
        self.task.set_state(**state)
        self.observation = None  # Gymnasium's is stale until the next step

    def set_attr(self, name, value):
        self.envs.set_attr(name, value)


class Run:
    """Each public method makes one kind of call on the pool and its references."""

    wrappers, is_mixed, is_exact, has_physics = (), False, True, False
    fields = FIELDS

    def __init__(self, seed, log):
        self.rng, self.log = np.random.default_rng(seed), log
        self.mode = self._pick(["NextStep", "SameStep", "Disabled"])
        self.count = int(self.rng.integers(1, 6))
        self.saved, self.expanded, self.jitted = [], {}, None
        self.references = [Reference(each, self.mode, not self.is_exact) for each in self._open()]

    def _settings(self, engine):
        return {
            "engine": engine,
            "autoreset_mode": self.mode,
            "num_threads": 1 if engine == "process" else int(self.rng.integers(1, 3)),
            "batch_size": self._pick([self.count, int(self.rng.integers(1, self.count + 1))]),
        }

    def _open(self):
        """Makes the pool, and returns a builder for each env."""
        rng, count = self.rng, self.count
        env_id = self._pick([*CLASSIC, *MUJOCO])
        engines = ["native", "native", "auto", *["lanes"] * 3 * (env_id in MUJOCO)]
        engine = "process" if rng.random() < 0.06 else self._pick(engines)
        self.wrappers = self._draw_wrappers(env_id)
        kwargs = {"max_episode_steps": int(rng.integers(2, 9))}
        argument = (CLASSIC | MUJOCO)[env_id]
        self.is_mixed = bool(argument) and count > 1 and rng.random() < 0.2
        own = [{argument: 0.03 * (1 + i % 2)} if self.is_mixed else {} for i in range(count)]
        builders = [functools.partial(build, env_id, self.wrappers, **kwargs, **o) for o in own]
        settings = self._settings(engine)
        self.log.append(f"{count} of {env_id} {kwargs} {own} in {self.wrappers}, {settings}")
        if self.wrappers or self.is_mixed or rng.random() < 0.3:
            self.pool = envscale.make(builders, **settings)
        else:
            self.pool = envscale.make(env_id, count, **settings, **kwargs)
        self.is_exact = engine != "lanes"
        self.has_physics = env_id in MUJOCO and self.pool.engine != "process"
        return builders

    def _calls(self):
        calls = [self.step] * 3 + [self.masked_reset, self.send, self.save, self.restore]
        calls += [self.rollout] * (self.mode != "Disabled")
        is_async = self.pool.batch_size < self.count
        jitted = self.jitted_send if is_async else self.jitted_steps
        calls += [jitted if HAS_JAX else self.step] * (self.pool.engine != "process")
        calls += [self.move] * self.has_physics
        calls += [self.expand] * 2 * (self.has_physics and not self.is_mixed)
        calls += [self.freeze] * any(name.startswith("normalize") for name in self.wrappers)
        return calls

    def play(self):
        calls = self._calls()
        self._reset(np.ones(self.count, bool), int(self.rng.integers(1000)))
        for _ in range(CALLS):
            call = self.duplicate if self.rng.random() < 0.04 else self._pick(calls)
            self.log.append(call.__name__)
            call()
            ended = np.array([reference.has_ended for reference in self.references])
            if self.mode == "Disabled" and ended.any():
                self._reset(ended, None)
        self.step()

    def step(self):
        actions = self._actions(self.count)
        self._compare_step(self.pool.step(actions), actions)

    def masked_reset(self):
        mask = np.isin(np.arange(self.count), self._some_ids())
        self._reset(mask, self._pick([None, int(self.rng.integers(1000))]))

    def send(self):
        """Some envs step and others reset, while the model may change."""
        ids = self._some_ids()
        actions = self._actions(len(ids))
        self.pool.send(actions, ids)
        wanted = {i: self.references[i].do("step", a) for i, a in zip(ids, actions, strict=True)}
        others = ~np.isin(np.arange(self.count), ids)
        if others.any() and self.rng.random() < 0.5:
            self.pool.async_reset(options={"reset_mask": others})
            wanted |= {i: self.references[i].do("reset", None) for i in np.flatnonzero(others)}
        if self.expanded and self.rng.random() < 0.5:
            self.expand()
        self._receive(wanted)

    def rollout(self):
        actions = self._actions(int(self.rng.integers(1, 5)), self.count)
        results = self.pool.rollout(actions)
        for number, batch in enumerate(actions):
            self._compare_step(_step_of(results, number), batch)

    def jitted_steps(self):
        import jax

        if self.jitted is None:
            handle, _, _, step = self.pool.xla()
            self.jitted = jax.jit(lambda actions: jax.lax.scan(step, handle, actions)[1])
        actions = self._actions(1 if self.mode == "Disabled" else 2, self.count, dtypes=["f4"])
        results = jax.tree.map(np.array, self.jitted(actions))
        del results[4]["env_id"]
        for number, batch in enumerate(actions):
            self._compare_step(_step_of(results, number), batch, is_narrowed=True)

    def jitted_send(self):
        """XLA receives the first batch, and Python the rest."""
        import jax

        if self.jitted is None:
            handle, recv, send, _ = self.pool.xla()
            self.jitted = jax.jit(lambda actions: recv(send(handle, actions))[1])
        actions = self._actions(self.count, dtypes=["f4"])
        result = jax.tree.map(np.array, self.jitted(actions))
        wanted = {i: each.do("step", actions[i]) for i, each in enumerate(self.references)}
        for row, env_id in enumerate(result[4].pop("env_id")):
            self._compare(result, row, wanted.pop(env_id), is_narrowed=True)
        self._receive(wanted)

    def save(self):
        ids = self._some_ids()
        histories = [list(self.references[i].history) for i in ids]
        self.saved.append((self.pool.get_state(ids), ids, histories))

    def restore(self):
        if not self.saved:
            self.save()
        state, ids, histories = self._pick(self.saved)
        if not self.is_mixed:  # a state does not hold the task's arguments
            ids = (
                self._some_ids() if len(ids) == 1 else self.rng.permutation(self.count)[: len(ids)]
            )
        self.pool.set_state(state, ids)
        for env_id, history in zip(ids, itertools.cycle(histories), strict=False):
            self.references[env_id] = self.references[env_id].with_history(history)

    def duplicate(self):
        with self.pool as original:
            is_pickled = self.rng.random() < 0.5
            self.pool = pickle.loads(pickle.dumps(original)) if is_pickled else copy.copy(original)
        self.expanded, self.jitted = {}, None

    def expand(self):
        """An array that is kept stays live, with or without `set_const`."""
        field = self._pick(self.fields)
        self.log[-1] += f" {field}"
        if field not in self.expanded:
            self.expanded[field] = self.pool.expand(field)
        for env_id in self._some_ids():
            factor = self.rng.uniform(0.7, 1.4)
            self.expanded[field][env_id] *= factor
            self.references[env_id].do("scale", field, factor)
        if self.rng.random() < 0.3:
            self.pool.set_const()

    def move(self):
        name = self._pick(["qpos", "qvel"])
        values = getattr(self.pool, name).copy()
        for env_id, reference in enumerate(self.references):
            self._compare_values(values[env_id], getattr(reference.data, name), name)
        for env_id in self._some_ids():
            values[env_id, 0] += 0.01
            self.references[env_id].do("move", name, 0.01)
        setattr(self.pool, name, values)

    def freeze(self):
        updates = (self.rng.random(self.count) < 0.5).tolist()
        self.pool.set_attr("update_running_mean", updates)
        for reference, own in zip(self.references, updates, strict=True):
            reference.do("set_attr", "update_running_mean", own)

    def _receive(self, wanted):
        while wanted:
            result = self.pool.recv(partial=True)
            for row, env_id in enumerate(result[4].pop("env_id")):
                self._compare(result, row, wanted.pop(env_id))

    def _pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def _some_ids(self):
        return self.rng.permutation(self.count)[: self.rng.integers(1, self.count + 1)].tolist()

    def _draw_wrappers(self, env_id):
        if self.rng.random() < 0.25:
            return ()
        is_discrete = env_id in ("CartPole-v1", "Acrobot-v1")
        names = [name for name in ACTION_WRAPPERS if self.rng.random() < 0.3 and not is_discrete]
        others = self.rng.permutation(list(OTHER_WRAPPERS))[: self.rng.integers(5)]
        return (*names, *others.tolist())

    def _actions(self, *rows, dtypes=("f4", "f8")):
        space = self.pool.single_action_space
        if isinstance(space, gymnasium.spaces.Discrete):
            return self.rng.integers(space.n, size=rows)
        return self.rng.uniform(-1.2, 1.2, (*rows, *space.shape)).astype(self._pick(dtypes))

    def _reset(self, mask, seed):
        observations, info = self.pool.reset(seed=seed, options={"reset_mask": mask})
        for env_id, reference in enumerate(self.references):
            wanted = {}
            if mask[env_id]:
                wanted = reference.do("reset", None if seed is None else seed + env_id)[4]
            self._compare_info(info, env_id, wanted)
            if reference.observation is not None:
                self._compare_row(observations, env_id, reference.observation, "observation")

    def _compare_step(self, result, actions, is_narrowed=False):
        for env_id, reference in enumerate(self.references):
            self._compare(result, env_id, reference.do("step", actions[env_id]), is_narrowed)

    def _compare(self, result, row, wanted, is_narrowed=False):
        names = "observation", "reward", "terminated", "truncated"
        for name, ours, theirs in zip(names, result[:4], wanted[:4], strict=True):
            self._compare_row(ours, row, theirs, name, is_narrowed)
        self._compare_info(result[4], row, wanted[4], is_narrowed)

    def _compare_row(self, ours, row, theirs, name, is_narrowed=False):
        if isinstance(theirs, dict):
            assert ours.keys() == theirs.keys(), name
            for key, part in theirs.items():
                self._compare_row(ours[key], row, part, key, is_narrowed)
        else:
            assert is_narrowed or ours.dtype == theirs.dtype, name
            self._compare_values(ours[row], theirs[0], name, is_narrowed)

    def _compare_info(self, info, row, wanted, is_narrowed=False):
        reported = {key for key in info if key[0] != "_" and info[f"_{key}"][row]}
        assert reported == {key for key in wanted if key[0] != "_"} - {"seeds"}  # ale-py's
        for key in reported - {"t"}:  # an episode's seconds
            if isinstance(wanted[key], dict):
                self._compare_info(info[key], row, wanted[key], is_narrowed)
            elif isinstance(final := wanted[key][0], dict):
                ours = _step_of(info[key], row)
                for name, part in final.items():
                    self._compare_values(ours[name], part, name, is_narrowed)
            else:
                self._compare_values(info[key][row], wanted[key][0], key, is_narrowed)

    def _compare_values(self, ours, theirs, name, is_narrowed=False):
        theirs = np.asarray(theirs, np.float32 if is_narrowed else np.float64)
        ours = np.asarray(ours, theirs.dtype)
        tolerance = 0 if self.is_exact else LANES_TOLERANCE
        assert ours.shape == theirs.shape, name
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=name)


class ControlRun(Run):
    has_physics = True

    def _open(self):
        env_id, engine = self._pick(CONTROL), self._pick(["native", "lanes"])
        kwargs = {"max_episode_steps": int(self.rng.integers(2, 9))}
        kwargs["flat_observation"] = self._pick([False, True])
        kwargs["action_repeat"] = self._pick([1, 2])
        settings = self._settings(engine)
        self.log.append(f"{self.count} of {env_id} {kwargs}, {settings}")
        self.pool = envscale.make(env_id, self.count, **settings, **kwargs)
        self.is_exact = engine != "lanes"
        return [functools.partial(control_env.make_env, env_id, **kwargs)] * self.count


class WrittenRun(Run):
    """Its reference is the same task in plain NumPy."""

    has_physics = True
    fields = FIELDS[1:]  # the task draws the masses

    def _open(self):
        env_id, engine = self._pick(written_tasks.IDS[:2]), self._pick(["native", "lanes"])
        self.wrappers = self._draw_wrappers(env_id) if "Reach" in env_id else ()
        limit, settings = int(self.rng.integers(2, 9)), self._settings(engine)
        self.log.append(f"{self.count} of {env_id} in {self.wrappers}, {limit=}, {settings}")
        builder = functools.partial(build, env_id, self.wrappers, max_episode_steps=limit)
        if self.wrappers:
            self.pool = envscale.make(builder, self.count, **settings)
        else:
            self.pool = envscale.make(env_id, self.count, **settings, max_episode_steps=limit)
        self.is_exact = engine != "lanes"
        return [builder] * self.count

    def _calls(self):
        return [*super()._calls(), self.set_parameter]

    def set_parameter(self):
        ids, scale = self._some_ids(), self.rng.uniform(0, 1)
        self.pool.set_attr("scale", scale, ids)
        for env_id in ids:
            self.references[env_id].do("set_attr", "scale", scale)


class AtariRun(Run):
    def _open(self):
        env_id, settings = self._pick(ATARI), self._settings("native")
        kwargs = {"max_num_frames_per_episode": int(self.rng.integers(20, 50)), "noop_max": 5}
        kwargs["beneath"] = self._pick([None, gymnasium.wrappers.RecordEpisodeStatistics])
        self.log.append(f"{self.count} of {env_id} {kwargs}, {settings}")
        builders = [atari_presets.builder(env_id, "gymnasium", 2, **kwargs)] * self.count
        self.pool = envscale.make(builders, **settings)
        return builders


class EnvPoolReference(Reference):
    """One env with EnvPool's interface, which takes plain calls only. tests/envpool compares those
    with EnvPool's and Gymnasium's."""

    def __init__(self, builder, history=()):
        self._builder, self.envs = builder, builder()
        self.history, self.has_ended = [], False
        for call in history:
            self.do(*call)

    @property
    def data(self):
        return types.SimpleNamespace(qpos=self.envs.qpos[0], qvel=self.envs.qvel[0])

    def with_history(self, history):
        return EnvPoolReference(self._builder, history)

    def reset(self, seed):
        return self.envs.reset(seed=seed)

    def step(self, action):
        return self.envs.step(action[None])

    def scale(self, field, factor):
        self.envs.expand(field)[0] *= factor
        self.envs.set_const()

    def move(self, name, shift):
        values = getattr(self.envs, name).copy()
        values[0, 0] += shift
        setattr(self.envs, name, values)


class EnvPoolRun(Run):
    mode = "NextStep"

    def __init__(self, seed, log):
        self.rng, self.log = np.random.default_rng(seed), log
        self.saved, self.expanded, self.jitted = [], {}, None
        self.count = int(self.rng.integers(1, 6))
        task_id = self._pick(["CartPole-v1", "Hopper-v4", "Ant-v5", "WalkerWalk-v1", "Pong-v5"])
        self.has_physics = task_id not in ("CartPole-v1", "Pong-v5")
        limit = int(self.rng.integers(2, 9))
        log.append(f"{self.count} of {task_id} as EnvPool's, {limit} steps")
        make = functools.partial(envscale.envpool.make_gymnasium, task_id, max_episode_steps=limit)
        self.pool = make(num_envs=self.count, num_threads=int(self.rng.integers(1, 3)))
        self.references = [EnvPoolReference(make) for _ in range(self.count)]

    def _calls(self):
        calls = [self.step, self.masked_reset, self.send, self.save, self.restore, self.rollout]
        return calls + [self.jitted_steps] * HAS_JAX + [self.move, self.expand] * self.has_physics

    def send(self):
        ids = self._some_ids()
        actions = self._actions(len(ids))
        result = self.pool.step(actions, np.array(ids))
        assert result[4]["env_id"].tolist() == ids
        for row, env_id in enumerate(ids):
            self._compare(result, row, self.references[env_id].do("step", actions[row]))

    def _reset(self, mask, seed):
        observations, info = self.pool.reset(seed=seed, options={"reset_mask": mask})
        assert info["env_id"].tolist() == np.flatnonzero(mask).tolist()
        for row, env_id in enumerate(info["env_id"].tolist()):
            wanted = self.references[env_id].do("reset", None if seed is None else seed + env_id)
            self._compare_row(observations, row, wanted[0], "observation")
            self._compare_info(info, row, wanted[1])

    def _compare_info(self, info, row, wanted, is_narrowed=False):
        assert info.keys() | {"env_id"} == wanted.keys()
        for key in wanted.keys() - {"env_id", "players"}:
            self._compare_values(info[key][row], wanted[key][0], key, is_narrowed)


def _step_of(results, number):
    if isinstance(results, dict):
        return {key: _step_of(part, number) for key, part in results.items()}
    if isinstance(results, tuple):
        return tuple(_step_of(part, number) for part in results)
    return results[number]


def check(kind, seed):
    log, run = [], None
    try:
        run = kind(seed, log)
        run.play()
    except Exception as error:
        error.add_note(f"ENVSCALE_PROPERTY_SEED={seed}: {', '.join(log)}")
        raise
    finally:
        if run is not None:
            run.pool.close()


@pytest.mark.timeout(SECONDS + 300)
@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize(
    ("kind", "share"),
    [
        (Run, 0.4),
        *(
            pytest.param(kind, 0.15, marks=pytest.mark.slow)
            for kind in (ControlRun, WrittenRun, AtariRun, EnvPoolRun)
        ),
    ],
)
def test_drawn_calls_on_drawn_pools_equal_their_references(kind, share):
    if kind is ControlRun:
        need_module("dm_control")
    first = int(os.environ.get("ENVSCALE_PROPERTY_SEED", "0"))
    deadline = time.monotonic() + share * SECONDS
    for count, seed in enumerate(itertools.count(first), 1):
        check(kind, seed)
        if count >= QUICK_SEEDS and time.monotonic() > deadline:
            break
    print(f"seeds {first} to {seed} passed")
