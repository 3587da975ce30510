"""A dictionary's own faults, and what it makes of a table: levels, derived columns, a cohort and a site's settings."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppsvm.frames import table_from
from ppsvm_common.dictionary.entries import Dictionary, SiteColumn
from ppsvm_common.dictionary.interpretation import Interpretation
from ppsvm_common.dictionary.lines import dictionary_lines
from ppsvm_common.errors import BadInput
from ppsvm_common.tables import read_table

VISITS = pd.DataFrame(
    {
        "age": [45, 60, 61, np.nan, 85],
        "weight": [70, 0, 90, 55, -9],
        "height": [1.75, 1.8, 0, 1.6, 1.7],
        "came": ["2024-01-30", "2024-02-28", "", "2023-12-31", "2024-05-05"],
        "left": ["13/02/2024", "01/03/2024", "14/01/2024", "01/01/2024", "05/05/2024"],
        "dx": ["250.10", "V57", "428", "", "038.9"],
        "sex": ["F", "male", "2", "m", "other"],
    }
)


def parsed(text):
    return Dictionary.parse(tomllib.loads(text), "dictionary.toml")


def read(text, frame=VISITS, **site):
    site = {name: SiteColumn(**fields) for name, fields in site.items()}
    return Interpretation.of(table_from(frame), parsed(text), "id", None, site)


def levels(table, name):
    cells = table.categories(name)
    return [cells.levels[code] if code >= 0 else None for code in cells.codes]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 2", "version"),
        ('columns.a.kind = "integer"', "columns.a.kind"),
        ("columns.a.mising = [1]", "columns.a.mising"),
        ("columns.a.range = [5, 1]", "lowest, highest"),
        ("columns.a.range = [1, 2020-01-01]", "two numbers"),
        ('columns.a = {kind="category", unit="kg"}', "unit does not go"),
        ('columns.a.levels = {x=["p"], y=["p"]}', "two levels"),
        ('columns.a = {levels=["x"], missing=["x"]}', "both a level and missing"),
        ('columns.a = {kind="boolean", levels=["up", "down"]}', "false and one of true"),
        ('columns.Age = {}\ncolumns."age " = {}', "twice"),
        ('label = "y"\ncolumns.y.classes = ["a", "A"]', "differ only by case"),
        ("derived.a = {}", "one of log"),
        ('derived.a = {log="b", ratio=["b", "c"]}', "one of log"),
        ('derived.a = {prefix="b"}', "prefix and length"),
        ('derived.a = {bins="b", edges=[2, 1]}', "must rise"),
        ('derived.a = {bins="b", edges=[1], names=["x"]}', "2 bins"),
        ('derived.a.log = "b"\nderived.b.log = "a"', "derived from itself"),
        ("cohort.a = {}", "needs one of"),
        ('cohort.a.above = "os.system()"', "cohort.a.above"),
    ],
)
def test_a_faulty_dictionary_is_refused_by_its_key(text, cause):
    with pytest.raises(BadInput, match=cause):
        parsed(text)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(name=st.text(min_size=1, max_size=20), level=st.text(min_size=1, max_size=20))
def test_any_name_stays_text_in_a_line(name, level):
    fields = {"label": name, "columns": {name: {"levels": [level]}}, "cohort": {name: {"one_of": [level]}}}
    try:
        dictionary = Dictionary.parse(fields, "it")
    except BadInput:  # It is all spaces.
        return
    assert parsed("\n".join(dictionary_lines(dictionary))) == dictionary
    assert Dictionary.parse(dictionary.model_dump_json(), "it") == dictionary


def test_derived_numbers():
    found = read("""
        columns.weight.missing = [-9]
        derived.log_weight.log = "weight"
        derived.log1p = { log = "weight", plus = 1 }
        derived.per_metre.ratio = ["weight", "height"]
        derived.bmi.ratio = ["per_metre", "height"]
        derived.gap.difference = ["weight", "age"]
        derived.stay.days = ["came", "left"]
    """)
    expected = {
        "log_weight": np.log([70, np.nan, 90, 55, np.nan]),
        "log1p": np.log([71, 1, 91, 56, np.nan]),
        "bmi": [70 / 1.75**2, 0, np.nan, 55 / 1.6**2, np.nan],
        "gap": [25, -60, 29, np.nan, np.nan],
        "stay": [14, 2, np.nan, 1, 0],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found.table.numbers(name), values)
    assert "cannot be derived in 1 row" in found.remarks(["log_weight"])[0]


def test_derived_levels():
    table = read("""
        columns.dx.kind = "ignored"
        derived.band = { bins = "age", edges = [60, 80] }
        derived.chapter = { prefix = "dx", length = 3, levels = { sugar = [250], other = ["V57", "038"] } }
        derived.system = {bins="dx", edges=[250, 251, 390, 460], names=["rest", "sugar", "rest", "heart", "rest"]}
        derived.year = { bins = "came", edges = [2024-01-01], names = ["old", "new"] }
    """).table
    assert levels(table, "band") == ["under 60", "60 to under 80", "60 to under 80", None, "80 and over"]
    assert levels(table, "chapter") == ["sugar", "other", None, None, "other"]
    assert levels(table, "system") == ["sugar", None, "heart", None, "rest"]
    assert levels(table, "year") == ["new", "new", None, "old", "new"]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("cohort.age.above = 60", [3, 5]),
        ("cohort.age = { at_least = 60, below = 85 }", [2, 3]),
        ("cohort.age.at_most = 60\ncohort.came.above = 2024-02-01", [2]),
        ("cohort.age.present = false", [4]),
        ('cohort.dx.none_of = ["V57", 428]', [1, 4, 5]),
        ('columns.sex.levels = {female=["F", 2], male=["M"]}\ncohort.sex.one_of = "F"', [1, 3]),
        ('derived.stay.days = ["came", "left"]\ncohort.stay.at_least = 2', [1, 2]),
    ],
)
def test_cohort(text, rows):
    table = read(text).table
    assert [table.where(row) for row in range(table.rows)] == [f"the table row {row}" for row in rows]
    np.testing.assert_array_equal(table.numbers("height"), VISITS.height[np.array(rows) - 1])


def test_a_misspelled_level_of_a_cohort_or_ignored_column_is_named():
    found = read('cohort.sex.none_of = ["F", "femal"]\ncolumns.wieght.kind = "ignored"').remarks([])
    assert found[0].endswith(': "femal"') and '"wieght", but the column here is "weight"' in found[1]


@pytest.mark.parametrize("cells", [[1, 0, 1], ["t", "f", "t"], ["Yes", "no", "yes"]])
def test_a_condition_on_a_boolean_takes_any_spelling(cells):
    assert read('cohort.smoker.none_of = "yes"', {"smoker": cells}).table.rows == 1


def test_codes_and_bounds_meet_32_bit_floats():
    frame = {"v": np.array([7.1, 99.9, 7.0, 8.2], np.float32)}
    table = read("columns.v.missing = [99.9]\ncohort.v.at_least = 7.1", frame).table
    assert table.numbers("v").tolist() == pytest.approx([7.1, 8.2])


def test_arithmetic_on_a_date_is_refused():
    assert "Use `days`" in read('derived.stay.difference = ["left", "came"]').fault("stay").text


@pytest.mark.parametrize(
    ("separator", "cells", "one_way", "other_way"),
    [
        (",", "01/02/2020", "13/01/2020", "01/13/2020"),
        (",", "1.226", "1.5", "1,5"),
        (",", "EUR 1,226", "EUR 1.5", "EUR 1,5"),
        (";", "1.226", "1.5", "1,5"),
        ("\t", "1.226", "1", "1,5"),
    ],
)
@pytest.mark.parametrize("column", ["v", "other"])
def test_one_row_never_changes_what_the_others_mean(tmp_path, column, separator, cells, one_way, other_way):
    """It may cause a fault. Otherwise it would move a private sum by more than the noise allows for."""
    readings = set()
    for cell in one_way, other_way:
        frame = pd.DataFrame({"v": [cells] * 40, "other": "7"})
        frame.loc[3, column] = cell
        frame.to_csv(tmp_path / "t.csv", sep=separator, index=False)
        found = Interpretation.of(read_table(tmp_path / "t.csv"), parsed(""), "id", None)
        readings |= set() if found.fault("v") else {found.table.numbers("v")[0]}
    assert len(readings) < 2


def test_a_table_is_held_to_its_levels_and_ranges():
    frame = pd.DataFrame({"ward": ["a"] * 85 + ["b"] * 12 + ["c"] * 3, "dose": np.r_[np.linspace(0, 1, 99), 1.5]})
    found = read('columns.ward.levels = ["A"]\ncolumns.dose.range = [0, 1]', frame)
    assert levels(found.table, "ward") == ["A"] * 85 + [None] * 15 and not (found.fault("ward") or found.fault("dose"))
    ward, dose = found.remarks(["ward", "dose"])
    assert '"b" in 12 rows' in ward and '"c"' not in ward and 'in 1 row, such as "1.5"' in dose
    found = read('columns.ward.levels = ["b"]\ncolumns.dose.range = [0, 0.5]', frame)
    for name, secret in ("ward", '"a" in 85 rows'), ("dose", "in 50 rows"):
        assert secret in found.fault(name).text and not any(map(str.isdigit, found.fault(name).for_others().text))


def test_a_sites_names_codes_and_units():
    frame = {"Temp F": ["98,6", "-9999", "0,0", "212"], "sex": [1, 2, 0, 9], "fever": ["x"] * 4}
    table = read(
        'columns.fever.missing = [-9999]\ncolumns.sex.levels = ["f", "m"]',
        frame,
        fever={"name": "temp_f", "factor": 5 / 9, "offset": -160 / 9, "missing": [0]},
        sex={"codes": {"1": "m", "2": "f", "0": "2"}, "missing": [9]},
    ).table
    assert table.names == ("fever", "sex") and levels(table, "sex") == ["m", "f", None, None]
    np.testing.assert_allclose(table.numbers("fever"), [37, np.nan, np.nan, 100])
