"""A user's working directory, and the `envscale` command as run from it."""

import contextlib
import csv
import io
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import psutil
from descendants import assert_all_end, eventually

from envscale.cli import main
from envscale.study.folder import read_study
from envscale.study.resultfile import read_result

SLURM_CLIENTS = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")
BRIEF = ("workers=1", "duration=0.05", "warmup=0", "repeats=1")


class Answer(NamedTuple):
    status: int
    out: str
    err: str


def trapped(*tags):
    """Overrides for one brief cell of trap_env per tag, in this order."""
    env = ("env.id=trap_env:make", f"env.kwargs.tag={','.join(tags)}")
    return (*env, "method=forloop", "num_envs=workers", *BRIEF)


class Desk:
    """Slurm's clients are stubs here, so that no test can reach a cluster by accident."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self._started = []
        shutil.copy(Path(__file__).with_name("trap_env.py"), folder)
        (folder / "bin").mkdir()
        for name in SLURM_CLIENTS:
            self.stub(name, f"echo '{name}: no cluster here' >&2; exit 1")
        monkeypatch.chdir(folder)
        monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
        monkeypatch.setenv("ENVSCALE_LOCK", str(folder / "lock"))
        for name in [name for name in os.environ if name.startswith(("SLURM", "SBATCH_"))]:
            monkeypatch.delenv(name)

    def stub(self, program, script):
        self.write(f"bin/{program}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def cluster(self, *kinds, settings=""):
        """Have scontrol show a node of each kind: partition|limit|sockets|cores|threads|features.

        A star after its name marks the default partition.
        """
        lines = [settings]
        for kind in kinds:
            marked, limit, sockets, cores, threads, features = kind.split("|")
            name, default = marked.rstrip("*"), "YES" if marked.endswith("*") else "NO"
            lines += [
                f"PartitionName={name} Default={default} MaxTime={limit} State=UP",
                f"NodeName=n Partitions={name} Sockets={sockets} CoresPerSocket={cores} "
                f"ThreadsPerCore={threads} CPUTot={int(sockets) * int(cores) * int(threads)} "
                f"AvailableFeatures={features} RealMemory=1000 State=IDLE",
            ]
        self.stub("scontrol", shlex.join(["printf", r"%s\n", *lines]))

    def write(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def envscale(self, *arguments):
        """In this process, which saves the imports."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main(arguments)
        return Answer(status, out.getvalue(), err.getvalue())

    def start(self, *arguments):
        """In a process that leads a group, as a terminal's foreground job does."""
        process = subprocess.Popen(
            [sys.executable, "-m", "envscale", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=_default_signals,
        )
        self._started.append(process)
        return process

    def in_new_process(self, *arguments):
        process = self.start(*arguments)
        out, err = process.communicate()
        return Answer(process.returncode, out, err)

    def refusal(self, *arguments):
        """The one line with which the command is refused."""
        status, out, err = self.envscale(*arguments)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        return err

    def plan(self, *arguments):
        answer = self.envscale("plan", "--json", *arguments)
        assert answer.status == 0, answer.err
        return json.loads(answer.out)

    def status(self, study="study"):
        return json.loads(self.envscale("status", "--json", study).out)

    def states(self, study="study"):
        return [cell["state"] for cell in self.status(study)["cells"]]

    def reasons(self, study="study"):
        return [cell["reason"] for cell in self.status(study)["cells"]]

    def rows(self, study="study"):
        answer = self.in_new_process("report", study, "--table", "cells", "--format", "csv")
        return list(csv.DictReader(io.StringIO(answer.out)))

    def results(self, study="study"):
        stored = read_study(self.folder / study)
        return [read_result(stored.result_path(cell.id)) for cell in stored.cells]

    def files(self, study="study"):
        """Each result file's bytes."""
        return {path.name: path.read_bytes() for path in (self.folder / study).glob("results/*")}

    def links(self, study="study"):
        return [path for path in (self.folder / study).rglob("*") if path.is_symlink()]

    def started(self):
        """The tags of the repeats that began to step, in order."""
        return "".join(tag for tag, _ in self._starts())

    def await_start(self, tag, times=1):
        """The rank that is stepping this tag's env."""
        eventually(lambda: self.started().count(tag) >= times, timeout=120)
        return psutil.Process([int(pid) for each, pid in self._starts() if each == tag][-1])

    def _starts(self):
        log = self.folder / "started"
        return [line.split() for line in log.read_text().splitlines()] if log.exists() else []

    def close(self):
        for trap in self.folder.glob("hang-*"):
            trap.unlink()
        for process in self._started:
            if process.poll() is None:
                family = psutil.Process(process.pid).children(recursive=True)
                process.kill()
                assert_all_end(family)
            process.communicate()


def _default_signals():
    """A background job inherits some as ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
