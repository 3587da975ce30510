"""The Party service: it checks the caller, keeps the open jobs, and turns each failure into a safe answer."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator

import grpc

from ppsvm_common.errors import PpsvmError, Refused, Unreachable
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.transport import SERVICE, silence_seconds
from ppsvm_common.steps import Step
from ppsvm_common.study.description import Recovery
from ppsvm_common.study.disclosures import Disclosure, traits_of
from ppsvm_common.study.identity import parse_certificate
from ppsvm_common.study.job import Job, Scoring, Training
from ppsvm_party.policy.audit_log import AuditLog, Event
from ppsvm_party.policy.budget import Budget
from ppsvm_party.policy.consent import check_job, site_in
from ppsvm_party.policy.disclosure_guard import DisclosureGuard, log_disclosure
from ppsvm_party.policy.gate import TrainingGate
from ppsvm_party.policy.job_text import describe_task, own_columns, task_options
from ppsvm_party.policy.ledger import Ledger, NeedsApproval
from ppsvm_party.policy.meter import Meter
from ppsvm_party.policy.migration import migrate_ledger
from ppsvm_party.protocol.keys import agree_keys
from ppsvm_party.protocol.score import score
from ppsvm_party.protocol.session import PartySession
from ppsvm_party.protocol.train import train_exactly, train_privately
from ppsvm_party.server.link import Context, ServerLink
from ppsvm_party.server.safe_errors import for_coordinator, for_log
from ppsvm_party.site import Site
from ppsvm_party.store.staging import Staging
from ppsvm_protos import party_pb2 as wire

_OPENING_SECONDS = 60


class PartyService:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.log = AuditLog(site.folder)
        self.budget = Budget(site.folder, site.config)
        self.jobs: dict[str, PartySession] = {}
        self.admitted: set[str] = set()  # The open jobs, and those still agreeing their keys.
        self.stopping = False
        self._ledger, self._staging = Ledger(site.folder), Staging(site.folder)
        migrate_ledger(self._ledger, self.log)
        self._described = False

    def rpc_handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, grpc.RpcMethodHandler[bytes, wire.Envelope]] = {
            step.method: grpc.stream_stream_rpc_method_handler(
                functools.partial(self._serve, step), response_serializer=wire.Envelope.SerializeToString
            )
            for step in Step
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    def is_coordinator(self, context: Context) -> bool:
        """TLS has checked that the caller owns its certificate. It must also be the very one that is pinned."""
        shown = next(iter(context.auth_context().get("x509_pem_cert", [])), None)
        pinned = self.site.study.coordinator.certificate
        return shown is not None and parse_certificate(shown) == parse_certificate(pinned)

    async def _serve(self, step: Step, _requests: AsyncIterator[bytes], context: Context) -> None:
        link, job_id, is_coordinator = ServerLink(context), "", self.is_coordinator(context)
        try:
            if not is_coordinator:
                raise Refused("refused the call; you are not its coordinator.", public=True)
            job_id = await link.receive_start()
            await self._dispatch(step, job_id, Channel(link, "the coordinator"))
            return
        except Exception as error:
            details = for_log(error) | ({"reasons": error.reasons} if isinstance(error, NeedsApproval) else {})
            with contextlib.suppress(PpsvmError):  # The log itself may be what failed.
                event = "refused" if isinstance(error, Refused) else "failed"
                self.log.append(event, sync=True, job=job_id[:16], step=step, **details)
            failure = for_coordinator(error)
        await link.fail(failure, patience=None if is_coordinator else silence_seconds())

    async def _dispatch(self, step: Step, job_id: str, channel: Channel) -> None:
        if step == Step.DESCRIBE:
            await self._describe(channel)
        elif step == Step.RECOVER:
            self._recover(await channel.receive_record("recovery", Recovery))
        elif step == Step.STAND_ASIDE:
            await self._stand_aside(await channel.receive_record(Disclosure.JOB, Job))
        elif step == Step.OPEN_JOB:
            await self._admit(channel, job_id)
        elif job_id in self.jobs:
            await self.jobs[job_id].serve(step, channel)
        else:
            raise Unreachable("it does not know this job; its daemon may have restarted.", public=True)

    async def _describe(self, channel: Channel) -> None:
        self._check_serving()
        if not self._described:  # Logged once, since a coordinator may ask every second.
            log_disclosure(self.log, Disclosure.DESCRIPTION, step=Step.DESCRIBE)
            self._described = True
        spent = await asyncio.to_thread(self.budget.spent_or_fault)
        await channel.send_record(Disclosure.DESCRIPTION, self.site.describe(self._in_doubt(), spent))

    async def _stand_aside(self, job: Job) -> None:
        if not isinstance(job.task, Training) or job.study != self.site.study.fingerprint():
            raise Refused("refused the job; it is not one of this study's.", public=True)
        self.log.append(
            "asked", job=job.id, by=self.site.study.coordinator.name, task=describe_task(job.task, self.site)
        )
        await asyncio.to_thread(TrainingGate(self.site, job.id, job.task).stand_aside)

    def _in_doubt(self) -> tuple[str, ...]:
        """List the models whose job ended between their arrival and the word to store them."""
        return tuple(model for model in self._staging.waiting() if model not in self.admitted)

    def _recover(self, recovery: Recovery) -> None:
        """Finish the two-phase commit of each model in doubt, and pass on why any query was declined."""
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
        """Consent to a job, and run it. It is dropped at once if this call ends, as when the coordinator is lost."""
        site = self.site
        text = await channel.receive_bytes(Disclosure.JOB)
        job = Job.parse(text, "the job", public=True)
        if job.id != job_id:
            raise channel.violation("a job under the wrong id")
        within = site_in(site, job)
        asked: Event = {"task": describe_task(job.task, within), "options": task_options(job.task, within)}
        asked |= {"own_columns": own_columns(job.task, within)} if isinstance(job.task, Training) else {}
        self.log.append("asked", job=job.id, by=site.study.coordinator.name, **asked)
        self._check_serving()
        check_job(site, job)
        if isinstance(job.task, Scoring):
            self._ledger.check_queries(job.task.query, site.config.max_queries)
        elif job.task.rho is not None:
            await asyncio.to_thread(self.budget.check, job.task.rho)
        if job.id in self.admitted:
            raise channel.violation("a job under the wrong id")
        if len(self.admitted) >= site.config.max_jobs:
            busy = f"refused the job; it is busy with its max_jobs = {site.config.max_jobs}."
            raise Refused(busy, "Try again later.", public=True)
        self.admitted.add(job.id)
        ending = "dropped"
        try:
            await self._run(within, channel, job, text)
            ending = "finished"
        finally:
            self.admitted.remove(job.id)
            self.jobs.pop(job.id, None)
            self.log.append(ending, sync=True, job=job.id)

    async def _run(self, site: Site, channel: Channel, job: Job, text: bytes) -> None:
        task = job.task
        if isinstance(task, Training):
            traits = traits_of(site.study.partition, task.disclose, task.options, task.selection is not None, task.goal)
            if task.rho is None:
                program = functools.partial(train_exactly, gate=TrainingGate(site, job.id, task), task=task)
            else:
                meter = Meter(self.budget, job.id, task.rho, site.config.dp_delta)
                program = functools.partial(train_privately, meter=meter, task=task)
        else:
            traits = traits_of(site.study.partition, task.disclose)
            program = functools.partial(score, ledger=self._ledger, task=task)
        guard = DisclosureGuard(self.log, job.id, Step.OPEN_JOB, traits)
        guard.check("received", Disclosure.JOB, len(text))
        channel.guard = guard.check
        try:
            async with asyncio.timeout(min(_OPENING_SECONDS, site.config.idle_seconds)):
                keys = await agree_keys(channel, site.membership, site.index, text)
        except TimeoutError:
            raise Unreachable("the job's keys were not agreed in time.", public=True) from None
        self.jobs[job.id] = session = PartySession(site, job.id, guard, keys)
        await channel.send_bytes("opened", b"")
        await session.run(program)

    def _check_serving(self) -> None:
        if self.stopping:
            raise Unreachable("its daemon is stopping.", public=True)
