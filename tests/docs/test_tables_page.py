"""The examples of docs/tables.md, used as they are written."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppsvm
from ppsvm.frames import table_from
from ppsvm_common.dictionary.entries import Condition, Dictionary, Entry, SiteColumn
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.tables import FileOptions
from ppsvm_party.config import PartyConfig

PAGE = (Path(__file__).parents[2] / "docs" / "tables.md").read_text(encoding="utf-8")
DICTIONARY, SITE = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL))


def first_cells(heading):
    """The code in the first column of the table that has this heading."""
    rows = PAGE.partition(f"\n| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    return [code for row in rows for code in re.findall("`(.+?)`", row.split("|")[1])]


@pytest.fixture(scope="module")
def stays():
    random, rows = np.random.default_rng(0), 300
    admitted = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, rows), "D")
    days = random.choice([2, 3, 4, 12, 13, 14], rows)
    columns = {
        "patient": [f"P{row}" for row in range(rows)],
        "age": random.integers(40, 95, rows),
        "sex": random.choice(["F", "M", "U"], rows),
        "smoker": random.choice(["TRUE", "FALSE"], rows),
        "cholesterol": np.where(random.random(rows) < 0.1, -9999, random.integers(150, 300, rows)),
        "admitted": admitted,
        "discharged": admitted + pd.to_timedelta(days, "D"),
        "diagnosis": random.choice(["250.01", "250.10", "428.0", "V57.1"], rows),
        "readmitted": np.where(days > 10, random.choice(["<30", ">30"], rows), "NO"),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def model(stays):
    with pytest.warns(ppsvm.Notice, match="The cohort is"):
        return ppsvm.fit(stays, None, dictionary=DICTIONARY, kernel="linear")


def test_the_dictionary_trains_on_its_cohort_and_scores_raw_rows(stays, model):
    cohort, columns = stays[stays.age >= 60], {each.name: each for each in model.header.summary.encoding.columns}
    assert model.header.summary.rows == len(cohort)
    assert set(columns) == {"age", "sex", "smoker", "cholesterol", "stay", "disease"}
    assert set(columns["sex"].counts) == {"female", "male"} and set(columns["disease"].counts) == {"250", "428", "V57"}
    assert columns["cholesterol"].mean == pytest.approx(cohort.cholesterol[cohort.cholesterol > 0].mean())
    assert list(model.decision_function(cohort) > 0) == list(cohort.readmitted != "NO")


def test_the_sites_settings_give_its_file_the_studys_cells(stays, model, tmp_path):
    own = stays.assign(
        Chol=stays.cholesterol.clip(0) / 38.67, sex=stays.sex.map({"M": 1, "F": 2, "U": 9}), cholesterol=None
    )
    own.drop(columns="cholesterol").to_csv(tmp_path / "own.csv", index=False, date_format="%d/%m/%Y")
    config, header = PartyConfig.parse(SITE, "the example"), model.header
    local = header.read(config.read_table(tmp_path / "own.csv", []), config.columns)
    encode = header.summary.encoding.encode
    np.testing.assert_allclose(encode(local), encode(header.read(table_from(stays))), atol=1e-9)


def test_each_derived_column_is_as_described():
    lines = [f"derived.c{at} = {{ {text} }}" for at, text in enumerate(first_cells("`derived.NAME = { ... }`"))]
    row = {"income": 99, "loan": 33, "after": 5, "before": 7, "diagnosis": "250.01", "age": 65}
    row |= {"admitted": "2024-02-27", "discharged": "2024-03-01"}
    dictionary = Dictionary.parse(tomllib.loads("\n".join(lines)), "the examples")
    table = ReadTable(table_from({name: [cell] for name, cell in row.items()}), dictionary)
    assert [table.numbers(f"c{at}")[0] for at in range(4)] == pytest.approx([np.log(100), 1 / 3, -2, 3])
    assert [table.categories(name).counts() for name in ("c4", "c5")] == [[("250", 1)], [("old", 1)]]


@pytest.mark.parametrize(
    ("heading", "schema"),
    [
        ("setting", FileOptions),
        ("key of a column", Entry),
        ("`cohort.NAME = { ... }`", Condition),
        ("key of a site's column", SiteColumn),
    ],
)
def test_it_lists_every_key(heading, schema):
    assert set(first_cells(heading)) - {"classes"} == set(schema.model_fields)
