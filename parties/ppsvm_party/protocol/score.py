"""A party's scoring job, from top to bottom. The client is the party whose rows are scored.

With a public model the scores are worked out on shares, and only the client sees them.
With a private one the new rows go below the training rows, and the Gram matrix of the longer table is assembled. The
coordinator learns it, and so the scores. It stores none of it.
"""

import asyncio
import dataclasses

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_ROWS
from ppsvm_common.mpc import Engine, PartyRole
from ppsvm_common.mpc.gram_plan import GramPlan, gram_step
from ppsvm_common.secure_svm.predict import score_for
from ppsvm_common.steps import Step
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Scoring
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_party.policy.ledger import Ledger
from ppsvm_party.protocol.gram import assemble_gram
from ppsvm_party.protocol.new_rows import NewRows, offer_own_rows, send_layout, supply_columns
from ppsvm_party.protocol.session import PartySession
from ppsvm_party.protocol.summarize import agree_bound
from ppsvm_party.site import Site
from ppsvm_party.store.kept_rows import KeptRows


async def score(session: PartySession, ledger: Ledger, task: Scoring) -> None:
    site, query, is_client = session.site, task.query, session.site.index == task.client

    async with session.step(Step.ALIGN) as context:
        model = await asyncio.to_thread(Model.load, model_path(site.folder, query.model))
        header, origin, study = model.header, model.header.origin, site.study
        if origin is None or (origin.coordinator, origin.parties) != (study.coordinator.name, study.party_names):
            cause = "the study's members have changed since this model was trained."
            raise BadInput(cause, "Train again.", public=True)
        if header.scoring_mode != task.disclose:
            raise context.channel.violation("a job that does not fit the model")
        tables = 1 if is_client else len(site.config.scoring_tables)  # Those are read only once they are wanted.
        session.guard.learn(header.summary, header.outputs, query.rows)
        session.guard.sizes |= {"tables": tables, "own_rows": query.rows if is_client else tables * MAX_ROWS}
        session.guard.sizes |= {"columns": len(origin.columns), "new_rows": query.rows}
        if is_client:
            rows = await asyncio.to_thread(site.queries.take, query)
            new = await offer_own_rows(context, header.summary.encoding, rows)
        else:
            new = await supply_columns(context, site, header)
        if not 0 < new.count <= query.rows:
            raise context.channel.violation("a number of rows that does not fit the job")
        bound_bits = header.summary.bound_bits
        if task.disclose != "model":
            bound_bits = await agree_bound(context, [block.values for block in new.blocks])
        if task.private:
            kept = await asyncio.to_thread(KeptRows.load, site.folder, query.model)
            session.guard.sizes["blocks"] = len(kept.local.blocks)
            await send_layout(context.channel, kept.local)

    # The queries count only now that the rows are found, so a request that fails earlier uses none of `max_queries`.
    if not task.private:
        async with session.step(Step.SCORE) as context:
            await asyncio.to_thread(ledger.record_queries, query, site.config.max_queries)
            unlabelled = LocalData(new.blocks, np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
            scores = await score_for(task.client, Engine(PartyRole(context)), unlabelled, model, new.count, bound_bits)
            if scores is not None:
                await _answer(site, task, new, scores)
        return

    columns = header.columns_with_client(task.client, new.client_columns)
    async with session.step(gram_step(header.summary.encoding, columns)) as context:
        await asyncio.to_thread(ledger.record_queries, query, site.config.max_queries)
        plan = GramPlan.make(header.summary, columns, header.kernel, session.public, (new.count, bound_bits))
        below = [dataclasses.replace(block, rows=header.summary.rows + block.rows) for block in new.blocks]
        await assemble_gram(context, plan, dataclasses.replace(kept.local, blocks=[*kept.local.blocks, *below]))

    async with session.step(Step.SCORE) as context:
        # The scores pass only between the coordinator and the client, but they tell of every party's cells.
        session.guard.check("sent", Disclosure.SCORES, new.count * header.outputs)
        await context.channel.send(Disclosure.LABELS, kept.local.targets)
        await context.channel.send(Disclosure.KEPT_COEFFICIENTS, kept.coefficients)
        if is_client:
            scores = await context.channel.receive(Disclosure.SCORES, (new.count, header.outputs), np.float64)
            await _answer(site, task, new, scores)


async def _answer(site: Site, task: Scoring, new: NewRows, scores: Floats) -> None:
    """Leave the scores for the client's user, in its own order, with NaN for a row that the others do not know."""
    ordered = np.full((task.query.rows, scores.shape[1]), np.nan)
    ordered[new.picked] = scores
    await asyncio.to_thread(site.queries.answer, task.query, ordered)
