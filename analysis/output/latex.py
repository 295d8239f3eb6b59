"""Tables as LaTeX floats, which shrink to the width of the text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from envscale.analysis.tables.table import Entry, Section, Table, printable

_PREAMBLE = "% Needs \\usepackage{booktabs,graphicx}.\n"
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
        "§": r"\S{}",
        "µ": r"$\mu$",
    }
)
_PLAIN_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u0327]|[ßæÆøØ]")
_MINUS = re.compile(r"(?<![\w=-])-(?=\d)")  # A hyphen is too short for one.
_COMMANDS = {"best": r"\textbf", "problem": r"\textit"}


def latex(tables: Iterable[Table]) -> str:
    """Floats that each stand alone, so every table keeps all its notes."""
    floats = (each for table in tables for section in table for each in _floats(section))
    return _PREAMBLE + "\n".join(
        text if count % _FLOATS_PER_FLUSH else text + "\\clearpage\n"
        for count, text in enumerate(floats, start=1)
    )


def _floats(section: Section) -> Iterator[str]:
    """A long table is continued in others. The last has the notes."""
    columns = section.columns()
    sides = "".join("l" if column.is_label else "r" for column in columns)
    head = " & ".join(_text(column.title) for column in columns)
    rows = list(zip(*(map(_entry, column.entries) for column in columns), strict=True))
    for start in range(0, len(rows), _ROWS_PER_FLOAT):
        title = section.title + (" (continued)" if start else "")
        lines = [r"\begin{table}[htbp]", r"\centering\small\setlength{\tabcolsep}{4pt}"]
        lines += [rf"\caption{{{_text(title)}}}", rf"\sbox0{{\begin{{tabular}}{{{sides}}}"]
        lines += [r"\toprule", head + r" \\", r"\midrule"]
        lines += [" & ".join(row) + r" \\" for row in rows[start : start + _ROWS_PER_FLOAT]]
        lines += [r"\bottomrule", r"\end{tabular}}", _SHRUNK_TO_FIT]
        if start + _ROWS_PER_FLOAT >= len(rows):
            lines.append(r"\par\smallskip\raggedright\footnotesize")
            lines += [rf"\texttt{{{_text(line)}}}\par" for line in section.code]
            lines += [rf"{_text(note)}\par" for note in dict.fromkeys(section.notes)]
        yield "\n".join([*lines, r"\end{table}"]) + "\n"


def _entry(entry: Entry) -> str:
    text, detail = (_MINUS.sub("$-$", _text(each)) for each in (entry.text, entry.detail))
    if entry.style:
        text = f"{_COMMANDS[entry.style]}{{{text}}}"
    return rf"{text} {{\scriptsize {detail}}}" if detail else text


def _text(text: str) -> str:
    return re.sub(r"[^\x00-\x7f]", _beyond_ascii, printable(text).translate(_ESCAPES))


def _beyond_ascii(match: re.Match[str]) -> str:
    """pdfLaTeX stops at a character that it has no font for, so it gets the code point."""
    char = match[0]
    if ord(char) < 0x100 and _PLAIN_ACCENTED.fullmatch(unicodedata.normalize("NFD", char)):
        return char
    return rf"\ifdefined\Umathchar{{{char}}}\else{{[U+{ord(char):04X}]}}\fi{{}}"
