"""A fault leaves a party as its kind alone."""

import pytest

from ppsvm_party.site import Site
from tests.support.studies import LocalStudy, patients, run

# The partition, the column, what the faulty cells hold, the words that leave, and those that the owner sees for 7.
FAULTS = {
    "blank labels": ("horizontal", "label", lambda row: "", "has no label", "in 7 rows"),
    "labels in two cases": ("horizontal", "label", lambda row: ["GOOD", "Fair"][row % 2], "only by case", "line"),
    "long labels": ("horizontal", "label", lambda row: "x" * (300 + row), "text of over", "line"),
    "blank ids": ("vertical", "id", lambda row: "", "is blank", "in 7 of 200 rows"),
    "repeated ids": ("vertical", "id", lambda row: f"P{row // 2}", "repeats an earlier id", "in 3 of 200 rows"),
    "ids like floats": ("vertical", "id", lambda row: f"{row}.0", "look like floats", '"51.0"'),
    "words among numbers": ("horizontal", "a", lambda row: f"{row}O", "not a usable number", "all 7 such cells"),
    "huge numbers": ("horizontal", "a", lambda row: f"{row}e300", "not a usable number", "51e300"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_number_and_the_place_of_a_fault_stay_with_its_owner(tmp_path, fault):
    partition, column, cell, kind, detail = FAULTS[fault]
    study = LocalStudy(tmp_path, patients(200 if partition == "vertical" else 400), partition, parties=2)
    clean, descriptions = study.read(0).astype(object), []
    for rows in range(2, 4), range(51, 58):
        frame = clean.copy()
        frame.loc[list(rows), column] = [cell(row) for row in rows]
        study.write(0, frame)
        descriptions.append(Site.open(study.parties[0]).describe(staged=()).model_dump_json())
    assert descriptions[0] == descriptions[1] and kind in descriptions[0]
    assert detail in run("check", study.parties[0]).out
