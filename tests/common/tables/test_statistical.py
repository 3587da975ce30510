import ctypes
import struct
import sys
from datetime import date, datetime, time
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pyreadstat import _readstat_writer

from ppsvm_common.tables import FileOptions, read_table
from ppsvm_common.tables.statistical import _name_the_values

WRITERS = {
    "sav": partial(pyreadstat.write_sav, row_compress=True),
    "zsav": partial(pyreadstat.write_sav, compress=True),
    "por": pyreadstat.write_por,
    "dta": pyreadstat.write_dta,
    "old dta": partial(pyreadstat.write_dta, version=10),
    "xpt": partial(pyreadstat.write_xport, file_format_version=5),
    "xpt 8": pyreadstat.write_xport,
    "sas7bdat": pyreadstat.write_sas7bdat,
}


@pytest.fixture
def save(tmp_path):
    def saved(kind, columns, **metadata):
        path = tmp_path / "patients.data"
        WRITERS[kind](pd.DataFrame(columns), path, **metadata)
        return path

    return saved


def cells_of(table):
    return {name.lower(): list(table.cells(name)) for name in table.names}


def write_catalogue(path, formats):
    """pyreadstat cannot write a catalogue, but the ReadStat library inside it can."""
    library, pointer = ctypes.CDLL(_readstat_writer.__file__), ctypes.c_void_p
    library.readstat_writer_init.restype = library.readstat_add_label_set.restype = pointer
    with path.open("wb") as file:
        signature = ctypes.CFUNCTYPE(ctypes.c_ssize_t, pointer, ctypes.c_size_t, pointer)
        write = signature(lambda start, size, _: file.write(ctypes.string_at(start, size)))
        writer = pointer(library.readstat_writer_init())
        library.readstat_set_data_writer(writer, write)
        for name, labels in formats.items():
            textual = name.startswith("$")
            own = pointer(library.readstat_add_label_set(writer, 0 if textual else 5, name.encode()))
            for code, label in labels.items():
                if textual:
                    library.readstat_label_string_value(own, code.encode(), label.encode())
                else:
                    library.readstat_label_double_value(own, ctypes.c_double(code), label.encode())
        assert library.readstat_begin_writing_sas7bcat(writer, None) == library.readstat_end_writing(writer) == 0


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_is_told_by_content_and_gives_the_clean_files_cells(save, read, kind):
    columns = {
        "id": [1234567890123456.0, 2.0, 3.0],
        "marker": [4.35, np.nan, -0.1],
        "code": ["007", "", "V57.10"],
        "born": [date(1931, 3, 4), None, date(2021, 12, 31)],
        "seen": [datetime(2021, 3, 4, 5, 6, 10), datetime(1959, 1, 1), None],
        "woke": [time(5, 6, 7), None, time(0, 0)],
    }
    clean = """id,marker,code,born,seen,woke
1234567890123456,4.35,007,1931-03-04,2021-03-04 05:06:10,05:06:07
2,,,,1959-01-01 00:00:00,
3,-0.1,V57.10,2021-12-31,,00:00:00
"""
    assert cells_of(read_table(save(kind, columns))) == cells_of(read(clean))


@pytest.mark.parametrize("kind", ["por", "xpt"])
def test_numbers_in_another_base_read_back_exactly(save, kind):
    numbers = np.arange(-3000, 3000) / 100
    np.testing.assert_array_equal(read_table(save(kind, {"x": numbers})).numbers("x"), numbers)


@pytest.mark.parametrize("header", ["$FL2", "HEADER RECORD", "<stata"])
def test_a_text_file_that_starts_alike_is_text(read, header):
    assert read(f"{header},b\n1,2\n").names == (header, "b")


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_a_row_gets_the_same_labels_alone_as_among_many(save, kind):
    labels = {"sex": {1: "man", 2: "woman"}, "pain": {0: "none", 10: "worst"}, "age": {998: "refused", 999: "unknown"}}
    frame = pd.DataFrame({"sex": [2, 1, 3], "pain": [10, 4, 0], "age": [999, 61, 47]})
    whole = read_table(save(kind, frame, variable_value_labels=labels))
    assert cells_of(whole) == {"sex": ["woman", "man", "3"], "pain": ["10", "4", "0"], "age": ["999", "61", "47"]}
    (notice,) = whole.notices
    assert '"age" (998 = "refused", 999 = "unknown")' in notice and "sex" not in notice
    alone = read_table(save(kind, frame[:1], variable_value_labels=labels))
    assert cells_of(alone) == {name: cells[:1] for name, cells in cells_of(whole).items()}


