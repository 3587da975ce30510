"""Every problem that would stop a job, found at once. It opens no job, so no data moves."""

import asyncio
import contextlib
import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ppsvm.event_loop import wait_for
from ppsvm_common.data.columns import Column, ColumnOptions, describe_columns, survey_columns
from ppsvm_common.errors import BadInput, PpsvmError, Refused
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.transport import is_loopback, silence_seconds
from ppsvm_common.spelling import column_key
from ppsvm_common.steps import Step
from ppsvm_common.study.config import CONFIG_FILE, STUDY_FILE, Membership, Party, StudyConfig
from ppsvm_common.study.description import Description, Finding, Policy, Topic
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.enrolment import NEXT_KEY_FILE, short_fingerprint
from ppsvm_common.study.identity import KEY_FILE, Identity
from ppsvm_common.study.job import Mode
from ppsvm_common.tables import Table, read_table
from ppsvm_common.text import quoted
from ppsvm_coordinator.connection import Connection
from ppsvm_party.config import PartyConfig
from ppsvm_party.enrolment import is_party_folder
from ppsvm_party.policy.ledger import Ledger
from ppsvm_party.server.health import check_health
from ppsvm_party.table_checks import check_row_count, check_table

WHOLE_STUDY = ""
_EXPIRY_WARNING = datetime.timedelta(days=30)


@dataclass
class Preflight:
    fingerprint: str | None = None
    findings: dict[str, list[Finding]] = field(default_factory=dict)  # By member, or WHOLE_STUDY.
    summaries: dict[str, str] = field(default_factory=dict)

    def add(self, member: str, *findings: Finding) -> None:
        listed = self.findings.setdefault(member, [])
        listed += [finding for finding in findings if finding not in listed]

    @property
    def exit_code(self) -> int:
        """The highest: a party out of reach comes before a refusal, and a refusal before bad input."""
        return max((finding.exit_code for listed in self.findings.values() for finding in listed), default=0)


def check(folder: Path, disclose: Mode, columns: ColumnOptions) -> Preflight:
    """In the coordinator's folder, the whole study. In a party's, its own files."""
    if is_party_folder(folder):
        return _check_own_files(folder, disclose, columns)
    return wait_for(_check_study(Membership.load(folder), disclose, columns))


async def _check_study(membership: Membership, disclose: Mode, columns: ColumnOptions) -> Preflight:
    study = membership.study
    if membership.me != study.coordinator:
        raise BadInput(f"{membership.folder} is {membership.me.name}'s folder, but its {CONFIG_FILE} is missing.")
    report = Preflight(short_fingerprint(study), {member.name: [] for member in study.members})
    out_of_date = _check_certificates(study, report)
    # TLS would report a certificate that is out of date as a party that is down.
    asked = [party for party in study.parties if not {party.name, study.coordinator.name} & out_of_date]
    for party in study.parties:
        report.summaries[party.name] = f"{party.address}{'' if party in asked else ', not dialled'}"
    answers = await asyncio.gather(*(_describe(membership, party, report) for party in asked))

    described = {}
    for party, description in zip(asked, answers, strict=True):
        if description is None:
            continue
        report.summaries[party.name] += f", {_policy_text(description.policy)}"
        report.add(party.name, *_check_consent(description.policy, disclose), *description.findings)
        report.add(party.name, *(finding for table in description.tables for finding in table.findings))
        differing = study.differences(description.digests)
        if differing:
            text = f"its study.toml differs from yours in the {' and the '.join(differing)}. Have it join yours."
            report.add(party.name, Finding.of("study", Refused(text)))
        # Otherwise it has taken other columns for the id or the label.
        if not {"id column", "label column"} & set(differing):
            described[party.name] = description
    if described:
        _compare_tables(study, described, columns, report)
    return report


async def _describe(membership: Membership, party: Party, report: Preflight) -> Description | None:
    connection = Connection(membership, party)
    try:
        call = await connection.call(Step.DESCRIBE, timeout=silence_seconds())
        return await Channel(call, party.name).receive_record(Disclosure.DESCRIPTION, Description)
    except PpsvmError as error:
        # Describe takes no input but the protocol version.
        topic: Topic = "version" if isinstance(error, BadInput) else "network"
        report.add(party.name, Finding.of(topic, error))
        return None
    finally:
        await connection.close()


def _compare_tables(
    study: StudyConfig, described: dict[str, Description], options: ColumnOptions, report: Preflight
) -> None:
    complete = len(described) == len(study.parties)
    infos = {name: [info for table in answer.tables for info in table.columns] for name, answer in described.items()}
    survey = survey_columns(infos, options, distinct=study.partition == "vertical")
    for fault in survey.faults:
        report.add(fault.member or WHOLE_STUDY, Finding.of("columns", fault))
    report.add(WHOLE_STUDY, *(Finding.warning("columns", notice) for notice in survey.notices))
    if study.partition == "horizontal":
        for name, description in described.items():
            report.add(name, *_check_whole(description, survey.columns))
    elif study.label:
        holders = [name for name, answer in described.items() if any(table.has_label for table in answer.tables)]
        if complete and not holders:
            report.add(
                WHOLE_STUDY, Finding(topic="labels", text=f"No party has the label column {quoted(study.label)}.")
            )
        if study.partition == "vertical" and len(holders) > 1:
            text = f"{' and '.join(holders)} each have the label column. A row's label may be filled in at only one."
            report.add(WHOLE_STUDY, Finding.warning("labels", text))


