"""`xla()` against the same pool called from Python."""

import gc
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from equality import assert_same
from requirements import need_module
from tasks import random_actions
from wrapped_envs import build

import envscale

pytestmark = pytest.mark.slow


@pytest.fixture
def jax():
    need_module("jax")
    import jax

    yield jax
    jax.clear_caches()


@pytest.fixture(params=["cpu", "another device"])
def any_route(request, jax, monkeypatch):
    """The route through host memory runs on a CPU too."""
    if request.param != "cpu":
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def started(env_id="CartPole-v1", num_envs=3, **kwargs):
    envs = envscale.make(env_id, num_envs, **kwargs)
    envs.reset(seed=1)
    return envs


def assert_same_step(jax, ours, expected):
    """Under JAX every key is there at every step, in JAX's precision, and `final_obs` is dense."""

    def check(value, wanted):
        if isinstance(wanted, dict):
            for key in wanted:
                check(value[key], wanted[key])
            assert not any(
                value[key].any() for key in value.keys() - wanted.keys() if key[0] == "_"
            )
        elif wanted.dtype == object:
            for row, observation in zip(value, wanted, strict=True):
                check(row, np.zeros_like(row) if observation is None else observation)
        else:
            assert_same(value, wanted.astype(jax.dtypes.canonicalize_dtype(wanted.dtype)))

    for value, wanted in zip(ours, expected, strict=True):
        check(value, wanted)


@pytest.mark.parametrize(
    ("env_id", "kwargs", "x64"),
    [
        ("CartPole-v1", {"num_threads": 2}, False),
        ("Hopper-v5", {"autoreset_mode": "SameStep"}, False),
        ("Hopper-v5", {}, True),
        ("Ant-v5", {"engine": "lanes", "max_episode_steps": 9}, False),
        ("WalkerWalk-v1", {}, False),
        ("ALE/Breakout-v5", {"continuous": True}, False),
        (
            "BreakoutNoFrameskip-v4",
            {"preset": "sb3", "episode_info": True, "frame_skip": 40},
            False,
        ),
    ],
)
def test_a_scan_equals_steps_from_python(env_id, kwargs, x64, jax):
    envs, twin = (started(env_id, **kwargs) for _ in range(2))
    actions = np.array(random_actions(envs.single_action_space, 40, 3))
    actions = actions.astype("f8" if x64 else "f4") if actions.dtype.kind == "f" else actions
    with jax.enable_x64(x64):
        handle, _, _, step = envs.xla()
        scan = jax.jit(lambda handle, actions: jax.lax.scan(step, handle, actions)[1])
        assert "callback" not in scan.lower(handle, actions).as_text()
        results = jax.tree.map(np.array, scan(handle, actions))
        for number, action in enumerate(actions):
            expected = twin.step(action)
            expected[4].get("episode", {}).pop("t", None)
            assert_same_step(jax, jax.tree.map(lambda a, n=number: a[n], results), expected)
    assert_same(envs.step(actions[0])[:4], twin.step(actions[0])[:4])


def test_async_calls_in_a_fori_loop(jax, any_route):
    envs = envscale.make("Pendulum-v1", 6, batch_size=2, num_threads=2)
    handle, recv, send, _ = envs.xla()
    envs.async_reset(seed=1)

    def turn(_, carry):
        handle, counts, last = carry
        handle, (observations, *_, info) = recv(handle)
        ids = info["env_id"]
        handle = send(handle, observations[:, 2:] / 4, ids)
        return handle, counts.at[ids].add(1), last.at[ids].set(observations)

    start = handle, np.zeros(6, np.int32), np.zeros((6, 3), np.float32)
    _, counts, last = jax.jit(lambda carry: jax.lax.fori_loop(0, 60, turn, carry))(start)
    twin = envscale.make("Pendulum-v1", 6)
    history = [twin.reset(seed=1)[0]]
    for _ in range(60):
        history.append(twin.step(history[-1][:, 2:] / 4)[0])
    assert counts.sum() == 120
    for env_id, count in enumerate(counts.tolist()):
        assert not count or (last[env_id] == history[count - 1][env_id]).all()


