"""Time and memory of `envscale report` over many result files, and over their merged file.

    python benchmarks/report_size.py STUDY [COUNT...]
    python benchmarks/report_size.py curves [RUNS LINES]

The files are copies of one result of STUDY, each with other settings and figures. With `curves`
they are made-up training runs, by default 200 of 100,000 metrics lines, and are plotted.
"""

import dataclasses
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from envscale.jobs.program.metrics import read_curve
from envscale.study.attempts import metrics_path
from envscale.study.folder import Study, create_study
from envscale.study.result import CellResult
from envscale.study.resultfile import read_result, write_result
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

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


def curves(scratch: Path, runs: int = 200, lines: int = 100_000) -> None:
    """Ten seeds of five settings on each env. The lines are parsed once, and then varied."""
    noise, log = np.random.default_rng(0), scratch / "metrics.jsonl"
    with log.open("w") as file:
        for index, (loss, entropy) in enumerate(noise.random((lines, 2)).tolist()):
            line = {"steps": 100 * index, "return": loss, "loss": loss, "entropy": entropy}
            print(json.dumps(line), file=file)
    started = time.process_time()
    curve = read_curve([log])
    parsing = time.process_time() - started
    model = CellSpec(EnvSpec("train.py"), MethodSpec("command"), 1, 1, 1, command=("train.py",))
    cells = [
        dataclasses.replace(model, seed=n % 10, params={"size": n // 10 % 5, "env": n // 50})
        for n in range(runs)
    ]
    create_study(study := Study(scratch / "study", tuple(cells)))
    for cell in cells:
        (folder := study.repeat_folder(cell, 0)).mkdir(parents=True)
        metrics_path(folder, 0).hardlink_to(log)
    words = ("--table", "curves", "--stat", "iqm", "-o", scratch / "curves.pdf")
    print(f"{runs:,} runs that are still going: plot {cost('report', study.folder, *words)}")
    started = time.process_time()
    for cell in cells:
        rise = np.tanh(np.linspace(0, (1 + cell.params["size"]) * noise.lognormal(0, 0.2), lines))
        returns = 1000 * rise + noise.normal(0, 100, lines)
        curve["return"] = curve["return"]._replace(values=returns)
        sample = RankSample(0, 0, 0, 1, 60.0, extras={"steps": lines, "return": returns[-1]})
        path = study.result_path(cell.id)
        write_result(path, CellResult(cell, "ok", samples=(sample,)), curves={(0, 0): curve})
    writing, sizes = (time.process_time() - started) / runs, [log, path]
    print(f"A run of {lines:,} lines: {parsing:.2f} s of CPU to parse, {writing:.2f} s to store")
    print("  {:.1f} MB of text, {:.1f} MB stored".format(*(p.stat().st_size / 1e6 for p in sizes)))
    print(f"{runs:,} runs: plot {cost('report', study.folder, *words)}")


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    if sys.argv[1] == "curves":
        with tempfile.TemporaryDirectory() as scratch:
            curves(Path(scratch), *map(int, sys.argv[2:]))
        return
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
