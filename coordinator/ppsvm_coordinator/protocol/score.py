"""The coordinator's scoring job, for a model whose support vectors, or some of whose columns, are at other parties."""

from dataclasses import replace

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import Region
from ppsvm_common.mpc import DealerRole, Engine
from ppsvm_common.mpc.gram_plan import GramPlan, gram_step
from ppsvm_common.net.contexts import together
from ppsvm_common.secure_svm.predict import score_for
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Job, Query, Scoring, new_id
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_common.svm.predictor import Predictor
from ppsvm_coordinator.protocol.gram import assemble_gram
from ppsvm_coordinator.protocol.labels import gather_by_row
from ppsvm_coordinator.protocol.new_rows import find_new_rows, receive_layout
from ppsvm_coordinator.protocol.session import Session, Watch
from ppsvm_coordinator.protocol.summarize import agree_bound


async def score(membership: Membership, client: int, query: Query, watch: Watch | None = None) -> None:
    model = Model.load(model_path(membership.folder, query.model))
    task = Scoring(client=client, query=query, disclose=model.header.scoring_mode)
    async with Session(membership, watch) as session:
        await session.describe()
        job = Job(id=new_id(), study=session.study.fingerprint(), task=task)
        await session.run(job, lambda: _run(session, model, task))


async def _run(session: Session, model: Model, task: Scoring) -> None:
    header, summary = model.header, model.header.summary
    async with session.step(Step.ALIGN) as context:
        matching, client_columns = await find_new_rows(context, session.study, header, task.client)
        bound_bits = summary.bound_bits if task.disclose == "model" else await agree_bound(context)
        if task.private:
            features = summary.encoding.features
            layouts = await together(receive_layout(channel, summary.rows, features) for channel in context.channels)
    new = matching.layouts(summary.encoding)
    if not task.private:
        async with session.step(Step.SCORE) as context:
            await score_for(task.client, Engine(DealerRole(context)), new, model, matching.rows, bound_bits)
        return

    for layout, below in zip(layouts, new, strict=True):
        layout.regions.extend(Region(summary.rows + region.rows, region.features) for region in below.regions)
    columns = header.columns_with_client(task.client, client_columns)
    plan = GramPlan.make(summary, columns, header.kernel, session.public, (matching.rows, bound_bits))
    rows = (await assemble_gram(session, gram_step(summary.encoding, columns), plan, layouts)).rows
    async with session.step(Step.SCORE) as context:
        targets = await gather_by_row(context, layouts, Disclosure.LABELS)
        width = model.predictor.coefficients.shape[1]
        coefficients = await gather_by_row(context, layouts, Disclosure.KEPT_COEFFICIENTS, width)
        predictor = _restore(model.predictor, rows[: summary.rows], targets, coefficients)
        scores = await session.compute(Step.SCORE, lambda _: predictor.scores(rows[summary.rows :]))
        await context.channels[task.client].send(Disclosure.SCORES, scores)


def _restore(public_part: Predictor, rows: Floats, targets: Floats, coefficients: Floats) -> Predictor:
    support, sizes = np.flatnonzero(coefficients.any(axis=1)), public_part.class_sizes
    if sizes is not None:
        classes = targets[support].astype(np.int64)
        support, sizes = support[np.argsort(classes, kind="stable")], np.bincount(classes, minlength=len(sizes))
    return replace(public_part, centres=rows[support], coefficients=coefficients[support], class_sizes=sizes)
