"""The command behind each table of docs/benchmarks.md. `make figures` runs them."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# A script of this folder, or the overrides of a study. The minutes are on two idle cores.
TABLES = {
    "bench": "sweep=bench repeats=6",  # 10
    "lanes": "sweep=lanes",  # 11
    "older-mujoco": "sweep=tasks env.id=Ant-v5,HalfCheetah-v5,Humanoid-v5 repeats=6",  # 2
    "playground": "sweep=playground",  # 2
    "atari57": "sweep=atari57",  # 17
    "python-envs": "sweep=python_envs env=cartpole,ant num_envs=64",  # 2
    "batch": "batch.py Go1 Go1-rough Go1-stock G1 G1-rough Panda LEAP",  # 1
    "census": "batch.py --census --repeats=3",  # 4
    "lanes-accuracy": "lanes_accuracy.py",  # 1
    "task-costs": "task_costs.py",  # 1
    "own-models": "own_models.py",  # 1
    "builders": "builders.py",  # 1
    "wrappers": "wrappers.py",  # 1
    "xla": "xla.py",  # 1
    "pool": "pool.py",  # 1
    "commands": "commands.py --runs=10",  # 2
    "train-scaling": "train_scaling.py",  # 2
    "train-update": "train_sgemm.py",  # 2
    "rllib": "sweep=rllib_cartpole",  # 15
    "second-worker": "sweep=benchmarks/trainers/second_worker.yaml",  # about 110
    "race": "sweep=benchmarks/trainers/time_to_return.yaml",  # about 70
}
# What stands in for the installed package while a table is measured.
PINNED = {"older-mujoco": "mujoco==3.11.0"}  # the release inside EnvPool 1.2.7
GROUPS = {
    "trainers": ["train-scaling", "train-update", "rllib", "second-worker", "race"],
    "all": list(TABLES),
}
GROUPS["stepping"] = [name for name in TABLES if name not in GROUPS["trainers"]]


def take(name: str, folder: Path) -> Path:
    """Measures a table, and returns its study or its Markdown file, which lies in `folder`."""
    first, *rest = words = shlex.split(TABLES[name])
    # Some sweeps run `python`, which must be this one.
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def python(*arguments: str, stdout: int | None = None) -> bytes:
        command = [sys.executable, *arguments]
        return subprocess.run(command, check=True, cwd=ROOT, env=environment, stdout=stdout).stdout

    folder.mkdir(parents=True, exist_ok=True)
    if first.endswith(".py"):
        path = folder / f"{name}.md"
        path.write_bytes(python(f"benchmarks/{first}", *rest, stdout=subprocess.PIPE))
        return path
    with tempfile.TemporaryDirectory() as packages:
        if name in PINNED:
            python("-m", "pip", "install", "-q", "--no-deps", "--target", packages, PINNED[name])
            environment["PYTHONPATH"] = packages
        python("-m", "envscale", "run", *words, f"out={folder / name}")
    return folder / name
