"""A model of every form, and rows that it has not seen."""

import dataclasses
import functools
import tomllib

import numpy as np
import pandas as pd
import pytest

import ppsvm
from ppsvm.api.local_fit import fit_table
from ppsvm.api.options import Settings
from ppsvm.column_roles import ColumnRoles, dictionary_from
from ppsvm.frames import table_from
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.options import SvmOptions
from ppsvm_common.svm.calibration import Platt
from tests.support.studies import patients

KERNELS = ["linear", "rbf", "poly", "sigmoid"]
FORMS = {
    "two classes": {},
    "nu": {"type": "nu-svc"},
    "one against one": {"classes": 4},
    "one against rest": {"classes": 4, "solver": "surrogate"},
    "one-class": {"type": "one-class"},
    "epsilon-svr": {"type": "epsilon-svr"},
    "nu-svr": {"type": "nu-svr"},
}


def visits(rows=200, seed=0, classes=2):
    """With timestamps whose deviation is tiny beside their mean, and a constant column."""
    frame = patients(rows, seed, classes)
    return frame.assign(seen=1.7e9 + 50 * (frame.a + np.random.default_rng(seed).normal(size=rows)), site=7.5)


def new_visits(classes=2):
    frame = visits(300, 1, classes)
    frame.loc[5:9, "ward"] = "unheard of"
    frame.loc[8:12, ["ward", "seen"]] = None
    return frame


def far_visits():
    """Half of the numbers lie far outside their column's range, on one side or the other."""
    frame, random = new_visits(), np.random.default_rng(4)
    for name in frame.select_dtypes("number"):
        frame[name] += random.choice([0, 0, 0, 0, 1e12, -1e12, 1e4, -1e4], len(frame))
    return frame


def clipped_with_pandas(frame, training):
    """Each number moved to within 3 deviations of its training column's mean."""
    numbers = training.select_dtypes("number")
    mean, reach = numbers.mean(), 3 * numbers.std(ddof=0)
    return frame.assign(
        **{name: frame[name].clip(mean[name] - reach[name], mean[name] + reach[name]) for name in numbers}
    )


@functools.cache
def unclipped(kernel, scale):
    """Its training rows and a model, in which the constant column has a deviation of 0 but still counts."""
    frame = visits().drop(columns=["b", "e", "seen"] if scale == "none" else [])
    model = fit_frame(frame, kernel=kernel, scale=scale, gamma=0.05)
    if kernel == "linear":
        model = with_predictor(model, coefficients=model.predictor.coefficients + 0.01)
    return frame, model


def fit_frame(frame, label="label", scale="standard", dictionary=None, **options):
    roles = ColumnRoles(label=label, dictionary=dictionary_from(dictionary and tomllib.loads(dictionary)))
    return fit_table(table_from(frame), roles, Settings(SvmOptions(**options), ColumnOptions(scale=scale))).model


@functools.cache
def trained(form, kernel):
    options = dict(FORMS[form])
    frame = visits(classes=options.pop("classes", 2))
    label = "a" if form.endswith("svr") else "label"
    return fit_frame(frame, label, kernel=kernel, gamma=0.02 if kernel == "sigmoid" else 1 / 3, coef0=0.3, **options)


STAYS = """
positive = "ill"
columns.sugar = { missing = [-9999, "not taken"] }
columns.rate = { unit = "%" }
columns.admitted = { kind = "date", missing = [1900-01-01] }
columns.left = { kind = "ignored" }
columns.smoker = { kind = "boolean" }
columns.ward = { levels = { "Heart Unit" = ["cardio", "H"], "Über" = [], "na" = [], 2 = ["two"] }, missing = [9] }
columns.zip = { kind = "code" }
columns.diagnosis = { kind = "ignored", missing = [999] }
derived.log_sugar = { log = "sugar", plus = -90 }
derived.ratio = { ratio = ["sugar", "visits"] }
derived.excess = { difference = ["ratio", "rate"] }
derived.stay = { days = ["admitted", "left"] }
derived.chapter = { prefix = "diagnosis", length = 3 }
derived.group = { bins = "diagnosis", edges = [250, 251, 390], names = ["other", "diabetes", "other", "heart"] }
derived.era = { bins = "admitted", edges = [2020-07-01] }
"""
DATES = ["admitted", "left"]


