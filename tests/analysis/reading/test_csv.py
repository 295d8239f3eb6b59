import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_results import result, run_of_command, study

from envscale.analysis import load
from envscale.analysis.reading.sources import read_results
from envscale.analysis.reading.spreadsheet import NumberStyle
from envscale.errors import UsageError

PLAIN = (
    "hardware,env,method,workers,fps\nbüro,ant,forloop,1,4745.54\nbüro,ant,native,1024,1069922\n"
)
GERMAN = (
    "hardware;env;method;workers;fps\n"
    "büro;ant;forloop;1;4.745,54\nbüro;ant;native;1.024;1.069.922\n"
)
SAVED = {
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "tabs": PLAIN.replace(",", "\t"),
    "windows": PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "german": GERMAN,
    "separator line": f"sep=;\n{GERMAN}",
    "french": GERMAN.replace(".", "\u202f"),
    "swiss": GERMAN.replace(".", "'").replace(",", "."),
    "thousands": PLAIN.replace("4745.54", '"4,745.54"').replace("1069922", '"1,069,922"'),
    "indian": PLAIN.replace("1069922", '"10,69,922"'),
    "quoted decimal comma": PLAIN.replace("4745.54", '"4745,54"'),
    "exponent": PLAIN.replace("1069922", "1.069922E+06").replace(",1,", ",1.0,"),
    "titles": f"Results, May; workers and fps,,,,\n,,,,\n{PLAIN}",
    "letter case": PLAIN.replace("workers,fps", "Workers,FPS").replace("native", "NATIVE"),
    "label case": PLAIN.replace("büro,ant,native", "BÜRO,Ant,native"),
    "empty rows": PLAIN.replace("\n", "\n\n,,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in PLAIN.splitlines()),
    "spaces": PLAIN.replace(",", " , "),
    "units": PLAIN.replace("fps\n", "fps\n,,,-,frames/s\n"),
    "full-width digits": PLAIN.replace("4745.54", "\uff14\uff17\uff14\uff15\uff0e\uff15\uff14"),
    "decomposed accent": PLAIN.replace("büro,ant,native", "bu\u0308ro,ant,native"),
    "header again": PLAIN + PLAIN.splitlines()[0],
    "footer": f"{PLAIN}Total,,,1025,1074667.54\nExported on Monday\n",
}


def saved(folder, content):
    path = folder / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_same_table(tmp_path, envscale, way):
    cells = envscale.records("cells", saved(tmp_path, SAVED[way]))
    assert [(c["hardware"], c["env"], c["method"], c["workers"], c["fps"]) for c in cells] == [
        ("büro", "ant", "forloop", 1, 4745.54),
        ("büro", "ant", "native", 1024, 1069922),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("workers;fps\n1;4.893\n", "line 2: '4.893' may mean 4.893 or 4893"),
        ('workers,fps\n1,"4,893"\n2,500\n', "line 2: '4,893' may mean"),
        ("workers;fps\n1;1,5\n2;2.5\n3;4.893\n", "line 4: '4.893' may mean"),
        ("workers,fps\n1,4745,54\n", "line 2 has 3 fields and the header 2"),
        ("workers,fps,\n1,4745,54\n", "line 2 has a value under no heading"),
        ("workers,fps\n1,5\n2\n", "line 3 has 1 fields"),
        ("workers,fps\n1,fast\n", "line 2: 'fast' is not a number"),
        ("workers,fps\n#DIV/0!,5\n2,6\n", "line 2: workers: '#DIV/0!' is not a number"),
        ("workers,fps\n1,10²\n", "is not a number"),
        ("workers,fps\n1,-5\n", "positive"),
        ("workers,fps\n1,1e999\n", "positive"),
        ("workers,fps\n1.5,5\n", "whole number"),
        ("workers,fps,FPS\n1,2,3\n", "two columns"),
        ("workers,speed\n1,5\n", "the columns 'workers' and 'fps'"),
        ("method,workers,fps\na,1,5\n,2,6\n", "line 3: no method"),
        ('workers,fps,note\n1,5,"open\n2,6,x\n', "quote"),
        ("workers,fps,samples\n1,5,7 8 9\n", "not the median"),
        ("workers,fps,samples\n1,5,5 5 inf\n", "samples"),
        ("workers,fps\n", "no rows"),
        ("", "neither"),
        (PLAIN.encode("cp1252"), "line 2 is not UTF-8 text; save it as UTF-8"),
        (PLAIN.encode("utf-16"), "line 1 is not UTF-8 text; save it as UTF-8"),
        ("workers,fps\n1,5\n".encode("utf-16-le"), "line 1 is not UTF-8 text; save it as UTF-8"),
        ("method,workers,fps\nmax,1,200\nmean,1,100\n", "line 3: 'mean' may name a measurement"),
        ("method,workers,fps\n#1,1,200\n", "line 2: '#1' may name a measurement"),
        ("workers,seconds\n-,ms\n1,200\n", "line 2: 'ms' stands under seconds"),
        ("workers,fps,note\n1,100,old\n1,900,tuned\n", "line 3 differs from line 2 only in note"),
        (",workers,fps\nold,1,100\ntuned,1,900\n", "only in a column without a heading"),
        (b"PK\x03\x04\0\0", "save a spreadsheet as CSV"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(
    tmp_path, envscale, content, cause
):
    assert envscale("report", saved(tmp_path, content), status=2) == ""
    assert "table.csv" in envscale.err and cause in envscale.err


@pytest.mark.parametrize(("other", "expected"), [("1.069.922", 4893), ("12.5", 4.893)])
def test_another_row_settles_an_ambiguous_number(tmp_path, other, expected):
    assert load(saved(tmp_path, f"workers;fps\n1;4.893\n2;{other}\n")).fps[0] == expected


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(1, 10**11), min_size=1, max_size=4),
    st.integers(0, 4),
    st.sampled_from([("", "."), (",", "."), (".", ","), ("", ","), (" ", ","), ("'", ".")]),
)
def test_a_number_is_read_right_or_refused(wholes, decimals, marks):
    values = [whole / 10**decimals for whole in wholes]
    swap = str.maketrans({",": marks[0], ".": marks[1]})
    texts = [f"{value:,.{decimals}f}".translate(swap) for value in values]
    style = NumberStyle(texts, ";")
    for text, value in zip(texts, values, strict=True):
        try:
            assert style.read(text) == value
        except UsageError:
            assert text[-4] in ".,"


def test_equal_rows_are_repeats_and_other_columns_are_settings(tmp_path, envscale):
    rows = "1,10,1,a\n1,12,2,a\n1,11,3,a\n1,50,1,b\n2,/,1,b\n"
    cells = envscale.records("cells", saved(tmp_path, f"workers,fps,repeat,compiler\n{rows}"))
    assert [(c["compiler"], c["fps"], c["repeats"], c["status"]) for c in cells] == [
        ("a", 11, 3, "ok"),
        ("b", 50, 1, "ok"),
        ("b", None, 0, "missing"),
    ]
    assert "repeats of one cell" in envscale.err


@pytest.mark.parametrize(
    ("header", "first", "second", "rates"),
    [
        ("run", "baseline", "tuned", [100, 900]),
        ("run", "1", "2", [500]),
        ("", "0", "1", [500]),
        ("trial,note", "1,", "2,noisy", [500]),
        ("version", "1.1", "1.10", [100, 900]),
        ("size", "7", "007", [100, 900]),
    ],
)
def test_rows_are_repeats_only_if_nothing_names_them(
    tmp_path, envscale, header, first, second, rates
):
    path = saved(tmp_path, f"{header},workers,fps\n{first},1,100\n{second},1,900\n")
    assert [row["fps"] for row in envscale.records("scaling", path)] == rates


def test_the_cells_table_reads_back_as_the_same_report(tmp_path, envscale):
    cells = [
        result("forloop", env="=SUM(A1)", frame_skip=5),
        result("lanes", 2, (900, 950.125, 980), env="=SUM(A1)", extras={"return": -3.5}),
        result("native_async", 2, num_envs=6, batch_size=2, kwargs={"Sizes": [1, 2]}),
        result("subprocess", status="failed", reason='-9, "killed"'),
    ]
    folder, table = study(tmp_path / "s", cells), tmp_path / "cells.csv"
    envscale("report", folder, "-o", table, status=1)
    assert envscale("report", table, status=1) == envscale("report", folder, status=1)


@pytest.mark.parametrize(
    "cell", [result(), run_of_command(1, [5, 6, 7]), run_of_command(1, [5, 6, 7], concurrent=True)]
)
def test_no_column_of_ours_reads_back_as_a_setting(tmp_path, envscale, cell):
    folder, table = study(tmp_path / "s", [cell]), tmp_path / "cells.csv"
    envscale("report", folder, "-o", table)
    [saved_cell], [own_cell] = (read_results([path]).cells for path in (table, folder))
    assert saved_cell.settings.keys() <= own_cell.settings.keys()


@pytest.mark.parametrize("name", ["precision", "code", "job", "watts", "sets", "shared"])
def test_a_users_column_with_a_name_of_ours_stays_a_setting(tmp_path, envscale, name):
    path, again = saved(tmp_path, f"workers,fps,{name}\n1,5,fp16\n1,9,fp32\n"), tmp_path / "b.csv"
    envscale("report", path, "-o", again)
    for table in (path, again):
        assert [row["fps"] for row in envscale.records("overview", table)] == [5, 9]
    assert list(load(path)[name]) == ["fp16", "fp32"]
