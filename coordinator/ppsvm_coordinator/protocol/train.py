"""The coordinator's training job, from top to bottom. A party's is `ppsvm_party.protocol.train`."""

import asyncio
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import DataLayout
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.labels import unused_groups
from ppsvm_common.errors import Refused
from ppsvm_common.mpc import DealerRole, Engine
from ppsvm_common.mpc.gram_plan import GramPlan, gram_step
from ppsvm_common.secure_svm.train import train_on_shares
from ppsvm_common.steps import SELECT, SOLVE, Step
from ppsvm_common.study.config import Membership
from ppsvm_common.study.description import Description
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Job, Training, new_id
from ppsvm_common.study.model_file import Origin
from ppsvm_common.sums.queries import Finish
from ppsvm_common.svm.folds import check_folds
from ppsvm_common.svm.ranking import SearchResult
from ppsvm_coordinator.outcome import Outcome, TrainingResult
from ppsvm_coordinator.plan import Plan, Request, plan_training
from ppsvm_coordinator.private.quote import Quote
from ppsvm_coordinator.private.train import PrivateJob
from ppsvm_coordinator.protocol.align import Matching, align
from ppsvm_coordinator.protocol.gram import assemble_gram, open_weights
from ppsvm_coordinator.protocol.inputs import relay_digests
from ppsvm_coordinator.protocol.labels import gather_by_row
from ppsvm_coordinator.protocol.landmarks import find_landmarks
from ppsvm_coordinator.protocol.publish import publish
from ppsvm_coordinator.protocol.session import Session, Watch, joint_refusal
from ppsvm_coordinator.protocol.summarize import summarize
from ppsvm_coordinator.protocol.sums import PartySums
from ppsvm_coordinator.selection.search import select
from ppsvm_coordinator.solvers import check_problem
from ppsvm_coordinator.solvers.problem import Problem


async def train_once(
    membership: Membership, request: Request, watch: Watch | None, dask: str | None, started: float, notices: list[str]
) -> Outcome:
    """Run one attempt at the job. `started` and `notices` carry over from earlier attempts."""
    async with Session(membership, watch) as session:
        descriptions = await session.describe()
        plan = await asyncio.to_thread(plan_training, membership, descriptions, request)
        if plan.quote:
            _check_budgets(session, descriptions, plan.quote)
        plan.notices[:0] = notices
        job = Job(id=new_id(), study=session.study.fingerprint(), task=plan.task)
        return await session.run(job, lambda: _run(session, job.id, plan, started, dask))


def _check_budgets(session: Session, descriptions: Sequence[Description], quote: Quote) -> None:
    """Refuse as the parties would, before any of them opens the job. Otherwise state its cost."""
    refusals = []
    for party, description in zip(session.study.party_names, descriptions, strict=True):
        try:
            description.check_budget(quote.least)
        except Refused as refusal:
            refusals.append(dataclasses.replace(refusal, member=party))
    if refusals:
        raise joint_refusal(refusals)
    session.watch.stated(epsilon_of(quote.most, quote.delta), quote.delta)


async def _run(session: Session, job_id: str, plan: Plan, started: float, dask: str | None) -> Outcome:
    study, task, notices, coefficients = session.study, plan.task, list[str](), None
    async with session.step(Step.ALIGN) as context:
        matching = await align(context, study, plan)
        if not plan.quote:
            await relay_digests(context)

    if plan.quote:
        async with session.step(Step.NOISY_SUMS) as context:
            sums = PartySums(context, matching, task.rho)
            summary, result = await PrivateJob(sums, session.membership, job_id, task, plan.quote).run()
            await sums.tell(Finish())
        layouts = matching.layouts(summary.encoding)
    else:
        async with session.step(Step.SUMMARIZE) as context:
            summary, notices = await summarize(context, study, task, matching.rows)
        notices += unused_groups(study.label_groups, summary.classes)
        check_problem(task.options, summary.classes, summary.class_counts)
        if task.selection:
            check_folds(task.selection, summary, task.min_rows)
        layouts = matching.layouts(summary.encoding)
        if task.disclose == "kernel":
            result, coefficients = await _train_on_kernel(session, task, summary, layouts, dask)
        else:
            result = await _train_on_shares(session, task, summary, matching)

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
    labels = {"label": study.label, "label_groups": study.label_groups}
    reading = {"dictionary": study.model_dictionary(task.columns), "file_shape": plan.file_shape}
    model = result.model(id=job_id, summary=summary, origin=origin, private=task.keeps_rows, **labels, **reading)

    await publish(session, model, layouts, coefficients)
    notices = [*plan.notices, *matching.notices(), *session.notices, *notices]
    return result.finish(model, started, notices, session.costs)


async def _train_on_shares(session: Session, task: Training, summary: Summary, matching: Matching) -> TrainingResult:
    async with session.step(Step.TRAIN_ON_SHARES) as context:
        made_up = None if task.options.kernel == "linear" else await find_landmarks(context, task, summary, matching)
        engine, layouts = Engine(DealerRole(context)), matching.layouts(summary.encoding)
        partition = session.study.partition
        trained, search_result = await train_on_shares(engine, layouts, None, summary, task, partition, made_up)
    search_result.notices.extend(trained.notices)
    return TrainingResult(trained.predictor, search_result, trained.steps)


async def _train_on_kernel(
    session: Session, task: Training, summary: Summary, layouts: Sequence[DataLayout], dask: str | None
) -> tuple[TrainingResult, Floats | None]:
    """Also return each training row's coefficients, if the support vectors stay with the parties."""
    plan = GramPlan.make(summary, task.columns, task.sharpest_kernel(summary), session.public)
    factor = await assemble_gram(session, gram_step(summary.encoding, task.columns), plan, layouts)
    rows, selection = factor.rows, task.selection
    async with session.step(Step.DISCLOSE_LABELS) as context:
        targets = await gather_by_row(context, layouts, Disclosure.LABELS)
        unweighted = np.ones(len(rows))
        weights = await gather_by_row(context, layouts, Disclosure.SAMPLE_WEIGHTS) if task.weight else unweighted
        folds = await gather_by_row(context, layouts, Disclosure.FOLDS) if selection else np.zeros(0)
    problem, search_result = Problem(summary, rows, targets, weights), SearchResult(task.options)
    if selection:
        search = functools.partial(select, problem, folds.astype(np.int64), task.options, selection, task.min_rows)
        search_result = await session.compute(SELECT, lambda progress: search(progress, dask))
    solution = await session.compute(SOLVE, lambda progress: problem.solve(search_result.options, progress))
    predictor, by_row = solution.predictor, None

    if task.keeps_rows:
        by_row = np.zeros((len(rows), predictor.coefficients.shape[1]))
        by_row[solution.support] = predictor.coefficients
        # The published model has no support vector, no coefficient and no count of either.
        centres = np.zeros((0, summary.encoding.features))
        sizes = None if predictor.class_sizes is None else np.zeros_like(predictor.class_sizes)
        predictor = dataclasses.replace(predictor, centres=centres, coefficients=by_row[:0], class_sizes=sizes)
    else:
        async with session.step(Step.OPEN_WEIGHTS) as context:
            weights = await open_weights(context, factor, predictor.coefficients)
        predictor = dataclasses.replace(predictor, coefficients=weights)
    return TrainingResult(predictor, search_result, solution.iterations, solution.history), by_row
