import gzip
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from ppsvm.frames import table_from
from ppsvm_common import limits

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
