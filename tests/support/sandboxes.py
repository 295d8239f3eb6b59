"""Studies on the throw-away cluster."""

import contextlib
import os
import subprocess

import psutil
from requirements import need_program
from studies import SLURM_CLIENTS, trapped

from envscale.slurm.sandbox.cluster import Cluster
from envscale.slurm.sandbox.sites import SITES


@contextlib.contextmanager
def running(accounting=False, sites=()):
    database = accounting or any(SITES[name].accounting for name in sites)
    for program in [
        "munged",
        "slurmctld",
        "slurmd",
        "sbatch",
        *["slurmdbd", "mariadbd"] * database,
    ]:
        need_program(program)
    with contextlib.closing(Cluster(accounting, sites)) as cluster:
        cluster.start()
        yield cluster


def connect(desk, monkeypatch, start):
    """Put the real clients in place of the desk's stubs, and point them at what `start` gives."""
    for name in SLURM_CLIENTS:
        (desk.folder / "bin" / name).unlink()
    cluster = start()
    monkeypatch.setenv("SLURM_CONF", cluster.environment({})["SLURM_CONF"])
    return cluster


def ask(*command):
    """What one of Slurm's commands prints."""
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def cut_power(cluster, node):
    """Kill the node's daemon and all that it runs, with no warning."""
    daemon = psutil.Process(int((cluster.folder / f"{node}.pid").read_text()))
    marks = {"SLURM_CONF": os.environ["SLURM_CONF"], "SLURMD_NODENAME": node}.items()
    tasks = [
        p for p in psutil.process_iter(["environ"]) if marks <= (p.info["environ"] or {}).items()
    ]
    steps = [task.parent() for task in tasks if task.parent().name() == "slurmstepd"]
    for process in (daemon, *steps, *tasks):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def hanging_job(desk, *overrides):
    """The id of a job whose cell a is done and whose cell b hangs, and b's rank."""
    desk.write("hang-b")
    assert desk.envscale("submit", *trapped("a", "b"), *overrides, "out=study").status == 0
    rank = desk.await_start("b")
    assert desk.states() == ["done", "running"]
    return desk.status()["cells"][1]["job"], rank


def assert_resume_runs_only(desk, tags):
    kept, started = desk.files(), desk.started()
    done = {f"{cell['id']}.h5" for cell in desk.status()["cells"] if cell["state"] == "done"}
    assert desk.envscale("resume", "--wait", "study").status == 0
    assert desk.started() == started + tags
    assert set(desk.states()) == {"done"}
    assert done and all(desk.files()[name] == kept[name] for name in done)
