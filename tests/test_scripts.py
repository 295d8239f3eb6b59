"""Every script in benchmarks/ and examples/ runs, as a user runs it but with tiny settings."""

import re
import subprocess
import sys

import pytest
from made_up_results import around, result, study
from requirements import REPOSITORY, need_module

BRIEFLY = "--repeats=1 --duration=0.01"

# A command, a line of its output with a figure, and the optional packages that it needs.
RUNS = [
    (f"benchmarks/xla.py {BRIEFLY} --scans CartPole-v1", r"xla\(\)` \| \d", ["envpool", "jax"]),
    ("benchmarks/batch.py --census h1/scene_mjx --repeats=1", r"1 \| 1 \| \d", ["envpool"]),
    ("benchmarks/batch.py Go1 --sims=4 --repeats=1", r"Go1 \| \d", ["envpool"]),
    (f"benchmarks/builders.py {BRIEFLY} --num-envs=4", r"lanes, a call per env \| \d", []),
    (f"benchmarks/commands.py {BRIEFLY} --runs=1 --cells=100", r"Planning 100 cells \| \d", []),
    ("benchmarks/lanes_accuracy.py --states=40 Hopper-v5", r"Hopper-v5 \| \d", []),
    (f"benchmarks/own_models.py {BRIEFLY}", r"unchanged Ants \| \d", []),
    (f"benchmarks/task_costs.py {BRIEFLY} --num-envs=8", r"two processes \| \d", ["envpool"]),
    (f"benchmarks/pool.py {BRIEFLY}", r"On two threads \| \d", []),
    ("benchmarks/report_size.py study 5", r"merged file \d", []),
    ("benchmarks/report_size.py curves 4 50", r"plot \d", []),
    ("benchmarks/train_sgemm.py --repeats=1 --turns=1", r"of 2,560 \| \d", ["tensorboard"]),
    ("benchmarks/turns.py bias --windows=1 CartPole-v1 process", r"process \| \d", []),
    ("benchmarks/turns.py coverage 1", r"slowed \| none \| 0.90x \| \d", []),
    (f"benchmarks/wrappers.py {BRIEFLY} --warmup-steps=1", r"wrappers.vector` \| \d", []),
    ("examples/corridor.py", r"\d walks reached", []),
]
TESTED_IN = {
    "benchmarks/docs.py": "tests/test_figures.py",
    "benchmarks/go1_walk.py": "tests/train/test_go1.py",
    "benchmarks/trainers/race.py": "tests/test_race.py",
    "benchmarks/train_scaling.py": "tests/train/test_launch.py",
    "examples/ppo.py": "tests/test_ppo_example.py",
    "examples/quadruped.py": "tests/test_quadruped_example.py",
}


def script_of(command):
    return command.split()[0]


def test_no_script_is_left_out():
    files = [*REPOSITORY.glob("benchmarks/**/*.py"), *REPOSITORY.glob("examples/*.py")]
    scripts = {str(p.relative_to(REPOSITORY)) for p in files if "__main__" in p.read_text()}
    assert scripts == {script_of(command) for command, _, _ in RUNS} | set(TESTED_IN)
    for script, test in TESTED_IN.items():
        assert script.rpartition("/")[2] in (REPOSITORY / test).read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("command", "line", "packages"), RUNS, ids=[run[0][:30] for run in RUNS])
def test_a_script_prints_its_figures(command, line, packages, tmp_path, monkeypatch):
    for package in packages:
        need_module(package)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENVSCALE_LOCK", str(tmp_path / "lock"))
    study(tmp_path / "study", [result("native_sync", 1, around(1e3))])
    script, *arguments = command.split()
    output = subprocess.check_output([sys.executable, REPOSITORY / script, *arguments], text=True)
    assert re.search(line, output), output
