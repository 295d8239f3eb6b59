"""The manual's links lead somewhere, its examples run, and it names all that users can type."""

import argparse
import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from requirements import REPOSITORY, missing, need_module, need_program

from envscale.cli import COMMANDS, parser_of
from envscale.conf.library import Library
from envscale.conf.schema import KEYS, MAPPINGS, RULE_KEYS
from envscale.train.config import Config

README, DOCS = REPOSITORY / "README.md", REPOSITORY / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
SUITE_PAGES = [DOCS / f"{name}.md" for name in ("studies", "configs", "slurm", "programs")]
PAGE_OF_COMMAND = {
    **dict.fromkeys(("report", "compare", "merge"), (DOCS / "analysis.md",)),
    "diagnose": (DOCS / "diagnose.md",),
    "train": (DOCS / "training.md",),
}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [code for kind, code in FENCE.findall(page.read_text()) if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def undocumented(names, *pages):
    """Those that start no span of code in the pages' text or tables."""
    spans = [span for page in pages for span in re.findall(r"`([^`]+)`", prose(page))]
    return sorted(set(names) - {re.split("[=: ]", span)[0] for span in spans})


def run(*command):
    """Its output. A page's examples get a process, since some libraries change theirs for good."""
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode and (lacking := re.search("No module named .*", done.stderr)):
        missing(lacking[0])
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_python(page):
    return run(sys.executable, "-c", "\n".join(blocks(page, "python")))


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("ENVSCALE_LOCK", str(tmp_path / "lock"))


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(README)] == []


def test_the_source_names_only_pages_that_exist():
    folders = ("analysis", "benchmarks", "conf", "csrc", "examples", "jobs", "launcher", "slurm")
    named = {
        (name, str(path))
        for folder in (*folders, "src")
        for path in (REPOSITORY / folder).rglob("*.*")
        if path.suffix in (".py", ".yaml", ".c", ".h")
        for name in re.findall(r"\bdocs/([\w-]+\.md)", path.read_text())
    }
    assert named
    assert [(name, path) for name, path in named if not (DOCS / name).exists()] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_and_flag_is_documented(command):
    text = "".join(page.read_text() for page in PAGE_OF_COMMAND.get(command, SUITE_PAGES))
    assert f"envscale {command} " in text
    shown = (action for action in parser_of(command)._actions if action.help != argparse.SUPPRESS)
    flags = {flag for action in shown for flag in action.option_strings if flag.startswith("--")}
    assert flags - {"--help", *re.findall(r"--[\w-]+", text)} == set()


def test_each_key_of_a_study_is_documented():
    keys = [key for key in KEYS if key not in MAPPINGS]
    keys += [f"{key}.OPTION" if key == "slurm.extra" else f"{key}.NAME" for key in MAPPINGS]
    keys += [part for key in RULE_KEYS for part in key.split(".")]
    assert undocumented(keys, *SUITE_PAGES) == []


@pytest.mark.parametrize("group", ["env", "hardware", "method", "sweep"])
def test_each_packaged_config_is_documented(group):
    assert undocumented(Library([]).options(group), *SUITE_PAGES) == []


def test_each_key_of_the_trainer_is_documented():
    keys = {field.name for field in dataclasses.fields(Config)} - {"env", "kwargs"}
    assert undocumented({*keys, "kwargs.NAME", "preset"}, DOCS / "training.md") == []


def test_no_block_escapes_the_tests_by_its_language():
    languages = {kind for page in PAGES for kind, _ in FENCE.findall(page.read_text())}
    assert languages <= {"python", "sh", "yaml", "c", "text"}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=pytest.mark.slow if page != README else ())
        for page in PAGES
        if blocks(page, "python") and page.stem != "analysis"  # which reads the tutorial's files
    ],
)
def test_python_examples_run(page, empty_folder):
    if page.stem == "library":
        Path("examples").symlink_to(REPOSITORY / "examples")
        run("bash", "-ec", next(code for code in blocks(page, "sh") if "corridor.c" in code))
    if page.stem == "training":
        need_module("torch")
        run("envscale", "train", "CartPole-v1", "steps=2048", "workers=1", "out=cartpole")
    run_python(page)


@pytest.mark.slow
def test_the_tutorial_runs_and_python_reads_its_results(empty_folder):
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        need_program(program)
    output = run("bash", "-ec", "".join(blocks(DOCS / "tutorial.md", "sh")))
    assert "first: 4 cells: 4 done" in output
    assert "sandbox (nodes=2)" in output
    for plot in ("scaling.png", "curves.png"):
        assert Path(plot).read_bytes().startswith(b"\x89PNG")
    assert "native_async" in Path("report.html").read_text()
    assert "native_async" in run_python(DOCS / "analysis.md")
