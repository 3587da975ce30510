import datetime
import gzip
import io
import random
import sys
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from ppsvm.frames import table_from
from ppsvm_common import limits
from ppsvm_common.errors import BadInput
from ppsvm_common.tables import FileOptions

DATA = {"id": [2**53 + 1, 2, 3], "dose": [0.1, None, 7.0], "ward": ["a b", None, "None"], "label": [1, 0, 1]}
ARFF = """% A comment
@RELATION trial
@attribute id integer
@attribute 'dose' REAL
@attribute ward {'a b', None}
@attribute label {0, 1}
@data
9007199254740993,0.1,'a b',1
% Another
2, ?, ?, 0
{0 3, 1 7, 2 None, 3 1}
"""


def frame():
    return pd.DataFrame(DATA)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


ROWS = [list(DATA), *([str(row[0]), *row[1:]] for row in zip(*DATA.values(), strict=True))]
SOURCES = {
    "dict": lambda read: table_from(DATA),
    "pandas": lambda read: table_from(frame()),
    "pandas with nullable types": lambda read: table_from(frame().convert_dtypes()),
    "polars": lambda read: table_from(pl.DataFrame(DATA)),
    "parquet": lambda read: read(frame().to_parquet()),
    "parquet with categories": lambda read: read(frame().astype({"ward": "category"}).to_parquet(row_group_size=2)),
    "xlsx": lambda read: read(workbook(notes=[["Read me"], ["first"]], data=[["Title"], [], *ROWS])),
    "xlsx with a code book": lambda read: read(workbook(codes=[["of", "is"], ["label", "y"]], data=ROWS), known=["id"]),
    "arff": lambda read: read(ARFF),
    "arff with tabs and comments": lambda read: read(
        ARFF.replace(",0.1,'a b',1", "\t0.1 \t'a b',\t1 % it's one").replace("1}\n", "1}% two\n").replace("0 3", "0\t3")
    ),
    "gzipped arff": lambda read: read(gzip.compress(ARFF.replace("\n", "\r\n").encode("utf-8-sig"))),
}


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_gives_the_same_table(read, source):
    table = SOURCES[source](read)
    assert table.names == tuple(DATA)
    assert table.ids("id") == ["9007199254740993", "2", "3"]
    np.testing.assert_array_equal(table.numbers("dose"), [0.1, np.nan, 7])
    wards = table.categories("ward")
    assert (wards.levels, wards.codes.tolist()) == (("None", "a b"), [1, -1, 0])
    assert table.labels("label").levels == ("0", "1")


def test_an_array_is_copied_and_its_columns_numbered():
    array = np.array([[1.5, 2], [3, np.nan]])
    table = table_from(array)
    array[:] = 0
    assert table.names == ("x1", "x2")
    np.testing.assert_array_equal(table.numbers("x2"), [2, np.nan])


@pytest.mark.parametrize("data", [np.zeros(3), {}, {"a": [1], "b": [1, 2]}, {"a": 1}, "table.csv", np.zeros((0, 2))])
def test_what_is_not_a_table_is_refused(refusal, data):
    assert "table" in str(refusal(lambda: table_from(data)))


def test_libsvm_columns_are_named_by_their_index(read):
    table = read("# A comment\n-1\n+1 1:0.5 3:-2 \n\n-1 2:4 # Another\n")
    assert table.names == ("x1", "x2", "x3", "label")
    assert [table.numbers(name).tolist() for name in ("x1", "x3", "x9")] == [[0, 0.5, 0], [0, -2, 0], [0, 0, 0]]
    assert table.labels("label").levels == ("-1", "+1")
    assert table.where(2) == "patients.csv line 5"
    assert read("1 0:3 1:4\n").names == ("x0", "x1", "label")


def test_faults_name_their_place(read, refusal):
    refusal(lambda: read("1 1:2\n1 1:x\n1 1:2\n"), "line 2")
    refusal(lambda: read(ARFF.replace("2, ?, ?", "2, ?, c")), "line 10")
    refusal(lambda: read(ARFF.replace("2, ?", "2, 4O")).numbers("dose"), "line 10", "4O")
    refusal(lambda: read(workbook(data=[[], [], [None, "a", "b"], [None, 1, "4O"]])).numbers("b"), "row 4", "4O")


def test_two_sheets_of_data_are_ambiguous(read, refusal):
    refusal(lambda: read(workbook(north=ROWS, south=ROWS), known=["id"]), '"north", "south"')


