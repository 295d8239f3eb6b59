"""With even envs, writes to lines that several shards share grow with the shards alone.

The envs sleep, so any machine can play hundreds of CPUs. A thread that the host delays loses work
to other shards, which is right but is not the case counted here; so the quietest step counts.
"""

import subprocess
from pathlib import Path

import pytest
from requirements import REPOSITORY

pytestmark = [pytest.mark.slow, pytest.mark.alone]

CSRC = REPOSITORY / "csrc"
STEP_MS = 40


def build(folder):
    flags = ["-std=c11", "-O1", "-D_GNU_SOURCE", f"-I{CSRC}", f"-I{CSRC / 'include'}"]
    counted = [f"-D{name}=counted_{name}" for name in ("memcpy", "memset", "pthread_mutex_lock")]
    watched = ["-fsanitize=thread", "-U_FORTIFY_SOURCE", *counted]
    for part in ("pool", "os"):  # each has a memory.c
        (folder / part).mkdir()
        command = ["cc", *flags, *watched, "-c", *CSRC.glob(f"{part}/*.c")]
        subprocess.run(command, cwd=folder / part, check=True)
    program = folder / "shared_lines"
    sources = [Path(__file__).with_name("shared_lines.c"), *folder.glob("*/*.o")]
    subprocess.run(["cc", *flags, *sources, "-o", program, "-pthread", "-lm"], check=True)
    return program


def count(program, threads, shards, envs, overlapped):
    """All writes of a step, or of four batches of a quarter of the envs, and the shared ones."""
    shape = threads, shards, envs, envs // 4 if overlapped else 0, STEP_MS
    output = subprocess.check_output([program, *map(str, shape)], text=True)
    steps = [tuple(map(int, row.split())) for row in output.splitlines()]
    return min(steps, key=lambda step: step[1])


@pytest.mark.parametrize("overlapped", [False, True], ids=["step", "send and recv"])
def test_shared_writes_are_few_per_shard(tmp_path, overlapped):
    program = build(tmp_path)
    for threads, shards, envs in (64, 4, 256), (64, 16, 1024), (256, 16, 1024):
        writes, shared = count(program, threads, shards, envs, overlapped)
        assert writes > 5 * envs
        assert shared < 40 * shards and (overlapped or shared >= shards)
