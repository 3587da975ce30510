"""A party's scoring job, from top to bottom. The client is the party whose rows are scored.

The job stays open, so a query waits for no keys and no table. Each query is a call of its own, with its own masks.
With a public model the scores are worked out on shares, and only the client sees them.
With a private one the new rows go below the training rows, and the Gram matrix of the longer table is assembled. The
coordinator learns it, and so the scores. It stores none of it.
"""

import asyncio
import contextlib
import math
import time
from dataclasses import replace

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.limits import MAX_ROWS
from ppsvm_common.mpc import Engine, PartyRole
from ppsvm_common.mpc.gram_plan import GramPlan
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.net.supervision import stamps
from ppsvm_common.secure_svm.predict import for_query, score_for
from ppsvm_common.steps import Step
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import LINKED_SECONDS, QUERIES_AT_ONCE, Job, Query, Scoring
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_party.policy.consent import check_job
from ppsvm_party.policy.job_text import describe_task
from ppsvm_party.policy.ledger import Ledger
from ppsvm_party.protocol.gram import assemble_gram
from ppsvm_party.protocol.new_rows import NewRows, ask_rows, offer_tables, send_layout, supply_rows
from ppsvm_party.protocol.queries import Queries
from ppsvm_party.protocol.session import PartySession
from ppsvm_party.protocol.summarize import agree_bound
from ppsvm_party.site import Site
from ppsvm_party.store.kept_rows import KeptRows


async def say_ready(channel: Channel, ready: bool) -> None:
    """Otherwise the coordinator opens a new job for the query."""
    await channel.send("query/ready", np.array([ready], np.uint8))