def test_some_envs_of_a_sync_pool_come_back_in_the_order_asked(jax):
    envs, twin = started(), started()
    handle, _, _, step = envs.xla()
    _, (observations, *_, info) = jax.jit(step)(handle, np.array([1, 0]), np.array([2, 0]))
    assert info["env_id"].tolist() == [2, 0]
    assert_same(np.array(observations), twin.step([0, 0, 1])[0][[2, 0]])


def test_calls_whose_results_are_unused_or_alike_still_happen(jax):
    envs, twin = started(), started()
    handle, _, _, step = envs.xla()
    actions = np.zeros(3, np.int32)

    def twice(handle, matrix):
        slowly = jax.lax.fori_loop(0, 50, lambda _, product: product @ matrix, matrix)
        for _ in range(2):
            step(handle, actions + (slowly[0, 0] > 0))

    jax.jit(twice)(handle, np.zeros((200, 200)))  # and Python's next call waits for it
    twin.step(actions), twin.step(actions)
    assert envs.get_state() == twin.get_state()


@pytest.mark.parametrize(
    "names", [("statistics", "normalize"), ("halve_action", "tanh_reward", "statistics", "clip")]
)
def test_wrappers_apply_and_so_do_values_written_after_tracing(names, jax, any_route):
    def builder():
        return build("Hopper-v5", names, max_episode_steps=4)

    envs, twin = (started(builder, engine="native", autoreset_mode="SameStep") for _ in range(2))
    handle, _, _, step = envs.xla()
    jitted, actions = jax.jit(step), np.ones((3, 3), np.float32)
    for _ in range(9):
        expected = twin.step(actions)
        expected[4].get("final_info", {}).get("episode", {}).pop("t", None)
        assert_same_step(jax, jax.tree.map(np.array, jitted(handle, actions)[1]), expected)
        for each in envs, twin:
            each.expand("body_mass")[1] *= 1.1
    envs.expand("body_mass")[2] = -1
    with pytest.raises(Exception, match=r"body_mass.* of env 2"):
        jax.block_until_ready(jitted(handle, actions))


def test_python_waits_for_steps_that_another_thread_dispatched(jax):
    envs, twin = started(), started()
    handle, _, _, step = envs.xla()
    actions, held = np.zeros(3, np.int32), []

    @jax.jit
    def act(matrix):
        slowly = jax.lax.fori_loop(0, 50, lambda _, product: product @ matrix, matrix)
        return step(handle, actions + (slowly[0, 0] > 0))[1][0]

    actor = threading.Thread(target=lambda: held.append(act(np.zeros((300, 300)))))
    actor.start(), actor.join()
    twin.step(actions)
    assert envs.get_state() == twin.get_state()


def test_a_callback_may_use_the_pool_between_jitted_steps(jax):
    envs, twin = started(), started()
    handle, _, _, step = envs.xla()
    actions, saved = np.zeros(3, np.int32), []

    @jax.jit
    def act(matrix):
        slowly = jax.lax.fori_loop(0, 20, lambda _, product: product @ matrix, matrix)
        after, _ = step(handle, actions + (slowly[0, 0] > 0))
        jax.debug.callback(lambda _: saved.append(envs.get_state()), after)
        return after

    act(np.zeros((200, 200))).block_until_ready()
    jax.effects_barrier()
    twin.step(actions)
    assert saved == [twin.get_state()]


ON_TWO_DEVICES = """
import envscale, jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

envs, twin = (envscale.make("Pendulum-v1", 4) for _ in range(2))
envs.reset(seed=0), twin.reset(seed=0)
handle, _, _, step = envs.xla()
observe = jax.jit(lambda actions: step(handle, actions)[1][0])
actions = np.full((4, 1), 0.5, np.float32)
assert "callback" not in observe.lower(actions).as_text()
rows = NamedSharding(Mesh(np.array(jax.devices()), ("rows",)), PartitionSpec("rows"))
for given in (jax.device_put(actions, rows), actions):
    assert np.array_equal(observe(given), twin.step(actions)[0])
"""


def test_arguments_on_several_devices_give_one_step(jax):
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", ON_TWO_DEVICES], env=os.environ | flags, check=True)


