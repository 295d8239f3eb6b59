"""The page's account of each machine: what it is, and where the threads ran."""

from collections.abc import Callable, Sequence
from typing import Protocol

from envscale.analysis.cell import Cell
from envscale.analysis.formats import html_section, html_text
from envscale.analysis.identity import grouped
from envscale.analysis.merged import whole_result
from envscale.analysis.notes import listed
from envscale.analysis.series import Series
from envscale.analysis.table import Column, Entry, Section
from envscale.errors import UsageError
from envscale.study.sample import RankSample

_RANK_COLOURS = 4


class Core(Protocol):
    @property
    def cpus(self) -> tuple[int, ...]: ...
    @property
    def domain(self) -> tuple[str, int]: ...


# The reader of hwloc's XML is the launcher's, which analysis does not import.
CoreReader = Callable[[str], Sequence[Core]]


def machines(series: Sequence[Series], cores_of: CoreReader) -> str:
    parts = []
    for hardware, members in grouped(series, lambda each: each.hardware).items():
        cells = [cell for each in members for cell in each.cells if cell.ok]
        parts.append(f"<h3>{html_text(hardware)}</h3>{_facts(cells)}")
        if stored := [cell for cell in cells if cell.file]:
            shown = max(stored, key=lambda cell: (cell.workers, cell.rate.value))
            try:
                parts.append(_placement(shown, cores_of))
            except UsageError as error:
                parts.append(f"<p>The placement cannot be shown: {html_text(str(error))}</p>")
    return "\n".join(parts)


def _facts(cells: list[Cell]) -> str:
    versions = dict.fromkeys(item for cell in cells for item in cell.versions.items())
    facts = {
        "Machine": listed(
            cell.machine if cell.cpu_model in cell.machine else _joined(cell) for cell in cells
        ),
        "Hosts": listed(cell.host for cell in cells if cell.host),
        "Versions": ", ".join(f"{name} {version}" for name, version in sorted(versions)),
        "Code": listed(filter(None, map(_code, cells))),
        "Kernel": listed(filter(None, (cell.software.get("kernel") for cell in cells))),
        "Source": listed(cell.credit or cell.study or cell.source for cell in cells),
    }
    rows = (f"<dt>{name}</dt><dd>{html_text(text)}</dd>" for name, text in facts.items() if text)
    return f"<dl>{''.join(rows)}</dl>"


def _code(cell: Cell) -> str:
    commit, changed = (cell.software.get(name) for name in ("git_commit", "git_dirty"))
    parts = [f"commit {commit!s:.12}" + " with changes" * bool(changed)] * bool(commit)
    return ", ".join(parts + [f"sources {cell.code}"] * bool(cell.code))


def _joined(cell: Cell) -> str:
    return ": ".join(filter(None, (cell.cpu_model, cell.machine)))


def _placement(cell: Cell, cores_of: CoreReader) -> str:
    result = whole_result(cell)
    if not result.samples:
        return ""
    first = result.samples[0]
    ranks = [s for s in result.samples if (s.repeat, s.node) == (first.repeat, first.node)]
    titles = ("rank", "planned CPUs", "observed CPUs", "pinned threads", "memory", "pages by node")
    section = Section(f"Placement of {cell.name}", [Column(title, False) for title in titles])
    section.rows = [[Entry(text) for text in _rank_row(rank)] for rank in ranks]
    section.notes = list(cell.mismatches)
    if not result.topology_xml:
        return html_section(section)
    return html_section(section) + _map(cores_of(result.topology_xml), ranks)


def _rank_row(rank: RankSample) -> list[str]:
    planned, observed = rank.planned, rank.observed
    pinned = sum(len(thread.cpus) == 1 for thread in observed.threads)
    return [
        str(rank.rank),
        _ranges(planned.cpus) or "any",
        _ranges([cpu for thread in observed.threads for cpu in thread.cpus]) or "unknown",
        f"{pinned} of {len(observed.threads)}",
        observed.memory_policy or planned.memory_policy,
        ", ".join(f"{node}: {pages:,}" for node, pages in observed.buffer_pages.items()) or "-",
    ]


def _ranges(cpus: Sequence[int]) -> str:
    runs = grouped(enumerate(sorted(set(cpus))), lambda item: item[1] - item[0]).values()
    return ",".join(f"{run[0][1]}-{run[-1][1]}" if run[1:] else str(run[0][1]) for run in runs)


def _map(cores: Sequence[Core], ranks: list[RankSample]) -> str:
    owners = {cpu: rank.rank for rank in ranks for cpu in rank.planned.cpus}

    def box(cpu: int) -> str:
        if cpu not in owners:
            return f'<span class="cpu" title="unused">{cpu}</span>'
        colour = f"rank{owners[cpu] % _RANK_COLOURS}"
        return f'<span class="cpu {colour}" title="rank {owners[cpu]}">{cpu}</span>'

    nodes = []
    for (kind, index), members in sorted(grouped(cores, lambda core: core.domain).items()):
        stacks = (f'<div class="core">{"".join(map(box, core.cpus))}</div>' for core in members)
        name = f"{'NUMA node' if kind == 'node' else 'Package'} {index}"
        nodes.append(f'<div class="node">{name}<div class="cores">{"".join(stacks)}</div></div>')
    return (
        f'<div class="nodes">{"".join(nodes)}</div><p class="notes">Each box is an allowed CPU, '
        "and each stack a core. CPUs that were given a worker have their rank's colour.</p>"
    )
