"""Tables and figures as they would go into a paper."""

import itertools
import random
import re
import subprocess
from xml.etree import ElementTree

import matplotlib as mpl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_results import around, result, run_of_command, study
from requirements import need_program

from envscale.analysis.plots import drawing
from envscale.analysis.report import TABLES
from envscale.study.estimates import Estimate
from envscale.study.folder import Origin, Study, add_extension, create_study
from envscale.study.notation import number, percent, plain, times
from envscale.study.resultfile import write_result

EVERY_TABLE = ("--table", ",".join(TABLES))
RATES = {"forloop": 5e4, "envpool_sync": 7e5, "envpool_async": 7.2e5, "native_async": 3.9e7}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    noise = random.Random(1)
    cells = [
        result(
            method,
            workers,
            [speed * rate * workers * noise.lognormvariate(0, 0.2) for _ in range(3)],
            hardware=hardware,
            frame_skip=5,
            num_envs=12288 * workers,
            batch_size=4096 * workers,
            extras={f"a_long_measure_{index}": -1234.5678 for index in range(4)},
        )
        for hardware, speed in (("Intel Xeon Platinum 8480+ at the lab", 1), ("AMD EPYC 9654", 3))
        for method, rate in RATES.items()
        for workers in (1, 2, 4, 128)
    ]
    return study(tmp_path_factory.mktemp("wide") / "s", cells)


@pytest.mark.parametrize(
    ("write", "estimate", "text"),
    [
        (number, (38_976_109, 35_123_456, 42_000_001), "39.0M [35.1, 42.0]"),
        (number, (999_600, 812_345, 1_234_567), "1.00M [0.812, 1.23]"),
        (number, (-21, -22.55, 0), "-21.0 [-22.6, 0]"),
        (times, (1128.4, 1001, 1299), "1,130x [1,000, 1,300]"),
        (times, (0.9876, 0.961, 1.0234), "0.99x [0.96, 1.02]"),
        (percent, (0.6, 0.052, 1), "60% [5.2, 100]"),
        (plain, (0.012345, None, None), "0.0123"),
    ],
)
def test_how_a_figure_is_written(write, estimate, text):
    assert write.whole(Estimate(*estimate)) == text


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(1e-30, 1e30))
def test_any_figure_has_three_digits_that_are_right(value):
    text = number(value).replace(",", "")
    digits = re.sub(r"e.*|\D", "", text).strip("0")
    for letter, power in zip("kMGT", (3, 6, 9, 12), strict=True):
        text = text.replace(letter, f"e{power}")
    assert len(digits) <= 3 and float(text) == pytest.approx(value, rel=0.005)


@pytest.mark.parametrize("columns", [80, 64])
def test_every_table_fits_and_loses_no_figure(wide, envscale, monkeypatch, columns):
    def figures(text):
        return sorted(re.findall(r"\[[^]]*\]|[\d.]+[kMGx]\b(?! env steps)", text))

    roomy = envscale("report", wide, *EVERY_TABLE)
    monkeypatch.setenv("COLUMNS", str(columns))
    text = envscale("report", wide, *EVERY_TABLE)
    to_paste = ("  envscale run ", "  envscale.make(")
    assert max(len(line) for line in text.splitlines() if not line.startswith(to_paste)) <= columns
    assert figures(text) == figures(roomy) and "±" not in text


def test_a_setting_is_not_cut_to_fit(tmp_path, envscale, monkeypatch):
    rows = [
        f"AMD EPYC,cartpole,native_sync,1,{size},{n}e6" for size in (8192, 16384) for n in "789"
    ]
    table = tmp_path / "table.csv"
    table.write_text("\n".join(["hardware,env,method,workers,batch_size,fps", *rows]))
    monkeypatch.setenv("COLUMNS", "80")
    text = envscale("report", table, "--table", "cells")
    assert "batch_size=16384" in text and max(map(len, text.splitlines())) <= 80


def test_a_pipe_gets_80_columns(wide, envscale, monkeypatch):
    monkeypatch.delenv("COLUMNS")
    assert max(map(len, envscale("report", wide).splitlines())) <= 80


