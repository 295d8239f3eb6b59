import os

import pytest

from envscale.system import cpus

V2_MOUNT = "30 24 0:26 {top} /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1_MOUNTS = (
    "31 24 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    "32 24 0:28 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 24 0:29 {top} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
)


def machine(root, membership, mounts, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (
        files | {"proc/self/cgroup": membership, "proc/self/mountinfo": mounts}
    ).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_v2_takes_the_tightest_quota_on_the_way_up_and_its_counters(tmp_path):
    files = {
        "job/step/task/cpu.max": "max 100000\n",
        "job/step/cpu.max": "400000 100000\n",
        "job/cpu.max": "125000 50000\n",
        "job/cpu.stat": "usage_usec 9\nnr_periods 40\nnr_throttled 10\nthrottled_usec 1500000\n",
        "other/cpu.max": "10000 100000\n",
    }
    root = machine(tmp_path, "0::/job/step/task\n", V2_MOUNT.format(top="/"), files)
    assert cpus.cpu_quota(root) == 2.5
    assert cpus.throttling(root) == cpus.Throttling(40, 10, 1.5)


@pytest.mark.parametrize(("top", "folder"), [("/", "docker/a b/"), (r"/docker/a\040b", "")])
def test_v1_on_a_host_and_in_a_container_that_mounts_only_its_subtree(tmp_path, top, folder):
    files = {
        f"cpu,cpuacct/{folder}inner/cpu.cfs_quota_us": "-1\n",
        f"cpu,cpuacct/{folder}inner/cpu.cfs_period_us": "100000\n",
        f"cpu,cpuacct/{folder}cpu.cfs_quota_us": "150000\n",
        f"cpu,cpuacct/{folder}cpu.cfs_period_us": "100000\n",
        f"cpu,cpuacct/{folder}cpu.stat": "nr_periods 8\nnr_throttled 2\nthrottled_time 250000000\n",
    }
    membership = "4:cpu,cpuacct:/docker/a b/inner\n3:cpuset:/elsewhere\n0::/\n"
    root = machine(tmp_path, membership, V1_MOUNTS.format(top=top), files)
    assert cpus.cpu_quota(root) == 1.5
    assert cpus.throttling(root) == cpus.Throttling(8, 2, 0.25)


@pytest.mark.parametrize("limit", ["max 100000\n", "", "nonsense", "5 0"])
def test_no_quota(tmp_path, limit):
    root = machine(tmp_path, "0::/\n", V2_MOUNT.format(top="/"), {"cpu.max": limit})
    assert cpus.cpu_quota(root) is None
    assert cpus.throttling(root) is None


def test_no_cgroups_at_all(tmp_path):
    assert cpus.cpu_quota(tmp_path) is None


@pytest.mark.parametrize(("quota", "usable"), [(None, 8), (0.5, 1), (2.9, 2), (64.0, 8)])
def test_usable_count_is_the_mask_within_the_quota(monkeypatch, quota, usable):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(4, 12)))
    monkeypatch.setattr(cpus, "cpu_quota", lambda: quota)
    assert cpus.usable_cpu_count() == usable


def test_an_interval_is_a_difference():
    interval = cpus.Throttling(50, 14, 3.0) - cpus.Throttling(10, 4, 1.0)
    assert (interval.fraction, interval.throttled_seconds) == (0.25, 2.0)
    assert cpus.Throttling().fraction == 0
