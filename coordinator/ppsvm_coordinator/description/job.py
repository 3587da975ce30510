"""The coordinator's job that describes the rows. A party's is in `ppsvm_party.protocol.train`."""

import asyncio
import functools
from collections.abc import Iterable, Sequence

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.data.columns import COLUMN_LISTS, Column, ColumnInfo, ColumnOptions
from ppsvm_common.data.labels import unused_groups
from ppsvm_common.options import SvmOptions
from ppsvm_common.spelling import column_key
from ppsvm_common.steps import Step
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.sums.queries import Finish
from ppsvm_coordinator.description.exact import measure_exactly
from ppsvm_coordinator.description.noisy import measure_privately
from ppsvm_coordinator.description.records import Outlay, Profile, Reading, Scope
from ppsvm_coordinator.description.store import Kept
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.private.purchase import PaidJob
from ppsvm_coordinator.protocol.session import OpenJob
from ppsvm_coordinator.protocol.summarize import summarize
from ppsvm_coordinator.sizing import check_matched


async def describe_rows(job: OpenJob) -> Kept:
    session, plan, matching = job.session, job.plan, job.matching
    study, task, population, privacy = session.study, plan.task, None, None
    parties = dict(zip(study.party_names, await session.describe(), strict=True))
    infos = (info for each in parties.values() for table in each.tables for info in table.columns)
    binary = binary_places(task.columns, infos)
    if plan.quote:
        async with session.step(Step.PROFILE) as context:
            sums, tables = job.sums(context), [table.columns for table in plan.tables]
            paid = PaidJob(
                sums,
                session.membership,
                job.id,
                task,
                plan.quote,
                functools.partial(check_matched, plan, matching.rows),
            )
            prepared = await paid.prepare()
            measured = await measure_privately(sums, prepared, tables, binary, cohort=study.has_cohort)
            await sums.tell(Finish())
        summary, population, notices = prepared.summary, prepared.population, prepared.notices
        privacy = Outlay(epsilon=epsilon_of(paid.spent, plan.quote.delta), delta=plan.quote.delta, rho=paid.spent)
    else:
        async with session.step(Step.SUMMARIZE) as context:
            summary, _ = await summarize(context, study, task, matching.rows)
            measured = await measure_exactly(context, summary, matching.sites, task)
        notices = unused_groups(study.label_groups, summary.classes)
        if task.options.regresses and not matching.sites:
            notices.append("In this partition only --disclose model gives a numeric label's mean and deviation.")

    profile = Profile.of(
        measured,
        task.columns,
        Reading(dictionary=study.declared, **study.model_dump(include={"id_column", "label", "label_groups"})),
        binary,
        study.party_names,
        source=study.name,
        scope=scope_of(session.membership.study, plan.request),
        summary=summary,
        notices=(*job.notices, *notices),
        privacy=privacy,
        balances={name: each.policy.balance(each.spent_rho + privacy.rho) for name, each in parties.items() if privacy},
        table_rows={name: each.rows for name, each in parties.items()},
    )
    kept = Kept(profile, population)
    await asyncio.to_thread(kept.save, session.membership.folder, job.id)
    return kept


def scope_of(study: StudyConfig, request: Request) -> Scope:
    named = study.among(request.parties).party_names
    whole = {"terms": study.result_digests(), "disclose": request.disclose}
    whole_study = named == study.party_names
    return local_scope(request.options, request.columns).model_copy(
        update=whole | {"parties": None if whole_study else named}
    )


def local_scope(options: SvmOptions, columns: ColumnOptions) -> Scope:
    lists = {name: sorted(set(map(column_key, getattr(columns, name)))) for name in COLUMN_LISTS}
    return Scope(
        label_as="classes" if options.classifies else "nothing" if options.type == "one-class" else "quantity",
        columns=ColumnOptions.parse(lists, "the column options"),
    )


def binary_places(columns: Sequence[Column], infos: Iterable[ColumnInfo]) -> set[int]:
    """The numeric columns of which every table says that it holds only 0 and 1."""
    others = {column_key(info.name) for info in infos if not (info.binary or info.kind == "empty")}
    return {at for at, each in enumerate(columns) if each.kind == "number" and column_key(each.header) not in others}