def test_steps_are_at_hand_beside_frames(tmp_path, envscale):
    folder = study(tmp_path / "s", [result(rates=around(2000), frame_skip=5)])
    assert re.search(r"10\.0k \[.*\] +2\.00k", envscale("report", folder, "--table", "overview"))
    text = envscale("report", folder, "--unit", "steps")
    assert "best steps/s" in text and "2.00k [1.95, 2.05]" in text and "frames" not in text


@pytest.mark.parametrize(
    ("rates", "winner"), [(around(103, 0.05), None), ((500,), None), (around(200), "lanes")]
)
def test_no_winner_is_named_where_intervals_overlap(tmp_path, envscale, rates, winner):
    cells = [result(rates=around(100, 0.05)), result("lanes", rates=rates)]
    folder = study(tmp_path / "s", cells)
    text = envscale("report", folder, "--table", "overview,best,cost", "--format", "md")
    assert ("**" in text) == ("Fastest: lanes" in text) == bool(winner)
    assert ("Quickest: cannot tell among" in text) == (not winner)
    assert [row["place"] for row in envscale.records("best", folder)] == [1, 2 if winner else 1]


@pytest.fixture
def drawn(envscale, monkeypatch):
    """The figure that `report` draws for these words."""
    figures, compose = [], drawing.compose

    def kept(*arguments):
        figures.append(compose(*arguments))
        return figures[-1]

    def draw(*words):
        envscale("report", *words, "--format", "svg")
        figures[-1].draw_without_rendering()
        for axes in [each for panel in figures[-1].axes for each in (panel, *panel.child_axes)]:
            for labels in (axes.get_xticklabels(), axes.get_yticklabels()):
                boxes = [label.get_window_extent().padded(-1) for label in labels]
                assert not any(one.overlaps(other) for one, other in itertools.pairwise(boxes))
        return figures[-1]

    monkeypatch.setattr(drawing, "compose", kept)
    return draw


@pytest.mark.parametrize("words", ["overview --log", "scaling", "ratios"])
def test_panels_of_one_env_share_a_logarithmic_axis_and_no_label_is_covered(wide, drawn, words):
    figure = drawn(wide, "--size", "7", "--table", *words.split())
    first, second = figure.axes
    assert first.get_xlim() == second.get_xlim() and first.get_ylim() == second.get_ylim()
    labels = [axes._left_title for axes in figure.axes] + figure.texts + figure.legends
    labels += [text for a in figure.axes for c in a.child_axes for text in c.get_yticklabels()]
    boxes = [label.get_window_extent() for label in labels]
    for box in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert box.count_overlaps([*boxes, first.bbox, second.bbox]) == 1


def test_a_small_machine_has_axes_of_its_own_beside_a_large_one(tmp_path, drawn):
    folder = study(tmp_path / "s", [result(workers=n, rates=around(9e3 * n)) for n in (1, 2)])
    words = (folder, "--reference", "--where", "env=ant", "--where", "hardware=box,dgx*")
    small, large = drawn(*words).axes
    assert small.get_xlim()[1] < 27e3 and large.get_xlim()[1] > 3e6
    small, large = drawn(*words, "--table", "scaling").axes
    assert small.get_xlim()[1] < 3 and large.get_xlim()[1] > 256


def test_points_stand_at_their_worker_counts(wide, drawn):
    figure = drawn(wide, "--table", "scaling", "--overlay")
    [axes] = figure.axes
    bars = [bar for lines in axes.collections for bar in lines.get_segments()]
    places = {x for line in axes.lines for x in line.get_xdata()} | {bar[0][0] for bar in bars}
    assert len(bars) == 32 and places == {1, 2, 4, 128} == set(axes.get_xticks())
    assert "AMD EPYC 9654" in [text.get_text() for text in figure.legends[0].get_texts()]


def test_a_short_axis_keeps_its_numbers(wide, drawn):
    words = ("--table", "scaling", "--overlay", "--size", "3.3x2.4", "--font-size", "8")
    [axes] = drawn(wide, *words).axes
    low, high = axes.get_ylim()
    labels = [each for each in axes.get_yticklabels() if low <= each.get_position()[1] <= high]
    assert sum(bool(each.get_text()) for each in labels) >= 2


def test_a_figure_one_column_wide_keeps_its_worker_counts(drawn):
    where = ("--where", "env=ant", "--where", "hardware=workstation*")
    [axes] = drawn("--reference", *where, "--table", "scaling", "--size", "8.5cm").axes
    assert set(axes.get_xticks()) >= {1, 2, 4, 8, 16, 32}


