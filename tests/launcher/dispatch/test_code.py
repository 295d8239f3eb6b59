"""Real runs name their code, and a report keeps different code apart."""

import importlib.metadata
import json
import subprocess

import pytest
from requirements import need_program
from studies import BRIEF

from envscale.analysis import load

ENV = "import gymnasium, yaml, psutil\ndef make():\n    return gymnasium.make({!r})\n"


def test_an_env_that_was_edited_is_not_pooled_with_its_past(desk):
    for name, task in (("a", "CartPole-v1"), ("b", "Acrobot-v1")):
        desk.write("mine.py", ENV.format(task))
        words = ("env.id=mine:make", "method=forloop", "num_envs=1", *BRIEF, f"out={name}")
        assert desk.envscale("run", *words).status == 0

    def rows(*words):
        text = desk.envscale("report", "a", "b", "--format", "json", *words).out
        return json.loads(text)["tables"]["overview"]

    cells = load("a", "b")
    assert [row["env"] for row in rows()] == [f"mine:make (code={code})" for code in cells.code]
    assert len(rows("--pool", "code")) == 1
    assert "code differs" in desk.envscale("compare", "a", "b").out
    assert set(cells["version.psutil"]) == {importlib.metadata.version("psutil")}
    assert cells.kernel.all() and cells.date.notna().all()
    assert (cells[["node_cores", "busy_cpus", "peak_memory_bytes"]] > 0).all(axis=None)


def test_a_result_names_the_atari_back_end(desk, monkeypatch):
    monkeypatch.setenv("ENVSCALE_ATARI_ENGINE", "plain")
    desk.envscale("run", "env=pong", "method=native_sync", "num_envs=1", *BRIEF, "out=study")
    assert list(load("study")["version.atari"]) == ["plain"]


@pytest.mark.slow
def test_studies_of_a_program_in_git_are_pooled_until_a_file_changes(desk):
    desk.write("train.sh", "cat settings.json")
    desk.write("settings.json", "1")
    for words in ("init -q", "add train.sh settings.json"):
        subprocess.run([need_program("git"), *words.split()], check=True)
    for name in "abc":
        desk.write("settings.json", "2" if name == "c" else "1")
        assert desk.envscale("run", "workers=1", f"out={name}", "--", "sh", "train.sh").status == 0
    text = desk.envscale("report", "a", "b", "c", "--table", "scaling", "--format", "json").out
    assert [row["repeats"] for row in json.loads(text)["tables"]["scaling"]] == [2, 1]
