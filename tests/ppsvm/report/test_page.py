"""Reports of real models, read in Chromium."""

import json
import re
import string

import numpy as np
import pandas as pd
import pytest

from ppsvm.frames import table_from
from ppsvm.simulation.scoring import predict
from ppsvm_common.study.model_file import Model
from ppsvm_common.svm.selection import Selection
from ppsvm_party.policy.audit_log import AuditLog
from tests.ppsvm.export.models import STAYS, fit_frame, stays
from tests.ppsvm.noisy_models import as_private
from tests.ppsvm.report.pages import PRINTED_WIDTH, cells, changed, drawn, figures, fitted, printed, trained, value
from tests.stored.files import MODELS, STUDIES, V1
from tests.support.studies import patients, run

HOSTILE = [
    '<img src="pixel.png" onerror="document.title=1">',
    "</title></style><script>document.title=2</script>",
    "\"'><svg onload=document.title=3>&amp; {{ 6 * 7 }}",
    "w" * 200,
]


@pytest.fixture(scope="module")
def tuned():
    return fitted(patients(), selection=Selection(C=(0.1, 1, 10), gamma=(0.01, 0.1), folds=3, probability=True))


def test_the_heat_map_has_every_candidate_and_marks_the_best(show, tuned):
    grid = tuned.header.grid
    candidates = list(grid.candidates)
    lost = 5 if grid.best != 5 else 4
    candidates[lost] = candidates[lost].model_copy(update={"score": None, "skipped": "it did not converge."})
    page = show(changed(tuned, grid=grid.model_copy(update={"candidates": candidates})))
    gammas = cells(page, ".heat thead tr")[-1][1:]
    shown = {
        (value(cost), value(gamma)): score
        for cost, *scores in cells(page, ".heat tbody tr")
        for gamma, score in zip(gammas, scores, strict=True)
    }
    assert shown == {(each.C, each.gamma): "skipped" if each.skipped else f"{each.score:.1%}" for each in candidates}
    assert page.inner_text(".best") == shown[tuned.header.options.C, tuned.header.kernel.gamma]
    assert "it did not converge." in page.inner_text("#tuning")


def test_convergence_is_drawn_on_a_logarithmic_scale(show, tuned):
    record = tuned.header.run.model_copy(update={"convergence": ((0, 2.0), (100, 0.1), (200, 0.0005), (210, 0.0))})
    across, up = drawn(show(changed(tuned, run=record)), "Convergence")
    np.testing.assert_allclose(across, [0, 0.5, 1], atol=1e-3)
    np.testing.assert_allclose(10 ** (5 * up - 4), [2, 0.1, 0.0005], rtol=0.01)
    assert len(drawn(show(tuned), "Convergence")[0]) == len(tuned.header.run.convergence) >= 2


@pytest.mark.parametrize(("scale", "unit"), [("standard", 1), ("none", 1e-3)])
def test_the_weights_give_the_models_scores_from_raw_columns(show, scale, unit):
    frame = patients().assign(e=lambda frame: (frame.e - 1e6) * unit)
    model = fitted(frame, kernel="linear", scale=scale)
    page = show(model)
    scores = value(page.inner_text(".base"))
    for name, weight, *_ in cells(page, ".weights tbody tr"):
        column, _, level = name.partition(" = ")
        scores += value(weight) * (
            frame[column] == level if level else (frame[column] - frame[column].mean()).fillna(0)
        )
    np.testing.assert_allclose(scores, predict(model, table_from(frame)).scores[:, 0], atol=0.01)
    assert cells(page, ".weights tbody tr")[0][0] == "a"  # The strongest column, though `c` has the largest weight.
    missing = {name: share for name, _, share, _ in cells(page, ".weights tbody tr")}
    assert [missing[name] for name in ["a", "b"]] == ["0%", f"{frame.b.isna().mean():.0%}"]


def test_a_kernel_models_columns_are_ranked(show):
    frame = patients().assign(d=lambda frame: frame.d.where(frame.index % 4 > 0))
    rows = cells(show(fitted(frame)), "#importance tbody tr")
    assert rows[0][0] == "a" and sum(value(row[1]) for row in rows) == pytest.approx(100, abs=0.5)
    assert {row[0]: row[2] for row in rows}["d"] == "25%"


