"""From the analyst's request and the parties' descriptions to a job, before any data moves."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from ppsvm_common.data.columns import Column, ColumnOptions, plan_columns
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.schema import Schema
from ppsvm_common.secure_svm.train import check_supported
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.description import Description
from ppsvm_common.study.job import Mode, Training
from ppsvm_common.svm.selection import Selection
from ppsvm_common.text import quoted
from ppsvm_coordinator.selection import check_workers


class Request(Schema):
    """What the analyst asks for."""

    disclose: Mode = "model"
    options: SvmOptions
    columns: ColumnOptions = Field(default_factory=ColumnOptions)
    selection: Selection | None = None

    def check(self, dask: str | None = None) -> None:
        """Refuse what is not offered, before any party is involved."""
        if self.selection:
            self.selection.check(self.options)
        if self.disclose == "model":
            check_supported(self.options)
            if self.columns.weight:
                raise BadInput("--weight needs --disclose kernel. On shares, --class-weight is offered.")
            if dask is not None:
                raise BadInput("--dask needs --disclose kernel. On shares, the members do all the work together.")
        check_workers(dask, self.selection)


@dataclass(frozen=True)
class PlannedTable:
    party: int
    columns: list[int]  # Of the job.
    answers: bool  # It may hold rows' labels.


@dataclass(frozen=True)
class Plan:
    task: Training
    tables: list[PlannedTable]
    notices: list[str]


def plan_training(study: StudyConfig, descriptions: Sequence[Description], request: Request) -> Plan:
    request.check()
    names = study.party_names
    infos = {
        name: [column for table in description.tables for column in table.columns]
        for name, description in zip(names, descriptions, strict=True)
    }
    columns, notices = plan_columns(infos, request.columns, distinct=study.partition == "vertical")
    task = Training(
        disclose=request.disclose,
        options=request.options,
        scale=request.columns.scale,
        columns=columns,
        weight=request.columns.weight,
        selection=request.selection,
        min_rows=max(description.policy.min_rows for description in descriptions),
        min_rows_per_weight=max(description.policy.min_rows_per_weight for description in descriptions),
    )
    if study.label is None and request.options.type != "one-class":
        raise BadInput("The study names no label column, so it can train only --type one-class.")

    tables = []
    label = task.label_header(study.label)
    for party, description in enumerate(descriptions):
        for table in description.tables:
            held, answers = list(table.held(columns, party)), table.holds_labels(task, study.label, party)
            tables.append(PlannedTable(party, held, answers))
            if study.partition != "horizontal" and not table.has_id:
                raise BadInput(
                    f"{names[party]}: its table has no id column {quoted(study.id_column)}, "
                    f"which a {study.partition} study needs to match rows."
                )
            if task.weight and answers and column_key(task.weight) not in table.headers:
                raise BadInput(f"{names[party]}: it holds labels but not the weight column {quoted(task.weight)}.")
    if study.partition == "horizontal":
        _check_whole(names, tables, columns, label)
    if not any(table.answers for table in tables):
        raise BadInput(f"None of {', '.join(names)} has the label column {quoted(label or '')}.")
    return Plan(task, tables, notices)


def _check_whole(
    names: Sequence[str], tables: Sequence[PlannedTable], columns: Sequence[Column], label: str | None
) -> None:
    # Labels first: a label under another name at one party would show as a column that all the others lack.
    for table in tables:
        if label is not None and not table.answers:
            raise BadInput(f"{names[table.party]}: its table has no label column {quoted(label)}.")
    for table in tables:
        held = set(table.columns)
        if lacking := [quoted(column.name) for index, column in enumerate(columns) if index not in held]:
            raise BadInput(
                f"{names[table.party]}: its table has no column {', '.join(lacking[:5])}"
                f"{' and more' * (len(lacking) > 5)}, which another party has. In a horizontal study all have the "
                "same columns: rename or add them, or use --drop."
            )
