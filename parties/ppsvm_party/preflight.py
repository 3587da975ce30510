"""A party's preflight of its own files. Its findings stay here, so they may quote cells."""

import asyncio
from pathlib import Path

from ppsvm_common.data.columns import ColumnOptions, describe_columns, survey_columns
from ppsvm_common.errors import BadInput, PpsvmError
from ppsvm_common.net.transport import is_loopback
from ppsvm_common.study.config import CONFIG_FILE, STUDY_FILE, Membership, Party, StudyConfig
from ppsvm_common.study.enrolment import NEXT_KEY_FILE, short_fingerprint
from ppsvm_common.study.identity import KEY_FILE, Identity
from ppsvm_common.study.job import Mode
from ppsvm_common.study.preflight import Preflight
from ppsvm_common.tables import Table, read_table
from ppsvm_party.config import PartyConfig
from ppsvm_party.enrolment import party_folder
from ppsvm_party.policy.budget import Budget
from ppsvm_party.policy.ledger import Ledger
from ppsvm_party.policy.migration import old_releases
from ppsvm_party.server.health import check_health
from ppsvm_party.table_checks import check_row_count, check_table


def check_own_files(folder: Path, disclose: Mode, columns: ColumnOptions) -> Preflight:
    """Judge each file, even where another is at fault."""
    report, name, config, study, me = Preflight(), str(party_folder(folder)), None, None, None
    with report.noting(name, "files"):
        config = PartyConfig.read_toml(folder / CONFIG_FILE)
    with report.noting(name, "study"):
        if not (folder / STUDY_FILE).exists():
            raise BadInput("it has joined no study yet.", 'Run "ppsvm study join".')
        study = StudyConfig.read_toml(folder / STUDY_FILE)
        report.fingerprint = short_fingerprint(study)
    with report.noting(name, "certificate"):
        if study is None:
            Identity.load(folder / KEY_FILE)
        else:
            me = Membership.load(folder).me
            name = me.name
    report.add(name, report.findings.pop(str(folder), []))  # The party went by its folder until its name was known.
    if (folder / NEXT_KEY_FILE).exists():
        report.warn(name, "certificate", "its renewed key is unused until it joins a study that pins it.")
    with report.noting(name, "files"):
        Ledger(folder).verify()
    if old_releases(Ledger(folder)):
        text = "its ledger is from an earlier release, and can show rows. Starting its daemon erases that."
        report.warn(name, "files", text)
    out_of_date = report.check_certificates(study) if study else set()
    if config:
        report.summaries[name] = f"listens on {config.listen}"
        report.check_policy(name, config, disclose)
        report.check_budget(name, config, Budget(folder, config).spent_or_fault(), disclose)
        _check_tables(report, name, folder, config, study, columns)
        if isinstance(me, Party) and name not in out_of_date:
            _check_daemon(report, folder, config, me)
    return report


def _check_tables(
    report: Preflight, name: str, folder: Path, config: PartyConfig, study: StudyConfig | None, options: ColumnOptions
) -> None:
    tables: list[Table] = []
    reserved = [study.id_column, study.label] if study else []
    for at, file in enumerate([*config.tables, *config.scoring_tables]):
        with report.noting(name, "files"):
            table = read_table(folder / file, known=[study.id_column] if study else [])
            if at < len(config.tables):
                tables.append(table)
                report.warn(name, "files", *table.notices)
                report.add(name, check_table(table, study, public=False) if study else [])
    if len(tables) == len(config.tables):
        report.add(name, check_row_count(sum(table.rows for table in tables), config.min_rows))
    # A party may hold nothing but labels.
    if infos := [info for table in tables for info in describe_columns(table, reserved, public=False)]:
        report.add_survey(survey_columns({"": infos}, options), name)


def _check_daemon(report: Preflight, folder: Path, config: PartyConfig, me: Party) -> None:
    if is_loopback(config.listen) and not is_loopback(me.address):
        remedy = f"Unless a tunnel leads from there to here, change `listen` in {CONFIG_FILE}."
        report.warn(me.name, "network", f"it listens on loopback, but the coordinator dials {me.address}. {remedy}")
    try:
        asyncio.run(check_health(folder))
    except PpsvmError:
        report.warn(me.name, "network", 'its daemon is not serving. Start "ppsvm party serve".')