@pytest.mark.parametrize(
    ("codes", "measure", "named"),
    [
        ([0, 1], "scale", True),
        ([-1, 1], "unknown", True),
        ([1, 2, 9], "unknown", True),
        ([-2, -1, 0, 1, 2], "ordinal", True),
        ([10, 20, 30], "unknown", True),
        ([1, 5], "nominal", True),
        ([1, 5], "unknown", False),
        ([1, 4, 7], "ordinal", False),
        ([0, 50, 100], "scale", False),
        ([1, 5, 8, 9], "unknown", False),
        ([18, 85], "unknown", False),
        ([0, 97, 98, 99], "nominal", False),
        ([-9, -8, -7], "unknown", False),
        ([999.9], "unknown", False),
    ],
)
def test_which_labels_name_a_columns_values(codes, measure, named):
    assert _name_the_values(list(map(float, codes)), measure) is named


def test_the_missing_codes_and_ranges_of_spss_are_missing(save):
    columns = {"smoker": [1, 2, 3], "sugar": [5.5, -4, 900], "ward": ["E", "X", "W"], "visits": [1, 2, 7]}
    missing = {"smoker": [3], "sugar": [{"lo": -9, "hi": -1}, 900], "ward": ["X"], "visits": [1, 2]}
    labels = {"smoker": {1: "yes", 2: "no", 3: "refused"}, "ward": {"E": "east"}, "visits": {1: "lost", 2: "refused"}}
    table = read_table(save("sav", columns, missing_ranges=missing, variable_value_labels=labels))
    expected = [["yes", "no", None], ["5.5", None, None], ["east", None, "W"], [None, None, "7"]]
    assert list(cells_of(table).values()) == expected and not table.notices


@pytest.mark.parametrize(("kind", "tag"), [("dta", "a"), ("sas7bdat", "A")])
def test_tagged_missing_codes_are_missing(save, kind, tag):
    labels = {"variable_value_labels": {"x": {tag: "refused"}}} if kind == "dta" else {}
    table = read_table(save(kind, {"x": [2.5, tag, 1.0]}, missing_user_values={"x": [tag]}, **labels))
    assert table.cells("x") == ["2.5", None, "1"]


def test_a_file_that_pandas_wrote_for_stata(tmp_path):
    weights = np.float32([70.1, np.nan])
    frame = pd.DataFrame({"kg": weights, "stage": pd.Categorical(["II", "I"]), "note": ["é" * 3000, "Zoë"]})
    frame.to_stata(tmp_path / "a.dta", write_index=False, version=118)
    table = read_table(tmp_path / "a.dta")
    stored = table.column("kg").take(np.arange(2))
    assert stored.dtype == np.float32 and stored[0] == weights[0] and np.isnan(stored[1])
    assert [table.cells("stage"), table.cells("note")] == [["II", "I"], list(frame.note)]


def test_a_catalogue_beside_a_sas_file_gives_its_labels(save, refusal):
    columns = {"sex": [2.0, 1.0], "ward": ["E", "W"], "age": [61.0, 47.0]}
    path = save("sas7bdat", columns, variable_format={"sex": "sexf8.", "ward": "$WARDF.", "age": "BEST12."})
    assert cells_of(read_table(path)) == {"sex": ["2", "1"], "ward": ["E", "W"], "age": ["61", "47"]}
    catalogue = path.with_suffix(".sas7bcat")
    write_catalogue(catalogue, {"SEXF": {1: "man", 2: "woman"}, "$WARDF": {"E": "east", "W": "west"}})
    assert cells_of(read_table(path)) == {"sex": ["woman", "man"], "ward": ["east", "west"], "age": ["61", "47"]}
    catalogue.write_bytes(catalogue.read_bytes()[:500])
    assert "catalogue" in refusal(lambda: read_table(path), "patients.sas7bcat").for_others().text


