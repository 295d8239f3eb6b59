"""A program written for EnvPool. Each function takes the module to run it with."""

import numpy as np


def actions_for(envs, step, count):
    space, rng = envs.spec.action_space, np.random.default_rng(step)
    if space.shape:
        return rng.uniform(-0.3, 0.3, (count, *space.shape)).astype(space.dtype)
    return rng.integers(space.n, size=count).astype(np.int32)


def specs(envpool, task_id):
    spec = envpool.make_spec(task_id, num_envs=4, batch_size=2, seed=[5, 6, 7, 8])
    config = spec.config._asdict()
    del config["base_path"]
    return {
        "config": config,
        "reward_threshold": spec.reward_threshold,
        "spaces": (spec.observation_space, spec.gymnasium_observation_space),
        "actions": (spec.action_space, spec.gymnasium_action_space),
        "dm": (spec.observation_spec(), spec.action_spec()),
    }


def in_step(envpool, task_id, env_type, steps=8, **kwargs):
    envs = envpool.make(
        task_id, env_type, num_envs=3, seed=11, **{"max_episode_steps": 6, **kwargs}
    )
    some, shuffled = np.array([2, 0], np.int32), np.array([1, 2, 0], np.int32)
    results = [envs.reset(some), envs.step(actions_for(envs, 0, 3))]  # env 1 starts with a step
    results += [envs.step(actions_for(envs, step, 3)) for step in range(steps)]
    results.append(envs.step(actions_for(envs, 1, 2), some))
    results.append(envs.step(actions_for(envs, 2, 3), shuffled))
    results.append(envs.step({"action": actions_for(envs, 3, 2), "env_id": some}))
    envs.send(actions_for(envs, 4, 3), shuffled)
    results += [envs.recv(), envs.reset(some), envs.reset()]
    envs.async_reset()
    results.append(envs.recv())
    results.append((len(envs), envs.is_async, envs.all_env_ids, envs.config["seed"]))
    envs.close()
    return results


def out_of_step(envpool, task_id, steps=5):
    """Batches come in any order, so this gives each env's first results."""
    envs = envpool.make_gym(task_id, num_envs=4, batch_size=2, num_threads=2, seed=3)
    plan = np.array([actions_for(envs, step, 4) for step in range(steps)])
    rows = [[] for _ in range(4)]
    envs.async_reset()
    *batch, info = envs.recv()
    while min(map(len, rows)) < steps:
        ids = info["env_id"]
        for row, env_id in enumerate(ids):
            rows[env_id].append([_row(part, row) for part in (*batch, info)])
        chosen = np.array([plan[len(rows[i]) % steps, i] for i in ids])
        *batch, info = envs.step(chosen, ids)
    envs.close()
    return [results[:steps] for results in rows]


def _row(value, row):
    if isinstance(value, dict):
        return {key: _row(part, row) for key, part in value.items()}
    return value[row : row + 1].copy()


def under_jit(envpool, task_id, env_type):
    import jax

    envs = envpool.make(task_id, env_type, num_envs=3, seed=11, max_episode_steps=6)
    handle, recv, send, step = envs.xla()
    plan = np.array([actions_for(envs, number, 3) for number in range(8)])
    envs.reset()
    handle, scanned = jax.jit(lambda h: jax.lax.scan(step, h, plan))(handle)

    def send_and_recv(number, handle):
        return recv(send(handle, jax.numpy.asarray(plan)[number], envs.all_env_ids))[0]

    handle = jax.jit(lambda h: jax.lax.fori_loop(0, 3, send_and_recv, h))(handle)
    handle, last = jax.jit(step)(handle, plan[0], np.array([1, 2, 0], np.int32))
    results = jax.tree.map(np.array, (scanned, last))
    return results, handle.shape, handle.dtype.name, envs.step(plan[1])
