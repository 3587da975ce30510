import csv
import gzip
import io
import random
import subprocess
import sys

import numpy as np
import pytest

from ppsvm_common import limits
from ppsvm_common.tables import FileOptions, delimited, read_table, textfile

HEADER = ["id", "dose", "income", "ward", "label"]
SIZES = pytest.mark.parametrize("count", [6, 1200], ids=["short", "long"])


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
    "spaces around quotes": lambda rows: join(quote(rows), "  ,  "),
    "utf-16": lambda rows: join(rows, "\t", "\r\n").encode("utf-16"),
    "big-endian utf-16, gzipped": lambda rows: gzip.compress(("\ufeff" + join(rows)).encode("utf-16-be")),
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
    refusal(lambda: table.numbers("dose"), f"patients.csv line {len(content.splitlines())} ", '"4O"')


@SIZES
@pytest.mark.parametrize("row", ["9,1,2,a", "9,1,2,a,y,extra", '9,1,2,"a,y', '9,"1"5,2,a,y', '9,1,2,a,"y'])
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
    refusal(lambda: read("a;b\n1,234;1\n2,500;2\n").numbers("a"), "line 2", "1,234")
    refusal(lambda: read("a;b\n1,5;1\n2,5;1\n3.5;2\n").numbers("a"), "line 4", "3.5")
    refusal(lambda: read("a;b\n932;1\n1.169;2\n").numbers("a"), "line 3", "1.169")
    assert read("a;b\n932;1\n1.169;2.5\n").numbers("a").tolist() == [932, 1.169]


def test_a_list_in_one_cell_does_not_change_other_numbers(read):
    assert read('a,b\n1.234,"1,2"\n2.500,"3,4"\n').numbers("a").tolist() == [1.234, 2.5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ('"a\nb"\n', "no rows"),
        (b"\xef\xbb\xbfa,b\nZ\xfcrich,1\n", "neither text"),
        ("Age,b, age\n1,2,3\n", "two columns"),
        ("site,n\nx,1\ny,2\nTotal,3\n", "totals"),
        (random.Random(0).randbytes(5000), "neither text"),
        (b"\x01\x02\xff\x03,\xe9\n\x05,\x04\n", "neither text"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "cut short"),
    ],
    ids=range(10),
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
    monkeypatch.delattr(delimited, "_gather")
    content = gzip.compress(join([HEADER, *clean_rows(100)]).encode())
    assert f"more than {value:,}" in refusal(lambda: read(content)).for_others().text


def test_an_endless_line_is_refused(read, refusal):
    assert (
        "a line of over"
        in refusal(lambda: read(gzip.compress(b"1" * (limits.MAX_LINE_BYTES + 1), 1))).for_others().text
    )


def test_a_table_that_the_machine_cannot_hold_is_refused_before_it_is_parsed(read, refusal, monkeypatch):
    monkeypatch.setenv(limits.MEMORY_VARIABLE, "0.1")
    monkeypatch.delattr(delimited, "_gather")
    text = "a,b,c,d,e,f,g,h,i,j\n" + "1,2,3,4,5,6,7,8,9,0\n" * 1_000_000
    refusal(lambda: read(text), "10,000,000 cells", "0.12 GB", "room for 0.1 GB")


def test_pandas_and_numba_are_never_imported(tmp_path):
    (tmp_path / "in.csv").write_text(FORMS["blank rows"]([HEADER, *clean_rows(1200)]))
    script = """
import pathlib, sys
from ppsvm_common.tables.writing import write_table
from ppsvm_common.tables import FileOptions, delimited, read_table, textfile
table = read_table(pathlib.Path("in.csv"))
for name in table.names:
    table.categories(name)
write_table(pathlib.Path("out.csv"), {"id": table.ids("id"), "dose": table.numbers("dose")}, for_spreadsheet=True)
sys.exit("pandas" in sys.modules or "numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def cells(table):
    return [list(row) for row in zip(*(table.column(name).text.to_pylist() for name in table.names), strict=True)]


def random_text(draw, separator, count):
    """Rows of three cells under a header, with every kind of quoting and, now and then, a fault."""

    def cell():
        if draw.random() < 0.5:
            inner = draw.choices(["a", "é", " ", '""', separator, "\n", "\r\n", "\r", "-"], k=draw.randrange(5))
            return " " * draw.choice([0, 0, 1, 70]) + '"' + "".join(inner) + '"'
        return draw.choice(["x", "1.5", "5'10\"", 'a""b', "\ufeffz", "-", *([] if separator == " " else ["", ' a "b'])])

    def row():
        if draw.random() < 0.1:
            return draw.choice(["", "  ", separator * draw.randrange(6), f'""{separator}--'])
        return separator.join([cell(), cell(), cell(), *draw.choice([[], [], [""], ['""', "-"]])])

    rows = [separator.join("abc"), separator.join("123"), *(row() for _ in range(count))]
    if draw.random() < 0.4:
        fault = draw.choice([['"1"5', "2", "3"], ["1", "2", '"3'], ['""x', "2", "3"], ["1", "2"], list("1234")])
        rows.insert(draw.choice([len(rows), draw.randrange(2, len(rows))]), separator.join(fault))
    return "".join(row + draw.choice(["\n", "\r\n", "\r"]) for row in rows)[: draw.choice([None, -1])]


def read_by_python(text, separator):
    """Return each row's line and cells as the `csv` module reads them, or the first line with a fault."""
    lines = io.StringIO(text, newline="")
    lines = (line.strip() + "\n" for line in lines) if separator == " " else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for row in reader:
            filled = [bool(cell.strip().strip("-")) for cell in row]
            if any(filled) and (len(row) < 3 or any(filled[3:])):
                return line
            if any(filled):
                rows.append((line, [cell.strip() for cell in row[:3]]))
            line = reader.line_num + 1
    except csv.Error:
        return line
    return rows[1:]


