"""What the coordinator's user asks for: to train, to evaluate, and to answer the parties' waiting queries."""

import asyncio
import contextlib
import dataclasses
import functools
import hashlib
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ppsvm_common.errors import PpsvmError, Unreachable
from ppsvm_common.net.contexts import together
from ppsvm_common.net.transport import retry_seconds
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_coordinator.connection import Lost, NotReached
from ppsvm_coordinator.diagnosis import await_dialling_in
from ppsvm_coordinator.evaluation import Evaluation, check_fits, judge_finished
from ppsvm_coordinator.opening import run_once
from ppsvm_coordinator.outcome import Outcome
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.queries import QueryScorer
from ppsvm_coordinator.protocol.session import OpenJob, Session, Watch
from ppsvm_coordinator.protocol.train import train_and_publish
from ppsvm_coordinator.refusals import keeping

ATTEMPTS = 3
_PAUSE_SECONDS = 0.2
_Result = TypeVar("_Result")


async def train(
    membership: Membership, request: Request, watch: Watch | None = None, dask: str | None = None
) -> Outcome:
    """Train and publish a model.

    `dask` is the address of a scheduler that runs the folds. Its workers see what the coordinator sees.
    """
    await asyncio.to_thread(request.check, dask)
    work = functools.partial(train_and_publish, started=time.perf_counter(), dask=dask)
    outcome = await run_job(membership, request, watch, work)
    # The copy that was published lacks the record of the run.
    await asyncio.to_thread(outcome.model.save, model_path(membership.folder, outcome.model.header.id))
    return outcome


async def evaluate(membership: Membership, request: Request, model: Model, watch: Watch | None = None) -> Evaluation:
    check_fits(model, membership.study)
    scored = [model.header.model_dump_json(include={"summary", "kernel", "platt", "threshold", "validation"}).encode()]
    arrays = model.predictor.coefficients, model.predictor.intercepts, model.predictor.centres
    digest = hashlib.sha256(b"".join(scored + [array.tobytes() for array in arrays if array is not None])).hexdigest()
    about = {"options": model.header.options, "evaluated": model.header.summary, "evaluated_digest": digest}
    request = request.model_copy(update=about)
    return await run_job(membership, request, watch, functools.partial(judge_finished, model=model))


async def run_job(
    membership: Membership, request: Request, watch: Watch | None, work: Callable[[OpenJob], Awaitable[_Result]]
) -> _Result:
    """Open a job and do its work. If a party is lost and all soon answer again, a new job starts with fresh keys."""
    watch, losses, patience = watch or Watch(), list[str](), retry_seconds()
    membership.study.check_mode(request.disclose)
    parties = membership.study.among(request.sites(membership.study)).parties
    there = await await_dialling_in(membership, parties, watch.delayed)
    while True:
        try:
            return await run_once(membership, request, watch, losses, work)
        except (Lost, NotReached) as loss:
            if isinstance(loss, NotReached):
                if there is None:  # The coordinator's daemon may be back by now.
                    there = await await_dialling_in(membership, parties, watch.delayed)
                if loss.member not in (there or ()):  # One that has dialled in counts as lost.
                    raise
            lost, attempt = f"Lost {loss.member} while {loss.step or Step.DESCRIBE}", len(losses) + 1
            if again := attempt < ATTEMPTS and patience:
                waiting = f"Waiting up to {patience:g} s to start attempt {attempt + 1} of {ATTEMPTS}."
                watch.delayed(f"{lost}: {loss.cause.removeprefix('it was lost: ')} {waiting}")
            if not (again and await _all_answer_within(membership, request, patience)):
                raise dataclasses.replace(
                    loss, cause=loss.cause + f" That was attempt {attempt}." * bool(losses)
                ) from None
            losses.append(f"{lost}, and started again with fresh keys and masks.")
            if request.disclose == "model":
                losses[-1] += " What the lost attempt charged to the budgets stays charged."


async def answer_queries(membership: Membership, answered: Callable[[str, int], None]) -> list[PpsvmError]:
    """Score each waiting query, and tell `answered` its party and rows. A failure stops no other, and is returned."""
    failures: list[PpsvmError] = []

    async def answer(party: str) -> None:
        """Each party is asked apart, so that it can be told that another is down."""
        async with Session(membership, parties=[party]) as session:
            with keeping(failures):
                for query in (await session.describe())[0].queries:
                    with keeping(failures):
                        await scorer.answer(session, query)
                        answered(party, query.rows)

    async with QueryScorer(membership.folder) as scorer:
        await together(map(answer, membership.study.party_names))
    return failures


async def _all_answer_within(membership: Membership, request: Request, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while True:
                await asyncio.sleep(_PAUSE_SECONDS)
                with contextlib.suppress(Unreachable):
                    async with Session(membership, parties=request.sites(membership.study)) as session:
                        await session.describe()
                    return True
    return False
