"""A party's way through scoring one party's rows.

The asking party learns: the scores. Everyone learns: who asked, for how many rows, and a bound on their values.
With a public model the scores are worked out on shares, and nobody else sees them.
With a private one the new rows go below the training rows, and the two Gram steps run on the longer table. The
coordinator learns the Gram matrix with the new rows in it, and so their scores. It stores none of it.
"""

import asyncio
import dataclasses

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import Engine, PartyRole
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.net.prg import Prg
from ppsvm_common.secure_svm.predict import score_for
from ppsvm_common.study.job import Scoring
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_party.protocol.gram import GramShares
from ppsvm_party.protocol.new_rows import NewRows, ask, supply
from ppsvm_party.protocol.summarize import agree_bound
from ppsvm_party.protocol.train import Handlers
from ppsvm_party.site import Site
from ppsvm_party.store.kept_rows import KeptRows


class ScoringRun:
    # Each is set by one step, for those after it.
    _model: Model
    _new: NewRows
    _bound_bits: int
    _kept: KeptRows
    _gram: GramShares

    def __init__(self, site: Site, task: Scoring, public: Prg) -> None:
        self._site, self._task, self._public = site, task, public

    def handlers(self) -> Handlers:
        return {
            "Align": self._align,
            "LocalGram": self._local_gram,
            "MaskedProduct": lambda context: self._gram.masked_product(context),
            "Score": self._score_privately if self._task.private else self._score_on_shares,
        }

    async def _align(self, context: PartyContext) -> None:
        site, task = self._site, self._task
        self._model = await asyncio.to_thread(Model.load, model_path(site.folder, task.query.model))
        header = self._model.header
        members = (site.study.coordinator.name, site.study.party_names)
        if header.origin is None or (header.origin.coordinator, header.origin.parties) != members:
            raise BadInput("the study's members have changed since this model was trained. Train again.")
        if header.private != task.private:
            raise context.channel.violation("a job that does not fit the model")
        if context.index == task.client:
            self._new = await ask(
                context, header.summary.encoding, await asyncio.to_thread(site.queries.take, task.query)
            )
        else:
            self._new = await supply(context, site, header.summary.encoding, header.origin.columns)
        if not 0 < self._new.count <= task.query.rows:
            raise context.channel.violation("a number of rows that does not fit the job")
        self._bound_bits = await agree_bound(context, [block.values for block in self._new.blocks])
        if task.private:
            await self._recall_training_rows(context)

    async def _recall_training_rows(self, context: PartyContext) -> None:
        """Remind the coordinator which blocks this party holds."""
        self._kept = await asyncio.to_thread(KeptRows.load, self._site.folder, self._task.query.model)
        local = self._kept.local
        await context.channel.send("layout/blocks", np.array([len(local.blocks)], np.int64))
        for block in local.blocks:
            await context.channel.send("layout/rows", block.rows)
            await context.channel.send("layout/features", block.features)
        await context.channel.send("layout/labels", local.label_rows)

    async def _local_gram(self, context: PartyContext) -> None:
        header, new = self._model.header, self._new
        plan = header.scoring_plan(self._task.client, new.client_columns, new.count, self._bound_bits, self._public)
        below = [dataclasses.replace(block, rows=header.summary.rows + block.rows) for block in new.blocks]
        self._gram = await asyncio.to_thread(GramShares, plan, [*self._kept.local.blocks, *below])
        await self._gram.local_gram(context)

    async def _score_privately(self, context: PartyContext) -> None:
        await context.channel.send("labels/targets", self._kept.local.targets)
        await context.channel.send("model/coefficients", self._kept.coefficients)
        if context.index == self._task.client:
            shape = (self._new.count, self._model.header.outputs)
            await self._answer(await context.channel.receive("scores", shape, np.float64))

    async def _score_on_shares(self, context: PartyContext) -> None:
        unlabelled = LocalData(self._new.blocks, np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        engine = Engine(PartyRole(context))
        scores = await score_for(self._task.client, engine, unlabelled, self._model, self._new.count, self._bound_bits)
        if scores is not None:
            await self._answer(scores)

    async def _answer(self, scores: Floats) -> None:
        """In the asker's own order, with NaN for a row that the others do not know."""
        ordered = np.full((self._task.query.rows, scores.shape[1]), np.nan)
        ordered[self._new.picked] = scores
        await asyncio.to_thread(self._site.queries.answer, self._task.query, ordered)
