"""Intervals, thresholds, sites and grouped folds without noise, against scikit-learn on the pooled table."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC, SVR, LinearSVC

import ppsvm
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import DealerRole
from ppsvm_common.secure_svm.validation import sites
from ppsvm_common.study.config import STUDY_FILE
from ppsvm_common.svm.folds import assign_folds
from ppsvm_common.svm.selection import Selection
from tests.support.pooled_folds import pooled, recorded
from tests.support.studies import LocalStudy, encode_with_pandas, patients, run

LINEAR = {"kernel": "linear", "solver": "surrogate", "tol": 1e-5}
both_modes = pytest.mark.parametrize("disclose", ["kernel", "exact-model"])


def held_out_scores(rows, targets, folds, cost=1.0):
    model = LinearSVC(C=cost, tol=1e-8)
    return cross_val_predict(model, rows, targets, cv=PredefinedSplit(folds), method="decision_function")


def site_of_each_row(study):
    return np.repeat(study.study.party_names, [len(study.read(party)) for party in range(len(study.parties))])


def assert_estimates_agree(validation, targets, scores, platt, binned):
    """`binned` allows for a few rows on the other side, and for figures that come from bins."""
    said, log_odds = scores > 0, platt.slopes[0] * scores + platt.offsets[0]
    theirs = {
        "accuracy": metrics.accuracy_score(targets, said),
        "sensitivity": metrics.recall_score(targets, said),
        "specificity": metrics.recall_score(targets, said, pos_label=0),
        "precision": metrics.precision_score(targets, said),
        "auc": metrics.roc_auc_score(targets, scores),
        "pr_auc": metrics.average_precision_score(targets, scores),
        "brier": metrics.brier_score_loss(targets, expit(log_odds)),
        "mean_risk": expit(log_odds).mean(),
    }
    ours = validation.estimates
    assert {name: ours[name].value for name in theirs} == pytest.approx(theirs, abs=0.02 if binned else 1e-4)
    slope = LogisticRegression(C=1e9, tol=1e-8).fit(log_odds[:, None], targets).coef_.item()
    assert ours["calibration_slope"].value == pytest.approx(slope, rel=0.25 if binned else 1e-3)
    assert (validation.rows, validation.auc) == (len(targets), ours["auc"].value)

    draws = np.random.default_rng(0).integers(len(targets), size=(100, len(targets)))
    spread = np.std([metrics.roc_auc_score(targets[rows], scores[rows]) for rows in draws])
    assert ours["auc"].high - ours["auc"].low == pytest.approx(2 * 1.96 * spread, rel=0.35)


@both_modes
@pytest.mark.parametrize("target", [{"sensitivity": 0.9}, {"specificity": 0.95}], ids=["sensitivity", "specificity"])
def test_a_threshold_reaches_its_target_and_every_figure_is_for_it(hospitals, disclose, target):
    options = {"folds": 4, "probability": True, "class_weight": {"good": 1}, **LINEAR, **target}
    model = ppsvm.Study(hospitals.coordinator).train(disclose=disclose, **options)
    (rows, targets, folds), header, binned = pooled(hospitals, folds=4), model.header, disclose != "kernel"
    scores, validation = held_out_scores(rows, targets, folds, 4 / 3) - header.threshold, model.validation
    ((name, wanted),) = target.items()
    assert wanted <= validation.estimates[name].value < wanted + (0.05 if binned else 0.006)
    assert_estimates_agree(validation, targets, scores, header.platt, binned)
    if name == "sensitivity":
        for site, own in validation.sites.items():
            here = site_of_each_row(hospitals) == site
            assert_estimates_agree(own, targets[here], scores[here], header.platt, binned)
            assert not (own.bins or own.cutoffs or own.calibration)
    assert list(validation.sites) == list(hospitals.study.party_names)

    assert len(validation.cutoffs) == 7 and sum(group.rows for group in validation.calibration) == 400
    for cutoff in validation.cutoffs:
        assert cutoff.sensitivity.value == pytest.approx(metrics.recall_score(targets, scores > cutoff.score), abs=0.03)
        assert cutoff.flagged.value == pytest.approx(np.mean(scores > cutoff.score), abs=0.03)

    at_party = ppsvm.load_model(next((hospitals.parties[1] / "models").glob(f"{header.id}*")))
    own = hospitals.read(0)
    refitted = LinearSVC(tol=1e-8).fit(rows, targets).decision_function(rows[: len(own)])
    np.testing.assert_allclose(at_party.decision_function(own), refitted - header.threshold, atol=0.02)
    np.testing.assert_array_equal(at_party.predict(own) == "good", at_party.decision_function(own) > 0)


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """A rare outcome, which the third site never sees, and several visits of each patient."""
    frame = patients(480).assign(label=lambda table: np.where(table.a + table.d / 4 > -0.6, "good", "fair"))
    frame.loc[::9, "label"] = "fair"
    study = LocalStudy(tmp_path_factory.mktemp("uneven") / "study", frame, auto_approve=True)
    for party in range(3):
        own = study.read(party)
        own = own[own.label == "fair"] if party == 2 else own
        study.write(party, own.assign(id=[f"p{party}-{row // 4}" for row in range(len(own))]))
    with study.serving():
        yield study


@both_modes
def test_each_site_is_left_out_in_turn_though_one_lacks_a_class(uneven, disclose):
    options = {"C": [0.001, 1], "leave_site_out": True, **LINEAR}
    model = ppsvm.Study(uneven.coordinator).tune(disclose=disclose, **options)
    (rows, targets, _), names = pooled(uneven), site_of_each_row(uneven)
    by_cost = [held_out_scores(rows, targets, pd.factorize(names)[0], cost) for cost in options["C"]]
    theirs = [metrics.roc_auc_score(targets, scores) for scores in by_cost]
    assert model.grid.metric == "auc" and model.validation.folds == 3
    assert [candidate.score for candidate in model.grid.candidates] == pytest.approx(theirs, abs=0.006)
    for site, own in model.validation.sites.items():
        counts = metrics.confusion_matrix(
            targets[names == site], by_cost[model.grid.best][names == site] > 0, labels=[0, 1]
        )
        np.testing.assert_allclose(own.confusion, counts, atol=1)
    assert ["auc" in own.estimates for own in model.validation.sites.values()] == [True, True, False]


def test_on_shares_sites_may_span_several_tiles_and_are_opened_together(hospitals, monkeypatch):
    whole, log = recorded(hospitals, "exact-model", folds=2, **LINEAR)
    assert [tag for _, tag, _ in log].count("open/confusion") == 2

    def short_tiles(rows, _width):
        return (slice(start, min(start + 90, rows)) for start in range(0, rows, 90))

    for module in "bins", "confusion":
        monkeypatch.setattr(f"{sites.__package__}.{module}.row_tiles", short_tiles)
    tiled, _ = recorded(hospitals, "exact-model", folds=2, **LINEAR)
    for one, other in zip(whole.validation.sites.values(), tiled.validation.sites.values(), strict=True):
        np.testing.assert_allclose(one.confusion, other.confusion, atol=1)
        assert one.auc == pytest.approx(other.auc, abs=0.002)


def test_a_party_refuses_a_run_of_rows_that_is_not_its_own(hospitals, monkeypatch):
    announce = DealerRole.announce

    async def moved(role, values, what):
        return await announce(role, np.add(values, [1, -1, 0]) if what == "site-rows" else values, what)

    monkeypatch.setattr(DealerRole, "announce", moved)
    with pytest.raises(BadInput, match="numbers of rows that are not the sites'"):
        ppsvm.Study(hospitals.coordinator).train(disclose="exact-model", folds=2, **LINEAR)


@both_modes
def test_a_site_with_few_held_out_rows_is_not_shown(tmp_path, disclose):
    study = LocalStudy(tmp_path / "study", patients(600))
    for party, rows in (0, 20), (2, 150):
        study.write(party, study.read(party)[:rows])
    with study.serving():
        validation = ppsvm.Study(study.coordinator).train(disclose=disclose, holdout=0.25, **LINEAR).validation
    assert {site: own.rows for site, own in validation.sites.items()} == {"party-2": 50}


def test_three_classes_and_a_regression_by_site(tmp_path):
    frame = patients(classes=3)
    study = LocalStudy(tmp_path / "classes", frame, parties=2)
    with study.serving():
        validation = ppsvm.Study(study.coordinator).train(disclose="exact-model", folds=2, **LINEAR).validation
    (rows, targets, folds), second = pooled(study, folds=2), site_of_each_row(study) == "party-2"
    said = held_out_scores(rows, targets, folds).argmax(axis=1)
    counts = metrics.confusion_matrix(targets[second], said[second])
    np.testing.assert_allclose(validation.sites["party-2"].confusion, counts, atol=1)

    study = LocalStudy(tmp_path / "amounts", frame.assign(label=frame.a * frame.d), parties=2)
    with study.serving():
        validation = (
            ppsvm.Study(study.coordinator).train(disclose="kernel", type="epsilon-svr", gamma=0.1, folds=2).validation
        )
    rows, targets, folds = pooled(study, False, folds=2)
    fitted = cross_val_predict(SVR(gamma=0.1), rows, targets, cv=PredefinedSplit(folds))
    for own, here in (validation, slice(None)), (validation.sites["party-2"], second):
        theirs = {
            "rmse": metrics.root_mean_squared_error(targets[here], fitted[here]),
            "baseline_rmse": targets[here].std(),
        }
        assert {name: each.value for name, each in own.estimates.items()} == pytest.approx(theirs, rel=1e-3)


def test_the_order_of_the_members_changes_no_fold(tmp_path):
    study, found = LocalStudy(tmp_path / "study", patients(), auto_approve=True), []
    for parties in study.study.parties, study.study.parties[::-1]:
        for folder in study.coordinator, *study.parties:
            study.study.model_copy(update={"parties": parties}).write_toml(folder / STUDY_FILE)
        with study.serving():
            found.append(ppsvm.Study(study.coordinator).train(disclose="kernel", folds=5, tol=1e-6))
    assert list(found[1].validation.sites) == list(found[0].validation.sites)[::-1]
    assert found[0].fold_scores == found[1].fold_scores
    assert found[0].validation.auc == pytest.approx(found[1].validation.auc, abs=1e-4)


def repeat_visits():
    """Labels are random, and a patient's four rows are alike. So only a patient seen before can be predicted."""
    random = np.random.default_rng(0)
    cells = random.normal(size=(60, 40)).repeat(4, axis=0) + random.normal(size=(240, 40)) / 100
    frame = pd.DataFrame(cells).add_prefix("x").assign(label=random.choice(["no", "yes"], 60).repeat(4))
    return frame.assign(person=[f"n{row // 4}" for row in range(240)]).sample(frac=1, random_state=0)


