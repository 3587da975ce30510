"""`evaluate` and `compare`, against scikit-learn on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import ppsvm
from tests.support.charges import assert_all_is_charged, spent_rho
from tests.support.enrolled import Enrolled, ok
from tests.support.private_studies import LINEAR, blobs, enrol, model_of
from tests.support.studies import PARTITIONS, patients, run
from tests.support.watched import configure

pytestmark = pytest.mark.filterwarnings("ignore::ppsvm.Notice")
ROWS = patients(3000, seed=1)


def expected(model, frame):
    positive, predicted = frame.label == model.classes_[1], model.predict(frame) == model.classes_[1]
    return {
        "auc": metrics.roc_auc_score(positive, model.decision_function(frame)),
        "pr_auc": metrics.average_precision_score(positive, model.decision_function(frame)),
        "sensitivity": metrics.recall_score(positive, predicted),
        "specificity": metrics.recall_score(~positive, ~predicted),
        "brier": metrics.brier_score_loss(positive, model.predict_proba(frame)[:, 1]),
    }


def assert_near(validation, figures, error):
    assert {name: validation.estimates[name].value for name in figures} == pytest.approx(figures, abs=error)


def outside(**options):
    """A model that the study has never seen."""
    return ppsvm.fit(patients(300), "label", probability=True, **options)


def test_a_local_table_as_a_whole_and_by_a_column(tmp_path):
    (model := outside()).save(tmp_path / "model.ppsvm")
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    found = ok("evaluate", tmp_path / "model.ppsvm", tmp_path / "rows.csv", "--by", "smoker", "--json").json
    for judged, frame in (found, ROWS), (found["sites"]["yes"], ROWS[ROWS.smoker == "yes"]):
        figures = expected(model, frame)
        assert {name: judged["estimates"][name]["value"] for name in figures} == pytest.approx(figures)
    assert found["privacy"] is None
    assert_near(model.evaluate(ROWS), expected(model, ROWS), 1e-9)
    ROWS.drop(columns="label").to_csv(tmp_path / "rows.csv", index=False)
    assert 'no column "label"' in run("evaluate", tmp_path / "model.ppsvm", tmp_path / "rows.csv").err


@pytest.mark.parametrize("partition", PARTITIONS)
def test_any_model_across_a_study_under_the_default_policy(tmp_path, partition):
    study = enrol(tmp_path, ROWS, partition)
    models = [outside(kernel="linear"), outside(sensitivity=0.9), outside(kernel="poly", degree=2, coef0=1)]
    with study.serving():
        hub = ppsvm.Study(study.coordinator)
        with pytest.raises(ppsvm.BadInput, match="--send-rows"):
            hub.evaluate(models[1])
        assert not spent_rho(study.parties[0])
        for model in models:
            found = hub.evaluate(model, send_rows=True, dp_epsilon=10)
            assert_near(found, expected(model, ROWS), 0.04)
            assert list(found.sites) == ["site-0", "site-1"] * (partition == "horizontal")
    assert (
        hub.balances["site-0"].spent_rho == pytest.approx(spent_rho(study.parties[0]))
        and hub.balances["site-0"].spent_rho
    )
    assert not list(tmp_path.glob("*/models/*"))
    assert_all_is_charged(study)


def test_an_exact_evaluation_needs_consent_and_an_approval_of_that_model(tmp_path):
    frame, model = ROWS[:160], outside(kernel="linear")
    study = enrol(tmp_path, frame)
    model.save(tmp_path / "model.ppsvm")
    asked = "evaluate", tmp_path / "model.ppsvm", study.coordinator, "--disclose", "exact-model", "--json"
    with study.serving():
        assert run(*asked).code == 3
    for party in study.parties:
        configure(party, allow="exact-model")
    with study.serving():
        assert "site-0, site-1" in run(*asked).err and "party approve" in run(*asked).err
        for party in study.parties:
            assert "shows that row's label" in ok("party", "approve", party, "--show").out
            ok("party", "approve", party)
        found, figures = run(*asked).json, expected(model, frame)
        assert run(*asked).json == found
        outside(kernel="linear", C=2).save(tmp_path / "model.ppsvm")
        assert run(*asked).code == 3
    values = {name: found["estimates"][name]["value"] for name in figures}
    assert values == pytest.approx(figures, abs=0.015) and values["sensitivity"] == pytest.approx(
        figures["sensitivity"]
    )
    assert found["privacy"] is None and not spent_rho(study.parties[0])


def test_a_studys_own_model_of_many_classes_at_a_site_that_it_never_saw(tmp_path):
    shares = 0.4, 0.3, 0.3
    sites = {"east": blobs(4000, 0, shares), "west": blobs(4000, 1, shares, apart=1.5)}
    study = Enrolled(tmp_path, sites, allow=None)
    with study.serving():
        model = model_of(study.train(*LINEAR, "--parties", "east", "--name", "first"))
        found = run("evaluate", study.coordinator, study.coordinator, "--name", "first", "--json").json
    for name, frame in sites.items():
        assert found["sites"][name]["accuracy"] == pytest.approx(model.score(frame), abs=0.04)
    assert "trained on rows of east, so" in found["notices"][0] and found["worse_sites"] == ["west"]


def test_a_model_that_does_not_fit_the_study_costs_nothing(tmp_path):
    study = enrol(tmp_path, ROWS.drop(columns="a"))
    with study.serving():
        hub = ppsvm.Study(study.coordinator)
        with pytest.raises(ppsvm.BadInput, match='needs the column "a"'):
            hub.evaluate(outside(kernel="linear"))
        with pytest.raises(ppsvm.BadInput, match="pairs of classes vote"):
            hub.evaluate(ppsvm.fit(patients(300, classes=3), "label", kernel="linear"))
    assert not spent_rho(study.parties[0])


def lender_and_partner(root, allow=None):
    """The partner lacks the first 2,000 customers, whom the lender's own column tells apart perfectly."""
    random = np.random.default_rng(0)
    own, theirs, chance = random.normal(size=(3, 8000))
    label = np.where(np.arange(8000) < 2000, own, 0.5 * own + theirs + 0.5 * chance) > 0
    frame = pd.DataFrame({"id": np.arange(8000), "x": own, "label": label})
    tables = {"lender": frame, "partner": frame[["id"]].assign(x=theirs)[2000:]}
    return Enrolled(root, tables, "vertical", allow=allow), metrics.roc_auc_score(label[2000:], own[2000:])


