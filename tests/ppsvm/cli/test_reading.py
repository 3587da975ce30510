"""One table through `dictionary`, `fit`, `simulate` and `predict`, as people write their cells."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_breast_cancer
from sklearn.svm import SVC

import ppsvm
from tests.support.enrolled import ok
from tests.support.studies import PARTITIONS, encode_with_pandas, patients, run

LINEAR = ["--kernel", "linear"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(frame, name="t.csv", **how):
    frame.to_csv(name, index=False, **how)
    return name


def with_dictionary(*lines):
    with open("d.toml", "w") as file:
        file.write("\n".join(lines))
    return "--dictionary", "d.toml"


def loans(rows=300, seed=0):
    """The clean numbers, and the same table as a German office would save it."""
    random = np.random.default_rng(seed)
    granted = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1500, rows), "D")
    clean = pd.DataFrame({"amount": random.integers(1, 90, rows) * 500, "rate": random.integers(20, 90, rows) / 4})
    clean["granted"], clean["share"] = (granted - pd.Timestamp(0)).days, random.integers(1001, 9999, rows) / 1000
    clean["owner"], clean["zip"] = random.choice(["no", "yes"], rows), random.choice(["z0117", "z117"], rows)
    risk = clean.rate / 5 - clean.amount / 12_000 + (clean.zip == "z117") + clean.granted / 500 + clean.share / 3
    clean["label"] = np.where(risk + random.normal(size=rows) / 2 > risk.median(), "bad", "good")
    written = clean.assign(
        amount=[f"{amount:,} €".replace(",", ".") for amount in clean.amount],
        rate=[f"{rate:.2f}%".replace(".", ",") for rate in clean.rate],
        share=[f"{share:.3f}".replace(".", ",") for share in clean.share],
        granted=granted.strftime("%d/%m/%Y"),
        owner=np.where(clean.owner == "yes", np.resize(["yes", "Y", "TRUE"], rows), "no"),
        zip=clean.zip.str[1:],
    )
    written.loc[:1, "share"], clean.loc[:1, "share"] = "2,5", 2.5
    return clean, written


def scores(name="s.csv"):
    return pd.read_csv(name).score.to_numpy()


def test_written_cells_train_as_clean_ones_and_the_reading_is_shown():
    clean, written = loans()
    result = ok("fit", saved(written, sep=";"), "--label", "label", *LINEAR, "--scores", "s.csv", "--tol", 1e-6)
    rows = encode_with_pandas(clean)
    np.testing.assert_allclose(
        scores(), SVC(kernel="linear", tol=1e-6).fit(rows, clean.label).decision_function(rows), atol=1e-3
    )
    for shown in (
        'The positive class is "good"',
        "amount (EUR), rate (%), share",
        "granted (day first)",
        "zip (2 levels)",
    ):
        assert shown in result.out


@pytest.mark.parametrize("separator", [";", "\t", ","])
@pytest.mark.parametrize("command", [["fit"], ["simulate", "--split", "vertical", "--disclose", "exact-model"]])
def test_a_row_scores_the_same_alone_and_in_any_file(command, separator):
    _, written = loans()
    written.loc[:1, "amount"] = "1.000,50 €"
    ok(
        command[0],
        saved(written, sep=separator),
        *command[1:],
        "--label",
        "label",
        *LINEAR,
        "--model",
        "m",
        "--scores",
        "s.csv",
    )
    model, whole = ppsvm.load_model("m"), scores()
    for row in range(25):
        alone = written[row : row + 1].iloc[:, ::-1].drop(columns="label")
        assert model.decision_function(saved(alone, "one.csv", sep=separator)) == pytest.approx(whole[row], abs=1e-12)


def test_a_file_in_the_other_date_order_is_refused_until_that_is_stated():
    _, written = loans()
    ok("fit", saved(written, sep=";"), "--label", "label", *LINEAR, "--model", "m", "--scores", "s.csv")
    american = saved(
        written.assign(granted=written.granted.str.replace(r"(..)/(..)", r"\2/\1", n=1, regex=True)), sep=";"
    )
    assert "--date-order" in run("predict", "m", american).err
    ok("predict", "m", american, "--date-order", "mdy", "--scores", "again.csv")
    np.testing.assert_array_equal(scores("again.csv"), scores())


@pytest.mark.parametrize(
    ("labels", "cause", "classes"),
    [
        (["goood"], "only once", [{"fair", "good"}, {"fair", "good", "goood"}]),
        (["Outcome", "Q4"], "only once", [{"fair", "good"}, {"fair", "good", "Outcome", "Q4"}]),
        (["UNK"] * 12, "UNK", [{"fair", "good"}, {"fair", "good", "UNK"}]),
        ([".a", "#NULL!"], "no label in 2 rows", [{"fair", "good"}]),
    ],
)
def test_a_doubtful_label_stops_and_each_line_settles_it(labels, cause, classes):
    frame = patients()
    frame.loc[5 : 4 + len(labels), "label"] = labels
    stopped = run("fit", saved(frame), "--label", "label", *LINEAR)
    assert stopped.code == 2 and cause in stopped.err and "line 7" in stopped.err
    choices = [choice.split("` `") for choice in re.findall(r"`(.*?)`(?! `|c)", stopped.err)]
    found = [
        ok("fit", "t.csv", "--label", "label", *LINEAR, "--json", *with_dictionary(*lines)).json for lines in choices
    ]
    assert [set(each["classes"]) for each in found] == classes


def test_labels_in_several_spellings_of_true_and_a_code_for_missing():
    frame = patients().eval("label = label == 'good'")
    spelled = np.where(frame.label, np.resize(["TRUE", "true", "t"], 400), np.resize(["FALSE", "f"], 400))
    assert ok("fit", saved(frame.assign(label=spelled)), "--label", "label", "--json").json["classes"] == {
        "FALSE": 200,
        "TRUE": 200,
    }
    coded = frame.assign(label=np.where(np.arange(400) % 20, frame.label, -9))
    assert "missing = [-9]" in run("fit", saved(coded), "--label", "label").err


@pytest.mark.parametrize("true", [["1", "true"], ["yes", "1.0"], ["t", "yes", "Y"]])
def test_booleans_that_are_mixed_in_one_label_are_two_classes(true):
    frame = patients()
    frame["label"] = np.where(frame.label == "good", np.resize(true, 400), "0")
    result = ok("fit", saved(frame), "--label", "label", "--scores", "s.csv", "--json").json
    assert list(result["classes"].values()) == [200, 200] and result["training_accuracy"] > 0.8


def test_a_model_of_zeros_and_ones_takes_booleans_and_names_another_coding():
    frame = patients().eval("smoker = (smoker == 'yes') * 1")
    model = ppsvm.fit(frame, "label")
    np.testing.assert_array_equal(
        model.decision_function(frame.astype({"smoker": bool})), model.decision_function(frame)
    )
    for changed, said in (frame.smoker + 1, "far outside"), (np.nan, "which are blank"):
        with pytest.warns(ppsvm.Notice, match=f'{said}.*"smoker"'):
            model.predict(frame.assign(smoker=changed, ward="east"))


def test_the_positive_class_is_the_one_that_scores_high():
    frame = patients()
    plain, turned = (
        ppsvm.fit(frame, "label", dictionary=each, probability=True, tol=1e-6) for each in (None, {"positive": "fair"})
    )
    assert turned.classes_.tolist() == ["good", "fair"] and turned.header.summary.class_counts == (200, 200)
    np.testing.assert_allclose(turned.decision_function(frame), -plain.decision_function(frame), atol=1e-4)
    assert np.mean(turned.predict(frame) == frame.label) > 0.8
    with pytest.raises(ppsvm.BadInput, match='"ill", which must be one of two classes'):
        ppsvm.fit(frame, "label", dictionary={"positive": "ill"})


@pytest.mark.parametrize("rounded", [(0.3, 0.1 + 0.2), (14.62, float(np.float32(14.62))), (0.0, 0.1 + 0.2 - 0.3)])
@pytest.mark.parametrize("on_shares", [False, True])
def test_a_column_that_is_constant_but_for_rounding_counts_as_constant(rounded, on_shares):
    frame, new = patients().assign(dose=np.resize(rounded, 400)), patients(100, 1).assign(dose=rounded[0] + 0.01)
    if on_shares:
        with ppsvm.simulate(frame, "label", split="horizontal", parties=2, allow="exact-model") as study:
            ours, plain = (study.train(disclose="exact-model", kernel="linear", drop=drop) for drop in ([], ["dose"]))
    else:
        ours, plain = (ppsvm.fit(frame, "label", kernel="linear", drop=drop) for drop in ([], ["dose"]))
    np.testing.assert_allclose(ours.decision_function(new), plain.decision_function(new), atol=0.02)


STUDY = [
    'label = "label"',
    'id = "visit"',
    'columns.e.kind = "ignored"',
    'derived.log_e.log = "e"',
    'derived.gap.difference = ["a", "d"]',
    'derived.band = { bins = "b", edges = [40, 60] }',
]


def by_hand(frame):
    band = pd.cut(frame.b, [-np.inf, 40, 60, np.inf], right=False).astype(str).where(frame.b.notna())
    return frame.drop(columns=["e", "visit"]).assign(log_e=np.log(frame.e), gap=frame.a - frame.d, band=band)


@pytest.mark.parametrize("partition", [None, *PARTITIONS])
def test_derived_columns_and_a_cohort_train_as_a_rewritten_table_and_score_raw_rows(partition):
    frame, new = (
        patients(rows, seed).assign(visit=[f"=V{row}" for row in range(rows)]) for rows, seed in ((500, 0), (80, 1))
    )
    has_cohort = partition in (None, "horizontal")
    command = ["simulate", "--split", partition, "--disclose", "kernel"] if partition else ["fit"]
    flags = [*LINEAR, "--tol", 1e-6, "--model", "m", *with_dictionary(*STUDY, "cohort.d.above = -9" * has_cohort)]
    ok(command[0], saved(frame), *command[1:], *flags)
    result = ok("predict", "m", saved(new), "--scores", "s.csv", "--with-id")
    training = by_hand(frame[frame.d > -9] if has_cohort else frame)
    reference = SVC(kernel="linear", tol=1e-6).fit(encode_with_pandas(training), training.label)
    np.testing.assert_allclose(
        scores(), reference.decision_function(encode_with_pandas(training, by_hand(new))), atol=0.02
    )
    written = pd.read_csv("s.csv")
    assert written.columns[0] == "visit" and written.visit.tolist() == ("'" + new.visit).tolist()
    if has_cohort:
        assert written.in_cohort.tolist() == (new.d > -9).tolist() and f"{(new.d <= -9).sum()} of 80 rows" in result.err
    assert 'no column "e"' in run("predict", "m", saved(new.drop(columns="e"))).err


def test_an_empty_dictionary_is_refused():
    assert "is empty" in run("fit", saved(patients()), "--label", "label", *with_dictionary()).err


def test_a_matched_study_refuses_a_cohort():
    result = run(
        "simulate", saved(patients()), "--split", "vertical", *with_dictionary(STUDY[0], "cohort.d.above = -9")
    )
    assert result.code == 2 and "would learn which rows met" in result.err


def test_what_a_label_is_derived_from_is_no_feature():
    dictionary = {"label": "high", "derived": {"high": {"bins": "a", "edges": [0], "names": ["under", "over"]}}}
    model = ppsvm.fit(frame := patients(), dictionary=dictionary)
    assert "a" not in model.header.inputs and model.header.summary.class_counts[1] == (frame.a >= 0).sum()


@pytest.mark.parametrize("from_zero", [False, True])
def test_shifted_libsvm_indices_are_refused(from_zero):
    frame = patients()
    for name, zero_based in ("same", from_zero), ("other", not from_zero):
        dump_svmlight_file(frame[["a", "c", "d"]].to_numpy(), frame.label == "good", name, zero_based=zero_based)
    ok("fit", "same", "--label", "label", "--model", "m")
    assert run("predict", "m", "same").err == ""
    assert f"zero_based={from_zero}" in run("predict", "m", "other").err


def test_shifted_columns_are_refused_and_far_ones_are_named():
    frame = patients()[["a", "b", "d", "e", "label"]].dropna()
    ok("fit", saved(frame, header=False), "--label", "label", "--model", "m")
    wider = frame.assign(first=1).iloc[:, [-1, *range(5)]]
    assert "may be shifted" in run("predict", "m", saved(wider, header=False)).err
    ok("fit", saved(frame), "--label", "label", "--model", "m")
    assert "look shifted" in run("predict", "m", saved(frame.rename(columns={"d": "e", "e": "d"}))).err
    assert ok("predict", "m", saved(patients(200, 1))).err == ""
    for changed in frame.b * 88.4, frame.b / 88.4, frame.b.where(np.arange(len(frame)) % 50 > 0, -9999):
        assert 'far outside the training range in "b"' in ok("predict", "m", saved(frame.assign(b=changed))).err


def test_a_draft_holds_no_rare_level_and_no_extreme_and_reads_its_table_as_inference_does():
    _, written = loans()
    frame = pd.concat([patients(300), written.drop(columns=["label", "amount"])], axis=1).assign(
        patient_id=np.arange(300)
    )
    frame.loc[7, "a"], frame.loc[::20, "c"] = 31.25, -9999
    drafted = ok("dictionary", saved(frame.astype({"a": str}), sep=";"), "--label", "label", "--out", "d.toml")
    with open("d.toml") as file:
        text = file.read()
    columns = tomllib.loads(text)["columns"]
    assert "annex" not in text and columns["ward"]["levels"] == ["east", "north", "south"]
    assert columns["c"]["missing"] == [-9999] and '"c"' in drafted.err and columns["patient_id"] == {"kind": "id"}
    for name in "abde":
        low, high = columns[name]["range"]
        assert (
            frame[name].between(low, high).sum() >= frame[name].count() - 3 and not frame[name].isin([low, high]).any()
        )
    assert columns["a"]["range"][1] < 10

    ok("fit", "t.csv", "--dictionary", "d.toml", "--scores", "s.csv")
    ok("fit", "t.csv", "--label", "label", *with_dictionary("columns.c.missing = [-9999]"), "--scores", "again.csv")
    np.testing.assert_array_equal(scores(), scores("again.csv"))
    assert "exists" in run("dictionary", "t.csv", "--out", "d.toml").err


def test_a_draft_shows_nothing_that_one_row_alone_has():
    frame = patients().assign(bill=np.arange(400) % 90 / 2, relapsed="no")
    frame.loc[0, ["bill", "relapsed", "label"]] = 8888, "Yes", "not recorded"
    drafted = ok("dictionary", saved(frame), "--label", "label")
    assert (
        not re.search("8888|Yes|not recorded", drafted.out) and "8888" in drafted.err and "not recorded" in drafted.err
    )


def test_an_odd_row_is_scored_alone_as_in_its_file():
    frame = load_breast_cancer(as_frame=True).frame
    model = ppsvm.fit(frame, "target")
    whole = model.decision_function(frame)
    assert [model.decision_function(frame[row : row + 1])[0] for row in (152, 212, 461)] == pytest.approx(
        whole[[152, 212, 461]]
    )


@pytest.mark.parametrize(
    "lines",
    [
        ['columns.granted.kind = "date"'],
        ['columns.granted.kind = "ignored"', "derived.late = {bins='granted', edges=[2022-01-01]}"],
    ],
)
def test_a_model_stores_the_order_of_a_declared_date(lines):
    written = loans()[1]
    ok(
        "fit",
        saved(written, sep=";"),
        "--label",
        "label",
        *with_dictionary(*lines),
        "--model",
        "m",
        "--scores",
        "s.csv",
    )
    row = int(written.granted.str[:2].astype(int).lt(12).idxmax())
    assert ppsvm.load_model("m").decision_function(saved(written[row : row + 1], sep=";")) == pytest.approx(
        scores()[row]
    )


def test_a_drafts_range_does_not_move_with_its_extremes():
    frame = patients()[["a", "label"]]
    changed = frame.assign(a=frame.a.where(frame.a < frame.a.nlargest(5).min(), frame.a + 0.777))
    assert len({ok("dictionary", saved(each), "--label", "label").out for each in (frame, changed)}) == 1


@pytest.mark.parametrize("command", [["fit"], ["simulate", "--split", "horizontal", "--disclose", "exact-model"]])
def test_a_nested_column_is_a_fault_only_if_it_is_used(command):
    patients().assign(tags=[[row] for row in range(400)]).to_parquet("t.parquet")
    flags = [*command[1:], "--label", "label", *LINEAR, *with_dictionary("cohort.d.above = -9")]
    assert "neither numbers nor text" in run(command[0], "t.parquet", *flags).err
    assert ok(command[0], "t.parquet", *flags, "--drop", "tags", "--json").json["features"] == 10
