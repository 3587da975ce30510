import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppsvm_common.tables import read_table
from ppsvm_common.tables.writing import write_table


def written(path, columns, for_spreadsheet):
    write_table(path, columns, for_spreadsheet=for_spreadsheet)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_floats_read_back_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr("ppsvm_common.tables.writing._BATCH_CELLS", 999)
    random = np.random.default_rng(0)
    values = random.normal(size=3000) * 10.0 ** random.integers(-300, 29, 3000)
    values[5] = np.nan
    rows = written(tmp_path / "t.csv", {"x": values, "n": np.arange(3000)}, False)
    np.testing.assert_array_equal([float(row[0] or "nan") for row in rows[1:]], values)
    np.testing.assert_array_equal(read_table(tmp_path / "t.csv").numbers("x"), values)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("ab7.,;|\"' \t\r\n=#é-", min_size=1).map(str.strip).filter(bool), min_size=1, unique=True))
def test_any_ids_read_back_unchanged(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "ids.csv"
    rows = written(path, {"id": ids, "x": [1] * len(ids)}, False)
    assert [row[0] for row in rows[1:]] == ids
    assert read_table(path, known=["id"]).ids("id") == ids


def test_cells_make_a_clean_copy(tmp_path):
    (tmp_path / "in.csv").write_text("id;dose;income;ward\n007;1,5;1.234;a, b\nNA;?;2.000;\n7;1,234;12;None\n")
    table = read_table(tmp_path / "in.csv")
    rows = written(tmp_path / "t.csv", {name: table.cells(name) for name in table.names}, False)
    assert rows[1:] == [["007", "1.5", "1234", "a, b"], ["NA", "?", "2000", ""], ["7", "1.234", "12", "None"]]


def test_one_column_keeps_its_missing_rows(tmp_path):
    write_table(tmp_path / "t.csv", {"x": [1, None, 3]}, for_spreadsheet=False)
    np.testing.assert_array_equal(read_table(tmp_path / "t.csv").numbers("x"), [1, np.nan, 3])


def test_formulas_stay_text_in_a_spreadsheet(tmp_path):
    formulas, harmless = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"], ["-1", "+1", "<=50K", "-", "-1e-05"]
    rows = written(tmp_path / "t.csv", {"=name": formulas + harmless}, True)
    assert [row[0] for row in rows] == ["'=name", *(f"'{text}" for text in formulas), *harmless]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_table(path, {"x": ["\ud800"]}, for_spreadsheet=False)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
