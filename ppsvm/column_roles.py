"""What the owner of one local table says of its columns: the id, the label, and a dictionary."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from ppsvm_common.data.columns import Column, ColumnOptions, describe_columns, survey_columns
from ppsvm_common.data.labels import LabelGroups, check_all_labelled, check_not_a_quantity
from ppsvm_common.dictionary.checks import check_classes, check_column, check_lone_labels
from ppsvm_common.dictionary.entries import NO_DICTIONARY, Dictionary
from ppsvm_common.dictionary.interpretation import Interpretation
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import DEFAULT_ID
from ppsvm_common.tables import Table
from ppsvm_common.text import quoted


def dictionary_from(stated: Any) -> Dictionary | None:
    """Take the path of a dictionary, or the same as a dict."""
    if isinstance(stated, str | os.PathLike):
        if not (dictionary := Dictionary.read_toml(Path(stated))).model_fields_set:
            raise BadInput(f"{stated} is empty, so it is no dictionary.", '"ppsvm dictionary" drafts one.')
        return dictionary
    return None if stated is None else Dictionary.parse(stated, "the dictionary")


class ColumnRoles(Schema):
    """These are also terms of a study."""

    label: str | None
    label_groups: LabelGroups = {}  # noqa: RUF012 (pydantic copies it)
    id_column: str = DEFAULT_ID
    dictionary: Dictionary | None = None

    @classmethod
    def of(cls, label: str | None, id_column: str, groups: LabelGroups, dictionary: Dictionary | None) -> Self:
        """The dictionary names the label and the id unless the user does, who must not contradict it."""
        stated = dictionary or NO_DICTIONARY
        if label and stated.label and column_key(label) != column_key(stated.label):
            raise BadInput(f"--label is {quoted(label)}, but the dictionary's label is {quoted(stated.label)}.")
        if stated.id and column_key(id_column) not in (DEFAULT_ID, column_key(stated.id)):
            raise BadInput(f"--id is {quoted(id_column)}, but the dictionary's id is {quoted(stated.id)}.")
        id_column = stated.id or id_column
        return cls(label=label or stated.label, id_column=id_column, label_groups=groups, dictionary=dictionary)

    @property
    def known(self) -> list[str]:
        """Some columns that the table should have, which help to find its header."""
        return [self.id_column, *(self.dictionary or NO_DICTIONARY).columns]

    def read(self, table: Table, *, cohort: bool = True) -> Interpretation:
        return Interpretation.of(table, self.dictionary or NO_DICTIONARY, self.id_column, self.label, cohort=cohort)

    def plan(self, read: Interpretation, options: ColumnOptions) -> tuple[tuple[Column, ...], list[str]]:
        """Choose the columns, with all that the table's owner should hear of them."""
        if not read.table.rows:
            raise BadInput(
                f"no row of {read.table.source} is in the cohort.", "Check its conditions against the cells."
            )
        infos = describe_columns(read, public=False)
        reserved = [self.id_column, self.label]
        survey = survey_columns({"": list(infos)}, options, read.declared, reserved)
        if survey.faults:  # How the file was read may be the cause.
            raise replace(survey.faults[0], remedy=" ".join([survey.faults[0].remedy, *read.table.notices]).strip())
        remarks = read.remarks(column.header for column in survey.columns)
        return tuple(survey.columns), [*read.table.notices, *survey.notices, *read.cohort_size, *remarks]

    def check_label(self, read: Interpretation, options: SvmOptions) -> None:
        if options.type == "one-class":
            return
        if self.label is None:
            raise BadInput(f"--type {options.type} needs --label.")
        table = read.table
        check_all_labelled(table, self.label, options.classifies)
        if table.entry(self.label).kind == "number":
            check_column(read.under_own_condition(self.label), self.label, label=True)
        if options.classifies:
            check_not_a_quantity(table.labels(self.label))
            check_classes(table, self.label)
            if not self.label_groups:
                check_lone_labels(table, self.label)
