import math

import pytest

from envscale.system.memory import available_bytes

V1 = {
    "proc/self/cgroup": "4:memory:/job/step\n",
    "proc/self/mountinfo": "1 1 0:1 / /cg rw - cgroup cgroup rw,memory\n",
    "cg/job/memory.limit_in_bytes": "5000\n",
    "cg/job/memory.usage_in_bytes": "3000\n",
    "cg/job/memory.stat": "active_file 1\ntotal_inactive_file 300\ntotal_active_file 200\n",
}
V2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "proc/self/mountinfo": "1 1 0:1 / /cg rw - cgroup2 cgroup2 rw\n",
    "cg/job/step/memory.max": "max\n",
    "cg/job/memory.max": "5000\n",
    "cg/job/memory.current": "3000\n",
    "cg/job/memory.stat": "anon 2500\ninactive_file 300\nactive_file 200\n",
}
ROOMY, TIGHT = ({"proc/meminfo": f"MemAvailable:  {kb} kB\n"} for kb in (100, 1))


@pytest.mark.parametrize(
    ("files", "left"), [(V1 | ROOMY, 2500), (V2 | ROOMY, 2500), (V2 | TIGHT, 1024), ({}, math.inf)]
)
def test_the_tightest_limit_counts_and_cached_files_give_way(tmp_path, files, left):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_bytes(tmp_path) == left
