"""Weights and importance, against scores worked out the slow way."""

import dataclasses
import time

import numpy as np
import pandas as pd
import pytest

import ppsvm
from ppsvm import explain
from ppsvm.frames import table_from
from tests.ppsvm.export.models import KERNELS, fit_frame, rare_predictors, trained, visits, with_predictor
from tests.ppsvm.noisy_models import as_private


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_a_weight_is_what_one_unit_or_a_level_adds(scale):
    frame = visits().drop(columns=["e", "seen"])
    model = ppsvm.TrainedModel(fit_frame(frame, kernel="linear", scale=scale))
    base = frame.mean(numeric_only=True).to_dict() | {"ward": None, "smoker": None}
    (score,) = model.decision_function(base)
    assert explain.base_scores(model.model) == {"good against fair": pytest.approx(score)}
    for each in model.weights():
        moved = base | {each.column: each.level or base[each.column] + 1}
        assert model.decision_function(moved)[0] - score == pytest.approx(each.per_unit, abs=1e-9)
        cells = frame[each.column] == each.level if each.level else frame[each.column]
        assert each.per_deviation == pytest.approx(each.per_unit * cells.std(ddof=0))
    sizes = [abs(each.per_deviation) for each in model.weights()]
    assert sizes == sorted(sizes, reverse=True)
    missing = {each.column: each.missing for each in model.weights()}
    assert [missing[name] for name in ("a", "b", "ward")] == pytest.approx([0, frame.b.isna().mean(), 3 / 200])


@pytest.mark.parametrize("form", ["two classes", "one against one", "epsilon-svr", "linear with centres"])
def test_coef_and_intercept_give_the_scores_of_raw_rows(form):
    model = ppsvm.TrainedModel(rare_predictors()[form] if "centres" in form else trained(form, "linear"))
    rows = visits().dropna()
    raw = pd.get_dummies(rows, prefix_sep="=")[model.coef_names_].to_numpy(float)
    np.testing.assert_allclose(
        (raw @ model.coef_.T + model.intercept_).squeeze(), model.decision_function(rows), atol=1e-6
    )


def test_a_kernel_model_has_no_weights():
    model = ppsvm.TrainedModel(trained("two classes", "rbf"))
    assert not hasattr(model, "coef_") and not hasattr(model, "intercept_")
    with pytest.raises(ppsvm.BadInput, match="importance"):
        model.weights()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", ["two classes", "one against one", "one against rest"])
def test_importance_is_how_far_the_scores_move(form, kernel):
    """Of two rows, a shuffle can only swap the cells or leave them."""
    model, rows = ppsvm.TrainedModel(trained(form, kernel)), visits(20, seed=3)[4:6]
    scores, moves = model.decision_function(rows), {}
    for name in model.feature_names_in_:
        swapped = rows.assign(**{name: rows[name].to_numpy()[::-1]})
        moves[name] = np.sqrt(np.mean((model.decision_function(swapped) - scores) ** 2))
    expected = {name: move / sum(moves.values()) for name, move in moves.items()}
    assert {each.column: each.share for each in model.importance(rows)} == pytest.approx(expected, abs=1e-3)


def test_made_up_rows_find_columns_that_count_only_together():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(500, 4)) * 50 + 900, columns=list("abcd"))
    frame["ward"] = random.choice(["north", "south"], 500)
    frame["label"] = (frame.c > 900) ^ (frame.ward == "north")
    model = fit_frame(frame, C=10)
    for ranked in explain.importance(model), explain.importance(model, table_from(frame)):
        assert {each.column for each in ranked[:2]} == {"c", "ward"} and ranked[1].share > 1.5 * ranked[2].share


def test_noisy_counts_and_a_constant_model_give_sane_figures():
    noisy = as_private(trained("two classes", "linear"), rows=50)
    assert {each.missing for each in explain.weights(noisy)} == {0}
    assert sum(each.share for each in explain.importance(noisy)) == pytest.approx(1)
    assert {each.share for each in explain.importance(rare_predictors()["no support vector"])} == {0}


def test_importance_is_refused_without_support_vectors_or_with_one_row():
    model = trained("two classes", "rbf")
    with pytest.raises(ppsvm.BadInput, match="at the parties"):
        explain.importance(dataclasses.replace(model, header=model.header.model_copy(update={"private": True})))
    with pytest.raises(ppsvm.BadInput, match="One row"):
        explain.importance(model, table_from(visits()[:1]))


def test_a_wide_model_takes_seconds():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(20, 1500))).assign(label=[0, 1] * 10)
    model = with_predictor(fit_frame(frame), centres=random.normal(size=(2000, 1500)), coefficients=np.ones((2000, 1)))
    started = time.process_time()
    assert len(explain.importance(model)) == 1500
    assert time.process_time() - started < 30