def test_vmap_is_refused_and_takes_no_step(jax, any_route):
    envs = started()
    handle, _, _, step = envs.xla()
    before = envs.get_state()
    with pytest.raises(ValueError, match="vmap cannot"):
        jax.vmap(lambda actions: step(handle, actions)[1][1])(np.zeros((2, 3), np.int32))
    assert envs.get_state() == before


def test_calls_work_without_jit_and_take_bfloat16(jax):
    envs, twin = started("Pendulum-v1"), started("Pendulum-v1")
    handle, _, _, step = envs.xla()
    for is_disabled in (False, True):
        with jax.disable_jit(is_disabled):
            result = step(handle, jax.numpy.ones((3, 1), jax.numpy.bfloat16))[1]
        assert_same(np.array(result[0]), twin.step(np.ones((3, 1), np.float32))[0])


def test_a_gradient_treats_results_as_constants(jax):
    handle, _, _, step = started("Pendulum-v1").xla()
    gradient = jax.grad(lambda a: (a * step(handle, a)[1][1][:, None]).sum())(np.ones((3, 1), "f"))
    assert_same(
        np.array(gradient)[:, 0], started("Pendulum-v1").step(np.ones((3, 1), "f"))[1].astype("f")
    )


def test_a_mistake_at_run_time_raises_and_changes_nothing(jax, any_route):
    envs, new = started(), envscale.make("CartPole-v1", 3)
    handle, recv, send, step = envs.xla()
    before, zeros = envs.get_state(), np.zeros(3, np.int32)
    mistakes = [
        ("action", lambda: step(handle, np.array([0, 2, 0]))),
        ("action", lambda: jax.lax.scan(step, handle, np.full((5, 3), -1))),
        ("no env 3", lambda: send(handle, zeros, np.array([0, 1, 3]))),
        ("more than once", lambda: step(handle, zeros, np.array([0, 1, 1]))),
        ("pending", lambda: recv(handle)),
        ("reset", lambda: step(new.xla()[0], zeros)),
        ("another pool", lambda: step(other.xla()[0], zeros)),
        ("closed", lambda: step(np.full(8, 7, np.uint8), zeros)),
    ]
    other = started("Acrobot-v1")
    for message, mistake in mistakes:
        with pytest.raises(Exception, match=message):
            jax.block_until_ready(jax.jit(mistake)())
    assert envs.get_state() == before
    assert jax.jit(step)(handle, zeros)[1][1].tolist() == [1, 1, 1]


def test_a_mistake_in_a_shape_or_type_raises_while_tracing(jax):
    handle, _, send, step = started().xla()
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        jax.jit(step)(handle, np.zeros(4, int))
    with pytest.raises(TypeError, match="must be integers"):
        jax.jit(step)(handle, np.zeros(3))
    with pytest.raises(TypeError, match="env ids must be integers"):
        jax.jit(send)(handle, np.zeros(3, int), np.zeros(3))
    with pytest.raises(TypeError, match="must be the handle"):
        jax.jit(step)(np.zeros(3, int), np.zeros(3, int))


def test_a_failed_env_raises(jax):
    envs = started("HalfCheetah-v5")
    envs.expand("opt.gravity")[1, 2] = -1e12
    handle, _, _, step = envs.xla()
    with pytest.raises(Exception, match="not finite"):
        jax.block_until_ready(jax.jit(step)(handle, np.full((3, 6), np.nan, "f")))
    with pytest.raises(Exception, match=r"env \d failed"):
        jax.block_until_ready(jax.lax.scan(step, handle, np.ones((20, 3, 6), "f")))


def test_a_handle_that_outlives_its_pool_raises(jax):
    envs = started()
    handle, _, _, step = envs.xla()
    jitted, zeros = jax.jit(step), np.zeros(3, np.int32)
    jitted(handle, zeros)
    envs.close()
    del envs
    gc.collect()
    _successor = started()
    with pytest.raises(Exception, match="closed"):
        jax.block_until_ready(jitted(handle, zeros))


def test_the_process_engine_says_that_it_has_none():
    with (
        envscale.make("CartPole-v1", engine="process") as envs,
        pytest.raises(TypeError, match="in C"),
    ):
        envs.xla()
