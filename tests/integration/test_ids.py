"""Matching rows by id across sites."""

import numpy as np
import pandas as pd
import pytest

import ppsvm
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm.simulation.scoring import local_members
from ppsvm.simulation.split import Split, deal
from ppsvm_common.study.policy import Policy
from tests.support.enrolled import Enrolled, ok
from tests.support.pooled_sites import EXACT, MODES, NOISY, assert_refused, assert_trains_like, train, vertical
from tests.support.studies import LocalStudy, assert_scores_agree, assert_sides_agree, patients, run

NORTH, SOUTH = ["id", "a", "b", "ward", "label"], ["id", "c", "d", "e", "smoker"]
AWKWARD_IDS = ["007", "7", "NA", "9007199254740992", "9007199254740993"]


@pytest.fixture
def clean():
    return patients(200).assign(id=[f"P{row:04}" for row in range(200)])


def test_ids_are_text(tmp_path, clean):
    clean.loc[:4, "id"] = AWKWARD_IDS
    south = clean[SOUTH].sample(frac=1, random_state=0)
    south = south.assign(id=" " + south.id).rename(columns={"id": "ID"})
    assert_trains_like(vertical(tmp_path, clean[NORTH], south), clean)


def test_split_writes_ids_unchanged(tmp_path, clean):
    clean["id"] = [*AWKWARD_IDS, *map(str, range(100, 295))]
    clean.to_csv(tmp_path / "all.csv", index=False)
    ok("split", tmp_path / "all.csv", "--label", "label", "--split", "vertical", "--out", tmp_path / "study")
    for party in LocalStudy.at(tmp_path / "study").parties:
        assert sorted(pd.read_csv(party / "data.csv", dtype=str, keep_default_na=False).id) == sorted(clean.id)


def test_seven_does_not_match_seven_point_zero_and_check_warns(tmp_path, clean):
    clean["id"] = [str(row) for row in range(200)]
    study = vertical(tmp_path, clean[NORTH], clean[SOUTH].replace({"id": {"7": "7.0"}}))
    with study.serving():
        (finding,) = ok("check", study.coordinator, "--json").json["findings"]
    assert (finding["member"], finding["level"], finding["topic"]) == ("south", "warning", "ids")
    assert_trains_like(study, clean.drop(index=7))


@pytest.mark.parametrize(
    ("ids", "cause"),
    [(["P0000", "P0001", "P0001"], "repeats an earlier id."), (["", " ", "P0002"], "blank in at least one row")],
)
def test_repeated_or_blank_ids_name_the_site_and_the_kind(tmp_path, clean, ids, cause):
    study = vertical(tmp_path, clean[NORTH], clean[SOUTH].assign(id=[*ids, *clean.id[3:]]))
    assert_refused(study, "south", cause, secrets=["P000"])


def test_an_empty_overlap_gives_each_row_count(tmp_path, clean):
    study = vertical(tmp_path, clean[NORTH][:100], clean[SOUTH][100:190])
    assert_refused(study, "overlap is empty", "north has 100", "south has 90", secrets=["P0"])


def test_an_overlap_of_three_rows_is_refused(tmp_path, clean):
    clean = clean.sort_values("label")
    study = vertical(tmp_path, clean[NORTH][:53], clean[SOUTH][50:])
    assert_refused(study, "3 rows", "north has 53", "south has 150", code=3, secrets=["P0"])


def test_an_overlap_of_one_class(tmp_path, clean):
    clean = clean.sort_values("label")
    study = vertical(tmp_path, clean[NORTH], clean[SOUTH][:40])
    assert_refused(study, "one class", secrets=["P0"], modes=[EXACT])
    assert_refused(study, 'only the class "fair"', secrets=["P0"], modes=[NOISY])


def test_a_small_overlap_is_reported(tmp_path, clean):
    study = vertical(tmp_path, clean[NORTH][:130], clean[SOUTH][70:])
    for result in assert_trains_like(study, clean[70:130]), train(study, mode=NOISY):
        assert "The overlap is small: 60 rows" in result.err


@pytest.mark.parametrize("mode", MODES)
def test_a_subset_of_a_larger_table_is_not_a_small_overlap(tmp_path, clean, mode):
    result = train(vertical(tmp_path, clean[NORTH], clean[SOUTH][:60]), mode=mode)
    assert result.code == 0 and "overlap" not in result.err


def test_no_id_column(tmp_path, clean):
    assert_refused(vertical(tmp_path, clean[NORTH], clean[SOUTH[1:]]), 'south: its table has no id column "id"')


