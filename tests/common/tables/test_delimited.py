import gzip
import subprocess
import sys

import numpy as np
import pytest

from ppsvm_common import limits
from ppsvm_common.tables import read_table

HEADER = ["id", "dose", "income", "ward", "label"]
SIZES = pytest.mark.parametrize("count", [6, 1200], ids=["short", "long"])  # Each has its own reader.


def clean_rows(count):
    wards = ["None", "New York", "Zürich"]
    return [
        [f"{row:05}", "" if row == 3 else f"{1000.25 - row * 7}", f"{1001 + row * 3}", wards[row % 3], "ny"[row % 2]]
        for row in range(count)
    ]


def join(rows, separator=",", ending="\n"):
    return "".join(separator.join(row) + ending for row in rows)


def in_style(rows, marks):
    def respell(cell):
        return format(float(cell), ",").removesuffix(".0").translate(str.maketrans(",.", marks)) if cell else ""

    return [HEADER] + [[row[0], respell(row[1]), respell(row[2]), *row[3:]] for row in rows[1:]]


def quote(rows):
    return [[f'"{cell}"' for cell in row] for row in rows]


FORMS = {
    "plain": join,
    "tabs": lambda rows: join(rows, "\t"),
    "bars": lambda rows: join(rows, "|"),
    "runs of spaces": lambda rows: join(quote(rows), "   ", " \n"),
    "space after comma": lambda rows: join(rows, ", "),
    "space before quote": lambda rows: join(quote(rows), ", "),
    "bom and crlf": lambda rows: "\ufeff" + join(rows, ending="\r\n"),
    "cr": lambda rows: join(rows, ending="\r"),
    "no last newline": lambda rows: join(rows)[:-1],
    "gzip": lambda rows: gzip.compress(join(rows).encode()),
    "decimal comma": lambda rows: join(rows, ";").replace(".", ","),
    "grouped by points": lambda rows: join(in_style(rows, ".,"), ";"),
    "grouped by commas": lambda rows: join(quote(in_style(rows, ",."))),
    "grouped by spaces": lambda rows: join(in_style(rows, "\u00a0,"), ";"),
    "trailing separator": lambda rows: join(rows, ending=",\n"),
    "trailing separator below the header": lambda rows: join(rows[:1]) + join(rows[1:], ending=",\n"),
    "blank rows": lambda rows: join(rows[:3]) + "\n,,,,\n-,-,-,-,-\n" + join(rows[3:]) + "\n\n",
    "line of spaces": lambda rows: join(rows[:3]) + "  \n" + join(rows[3:]),
    "title": lambda rows: "Trial 7, second export\n\n" + join(rows),
    "padded title": lambda rows: "Trial 7,,,,\nSaved,2024,,,\n,,,,\n" + join(rows),
    "title of four cells": lambda rows: "Trial,north,Saved,today\n" + join(rows),
    "separator line": lambda rows: "sep=;\n" + join(rows, ";"),
    "comments": lambda rows: "# one, two\n" * 300 + join(rows),
}


@SIZES
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form, count):
    rows = clean_rows(count)
    table = read(FORMS[form]([HEADER, *rows]))
    assert table.names == tuple(HEADER)
    assert [table.kind(name) for name in HEADER[1:]] == ["number", "number", "text", "text"]
    assert table.ids("id") == [row[0] for row in rows]
    np.testing.assert_array_equal(table.numbers("dose"), [float(row[1] or "nan") for row in rows])
    np.testing.assert_array_equal(table.numbers("income"), [float(row[2]) for row in rows])
    wards = table.categories("ward")
    assert [wards.levels[code] for code in wards.codes] == [row[3] for row in rows]
    assert bool(table.notices) == ("title" in form or form in ("comments", "separator line"))


@SIZES
@pytest.mark.parametrize("ward", ["a", '"two\nlines"'])
def test_a_fault_names_its_true_line(read, refusal, count, ward):
    rows = clean_rows(count)
    rows[0][3], rows[-1][1] = ward, "4O"
    content = "Title\n\n" + join([HEADER, *rows[:2]]) + "\n,,,,\n" + join(rows[2:])
    table = read(content)
    refusal(lambda: table.kind("dose"), f"patients.csv line {len(content.splitlines())} ", '"4O"')


@SIZES
@pytest.mark.parametrize("row", ["9,1,2,a", "9,1,2,a,y,extra", '9,1,2,"a,y'])
def test_a_broken_row_is_refused(read, refusal, count, row):
    rows = clean_rows(count)
    refusal(lambda: read(join([HEADER, *rows[:-2]]) + row + "\n" + join(rows[-2:])), f"line {count} ")


