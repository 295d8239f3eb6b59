"""The manual's figures are those of the results that are kept in benchmarks/results."""

import importlib
import re
import sys
from dataclasses import replace
from unittest import mock

import pytest
from made_up_results import around, result, run_of_command, study
from requirements import REPOSITORY

import envscale
from envscale.analysis import load
from envscale.errors import UsageError

RESULTS = REPOSITORY / "benchmarks/results"
with mock.patch.object(sys, "path", [str(REPOSITORY / "benchmarks"), *sys.path]):
    docs = importlib.import_module("docs")  # benchmarks/docs.py


def test_the_manual_is_current():
    assert [path.name for path, _ in docs.outdated(REPOSITORY)] == [], "run `make docs`"


def test_each_figure_has_its_command_and_no_kept_file_names_a_path_or_host():
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
    used = {
        found[1].split()[0] for page in pages for found in docs.REGION.findall(page.read_text())
    }
    assert {path.stem for path in RESULTS.iterdir()} == used == set(docs.tables.TABLES)
    for path in RESULTS.glob("*.h5"):
        assert not re.search(rb"/(home|tmp|root|usr|opt|work)/", path.read_bytes())
        assert not load(path).host.any()


def page_with(root, *requests):
    (root / "benchmarks/results").mkdir(parents=True)
    page = root / "README.md"
    page.write_text("".join(f"<!-- figures: {each} --><!-- end -->\n" for each in requests))
    return page


def test_a_new_study_replaces_the_figures(tmp_path):
    requests = "headline", "rates", "ratios --where pause=0", "extremes --where pause=0"
    page = page_with(tmp_path, *(f"bench {each}" for each in requests), "pool")
    rates = {("envpool_sync", 0): 1e4, ("native_sync", 0): 3e4}
    rates |= {("envpool_sync", 5e-4): 8e3, ("native_sync", 5e-4): 16e3}
    cells = [
        result(method, 2, around(rate), pause=pause, turns="set", frame_skip=5)
        for (method, pause), rate in rates.items()
    ]
    folder = study(tmp_path / "s", cells, ["sweep=bench", f"out={tmp_path}"])
    assert docs.main([str(folder)], tmp_path) == 0
    for text in (
        "| Steps/s | EnvPool | envscale | Ratio | With a 500 µs policy |",
        "| Ant | 10.0k [",  # steps, though a result holds frames
        "| native | 30.0k [",
        "| 3.00x [3.00, 3.00] | 2.00x [2.00, 2.00] |",
        "| Geometric mean |  | 3.00x [3.00, 3.00] |",
        "| native | 1 | 3.00x [3.00, 3.00] | 3.00x [3.00, 3.00], ant |",
        "`envscale run sweep=bench`: ",
        "Not measured yet: `make figures TABLES=pool`",
    ):
        assert text in page.read_text()
    kept = (tmp_path / "benchmarks/results/bench.h5").read_bytes()
    assert str(tmp_path).encode() not in kept and b"node1" not in kept
    assert docs.main(["--check"], tmp_path) == 0

    page.write_text(page.read_text().replace("3.00x", "4.00x"))
    assert docs.main(["--check"], tmp_path) == 1
    unfinished = study(tmp_path / "u", [replace(cells[0], status="missing")], ["sweep=bench"])
    with pytest.raises(UsageError, match="resume the study"):
        docs.main([str(unfinished)], tmp_path)


@pytest.mark.slow
def test_tables_are_taken_again_and_a_failed_one_keeps_its_figures(tmp_path, monkeypatch):
    page = page_with(tmp_path, "study rates", "script", "broken")
    (tmp_path / "benchmarks/results/broken.md").write_text("the old table")
    brief = "workers=1 duration=0.02 warmup=0 repeats=3"
    commands = {
        "broken": "pool.py --no-such-flag",
        "study": f"env=cartpole method=forloop,native_sync {brief}",
        "script": "lanes_accuracy.py Hopper-v5 --states=8",
    }
    monkeypatch.setattr(docs.tables, "TABLES", commands)
    monkeypatch.setenv("ENVSCALE_LOCK", str(tmp_path / "lock"))
    with pytest.raises(UsageError, match="old figures: broken"):
        docs.main(["--take", *commands], tmp_path)
    text = page.read_text()
    assert re.search(r"\| native \| \S+ \[.*\] \| \S+x \[", text) and "the old table" in text
    assert f"`python benchmarks/{commands['script']}`: 6 repeats" in text
    assert text.count(f"envscale {envscale.__version__}") == 2


