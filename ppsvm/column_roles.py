"""Which columns of one local table are its id and its label."""

from ppsvm_common.data.columns import Column, ColumnOptions, describe_columns, survey_columns
from ppsvm_common.data.labels import LabelGroups, check_all_labelled
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.schema import Schema
from ppsvm_common.tables import Table


class ColumnRoles(Schema):
    label: str | None
    label_groups: LabelGroups = {}  # noqa: RUF012 (pydantic copies it)
    id_column: str = "id"

    def plan(self, table: Table, options: ColumnOptions) -> tuple[tuple[Column, ...], list[str]]:
        infos = describe_columns(table, [self.id_column, self.label], public=False)
        return survey_columns({"": list(infos)}, options).result()

    def check_label(self, table: Table, options: SvmOptions) -> None:
        if options.type == "one-class":
            return
        if self.label is None:
            raise BadInput(f"--type {options.type} needs --label.")
        check_all_labelled(table, self.label, options.classifies)
