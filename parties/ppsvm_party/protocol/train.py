"""A party's training job, from top to bottom. The coordinator's is `ppsvm_coordinator.protocol.train`."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator

from ppsvm_common.data.blocks import LocalData
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import NotConverged, PpsvmError, Unsupported
from ppsvm_common.mpc import Engine, PartyRole
from ppsvm_common.mpc.gram_plan import GramPlan, gram_step
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.secure_svm.train import train_on_shares
from ppsvm_common.steps import SUMS_STEPS, Step
from ppsvm_common.study.job import Training
from ppsvm_common.study.model_file import Header
from ppsvm_common.study.site_comparison import compare_with_pooled
from ppsvm_common.sums.exact import most_evaluation_counts
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.text import quoted
from ppsvm_party.alignment import Alignment
from ppsvm_party.cluster import own_cluster
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.consent import check_weights
from ppsvm_party.policy.gate import TrainingGate
from ppsvm_party.policy.meter import Meter, NoMeter
from ppsvm_party.policy.room import Room
from ppsvm_party.protocol.align import align, exchange_digests
from ppsvm_party.protocol.gram import assemble_gram, open_weights
from ppsvm_party.protocol.labels import disclose_labels, own_folds
from ppsvm_party.protocol.landmarks import answer_for_landmarks
from ppsvm_party.protocol.publish import publish
from ppsvm_party.protocol.session import PartySession
from ppsvm_party.protocol.summarize import count_cells, send_site_figures, summarize
from ppsvm_party.protocol.sums import answer_queries
from ppsvm_party.site import Site

_Pooled = tuple[Alignment, Summary, LocalData]


async def train_privately(session: PartySession, meter: Meter, task: Training) -> None:
    async with contextlib.AsyncExitStack() as held:
        await _train_privately(session, held.enter_context(Room.of(session.site, task)), meter, task, held)


async def train_exactly(session: PartySession, gate: TrainingGate, task: Training) -> None:
    with Room.of(session.site, task) as room:
        await _train_exactly(session, room, gate, task)


@contextlib.asynccontextmanager
async def _step(session: PartySession, room: Room, step: Step) -> AsyncIterator[PartyContext]:
    async with session.step(step) as context:
        room.count(context.channel)
        yield context


async def _train_privately(
    session: PartySession, room: Room, meter: Meter, task: Training, held: contextlib.AsyncExitStack
) -> None:
    """The default mode. The meter, and not the guard's sizes, limits how much the noisy sums disclose."""
    site, guard = session.site, session.guard
    guard.sizes |= {"tables": len(site.tables), "own_rows": site.rows, "budget": sys.maxsize}

    async with _step(session, room, Step.ALIGN) as context:
        alignment = await align(context, site, task)
        room.fit_rows(alignment.rows)
        guard.logged |= {"own_rows": alignment.own_rows, "pooled_rows": alignment.rows}
        # A fault shows in this step, before any party is charged.
        tiles = await held.enter_async_context(
            own_cluster(site.config.dask if site.study.partition == "horizontal" else None)
        )

    async with _step(session, room, SUMS_STEPS[task.goal]) as context:
        summary = await answer_queries(context, site.study, task, alignment, meter, room, tiles)
    if task.goal != "model":
        return

    async with _step(session, room, Step.PUBLISH) as context:
        header = await publish(context.channel, session, task, summary, None, None)
    await asyncio.to_thread(_warn_owner, site, header)


