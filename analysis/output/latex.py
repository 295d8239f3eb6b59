"""Tables as LaTeX floats that fit the page of a plain article, and need only booktabs."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from envscale.analysis.output.layout import fitted
from envscale.analysis.tables.table import Column, Entry, Section, Table, printable

_WIDTH = 72  # characters of small type across the article class's 345 pt
_PREAMBLE = "% Needs \\usepackage{booktabs}. With graphicx, a table shrinks to a narrow column.\n"
_LINES_PER_FLOAT = 32
_FLOATS_PER_FLUSH = 16  # LaTeX holds only so many that wait for a page
_SHRUNK_TO_FIT = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    r"\usebox0"
)
_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # After \\ or a rule they would be its arguments.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "∞": r"$\infty$",
        "≈": r"$\approx$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "µ": r"$\mu$",
    }
)
_PLAIN_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u0327]|[ßæÆøØ]")
_COMMANDS = {"best": r"\textbf", "problem": r"\textit"}


def latex(tables: Iterable[Table]) -> str:
    """Floats that each stand alone, so every table keeps all its notes."""
    floats = (each for table in tables for section in table.sections for each in _floats(section))
    return _PREAMBLE + "\n".join(
        text if count % _FLOATS_PER_FLUSH else text + "\\clearpage\n"
        for count, text in enumerate(floats, start=1)
    )


def _floats(section: Section) -> Iterator[str]:
    """A table that is too wide or too long is continued in others. The last has the notes."""
    tabulars = []
    for columns in fitted(section.columns(), _WIDTH):
        entries = [entry for column in columns for entry in column.entries]
        rows = max(1, _LINES_PER_FLOAT // max(1 + (e.text + e.detail).count("\n") for e in entries))
        starts = range(0, len(section.rows), rows)
        tabulars += [_tabular(columns, slice(start, start + rows)) for start in starts]
    for index, tabular in enumerate(tabulars):
        title = section.title + (" (continued)" if index else "")
        lines = [r"\begin{table}[htbp]", r"\centering\small\setlength{\tabcolsep}{4pt}"]
        lines += [rf"\caption{{{_text(title)}}}", rf"\sbox0{{{tabular}}}", _SHRUNK_TO_FIT]
        if index == len(tabulars) - 1:
            lines.append(r"\par\smallskip\raggedright\footnotesize")
            lines += [rf"\texttt{{{_text(line)}}}\par" for line in section.code]
            lines += [rf"{_text(note)}\par" for note in dict.fromkeys(section.notes)]
        yield "\n".join([*lines, r"\end{table}"]) + "\n"


def _tabular(columns: list[Column], rows: slice) -> str:
    sides, texts = "", []
    for title, entries, is_label, _ in columns:
        side = "l" if is_label else "r"
        sides += side
        head = _stack(list(map(_text, title.split("\n"))), "b", side)
        texts.append([head, *(_entry(entry, side) for entry in entries[rows])])
    head, *body = (" & ".join(row) + r" \\" for row in zip(*texts, strict=True))
    rules = [r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{sides}}}", *rules, r"\end{tabular}"])


def _stack(lines: list[str], anchor: str, side: str) -> str:
    if len(lines) == 1:
        return lines[0]
    text = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"


def _entry(entry: Entry, side: str) -> str:
    lines = [_text(line) for line in entry.text.split("\n")]
    if entry.style:
        lines = [f"{_COMMANDS[entry.style]}{{{line}}}" for line in lines]
    beside, *under = (
        line and rf"{{\scriptsize {_text(line)}}}" for line in entry.detail.split("\n")
    )
    lines[-1] = f"{lines[-1]} {beside}".rstrip()
    return _stack(lines + under, "t", side)


def _text(text: str) -> str:
    return re.sub(r"[^\x00-\x7f]", _beyond_ascii, printable(text).translate(_ESCAPES))


def _beyond_ascii(match: re.Match[str]) -> str:
    """pdfLaTeX stops at a character that it has no font for, so it gets the code point."""
    char = match[0]
    if ord(char) < 0x100 and _PLAIN_ACCENTED.fullmatch(unicodedata.normalize("NFD", char)):
        return char
    return rf"\ifdefined\Umathchar{{{char}}}\else{{[U+{ord(char):04X}]}}\fi{{}}"
