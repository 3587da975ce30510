"""How every job on the study's rows begins: plan it, check its budgets and its size, open it, and match the rows."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.errors import Refused
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership
from ppsvm_common.study.job import Goal, Job, Mode, new_id
from ppsvm_common.study.writable import check_writable
from ppsvm_coordinator.diagnosis import await_dialling_in
from ppsvm_coordinator.plan import Plan, Request, plan_training
from ppsvm_coordinator.private.figures import FOLDER as FIGURES
from ppsvm_coordinator.private.quote import Quote
from ppsvm_coordinator.protocol.align import align, relay_digests
from ppsvm_coordinator.protocol.session import OpenJob, Session, Watch
from ppsvm_coordinator.refusals import joint_refusal, noting
from ppsvm_coordinator.sizing import check_matched, check_size, expected_bytes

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
        await asyncio.to_thread(_check_plan, membership, plan)
        if plan.quote:
            session.watch.stated(stated_epsilon(plan, plan.quote), plan.quote.delta)
        session.watch.expected(expected_bytes(plan))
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
                if not plan.least.horizontal:
                    check_matched(plan, matching.rows)
                if not plan.quote:
                    await relay_digests(context)
            return await work(OpenJob(job.id, session, plan, matching, charges))

        try:
            result = await session.run(job, match_and_work)
        except Refused as refusal:
            if not (charges and plan.quote):
                raise
            spent = f"The epsilon of {epsilon_of(sum(charges), plan.quote.delta):.3g} that it had spent stays charged."
            raise dataclasses.replace(refusal, remedy=f"{refusal.remedy} {spent}".strip()) from None
        if charges:
            parties = zip(session.study.party_names, descriptions, strict=True)
            session.watch.left({name: each.policy.balance(each.spent_rho + sum(charges)) for name, each in parties})
        return result


async def plan_only(membership: Membership, request: Request, watch: Watch) -> Plan:
    """For a dry run. The parties only describe themselves."""
    membership.study.check_mode(request.disclose)
    sites = request.sites(membership.study)
    await await_dialling_in(membership, membership.study.among(sites).parties, watch.delayed)
    async with Session(membership, parties=sites) as session:
        return await asyncio.to_thread(plan_training, membership, await session.describe(), request)


def _check_plan(membership: Membership, plan: Plan) -> None:
    check_folders(membership, plan.task.goal, plan.task.disclose)
    check_budgets(plan)
    if plan.least.horizontal:  # Otherwise few of the rows may be matched, and to match them costs no budget.
        check_size(plan, plan.least)


def check_folders(membership: Membership, goal: Goal, disclose: Mode) -> None:
    """Refuse a job whose results could not be kept."""
    names = {"model": ["models"], "description": ["descriptions"], "evaluation": []}[goal]
    for name in names + [FIGURES] * bool(names and disclose == "model"):
        check_writable(membership.folder / name, f"to {membership.folder / name}")


def check_budgets(plan: Plan) -> None:
    """Refuse as the parties would, before any of them opens the job."""
    if (quote := plan.quote) is None:
        return
    refusals: list[Refused] = []
    for party, description in plan.described.items():
        with noting(refusals, party):
            description.check_budget(quote.least + _next_rho(plan, quote), quote.floor)
    if refusals:
        raise joint_refusal(refusals)


def stated_epsilon(plan: Plan, quote: Quote) -> float:
    return epsilon_of(quote.most + _next_rho(plan, quote), quote.delta)


def _next_rho(plan: Plan, quote: Quote) -> float:
    """For a job that must follow, without which this one would be wasted."""
    return quote.again * bool(plan.request.alone)