def test_size_font_and_matplotlibrc_are_obeyed(tmp_path, envscale, monkeypatch):
    folder = study(tmp_path / "s", [result(rates=around(100)), result("lanes")])
    own = tmp_path / "matplotlibrc"
    own.write_text(
        "svg.fonttype: none\nfigure.figsize: 4, 3\nfont.size: 11\nfont.family: monospace\n"
        "axes.prop_cycle: cycler(color=['123456', '654321'])\n"
    )
    monkeypatch.chdir(tmp_path)
    assert own.samefile(mpl.matplotlib_fname())
    svg = envscale("report", folder, "--format", "svg")
    assert ElementTree.fromstring(svg).get("viewBox") == "0 0 288 216"
    assert "11px" in svg and "monospace" in svg and "#123456" in svg and "#654321" in svg
    words = ("--size", "12.7x5.08cm", "--font", "dejavu serif", "--font-size", "7")
    svg = envscale("report", folder, "--format", "svg", *words)
    assert ElementTree.fromstring(svg).get("viewBox") == "0 0 360 144"
    assert " 7px" in svg and "DejaVu Serif" in svg and "monospace" not in svg


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--size big --format svg", "8.5cm"),
        ("--size 3x0 --format svg", "8.5cm"),
        ("--size 1x1 --format svg", "no room"),
        ("--font DejaVuSerif --format svg", "DejaVu Serif"),
        ("--font-size nan --format svg", "from 3 to 40"),
        ("--overlay", "is for a plot"),
        ("--steps 0", "such as 1e9"),
        ("--pool workers", "only a setting"),
    ],
)
def test_a_bad_option_is_explained(wide, envscale, words, message):
    assert envscale("report", wide, *words.split(), status=2) == ""
    assert message in envscale.err


def test_the_page_has_its_dates_and_commands(tmp_path, envscale):
    folder = study(tmp_path / "s", [result(provenance={"finished_at": 1.7e9})], ["env=ant,pong"])
    html = envscale(
        "report", folder, "--table", "cells", "--where", "workers<2", "--format", "html"
    )
    assert "2023-11-14 <code>envscale run env=ant,pong</code>" in html
    assert re.search(r"20\d\d-\d\d-\d\d \d\d:\d\d UTC", html)
    assert f"envscale report {folder} --table cells --where &#x27;workers&lt;2&#x27;" in html


def test_the_page_has_the_config_folders_and_extensions(tmp_path, envscale):
    planned = Study(tmp_path / "s", (), Origin(overrides=("a=1",), config={"config_dirs": ["my"]}))
    made = result(provenance={"finished_at": 1.7e9})
    create_study(planned)
    add_extension(planned, ["seed=7"], [made.spec])
    write_result(planned.result_path(made.spec.id), made)
    html = envscale("report", planned.folder, "--table", "cells", "--format", "html")
    assert "envscale run --config-dir my a=1 out=s &amp;&amp; envscale extend s seed=7" in html


@pytest.mark.slow
@pytest.mark.parametrize("options", ["onecolumn", "twocolumn"])
def test_the_latex_compiles_and_fits_the_page(wide, tmp_path, envscale, options):
    packages = "booktabs,graphicx"
    label = r"=1 <a> | *b* _c_ [d] `e` $\f{g}$ & 5% #~^ " + '"é" λ 中'
    odd = [result(method, env=label, hardware=label) for method in ("forloop", "lanes", label)]
    odd += [run_of_command(n, around(9), {"return": -1}, nodes=k) for n in (1, 2) for k in (1, 2)]
    games = [result(m, env=f"game{n}") for n in range(57) for m in ("envpool_sync", "native_sync")]
    reports = [(wide, *EVERY_TABLE), (study(tmp_path / "g", games), "--table", "ratios,overview")]
    reports += [(study(tmp_path / "odd", odd), *EVERY_TABLE)]
    (tmp_path / "paper.tex").write_text(
        f"\\documentclass[{options}]{{article}}\\usepackage{{{packages}}}\\begin{{document}}\n"
        + "".join(envscale("report", *words, "--format", "latex") for words in reports)
        + "\\end{document}\n"
    )
    command = [need_program("pdflatex"), "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log
    assert not re.findall(r"Overfull.*|.*too large.*", log)
