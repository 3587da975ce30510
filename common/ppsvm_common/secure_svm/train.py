"""Training on shares, as one program that the coordinator and every party run.

Inputs: each party, its cells and labels; the coordinator, who holds which; everyone, the Summary and the options.
Outputs: every role, the classifier's weights.
Every role also learns when the solver converged and a few bits on the feature map: docs/shares.md lists them all.
"""

from dataclasses import dataclass

import numpy as np

from ppsvm_common.data.blocks import LocalData, RoleInput
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.mpc import Engine, Masked
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm.admm import Solver
from ppsvm_common.secure_svm.features.linear import linear_features
from ppsvm_common.secure_svm.inputs import JobLimits, SharedFeatures
from ppsvm_common.secure_svm.precision import Costs
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.predictor import Predictor

MIN_TOL = 1e-6
# The side of the largest matrix that is inverted on shares. Its cost grows with the cube.
MAX_INVERSE = 4096


@dataclass(frozen=True)
class OpenedModel:
    predictor: Predictor
    steps: int
    weights: int  # Per classifier, the bias included.
    notices: tuple[str, ...]


def check_supported(options: SvmOptions) -> None:
    """Refuse what training on shares does not offer."""
    asked = {
        f"--type {options.type}": options.type != "c-svc",
        f"--solver {options.solver}": options.solver != "surrogate",
        "--kernel sigmoid": options.kernel == "sigmoid",
        f"a --tol under {MIN_TOL:g}": options.tol < MIN_TOL,
    }
    for what, is_asked in asked.items():
        if is_asked:
            raise BadInput(
                f"{what} is not offered on shares (--disclose model).",
                "It needs --disclose kernel, to which every party must consent.",
                public=True,
            )


async def train_on_shares(
    engine: Engine, own: RoleInput, summary: Summary, options: SvmOptions, limits: JobLimits
) -> OpenedModel:
    check_supported(options)
    features = await shared_features(engine, own, summary, options, limits)
    positive = await shared_labels(engine, own, summary)
    return await train_and_open(Solver(engine, features), own, summary, options, features, positive)


async def train_and_open(
    solver: Solver, own: RoleInput, summary: Summary, options: SvmOptions, features: SharedFeatures, positive: Masked
) -> OpenedModel:
    """Solve on all rows, from a cold start. The weights are opened only if they are good."""
    engine, costs, notices = solver.engine, costs_of(summary, options), features.notices
    solution = await solver.solve(positive, costs, options.tol)
    if features.may_be_rough:
        from ppsvm_common.secure_svm.features.fit_check import check_fit

        kernel = summary.kernel(options)
        notices += await check_fit(engine, own, summary, kernel, costs, features.matrix, positive, solution)
    opened = await engine.open(solution.weights, Disclosure.WEIGHTS)
    predictor = features.predictor(opened.view(np.int64) * solution.weight_units)
    return OpenedModel(predictor, solution.steps, len(opened), notices)


def costs_of(summary: Summary, options: SvmOptions) -> Costs:
    return Costs.of(options.C, options.class_weights(summary.classes, summary.class_counts), summary.class_counts)


async def shared_features(
    engine: Engine, own: RoleInput, summary: Summary, options: SvmOptions, limits: JobLimits
) -> SharedFeatures:
    encoding = summary.encoding
    kernel = summary.kernel(options)
    if kernel.name != "linear":
        from ppsvm_common.secure_svm.features.nystrom import (
            kernel_features,  # A linear job does without what it imports.
        )

        return await kernel_features(engine, own, summary, kernel, limits)
    if encoding.features + 1 > limits.max_weights:
        raise Refused(
            f"a linear model of {encoding.features + 1:,} weights would tell too much about {summary.rows:,} rows; "
            f"the limit is {limits.max_weights:,}.",
            "Use fewer columns, or ask each party's owner to consider a lower min_rows_per_weight in party.toml.",
            public=True,
        )
    if min(encoding.features + 1, summary.rows) > MAX_INVERSE:
        raise BadInput(
            f"training on shares takes at most {MAX_INVERSE - 1:,} encoded columns, and this table has "
            f"{encoding.features:,}.",
            "Use --drop, or --disclose kernel.",
            public=True,
        )
    return await linear_features(engine, own, summary, costs_of(summary, options), options.tol)


async def shared_labels(engine: Engine, own: RoleInput, summary: Summary) -> Masked:
    """1 where a row has a classifier's class, else 0. Two classes need one classifier, for the last."""
    classes = np.arange(len(summary.classes)) if len(summary.classes) > 2 else np.array([1])
    shape, labels = (summary.rows, len(classes)), None
    if isinstance(own, LocalData):
        labels = np.zeros(shape, np.uint64)
        labels[own.label_rows] = own.targets[:, None] == classes
    return await engine.mask(engine.input(labels, shape))