@pytest.mark.parametrize(
    ("kind", "spellings"),
    [
        (
            "dta",
            [
                ("%tdDD/NN/CCYY", 22343, "2021-03-04"),
                ("%td", 1e12, "1000000000000"),
                ("%tcCCYY-NN-DD_HH:MM", 86_400_250, "1960-01-02 00:00:00.25"),
                ("%tcHH:MM", 90_000_000, "1960-01-02 01:00:00"),
                ("%tw", 53, "1961-01-08"),
                ("%tm", -1, "1959-12-01"),
                ("%tq", 5, "1961-04-01"),
                ("%th", 3, "1961-07-01"),
                ("%ty", 2021, "2021"),
                ("%05.0f", 120, "00120"),
                ("%20.0g", 2.0**60, "1152921504606846976"),
            ],
        ),
        (
            "sav",
            [("MOYR8", 86_400 * 18, "1582-11-01"), ("DTIME11", 93_600, "26:00:00"), ("N5", 120, "00120")],
        ),
        (
            "sas7bdat",
            [
                ("MONYY7.", 31, "1960-02-01"),
                ("yymmdd10.", -1, "1959-12-31"),
                ("DTDATE9.", 86_400, "1960-01-02 00:00:00"),
                ("TIME8.", -90.5, "-00:01:30.5"),
                ("Z5.", 120, "00120"),
                ("DOLLAR8.2", 12.5, "12.5"),
            ],
        ),
    ],
)
def test_a_display_format_tells_dates_times_and_codes(save, kind, spellings):
    columns = {f"c{at}": [float(stored), np.nan] for at, (_, stored, _) in enumerate(spellings)}
    formats = {f"c{at}": display for at, (display, _, _) in enumerate(spellings)}
    table = read_table(save(kind, columns, variable_format=formats))
    assert list(cells_of(table).values()) == [[cell, None] for _, _, cell in spellings]


def test_text_in_another_encoding_needs_that_declared(save, refusal):
    path = save("xpt", {"town": ["Z#rich"]})
    path.write_bytes(path.read_bytes().replace(b"Z#rich", "Zürich".encode("latin-1")))
    assert "--encoding" in refusal(lambda: read_table(path)).text
    assert read_table(path, FileOptions(encoding="latin_1")).cells("town") == ["Zürich"]


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_cut_short_is_refused(save, refusal, kind):
    path = save(kind, {name: np.arange(9000) / 7 for name in "abc"})
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 480 * 240 + (160 if kind == "xpt 8" else 80)])
    assert "damaged or cut-short" in refusal(lambda: read_table(path)).for_others().text


def test_a_stata_file_that_lost_its_labels_is_refused(save, refusal):
    path = save("dta", {"sex": [1, 2]}, variable_value_labels={"sex": {1: "man", 2: "woman"}})
    path.write_bytes(path.read_bytes()[:-40])
    assert "damaged or cut-short" in refusal(lambda: read_table(path)).text


def test_a_crash_of_the_parser_is_an_error(save, refusal, tmp_path, monkeypatch):
    path = save("sav", {"a": [1.0]})
    (tmp_path / "pyreadstat.py").write_text("import os; os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert "damaged or cut-short SPSS file" in refusal(lambda: read_table(path)).text


def test_a_transport_file_of_two_tables_is_refused(save, refusal):
    path = save("xpt", {"a": [1.0, 2.0]})
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    assert "several SAS data sets" in refusal(lambda: read_table(path)).text


def test_the_stated_size_is_refused_before_any_row_is_read(save, refusal):
    path = save("sav", {"a": [1.0]})
    content = path.read_bytes().replace(struct.pack("<qq", 1, 1), struct.pack("<qq", 1, 30_000_000))
    path.write_bytes(content[:80] + struct.pack("<i", 30_000_000) + content[84:])
    assert "more than 20,000,000 rows" in refusal(lambda: read_table(path)).for_others().text


def test_a_file_without_rows_or_without_its_reader_is_refused(save, refusal, monkeypatch):
    path = save("dta", {"a": np.zeros(0)})
    assert "no rows" in refusal(lambda: read_table(path)).text
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "ppsvm[formats]" in refusal(lambda: read_table(path)).text
