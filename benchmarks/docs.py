"""Write the manual's figures from the results in benchmarks/results: `make docs`.

    python benchmarks/docs.py [--check] [[NAME=]STUDY | FILE.md ...]

A study that is named is kept first, as NAME.h5; the name is that of its `sweep=` unless given.
One that ran a sweep with `env=` or `env.id=` replaces only those envs. A Markdown file, which is
what the other scripts here print, is kept under its own name.

A page marks a region, whose text is replaced, as `<!-- figures: NAME ... -->TEXT<!-- end -->`:

    NAME                      the file NAME.md
    NAME OPTION...            the tables of `envscale report NAME.h5 OPTION...`
    NAME setup                its command, date, repeats and versions
    NAME headline             the README's table
    NAME mean | extremes      the native engine's geometric mean; with the lowest and highest envs
    NAME race | race_details  the trainers' times to a return; with their steps and start-up
    NAME race_speedups        those times, and what a second worker gains
"""

import argparse
import dataclasses
import hashlib
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from trainers.tables import race, race_details, race_speedups

from envscale.analysis.cell import Cell, value_text
from envscale.analysis.output.text import markdown_table
from envscale.analysis.reading.merged import write_merged
from envscale.analysis.reading.sources import read_results
from envscale.analysis.report import Report
from envscale.analysis.stats.ratios import EngineRatio, known_by_engine, mean_of, ratios_of
from envscale.analysis.stats.series import points_in
from envscale.analysis.tables.notes import GENERAL_NOTES
from envscale.cli import report as report_command
from envscale.errors import UsageError
from envscale.study.estimates import verdict
from envscale.study.notation import number, times
from envscale.system.files import write_whole
from envscale.system.text import counted

