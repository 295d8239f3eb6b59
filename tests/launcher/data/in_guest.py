"""What test_guest.py runs inside the guest. It only observes; the assertions are in the test."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import envscale
from envscale.launcher.run.repeat import Node
from envscale.launcher.run.sets import run_set
from envscale.launcher.topology import detect
from envscale.study.records import to_json
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec
from envscale.system.cpus import throttling

SHARE = Path(sys.argv[1])
MOVE_PAGES = 279  # its number on x86-64
CGROUPS = Path("/sys/fs/cgroup")


def record(name, text):
    (SHARE / f"{name}.json").write_text(text)
    print(f"{name} done at {time.monotonic():.0f} s", flush=True)


def cell(name, workers, python=None, method="native_numa", **placement):
    env, method = EnvSpec("CartPole-v1"), MethodSpec(method, python)
    spec = CellSpec(env, method, workers, 512 * workers, 256 * workers, 0.2, 0, placement=placement)
    node = Node(detect(), lambda *_: SHARE / "logs" / name, timeout=600)
    record(name, to_json(run_set([(spec, 0)], node)[0]))


def execute(name, *options):
    mask = "$(grep Cpus_allowed_list /proc/self/status | cut -f2)"
    policy = "$(head -1 /proc/self/numa_maps | cut -d' ' -f2)"
    script = f"echo $ENVSCALE_RANK/$ENVSCALE_NUM_RANKS {mask} {policy} $OMP_NUM_THREADS"
    command = [sys.executable, "-m", "envscale", "exec", *options, "--", "sh", "-c", script]
    record(name, json.dumps(sorted(subprocess.check_output(command, text=True).splitlines())))


@contextlib.contextmanager
def under_mask(cpus):
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    yield
    os.sched_setaffinity(0, before)


def enter_cgroup(limits):
    """The limits are set on the parent of the cgroup that is entered, as Slurm sets them."""
    (CGROUPS / "cgroup.subtree_control").write_text("+cpu +cpuset +memory")
    (CGROUPS / "job/step").mkdir(parents=True)
    for name, value in limits.items():
        (CGROUPS / "job" / name).write_text(value)
    (CGROUPS / "job/step/cgroup.procs").write_text(str(os.getpid()))


def topologies(name):
    machines = {source: detect(source) for source in ("lstopo", "sysfs")}
    facts = {source: [each.as_json(), each.quota] for source, each in machines.items()}
    record(name, json.dumps(facts))


def nodes_of_pages(address, size):
    """The node of each page in this range, from move_pages(2), which here moves nothing."""
    pages = range(address & ~4095, address + size, 4096)
    nodes = (ctypes.c_int * len(pages))()
    arguments = ctypes.c_long(len(pages)), (ctypes.c_void_p * len(pages))(*pages), None, nodes, 0
    assert ctypes.CDLL(None).syscall(MOVE_PAGES, 0, *arguments) == 0
    return list(nodes)


def one_pool(name, env, num_envs, batch_size=None):
    """The caller is not pinned while the pool is made, as a user's is not."""
    with envscale.make(env, num_envs, batch_size=batch_size, cpus="auto") as envs:
        actions = envs.action_space.sample()
        with under_mask(envs.cpus[:1]):
            envs.async_reset(seed=0) if batch_size else envs.reset(seed=0)
            for _ in range(12):
                if batch_size:
                    envs.send(actions[:batch_size], envs.recv()[4]["env_id"])
                else:
                    envs.step(actions)
            threads = [
                {"cpus": each.cpus, "shard": report.shard, "pages": nodes_of_pages(*each.memory)}
                for each, report in zip(envs.placement(), envs._envs.threads(), strict=True)
            ]
    record(name, json.dumps(threads))


def rehearse():
    one_pool("pool", "CartPole-v1", 8)
    cell("cell", 1)
    execute("exec")


def observe():
    topologies("whole_topology")
    cell("whole_cell", 8)
    cell("auto_cell", 6, method="native_auto")
    one_pool("sync_pool", "CartPole-v1", 20000)
    one_pool("async_pool", "CartPole-v1", 20000, 5000)
    execute("whole_exec")
    with under_mask({1, 2, 3, 5}):
        cell("masked_cell", 4, memory="bind")

    astray = Path("/dev/shm/astray")
    astray.write_text(f'#!/bin/sh\nexec numactl --membind=3 {sys.executable} "$@"\n')
    astray.chmod(0o755)
    cell("astray_cell", 1, str(astray))

    enter_cgroup({"cpuset.cpus": "2-5", "cpuset.mems": "1,3", "cpu.max": "250000 100000"})
    topologies("cgroup_topology")
    execute("cgroup_exec", "--memory=interleave")
    (CGROUPS / "job/cpu.max").write_text("10000 100000")
    before, busy_until = throttling(), time.process_time() + 0.1
    while time.process_time() < busy_until:
        pass
    record("throttling", to_json(throttling() - before))
    (CGROUPS / "job/cpu.max").write_text("max")
    (CGROUPS / "job/memory.max").write_text("200M")
    try:
        envscale.make("CartPole-v1", 4_000_000)
    except MemoryError as error:
        record("over_the_limit", json.dumps(str(error)))


{"rehearse": rehearse, "observe": observe}[sys.argv[2]]()
