"""Time and memory of `envscale report` over many result files, and over their merged file.

    python benchmarks/report_size.py STUDY [COUNT...]

The files are copies of one result of STUDY, each with other settings and figures.
"""

import dataclasses
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from envscale.study.folder import Study, create_study
from envscale.study.result import CellResult
from envscale.study.resultfile import read_result, write_result

METHODS = ("forloop", "subprocess", "envpool_sync", "native_sync", "native_async")
WORKERS = range(1, 21)


def variation(model: CellResult, env: int, method: str, workers: int) -> CellResult:
    spec = dataclasses.replace(
        model.spec,
        env=dataclasses.replace(model.spec.env, name=f"env{env}"),
        method=dataclasses.replace(model.spec.method, name=method),
        workers=workers,
        num_envs=workers,
        batch_size=workers,
    )
    samples = tuple(
        dataclasses.replace(sample, steps=round(1e4 * workers * random.gauss(1, 0.02)))
        for sample in model.samples
    )
    return dataclasses.replace(model, spec=spec, samples=samples)


def write_study(folder: Path, model: CellResult, count: int) -> None:
    points = list(itertools.islice(itertools.product(range(count), METHODS, WORKERS), count))
    study = Study(folder, tuple(variation(model, *point).spec for point in points))
    create_study(study)
    # One at a time: a child's peak memory starts from that of this process.
    for result in (variation(model, *point) for point in points):
        write_result(study.result_path(result.spec.id), result)


def cost(*words: str | Path) -> str:
    started = time.perf_counter()
    command = [sys.executable, "-m", "envscale", *words]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return f"{wall:.1f} s ({cpu:.1f} s of CPU), {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    results = map(read_result, sorted(Path(sys.argv[1]).glob("results/*.h5")))
    model = next(result for result in results if result.status == "ok")
    for count in map(int, sys.argv[2:] or ("2500", "10000")):
        with tempfile.TemporaryDirectory() as scratch:
            folder, merged = Path(scratch, "study"), Path(scratch, "all.h5")
            write_study(folder, model, count)
            print(f"{count:,} files: report {cost('report', folder)}")
            print(f"  merge {cost('merge', folder, '-o', merged)}")
            print(f"  report of the merged file {cost('report', merged)}")


if __name__ == "__main__":
    main()
