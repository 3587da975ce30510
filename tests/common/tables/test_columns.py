import numpy as np
import pytest

from ppsvm.frames import table_from
from ppsvm_common import limits
from ppsvm_common.spelling import column_key, label_key, sort_labels
from ppsvm_common.text import printable


def column(cells, name="c"):
    return table_from({name: cells})


def spelled(categories):
    return [categories.levels[code] if code >= 0 else None for code in categories.codes]


@pytest.mark.parametrize("marker", ["", " ", "?", "NA", "n/a", "NaN", "NULL", "#N/A", ".", "-", "None"])
def test_missing_markers_among_numbers(marker):
    table = column(["+1", marker, " .5", "-1e3"])
    np.testing.assert_array_equal(table.numbers("c"), [1, np.nan, 0.5, -1000])


def test_categories_agree_between_sites():
    cells = ["1", "1.0", "+1", "007", "7", " a ", "A", "None", "?", "", "e\u0301", "é", "TRUE", "1E5", ".50"]
    expected = ["1", "1", "1", "007", "7", "a", "A", "None", None, None, "é", "é", "True", "1E5", "0.5"]
    assert spelled(column(cells).categories("c")) == expected


def test_limits_on_levels(refusal):
    many = column([f"k{number}" for number in range(limits.MAX_LEVELS + 1)])
    assert "--drop" in refusal(lambda: many.categories("c")).for_others().text
    assert "--label" in refusal(lambda: many.labels("c")).for_others().text
    assert "--drop" in refusal(lambda: column(["a", "é" * 121]).categories("c"), "row 2").for_others().text


def test_labels_keep_their_spelling(refusal):
    assert spelled(column(["+1", " -1", "?", "1.0"]).labels("c")) == ["+1", "-1", None, "1.0"]
    refusal(lambda: column(["Yes", "no", "yes"]).labels("c"), '"Yes"', '"yes"', "row 3")


@pytest.mark.parametrize(
    ("spellings", "key"),
    [(["1", "1.0", "+1", "1.", "1.000e+00"], "1"), (["<=50K", " <=50k. "], "<=50k"), (["-0.0", "0"], "0")],
)
def test_label_key(spellings, key):
    assert {label_key(spelling) for spelling in spellings} == {key}


def test_sort_labels():
    assert sort_labels(["10", "+1", "-1", "2"]) == ["-1", "+1", "2", "10"]
    assert sort_labels(["b", "10", "2"]) == ["10", "2", "b"]


def test_ids_are_exact_text(read):
    ids = ["007", "7", "7.0", "NA", "9007199254740992", "9007199254740993"]
    table = read("id,x\n" + "".join(f"{each},1\n" for each in ids))
    assert table.ids("id") == table.cells("id") == ids


def test_blank_and_repeated_ids_leave_only_as_kinds(read, refusal):
    repeated = refusal(lambda: read("id,x\np1,1\np7,1\np7,2\n").ids("id"), '"p7"', "line 3", "line 4")
    blank = refusal(lambda: read("id,x\np1,1\n,1\n,2\n").ids("id"), "line 3")
    assert "1 of 3" in repeated.text and "2 of 3" in blank.text
    assert repeated.for_others().text == 'id column "id" repeats an earlier id.'
    assert blank.for_others().text == 'id column "id" is blank in at least one row.'


def test_names_match_whatever_their_case_and_spacing(refusal):
    table = column([1], " Blood  Pressure")
    assert table.names == ("Blood Pressure",)
    assert table.has("blood_pressure") and column_key("BLOOD PRESSURE") == column_key(table.names[0])
    refusal(lambda: table.numbers("blood presure"), 'Did you mean "Blood Pressure"?')


def test_text_cannot_steer_a_terminal(refusal):
    assert printable("Zürich\x1b[2J\n\u202e") == "Zürich\\x1b[2J\\n\\u202e"
    assert "\x1b" not in str(refusal(lambda: column(["1", "\x1b[2J"]).numbers("c")))
