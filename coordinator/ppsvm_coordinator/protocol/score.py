"""The coordinator's scoring job, for a model whose support vectors, or some of whose columns, are at other parties."""

import asyncio
from dataclasses import replace

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import DataLayout, Region
from ppsvm_common.errors import Unreachable
from ppsvm_common.mpc import DealerRole, Engine
from ppsvm_common.mpc.gram import SketchedGram
from ppsvm_common.mpc.gram_plan import GramPlan
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.secure_svm.predict import for_query, score_for
from ppsvm_common.steps import Step
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Job, Query, Scoring, new_id
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_common.svm.predictor import Predictor
from ppsvm_coordinator.connection import Call
from ppsvm_coordinator.protocol.gram import GramFactor
from ppsvm_coordinator.protocol.labels import gather_by_row
from ppsvm_coordinator.protocol.new_rows import Suppliers, receive_layout
from ppsvm_coordinator.protocol.session import Session
from ppsvm_coordinator.protocol.summarize import agree_bound


class Outdated(Unreachable):
    """A party has ended the job, as when its files have changed. Nothing of the query was counted."""


class ScoringJob:
    """Once open, it scores any number of one party's queries of one model and columns, several at a time."""

    def __init__(self, session: Session, client: int) -> None:
        self._session, self._client = session, client

    async def open(self, query: Query) -> list[Call]:
        """Agree keys, and take what all queries need. Returns the calls that last as long as the job."""
        session = self._session
        self._model = await asyncio.to_thread(Model.load, model_path(session.membership.folder, query.model))
        header = self._model.header
        assert header.origin is not None  # The coordinator's folder holds only models that its study trained.
        self._task = Scoring(client=self._client, query=query, disclose=header.scoring_mode)
        leases = await session.open(Job(id=new_id(), study=session.study.fingerprint(), task=self._task))
        async with session.step(Step.ALIGN) as context:
            self._suppliers = await Suppliers.receive(context, session.study, header.origin.columns, self._task)
            if self._task.private:
                shape = header.summary.rows, header.summary.encoding.features
                self._kept = await together(receive_layout(channel, *shape) for channel in context.channels)
        return leases

    async def score(self, query: Query) -> None:
        async def check_ready(channel: Channel) -> None:
            await channel.send_record(Disclosure.QUERY, query)
            if not await channel.receive("query/ready", (1,), np.uint8):
                raise Outdated("it has dropped this job.", member=channel.peer, step=Step.SCORE, public=True)

        summary = self._model.header.summary
        async with self._session.step(Step.SCORE) as context:
            context = replace(context, dealer_prg=[for_query(prg, query) for prg in context.dealer_prg])
            await together(map(check_ready, context.channels))
            matching = await self._suppliers.place(context, query)
            if rows := matching.rows:
                bound_bits = summary.bound_bits if self._task.disclose == "model" else await agree_bound(context)
                new = matching.layouts(summary.encoding)
                if self._task.private:
                    await self._score_on_gram(context, query, new, rows, bound_bits)
                else:
                    await score_for(self._client, Engine(DealerRole(context)), new, self._model, rows, bound_bits)

    async def _score_on_gram(
        self, context: CoordinatorContext, query: Query, new: list[DataLayout], new_rows: int, bound_bits: int
    ) -> None:
        header, public_part, trained = self._model.header, self._model.predictor, self._model.header.summary.rows
        layouts = [
            replace(kept, regions=[*kept.regions, *(Region(trained + at.rows, at.features) for at in below.regions)])
            for kept, below in zip(self._kept, new, strict=True)
        ]
        columns, public = header.columns_with_client(self._client, query.wanted), for_query(self._session.public, query)
        plan = GramPlan.make(header.summary, columns, header.kernel, public, (new_rows, bound_bits))
        gram = SketchedGram(plan, layouts)
        opened = await gram.open_to_coordinator(Engine(DealerRole(context)))
        targets = await gather_by_row(context, layouts, Disclosure.LABELS)
        width = public_part.coefficients.shape[1]
        coefficients = await gather_by_row(context, layouts, Disclosure.KEPT_COEFFICIENTS, width)

        def scores() -> Floats:
            rows = GramFactor.of(gram, opened).rows
            return _restore(public_part, rows[:trained], targets, coefficients).scores(rows[trained:])

        await context.channels[self._client].send(Disclosure.SCORES, await asyncio.to_thread(scores))


def _restore(public_part: Predictor, rows: Floats, targets: Floats, coefficients: Floats) -> Predictor:
    support, sizes = np.flatnonzero(coefficients.any(axis=1)), public_part.class_sizes
    if sizes is not None:
        classes = targets[support].astype(np.int64)
        support, sizes = support[np.argsort(classes, kind="stable")], np.bincount(classes, minlength=len(sizes))
    return replace(public_part, centres=rows[support], coefficients=coefficients[support], class_sizes=sizes)