@pytest.mark.parametrize("options", [{"folds": 4}, {"holdout": 0.4}])
def test_fit_keeps_a_patient_in_one_fold(options):
    frame = repeat_visits()
    crossed = ppsvm.fit(frame, "label", drop=["person"], **options)
    grouped = ppsvm.fit(frame, "label", fold_by="person", **options)
    assert crossed.validation.accuracy > 0.85 > 0.7 > grouped.validation.accuracy
    assert grouped.header.summary == crossed.header.summary
    with pytest.raises(BadInput, match='no column "persons"'):
        ppsvm.fit(frame, "label", fold_by="persons", **options)


@both_modes
def test_split_gives_the_groups_to_whoever_has_the_labels(tmp_path, disclose):
    repeat_visits().to_csv(tmp_path / "visits.csv", index=False)
    flags = ["--label", "label", "--split", "vertical", "--parties", 2, "--allow", "kernel", "--min-rows-per-weight", 0]
    assert run("split", tmp_path / "visits.csv", *flags, "--fold-by", "person", "--out", tmp_path / "study").code == 0
    study = LocalStudy.at(tmp_path / "study")
    with study.serving():
        train = ppsvm.Study(study.coordinator).train
        assert train(disclose=disclose, kernel="linear", C=0.1, fold_by="person").validation.accuracy < 0.7
        with pytest.raises(BadInput, match=r"party-1.*too few different values for 61 folds"):
            train(disclose=disclose, kernel="linear", fold_by="person", folds=61)