@pytest.mark.parametrize("mode", ["model", "exact-model", "kernel"])
def test_what_a_partner_adds_is_judged_on_the_same_rows(tmp_path, mode):
    study, alone = lender_and_partner(tmp_path, None if mode == "model" else mode)
    with study.serving():
        found = run("compare", study.coordinator, "lender", *LINEAR, "--disclose", mode, "--json").json
    assert found["alone"]["rows"] == found["together"]["rows"] == 6000
    assert found["alone"]["auc"] == pytest.approx(alone, abs=0.06) and found["together"]["auc"] > 0.88
    assert found["gains"]["auc"]["low"] > 0.08 and (found["privacy"] is None) == (mode != "model")
    assert_all_is_charged(study)


def test_a_comparison_that_the_budget_cannot_finish_is_not_begun(tmp_path):
    study, _ = lender_and_partner(tmp_path)
    for party in study.parties:
        configure(party, dp_epsilon=14.0)
    with study.serving():
        refused = run("compare", study.coordinator, "lender", *LINEAR)
        assert refused.code == 3 and "--dp-epsilon 14 or less" in refused.err and not spent_rho(study.parties[0])
        assert "lender alone" in ok("compare", study.coordinator, "lender", *LINEAR, "--dp-epsilon", 14).out


def test_dropping_a_partys_columns_keeps_the_rows(tmp_path):
    study, _ = lender_and_partner(tmp_path)
    with study.serving():
        assert study.train(*LINEAR, "--drop", "partner:x").json["rows"] == 6000


