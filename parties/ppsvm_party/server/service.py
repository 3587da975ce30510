"""The Party service: it checks the caller, keeps the open jobs, and turns each failure into a safe answer."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncIterator

import grpc

from ppsvm_common.errors import BadInput, PpsvmError, Refused, Unreachable
from ppsvm_common.net.channel import Channel, decode_envelope
from ppsvm_common.net.prg import KEY_BYTES, Prg
from ppsvm_common.net.transport import SERVICE, status_of
from ppsvm_common.study.description import Recovery
from ppsvm_common.study.identity import parse_certificate
from ppsvm_common.study.job import PROTOCOL_VERSION, STEPS, Job, Scoring, Step, Training
from ppsvm_party.policy.audit_log import AuditLog, Event
from ppsvm_party.policy.consent import check_job
from ppsvm_party.policy.gate import Gate, describe_task, own_columns
from ppsvm_party.policy.ledger import NeedsApproval
from ppsvm_party.protocol.keys import agree_keys
from ppsvm_party.protocol.session import OpenJob
from ppsvm_party.safe_errors import for_coordinator, for_log
from ppsvm_party.site import Site
from ppsvm_party.store.staging import Staging
from ppsvm_protos import party_pb2 as wire

Context = grpc.aio.ServicerContext[bytes, wire.Envelope]
_MAX_MESSAGE_BYTES = 2000  # It travels as metadata, which may be three times as long and must stay under 8 KB.
_OPENING_SECONDS = 60


class PartyService:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.log = AuditLog(site.folder)
        self.jobs: dict[str, OpenJob] = {}
        self.admitted: set[str] = set()  # The open jobs, and those still agreeing their keys.
        self.stopping = False
        self._gate = Gate(site, self.log)
        self._staging = Staging(site.folder)
        self._described = False

    def rpc_handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, grpc.RpcMethodHandler[bytes, wire.Envelope]] = {
            step: grpc.stream_stream_rpc_method_handler(
                functools.partial(self._serve, step), response_serializer=wire.Envelope.SerializeToString
            )
            for step in STEPS
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    def is_coordinator(self, context: Context) -> bool:
        """TLS has checked that the caller owns its certificate. It must also be the very one that is pinned."""
        shown = next(iter(context.auth_context().get("x509_pem_cert", [])), None)
        pinned = self.site.study.coordinator.certificate
        return shown is not None and parse_certificate(shown) == parse_certificate(pinned)

    async def _serve(self, step: Step, _requests: AsyncIterator[bytes], context: Context) -> None:
        link, job_id = _ServerLink(context), ""
        try:
            if not self.is_coordinator(context):
                raise Refused("refused the call; you are not its coordinator.")
            job_id = await _receive_start(link)
            await self._dispatch(step, job_id, link)
            return
        except Exception as error:
            self._log_failure(step, job_id, error)
            answer = for_coordinator(error)
            status, message = status_of(answer), answer.public.encode(errors="replace")[:_MAX_MESSAGE_BYTES]
        await context.abort(status, message.decode(errors="ignore"))

    def _log_failure(self, step: Step, job_id: str, error: Exception) -> None:
        details = for_log(error, [own.table.source for own in self.site.tables])
        if isinstance(error, NeedsApproval):
            details["reasons"] = error.reasons
        with contextlib.suppress(PpsvmError):  # The log itself may be what failed.
            event = "refused" if isinstance(error, Refused) else "failed"
            self.log.append(event, sync=True, job=job_id[:16], step=step, **details)

    async def _dispatch(self, step: Step, job_id: str, link: "_ServerLink") -> None:
        channel = Channel(link, "the coordinator")
        if step == "Describe":
            await self._describe(channel)
        elif step == "Settle":
            self._recover(await channel.receive_record("recovery", Recovery))
        elif step == "OpenJob":
            await self._admit(channel, job_id)
        elif job_id not in self.jobs:
            raise Unreachable("it does not know this job; its daemon may have restarted.")
        elif step == "CloseJob":
            self.jobs[job_id].closed.set()
        else:
            link.job = self.jobs[job_id]
            await link.job.run_step(step, channel)

    async def _describe(self, channel: Channel) -> None:
        if self.stopping:
            raise Unreachable("its daemon is stopping.")
        if not self._described:  # The answer changes only with a restart, and a coordinator may ask every second.
            self.log.append("disclosing", step="Describe", what="column names and kinds, and the policy")
            self._described = True
        staged = tuple(self._in_doubt())
        await channel.send_record("description", self.site.describe().model_copy(update={"staged": staged}))

    def _in_doubt(self) -> list[str]:
        """The models whose job ended between their arrival and the word to store them."""
        return [model for model in self._staging.waiting() if model not in self.admitted]

    def _recover(self, recovery: Recovery) -> None:
        for model in self._in_doubt():
            if model in recovery.published:
                self._staging.store(model)
                self.log.append("stored", sync=True, job=model)
            elif model in recovery.abandoned:
                self._staging.discard(model)
                self.log.append("discarded", sync=True, job=model)
        for declined in recovery.declined:
            self.site.queries.decline(declined)

    async def _admit(self, channel: Channel, job_id: str) -> None:
        """Consent to a job, and hold it."""
        site = self.site
        text = await channel.receive_bytes("job")
        job = Job.parse(text, "the job")
        if job.id != job_id or job_id in self.admitted:
            raise channel.violation("a job under the wrong id")
        own: Event = {"own_columns": own_columns(job.task, site)} if isinstance(job.task, Training) else {}
        self.log.append("asked", job=job.id, by=site.study.coordinator.name, task=describe_task(job, site), **own)
        if self.stopping:
            raise Unreachable("its daemon is stopping.")
        check_job(site, job)
        if isinstance(job.task, Scoring):
            self._gate.ledger.check_queries(job.task.query, site.config.max_queries)
        if len(self.admitted) >= site.config.max_jobs:
            raise Refused(f"refused the job; it is busy with its max_jobs = {site.config.max_jobs}. Try again later.")
        self.admitted.add(job.id)
        try:
            await self._hold(channel, job, text)
        finally:
            self.admitted.remove(job.id)
            opened = self.jobs.pop(job.id, None)
            self.log.append("finished" if opened and opened.finished else "dropped", sync=True, job=job.id)

    async def _hold(self, channel: Channel, job: Job, text: bytes) -> None:
        """Agree keys, and keep the job until it is closed or expires, or the coordinator is lost."""
        site = self.site
        try:
            async with asyncio.timeout(min(_OPENING_SECONDS, site.config.idle_seconds)):
                group, public = await agree_keys(channel, site.membership, site.index, text)
                dealt = Prg(await channel.receive_bytes("keys/dealt", KEY_BYTES))
        except TimeoutError:
            raise Unreachable("the job's keys were not agreed in time.") from None
        self.jobs[job.id] = opened = OpenJob(site, self._gate, job, group, dealt, public)
        await channel.send_bytes("opened", b"")
        await opened.hold()


async def _receive_start(link: "_ServerLink") -> str:
    """The job's id."""
    envelope = await link.receive()
    if not envelope.HasField("start"):
        raise BadInput("the coordinator broke the protocol: its call did not begin with a Start.")
    if envelope.start.protocol_version != PROTOCOL_VERSION:
        raise BadInput(
            f"it speaks protocol version {PROTOCOL_VERSION} and the coordinator version "
            f"{envelope.start.protocol_version}. Install the same release at both."
        )
    return envelope.start.job_id


class _ServerLink:
    job: OpenJob | None = None  # Every message keeps it from expiring.

    def __init__(self, context: Context) -> None:
        self._context = context

    async def send(self, envelope: wire.Envelope) -> None:
        try:
            await self._context.write(envelope)
        except grpc.aio.BaseError:
            raise Unreachable("the coordinator hung up.") from None
        self._keep_job()

    async def receive(self) -> wire.Envelope:
        raw = await self._context.read()
        if not isinstance(raw, bytes):
            raise Unreachable("the coordinator hung up.")
        self._keep_job()
        return decode_envelope(raw, "the coordinator")

    def _keep_job(self) -> None:
        if self.job:
            self.job.last_heard = time.monotonic()
