"""What a report says of how well a model does: overall, by site, by threshold and by risk."""

from pathlib import Path

import numpy as np
import pytest

from ppsvm.report.estimates import is_vague
from ppsvm_common.study.model_file import Model
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.estimates import estimated, from_errors
from ppsvm_common.svm.metrics import Estimate, Validation
from ppsvm_common.svm.score_counts import ScoreCounts, chance_of
from ppsvm_common.svm.selection import Selection
from tests.ppsvm.noisy_models import PRIVACY, as_private
from tests.ppsvm.report.pages import PRINTED_WIDTH, cells, changed, drawn, figures, fitted, printed, value
from tests.support.studies import ENDLESS, LocalStudy, patients

TRUE_RISKS = Platt(slopes=(1,), offsets=(0,))


def judged(rows, centre=0.0, seed=0, shuffled=False):
    """A validation of scores that are the true log-odds, or if `shuffled` say nothing."""
    random = np.random.default_rng(seed)
    scores = random.normal(centre, 1.5, rows)
    events = random.random(rows) < chance_of(random.permutation(scores) if shuffled else scores)
    confusion = np.bincount(2 * events + (scores > 0), minlength=4).reshape(2, 2)
    counts = ScoreCounts.of_rows(scores.round(1) + 0.05, events)
    return estimated(Validation.of(confusion, 5), confusion.astype(float), [counts], TRUE_RISKS)


def with_sites(validation, sites):
    return validation.model_copy(update={"sites": sites})


def first_number(cell):
    return value(cell.split()[0])


@pytest.fixture(scope="module")
def model():
    return fitted(patients(), selection=Selection(folds=3, probability=True), kernel="linear")


def test_the_page_leads_with_the_outcome_and_any_weakness(show, model):
    page = show(model)
    assert page.inner_text("h1") == "good" and page.locator("#weakness").count() == 0
    weak = fitted(patients().assign(label=np.arange(400) % 10 == 0), selection=Selection(folds=2), kernel="linear")
    page = show(weak)
    assert page.inner_text("h1 + p") == weak.header.weakness and "90.0%" in weak.header.weakness
    assert page.inner_text("body").count(weak.header.weakness) == 1


def test_each_figure_stands_beside_its_baseline(show, model):
    validation = judged(2000, centre=-1.5)
    page, estimates = show(changed(model, validation=validation)), validation.estimates
    (passed, alarms), (missed, found) = validation.confusion
    shown, prevalence = figures(page), (missed + found) / 2000
    assert cells(page, "#confusion tbody tr")[1] == ["good", f"{missed:,}", f"{found:,}"]
    assert [shown[title][0] for title in ["Sensitivity", "Specificity", "Precision"]] == [
        f"{right / (right + wrong):.1%}" for right, wrong in [(found, missed), (passed, alarms), (found, alarms)]
    ]
    assert shown["AUC"] == [*(f"{end:.3f}" for _, end in estimates["auc"]), "0.500"]
    assert [shown[title][-1] for title in ["Precision", "PR-AUC", "Accuracy", "Brier score", "Calibration slope"]] == [
        f"{prevalence:.1%}",
        f"{prevalence:.3f}",
        f"{1 - prevalence:.1%}",
        f"{prevalence * (1 - prevalence):.3f}",
        "1.00",
    ]


def test_the_roc_curve_has_the_models_area(show, model):
    false, true = drawn(show(model), "ROC")
    assert np.trapezoid(true, false) == pytest.approx(model.header.validation.auc, abs=0.01)


@pytest.mark.parametrize(
    ("fields", "words"),
    [({}, "3-fold"), ({"fold_by": "patient"}, "same patient"), ({"leave_site_out": True}, "each of the 3 sites")],
)
def test_it_says_how_the_model_was_validated(show, model, fields, words):
    assert words in show(changed(model, selection=Selection(folds=3, **fields))).inner_text("#method")


