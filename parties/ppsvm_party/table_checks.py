"""The faults of a table's labels, ids and mapped columns that show without any other party."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ppsvm_common.data.labels import check_all_labelled
from ppsvm_common.dictionary.checks import check_classes, check_column, underivable
from ppsvm_common.dictionary.interpretation import Interpretation
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.limits import MAX_CLASSES
from ppsvm_common.study.config import CONFIG_FILE, StudyConfig
from ppsvm_common.study.description import WARNING, Finding, Topic
from ppsvm_common.text import quoted
from ppsvm_party.config import PartyConfig

# What a spreadsheet or a data frame makes of whole numbers: 7.0, 7,00 or 1.23457E+15.
_FLOAT_ID = re.compile(r"^(?:[0-9]+[.,]0+|[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+)$", re.MULTILINE)


class _Doubt(BadInput):
    exit_code = WARNING


def check_table(read: Interpretation, study: StudyConfig, *, public: bool) -> tuple[Finding, ...]:
    """List the faults. With `public`, their wording may leave the party: it holds no count, cell, line or path."""
    return tuple(Finding.of(topic, error, public=public) for topic, error in table_faults(read, study))


def table_faults(read: Interpretation, study: StudyConfig) -> Iterator[tuple[Topic, BadInput]]:
    checks: dict[Topic, Callable[[Interpretation, StudyConfig], None]] = {"labels": _check_labels, "ids": _check_ids}
    for topic, check in checks.items():
        try:
            check(read, study)
        except BadInput as error:
            yield topic, error


def check_row_count(rows: int, min_rows: int) -> tuple[Finding, ...]:
    refusal = Refused(f"it would refuse any job; its table has fewer than min_rows = {min_rows} rows.", public=True)
    return (Finding.of("policy", refusal),) if rows < min_rows else ()


def check_site_columns(config: PartyConfig, tables: Sequence[ReadTable]) -> None:
    """A misspelled name would leave a column unconverted, with nothing to show it."""
    for name, own in (config.columns or {}).items():
        if not any(table.settings(name) is own for table in tables):
            raise BadInput(f"{CONFIG_FILE} has settings for column {quoted(own.name or name)}, but no table has it.")


def _check_labels(read: Interpretation, study: StudyConfig) -> None:
    horizontal = study.partition == "horizontal"
    if study.label is None or not (horizontal or read.whole.has(study.label)):
        return
    table = read.under_own_condition(study.label)  # The rest of the cohort plays no part in a fault.
    classifies = not _holds_quantities(table, study.label)
    if table.entry(study.label).kind == "number":
        check_column(table, study.label, label=True)
    if horizontal:
        check_all_labelled(table, study.label, classifies)
    elif underivable(table, study.label).any():  # Such rows would leave the overlap, which is a cohort by stealth.
        raise BadInput(f"the label {quoted(study.label)} cannot be derived in at least one row.", public=True)
    if classifies:
        check_classes(table, study.label)  # Blank labels are no fault here: another party may hold them.


def _holds_quantities(table: ReadTable, label: str) -> bool:
    try:
        return len(np.unique(table.numbers(label))) > MAX_CLASSES
    except BadInput:
        return False


def _check_ids(read: Interpretation, study: StudyConfig) -> None:
    if study.partition == "horizontal":
        return
    table = read.whole
    table.check_ids(study.id_column)
    searched = (_FLOAT_ID.search("\n".join(ids)) for ids in table.column(study.id_column).batches())
    if found := next(filter(None, searched), None):
        doubt = f"id column {quoted(study.id_column)} holds ids that look like floats"
        advice = "Ids are matched as text, so 7.0 is not 7: export them as every other party writes them."
        raise _Doubt(f"{doubt}, such as {quoted(found[0])} in {table.source}.", advice, public=f"{doubt}. {advice}")
