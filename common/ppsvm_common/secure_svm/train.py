"""Training on shares, as one program that the coordinator and every party run.

Inputs: each party, its cells and labels; the coordinator, who holds which; everyone, the Summary and the options.
Outputs: every role, the classifier's weights. `Disclosure` lists the few bits and totals that are opened on the way.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ppsvm_common.arrays import Indices
from ppsvm_common.data.blocks import RoleInput
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import Engine
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm.admm import Solver
from ppsvm_common.secure_svm.features.linear import linear_features
from ppsvm_common.secure_svm.features.nystrom import kernel_features
from ppsvm_common.secure_svm.inputs import MadeUpRows, SecureJob, SharedFeatures
from ppsvm_common.secure_svm.labels import share_labels
from ppsvm_common.secure_svm.precision import RELAXATION, Costs
from ppsvm_common.secure_svm.validation.search import search
from ppsvm_common.study.config import Partition
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Mode, Training
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.svm.ranking import SearchResult

MIN_TOL = 1e-6
_NEAREST_TYPES = {"nu-svc": "c-svc", "nu-svr": "epsilon-svr"}


@dataclass(frozen=True)
class OpenedModel:
    predictor: Predictor
    steps: int
    weights: int  # Per classifier, the bias included.
    notices: tuple[str, ...]


def not_offered(options: SvmOptions, mode: Mode, weight: str | None = None, dask: str | None = None) -> dict[str, str]:
    """Map each thing that a mode does not offer, whatever the table, to what it offers instead."""
    poly, kind = options.kernel == "poly", options.type
    nearest = _NEAREST_TYPES.get(kind, kind)
    asked = {
        f"--type {kind}": (kind != nearest, f"--type {nearest}"),
        f"--type {kind} without noise": (nearest != "c-svc" and mode == "exact-model", "--disclose model"),
        f"--solver {options.solver}": (kind == "c-svc" and options.solver != "surrogate", "no --solver"),
        "--working-set": (options.working_set != "two-level", "no --working-set"),
        "--kernel sigmoid": (options.kernel == "sigmoid", "--kernel rbf"),
        # Centred rows surround the origin, so no plane through them parts them from it.
        f"--type one-class with --kernel {options.kernel}": (
            kind == "one-class" and options.kernel != "rbf",
            "--kernel rbf",
        ),
        "--kernel poly with a --degree under 1": (poly and options.degree < 1, "--degree 1"),
        "--kernel poly with a negative --coef0": (poly and options.coef0 < 0, "--coef0 0"),
        f"a --tol under {MIN_TOL:g}": (options.tol < MIN_TOL, f"--tol {MIN_TOL:g}"),
        "--weight (unlike --class-weight)": (bool(weight), "no --weight"),
        "--dask": (dask is not None, "no --dask"),
    }
    return {what: instead for what, (is_asked, instead) in asked.items() if is_asked and mode != "kernel"}


def check_supported(
    options: SvmOptions, weight: str | None = None, dask: str | None = None, mode: Mode = "exact-model"
) -> None:
    """Refuse what a mode does not offer. The advice mends all of it, so that it works when it is followed."""
    if faults := not_offered(options, mode, weight, dask):
        raise BadInput(
            f"{next(iter(faults))} is not offered under --disclose {mode}.",
            f"Use {' and '.join(dict.fromkeys(faults.values()))}. As it is, the job needs --disclose kernel, to which "
            "every party must consent.",
            public=True,
        )


async def train_on_shares(
    engine: Engine,
    own: RoleInput,
    folds: Indices | None,
    summary: Summary,
    task: Training,
    partition: Partition,
    made_up: MadeUpRows | None = None,
    check_width: Callable[[int], None] = lambda _width: None,
) -> tuple[OpenedModel, SearchResult]:
    """Validate the candidates, if the task has any, and train the best on all rows.

    `folds` has one for each of a party's `label_rows`. It is None at the coordinator, and without validation.
    """
    check_supported(task.options, task.weight)
    horizontal = partition == "horizontal"
    job = SecureJob(engine, own, summary, task.max_weights(summary), task.min_rows, horizontal, made_up, check_width)
    if task.selection:
        solver, labels, result = await search(job, folds, task.selection, task.options, shared_features)
    else:
        solver = Solver(await shared_features(job, task.options))
        labels, result = await share_labels(job), SearchResult(task.options)

    # A cold start, so that the published weights owe nothing to a fold's.
    features, costs = solver.features, Costs.of(summary, result.options)
    solution = await solver.solve(labels, costs, task.options.tol)
    weights = await solution.weights.open(Disclosure.WEIGHTS) / (RELAXATION * features.geometry.units[:, None])
    return OpenedModel(features.predictor(weights), solution.steps, len(weights), features.notices), result


async def shared_features(job: SecureJob, options: SvmOptions) -> SharedFeatures:
    if options.kernel == "linear":
        return await linear_features(job, Costs.of(job.summary, options), options.tol)
    return await kernel_features(job, job.summary.kernel(options))