def test_a_rare_outcomes_calibration_fills_its_axes(show, model):
    validation = judged(20_000, centre=-6)
    page, groups = show(changed(model, validation=validation)), validation.calibration
    top = value(page.locator("#calibration svg text").all_text_contents()[-3]) / 100
    across, up = drawn(page, "Calibration")
    assert top < 0.5 < across[-1] and page.locator(".whisker").count() == len(groups)
    np.testing.assert_allclose(across * top, [group.predicted for group in groups], atol=1e-3)
    np.testing.assert_allclose(up * top, [group.observed.value for group in groups], atol=1e-3)
    rows, events = np.sum([[value(row[1]), value(row[2])] for row in cells(page, "#risks tbody tr")], axis=0)
    assert (rows, events) == (20_000, sum(validation.confusion[1]))


def test_without_groups_the_calibration_is_drawn_from_the_bins(show, model):
    validation = model.header.validation.model_copy(update={"calibration": ()})
    promised, observed = drawn(show(changed(model, validation=validation)), "Calibration")
    assert promised[0] < 0.2 < 0.8 < promised[-1] and abs(promised - observed).max() < 0.2
    platt = model.header.platt.model_copy(update={"offsets": (3.0,)})
    promised, observed = drawn(show(changed(model, validation=validation, platt=platt)), "Calibration")
    assert (promised - observed).max() > 0.3


def test_the_models_own_threshold_is_marked_among_the_others(show, model):
    page = show(model)
    assert cells(page, "#thresholds .marked")[0][1] == "50.0%" and "--sensitivity" in page.inner_text("#thresholds")

    page = show(fitted(patients(), selection=Selection(folds=3, probability=True, specificity=0.95), kernel="linear"))
    ((score, risk, sensitivity, specificity, _, flagged),) = cells(page, "#thresholds .marked")
    assert first_number(score) == 0 and "target specificity 95.0%" in score and value(risk) > 60
    assert 95 <= first_number(specificity) < 97 and sensitivity.split()[0] == figures(page)["Sensitivity"][0]
    assert value(flagged) == pytest.approx((first_number(sensitivity) + 100 - first_number(specificity)) / 2, abs=0.1)
    sensitivities = [first_number(row[2]) for row in cells(page, "#thresholds tbody tr")]
    assert len(sensitivities) > 5 and sensitivities == sorted(sensitivities, reverse=True)
    assert "its threshold decides" in page.inner_text("#model")


def test_64_sites_with_two_that_do_worse_and_one_too_small(show, model):
    usual, hostile = judged(1000), "<img src=x>"
    sites = {f"site {at}": usual for at in range(61)} | {"tiny": judged(4, seed=3)}
    sites |= {name: judged(1000, seed=at, shuffled=True) for at, name in enumerate(["far", hostile])}
    page = show(changed(model, validation=with_sites(judged(5000), sites)))
    for table in ".forest", "#site-figures":
        assert [row[0].split("\n")[0] for row in cells(page, f"{table} .marked")] == ["far", hostile]
        assert cells(page, f"{table} tbody tr")[61][2] == "too few rows to tell"
    assert [text.split(" than")[0] for text in page.locator("#sites .callout").all_inner_texts()] == [
        f"The model does worse at {name}" for name in ["far", hostile]
    ]
    assert "1 site has too few rows" in page.inner_text("#site-verdict")

    first, *_, last = map(value, page.locator(".forest thead svg").first.locator("text").all_text_contents())
    bar = page.locator(".forest .marked .span").first
    ends = [first + (last - first) * value(bar.get_attribute(end)) / 100 for end in ["x1", "x2"]]
    far = sites["far"].estimates["auc"]
    np.testing.assert_allclose(ends, [far.low, far.high], atol=1e-3)
    with printed(page):
        assert page.evaluate("document.documentElement.scrollWidth") <= PRINTED_WIDTH


