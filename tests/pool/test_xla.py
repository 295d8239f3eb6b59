"""`xla()` against the same pool called from Python."""

import gc

import gymnasium
import numpy as np
import pytest
from equality import assert_same
from gymnasium.wrappers import NormalizeObservation, RecordEpisodeStatistics
from requirements import need_module
from tasks import random_actions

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


def test_a_builders_wrappers_and_per_env_models_apply(jax):
    def build():
        return NormalizeObservation(RecordEpisodeStatistics(gymnasium.make("Hopper-v5")))

    wrapped, heavy = (
        [started(build, engine="native") for _ in range(2)],
        [started("Hopper-v5") for _ in range(2)],
    )
    for envs in heavy:
        envs.expand("body_mass")[1] *= 2
    for envs, twin in wrapped, heavy:
        handle, _, _, step = envs.xla()
        jitted, actions = jax.jit(step), np.ones((3, 3), np.float32)
        for _ in range(25):
            expected = twin.step(actions)
            expected[4].get("episode", {}).pop("t", None)
            assert_same_step(jax, jax.tree.map(np.array, jitted(handle, actions)[1]), expected)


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
    handle, _, _, step = started("HalfCheetah-v5", reset_noise_scale=1e5).xla()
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