@pytest.mark.parametrize(
    "content",
    ["1,2.5,a\n2,3.5,b\n", "1,2.5,a,\n2,3.5,b,\n", " 1  2.5 a\n 2  3.5 b\n", "1;2,5;a\n2;3,5;b\n", "x,s,a\nx,t,b\n"],
)
def test_a_file_without_a_header_keeps_its_first_row(read, content):
    table = read(content)
    assert (table.names, table.labels("label").levels) == (("x1", "x2", "label"), ("a", "b"))
    assert "no header" in table.notices[0]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("colour,size\nred,big\nred,small\n", ("colour", "size")),
        ("0,1,2\n.5,.6,1\n.7,.8,0\n", ("0", "1", "2")),
        ("400,450,500,y\n.5,.6,.1,1\n.7,.8,.2,0\n", ("400", "450", "500", "y")),
        (",a\n0,5\n1,6\n", ("Unnamed: 0", "a")),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', ("Unnamed: 0", "a", "b")),
        ("# a,b\n1,2\n3,4\n", ("a", "b")),
        ("PAR1\n1\n2\n", ("PAR1",)),
    ],
)
def test_unusual_headers(read, content, names):
    table = read(content)
    assert (table.names, table.rows) == (names, 2)


def test_a_known_column_settles_the_header(read):
    assert read("9.5,3.5,kind\n1,2,a\n3,4,b\n", known=["Kind"]).names == ("9.5", "3.5", "kind")


def test_an_unclear_decimal_mark_is_refused(read, refusal):
    refusal(lambda: read("a;b\n1,234;1\n2,500;2\n").kind("a"), "line 2", "1,234")
    refusal(lambda: read("a;b\n1,5;1\n2,5;1\n3.5;2\n").kind("a"), "line 4", "3.5")
    refusal(lambda: read("a;b\n932;1\n1.169;2\n").kind("a"), "line 3", "1.169")
    assert read("a;b\n932;1\n1.169;2.5\n").numbers("a").tolist() == [932, 1.169]


def test_a_list_in_one_cell_does_not_change_other_numbers(read):
    assert read('a,b\n1.234,"1,2"\n2.500,"3,4"\n').numbers("a").tolist() == [1.234, 2.5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("Age,b, age\n1,2,3\n", "two columns"),
        ("site,n\nx,1\ny,2\nTotal,3\n", "totals"),
        ("a,b\nZürich,1\n".encode("latin-1"), "UTF-8"),
        (b"a,b\n" + b"x,1\n" * 5000 + b"Z\xfcrich,1\n", "UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "cut short"),
    ],
    ids=range(8),
)
def test_an_unusable_file_names_the_cause(read, refusal, content, cause):
    assert cause in refusal(lambda: read(content), "patients.csv").for_others().text


def test_a_file_name_is_only_a_name(read, refusal, tmp_path):
    read("a,b\n1,2\n", "one.csv")
    assert read("a,b\n3,4\n", "o*'[n].csv").numbers("a").tolist() == [3]
    refusal(lambda: read_table(tmp_path / "*.csv"), str(tmp_path))
    refusal(lambda: read_table(tmp_path), tmp_path.name)


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_ROWS", 99), ("MAX_COLUMNS", 4), ("MAX_CELLS", 499), ("MAX_TABLE_BYTES", 2000)]
)
def test_limits_hold_before_the_rows_are_kept(read, refusal, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    monkeypatch.delattr("ppsvm_common.tables.header_detection.TableLayout.gather")
    content = gzip.compress(join([HEADER, *clean_rows(100)]).encode())
    assert f"more than {value:,}" in refusal(lambda: read(content)).for_others().text


def test_an_endless_line_is_refused(read, refusal):
    assert (
        "a line of over"
        in refusal(lambda: read(gzip.compress(b"1" * (limits.MAX_LINE_BYTES + 1), 1))).for_others().text
    )


def test_pandas_is_never_imported(tmp_path):
    (tmp_path / "in.csv").write_text(FORMS["blank rows"]([HEADER, *clean_rows(1200)]))
    script = """
import pathlib, sys
from ppsvm_common.tables.writing import write_table
from ppsvm_common.tables import read_table
table = read_table(pathlib.Path("in.csv"))
for name in table.names:
    table.kind(name), table.categories(name), table.looks_like_id(name)
write_table(pathlib.Path("out.csv"), {"id": table.ids("id"), "dose": table.numbers("dose")}, for_spreadsheet=True)
sys.exit("pandas" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
