"""A party's preflight of its own files. Its findings stay here, so they may quote cells."""

import asyncio
import contextlib
from pathlib import Path
from typing import Any

from ppsvm_common.data.columns import ColumnOptions, survey_columns
from ppsvm_common.data.labels import check_not_a_quantity
from ppsvm_common.dictionary.checks import check_lone_labels
from ppsvm_common.errors import BadInput, PpsvmError, Unreachable
from ppsvm_common.net.transport import is_loopback
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import CONFIG_FILE, STUDY_FILE, Membership, Party, StudyConfig
from ppsvm_common.study.description import Finding
from ppsvm_common.study.enrolment import NEXT_KEY_FILE, short_fingerprint
from ppsvm_common.study.identity import KEY_FILE, Identity
from ppsvm_common.study.job import ID_GLOB, Mode
from ppsvm_common.study.model_file import Header, Model, model_path
from ppsvm_common.study.preflight import Preflight
from ppsvm_common.study.site_comparison import compare_with_pooled
from ppsvm_party.cluster import check_cluster
from ppsvm_party.config import PartyConfig
from ppsvm_party.enrolment import party_folder
from ppsvm_party.policy.budget import Budget
from ppsvm_party.policy.ledger import Ledger
from ppsvm_party.policy.migration import old_releases
from ppsvm_party.policy.readiness import check_ready
from ppsvm_party.server.health import NotServing, check_health
from ppsvm_party.site import OwnTable
from ppsvm_party.table_checks import check_row_count, check_site_columns

# Until a party joins, its tables are read with no label and no dictionary.
_NO_STUDY = StudyConfig.model_construct(**dict[str, Any](partition="horizontal"))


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
    ready = _check_records(report, name, folder)
    out_of_date = report.check_certificates(study) if study else set()
    if config:
        report.summaries[name] = (
            f"listens on {port}" if (port := config.port_of(me) if me else config.listen) else "dials out"
        )
        with report.noting(name, "policy"):
            (study or _NO_STUDY).check_mode(disclose)
        report.check_policy(name, config, disclose)
        if ready:
            report.check_budget(name, config, Budget(folder, config).spent_or_fault(), disclose)
        _check_tables(report, name, folder, config, study, columns)
        if config.dask and study and study.partition != "horizontal":
            report.warn(name, "network", f"dask in {CONFIG_FILE} is not used: it serves only a horizontal study.")
        elif config.dask:
            with report.noting(name, "network"):
                check_cluster(config.dask)
        if any("`columns." in finding.text for finding in report.findings[name]):
            local = f"A line that has only `missing` or `first_year` also works in your {CONFIG_FILE}."
            report.warn(name, "columns", f'{local} Send any other to the coordinator, for "ppsvm study amend".')
        if isinstance(me, Party) and name not in out_of_date:
            _check_daemon(report, folder, config, me)
    return report


def _check_records(report: Preflight, name: str, folder: Path) -> bool:
    """Returns whether the disk and the log would let a job through."""
    ledger = Ledger(folder)
    if old_releases(ledger):
        text = "its ledger is from an earlier release, and can show rows. Starting its daemon erases that."
        report.warn(name, "files", text)
    try:
        check_ready(folder)
    except PpsvmError as error:
        report.add(name, [Finding(topic="files", text=error.text, exit_code=Unreachable.exit_code)])
        return False
    with report.noting(name, "files"):
        ledger.verify()
        if (released := ledger.released()) and not released.inputs:
            text = "its ledger was lost, put back or upgraded, so the next exact job waits for its owner's approval."
            report.warn(name, "files", text)
    return True


def _check_tables(
    report: Preflight, name: str, folder: Path, config: PartyConfig, study: StudyConfig | None, options: ColumnOptions
) -> None:
    terms = study or _NO_STUDY
    tables: list[OwnTable] = []
    for file in config.tables:
        with report.noting(name, "files"):
            tables.append(own := OwnTable.open(folder / file, terms, config, public=False))
            report.warn(name, "files", *own.table.notices)
            report.add(name, own.info.findings)
            if terms.has_cohort:
                report.summaries[name] += f", {own.table.rows:,} of {own.info.rows:,} rows in the cohort"
                report.warn(name, "columns", *([] if own.table.rows else own.read.cohort_size))
    for file in config.scoring_tables:
        with report.noting(name, "files"):
            config.read_table(folder / file, [terms.id_column])
    if whole := len(tables) == len(config.tables):
        report.add(name, check_row_count(sum(own.info.rows for own in tables), config.min_rows))
        with report.noting(name, "columns"):
            check_site_columns(config, [own.table for own in tables])
    # A party may hold nothing but labels, and only in a horizontal study has it every column.
    if infos := [info for own in tables for info in own.info.columns]:
        reserved = [terms.id_column, terms.label] if whole and terms.partition == "horizontal" else None
        report.add_survey(survey := survey_columns({"": infos}, options, terms.declared, reserved), name)
        used, model = {column_key(column.header) for column in survey.columns}, _latest_model(folder, terms)
        for own in tables:
            names = [info.name for info in own.info.columns if column_key(info.name) in used and not info.fault]
            report.warn(name, "columns", *own.read.site_warnings(names, shared=terms.partition != "vertical"))
            if terms.label and own.info.has_label and not own.info.findings:
                _warn_of_lone_labels(report, name, own, terms.label)
                if terms.has_cohort and (blank := int((~own.read.whole.filled(terms.label)).sum())):
                    report.warn(name, "labels", f"{blank:,} rows have no label, and so are not in the cohort.")
            with contextlib.suppress(BadInput):  # A column that can no longer be read is reported above.
                for _, warning in compare_with_pooled(model, own.read, name) if model else ():
                    report.warn(name, "columns", f"In the latest job: {warning}")


def _warn_of_lone_labels(report: Preflight, name: str, own: OwnTable, label: str) -> None:
    """This stops no job, since the class may be common at other parties."""
    try:
        check_not_a_quantity(own.table.labels(label))
    except BadInput:
        return
    try:
        check_lone_labels(own.table, label)
    except BadInput as doubt:
        report.warn(name, "labels", doubt.text)


def _latest_model(folder: Path, study: StudyConfig) -> Header | None:
    """Find the newest model, if this study's present terms gave it."""
    with contextlib.suppress(BadInput):
        if paths := list(model_path(folder, "").parent.glob(f"{ID_GLOB}.ppsvm")):
            header = Model.load(max(paths, key=lambda path: path.stat().st_mtime_ns)).header
            if header.origin and header.dictionary == study.model_dictionary(header.origin.columns):
                return header
    return None


def _check_daemon(report: Preflight, folder: Path, config: PartyConfig, me: Party) -> None:
    if me.address and is_loopback(config.port_of(me) or "") and not is_loopback(me.address):
        remedy = f"Unless a tunnel leads from there to here, change `listen` in {CONFIG_FILE}."
        report.warn(me.name, "network", f"it listens on loopback, but the coordinator dials {me.address}. {remedy}")
    try:
        asyncio.run(check_health(folder))
    except NotServing:
        report.warn(me.name, "network", 'its daemon is not serving. Start "ppsvm party serve".')
    except PpsvmError as error:
        if not report.exit_code:  # Otherwise it is a fault that is listed already, in fuller words.
            report.add(me.name, [Finding.of("network", error)])