def test_damaged_files_are_refused(read, refusal):
    assert "damaged" in refusal(lambda: read(frame().to_parquet()[:-20])).for_others().text
    assert "damaged" in refusal(lambda: read(workbook(data=ROWS)[:-40])).for_others().text


def test_limits_hold_in_every_format(read, refusal, monkeypatch):
    assert "columns" in refusal(lambda: read("1 2000000000:1\n")).for_others().text
    monkeypatch.setattr(limits, "MAX_CELLS", 11)
    for content in (frame().to_parquet(), workbook(data=ROWS), ARFF):
        assert "more than 11 cells" in refusal(lambda content=content: read(content)).for_others().text


def test_an_absent_reader_names_the_extra(read, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "arff", None)
    monkeypatch.delitem(sys.modules, "ppsvm_common.tables.weka", raising=False)
    assert "ppsvm[formats]" in refusal(lambda: read(ARFF)).for_others().text


def test_a_workbook_takes_its_settings(read, refusal):
    content = workbook(north=ROWS, south=[["x", "y"], [1.5, "b"], ["kg", "m"], [1.234, "1.234"], ["2,5", "1,234"]])
    table = read(content, options=FileOptions(sheet="South", header_line=2, data_line=4, decimal=",", separator=";"))
    assert (table.names, table.notices) == (("1.5", "b"), ())
    assert [table.numbers(name).tolist() for name in table.names] == [[1.234, 2.5], [1234, 1.234]]
    error = refusal(lambda: read(content, options=FileOptions(sheet="east")), '"north", "south"')
    assert "sheet in party.toml or --sheet" in error.for_others().text


def test_more_header_in_a_workbook_is_refused(read, refusal):
    rows = [["age", "dose"], ["Your age", "Daily dose"], ["years", "mg"], *([30 + row, row / 2] for row in range(9))]
    content = workbook(codes=[["of", "is"], ["label", "y"]], data=rows)
    refusal(lambda: read(content, known=["age"]), "rows 2 and 3 look like more header")
    assert read(content, options=FileOptions(data_line=4), known=["age"]).numbers("age").tolist() == [*range(30, 39)]


MOMENTS = {
    "2024-02-29": datetime.date(2024, 2, 29),
    "2024-02-29 13:05:09": datetime.datetime(2024, 2, 29, 13, 5, 9),
    "13:05:09": datetime.time(13, 5, 9),
}


def parquet(**columns):
    pyarrow.parquet.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def test_dates_and_booleans_arrive_as_text(read):
    table = read(workbook(data=[["a", "b", "c", "d", "e"], [*MOMENTS.values(), True, False]]))
    assert [table.column(name).text[0].as_py() for name in table.names] == [*MOMENTS, "True", "False"]
    table = read(parquet(**{text: [value] for text, value in MOMENTS.items()}))
    assert [table.column(name).text[0].as_py().removesuffix(".000000") for name in table.names] == list(MOMENTS)


def test_a_sheet_is_measured_by_its_values(read, refusal):
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=ROWS)))
    book["data"]["AMJ1048576"].number_format = "0.00"
    book.save(formatted := io.BytesIO())
    assert read(formatted.getvalue()).rows == 3
    book = openpyxl.Workbook(write_only=True)  # This states no dimension.
    sheet = book.create_sheet()
    for row in [*ROWS, *[[]] * 5000, [None] * 10_000 + ["far"]]:
        sheet.append(row)
    book.save(stray := io.BytesIO())
    assert "stray cell" in str(refusal(lambda: read(stray.getvalue())))


def test_parquet_types(read, refusal):
    key = uuid.UUID(int=2**127 + 5)
    keys, doses = pa.array([key.bytes, None], pa.uuid()), pa.array([0.1, None], pa.float32())
    table = read(parquet(visits=[[1], [2, 3]], key=keys, dose=doses, notes=[{"a": 1}, None]))
    assert table.column("key").text.to_pylist() == [str(key), ""]
    np.testing.assert_array_equal(table.column("dose").take(np.arange(2)), np.float32([0.1, np.nan]), strict=True)
    assert "neither numbers nor text" in str(refusal(lambda: table.numbers("Visits")))


def test_a_parquet_column_is_read_across_batches_and_row_groups(read):
    rows, stream = 70_000, io.BytesIO()
    columns = {"a.b": [*range(rows - 1), None], "a": [{"b": 1.5}] * rows, "c": [*np.arange(rows - 1) / 2, None]}
    pyarrow.parquet.write_table(pa.table(columns), stream, row_group_size=30_000)
    table, expected = read(stream.getvalue()), np.append(np.arange(rows - 1), np.nan)
    np.testing.assert_array_equal(table.numbers("a.b"), expected)
    np.testing.assert_array_equal(table.numbers("c"), expected / 2)


