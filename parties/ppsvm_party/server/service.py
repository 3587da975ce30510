"""The Party service: it checks the caller, keeps the open jobs, and turns each failure into a safe answer."""

import asyncio
import collections
import contextlib
import functools
from collections.abc import AsyncIterator
from typing import Any

import grpc

from ppsvm_common.errors import MachineFault, PpsvmError, Refused, Unreachable
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.transport import SERVICE
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership
from ppsvm_common.study.description import Recovery, TableInfo
from ppsvm_common.study.disclosures import Disclosure, traits_of
from ppsvm_common.study.identity import parse_certificate
from ppsvm_common.study.job import Job, Query, Scoring, Training
from ppsvm_party.policy.audit_log import AuditLog, Event
from ppsvm_party.policy.budget import Budget
from ppsvm_party.policy.consent import check_job, site_in
from ppsvm_party.policy.disclosure_guard import DisclosureGuard, log_disclosure
from ppsvm_party.policy.gate import TrainingGate
from ppsvm_party.policy.job_text import describe_site, describe_task, own_columns, task_options
from ppsvm_party.policy.ledger import Ledger, NeedsApproval
from ppsvm_party.policy.meter import Meter
from ppsvm_party.policy.readiness import check_ready
from ppsvm_party.policy.recovery import recover_records
from ppsvm_party.protocol.keys import agree_keys
from ppsvm_party.protocol.queries import Queries
from ppsvm_party.protocol.score import PartyScoring, say_ready
from ppsvm_party.protocol.session import PartySession
from ppsvm_party.protocol.train import train_exactly, train_privately
from ppsvm_party.server.asking import serve_user
from ppsvm_party.server.callers import Callers
from ppsvm_party.server.link import Context, ServerLink
from ppsvm_party.server.safe_errors import for_coordinator, for_log
from ppsvm_party.site import Site
from ppsvm_party.store.staging import Staging
from ppsvm_protos import party_pb2 as wire

_OPENING_SECONDS = 60
_OWN_STEPS = {Step.HEALTH, Step.ASK}  # Called by this party's own commands, and never by the coordinator.