def test_sites_without_an_auc_are_plotted_by_balanced_accuracy(show):
    model = fitted(patients(classes=3), selection=Selection(folds=2), kernel="linear")
    counts = 100 * np.eye(3, dtype=int) + 20
    site = estimated(Validation.of(counts, 2), counts.astype(float))
    page = show(changed(model, validation=with_sites(model.header.validation, {"north": site, "south": site})))
    assert "Balanced accuracy" in page.inner_text(".forest") and page.locator("#sites .untold").count() == 0


@pytest.mark.parametrize(
    ("name", "low", "high", "vague"),
    [
        ("auc", 0.24, 1, True),
        ("auc", 0.05, 0.6, False),  # As wide, but clearly poor.
        ("sensitivity", 0.1, 1, True),
        ("sensitivity", 0.4, 0.9, False),
        ("calibration_slope", -0.7, 10, True),
        ("rmse", 200, 300, False),
        ("rmse", 0, 0.1, True),
    ],
)
def test_an_interval_that_spans_nearly_everything_is_vague(name, low, high, vague):
    assert is_vague(Estimate(value=high, low=low, high=high), name) == vague


def test_a_regression_is_set_beside_the_mean(show):
    model = fitted(patients(), "a", Selection(holdout=0.25), type="epsilon-svr", kernel="linear")
    page, validation = show(model), model.header.validation
    shown, low, high, baseline = map(value, figures(page)["RMSE"])
    assert low < shown < high and shown == pytest.approx(validation.rmse, rel=1e-3)
    assert baseline == pytest.approx(validation.estimates["baseline_rmse"].value, rel=1e-3)
    assert page.inner_text("h1") == "a" and "100 held-out rows" in page.inner_text("#scores")

    targets = np.random.default_rng(0).normal(size=500)
    sites = {
        name: Validation(rows=500, folds=1, estimates=from_errors(targets, targets * part))
        for name, part in {"near": 0.8, "close": 0.7, "far": 0.1}.items()
    }
    page = show(changed(model, validation=with_sites(validation, sites)))
    assert [row[0].split()[0] for row in cells(page, ".forest .marked")] == ["far"]


def test_a_detector_shows_the_rows_outside(show):
    model = fitted(patients(), None, type="one-class", kernel="linear", nu=0.1)
    page = show(model)
    assert page.inner_text("h1") == "Unusual rows" and "--folds" not in page.inner_text("#scores")
    privacy = PRIVACY.model_copy(update={"estimates": {"outside": Estimate(value=0.12, low=0.08, high=0.17)}})
    page = show(changed(as_private(model), privacy=privacy))
    assert figures(page) == {"Rows outside": ["12.0%", "8.0%", "17.0%", "10.0%"]}
    assert "hinge" not in page.inner_text("#model")


def test_real_private_jobs(show, tmp_path):
    study = LocalStudy(tmp_path / "study", patients(), dp_epsilon=ENDLESS)
    with study.serving():
        plain, validated = (
            Model.load(Path(study.train("--kernel", "linear", "--dp-epsilon", 30, *flags).json["model"]))
            for flags in [["--name", "first"], ["--leave-site-out", "--probability"]]
        )
    page, privacy = show(plain), plain.header.privacy
    assert figures(page)["Accuracy"][0] == f"{privacy.estimates['accuracy'].value:.1%}"
    assert all(words in page.inner_text("#method") for words in ["not validated", "--folds", "--leave-site-out"])
    assert "first" in page.inner_text(".eyebrow") and "kernel=linear" in page.inner_text("#model")
    part = value(page.locator("#privacy dd").last.inner_text())
    for_model, for_figures = (value(word) for word in page.inner_text("#spent").split() if word.endswith("%"))
    assert part == pytest.approx(100 * privacy.rho / 8.94, abs=0.2) == for_model + for_figures
    assert for_figures / part == pytest.approx(privacy.figures_rho / privacy.rho, abs=0.002)

    page = show(validated)
    assert [row[0].split()[0] for row in cells(page, "#site-figures tbody tr")] == [*study.study.party_names, "All"]
    assert page.locator("#thresholds .marked, #risks").count() == 2