def stays(rows=400, seed=0):
    """Cells as a file has them, for the dictionary STAYS."""
    random = np.random.default_rng(seed)
    sugar, admitted = random.normal(120, 20, rows).round(), np.datetime64("2020-06-20") + random.integers(0, 25, rows)

    def some(*cells):
        return random.choice(cells, rows)

    frame = {
        "sugar": np.where(random.random(rows) < 0.1, some("-9999", ""), sugar.astype(str)),
        "rate": [f"{rate:.1f}%" for rate in random.uniform(5, 20, rows)],
        "visits": random.integers(0, 5, rows).astype(str),
        "admitted": np.where(random.random(rows) < 0.1, some("1900-01-01", ""), admitted.astype(str)),
        "left": (admitted + random.integers(0, 9, rows)).astype(str),
        "smoker": some("yes", "no", "t", "F", "1", "0.0", "Yes.", "WAHR", "unknown", ""),
        "ward": some("Heart Unit", "cardio", "H", "Über", "na", "2", "two", "9", ""),
        "zip": some("01234", "1234", "250.1", "250.10", "NA"),
        "diagnosis": some("250", "250.01", "251", "38", "390", "428.0", "V57", "V57.1", "E88", "999", "?"),
        "label": np.where(sugar + random.normal(0, 10, rows) > 120, "ill", "well"),
    }
    return pd.DataFrame(frame).astype(object)


def new_stays():
    """With spellings that no training row has."""
    frame = stays(600, 1)
    odd = {
        "smoker": ["TRUE", " no", "N", "oui", "+1", "maybe"],
        "ward": ["heart  UNIT.", " Cardio ", "h", "U\u0308ber", "üBER", "NA", "Na", "2.00", "+2.", "2e+00", "9.0", "x"],
        "zip": ["001234", "1234.0", " 01234", "250.100"],
        "diagnosis": [" 250.9", "25", "38.1", "038", "999.0", "V5", "-3", "4e2", "UNK", "NULL", ""],
    }
    for name, cells in odd.items():
        frame.loc[:299, name] = np.resize(cells, 300)
    return frame


def bare_numbers(cells):
    """Dates as days and amounts without their unit, as the documents tell a program to make them."""
    if cells.name in DATES:
        return (pd.to_datetime(cells) - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    return pd.to_numeric(cells.str.rstrip("%")) if cells.dtype == object else cells


def with_probabilities(model):
    """Slopes and offsets that differ enough to change some predictions."""
    random, outputs = np.random.default_rng(2), model.header.outputs
    platt = Platt(slopes=random.uniform(0.5, 4, outputs).tolist(), offsets=random.uniform(0.7, 2, outputs).tolist())
    return dataclasses.replace(model, header=model.header.model_copy(update={"platt": platt}))


def with_threshold(model):
    """Its scores decide, and its probabilities would often give another class."""
    model = with_probabilities(model)
    return dataclasses.replace(model, header=model.header.model_copy(update={"threshold": 0.0}))


@functools.cache
def sensitive(kernel):
    """Trained to find 95% of the class that sorts first."""
    return ppsvm.fit(visits(), "label", kernel=kernel, positive="fair", sensitivity=0.95, probability=True).model


def assert_records_threshold(facts, model):
    at_zero = 1 / (1 + np.exp(-model.header.platt.offsets[0]))
    assert model.header.threshold < 0 and at_zero < 0.4
    assert (facts["positive"], facts["decided_by"]) == ("fair", "scores")
    assert facts["threshold"] == {
        "score": 0,
        "solver_score": model.header.threshold,
        "probability": pytest.approx(at_zero),
        "sensitivity": 0.95,
        "specificity": None,
    }


def with_predictor(model, **changes):
    return dataclasses.replace(model, predictor=dataclasses.replace(model.predictor, **changes))


def rare_predictors():
    """Forms that a model file may hold, but that small tables seldom give."""
    pairs, rest, single = (trained(form, "rbf") for form in ["one against one", "one against rest", "two classes"])
    sizes, random = pairs.predictor.class_sizes, np.random.default_rng(3)
    return {
        "no support vector": fit_frame(visits(), "a", type="epsilon-svr", epsilon=100),
        "a class without centres": with_predictor(pairs, class_sizes=np.array([0, sizes[:2].sum(), *sizes[2:]])),
        "a column per pair": with_predictor(pairs, class_sizes=None, coefficients=random.normal(size=(sizes.sum(), 6))),
        "linear with centres": with_predictor(single, kernel=trained("two classes", "linear").predictor.kernel),
        **{
            f"ties, {name}": with_predictor(
                m, coefficients=0 * m.predictor.coefficients, intercepts=0 * m.predictor.intercepts
            )
            for name, m in [("pairs", pairs), ("rest", rest), ("single", single)]
        },
    }