class PartyService:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.log = AuditLog(site.folder)
        self.budget = Budget(site.folder, site.config)
        self.jobs: dict[str, PartySession] = {}
        self.admitted: set[str] = set()  # The open jobs, and those still agreeing their keys.
        self.queries = Queries()
        self._scoring: dict[str, PartyScoring] = {}  # Among the admitted.
        self._stopping = False
        self._ledger, self._staging = Ledger(site.folder), Staging(site.folder)
        recover_records(site.folder, site.config)
        self.link_fault: str | None = None  # Why it cannot dial the coordinator.
        self._described, self._pinned = False, site.membership
        self._last_fault: Event | None = None
        self._callers, self._reading = Callers(), asyncio.Lock()
        self._told = collections.deque[tuple[str, tuple[TableInfo, ...]]](maxlen=64)  # The latest callers.

    def stop_taking_jobs(self) -> None:
        """A scoring job would stay open, so it is told to end with the queries that it has."""
        self._stopping = True
        for job in self._scoring.values():
            job.retired.set()

    def rpc_handler(self, membership: Membership) -> grpc.GenericRpcHandler:
        """Serve the coordinator that this membership pins."""
        self._pinned = membership
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            step.method: grpc.stream_stream_rpc_method_handler(
                functools.partial(self._serve, step), response_serializer=wire.Envelope.SerializeToString
            )
            for step in Step
        }
        methods["Pulse"] = grpc.unary_unary_rpc_method_handler(self._pulse, wire.Start.FromString)
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    def may_call(self, step: Step, context: Context) -> bool:
        """TLS has checked that the caller owns its certificate. It must also be the very one that is pinned."""
        shown = next(iter(context.auth_context().get("x509_pem_cert", [])), None)
        pinned = self._pinned.me if step in _OWN_STEPS else self._pinned.study.coordinator
        return shown is not None and parse_certificate(shown) == parse_certificate(pinned.certificate)

    async def current_site(self, *, run_queries: bool = False) -> Site:
        """What is on disk is in force. No file shows a change to a database, so its queries must be run again."""
        async with self._reading:
            changed = await asyncio.to_thread(lambda: self.site.is_outdated)
            if changed or (run_queries and self.site.config.database):
                self.site = await asyncio.to_thread(self.site.reopened)
                self.budget.policy = self.site.config
            if changed:
                self._described = False
                self.log_site("reloaded")
        return self.site

    async def ready_site(self, *, run_queries: bool = False) -> Site:
        """The current site, unless a job would fail there."""
        if self._stopping:
            raise Unreachable("its daemon is stopping.", public=True)
        await asyncio.to_thread(check_ready, self.site.folder)
        return await self.current_site(run_queries=run_queries)

    async def check_health(self) -> None:
        (await self.ready_site()).study.check_dates()
        if self.link_fault:
            raise Unreachable(self.link_fault, public=True)

    def log_site(self, event: str) -> None:
        """Log what is now in force, and where each fault of a table is. The coordinator hears only its kind."""
        site = self.site
        self.log.append(event, sync=True, **describe_site(site))
        for error in (error for own in site.tables for error in own.faults(site.study)):
            self.log.append("table", **for_log(error))

    def note_link(self, fault: str | None) -> None:
        """Hear whether the coordinator can be dialled. Only a change is logged, since the daemon keeps trying."""
        before, self.link_fault = self.link_fault, fault
        if fault != before:
            with contextlib.suppress(PpsvmError):
                self.log.append("link", message=fault or "it has reached the coordinator.")

    async def _pulse(self, start: wire.Start, _context: object) -> bytes:
        self._callers.heard(start.caller)
        return b""

    async def _serve(self, step: Step, _requests: AsyncIterator[bytes], context: Context) -> None:
        link, job_id = ServerLink(context, self._callers), ""
        try:
            if not self.may_call(step, context):
                raise Refused("refused the call; you are not its coordinator.", public=True)
            job_id = await link.receive_start()
            async with contextlib.nullcontext() if step in _OWN_STEPS else self._callers.watching(link.caller):
                await self._dispatch(step, job_id, link)
            return
        except Exception as error:
            details = for_log(error) | ({"reasons": error.reasons} if isinstance(error, NeedsApproval) else {})
            # A supervisor, or a coordinator that waits, asks every few seconds.
            if step != Step.HEALTH and (step != Step.DESCRIBE or details != self._last_fault):
                self._last_fault = details
                with contextlib.suppress(PpsvmError):  # The log itself may be what failed.
                    event = "refused" if isinstance(error, Refused) else "failed"
                    self.log.append(event, sync=True, job=job_id[:16], step=step, **details)
            # Only this party's own certificate may ask for its health.
            failure = error if step == Step.HEALTH and isinstance(error, PpsvmError) else for_coordinator(error)
            # A fault of this machine is not the caller's bad input. Nor is it a loss, which would be retried.
            await link.fail(PpsvmError(failure.cause, failure.remedy) if isinstance(error, MachineFault) else failure)

    async def _dispatch(self, step: Step, job_id: str, link: ServerLink) -> None:
        channel = Channel(link, "the coordinator")
        if step == Step.HEALTH:
            await self.check_health()
        elif step == Step.ASK:
            await serve_user(channel, self.queries)
        elif step == Step.LISTEN:
            self._log_description()
            await self.queries.announce(channel)
        elif step == Step.SCORE and (job_id in self._scoring or job_id not in self.jobs):
            await self._score(channel, job_id)
        elif step == Step.DESCRIBE:
            await self._describe(channel, link.caller)
        elif step == Step.RECOVER:
            self._recover(await channel.receive_record("recovery", Recovery))
        elif step == Step.STAND_ASIDE:
            await self._stand_aside(await channel.receive_record(Disclosure.JOB, Job))
        elif step == Step.OPEN_JOB:
            await self._admit(channel, job_id, link.caller)
        elif job_id in self.jobs:
            await self.jobs[job_id].serve(step, channel)
        else:
            raise Unreachable("it does not know this job; its daemon may have restarted.", public=True)

    async def _score(self, channel: Channel, job_id: str) -> None:
        query, site = await channel.receive_record(Disclosure.QUERY, Query), await self.ready_site()
        job = self._scoring.get(job_id)
        await (job.serve(channel, query, site) if job else say_ready(channel, False))

    def _log_description(self) -> None:
        if not self._described:  # Logged once for each version, since a coordinator may ask every second.
            log_disclosure(self.log, Disclosure.DESCRIPTION, step=Step.DESCRIBE)
            self._described = True

    async def _describe(self, channel: Channel, caller: str) -> None:
        site = await self.ready_site(run_queries=True)
        self._log_description()
        description = site.describe(self._in_doubt(), await asyncio.to_thread(self.budget.spent_or_fault))
        self._last_fault = None
        self._told.append((caller, description.tables))
        await channel.send_record(
            Disclosure.DESCRIPTION, description.model_copy(update={"queries": self.queries.untold()})
        )

    async def _site_for(self, job: Job, caller: str) -> Site:
        """A job on the tables is planned from their description, and must not run on others."""
        told = dict(self._told).get(caller)
        site = await self.ready_site(run_queries=isinstance(job.task, Training) and not told)
        if isinstance(job.task, Training) and told and told != tuple(own.info for own in site.tables):
            raise Unreachable("its tables changed as the job began.", public=True)
        return site

    async def _stand_aside(self, job: Job) -> None:
        site = await self.ready_site()
        if not isinstance(job.task, Training) or job.study != site.study.fingerprint():
            raise Refused("refused the job; it is not one of this study's.", public=True)
        asked: Event = {"task": describe_task(job.task, site), "options": task_options(job.task, site)}
        self.log.append("asked", job=job.id, by=site.study.coordinator.name, **asked)
        await asyncio.to_thread(TrainingGate(site, job.id, job.task).stand_aside)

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
            self.queries.settle(declined.query, declined)

    async def _admit(self, channel: Channel, job_id: str, caller: str) -> None:
        """Consent to a job, and run it. It is dropped at once if this call ends, as when the coordinator is lost."""
        text = await channel.receive_bytes(Disclosure.JOB)
        job = Job.parse(text, "the job", public=True)
        if job.id != job_id:
            raise channel.violation("a job under the wrong id")
        site = await self._site_for(job, caller)
        within = site_in(site, job)
        asked: Event = {"task": describe_task(job.task, within), "options": task_options(job.task, within)}
        asked |= {"own_columns": own_columns(job.task, within)} if isinstance(job.task, Training) else {}
        self.log.append("asked", job=job.id, by=site.study.coordinator.name, **asked)
        check_job(site, job)
        if isinstance(job.task, Scoring):
            least = job.task.query.model_copy(update={"rows": job.task.query.rows or 1})
            await asyncio.to_thread(self._ledger.check_queries, least, site.config.max_queries)
        elif job.task.rho is not None:
            await asyncio.to_thread(self.budget.check, job.task.rho)
        if job.id in self.admitted:
            raise channel.violation("a job under the wrong id")
        self._make_room(site.config.max_jobs)
        self.admitted.add(job.id)
        ending = "dropped"
        try:
            await self._run(within, channel, job, text)
            ending = "finished"
        finally:
            self.admitted.remove(job.id)
            self.jobs.pop(job.id, None)
            if (scoring := self._scoring.pop(job.id, None)) and scoring.is_idle:
                ending = "finished"  # The coordinator ends such a job by hanging up.
            self.log.append(ending, sync=True, job=job.id)

    def _make_room(self, max_jobs: int) -> None:
        """The oldest scoring jobs give way, if they only wait for queries."""
        idle = [job for job in self._scoring.values() if job.is_idle]
        if len(self.admitted) - len(idle) >= max_jobs:
            raise Refused(
                f"refused the job; it is busy with its max_jobs = {max_jobs}.", "Try again later.", public=True
            )
        for job in idle[: max(0, len(self.admitted) + 1 - max_jobs)]:
            job.retired.set()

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
            self._scoring[job.id] = scoring = PartyScoring(site, job, task, self.queries, self._ledger)
            program = functools.partial(scoring.run)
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
