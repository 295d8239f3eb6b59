import csv
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from made_up_results import around, result, study
from markdown_it import MarkdownIt
from rich.cells import cell_len

from envscale.study.resultfile import write_result

LABEL = r"=1+1 <script>x</script> | *a* _b_ [c](d) `e` $\f{g}$ &amp; 5% #~^"
EVERY_TABLE = ("--table", "overview,scaling,single,ratios,best,fit,cost,measures,cells")


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text.strip())

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    named = {"env": LABEL, "hardware": LABEL}
    cells = [
        result(method, workers, around(rate * workers), **named)
        for method, rate in (("forloop", 10), ("lanes", 900))
        for workers in (1, 2, 3)
    ]
    cells.append(result("subprocess", status="unavailable", reason=f"{LABEL}\n\x1b[2J", **named))
    folder = study(tmp_path_factory.mktemp("marked") / "s", cells)
    write_result(folder / "results/own.h5", result(LABEL, extras={LABEL: 1}, **named))
    return folder


def test_a_label_stays_text_in_markdown(marked_up, envscale):
    text = envscale("report", marked_up, *EVERY_TABLE, "--format", "md")
    page = Document(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))
    assert LABEL in page.texts
    assert not any(map(page.count, ("script", "em", "a", "s")))
    assert page.count("table") == text.count("\n### ") + 1


def test_a_label_stays_text_in_latex(marked_up, envscale):
    text = envscale("report", marked_up, *EVERY_TABLE, "--format", "latex")
    assert r"\$\textbackslash{}f\{g\}\$ \&amp; 5\% \#\textasciitilde{}\textasciicircum{}" in text
    bare = re.sub(r"\\[$&%#_{}]|\$\\\w+\$|\\wd0>", "", text.partition("\n")[2])
    assert bare.isascii() and not re.search(r"[$%#_~^<>|]", bare)
    assert bare.count("{") == bare.count("}")


@pytest.mark.parametrize("table", EVERY_TABLE[1].split(","))
def test_a_label_is_no_formula_in_csv(marked_up, envscale, table):
    text = envscale("report", marked_up, "--table", table, "--format", "csv")
    fields = [field for row in csv.reader(io.StringIO(text)) for field in row]
    assert f"'{LABEL}" in fields
    assert not any(field.startswith(("=", "+", "@")) for field in fields)


def test_a_label_cannot_steer_the_terminal(marked_up, envscale):
    text = envscale("report", marked_up, *EVERY_TABLE)
    assert LABEL in text and "\x1b" not in text


def test_labels_are_no_numbers_and_wide_letters_stay_in_line(tmp_path, envscale):
    names = ("1.10", "1e3", "007", "日本語")
    (table := tmp_path / "t.csv").write_text(
        "method,workers,fps\n" + "".join(f"{name},1,1200\n" for name in names), encoding="utf-8"
    )
    rows = envscale("report", table, "--table", "overview").splitlines()[3:7]
    assert tuple(row.split()[0] for row in rows) == names
    assert len(set(map(cell_len, rows))) == 1
    assert set(names) <= set(Document(envscale("report", table, "--format", "html")).texts)


def test_the_page_is_whole_and_asks_for_nothing(marked_up, envscale):
    html = envscale("report", marked_up, "--format", "html")
    page = Document(html)
    assert LABEL in page.texts
    assert not any(map(page.count, ("script", "img", "iframe", "object")))
    links = [v for _, found in page.tags for k, v in found.items() if k.endswith(("href", "src"))]
    links += re.findall(r"url\(([^)]*)\)", html)
    ids = [found["id"] for _, found in page.tags if "id" in found]
    assert len(ids) == len(set(ids))
    assert {link for link in links if link[1:] not in ids} == {"data:,"} and "@import" not in html
    assert page.count("svg") == 3
    assert {"ideal for the fastest", "Method", "0-2"} <= set(page.texts)


@pytest.mark.parametrize(
    ("table", "name", "start"),
    [
        ("overview", "a.png", b"\x89PNG"),
        ("scaling", "a.pdf", b"%PDF"),
        ("ratios", "a.svg", b"<?xml"),
    ],
)
def test_plots_are_written_by_their_ending(marked_up, envscale, tmp_path, table, name, start):
    assert envscale("report", marked_up, "--table", table, "-o", tmp_path / name) == ""
    image = (tmp_path / name).read_bytes()
    assert image.startswith(start) and b"/Type3" not in image
    if name.endswith("svg"):
        assert not any("script" in node.tag for node in ElementTree.fromstring(image).iter())
        assert b"90.0x" in image


def test_a_study_with_no_figure_still_has_a_page(tmp_path, envscale):
    folder = study(tmp_path / "s", [result(status="missing"), result("forloop", status="missing")])
    assert "2 missing" in envscale("report", folder, "--format", "html")
    for table in ("overview", "scaling", "ratios"):
        envscale("report", folder, "--table", table, "--format", "svg", status=2)
        assert "nothing to plot" in envscale.err
