"""Tables as LaTeX floats that fit the page of a plain article, and need only booktabs."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envscale.analysis.layout import continued, fitted
from envscale.analysis.table import Entry, Section, Table, printable

_WIDTH = 70  # characters of small type across the article class's 345 pt
_SMALL_PRINT = 0.75
_PREAMBLE = "% Needs \\usepackage{booktabs}. With graphicx, a table shrinks to a narrow column.\n"
_ROWS_PER_FLOAT = 32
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
_COMMANDS = {"best": r"\textbf", "problem": r"\textit", "code": r"\texttt"}


def latex(tables: Sequence[Table]) -> str:
    """Floats that each stand alone, so every table keeps all its notes."""
    sections = (section for table in tables for section in table.sections)
    parts = (part for section in sections for part in fitted(section, _WIDTH, _SMALL_PRINT))
    floats = (_float(page) for part in parts for page in _pages(part))
    return _PREAMBLE + "\n".join(
        text + "\\clearpage\n" * (count % _FLOATS_PER_FLUSH == 0)
        for count, text in enumerate(floats, start=1)
    )


def _pages(section: Section) -> list[Section]:
    starts = [0]
    for index, row in enumerate(section.rows):
        is_new_row = row[0].text[:1].strip() and row[0].style != "code"
        if index - starts[-1] >= _ROWS_PER_FLOAT and is_new_row:
            starts.append(index)
    ends = [*starts[1:], len(section.rows)]
    return continued(
        [
            replace(
                section,
                rows=section.rows[start:end],
                rules={index - start for index in range(start + 1, end) if index in section.rules},
            )
            for start, end in zip(starts, ends, strict=True)
        ]
    )


def _float(section: Section) -> str:
    sides = ["r" if column.numeric else "l" for column in section.columns]
    titles = (
        _stack(column.title.split("\n"), side)
        for column, side in zip(section.columns, sides, strict=True)
    )
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_text(section.title)}}}",
        rf"\sbox0{{\begin{{tabular}}{{{''.join(sides)}}}",
        r"\toprule",
        " & ".join(titles) + r" \\",
        r"\midrule",
        *_rows(section),
        r"\bottomrule",
        r"\end{tabular}}",
        _SHRUNK_TO_FIT,
    ]
    if section.notes:
        lines.append(r"\par\smallskip\raggedright\footnotesize")
        lines += [rf"{_text(note)}\par" for note in dict.fromkeys(section.notes)]
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _rows(section: Section) -> Iterator[str]:
    count = len(section.columns)
    for index, row in enumerate(section.rows):
        if index in section.rules:
            yield r"\addlinespace"
        text = " & ".join(map(_entry, row))
        if len(row) < count:
            if len(row[0].text) > _WIDTH / 2:
                text = rf"\parbox[t]{{0.95\linewidth}}{{\raggedright\strut {text}\strut}}"
            text = rf"\multicolumn{{{count}}}{{l}}{{{text}}}"
        yield text + r" \\"


def _stack(lines: list[str], side: str) -> str:
    text = r" \\ ".join(map(_text, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if lines[1:] else text


def _entry(entry: Entry) -> str:
    text = _text(entry.text)
    if entry.style == "detail":
        return rf"{{\scriptsize {text}}}"
    if entry.style in _COMMANDS:
        text = f"{_COMMANDS[entry.style]}{{{text}}}"
    return rf"{text} {{\scriptsize {_text(entry.detail)}}}" if entry.detail else text


def _text(text: str) -> str:
    return re.sub(r"[^\x00-\x7f]", _beyond_ascii, printable(text).translate(_ESCAPES))


def _beyond_ascii(match: re.Match[str]) -> str:
    """pdfLaTeX stops at a character that it has no font for, so it gets the code point."""
    char = match[0]
    if ord(char) < 0x100 and _PLAIN_ACCENTED.fullmatch(unicodedata.normalize("NFD", char)):
        return char
    return rf"\ifdefined\Umathchar{{{char}}}\else{{[U+{ord(char):04X}]}}\fi{{}}"
