"""The manual's figures are those of the results that are kept in benchmarks/results."""

import importlib.util
import re
import shutil
from dataclasses import replace

import pytest
from made_up_results import around, result, study
from requirements import REPOSITORY

from envscale.analysis import load
from envscale.errors import UsageError

RESULTS = REPOSITORY / "benchmarks/results"
spec = importlib.util.spec_from_file_location("docs", REPOSITORY / "benchmarks/docs.py")
docs = importlib.util.module_from_spec(spec)
spec.loader.exec_module(docs)


def test_the_manual_is_current():
    assert [path.name for path, _ in docs.outdated(REPOSITORY)] == [], "run `make docs`"


def test_each_figure_has_its_kept_file_which_names_no_path_or_host():
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
    used = {
        found[1].split()[0] for page in pages for found in docs.REGION.findall(page.read_text())
    }
    assert {path.stem for path in RESULTS.iterdir()} == used
    for path in RESULTS.glob("*.h5"):
        assert not re.search(rb"/(home|tmp|root|usr|opt|work)/", path.read_bytes())
        assert not load(path).host.any()


def test_a_new_study_replaces_the_figures(tmp_path):
    shutil.copy(REPOSITORY / "README.md", tmp_path)
    for folder in ("docs", "benchmarks/results"):
        (tmp_path / folder).mkdir(parents=True)
    page = shutil.copy(REPOSITORY / "docs/benchmarks.md", tmp_path / "docs/benchmarks.md")
    rates = {("envpool_sync", 0): 1e4, ("native_sync", 0): 3e4}
    rates |= {("envpool_sync", 5e-4): 8e3, ("native_sync", 5e-4): 16e3}
    cells = [
        result(method, 2, around(rate), pause=pause, turns="set", versions={"envpool": "9.9"})
        for (method, pause), rate in rates.items()
    ]
    folder = study(tmp_path / "s", cells, ["sweep=bench", f"out={tmp_path}"])
    assert docs.main([str(folder), f"atari57={folder}"], tmp_path) == 0
    readme = (tmp_path / "README.md").read_text()
    assert "| Env | EnvPool 9.9 | envscale | Ratio | With a 500 µs policy |" in readme
    assert "| Ant | 10.0k | 30.0k | **3.00x** [3.00, 3.00] | **2.00x** [2.00, 2.00] |" in readme
    assert "mean -->3.00x [3.00, 3.00]<!--" in readme
    assert "`envscale run sweep=bench` on" in page.read_text()
    kept = (tmp_path / "benchmarks/results/bench.h5").read_bytes()
    assert str(tmp_path).encode() not in kept and b"node1" not in kept
    assert "<svg" in (tmp_path / "docs/bench.svg").read_text()
    assert docs.main(["--check"], tmp_path) == 0

    page.write_text(page.read_text().replace("3.00x", "4.00x"))
    assert docs.main(["--check"], tmp_path) == 1
    unfinished = study(tmp_path / "u", [replace(cells[0], status="missing")], ["sweep=bench"])
    with pytest.raises(UsageError, match="resume the study"):
        docs.main([str(unfinished)], tmp_path)


def test_a_study_of_one_env_replaces_only_that_env(tmp_path):
    def keep(folder, rate, envs, *overrides):
        cells = [result("native_sync", 2, around(rate), env=env) for env in envs]
        docs.keep(str(study(tmp_path / folder, cells, ["sweep=bench", *overrides])), tmp_path)
        table = load(tmp_path / "bench.h5")
        return dict(zip(table.env, table.fps.round(-2), strict=True))

    assert keep("all", 1e3, ["ant", "pong"]) == {"ant": 1e3, "pong": 1e3}
    assert keep("one", 2e3, ["ant"], "env=ant") == {"ant": 2e3, "pong": 1e3}
    assert keep("fewer", 3e3, ["ant"]) == {"ant": 3e3}