@pytest.mark.parametrize("separator", ",\t; ")
@pytest.mark.parametrize(("count", "files"), [(4, 80), (1500, 4)], ids=["short", "long"])
def test_any_file_is_read_as_the_csv_module_reads_it(read, refusal, monkeypatch, separator, count, files):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1)
    monkeypatch.setattr(textfile, "BLOCK_BYTES", 101)
    draw = random.Random(count)
    options = FileOptions(separator=separator, header_line=1, data_line=2)
    for _ in range(files):
        text = random_text(draw, separator, count)
        if isinstance(expected := read_by_python(text, separator), int):
            refusal(lambda text=text: read(text, options=options), f"line {expected} ")
        else:
            table = read(text, options=options)
            assert cells(table) == [row for _, row in expected]
            assert list(map(table.where, range(table.rows))) == [f"patients.csv line {line}" for line, _ in expected]


def test_a_cell_may_be_longer_than_a_block_but_not_endless(read, refusal, monkeypatch):
    note = "word,\n" * 400_000
    text = "a,b\n" + "1,x\n" * 300 + f'2,"{note}"\n3,y\n'
    assert cells(read(text))[-2:] == [["2", note.strip()], ["3", "y"]]
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 2**19)
    for ending in text, text[:700_000] + '"\n3,y\n', text.replace('"\n3', "\n3"):
        refusal(lambda ending=ending: read(ending), "line 302 starts a row of over 524,288 bytes")


def test_a_large_gzipped_file_is_measured_and_then_read(read, monkeypatch):
    monkeypatch.setattr(textfile, "_KEPT_BYTES", 4)
    assert cells(read(gzip.compress(b"a,b\n1,2\n"))) == [["1", "2"]]


@pytest.mark.parametrize("count", [0, 300_000])
@pytest.mark.parametrize("ward", ["Zürich", "é", "€ §¤±µ", "Œuvre “x”"])
def test_one_accent_tells_windows_1252(read, count, ward):
    table = read(("n,ward\n" + "1,x\n" * count + f"2,{ward}").encode("cp1252"), known=["ward"])
    assert table.column("ward").text[count].as_py() == ward
    assert "Windows-1252" in table.notices[0] and "encoding in party.toml or --encoding" in table.notices[0]


@pytest.mark.parametrize("ward", ["Ã©Ã©Â\x81", "\x01\x02\x1b$B", "日本語ж§¤±", "coding: cp1252 é", "+/v8"])
def test_valid_utf8_is_read_as_utf8_however_odd(read, ward):
    table = read(f"n,ward\n1,{ward}\n")
    assert (cells(table), table.notices) == ([["1", ward]], ())


def test_a_stated_encoding_is_used(read, refusal):
    for encoding in "windows-1250", "utf-16-le", "utf-8-sig":
        table = read("n,ward\n1,Łódź\n".encode(encoding), options=FileOptions(encoding=encoding))
        assert (table.names, cells(table), table.notices) == (("n", "ward"), [["1", "Łódź"]], ())
    assert "--encoding" in str(refusal(lambda: read(b"a\n\xfc\n", options=FileOptions(encoding="utf-8"))))


