import subprocess
import sys

import pytest
from mpi import run_ranks

SUMS = """
import hashlib, os
import numpy as np
from envscale.train.world import MpiWorld

world = MpiWorld()
for size in (1, 7, 5000, 300_000):
    for dtype in (np.float32, np.float64):
        parts = np.random.default_rng(size).normal(size=(world.size, size)).astype(dtype)
        own = parts[world.rank].copy()
        world.sum(own)
        np.testing.assert_allclose(own, parts.sum(0), atol=1e-5)
        digest = hashlib.sha256(own).digest()
        assert world.broadcast(digest) == digest
assert world.broadcast(world.rank) == 0
mapped = [line for line in open("/proc/self/maps") if "/dev/shm/" in line]
assert mapped and all("(deleted)" in line for line in mapped), mapped
os.write(1, f"{world.rank}/{world.size} ".encode())
"""


@pytest.mark.parametrize("size", [2, 3])
def test_a_sum_has_the_same_bits_on_every_rank_and_no_file_is_left_to_remove(size):
    assert sorted(run_ranks(size, "-c", SUMS).split()) == [f"{n}/{size}" for n in range(size)]


def test_one_rank_imports_no_mpi():
    code = "import sys; from envscale.train.world import World; World().broadcast(1); "
    subprocess.run([sys.executable, "-c", code + "assert 'mpi4py' not in sys.modules"], check=True)
