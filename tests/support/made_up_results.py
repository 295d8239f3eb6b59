"""Result files and study folders with chosen figures, written by the real writer."""

import csv
import dataclasses
import io
import json

from envscale.cli import main
from envscale.jobs.methods import described
from envscale.jobs.program.metrics import last_values
from envscale.launcher.dispatch.store import commit
from envscale.study.attempts import metrics_path
from envscale.study.folder import Origin, Study, create_study
from envscale.study.result import CellResult, Provenance
from envscale.study.resultfile import write_result
from envscale.study.sample import Conditions, ObservedPlacement, ObservedThread, RankSample
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec, PlannedPlacement

ENVS = {"ant": "Ant-v5", "cartpole": "CartPole-v1", "pong": "ALE/Pong-v5"}


def around(rate, spread=0.01):
    return (rate * (1 - spread), rate, rate * (1 + spread))


def result(
    method="native_sync",
    workers=1,
    rates=(100, 101, 102),
    *,
    env="ant",
    status="ok",
    reason="",
    versions=None,
    cpu_model="Test CPU",
    conditions=None,
    extras=None,
    mismatches=(),
    topology_xml="",
    frame_skip=1,
    turns="",
    sample=None,
    provenance=None,
    **settings,
):
    """`rates` are steps per second, one for each repeat. Status 'missing' writes no file.

    Results with the same `turns` took turns in each repeat. `sample` sets more of a RankSample.
    """
    envs = settings.pop("num_envs", workers)
    spec = CellSpec(
        env=EnvSpec(ENVS.get(env, env), env, settings.pop("kwargs", {})),
        method=MethodSpec(method, options=settings.pop("options", {})),
        workers=workers,
        num_envs=envs,
        batch_size=settings.pop("batch_size", envs),
        repeats=len(rates),
        **{"hardware": "box"} | settings,
    )
    threads = tuple(ObservedThread(1, cpu, "worker", (cpu,), worker=cpu) for cpu in range(workers))
    samples = tuple(
        RankSample(
            repeat=repeat,
            node=0,
            rank=0,
            steps=round(rate * 1000),
            seconds=1000.0,
            frame_skip=frame_skip,
            extras=extras or {},
            host="node1",
            cpu_model=cpu_model,
            versions=versions or {"numpy": "2.0"},
            conditions=conditions or Conditions(),
            planned=PlannedPlacement(workers, tuple(range(workers))),
            observed=ObservedPlacement(threads, "local", {"0": 12}, mismatches),
            set_id=turns and f"{turns}{repeat}",
            **sample or {},
        )
        for repeat, rate in enumerate(rates if status == "ok" else ())
    )
    provenance = Provenance(study="made-up", host="node1", **provenance or {})
    return described(
        CellResult(spec, status, reason, samples, {"a": 1}, topology_xml, provenance=provenance)
    )


def run_of_command(workers, seconds, metrics=None, **settings):
    """A program's result, with a time for each repeat."""
    named = {"env": "train.py", "command": ("python", "train.py", "{workers}")} | settings
    made = result("command", workers, [1] * len(seconds), extras=metrics, **named)
    samples = tuple(
        dataclasses.replace(sample, steps=1, seconds=time, cpu_seconds=1.5 * time)
        for sample, time in zip(made.samples, seconds, strict=False)
    )
    return dataclasses.replace(made, samples=samples)


def study(folder, results, overrides=()):
    planned = Study(
        folder, tuple(each.spec for each in results), Origin(overrides=tuple(overrides))
    )
    create_study(planned)
    for each in results:
        if each.status != "missing":
            write_result(planned.result_path(each.spec.id), each)
    return folder


def training_study(folder, runs, command=("python", "train.py")):
    """`runs` are (settings, a list of lines for each repeat); stored as a job stores them."""
    results = []
    for settings, *repeats in runs:
        times = [10 + len(results) / 100] * len(repeats)
        results.append(run_of_command(1, times, **{"command": command} | settings))
    planned = Study(folder, tuple(each.spec for each in results))
    create_study(planned)
    for made, (_, *repeats) in zip(results, runs, strict=True):
        samples = []
        for repeat, lines in enumerate(repeats):
            path = metrics_path(planned.repeat_folder(made.spec, repeat), 0)
            path.parent.mkdir(parents=True)
            path.write_text("".join(json.dumps(line) + "\n" for line in lines))
            samples += [
                dataclasses.replace(each, extras=last_values(path))
                for each in made.samples[repeat : repeat + 1]
            ]
        if made.status != "missing":
            commit(planned, dataclasses.replace(made, samples=tuple(samples)))
    return folder


class Command:
    """Runs `envscale` in this process, and keeps what it printed."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *words, status=0):
        found = main([str(word) for word in words])
        self.out, self.err = self._capsys.readouterr()
        assert found == status, self.err
        return self.out

    def records(self, table, *words, status=0):
        text = self("report", *words, "--table", table, "--format", "json", status=status)
        return json.loads(text)["tables"][table]

    def rows(self, *words, status=0):
        return list(csv.DictReader(io.StringIO(self(*words, "--format", "csv", status=status))))
