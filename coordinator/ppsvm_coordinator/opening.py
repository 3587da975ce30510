"""How every job on the study's rows begins: plan it, check the budgets, open it, and match the rows."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.errors import Refused
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership
from ppsvm_common.study.description import Description
from ppsvm_common.study.job import Job, new_id
from ppsvm_coordinator.plan import Request, plan_training
from ppsvm_coordinator.private.quote import Quote
from ppsvm_coordinator.protocol.align import align, relay_digests
from ppsvm_coordinator.protocol.session import OpenJob, Session, Watch, joint_refusal

_Result = TypeVar("_Result")


async def run_once(
    membership: Membership,
    request: Request,
    watch: Watch | None,
    notices: Sequence[str],
    work: Callable[[OpenJob], Awaitable[_Result]],
) -> _Result:
    """Run one attempt at the job. `notices` carry over from earlier attempts."""
    async with Session(membership, watch, request.sites(membership.study)) as session:
        descriptions = await session.describe()
        plan = await asyncio.to_thread(plan_training, membership, descriptions, request)
        if plan.quote:
            _check_budgets(session, descriptions, plan.quote, plan.quote.again * bool(request.alone))
        plan.notices[:0] = notices
        job = Job(id=new_id(), study=membership.study.fingerprint(), task=plan.task)
        charges: list[float] = []
        if plan.task.parties and not plan.quote:
            left_out = [name for name in membership.study.party_names if name not in plan.task.parties]
            async with Session(membership, parties=left_out) as others:
                await others.ask_to_stand_aside(job)

        async def match_and_work() -> _Result:
            async with session.step(Step.ALIGN) as context:
                matching = await align(context, session.study, plan)
                if not plan.quote:
                    await relay_digests(context)
            return await work(OpenJob(job.id, session, plan, matching, charges))

        result = await session.run(job, match_and_work)
        if charges:
            parties = zip(session.study.party_names, descriptions, strict=True)
            session.watch.left({name: each.policy.balance(each.spent_rho + sum(charges)) for name, each in parties})
        return result


def _check_budgets(session: Session, descriptions: Sequence[Description], quote: Quote, next_rho: float) -> None:
    """Refuse as the parties would, before any of them opens the job. Otherwise state its cost.

    `next_rho` is for a job that must follow, without which this one would be wasted.
    """
    refusals = []
    for party, description in zip(session.study.party_names, descriptions, strict=True):
        try:
            description.check_budget(quote.least + next_rho, quote.floor)
        except Refused as refusal:
            refusals.append(dataclasses.replace(refusal, member=party))
    if refusals:
        raise joint_refusal(refusals)
    session.watch.stated(epsilon_of(quote.most + next_rho, quote.delta), quote.delta)
