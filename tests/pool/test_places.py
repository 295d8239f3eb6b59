"""Where a pool puts its threads, and how it groups them into shards."""

import os

import numpy as np
import pytest
from equality import assert_same

import envscale
from envscale.pool import handle, places


@pytest.fixture
def two_sockets(tmp_path):
    """2 nodes of 2 caches of 2 cores. CPU n + 8 is the sibling of CPU n."""
    for cpu in range(16):
        core, folder = cpu % 8, tmp_path / f"cpu{cpu}"
        first = core // 2 * 2
        files = {
            f"node{core // 4}/link": "",
            "topology/thread_siblings_list": f"{core},{core + 8}\n",
            "cache/index2/level": "2\n",
            "cache/index2/shared_cpu_list": f"{core},{core + 8}\n",
            "cache/index3/level": "3\n",
            "cache/index3/shared_cpu_list": f"{first}-{first + 1},{first + 8}-{first + 9}\n",
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    ("allowed", "count", "chosen"),
    [
        (range(16), 2, (0, 4)),
        (range(16), 4, (0, 2, 4, 6)),
        (range(16), 8, tuple(range(8))),
        (range(16), 10, (0, 1, 8, 2, 3, 4, 5, 12, 6, 7)),
        ([1, 9, 10, 7], 3, (1, 10, 7)),
        ([5], 2, (5, 5)),
    ],
)
def test_auto_takes_whole_cores_evenly_over_nodes_and_caches(two_sockets, allowed, count, chosen):
    assert places.spread(allowed, count, two_sockets) == chosen


def test_each_cpu_has_its_node_and_last_cache_or_else_one_of_each(two_sockets):
    assert places.places_of([15, 2, 99], two_sockets) == [(15, 1, 6), (2, 0, 2), (99, 0, 0)]


@pytest.mark.parametrize("engine", ["native", "process"])
def test_auto_pins_a_worker_to_each_allowed_cpu(engine):
    allowed = tuple(sorted(os.sched_getaffinity(0)))
    with envscale.make("CartPole-v1", 2, cpus="auto", num_threads=2, engine=engine) as envs:
        assert len(set(envs.cpus)) == min(2, len(allowed)) and set(envs.cpus) <= set(allowed)
        assert envs.placement()[1].cpus == envs.cpus[1:]
    assert tuple(sorted(os.sched_getaffinity(0))) == allowed


@pytest.mark.parametrize("engine", ["native", "process"])
def test_pinning_the_caller_for_one_pool_leaves_the_cpus_to_a_second(engine):
    allowed = tuple(sorted(os.sched_getaffinity(0)))
    try:
        with envscale.make("CartPole-v1", 8, cpus="auto") as first:
            os.sched_setaffinity(0, first.cpus[:1])
            with envscale.make("CartPole-v1", 8, engine=engine) as second:
                assert second.num_threads == first.num_threads
                assert second.num_threads == 1 or second.placement()[1].cpus == allowed
            envscale.make("CartPole-v1", 8, cpus=first.cpus).close()
        assert envscale.make("CartPole-v1", 8).num_threads == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(
    ("env_id", "engine", "num_envs"), [("CartPole-v1", "native", 3000), ("Ant-v5", "lanes", 70)]
)
def test_shards_change_no_result(monkeypatch, env_id, engine, num_envs, mode):
    def in_three_caches(cpus):
        return [(cpu, place % 3 // 2, place % 3) for place, cpu in enumerate(cpus)]

    monkeypatch.setattr(handle, "places_of", in_three_caches)
    settings = {"engine": engine, "autoreset_mode": mode}
    one = envscale.make(env_id, num_envs, num_threads=1, **settings)
    many = envscale.make(env_id, num_envs, num_threads=7, cpus="auto", **settings)
    assert [thread.shard for thread in many._envs.threads()] == [0, 1, 2, 0, 1, 2, 0]
    assert_same(many.reset(seed=0), one.reset(seed=0))
    for step in range(24):
        actions = one.action_space.sample()
        expected = one.step(actions)
        if step % 2:
            many.send(actions)
            expected[4]["env_id"] = np.arange(num_envs, dtype=np.int32)
        assert_same(many.recv() if step % 2 else many.step(actions), expected)
    assert many.get_state() == one.get_state()
