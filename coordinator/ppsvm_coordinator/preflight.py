"""The coordinator's preflight: a job's own checks of every party's description, with every fault listed."""

import asyncio

from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.errors import PpsvmError
from ppsvm_common.study.config import Membership, Party, StudyConfig
from ppsvm_common.study.description import Description, Finding, Topic
from ppsvm_common.study.enrolment import short_fingerprint
from ppsvm_common.study.job import Mode
from ppsvm_common.study.preflight import WHOLE_STUDY, Preflight
from ppsvm_coordinator.connection import Connection, Lost, NotReached, OtherRelease
from ppsvm_coordinator.diagnosis import await_dialling_in
from ppsvm_coordinator.opening import check_folders
from ppsvm_coordinator.plan import check_label_is_held, lacking_columns, survey_tables
from ppsvm_coordinator.protocol.session import Session


async def check_parties(membership: Membership, disclose: Mode, columns: ColumnOptions) -> Preflight:
    session, study = Session(membership), membership.study
    report = Preflight(short_fingerprint(study), {member.name: [] for member in study.members})
    out_of_date = report.check_certificates(study)
    # TLS would report a certificate that is out of date as a party that is down.
    asked = [party for party in study.parties if not {party.name, study.coordinator.name} & out_of_date]
    for party in study.parties:
        report.summaries[party.name] = (party.address or "dials out") + ", not called" * (party not in asked)
    with report.noting(WHOLE_STUDY, "policy"):
        study.check_mode(disclose)
    with report.noting(study.coordinator.name, "files"):
        check_folders(membership, "model", disclose)
    await await_dialling_in(membership, asked, lambda _: None)
    answers = await asyncio.gather(*(_describe(session, party, report) for party in asked))

    described = {}
    for party, description in zip(asked, answers, strict=True):
        if description is None:
            continue
        report.check_policy(party.name, description.policy, disclose)
        report.check_budget(party.name, description.policy, description.budget_fault or description.spent_rho, disclose)
        report.add(party.name, description.findings)
        report.add(party.name, (finding for table in description.tables for finding in table.findings))
        with report.noting(party.name, "study"):
            session.check_study(description, party.name)
        # A party that takes other columns for the id or the label cannot be compared with the others.
        if not {"id column", "label column"} & set(study.differences(description.digests)):
            described[party.name] = description
    if described:
        _compare_tables(study, described, columns, report)
    return report


async def _describe(session: Session, party: Party, report: Preflight) -> Description | None:
    connection = Connection(session.membership, party)
    try:
        description = await session.describe_party(connection)
        if not session.study.differences(description.digests):
            await session.catch_up(connection, description)
        return description
    except PpsvmError as error:
        topics: dict[type, Topic] = {OtherRelease: "version", NotReached: "network", Lost: "network"}
        report.add(party.name, [Finding.of(topics.get(type(error), "files"), error)])
        return None
    finally:
        await connection.close()


def _compare_tables(
    study: StudyConfig, described: dict[str, Description], options: ColumnOptions, report: Preflight
) -> None:
    survey = survey_tables(study, described, options)
    survey.faults += lacking_columns(study, described, survey.columns)
    report.add_survey(survey, WHOLE_STUDY)
    if study.label and study.partition != "horizontal":  # In a horizontal study, each party reports its own lack.
        holders = [name for name, answer in described.items() if any(table.has_label for table in answer.tables)]
        if len(described) == len(study.parties):
            with report.noting(WHOLE_STUDY, "labels"):
                check_label_is_held(study, study.label, bool(holders))
        if study.partition == "vertical" and len(holders) > 1:
            text = f"{' and '.join(holders)} each have the label column. A row's label may be filled in at only one."
            report.warn(WHOLE_STUDY, "labels", text)
