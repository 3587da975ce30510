"""From the analyst's request and the parties' descriptions to a job, before any data moves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pydantic import Field, PositiveFloat

from ppsvm_common.data.columns import Column, ColumnOptions, Survey, survey_columns
from ppsvm_common.dictionary.file_shape import FileShape, positions_of
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.schema import Schema
from ppsvm_common.secure_svm.train import check_supported
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import Membership, StudyConfig
from ppsvm_common.study.description import Description
from ppsvm_common.study.job import Mode, Training
from ppsvm_common.svm.selection import Selection
from ppsvm_common.text import listed, quoted
from ppsvm_coordinator.private.encode import FigureParts
from ppsvm_coordinator.private.figures import Figures
from ppsvm_coordinator.private.quote import Quote
from ppsvm_coordinator.selection.cluster import check_workers


class Request(Schema):
    """What the analyst asks for."""

    disclose: Mode = "model"
    options: SvmOptions
    columns: ColumnOptions = Field(default_factory=ColumnOptions)
    selection: Selection | None = None
    dp_epsilon: PositiveFloat | None = None  # The most that the job may spend. None leaves it to the table's size.

    def check(self, dask: str | None = None) -> None:
        """Refuse what is not offered, before any party is involved."""
        if self.selection:
            self.selection.check(self.options)
        if self.disclose != "kernel":
            check_supported(self.options, self.columns.weight, dask)
        check_workers(dask, self.selection)


@dataclass(frozen=True)
class PlannedTable:
    party: int
    columns: list[int]  # Its columns, by their place in the job.
    answers: bool  # Whether it may hold rows' labels.


@dataclass(frozen=True)
class Plan:
    task: Training
    tables: list[PlannedTable]
    notices: list[str]
    quote: Quote | None  # In the default mode.
    file_shape: FileShape | None


def plan_training(membership: Membership, descriptions: Sequence[Description], request: Request) -> Plan:
    request.check()
    study, quote = membership.study, None
    described = dict(zip(study.party_names, descriptions, strict=True))
    columns, notices = survey_tables(study, described, request.columns).result()
    if request.disclose == "model":
        stored = Figures.stored(membership.folder, study, columns)
        quote = Quote.of(
            study.partition,
            descriptions,
            request.options,
            request.dp_epsilon,
            stored,
            FigureParts.of(study, columns),
            study.has_cohort,
        )
    task = Training(
        disclose=request.disclose,
        options=request.options,
        scale=request.columns.scale,
        columns=columns,
        weight=request.columns.weight,
        selection=request.selection,
        rho=quote and quote.most,
        min_rows=max(description.policy.min_rows for description in descriptions),
        min_rows_per_weight=max(description.policy.min_rows_per_weight for description in descriptions),
    )
    if study.label is None and request.options.type != "one-class":
        raise BadInput("The study names no label column, so it can train only --type one-class.")

    tables = []
    label = task.label_header(study.label)
    for party, (name, description) in enumerate(described.items()):
        for table in description.tables:
            answers = table.holds_labels(task, study.label, party)
            tables.append(PlannedTable(party, list(table.held(columns, party)), answers))
            if study.partition != "horizontal" and not table.has_id:
                need = f"which a {study.partition} study needs to match rows"
                raise BadInput(f"its table has no id column {quoted(study.id_column)}, {need}.", member=name)
            if study.partition == "horizontal" and label is not None and not answers:
                raise BadInput(f"its table has no label column {quoted(label)}.", member=name)
            if task.weight and answers and column_key(task.weight) not in table.headers:
                raise BadInput(f"it holds labels but not the weight column {quoted(task.weight)}.", member=name)
    # Labels came first: a label under another name at one party would show here as a column that the others lack.
    for fault in lacking_columns(study, described, columns):
        raise fault
    check_label_is_held(study, label or "", any(table.answers for table in tables))
    positions = positions_of(info.name for each in descriptions for table in each.tables for info in table.columns)
    return Plan(task, tables, notices, quote, positions and FileShape(positions=positions))


def survey_tables(study: StudyConfig, described: Mapping[str, Description], options: ColumnOptions) -> Survey:
    infos = {name: [info for table in answer.tables for info in table.columns] for name, answer in described.items()}
    reserved = [study.id_column, study.label] if len(described) == len(study.parties) else None
    return survey_columns(infos, options, study.declared, reserved, distinct=study.partition == "vertical")


def lacking_columns(
    study: StudyConfig, described: Mapping[str, Description], columns: Sequence[Column]
) -> Iterator[BadInput]:
    """Yield a fault for each table of a horizontal study that lacks some of the job's columns."""
    if study.partition != "horizontal":
        return
    for party, (name, description) in enumerate(described.items()):
        for table in description.tables:
            held = table.held(columns, party)
            if lacking := [quoted(column.name) for index, column in enumerate(columns) if index not in held]:
                remedy = "All need the same columns: add them, map its own names in its party.toml, or use --drop."
                cause = f"its table has no column {listed(lacking, 20)}, which another table has."
                yield BadInput(cause, remedy, member=name)


def check_label_is_held(study: StudyConfig, label: str, held: bool) -> None:
    if not held:
        raise BadInput(f"No party has the label column {quoted(label)} (asked: {', '.join(study.party_names)}).")
