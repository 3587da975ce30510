"""A model of every form, and rows that it has not seen."""

import dataclasses
import functools

import numpy as np

from ppsvm.api.local_fit import fit_table
from ppsvm.api.options import Settings
from ppsvm.column_roles import ColumnRoles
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


def fit_frame(frame, label="label", scale="standard", **options):
    return fit_table(
        table_from(frame), ColumnRoles(label=label), Settings(SvmOptions(**options), ColumnOptions(scale=scale))
    ).model


@functools.cache
def trained(form, kernel):
    options = dict(FORMS[form])
    frame = visits(classes=options.pop("classes", 2))
    label = "a" if form.endswith("svr") else "label"
    return fit_frame(frame, label, kernel=kernel, gamma=0.02 if kernel == "sigmoid" else 1 / 3, coef0=0.3, **options)


def with_probabilities(model):
    """Slopes and offsets that differ enough to change some predictions."""
    random, outputs = np.random.default_rng(2), model.header.outputs
    platt = Platt(slopes=random.uniform(0.5, 4, outputs).tolist(), offsets=random.uniform(0.7, 2, outputs).tolist())
    return dataclasses.replace(model, header=model.header.model_copy(update={"platt": platt}))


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
