"""With even envs, writes to lines that several shards share grow with the shards alone."""

import runpy

import pytest
from requirements import REPOSITORY

pytestmark = [pytest.mark.slow, pytest.mark.alone]


@pytest.mark.parametrize("overlapped", [False, True], ids=["step", "send and recv"])
def test_shared_writes_are_few_per_shard(tmp_path, monkeypatch, overlapped):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    benchmark = runpy.run_path(REPOSITORY / "benchmarks/shared_lines.py")
    program = benchmark["build"](tmp_path)
    for threads, shards, envs in (64, 4, 256), (64, 16, 1024), (256, 16, 1024):
        writes, shared = benchmark["count"](program, threads, shards, envs, overlapped)
        assert writes > 5 * envs
        assert shared < 40 * shards and (overlapped or shared >= shards)
