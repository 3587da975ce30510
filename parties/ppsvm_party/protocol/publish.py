"""Receive and store the model, in a two-phase commit."""

import asyncio
import dataclasses

import numpy as np

from ppsvm_common.data.blocks import LocalData
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.net.channel import Channel
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.study.model_file import MAX_MODEL_BYTES, Header, Model, model_path
from ppsvm_common.svm.predictor import Predictor
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.protocol.session import PartySession
from ppsvm_party.store.kept_rows import KeptRows
from ppsvm_party.store.staging import Staging


async def publish(
    channel: Channel,
    session: PartySession,
    task: Training,
    summary: Summary,
    local: LocalData | None,
    own: Predictor | None,
) -> Header:
    """Store the model once the coordinator says that every party has it on disk. `own` is the one opened on shares.

    If that word does not arrive, the model stays staged, and the coordinator's next call settles it.
    A party learns: the model's public part and, for a private model, the coefficients of the rows that it labels.
    """
    try:
        model = Model.from_bytes(await channel.receive_bytes(Disclosure.MODEL, range(MAX_MODEL_BYTES)), "the model")
    except BadInput as error:  # Its words can quote only what the coordinator sent.
        raise dataclasses.replace(error, public=True) from None
    header, job_id, folder = model.header, session.job_id, session.site.folder
    if (header.id, header.summary, header.private, header.home) != (job_id, summary, task.keeps_rows, None) or (
        not task.covers(header.options)
    ):
        raise channel.violation("a model that is not this job's")
    if header.dictionary != session.site.study.model_dictionary(task.columns):
        raise channel.violation("a model that reads other cells than the study does")
    if own and not _alike(own.shifted(header.threshold or 0), model.predictor):
        raise channel.violation("landmarks or weights other than those that were trained")
    staging = Staging(folder)
    if header.private:
        assert local is not None  # Only a job that keeps rows may publish such a model.
        shape = (len(local.label_rows), task.options.coefficients_per_row(len(summary.classes)))
        kept = KeptRows(local, await channel.receive(Disclosure.COEFFICIENTS, shape, np.float64))
        await asyncio.to_thread(kept.save, staging.folder(job_id), job_id)
    await asyncio.to_thread(model.save, model_path(staging.folder(job_id), job_id))
    await channel.send_bytes("model/received", b"")
    await channel.receive_bytes("model/store", 0)
    staging.store(job_id)
    AuditLog(folder).append("stored", job=job_id)
    return header


def _alike(own: Predictor, sent: Predictor) -> bool:
    """Whether two models agree up to rounding, which differs between machines."""
    pairs = [(own.coefficients, sent.coefficients), (own.intercepts, sent.intercepts)]
    if own.centres is not None and sent.centres is not None:
        pairs.append((own.centres, sent.centres))
    return (own.kernel.name, own.centres is None) == (sent.kernel.name, sent.centres is None) and all(
        mine.shape == theirs.shape and np.allclose(mine, theirs, atol=1e-6 * abs(mine).max(initial=0))
        for mine, theirs in pairs
    )