def test_simulate_groups_by_an_id_that_repeats():
    frame = repeat_visits().rename(columns={"person": "id"})
    with ppsvm.simulate(frame, "label", split="horizontal", parties=2, allow="kernel", fold_by="id") as study:
        model = study.train(disclose="kernel", fold_by="id", folds=3, gamma=0.02, tol=1e-6)
        tables = [pd.read_csv(study.folder.parent / party / "data.csv") for party in study.parties]
    selection, whole = Selection(folds=3, fold_by="id"), pd.concat(tables, ignore_index=True)
    assert sorted(whole.id) == sorted(frame.id)
    folds = [
        assign_folds(np.array(own.label == "yes"), True, selection, party, groups=pd.factorize(own.id)[0])
        for party, own in zip(study.parties, tables, strict=True)
    ]
    split = PredefinedSplit(np.concatenate(folds))
    said = cross_val_predict(SVC(gamma=0.02, tol=1e-6), encode_with_pandas(whole), whole.label, cv=split)
    np.testing.assert_array_equal(model.validation.confusion, metrics.confusion_matrix(whole.label, said))


def test_the_ledger_sees_a_change_in_the_groups(tmp_path):
    """In a horizontal study the ids count only if they group the folds."""
    study, flags = LocalStudy(tmp_path / "study", patients(), parties=2), ["--disclose", "kernel", "--fold-by", "id"]
    with study.serving():
        assert study.train(*flags).code == study.train(*flags, "--C", 2).code == 0
    study.write(0, study.read(0).assign(id=lambda own: own.index // 2))
    with study.serving():
        refused = study.train(*flags)
    assert refused.code == 3 and "an input to the study has changed" in refused.err


def test_a_default_metric_refuses_nothing_where_a_fold_lacks_the_rare_class():
    frame = patients(200).assign(label=lambda table: table.a >= table.a.nlargest(3).min())
    model = ppsvm.fit(frame, "label", C=[1, 10], folds=5)
    assert model.grid.metric == "auc" and model.grid.candidates[model.grid.best].score == pytest.approx(
        model.validation.auc
    )


def test_a_model_that_was_not_validated_says_if_it_predicts_the_majority_class(uneven):
    frame = patients(6000).assign(label=lambda table: np.where(table.a > 2.4, "rare", "usual"))
    weak, strong = (ppsvm.fit(frame, "label", C=cost) for cost in (1e-3, 10))
    usual = f"{np.mean(frame.label == 'usual'):.1%}"
    assert set(weak.predict(frame)) == {"usual"} and f"(accuracy {usual} against {usual})" in weak.header.weakness
    assert strong.header.weakness is None

    train = ppsvm.Study(uneven.coordinator).train
    assert 'no better than always predicting "fair"' in train(disclose="kernel", C=1e-3).header.weakness
    assert train(disclose="kernel", C=100).header.weakness is None
