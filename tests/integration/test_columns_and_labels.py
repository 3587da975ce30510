"""Sites whose files disagree give the clean pooled table's classifier, or a message naming the cause."""

import numpy as np
import pandas as pd
import pytest

from tests.support.enrolled import Enrolled, halves
from tests.support.pooled_sites import EXACT, MODES, NOISY, assert_refused, assert_trains_like, train
from tests.support.studies import patients


@pytest.fixture
def clean():
    return patients(160).rename(columns={"a": "blood_pressure"})


def with_south(root, clean, change, *flags):
    sites = halves(clean)
    return Enrolled(root, sites | {"south": change(sites["south"])}, "horizontal", *flags)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda site: site[site.columns[::-1]], id="column order"),
        pytest.param(
            lambda site: site.rename(columns=lambda name: f" {name.replace('_', ' ').title()} "), id="headers"
        ),
        pytest.param(lambda site: site.assign(label=" " + site.label.str.upper() + " "), id="label case"),
        pytest.param(lambda site: site.assign(label=site.label + "."), id="label dot"),
        pytest.param(lambda site: site.assign(ward=site.ward + " "), id="level spaces"),
        pytest.param(lambda site: site.assign(d=site.d.astype(str).str.replace(".", ",")), id="decimal comma"),
        pytest.param(lambda site: site.assign(id=7), id="ids are ignored"),
    ],
)
def test_another_spelling_of_the_same_table(tmp_path, clean, change):
    assert_trains_like(with_south(tmp_path, clean, change), clean)


def test_one_against_one_point_zero_in_labels_and_levels(tmp_path, clean):
    clean = clean.assign(label=(clean.label == "good").astype(int), grade=np.resize(["1", "2", "3"], 160))
    study = with_south(tmp_path, clean, lambda site: site.astype({"label": float, "grade": float}))
    assert list(assert_trains_like(study, clean, "--categorical", "grade").json["classes"]) == ["0", "1"]


def test_missing_markers_differ_and_none_is_a_category_among_words(tmp_path, clean):
    clean.loc[::7, "d"] = clean.loc[::9, "ward"] = np.nan
    clean.loc[1::9, "ward"] = clean.loc[2::9, "ward"] = "None"

    def mark(site):
        numbers = np.resize(["?", "NA", "N/A", "NULL", "None", "-", "."], len(site))
        return site.assign(d=site.d.astype(object).where(site.d.notna(), numbers), ward=site.ward.fillna("?"))

    assert_trains_like(with_south(tmp_path, clean, mark), clean)


@pytest.mark.parametrize(("column", "marker"), [("d", ""), ("d", "?"), ("d", "None"), ("d", "-"), ("ward", "NA")])
def test_a_column_that_one_site_never_measured(tmp_path, clean, column, marker):
    clean.loc[80:, column] = np.nan
    assert_trains_like(with_south(tmp_path, clean, lambda site: site.assign(**{column: marker})), clean)


def test_none_alone_at_one_site_is_a_level_beside_the_others_words(tmp_path, clean):
    clean.loc[80:, "ward"] = "None"
    assert_trains_like(Enrolled(tmp_path, halves(clean)), clean)


def test_a_level_that_one_site_lacks_and_one_that_no_site_has(tmp_path, clean):
    clean["ward"] = [*np.resize(["a", "b"], 80), *np.resize(["a", "b", "c"], 80)]
    scored = clean.assign(ward=np.resize(["a", "c", "d", "d"], 160))
    result = assert_trains_like(Enrolled(tmp_path, halves(clean)), clean, scored=scored)
    assert 'scored as zeros: 80 in "ward"' in result.err


@pytest.mark.parametrize("mode", MODES)
def test_levels_that_differ_only_by_case_are_pointed_out(tmp_path, clean, mode):
    result = train(with_south(tmp_path, clean, lambda site: site.assign(ward=site.ward.str.title())), mode=mode)
    assert any('"ward"' in notice and "only by case" in notice for notice in result.json["notices"])


def test_each_site_holds_one_class_only(tmp_path, clean):
    assert_trains_like(Enrolled(tmp_path, halves(clean.sort_values("label"))), clean)


