"""Write the manual's figures from the results in benchmarks/results: `make docs`.

    python benchmarks/docs.py [--check] [[NAME=]STUDY | FILE.md ...] [--take TABLE...]

`--take` first measures those tables of tables.py, and keeps their results: `make figures`. A study
that is named is kept as NAME.h5; the name is that of its `sweep=` unless given. One that ran a
sweep with `env=` or `env.id=` replaces only those envs. A Markdown file, which is what the other
scripts here print, is kept under its own name.

A page marks a region, whose text is replaced, as `<!-- figures: NAME ... -->TEXT<!-- end -->`:

    NAME                      the file NAME.md
    NAME SUMMARY OPTION...    one of SUMMARIES, of NAME.h5 under the options of `envscale report`
"""

import argparse
import dataclasses
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import tables
from summaries import extremes, headline, phases, rates, ratios, setup
from trainers.tables import race, race_details, race_speedups

from envscale.analysis.cell import Cell
from envscale.analysis.reading.merged import write_merged
from envscale.analysis.reading.sources import read_results
from envscale.analysis.report import Report
from envscale.cli import report as report_command
from envscale.errors import UsageError
from envscale.system.files import write_whole

REGION = re.compile(r"(<!-- figures: (.*?) -->)(.*?)(<!-- end -->)", re.DOTALL)
SUMMARIES: dict[str, Callable[[Report], str]] = {
    each.__name__: each
    for each in (
        setup,
        headline,
        rates,
        ratios,
        extremes,
        phases,
        race,
        race_details,
        race_speedups,
    )
}
_PATH = re.compile(r"(?<![\w.])(/[^\s/'\"`]+){2,}/?")


def keep(source: str, results: Path) -> None:
    name, _, path = source.rpartition("=")
    if path.endswith(".md"):
        write_whole(results / f"{name or Path(path).stem}.md", Path(path).read_text())
        return
    found = read_results([path])
    if found.problems:
        raise UsageError(found.problems[0])
    if broken := [cell for cell in found.cells if cell.status not in ("ok", "unavailable")]:
        raise UsageError(f"{path}: a cell is {broken[0].status}; resume the study first")
    sweep = re.search(r"\bsweep=(\w+)", found.cells[0].invocation)
    is_partial = not name and re.search(r" env(\.id)?=", found.cells[0].invocation)
    if not (name := name or (sweep[1] if sweep else "")):
        raise UsageError(f"{path} was run without sweep=; give it a name, as in lanes={path}")
    kept, cells = results / f"{name}.h5", [_public(cell, name) for cell in found.cells]
    if is_partial and kept.exists():
        envs = {cell.env for cell in cells}
        cells += [_public(c, name) for c in read_results([kept]).cells if c.env not in envs]
    write_merged(kept, cells, [])


def _public(cell: Cell, name: str) -> Cell:
    """Its figures and settings, without the paths, host and raw counts."""
    words = [word for word in shlex.split(cell.invocation) if not word.startswith("out=")]
    return dataclasses.replace(
        cell,
        samples=tuple(float(f"{sample:.6g}") for sample in cell.samples),
        settings={key: value for key, value in cell.settings.items() if key != "method.python"},
        reason=_PATH.sub("PATH", cell.reason),
        invocation=shlex.join(word for word in words if not _PATH.search(word)),
        software={key: cell.software[key] for key in cell.software if key.startswith("git_")},
        study=name,
        **dict.fromkeys(("host", "source", "file", "group", "job"), ""),
    )


def _text_for(request: str, results: Path) -> str:
    name, *words = shlex.split(request)
    path = results / f"{name}.{'h5' if words else 'md'}"
    if not path.exists():
        return f"Not measured yet: `make figures TABLES={name}`.\n"
    if not words:
        return path.read_text().strip() + "\n"
    parser = argparse.ArgumentParser()
    report_command.configure_report(parser)
    report = report_command.report_on(read_results([path]), parser.parse_args(words[1:]))
    return SUMMARIES[words[0]](report)


def outdated(root: Path) -> Iterator[tuple[Path, str]]:
    """The pages that differ from the results, each with what it should hold."""

    def filled(region: re.Match[str]) -> str:
        return f"{region[1]}\n\n{_text_for(region[2], root / 'benchmarks/results')}\n{region[4]}"

    for page in (root / "README.md", *sorted(root.glob("docs/*.md"))):
        if (text := REGION.sub(filled, page.read_text())) != page.read_text():
            yield page, text


def retake(names: Sequence[str], root: Path) -> list[str]:
    """Returns the tables that failed, which keep their old results."""
    folder = root / "outputs" / time.strftime("figures-%Y%m%d-%H%M%S")
    taken, failed = {}, []
    for name in names:
        print(f"{name}: {tables.TABLES[name]}", flush=True)
        try:
            taken[name] = tables.take(name, folder)
        except subprocess.CalledProcessError:
            failed.append(name)
    # Only now, since a changed file in the checkout would change the version that a result names.
    for name, path in taken.items():
        keep(f"{name}={path}", root / "benchmarks/results")
    return failed


def main(words: Sequence[str], root: Path = tables.ROOT) -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--check", action="store_true", help="only name what is out of date")
    parser.add_argument("--take", nargs="+", default=[], choices=[*tables.TABLES, *tables.GROUPS])
    parser.add_argument("sources", nargs="*")
    args = parser.parse_args(words)
    names = [name for word in args.take for name in tables.GROUPS.get(word, [word])]
    failed = retake(list(dict.fromkeys(names)), root)
    for source in args.sources:
        keep(source, root / "benchmarks/results")
    stale = list(outdated(root))
    for path, content in stale:
        if not args.check:
            write_whole(path, content)
        print(
            path.relative_to(root), "is out of date; run `make docs`" if args.check else "written"
        )
    if failed:
        raise UsageError(f"these tables failed, and keep their old figures: {' '.join(failed)}")
    return int(args.check and bool(stale))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (UsageError, OSError) as error:
        sys.exit(str(error))