def _check_whole(description: Description, columns: Sequence[Column]) -> list[Finding]:
    findings = []
    for table in description.tables:
        headers = {column_key(info.name) for info in table.columns}
        if lacking := [quoted(column.name) for column in columns if column_key(column.header) not in headers]:
            text = f"its table lacks {', '.join(lacking)}, which another table has. Rename or add, or use --drop."
            findings.append(Finding(topic="columns", text=text))
    return findings


def _check_own_files(folder: Path, disclose: Mode, columns: ColumnOptions) -> Preflight:
    """Each file is judged even where another is at fault. The wording is local: it may quote cells."""
    report, name, config, study, me = Preflight(), str(folder), None, None, None
    found: list[Finding] = []
    with _noting("files", found):
        config = PartyConfig.read_toml(folder / CONFIG_FILE)
    with _noting("study", found):
        if not (folder / STUDY_FILE).exists():
            raise BadInput("it has joined no study yet.", 'Run "ppsvm study join".')
        study = StudyConfig.read_toml(folder / STUDY_FILE)
        report.fingerprint = short_fingerprint(study)
    with _noting("certificate", found):
        if study is None:
            Identity.load(folder / KEY_FILE)
        else:
            name = Membership.load(folder).me.name
            me = next((party for party in study.parties if party.name == name), None)
    if (folder / NEXT_KEY_FILE).exists():
        found.append(Finding.warning("certificate", "its renewed key is unused until it joins a study that pins it."))
    with _noting("files", found):
        Ledger(folder).verify()
    report.add(name, *found)
    out_of_date = _check_certificates(study, report) if study else set()
    if config:
        report.summaries[name] = f"listens on {config.listen}, {_policy_text(config)}"
        report.add(name, *_check_consent(config, disclose), *_check_own_tables(folder, config, study, columns))
        if me and name not in out_of_date:
            report.add(name, *_check_daemon(folder, config, me))
    return report


def _check_own_tables(
    folder: Path, config: PartyConfig, study: StudyConfig | None, options: ColumnOptions
) -> list[Finding]:
    found: list[Finding] = []
    tables: list[Table] = []
    reserved = [study.id_column, study.label] if study else []
    for file in config.tables:
        with _noting("files", found):
            tables.append(read_table(folder / file, text=[study.id_column] if study else []))
    for file in config.scoring_tables:
        with _noting("files", found):
            read_table(folder / file, text=[study.id_column] if study else [])
    for table in tables:
        found += [Finding.warning("files", notice) for notice in table.notices]
        found += check_table(table, study, public=False) if study else []
    if len(tables) == len(config.tables):
        found += check_row_count(sum(table.rows for table in tables), config.min_rows)
    # A party may hold nothing but labels.
    if infos := [info for table in tables for info in describe_columns(table, reserved, public=False)]:
        survey = survey_columns({"": infos}, options)
        found += [Finding.of("columns", fault) for fault in survey.faults]
        found += [Finding.warning("columns", notice) for notice in survey.notices]
    return found


def _check_daemon(folder: Path, config: PartyConfig, me: Party) -> list[Finding]:
    findings = []
    if is_loopback(config.listen) and not is_loopback(me.address):
        text = (
            f"it listens on loopback, but the coordinator dials {me.address}. "
            f"Unless a tunnel leads from there to here, change `listen` in {CONFIG_FILE}."
        )
        findings.append(Finding.warning("network", text))
    try:
        wait_for(check_health(folder))
    except PpsvmError:
        findings.append(Finding.warning("network", 'its daemon is not serving. Start "ppsvm party serve".'))
    return findings


def _check_certificates(study: StudyConfig, report: Preflight) -> set[str]:
    """Returns the members whose certificates are out of date."""
    now, out_of_date = datetime.datetime.now(datetime.UTC), set()
    for member in study.members:
        try:
            member.check_dates(now)
        except BadInput as error:
            out_of_date.add(member.name)
            report.add(member.name, Finding.of("certificate", error))
        if now <= member.expires < now + _EXPIRY_WARNING:
            text = f'its certificate expires on {member.expires:%Y-%m-%d}. It should run "ppsvm study renew".'
            report.add(member.name, Finding.warning("certificate", text))
    return out_of_date


def _check_consent(policy: Policy, disclose: Mode) -> list[Finding]:
    if disclose == "kernel" and policy.allow != "kernel":
        text = 'it would refuse --disclose kernel; its config allows only "model".'
        return [Finding.of("policy", Refused(text))]
    return []


def _policy_text(policy: Policy) -> str:
    return f'allows "{policy.allow}", min_rows {policy.min_rows}, min_rows_per_weight {policy.min_rows_per_weight:g}'


@contextlib.contextmanager
def _noting(topic: Topic, findings: list[Finding]) -> Iterator[None]:
    try:
        yield
    except PpsvmError as error:
        findings.append(Finding.of(topic, error))