@pytest.mark.parametrize(
    ("content", "options", "names", "line"),
    [
        ("a;x:b\n1:2\n", {"separator": ":"}, ("a;x", "b"), 2),
        ("a,x b,y\n1\t  2\n", {"separator": " "}, ("a,x", "b,y"), 2),
        ('"Trial" 7\nx,y\n7.5,8.5\n\n1,2\n', {"header_line": 3}, ("7.5", "8.5"), 5),
        ("x,y\n" * 300 + "a,b\n1,2\n", {"header_line": 301}, ("a", "b"), 302),
        ("a,b\n" + "x,y,z\n" * 300 + "1,2\n", {"header_line": 1, "data_line": 302}, ("a", "b"), 302),
        ('Title\na,b\n"kg" a day\n1,2\n', {"data_line": 4}, ("a", "b"), 4),
        ("a,b\n1,2\n", {"header_line": 0, "data_line": 2}, ("x1", "label"), 2),
        ("Title\n1,2\n", {"data_line": 2}, ("x1", "label"), 2),
        ("a,b\n1,2\n", {"sheet": "north", "database": "trial"}, ("a", "b"), 2),
    ],
    ids=range(9),
)
def test_a_stated_layout_is_used(read, content, options, names, line):
    table = read(content, options=FileOptions(**options))
    assert (table.names, cells(table), table.where(0)) == (names, [["1", "2"]], f"patients.csv line {line}")
    assert table.separator == options.get("separator", ",")


def test_a_header_line_of_0_keeps_every_row(read):
    assert cells(read("x,y\n1,2\n", options=FileOptions(header_line=0))) == [["x", "y"], ["1", "2"]]


@pytest.mark.parametrize(("decimal", "values"), [(",", [1234, 1.234]), (".", [1.234, 1234])])
def test_a_stated_decimal_mark_is_used(read, decimal, values):
    table = read("a;b\n1.234;x\n1,234;y\n", options=FileOptions(decimal=decimal))
    assert (table.numbers("a").tolist(), table.column("a").decimal) == (values, decimal)


@pytest.mark.parametrize(
    "options", [{"header_line": 2}, {"header_line": 10**30}, {"data_line": 9}, {"header_line": 3, "data_line": 3}]
)
def test_a_stated_line_that_cannot_be_right_is_named(read, refusal, options):
    error = refusal(lambda: read("a,b\n\n1,2\n", options=FileOptions(**options)))
    assert f"{list(options)[-1]} in party.toml" in error.for_others().text


SURVEY = [[str(30 + row), f"{row % 7}.5", ["no", "yes"][row % 2], ["ill", "well"][row % 3 > 0]] for row in range(40)]


@pytest.mark.parametrize(
    ("more", "lines"),
    [
        ("Your age,Marker level,Do you smoke?,Outcome\nQ1,Q2,Q3,Q4", "lines 2 and 3 look"),
        (",,Do you smoke?,Outcome\n,,Q3,Q4", "lines 2 and 3 look"),
        ("Age,Marker,Smoker,Outcome\nyears,mg/dL,,\n" + ",".join(['"{""ImportId"":""QID1""}"'] * 4), "lines 2 to 4"),
        ("years,mg/dL,,", "line 2 looks"),
        ("years,%,,", "line 2 looks"),
        ("1. Your age,2. Marker level,3. Do you smoke?,4. The outcome", "line 2 looks"),
        ("years,,,", "line 2 looks"),
        ("cm,cm,-,-", "line 2 looks"),
        ("1,2,3,4", "line 2 looks"),
    ],
)
def test_more_header_is_refused_until_the_data_line_is_stated(read, refusal, more, lines):
    content = f"age,marker,smoker,label\n{more}\n{join(SURVEY)}"
    data_line = more.count("\n") + 3
    error = refusal(lambda: read(content), lines, f"--data-line to {data_line}.")
    assert "data_line in party.toml or --data-line" in error.for_others().text
    assert not any(map(str.isdigit, error.for_others().text))
    assert cells(read(content, options=FileOptions(data_line=data_line))) == SURVEY


@pytest.mark.parametrize(
    "row",
    [
        "4O,1.5,no,ill",
        "forty,1.5,never,sick",
        "UNK,UNK,,",
        ".a,.b,.c,.d",
        "#NULL!,#DIV/0!,#NULL!,ill",
        "refused,refused,no,ill",
        "forty,high,no,ill",
        ">89,<0.1,,",
        ",,former,",
        "?,?,YES,Ill",
    ],
)
def test_an_odd_first_row_is_not_more_header(read, row):
    assert cells(read(f"age,marker,smoker,label\n{row}\n{join(SURVEY)}")) == [row.split(","), *SURVEY]