def test_no_label_column(tmp_path, clean):
    assert_refused(vertical(tmp_path, clean[NORTH[:-1]], clean[SOUTH]), "north, south", 'label column "label"')


def test_another_id_column_and_a_party_with_only_the_labels(tmp_path, clean):
    named = clean.rename(columns={"id": "Study No"})
    study = vertical(tmp_path, named[["Study No", "label"]], named.drop(columns="label"), "--id", "study_no")
    assert_trains_like(study, clean)
    ok("check", tmp_path / "north")


@pytest.mark.parametrize("drop", [[], ["south:a"]])
def test_equal_names_in_a_vertical_study_are_different_columns(tmp_path, clean, drop):
    study = vertical(tmp_path, clean[NORTH], clean[SOUTH].rename(columns={"c": "A"}))
    pooled = clean.rename(columns={"a": "north:a", "c": "south:a"}).drop(columns=drop)
    assert_trains_like(study, pooled, *(f"--drop={name}" for name in drop))


def test_labels_spread_over_two_sites(tmp_path, clean):
    first = np.arange(200) < 120
    north, south = clean[NORTH].assign(label=clean.label[first]), clean[SOUTH].assign(label=clean.label[~first])
    assert_trains_like(vertical(tmp_path, north, south), clean)


def test_a_label_with_two_owners(tmp_path, clean):
    study = vertical(tmp_path, clean[NORTH], clean[[*SOUTH, "label"]])
    assert_refused(study, "two owners: north and south both hold the label for 200 rows", secrets=["P0"])


@pytest.mark.parametrize("shared", [0, 5])
def test_blocks_of_an_arbitrary_study_and_a_cell_with_two_owners(tmp_path, clean, shared):
    tables = {
        "north": [clean[NORTH], clean[SOUTH][: 100 + shared]],
        "south": clean[SOUTH][100:].rename(columns=str.upper),
    }
    study = Enrolled(tmp_path, tables, "arbitrary")
    if shared:
        assert_refused(study, "two owners: north and south", "for 5 rows", secrets=["P0"])
    else:
        assert_trains_like(study, clean)


def test_a_local_study_of_the_parties_own_tables(tmp_path, clean):
    clean.loc[:4, "id"] = AWKWARD_IDS
    tables = {"north": table_from(clean[NORTH][:150]), "south": table_from(clean[SOUTH][::-1])}
    roles = ColumnRoles(label="label")
    read = {name: roles.read(table).whole for name, table in tables.items()}
    deal(read, roles, Split(partition="vertical", policy=Policy(allow="kernel")), tmp_path)
    study = LocalStudy.at(tmp_path)
    study.root = tmp_path
    assert_trains_like(study, clean[:150])
    assert local_members(study.coordinator) == (study.coordinator, tmp_path / "north")


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
@pytest.mark.parametrize("disclose", ["model", "exact-model", "kernel"])
def test_a_party_may_hold_its_part_in_several_tables(tmp_path, partition, disclose):
    frame = patients().assign(id=[f"P{row}" for row in range(400)])
    if partition == "horizontal":
        whole = {"north": frame[:250], "south": frame[250:]}
        apart = whole | {"north": [frame[:100], frame[100:250][frame.columns[::-1]]]}
    else:
        north, south = frame[["id", "a", "b", "ward", "label"]], frame[["id", "c", "d", "e", "smoker"]]
        whole = {"north": north, "south": south}
        apart = {
            "north": [north[["id", "a", "label"]], north[["id", "b", "ward"]][::-1]],
            "south": [south[:99], south[99:]],
        }
    scores = []
    for name, tables in ("whole", whole), ("apart", apart):
        (tmp_path / name).mkdir()
        study = Enrolled(tmp_path / name, tables, partition)
        with study.serving():
            assert run("check", study.coordinator).code == 0
        trained = train(
            study, mode=NOISY if disclose == "model" else ["--disclose", disclose, "--kernel", "linear"]
        ).json
        assert trained["rows"] == 400
        scores.append(ppsvm.load_model(trained["model"]).decision_function(frame))
    (assert_sides_agree if disclose == "model" else assert_scores_agree)(*scores)


def test_a_cell_in_two_of_a_partys_tables_is_refused(tmp_path):
    frame = patients().assign(id=range(400))
    tables = {"north": [frame[["id", "a", "label"]], frame[["id", "a"]]], "south": frame[["id", "c"]]}
    study = Enrolled(tmp_path, tables, "vertical")
    with study.serving():
        refused = study.train("--kernel", "linear")
    assert refused.code == 2 and 'two tables of north both hold column "a"' in refused.err