def test_parquet_columns_of_one_name_are_refused(read, refusal):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pa.table([[1.5], [2.5]], names=["dose", "dose"]), stream)
    assert "two columns" in str(refusal(lambda: read(stream.getvalue())))


def test_ids_are_checked_across_batches(read, refusal):
    ids = list(range(70_000))
    assert read(parquet(id=ids)).ids("id") == list(map(str, ids))
    refusal(lambda: read(parquet(id=[*ids, 12])).ids("id"), '"12"', "row 70001", "row 13")


def test_a_parquet_time_with_a_zone_needs_no_database_of_zones(read):
    times = pa.array([86_460, None], pa.timestamp("ms", "No/Such_Zone"))
    assert read(parquet(at=times)).cells("at") == ["1970-01-01 00:01:26.460Z", None]


def test_a_percent_sign_in_an_arff_value_is_no_comment(read):
    table = read("@relation r\n@attribute a string\n@attribute b string % Two\n@data\n50%, %x\n'a % b','c\td'\n")
    assert [table.ids(name) for name in table.names] == [["50%", "a % b"], ["%x", "c d"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ARFF.replace("?, 0", "?, 0, {5}"), "line 10 gives a row a weight"),
        (ARFF.replace("3 1}", "3 1}, {0.5}"), "line 11 gives a row a weight"),
        (ARFF.replace("2, ?", "'C:\\data', ?"), "write \\ as \\\\"),
        ("@relation\n", "line 1 is not valid ARFF"),
        ("@relation r\n@attribute\n", "line 2 is not valid ARFF"),
        ("1,2 1:0.5\n2 2:1\n", "line 1 has several labels"),
        ("2 1:0.5\n1,2 2:1\n", "line 2 has several labels"),
        ("1 0:1 1:4 2:6\n-1 0:2 1:6 2:18\n", "precomputed kernel"),
        ("1 0:? 1:4 2:6\n", "not in LIBSVM format"),
    ],
    ids=range(9),
)
def test_a_variant_that_cannot_be_used_is_named(read, refusal, content, cause):
    assert cause in str(refusal(lambda: read(content)))


def test_libsvm_is_told_from_csv(read):
    np.testing.assert_array_equal(read("1 1:nan 2:3\n-1 1:2\n").numbers("x1"), [np.nan, 2])
    assert read("seen\n2024-01-02 10:30\n2024-01-03 11:30\n", options=FileOptions(separator=",")).names == ("seen",)


def damaged(draw, content):
    start = draw.randrange(len(content))
    patch = draw.choice([b"", draw.randbytes(1), bytes([draw.choice(b"\"',\n {}%:\\<9")]), draw.randbytes(4)])
    return content[:start] + patch + content[start + draw.choice([len(patch), len(patch), 0, 7, len(content)]) :]


def damaged_inside(draw, content):
    """Damage one part of a zip archive, and keep its checksum right."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        chosen = draw.choice([name for name in old.namelist() if name.startswith("xl/") and "theme" not in name])
        for name in old.namelist():
            new.writestr(name, damaged(draw, old.read(name)) if name == chosen else old.read(name))
    return result.getvalue()


TEXT = 'Title\nid,dose,ward\n1,0.5,"a, ""b"""\r\n2,, Zürich\n3,7,c,\n'
SAMPLES = {
    "csv": (TEXT.encode(), damaged),
    "spaces": (TEXT.replace(",", "  ").encode("cp1252"), damaged),
    "utf-16": (TEXT.encode("utf-16"), damaged),
    "gzip": (gzip.compress(TEXT.encode(), mtime=0), damaged),
    "arff": (ARFF.encode(), damaged),
    "libsvm": (b"1 1:0.5 3:-2\n-1 qid:1 2:4 # A comment\n", damaged),
    "parquet": (parquet(**DATA, day=[datetime.date(2024, 1, 2)] * 3, visits=[[1], [], [2]]), damaged),
    "xlsx": (workbook(data=ROWS), damaged),
    "xlsx parts": (workbook(data=[*ROWS, [*MOMENTS.values(), True]]), damaged_inside),
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_damaged_file_is_read_or_refused(read, sample):
    draw, (content, damage) = random.Random(0), SAMPLES[sample]
    for _ in range(150):
        try:
            table = read(damage(draw, content))
            assert all(len(table.cells(name)) == table.rows for name in table.names)
        except BadInput as error:
            assert error.public