ROOT = Path(__file__).resolve().parents[1]
REGION = re.compile(r"(<!-- figures: (.*?) -->)(.*?)(<!-- end -->)", re.DOTALL)
PICTURES = {"docs/bench.svg": "bench --where method!=separate --where pause=0"}
ENV_NAMES = {"cartpole": "CartPole", "pong": "Pong", "ant": "Ant"}
PACKAGES = {
    "envpool": "EnvPool",
    "gymnasium": "Gymnasium",
    "mujoco": "MuJoCo",
    "ale_py": "ale-py",
    "python": "Python",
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
        raise UsageError(f"{path} was run without sweep=; give it a name, as in tasks={path}")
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


def _report(path: Path, words: Sequence[str]) -> tuple[Report, list[str]]:
    parser = argparse.ArgumentParser()
    report_command.configure_report(parser)
    args = parser.parse_args(words)
    return report_command.report_on(read_results([path]), args), report_command.table_names(args)


def tables(report: Report, names: Sequence[str]) -> str:
    """Without their titles, and the notes that the page's method gives once."""
    sections = [section for table in report.tables(names).values() for section in table]
    for section in sections:
        section.notes = [note for note in dict.fromkeys(section.notes) if note not in GENERAL_NOTES]
    return "\n".join(map(markdown_table, sections))


def setup(report: Report) -> str:
    cells = [point for point in points_in(report.series) if point.ok]
    counts = sorted({len(cell.samples) for cell in cells})
    repeats = " to ".join(dict.fromkeys(map(str, (counts[0], counts[-1]))))
    seconds = " or ".join(sorted({value_text(cell.settings["duration"]) for cell in cells}))
    versions = (
        f"{title} {' and '.join(found)}"
        for package, title in PACKAGES.items()
        if (found := sorted({c.versions[package] for c in cells if package in c.versions}))
    )
    commands = " and ".join(f"`{each}`" for each in sorted({cell.invocation for cell in cells}))
    return (
        f"{commands} on {max(cell.date for cell in cells)[:10]}: "
        f"{repeats} repeat{'s' * (counts != [1])} of {seconds} s on {_machine(report)}.\n"
        f"{', '.join(versions)}.\n"
    )


def _machine(report: Report) -> str:
    return f"{counted(report.frame['workers'].max(), 'CPU')} of an {report.series[0].hardware}"


def headline(report: Report) -> str:
    ratios = {
        (each.engine, each.series.env, each.series.best.settings.get("pause", 0)): each
        for found in ratios_of(report.series, "envpool").values()
        for each in found
    }
    pauses = sorted({pause for _, _, pause in ratios})
    version = next(each["envpool"] for each in report.frame["versions"] if "envpool" in each)
    titles = ["Env", f"EnvPool {version}", "envscale", "Ratio"]
    titles += [f"With a {pause * 1e6:g} µs policy" for pause in pauses[1:]]
    rows = [titles, ["---", *["--:"] * (len(titles) - 1)]]
    for engine, suffix in (("native", ""), ("lanes", ', `engine="lanes"`')):
        for env, name in ENV_NAMES.items():
            by_pause = [ratios.get((engine, env, pause)) for pause in pauses]
            if by_pause[0] and by_pause[0].estimate:
                rates = (number(side.rate.value) for side in reversed(by_pause[0].sides))
                rows.append([name + suffix, *rates, *map(_ratio, by_pause)])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"{table}\nFrames/s through Python on {_machine(report)}, with 95% intervals.\n"


def _ratio(ratio: EngineRatio | None) -> str:
    if not (ratio and ratio.estimate):
        return "-"
    bold = "**" if verdict(ratio.estimate) == "faster" else ""
    return f"{bold}{times(ratio.estimate.value)}{bold} {times.interval(ratio.estimate)}".rstrip()


def _native(report: Report) -> list[EngineRatio]:
    return known_by_engine(next(iter(ratios_of(report.series, "envpool").values())))["native"]


def mean(report: Report) -> str:
    return times.whole(mean_of(_native(report))[0])


def extremes(report: Report) -> str:
    known = [(each.estimate, each.series.env) for each in _native(report) if each.estimate]
    rows = [f"| Geometric mean of the {len(known)} | {mean(report)} |"]
    for what, some in (("Lowest", known[:3]), ("Highest", known[-1:])):
        rows += [f"| {what}: {env} | {times.whole(ratio)} |" for ratio, env in some]
    return "\n".join(["| Games | Against EnvPool |", "|---|--:|", *rows]) + "\n"


SUMMARIES: dict[str, Callable[[Report], str]] = {
    each.__name__: each
    for each in (setup, headline, mean, extremes, race, race_details, race_speedups)
}


def _kept_file(request: str, results: Path) -> Path:
    name, *words = shlex.split(request)
    return results / f"{name}.{'h5' if words else 'md'}"


def _text_for(request: str, results: Path) -> str:
    path, words = _kept_file(request, results), shlex.split(request)[1:]
    if not words:
        return path.read_text().strip() + "\n"
    if words[0] in SUMMARIES:
        return SUMMARIES[words[0]](_report(path, words[1:])[0])
    return tables(*_report(path, words))


def _page_with_figures(page: Path, results: Path) -> str:
    def filled(region: re.Match[str]) -> str:
        if not (path := _kept_file(region[2], results)).exists():
            print(f"{page.name}: no {path.name}, so its region is left as it is", file=sys.stderr)
            return region[0]
        text = _text_for(region[2], results)
        is_block = region[3].startswith("\n")
        return region[1] + (f"\n\n{text}\n" if is_block else text.strip()) + region[4]

    return REGION.sub(filled, page.read_text())


def outdated(root: Path) -> Iterator[tuple[Path, str]]:
    """The files that differ from the results, each with what it should hold."""
    results = root / "benchmarks/results"
    for page in (root / "README.md", *sorted(root.glob("docs/*.md"))):
        if (text := _page_with_figures(page, results)) != page.read_text():
            yield page, text
    for name, request in PICTURES.items():
        if not (path := _kept_file(request, results)).exists():
            continue
        # Each Matplotlib writes other bytes, so a picture says what it was drawn from.
        digest = hashlib.sha256(path.read_bytes() + request.encode()).hexdigest()[:16]
        mark, picture = f"<!-- drawn from {path.name}, {digest} -->\n", root / name
        if not (picture.exists() and picture.read_text().endswith(mark)):
            yield picture, _svg(path, request) + mark


def _svg(path: Path, request: str) -> str:
    from envscale.analysis.plots.drawing import Style, image

    report, names = _report(path, shlex.split(request)[1:])
    style = Style(matplotlibrc=False)
    return image(report, names[0] if names else "overview", "svg", style).decode()


def main(words: Sequence[str], root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--check", action="store_true", help="only name what is out of date")
    parser.add_argument("sources", nargs="*")
    args = parser.parse_args(words)
    for source in args.sources:
        keep(source, root / "benchmarks/results")
    stale = list(outdated(root))
    for path, content in stale:
        if not args.check:
            write_whole(path, content)
        print(
            path.relative_to(root), "is out of date; run `make docs`" if args.check else "written"
        )
    return int(args.check and bool(stale))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (UsageError, OSError) as error:
        sys.exit(str(error))
