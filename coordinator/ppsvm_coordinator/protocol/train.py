"""The coordinator's training job, from top to bottom. A party's is `ppsvm_party.protocol.train`."""

import dataclasses
import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import DataLayout
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.labels import unused_groups
from ppsvm_common.mpc import DealerRole, Engine
from ppsvm_common.mpc.gram_plan import GramPlan, gram_step
from ppsvm_common.secure_svm.train import train_on_shares
from ppsvm_common.steps import SELECT, SOLVE, Step
from ppsvm_common.study.config import Membership
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Job, Training, new_id
from ppsvm_common.study.model_file import Model, Origin, Run
from ppsvm_common.svm.folds import check_folds
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.svm.ranking import SearchResult
from ppsvm_coordinator.outcome import Outcome
from ppsvm_coordinator.plan import Plan, Request, plan_training
from ppsvm_coordinator.protocol.align import align
from ppsvm_coordinator.protocol.gram import assemble_gram, open_weights
from ppsvm_coordinator.protocol.labels import gather_by_row
from ppsvm_coordinator.protocol.publish import publish
from ppsvm_coordinator.protocol.session import Session, Watch
from ppsvm_coordinator.protocol.summarize import summarize
from ppsvm_coordinator.selection import select
from ppsvm_coordinator.solvers import check_problem
from ppsvm_coordinator.solvers.dual import History
from ppsvm_coordinator.solvers.problem import Problem, without_rows


@dataclass(frozen=True)
class _Trained:
    predictor: Predictor
    iterations: int
    search_result: SearchResult
    convergence: History = ()
    coefficients: Floats | None = None  # By training row, where the support vectors are private.


async def train_once(
    membership: Membership, request: Request, watch: Watch | None, dask: str | None, started: float, notices: list[str]
) -> Outcome:
    """`started` and `notices` take account of earlier attempts."""
    async with Session(membership, watch) as session:
        plan = plan_training(session.study, await session.describe(), request)
        plan.notices[:0] = notices
        job = Job(id=new_id(), study=session.study.fingerprint(), task=plan.task)
        return await session.run(job, lambda: _run(session, job.id, plan, started, dask))


async def _run(session: Session, job_id: str, plan: Plan, started: float, dask: str | None) -> Outcome:
    study, task = session.study, plan.task
    async with session.step(Step.ALIGN) as context:
        matching = await align(context, study, plan)
    async with session.step(Step.SUMMARIZE) as context:
        summary, notices = await summarize(context, task, matching.rows)
    notices += unused_groups(study.label_groups, summary.classes)
    check_problem(task.options, summary.classes, summary.class_counts)
    if task.selection:
        check_folds(task.selection, summary, task.min_rows)
    layouts = matching.layouts(summary.encoding)

    if task.disclose == "kernel":
        trained = await _train_on_kernel(session, task, summary, layouts, dask)
    else:
        trained = await _train_on_shares(session, task, summary, layouts)
    origin = Origin(
        study=study.name,
        fingerprint=study.fingerprint(),
        coordinator=study.coordinator.name,
        parties=study.party_names,
        partition=study.partition,
        disclose=task.disclose,
        min_rows=task.min_rows,
        columns=task.columns,
    )
    model = Model.new(
        trained.predictor,
        id=job_id,
        summary=summary,
        label=study.label,
        label_groups=study.label_groups,
        origin=origin,
        private=task.keeps_rows,
        **trained.search_result.header_fields(),
    )
    await publish(session, model, layouts, trained.coefficients)
    notices = [*plan.notices, *matching.notices(), *session.notices, *notices, *trained.search_result.notices]
    seconds = time.perf_counter() - started
    run = Run(
        seconds=seconds,
        iterations=trained.iterations,
        costs=tuple(session.costs),
        convergence=trained.convergence,
        notices=tuple(notices),
    )
    return Outcome.of(model, run, trained.search_result.fold_scores)


async def _train_on_shares(
    session: Session, task: Training, summary: Summary, layouts: Sequence[DataLayout]
) -> _Trained:
    async with session.step(Step.TRAIN_ON_SHARES) as context:
        engine = Engine(DealerRole(context))
        trained, search_result = await train_on_shares(engine, layouts, None, summary, task, session.study.partition)
    search_result.notices.extend(trained.notices)
    return _Trained(trained.predictor, trained.steps, search_result)


async def _train_on_kernel(
    session: Session, task: Training, summary: Summary, layouts: Sequence[DataLayout], dask: str | None
) -> _Trained:
    plan = GramPlan.make(summary, task.columns, task.sharpest_kernel(summary), session.public)
    factor = await assemble_gram(session, gram_step(summary.encoding, task.columns), plan, layouts)
    rows, selection = factor.rows, task.selection
    async with session.step(Step.DISCLOSE_LABELS) as context:
        targets = await gather_by_row(context, layouts, Disclosure.LABELS)
        weights = (
            await gather_by_row(context, layouts, Disclosure.SAMPLE_WEIGHTS) if task.weight else np.ones(len(rows))
        )
        folds = await gather_by_row(context, layouts, Disclosure.FOLDS) if selection else np.zeros(0)
    problem, search_result = Problem(summary, rows, targets, weights), SearchResult(task.options)
    if selection:
        search = functools.partial(select, problem, folds.astype(np.int64), task.options, selection, task.min_rows)
        search_result = await session.compute(SELECT, lambda progress: search(progress, dask))
    solution = await session.compute(SOLVE, lambda progress: problem.solve(search_result.options, progress))
    predictor, history = solution.predictor, solution.history

    if not task.keeps_rows:
        async with session.step(Step.OPEN_WEIGHTS) as context:
            opened = await open_weights(context, factor, predictor.coefficients)
        return _Trained(
            dataclasses.replace(predictor, coefficients=opened), solution.iterations, search_result, history
        )
    coefficients = np.zeros((len(rows), predictor.coefficients.shape[1]))
    coefficients[solution.support] = predictor.coefficients
    public = without_rows(predictor, summary.encoding.features)
    return _Trained(public, solution.iterations, search_result, history, coefficients)