async def _train_exactly(session: PartySession, room: Room, gate: TrainingGate, task: Training) -> None:
    """Each call of the gate asks the ledger, which may refuse, before the next thing leaves."""
    site, guard, selection = session.site, session.guard, task.selection
    guard.sizes |= {"tables": len(site.tables), "own_rows": site.rows, "columns": len(task.columns)}

    async with _step(session, room, Step.ALIGN) as context:
        alignment = await align(context, site, task)
        room.fit_rows(alignment.rows)
        digests = await exchange_digests(context, await asyncio.to_thread(gate.own_digest, alignment))
        await asyncio.to_thread(gate.check_inputs, alignment, digests)
        guard.logged |= {"own_rows": alignment.own_rows, "pooled_rows": alignment.rows}

    if task.goal == "evaluation":
        guard.sizes["evaluation_counts"] = most_evaluation_counts(task.classes)
        async with _step(session, room, Step.EVALUATE) as context:
            await asyncio.to_thread(gate.record)
            await answer_queries(context, site.study, task, alignment, NoMeter(), room)
        return

    async with _step(session, room, Step.SUMMARIZE) as context:
        await asyncio.to_thread(gate.record)
        counted = await count_cells(context, site.study, task, alignment)
        summary, local = await summarize(context, site.study, task, alignment, counted, room)
        if task.goal == "description":
            await send_site_figures(context, site.study, task, alignment, summary)
            return
        check_weights(task, summary)
        await asyncio.to_thread(gate.check_model, summary)

    guard.learn(summary, task.options.outputs(len(summary.classes)))
    guard.sizes["weights"] = task.most_opened_weights(summary)
    # The published model is trained once more than the candidates are.
    guard.sizes["candidates"] = 1 + (selection.candidates if selection else 0)
    guard.sizes["folds"] = selection.splits if selection else 1
    guard.sizes["parts"] = 1 + len(site.study.parties) * (site.study.partition == "horizontal")  # Pooled, and by site.
    if task.disclose == "kernel":
        opened = None
        await _train_on_kernel(session, room, gate, task, (alignment, summary, local))
    else:
        opened = await _train_on_shares(session, room, gate, task, (alignment, summary, local))

    async with _step(session, room, Step.PUBLISH) as context:
        header = await publish(context.channel, session, task, summary, local, opened)
    await asyncio.to_thread(_warn_owner, site, header)


def _warn_owner(site: Site, header: Header) -> None:
    """Log which columns are unlike the other parties'. The job has ended, so no fault of this can reach it."""
    with contextlib.suppress(PpsvmError):
        if found := {name: None for own in site.tables for name, _ in compare_with_pooled(header, own.read, site.name)}:
            text = 'These columns differ from the other parties\', perhaps in unit or coding. Run "ppsvm check".'
            AuditLog(site.folder).append("warning", job=header.id, message=text, columns=list(map(quoted, found)))


async def _train_on_shares(
    session: PartySession, room: Room, gate: TrainingGate, task: Training, pooled: _Pooled
) -> Predictor:
    alignment, summary, local = pooled
    async with _step(session, room, Step.TRAIN_ON_SHARES) as context:
        await asyncio.to_thread(gate.record)
        role, partition = PartyRole(context), session.site.study.partition
        if task.options.kernel != "linear":
            await answer_for_landmarks(context, task, summary, local, partition == "horizontal", room)
        folds = own_folds(alignment, local, summary, task, session.site.name) if task.selection else None
        try:
            trained, _ = await train_on_shares(
                Engine(role), local, folds, summary, task, partition, None, room.fit_width
            )
        except (NotConverged, Unsupported):  # Raised only before the weights are opened.
            gate.withdraw_model()
            await role.flush()  # The others give up at the same place, but need these shares to get there.
            raise
    return trained.predictor


async def _train_on_kernel(
    session: PartySession, room: Room, gate: TrainingGate, task: Training, pooled: _Pooled
) -> None:
    alignment, summary, local = pooled
    async with _step(session, room, gram_step(summary.encoding, task.columns)) as context:
        await asyncio.to_thread(gate.record)
        plan = GramPlan.make(summary, task.columns, task.sharpest_kernel(summary), session.public)
        gram = await assemble_gram(context, plan, local)

    async with _step(session, room, Step.DISCLOSE_LABELS) as context:
        await disclose_labels(context, task, alignment, summary, local, session.site.name)

    if not task.keeps_rows:
        async with _step(session, room, Step.OPEN_WEIGHTS) as context:
            await open_weights(context, gram, task.options.outputs(len(summary.classes)))