def test_missing_sections_say_how_to_get_them(show):
    page = show(fitted(patients()))
    assert "--folds" in page.inner_text("#scores")
    assert page.locator("#tuning, #weights, .costs, #estimates, #sites, #thresholds").count() == 0
    assert "training rows as support vectors" in page.inner_text("#model")
    assert "--probability" in show(fitted(patients(), selection=Selection(folds=2))).inner_text("#calibration")


def test_26_classes_fit_a_phone_and_a_printed_page(show):
    random, codes = np.random.default_rng(0), np.arange(26 * 20) % 26
    angles = codes * 2 * np.pi / 26 + random.normal(size=len(codes)) / 10
    names = np.array([f"class {letter}" for letter in string.ascii_uppercase])
    frame = pd.DataFrame({"east": np.cos(angles), "north": np.sin(angles), "label": names[codes]})
    model = fitted(frame, selection=Selection(folds=2, probability=True), kernel="linear")
    page = show(model)
    counts = [[int(cell or 0) for cell in row[1:]] for row in cells(page, "#confusion tbody tr")]
    np.testing.assert_array_equal(counts, model.header.validation.confusion)
    # Class A lies due east, and class N due west.
    east = [value(weight) for name, weight, *_ in cells(page, ".weights tbody tr") if name == "east"]
    assert len(east) == 26 and east[0] > 0 > east[13]
    assert len(drawn(page, "Calibration")[0]) == page.locator("#risks tbody tr").count() > 2
    assert figures(page)["Balanced accuracy"][-1] == "3.8%" and "Sensitivity" not in figures(page)
    with printed(page):
        assert page.locator("#confusion").bounding_box()["width"] <= PRINTED_WIDTH


def test_2000_columns_are_all_there_but_folded_away(show):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2000))).add_prefix("gene ")
    page = show(fitted(frame.assign(label=["yes", "no"] * 20), kernel="linear"))
    assert page.locator(".weights tbody tr").count() == page.locator(".columns tbody tr").count() == 2000
    page.reload()
    assert page.evaluate("document.documentElement.scrollHeight") < 6000


def test_two_parties_on_shares(show, tmp_path):
    ours, partys = trained(tmp_path, "horizontal", 2, "--disclose", "exact-model", "--kernel", "linear", min_rows=12)
    page, record = show(ours), ours.header.run
    everyone, coordinator = page.inner_text("#everyone"), page.inner_text("#coordinator")
    assert "party-1 and party-2 can each work out the other's" in everyone
    # Exactly what the party's own log says that the job disclosed.
    events = AuditLog(tmp_path / "study" / "party-1").read().events
    logged = {event["what"] for event in events if event["event"] == "disclosing"}
    assert set(page.locator("#disclosure li").all_inner_texts()) == logged
    assert "min_rows = 12" in page.inner_text("#disclosure") and "converged" in everyone
    assert "pseudonym" not in coordinator and "Gram" not in page.inner_text("body")
    *steps, total = cells(page, ".costs tbody tr")
    assert [row[0].lower() for row in steps] == [cost.stage for cost in record.costs]
    assert all(len(row[0].split()) > 1 for row in steps)  # Each step says what it is for.
    assert value(total[3]) == sum(cost.rounds for cost in record.costs)

    page = show(partys)
    assert "party's copy" in page.inner_text("#run")
    assert page.inner_text("#coordinator") == coordinator


@pytest.mark.parametrize(("partition", "warning"), [("vertical", "that party's own"), ("arbitrary", "Any 2 parties")])
def test_a_disclosed_kernel(show, tmp_path, partition, warning):
    page = show(trained(tmp_path, partition, 3, "--disclose", "kernel", "--folds", 2)[0])
    assert "largely rebuild the table" in page.inner_text("header")
    assert all(what in page.inner_text("#coordinator") for what in ["Gram matrix of all rows", "Every row's label"])
    assert "sent no cell" not in page.inner_text("#coordinator")
    assert warning in page.inner_text("#everyone")
    assert "own rows" in page.inner_text("#parties") and "support vectors" in page.inner_text("#parties")
    assert "--kernel linear" in page.inner_text("#importance")
    assert "party-" in cells(page, ".columns tbody tr")[0][0]