class PartyScoring:
    def __init__(self, site: Site, job: Job, task: Scoring, queries: Queries, ledger: Ledger) -> None:
        self._site, self._job, self._task, self._queries, self._ledger = site, job, task, queries, ledger
        self._is_client = site.index == task.client
        self._seen: set[str] = set()
        self._running: set[asyncio.Future[None]] = set()
        self._is_open, self._expires = False, math.inf
        self.retired = asyncio.Event()  # Once set, it takes no more queries, and ends.

    @property
    def is_idle(self) -> bool:
        """Whether it can end with no loss but the time to open another."""
        return self._is_open and not self._running and bool(self._seen or not self._task.query.rows)

    async def run(self, session: PartySession) -> None:
        site, query = self._site, self._task.query
        async with session.step(Step.ALIGN) as context:
            self._session, self._context, self._stamps = session, context, self._stamps_of(site)
            if not (path := model_path(site.folder, query.model)).exists():
                raise BadInput("it lacks this model, as when it joined the study later.", "Train again.", public=True)
            self._model = await asyncio.to_thread(Model.load, path)
            header, origin, study = self._model.header, self._model.header.origin, site.study
            if origin is None or (origin.coordinator, origin.parties) != (study.coordinator.name, study.party_names):
                cause = "the study's members have changed since this model was trained."
                raise BadInput(cause, "Train again.", public=True)
            if header.scoring_mode != self._task.disclose or max(query.wanted, default=0) >= len(origin.columns):
                raise context.channel.violation("a job that does not fit the model")
            tables = 1 if self._is_client else len(site.config.scoring_tables)
            session.guard.sizes |= {"tables": tables, "own_rows": tables * MAX_ROWS, "columns": len(origin.columns)}
            self._supplies = [] if self._is_client else await offer_tables(context, site, header, query.wanted)
            if self._task.private:
                self._kept = await asyncio.to_thread(KeptRows.load, site.folder, query.model)
                session.guard.learn(header.summary, header.outputs)
                session.guard.sizes["blocks"] = len(self._kept.local.blocks)
                await send_layout(context.channel, self._kept.local)
            self._is_open = True
        with contextlib.suppress(TimeoutError):  # Unused, it ends well before it would be dropped as silent.
            async with asyncio.timeout(site.config.idle_seconds / 2):
                await self.retired.wait()
        self.retired.set()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def serve(self, channel: Channel, query: Query, site_now: Site) -> None:
        """Take one query, unless what is on disk has changed since the job read it."""
        first = self._task.query
        if not self._is_open or (query.model, query.wanted) != (first.model, first.wanted):
            raise channel.violation("a query that does not fit the job")
        if len(self._running) >= 2 * QUERIES_AT_ONCE:  # Twice, since calls that were cancelled take a moment to end.
            raise Refused("refused the query; it is busy with others.", "Try again later.", public=True)
        is_current = self._stamps == self._stamps_of(site_now) and time.monotonic() < self._expires
        # The masks follow from the query's id, so one that comes again needs a new job.
        if query.id in self._seen or not (is_current or query == first):
            self.retired.set()
        if self.retired.is_set():
            return await say_ready(channel, False)
        self._seen.add(query.id)
        self._expires = min(self._expires, time.monotonic() + LINKED_SECONDS)
        self._running.add(answering := asyncio.ensure_future(self._answer(channel, query)))
        try:
            await answering
        finally:
            self._running.remove(answering)

    def _stamps_of(self, site: Site) -> list[object]:
        tables = site.scoring_stamps() if self._task.query.wanted and not self._is_client else []
        return [site.stamps, stamps([model_path(site.folder, self._task.query.model)]), tables]

    def _consent(self, query: Query) -> None:
        """Log and check a later query, as was done for the one that opened the job."""
        site, task = self._site, self._task.model_copy(update={"query": query})
        self._ledger.log.append(
            "asked", job=self._job.id, by=site.study.coordinator.name, task=describe_task(task, site)
        )
        check_job(site, self._job.model_copy(update={"task": task}))
        self._ledger.check_queries(query, site.config.max_queries)

    async def _answer(self, channel: Channel, query: Query) -> None:
        site, job, header = self._site, self._context, self._model.header
        if query != self._task.query:
            await asyncio.to_thread(self._consent, query)
        guard = self._session.guard.for_query()
        guard.learn(header.summary, header.outputs, query.rows)
        guard.sizes |= {"own_rows": guard.sizes["tables"] * query.rows, "new_rows": query.rows, "parties": job.parties}
        guard.check("received", Disclosure.QUERY, 1)
        self._session.watch_over(channel, guard)

        packed = self._queries.rows_of(query) if self._is_client else b""
        await say_ready(channel, True)
        if self._is_client:
            new = await ask_rows(job, channel, header.summary.encoding, query, packed)
        else:
            new = await supply_rows(channel, header.summary.encoding, query, self._supplies)
        # A query counts only once every party has agreed to it. An unknown row counts too, for it is told as such.
        await asyncio.to_thread(self._ledger.record_queries, query, site.config.max_queries)

        scores: Floats | None = np.zeros((0, header.outputs))
        if new.count:
            group, dealer = for_query(job.group_prg, query), for_query(job.dealer_prg, query)
            pairs = {party: for_query(prg, query) for party, prg in job.pair_prgs.items()}
            context = replace(job, channel=channel, group_prg=group, dealer_prg=dealer, pair_prgs=pairs)
            scores = await self._score(context, query, new)
        if new.unknown is not None:
            ordered = np.full((query.rows, header.outputs), np.nan)
            ordered[new.picked] = scores
            self._queries.settle(query.id, np.hstack([ordered, new.unknown]))

    async def _score(self, context: PartyContext, query: Query, new: NewRows) -> Floats | None:
        task, header, channel = self._task, self._model.header, context.channel
        bound_bits = header.summary.bound_bits
        if task.disclose != "model":
            bound_bits = await agree_bound(context, [block.values for block in new.blocks])
        if not task.private:
            own = LocalData(new.blocks, np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
            return await score_for(task.client, Engine(PartyRole(context)), own, self._model, new.count, bound_bits)

        columns, public = header.columns_with_client(task.client, query.wanted), for_query(self._session.public, query)
        plan = GramPlan.make(header.summary, columns, header.kernel, public, (new.count, bound_bits))
        kept, below = self._kept, [replace(block, rows=header.summary.rows + block.rows) for block in new.blocks]
        await assemble_gram(context, plan, replace(kept.local, blocks=[*kept.local.blocks, *below]))
        # The scores pass only between the coordinator and the client, but they tell of every party's cells.
        channel.guard("sent", Disclosure.SCORES, new.count * header.outputs)
        await channel.send(Disclosure.LABELS, kept.local.targets)
        await channel.send(Disclosure.KEPT_COEFFICIENTS, kept.coefficients)
        if not self._is_client:
            return None
        return await channel.receive(Disclosure.SCORES, (new.count, header.outputs), np.float64)