def test_rllibs_phases_have_a_row_for_each_setting(tmp_path):
    phases = {"sampling_seconds": 6, "learning_seconds": 20, "learning_busy_cpus": 1}
    settings = {"env_runners": 1}, {"env_runners": 2, "num_learners": 2}
    cells = [result("rllib_ppo", 2, around(300), extras=phases, options=each) for each in settings]
    docs.keep(f"rllib={study(tmp_path / 's', cells)}", tmp_path)
    figures = "2 | 6.00 [6.00, 6.00] | 20.0 [20.0, 20.0] | 1.00 [1.00, 1.00] |"
    assert docs._text_for("rllib phases", tmp_path).splitlines()[2:4] == [
        f"| 1 | default | default | {figures}",
        f"| 2 | 2 | default | {figures}",
    ]


def test_a_study_of_one_env_replaces_only_that_env(tmp_path):
    def keep(folder, rate, envs, *overrides):
        cells = [result("native_sync", 2, around(rate), env=env) for env in envs]
        docs.keep(str(study(tmp_path / folder, cells, ["sweep=bench", *overrides])), tmp_path)
        table = load(tmp_path / "bench.h5")
        return dict(zip(table.env, table.fps.round(-2), strict=True))

    assert keep("all", 1e3, ["ant", "pong"]) == {"ant": 1e3, "pong": 1e3}
    assert keep("one", 2e3, ["ant"], "env=ant") == {"ant": 2e3, "pong": 1e3}
    assert keep("fewer", 3e3, ["ant"]) == {"ant": 3e3}


def race_table(folder, request, sides):
    """`sides` has the seconds of each seed, by trainer and workers. The limit is 100."""
    cells = [
        run_of_command(
            workers,
            [seconds + 50],
            {"seconds": seconds, "reached": int(seconds <= 100), "startup": 3}
            | {"steps": 6000, "steps_per_second": 6000 / seconds},
            env="CartPole-v1",
            seed=seed,
            params={"trainer": trainer, "settings": "forum", "limit": 100},
        )
        for (trainer, workers), times in sides.items()
        for seed, seconds in enumerate(times)
    ]
    docs.keep(f"race={study(folder / request, cells)}", folder)
    return docs._text_for(f"race {request}", folder)


def test_a_run_over_the_limit_counts_as_the_slowest(tmp_path):
    sides = {
        ("rllib", 2): (101, 102, 103, 9, 9),
        ("sb3", 2): (101, 102, 10, 20, 30),
        ("sb3-subprocesses", 2): (1, 1, 40, 40, 40),
        ("rsl_rl", 2): (6,) * 5,
        ("envscale", 2): (2,) * 5,
    }
    row = "| 2.00 [2.00, 2.00] | 30.0 (2 of 5 over 100) | 6.00 [6.00, 6.00] | over 100 (3 of 5) |"
    assert row in race_table(tmp_path, "race", sides)
    rows = race_table(tmp_path, "race_details", sides).split("\n")[2:7]
    assert [row.split(" | ")[3][:5] for row in rows] == ["-", "-", "20.0x", "3.00x", "-"]


def test_two_learners_are_set_against_rllib_on_one_worker(tmp_path):
    seconds = {("envscale", 1): 4, ("envscale", 2): 2, ("rllib", 1): 60, ("rllib-learners", 2): 40}
    sides = {side: (each,) * 3 for side, each in seconds.items()}
    rows = race_table(tmp_path, "race_speedups", sides).split("\n")[2:6]
    assert [row.split(" | ")[4][:5] for row in rows] == ["-", "2.00x", "-", "1.50x"]
