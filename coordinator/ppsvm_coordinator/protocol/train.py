"""The coordinator's training job, from top to bottom. A party's is `ppsvm_party.protocol.train`."""

import asyncio
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import DataLayout
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.labels import unused_groups
from ppsvm_common.mpc import DealerRole, Engine
from ppsvm_common.mpc.gram_plan import GramPlan, gram_step
from ppsvm_common.secure_svm.train import train_on_shares
from ppsvm_common.steps import SELECT, SOLVE, Step
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.study.model_file import Origin
from ppsvm_common.sums.queries import Finish
from ppsvm_common.svm.doubts import far_pooled_cell, unjudged_on_shares
from ppsvm_common.svm.folds import check_folds, check_held_out
from ppsvm_common.svm.ranking import SearchResult
from ppsvm_coordinator.outcome import Outcome, TrainingResult
from ppsvm_coordinator.private.train import PrivateJob
from ppsvm_coordinator.protocol.align import Matching
from ppsvm_coordinator.protocol.gram import assemble_gram, open_weights
from ppsvm_coordinator.protocol.labels import gather_by_row
from ppsvm_coordinator.protocol.landmarks import find_landmarks
from ppsvm_coordinator.protocol.publish import publish
from ppsvm_coordinator.protocol.session import OpenJob, Session
from ppsvm_coordinator.protocol.summarize import summarize
from ppsvm_coordinator.selection.own_rows import on_own_rows
from ppsvm_coordinator.selection.search import select
from ppsvm_coordinator.sizing import check_matched
from ppsvm_coordinator.solvers import check_problem
from ppsvm_coordinator.solvers.problem import Problem


async def train_and_publish(job: OpenJob, started: float, dask: str | None) -> Outcome:
    """`started` is when the first attempt began."""
    session, plan, matching = job.session, job.plan, job.matching
    study, task, notices, coefficients = session.study, plan.task, list[str](), None
    check_size = functools.partial(check_matched, plan, matching.rows)
    if plan.quote:
        async with session.step(Step.NOISY_SUMS) as context:
            sums = job.sums(context)
            summary, result = await PrivateJob(sums, session.membership, job.id, task, plan.quote, check_size).run()
            await sums.tell(Finish())
        layouts = matching.layouts(summary.encoding)
    else:
        async with session.step(Step.SUMMARIZE) as context:
            summary, notices = await summarize(context, study, task, matching.rows)
        notices += unused_groups(study.label_groups, summary.classes) + far_pooled_cell(summary)
        check_problem(task.options, summary.classes, summary.class_counts)
        check_size(len(summary.classes), summary.encoding)
        if task.selection:
            check_folds(task.selection, summary, task.min_rows)
        layouts = matching.layouts(summary.encoding)
        if task.disclose == "kernel":
            result, coefficients = await _train_on_kernel(session, task, summary, layouts, dask)
        else:
            result = await _train_on_shares(session, task, summary, matching)
            notices += [] if task.selection else unjudged_on_shares(summary, task.options)

    origin = Origin(
        study=study.name,
        fingerprint=session.membership.study.fingerprint(),
        coordinator=study.coordinator.name,
        parties=study.party_names,
        partition=study.partition,
        disclose=task.disclose,
        min_rows=task.min_rows,
        columns=task.columns,
    )
    labels = {"label": study.label, "label_groups": study.label_groups}
    reading = {"dictionary": study.model_dictionary(task.columns), "file_shape": plan.file_shape}
    named = {"id": job.id, "name": plan.request.name, "asked": plan.request.asked}
    model = result.model(**named, summary=summary, origin=origin, private=task.keeps_rows, **labels, **reading)

    await publish(session, model, layouts, coefficients)
    return result.finish(model, started, [*job.notices, *notices], session.costs)


async def _train_on_shares(session: Session, task: Training, summary: Summary, matching: Matching) -> TrainingResult:
    async with session.step(Step.TRAIN_ON_SHARES) as context:
        made_up = None if task.options.kernel == "linear" else await find_landmarks(context, task, summary, matching)
        engine, layouts = Engine(DealerRole(context)), matching.layouts(summary.encoding)
        partition = session.study.partition
        trained, search_result = await train_on_shares(engine, layouts, None, summary, task, partition, made_up)
    search_result.notices.extend(trained.notices)
    if validation := search_result.validation:
        named = {session.study.party_names[int(place)]: own for place, own in validation.sites.items()}
        search_result = dataclasses.replace(search_result, validation=validation.model_copy(update={"sites": named}))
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
        check_held_out(selection, int(np.count_nonzero(folds >= 0)), task.min_rows)
        sites = {name: layout.label_rows for name, layout in zip(session.study.party_names, layouts, strict=True)}
        by_site = sites if session.study.partition == "horizontal" and len(sites) > 1 else None
        search = functools.partial(select, problem, folds.astype(np.int64), task.options, selection, task.min_rows)
        search_result = await session.compute(SELECT, lambda progress: search(progress, dask, by_site))
    solution = await session.compute(SOLVE, lambda progress: problem.solve(search_result.options, progress))
    predictor, by_row = solution.predictor, None
    own_rows = None if selection else await asyncio.to_thread(on_own_rows, problem, solution)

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
    return TrainingResult(predictor, search_result, solution.iterations, solution.history, on_own_rows=own_rows), by_row
