"""Writes to cache lines that several shards share, per step: python benchmarks/shared_lines.py

The envs sleep, so any machine can play hundreds of CPUs. A thread that the host delays loses work
to other shards, which is right but is not the case counted here; so a row is its quietest step.
"""

import subprocess
import tempfile
from pathlib import Path

import harness

HERE = Path(__file__).parent
CSRC = HERE.parent / "csrc"
STEP_MS = 40
# Threads, shards and envs.
SHAPES = [(64, 4, 256), (64, 16, 256), (64, 16, 1024), (256, 16, 1024), (256, 32, 1024)]


def build(folder: Path) -> Path:
    flags = ["-std=c11", "-O1", "-D_GNU_SOURCE", f"-I{CSRC}", f"-I{CSRC / 'include'}"]
    counted = [f"-D{name}=counted_{name}" for name in ("memcpy", "memset", "pthread_mutex_lock")]
    watched = ["-fsanitize=thread", "-U_FORTIFY_SOURCE", *counted]
    for part in ("pool", "os"):  # each has a memory.c
        (folder / part).mkdir()
        command = ["cc", *flags, *watched, "-c", *CSRC.glob(f"{part}/*.c")]
        subprocess.run(command, cwd=folder / part, check=True)
    program = folder / "shared_lines"
    sources = [HERE / "shared_lines.c", *folder.glob("*/*.o")]
    subprocess.run(["cc", *flags, *sources, "-o", program, "-pthread", "-lm"], check=True)
    return program


def count(program: Path, threads: int, shards: int, envs: int, overlapped: bool) -> tuple[int, int]:
    """All writes of a step, or of four batches of a quarter of the envs, and the shared ones."""
    batch_size = envs // 4 if overlapped else 0
    shape = threads, shards, envs, batch_size, STEP_MS
    output = subprocess.check_output([program, *map(str, shape)], text=True)
    steps = [tuple(map(int, row.split())) for row in output.splitlines()]
    writes, shared = min(steps, key=lambda step: step[1])
    return writes, shared


def main() -> None:
    titles = "Writes in a step", "Shared", "Per shard", "Shared, async", "Per shard"
    harness.print_header("Threads", "Shards", "Envs", *titles)
    with tempfile.TemporaryDirectory() as folder:
        program = build(Path(folder))
        for threads, shards, envs in SHAPES:
            writes, shared = count(program, threads, shards, envs, overlapped=False)
            _, queued = count(program, threads, shards, envs, overlapped=True)
            row = threads, shards, envs, writes, shared, shared // shards, queued, queued // shards
            harness.print_row(*(f"{value:,}" for value in row))


if __name__ == "__main__":
    main()
