"""A party's way through one training job. The daemon calls the steps in the job's order, each once."""

import asyncio
from collections.abc import Awaitable, Callable

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import NotConverged, Unsupported
from ppsvm_common.mpc import Engine, PartyRole
from ppsvm_common.mpc.gram_plan import GramPlan
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.net.prg import Prg
from ppsvm_common.secure_svm.inputs import JobLimits
from ppsvm_common.secure_svm.train import train_on_shares
from ppsvm_common.secure_svm.validation.search import select_and_train
from ppsvm_common.study.job import Step, Training
from ppsvm_common.svm.folds import check_folds
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.svm.selection import Selection
from ppsvm_party.policy.consent import check_weights
from ppsvm_party.protocol.align import Alignment, align
from ppsvm_party.protocol.gram import GramShares
from ppsvm_party.protocol.labels import own_folds
from ppsvm_party.protocol.publish import receive_model
from ppsvm_party.protocol.summarize import BeforeSums, summarize
from ppsvm_party.site import Site

Handlers = dict[Step, Callable[[PartyContext], Awaitable[None]]]


class TrainingRun:
    # Each is set by one step, for those after it.
    alignment: Alignment
    summary: Summary
    _local: LocalData
    _gram: GramShares
    _opened: Predictor | None = None  # The classifier, where it was trained on shares.

    def __init__(self, site: Site, job_id: str, task: Training, public: Prg, before_sums: BeforeSums) -> None:
        self._site, self._job_id, self._task, self._public = site, job_id, task, public
        self._before_sums = before_sums

    def handlers(self) -> Handlers:
        return {
            "Align": self._align,
            "Summarize": self._summarize,
            "LocalGram": self._local_gram,
            "MaskedProduct": self._masked_product,
            "DiscloseLabels": self._disclose_labels,
            "OpenWeights": self._open_weights,
            "TrainSealed": self._train_on_shares,
            "Publish": self._publish,
        }

    async def _align(self, context: PartyContext) -> None:
        self.alignment = await align(context, self._site, self._task)

    async def _summarize(self, context: PartyContext) -> None:
        self.summary, self._local = await summarize(
            context, self._site.study, self._task, self.alignment, self._before_sums
        )
        check_weights(self._task, self.summary)

    async def _local_gram(self, context: PartyContext) -> None:
        plan = GramPlan.make(self.summary, self._task.columns, self._task.sharpest_kernel(self.summary), self._public)
        self._gram = await asyncio.to_thread(GramShares, plan, self._local.blocks)
        await self._gram.local_gram(context)

    async def _masked_product(self, context: PartyContext) -> None:
        await self._gram.masked_product(context)

    async def _disclose_labels(self, context: PartyContext) -> None:
        """The coordinator learns the labels, sample weights and folds of the pseudonymous rows."""
        await context.channel.send("labels/targets", self._local.targets)
        if self._task.weight:
            await context.channel.send("labels/weights", self._local.weights)
        if self._task.selection:
            await context.channel.send("labels/folds", self._folds(context, self._task.selection).astype(np.float64))

    async def _open_weights(self, context: PartyContext) -> None:
        await self._gram.open_weights(context, self._task.options.outputs(len(self.summary.classes)))

    async def _train_on_shares(self, context: PartyContext) -> None:
        role, task = PartyRole(context), self._task
        engine, limits = Engine(role), JobLimits.of(self._site.study, task, self.summary)
        try:
            if task.selection:
                folds = self._folds(context, task.selection)
                trained, _ = await select_and_train(engine, self._local, folds, self.summary, task, limits)
            else:
                trained = await train_on_shares(engine, self._local, self.summary, task.options, limits)
        except (NotConverged, Unsupported):
            await role.flush()  # The others give up at the same place, but need these terms to get there.
            raise
        self._opened = trained.predictor

    async def _publish(self, context: PartyContext) -> None:
        await receive_model(
            context.channel, self._site, self._job_id, self._task, self.summary, self._local, self._opened
        )

    def _folds(self, context: PartyContext, selection: Selection) -> Indices:
        check_folds(selection, self.summary, self._task.min_rows)
        return own_folds(self.alignment, self._local, self._task.options.classifies, selection, context.index)
