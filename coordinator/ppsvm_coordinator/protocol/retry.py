"""Run a job again after a brief outage. Each attempt is a new job, with fresh keys and masks."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec

from ppsvm_common.errors import Unreachable
from ppsvm_common.net.transport import seconds_from_environment
from ppsvm_common.study.config import Membership
from ppsvm_common.study.model_file import model_path
from ppsvm_coordinator.connection import Lost
from ppsvm_coordinator.outcome import Outcome
from ppsvm_coordinator.protocol.session import Session

ATTEMPTS = 3
_PAUSE_SECONDS = 0.2

_Rest = ParamSpec("_Rest")
_Train = Callable[Concatenate[Membership, _Rest], Coroutine[Any, Any, Outcome]]


def retried(train: _Train[_Rest]) -> _Train[_Rest]:
    """Only the loss of a party is retried, and only if every party soon answers again."""

    @functools.wraps(train)
    async def with_retries(membership: Membership, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> Outcome:
        patience = seconds_from_environment("PPSVM_RETRY_SECONDS", 5, least=0)
        started, notices = time.perf_counter(), list[str]()
        while True:
            try:
                outcome = await train(membership, *args, **kwargs)
                break
            except Lost as loss:
                if len(notices) + 1 == ATTEMPTS or not await _all_answer_within(membership, patience):
                    raise
                notices.append(f"Lost {loss.party} in step {loss.step}, and started again with fresh keys and masks.")
        if notices:
            whole = {"seconds": time.perf_counter() - started, "notices": (*notices, *outcome.run.notices)}
            outcome = Outcome.of(outcome.model, outcome.run.model_copy(update=whole), outcome.fold_scores)
            await asyncio.to_thread(outcome.model.save, model_path(membership.folder, outcome.model.header.id))
        return outcome

    return with_retries


async def _all_answer_within(membership: Membership, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while True:
                await asyncio.sleep(_PAUSE_SECONDS)
                with contextlib.suppress(Unreachable):
                    async with Session(membership) as session:
                        await session.describe()
                    return True
    return False