def test_label_groups_join_sites_that_grade_differently(tmp_path, clean):
    ill = clean.label == "good"
    graded = clean.assign(label=np.where(ill, np.resize([1.0, 2.0, 3.0, 4.0], 160), 0.0))
    study = with_south(
        tmp_path, graded, lambda site: site.assign(label=np.sign(site.label).astype(int)), "--group", "0"
    )
    assert assert_trains_like(study, clean).json["classes"] == {"0": 80, "rest": 80}


@pytest.mark.parametrize("mode", MODES)
def test_a_group_that_matches_no_label_is_not_passed_over(tmp_path, mode):
    study = Enrolled(tmp_path, halves(patients(160, classes=3)), "horizontal", "--group", "fair", "--group", "goood")
    assert any('"goood"' in notice for notice in train(study, mode=mode).json["notices"])


def test_numbers_here_and_text_there(tmp_path, clean):
    clean["dose"] = [*np.resize(["1", "2"], 80), *np.resize(["low", "high"], 80)]
    study = Enrolled(tmp_path, halves(clean))
    assert_refused(study, '"dose" holds numbers at north and text at south', "--categorical")
    assert_trains_like(study, clean, "--categorical", "dose")


def test_a_stray_word_is_an_error_and_drop_leaves_its_column_out(tmp_path, clean):
    study = with_south(tmp_path, clean, lambda site: site.assign(d=["4O", *site.d[1:]]))
    assert_refused(study, 'south: column "d"', "ppsvm check", secrets=["4O"])
    assert_trains_like(study, clean.drop(columns="d"), "--drop", "D")


def test_a_column_that_one_site_lacks(tmp_path, clean):
    study = with_south(tmp_path, clean, lambda site: site.drop(columns="c"))
    assert_refused(study, 'south: its table has no column "c"', "--drop")
    assert_refused(study, '--drop names "cc"', flags=["--drop", "cc"])
    assert_trains_like(study, clean.drop(columns="c"), "--drop", "c")


def test_id_like_columns_are_left_out_aloud_even_if_one_site_alone_shows_it(tmp_path, clean):
    serial = [*range(1, 81), *range(100, 340, 3)]  # A row counter at north; south's has gaps.
    sites = halves(clean.assign(patient_nbr=np.arange(160) * 7919, serial=serial))
    sites["south"].insert(0, "Unnamed: 0", range(80))
    notices = " ".join(assert_trains_like(Enrolled(tmp_path, sites), clean).json["notices"])
    assert all(f'"{name}" looks like an id' in notices for name in ("patient_nbr", "serial", "Unnamed: 0"))


def test_keep_uses_an_id_like_column(tmp_path, clean):
    clean["rank"] = np.resize(np.arange(1, 81), 160)
    assert_trains_like(Enrolled(tmp_path, halves(clean)), clean, "--keep", "rank")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda site: site.drop(columns="label"), 'no label column "label"'),
        (lambda site: site.rename(columns={"label": "outcome"}), 'no label column "label"'),
        (lambda site: site.assign(label=["", *site.label[1:]]), "no label in at least one row"),
        (lambda site: site.assign(label=["GOOD", *site.label[1:]]), "differ only by case"),
    ],
)
def test_a_fault_in_one_sites_labels(tmp_path, clean, change, cause):
    assert_refused(with_south(tmp_path, clean, change), "south", cause)


def test_one_class_over_all_sites(tmp_path, clean):
    study = Enrolled(tmp_path, halves(clean.assign(label="good")))
    assert_refused(study, "one class", modes=[EXACT])
    assert_refused(study, 'only the class "good"', "study amend", modes=[NOISY])


def test_untidy_sites_train_on_shares_as_tidy_ones_do(tmp_path, clean):
    def untidy(site):
        return (
            site.assign(label=site.label.str.upper())
            .astype(object)
            .fillna("?")[site.columns[::-1]]
            .rename(columns=str.upper)
        )

    clean.to_csv(tmp_path / "clean.csv", index=False)
    scores = []
    for name, change in ("tidy", lambda site: site), ("untidy", untidy):
        (tmp_path / name).mkdir()
        study = with_south(tmp_path / name, clean, change)
        with study.serving():
            flags = ["--kernel", "linear", "--test", tmp_path / "clean.csv", "--scores", tmp_path / f"{name}.csv"]
            assert study.train("--disclose", "exact-model", *flags).json["disclose"] == "exact-model"
        scores.append(pd.read_csv(tmp_path / f"{name}.csv").score)
    np.testing.assert_allclose(*scores, atol=0.02)