@pytest.mark.parametrize("name", [name for name, stored in MODELS.items() if not name.startswith("fit")])
def test_a_stored_model_is_said_to_have_no_noise(show, name):
    model = Model.load(V1 / MODELS[name]["file"])
    page, mode = show(model), model.header.origin.disclose
    assert "no noise, and can show rows" in page.inner_text("header")
    assert mode != "model" and f"--disclose {mode}" in page.inner_text("#disclosure")
    assert ("Gram" in page.inner_text("header")) == (mode == "kernel")
    assert not re.search(r"no row\b(?!'s)|noisy|stayed secret", page.inner_text("body"))
    assert STUDIES[model.header.origin.partition]["short_fingerprint"] in page.inner_text("#model")


@pytest.mark.parametrize("name", [name for name in MODELS if name.startswith("fit")])
def test_a_stored_fit_shows_the_figures_that_it_has(show, name):
    model = Model.load(V1 / MODELS[name]["file"])
    page, validation = show(model), model.header.validation
    shown = {title.lower().replace(" ", "_"): value(row[0]) for title, row in figures(page).items()}
    for figure, stored in (validation.figures() if validation else {}).items():
        assert shown[figure] == pytest.approx(stored * (100 if "accuracy" in figure else 1), rel=2e-3)
    assert ("earlier release" in page.inner_text("#method")) == bool(shown) == bool(validation)


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    flags = ["--disclose", "exact-model", "--kernel", "linear", "--probability", "--folds", 2]
    return as_private(trained(tmp_path_factory.mktemp("noisy"), "horizontal", 2, *flags, frame=patients(classes=3))[0])


def test_a_private_model_shows_its_guarantee_and_marks_what_is_noisy(show, noisy):
    page = show(noisy)
    assert [value(text) for text in page.locator("#privacy dd").all_inner_texts()] == [3.5, 1e-6, 2.8]
    assert all(words in page.inner_text("#privacy") for words in ["left blank", "Outside the guarantee", "timing"])
    for part in "header", "#estimates", "#weights", "#model", "#run", "#columns", "footer":
        assert "noisy" in page.inner_text(part).lower()
    assert "more noise than the published" in page.inner_text("#scores") and "Crammer and Singer" in page.inner_text(
        "#model"
    )
    assert "onverge" not in page.inner_text("#run") and "min_rows =" not in page.inner_text("#disclosure")

    origin = noisy.header.origin.model_copy(update={"partition": "vertical"})
    page = show(changed(noisy, origin=origin, run=None, validation=None, platt=None))
    assert "cells been replaced" in page.inner_text("#privacy")
    assert "fixed number of noisy steps" in page.inner_text("#run")


@pytest.mark.parametrize("empty", [1, 3])
def test_noisy_counts_may_be_zero_or_exceed_the_rows(show, noisy, empty):
    summary, validation = noisy.header.summary, noisy.header.validation
    *numbers, ward, smoker = summary.encoding.columns
    columns = (*numbers, ward, smoker.model_copy(update={"counts": {"no": 1, "yes": 450}}))
    encoding = summary.encoding.model_copy(update={"columns": columns})
    bins = list(validation.bins)
    for at in range(empty):
        zeros = (0,) * len(bins[at].scores)
        bins[at] = bins[at].model_copy(update={"positives": zeros, "negatives": zeros})
    model = changed(
        noisy,
        summary=summary.model_copy(update={"encoding": encoding, "class_counts": (0, 30, 420)}),
        validation=validation.model_copy(update={"bins": bins, "confusion": ((0, 0, 0), (0, 9, 2), (0, 5, 500))}),
    )
    page = show(model)
    assert cells(page, "#classes tbody tr")[0] == ["fair", "0", "none", "none"]
    assert page.locator("svg[aria-label^='ROC'] polyline:not(.guide)").count() == 3 - empty
    assert not re.search(r"\bnan\b", page.content())