def test_rows_that_a_dropped_column_lets_in_are_told(tmp_path):
    frame = blobs().assign(id=np.arange(3000))
    south = [frame[["id", "x2"]], frame[["id", "x3"]][:2000]]
    study = Enrolled(tmp_path, {"north": frame.drop(columns=["x2", "x3"]), "south": south}, "arbitrary", allow=None)
    with study.serving():
        found = study.train(*LINEAR, "--drop", "x3").json
    assert any(notice.startswith("1,000 of the 3,000 rows lack a column") for notice in found["notices"])


@pytest.mark.parametrize(
    ("partition", "mode"), [("horizontal", "model"), ("vertical", "model"), ("horizontal", "exact-model")]
)
def test_a_regression_and_a_detector_from_outside(tmp_path, partition, mode):
    def quantities(rows, seed):
        return blobs(rows, seed).assign(label=lambda frame: 500 + 40 * frame.x0 + 20 * frame.x3).drop(columns="x3")

    frame, own = quantities(4000, 0), quantities(300, 1)
    regression, detector = (
        ppsvm.fit(own, "label", type="epsilon-svr", kernel="linear", C=100),
        ppsvm.fit(own, "label", type="one-class", nu=0.2),
    )
    study, stated = enrol(tmp_path, frame, partition), {"dp_epsilon": 15} if mode == "model" else {"disclose": mode}
    for party in study.parties:
        configure(party, allow=mode, auto_approve=True)
    with study.serving():
        errors = ppsvm.Study(study.coordinator).evaluate(regression, **stated)
        flagged = ppsvm.Study(study.coordinator).evaluate(detector, send_rows=True, **stated)
    rmse = metrics.root_mean_squared_error(frame.label, regression.predict(frame))
    for found, error in (errors, 0.2), (regression.evaluate(frame), 1e-9):
        assert found.estimates["rmse"].value == pytest.approx(rmse, rel=error)
        assert found.estimates["baseline_rmse"].value == pytest.approx(frame.label.std(ddof=0), rel=error)
    for found, error in (flagged, 0.01), (detector.evaluate(frame), 1e-9):
        assert_near(found, {"outside": np.mean(detector.predict(frame) == -1)}, error)


def test_scores_that_barely_vary_are_told_apart_on_shares(tmp_path):
    frame = blobs(4000, shares=(0.8, 0.2), apart=2)
    model = ppsvm.fit(frame[:400], "label", kernel="linear", C=1e-6, probability=True)
    assert model.decision_function(frame).std() < 1e-3
    with (study := enrol(tmp_path, frame, "vertical")).serving():
        assert_near(ppsvm.Study(study.coordinator).evaluate(model, dp_epsilon=15), expected(model, frame), 0.04)


def test_a_detector_is_judged_on_its_cohort():
    frame = blobs(1000).assign(x2=np.arange(1000) % 4 * 9.0)
    model = ppsvm.fit(frame, "label", type="one-class", nu=0.1, dictionary={"cohort": {"x2": {"at_most": 20}}})
    found = model.evaluate(frame)
    assert found.rows == 750
    assert_near(found, {"outside": np.mean(model.predict(frame[frame.x2 < 20]) == -1)}, 1e-9)


def test_a_slip_after_the_job_says_that_the_model_is_kept(tmp_path):
    study, test = enrol(tmp_path, blobs()), tmp_path / "test.csv"
    blobs(50).drop(columns="x1").to_csv(test, index=False)
    with study.serving():
        early = study.train(*LINEAR, "--test", test, "--scores", tmp_path / "scores.csv", "--with-id")
        assert 'no column "id"' in early.err and not spent_rho(study.parties[0])
        late = study.train(*LINEAR, "--test", test, "--name", "kept")
        assert late.code == 2 and 'no column "x1"' in late.err and "published all the same" in late.err
        assert ppsvm.Study(study.coordinator).evaluate("kept").auc > 0.9
