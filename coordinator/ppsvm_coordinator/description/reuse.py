"""Show a stored description where one fits, and say how it may be out of date. Otherwise buy one."""

import asyncio
import contextlib
from pathlib import Path

from ppsvm_common.errors import BadInput, PpsvmError
from ppsvm_common.study.config import Membership
from ppsvm_common.text import listed
from ppsvm_coordinator.description.job import describe_rows, scope_of
from ppsvm_coordinator.description.records import Profile, Scope
from ppsvm_coordinator.description.store import Kept, stored
from ppsvm_coordinator.description.wording import moment
from ppsvm_coordinator.jobs import run_job
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Session, Watch

_PATIENCE_SECONDS = 3


async def describe(
    membership: Membership, request: Request, watch: Watch, *, again: bool, for_sample: bool = False
) -> tuple[Kept, list[str]]:
    """Also return what to say of the figures' age. For a sample, only a first description is bought unasked."""
    membership.check_is_coordinator()
    scope, others = scope_of(membership.study, request), list[Profile]()
    for kept in () if again else stored(membership.folder):
        if isinstance(kept, Path):
            cause = f"{kept} is damaged, or is a later version's description."
            raise BadInput(cause, "Remove it, or pay for new figures with --again.")
        if kept.profile.scope == scope:
            return await _brought_up_to_date(membership, request, kept)
        others.append(kept.profile)
    remarks = [
        f"The description of {moment(each.created)} was {_difference(each.scope, scope)}." for each in others[:1]
    ]
    if remarks and for_sample:
        raise BadInput(remarks[0], "Give the flags that it had, or pay for new figures with --again.")
    return await run_job(membership, request, watch, describe_rows), [f"{each} These are new." for each in remarks]


def is_stored(membership: Membership, request: Request) -> bool:
    scope = scope_of(membership.study, request)
    return any(isinstance(kept, Kept) and kept.profile.scope == scope for kept in stored(membership.folder))


def _difference(old: Scope, new: Scope) -> str:
    if terms := [term for term in old.terms | new.terms if old.terms.get(term) != new.terms.get(term)]:
        return f"made before the study's {' and '.join(terms)} changed"
    flags = {"disclose": "--disclose", "label_as": "--type", "parties": "--parties", "columns": "choice of columns"}
    changed = [flag for name, flag in flags.items() if getattr(old, name) != getattr(new, name)]
    return f"made with another {' and '.join(changed)}"


async def _brought_up_to_date(membership: Membership, request: Request, kept: Kept) -> tuple[Kept, list[str]]:
    """Row counts and balances cost nothing, so they are asked for if the daemons happen to run."""
    profile, parties = kept.profile, {}
    remarks = [f"These are the stored figures of {moment(profile.created)}, which cost nothing now; --again buys new."]
    if request.dp_epsilon and profile.privacy and abs(request.dp_epsilon / profile.privacy.epsilon - 1) > 0.01:
        remarks.append(f"They are not for --dp-epsilon {request.dp_epsilon:g}, which takes effect only with --again.")
    with contextlib.suppress(PpsvmError, TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS), Session(membership, parties=list(profile.table_rows)) as session:
            parties = dict(zip(session.study.party_names, await session.describe(), strict=True))
    if not parties:
        return kept, [*remarks, "Not every party answers, so its tables and its balance may have changed since."]
    now = {name: each.rows for name, each in parties.items()}
    if changed := [
        f"{name} from {old:,} to {now[name]:,}" for name, old in profile.table_rows.items() if old != now[name]
    ]:
        remarks.append(f"They are out of date. The rows have changed since: {listed(changed, 10)}.")
    balances = {name: parties[name].policy.balance(parties[name].spent_rho) for name in profile.balances}
    return kept._replace(profile=profile.model_copy(update={"balances": balances})), remarks