def test_hostile_names_stay_text(show, tmp_path):
    frame = patients(classes=4).rename(columns=dict(zip("abcd", HOSTILE, strict=True)))
    frame["label"] = frame.label.map(dict(zip(["fair", "good", "poor", "weak"], HOSTILE, strict=True)))
    frame["smoker"] = frame.smoker.map({"yes": HOSTILE[0], "no": "\u202eon"})
    flags = ["--disclose", "kernel", "--kernel", "linear", "--probability", "--folds", 2]
    header = (model := trained(tmp_path, "vertical", 2, *flags, frame=frame)[0]).header
    origin = header.origin.model_copy(update={"study": HOSTILE[1], "parties": tuple(HOSTILE[2:])})
    record = header.run.model_copy(update={"notices": tuple(HOSTILE)})
    given = {"label_groups": {HOSTILE[1]: tuple(HOSTILE)}, "asked": {"drop": HOSTILE}, "weakness": HOSTILE[0]}
    page = show(changed(model, origin=origin, run=record, label=HOSTILE[1], **given))
    assert page.title() == f"{HOSTILE[1]}: ppsvm report"
    assert page.inner_text("h1") == HOSTILE[1] and page.inner_text("#weakness") == HOSTILE[0]
    for part in "#confusion", "figcaption", "#weights", "#model", "#columns":
        assert all(name in page.locator(part).first.text_content() for name in HOSTILE)
    assert "\\u202eon" in page.inner_text("#columns") and "\u202e" not in page.content()


def test_the_dictionary_is_shown(show):
    frame, cohort = (
        stays(),
        "cohort.left = { at_least = 2020-06-25 }\ncohort.visits = { none_of = [0], present = true }",
    )
    model = fit_frame(frame, dictionary=STAYS + cohort, kernel="linear")
    page, frame = show(model), frame[(frame.left >= "2020-06-25") & (frame.visits != "0")]
    rows = {row[0].split()[0]: row for row in cells(page, "#columns tbody tr")}
    assert [rows[name][0].split("\n")[1] for name in ["sugar", "rate", "smoker", "zip", "stay"]] == [
        "number; missing: -9999, not taken",
        "number; %",
        "boolean",
        "code",
        "number; days from admitted to left",
    ]
    admitted = pd.to_datetime(frame.admitted[frame.admitted > "2"])
    assert rows["admitted"][2] == str(admitted.mean().date()) and rows["admitted"][3].endswith(" days")
    facts = page.inner_text("#model")
    assert "left at least 2020-06-25; visits none of 0, and present." in facts and "Positive class\nill" in facts
    assert f"a cohort of {len(frame)} rows" in page.inner_text("header")
    assert f"a cohort of about {len(frame)} rows" in show(as_private(model)).inner_text("header")


def test_the_dictionarys_text_stays_text(show):
    name, cell, unit = map(json.dumps, [*HOSTILE[:2], "<script>\u202e"])
    lines = f"columns.{name} = {{ missing = [{cell}], unit = {unit} }}\nderived.d2.ratio = [{name}, 'b']\n"
    frame = patients().rename(columns={"a": HOSTILE[0]})
    page = show(fit_frame(frame, dictionary=f"{lines}cohort.ward.none_of = [{cell}]"))
    assert HOSTILE[1] in page.inner_text("#model") and "\u202e" not in page.content()
    assert all(text in page.inner_text("#columns") for text in [f"{HOSTILE[0]} divided by b", HOSTILE[1], "<script>"])


def test_the_command_writes_the_page_and_spares_the_model(tmp_path, tuned):
    tuned.save(model := tmp_path / "model.ppsvm")
    assert run("report", model, "--out", tmp_path / "page.html", "--json").json["files"] == [f"{tmp_path}/page.html"]
    assert tuned.header.id in (tmp_path / "page.html").read_text()
    assert run("report", model, "--out", model).code == 2
    assert "not a ppsvm model" in run("report", tmp_path / "page.html", "--out", tmp_path / "other.html").err
    assert Model.load(model).header.id == tuned.header.id
