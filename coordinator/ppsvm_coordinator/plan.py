"""From the analyst's request and the parties' descriptions to a job, before any data moves."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pydantic import Field, JsonValue, PositiveFloat

from ppsvm_common.accounting import epsilon_of, rho_of
from ppsvm_common.data.columns import Column, ColumnOptions, Survey, survey_columns
from ppsvm_common.data.encoding import Summary
from ppsvm_common.dictionary.file_shape import FileShape, positions_of
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.schema import Schema
from ppsvm_common.secure_svm.train import check_supported
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import Membership, StudyConfig
from ppsvm_common.study.description import Description
from ppsvm_common.study.job import Goal, Mode, Training, keeps_rows
from ppsvm_common.study.model_file import ModelName
from ppsvm_common.study.shape import Shape
from ppsvm_common.svm.selection import Selection
from ppsvm_common.text import listed, quoted
from ppsvm_coordinator.private.encode import FigureParts
from ppsvm_coordinator.private.figures import Figures
from ppsvm_coordinator.private.quote import Quote, most_rows
from ppsvm_coordinator.selection.cluster import check_workers

USUAL_LEVELS = 10  # Of a text column, until its levels are named.


class Request(Schema):
    """What the analyst asks for."""

    goal: Goal = "model"
    disclose: Mode = "model"
    options: SvmOptions
    columns: ColumnOptions = Field(default_factory=ColumnOptions)
    selection: Selection | None = None
    dp_epsilon: PositiveFloat | None = None  # The most that the job may spend. None leaves it to the table's size.
    positive: str | None = None
    # In a horizontal study, only these take part. In any other, only their columns are used, on the same rows.
    parties: tuple[str, ...] | None = Field(None, min_length=1)
    name: ModelName | None = None
    asked: dict[str, JsonValue] = Field(default_factory=dict)
    evaluated: Summary | None = None  # Of the model that is to be evaluated.
    evaluated_digest: str | None = None
    # A like job of this party alone follows. The two share `dp_epsilon`, and there must be budget for both.
    alone: str | None = None
    centres: int = 0  # Of the model that is to be evaluated.
    simulated: bool = False  # All members then share this machine's memory.

    def sites(self, study: StudyConfig) -> tuple[str, ...] | None:
        """The parties that take part, unless all do."""
        names = study.among(self.parties).party_names
        if study.partition != "horizontal" or names == study.party_names:
            return None
        if self.disclose != "model" and len(names) < 2:
            cause = f"--disclose {self.disclose} needs two parties, or its figures would be one party's own."
            raise BadInput(cause, "Name another in --parties, or use --disclose model.")
        if self.goal == "model" and keeps_rows(self.disclose, self.options):
            cause = "A model whose support vectors stay with some parties could not be scored through the whole study."
            raise BadInput(cause, "Leave out --parties, or use --kernel linear or --disclose model.")
        return names

    def check(self, dask: str | None = None) -> None:
        """Refuse what is not offered, before any party is involved."""
        if self.selection:
            self.selection.check(self.options)
            if self.selection.fold_by and self.selection.holdout:
                raise BadInput(
                    "In a study, --fold-by could hold out very few rows.", "Use --folds in place of --holdout."
                )
        if self.disclose != "kernel" and self.goal == "model":
            check_supported(self.options, self.columns.weight, dask, self.disclose)
        check_workers(dask, self.selection)


@dataclass(frozen=True)
class PlannedTable:
    party: int
    columns: list[int]  # Its columns, by their place in the job.
    answers: bool  # Whether it may hold rows' labels.
    needed: bool = False  # Whether a row must be at its party, even if the job uses no column there.
    unused: frozenset[str] = frozenset()  # Its columns that the analyst has left out.


@dataclass(frozen=True)
class Plan:
    task: Training
    tables: list[PlannedTable]
    notices: list[str]
    quote: Quote | None  # In the default mode.
    file_shape: FileShape | None
    request: Request
    described: dict[str, Description]  # By each party that takes part.
    # The job's shape, where what is not yet known is at its least, and where it is as in a usual table.
    least: Shape
    likely: Shape


def plan_training(membership: Membership, descriptions: Sequence[Description], request: Request) -> Plan:
    """`descriptions` are of the parties that take part."""
    request.check()
    sites, quote = request.sites(membership.study), None
    study = membership.study.among(sites)
    described = dict(zip(study.party_names, descriptions, strict=True))
    columns, notices = survey_tables(study, described, _column_options(request, descriptions)).result()
    columns = _columns_for(request, study, columns)
    selection = request.selection and _selection_for(request.selection, study)
    if selection and not selection.is_grouped and any("looks like an id" in notice for notice in notices):
        notices.append("If several rows share such an id, as one patient's do, --fold-by keeps them in one fold.")
    if request.disclose == "model":
        stored = Figures.stored(membership.folder, study, columns)
        if sites:
            whole = Figures.stored(membership.folder, membership.study, columns)
            stored += [dataclasses.replace(figures, borrowed=True) for figures in whole]
        quote = Quote.of(
            study.partition,
            descriptions,
            request.options,
            _own_epsilon(request, descriptions),
            stored,
            FigureParts.of(study, columns),
            study.has_cohort,
            goal=request.goal,
            selection=selection,
            evaluated=request.evaluated,
            columns=len(columns),
            alone_part=_alone_part(request, study, described),
        )
    task = Training(
        goal=request.goal,
        parties=sites,
        disclose=request.disclose,
        options=request.options,
        scale=request.evaluated.encoding.scale if request.evaluated else request.columns.scale,
        columns=columns,
        weight=request.columns.weight,
        positive=(request.positive or study.positive) if request.options.classifies else None,
        classes=len(request.evaluated.classes) if request.evaluated else 0,
        evaluated=request.evaluated_digest,
        selection=selection,
        rho=quote and quote.most,
        min_rows=max(description.policy.min_rows for description in descriptions),
        min_rows_per_weight=max(description.policy.min_rows_per_weight for description in descriptions),
    )
    if study.label is None and request.options.type != "one-class":
        raise BadInput("The study names no label column, so it can train only --type one-class.")

    tables = []
    label = task.label_header(study.label)
    left_out = {column_key(part) for name in request.columns.drop for part in (name, name.partition(":")[2])}
    for party, (name, description) in enumerate(described.items()):
        for table in description.tables:
            answers = table.holds_labels(task, study.label, party)
            held, vertical = table.held(columns, party), study.partition == "vertical"
            unused = table.headers - {column_key(column.header) for column in held.values()}
            unused = {f"{name}:{key}" if vertical else key for key in unused if key in left_out or request.parties}
            tables.append(PlannedTable(party, list(held), answers, vertical, frozenset(unused)))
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
    rows = most_rows(study.partition, descriptions, task.options)
    least, likely = (_shape(task, study, request, quote, rows, levels) for levels in (1, USUAL_LEVELS))
    file_shape = positions and FileShape(positions=positions)
    return Plan(task, tables, notices, quote, file_shape, request, described, least, likely)


def _shape(task: Training, study: StudyConfig, request: Request, quote: Quote | None, rows: int, levels: int) -> Shape:
    shape = Shape.before_encoding(task, study, rows, levels)
    if known := request.evaluated:
        return dataclasses.replace(shape.encoded(len(known.classes), known.encoding), centres=request.centres)
    if quote and quote.serving:
        known, _ = quote.serving.for_job(task.columns, rows, task.scale)
        return shape.encoded((task.options.classifies and len(known.classes)) or shape.classes, known.encoding)
    return dataclasses.replace(shape, buys_figures=bool(quote))


def _own_epsilon(request: Request, descriptions: Sequence[Description]) -> float | None:
    if not (request.alone and request.dp_epsilon):
        return request.dp_epsilon
    delta = min(each.policy.dp_delta for each in descriptions)
    return epsilon_of(rho_of(request.dp_epsilon, delta) / 2, delta) or request.dp_epsilon


def _alone_part(request: Request, study: StudyConfig, described: Mapping[str, Description]) -> float | None:
    if not request.alone:
        return None
    rows = {name: max(1, each.rows) for name, each in described.items()}
    return rows[request.alone] / sum(rows.values()) if study.partition == "horizontal" else 1.0


def _column_options(request: Request, descriptions: Sequence[Description]) -> ColumnOptions:
    """An evaluation reads the model's columns as the model does, and no others."""
    if not request.evaluated:
        return request.columns
    kinds = {
        column_key(name): own.kind
        for own in request.evaluated.encoding.columns
        for name in (own.name, own.name.partition(":")[2])
    }
    headers = sorted({header for each in descriptions for table in each.tables for header in table.headers})
    used = tuple(header for header in headers if header in kinds)
    return ColumnOptions(
        drop=tuple(header for header in headers if used and header not in kinds),
        keep=used,
        categorical=tuple(header for header in used if kinds[header] == "text"),
    )


def _columns_for(request: Request, study: StudyConfig, columns: tuple[Column, ...]) -> tuple[Column, ...]:
    """Keep the columns of the model that is evaluated, or those of the parties that were named."""
    if request.evaluated:
        return tuple(_column_named(own.name, own.kind, columns) for own in request.evaluated.encoding.columns)
    parties = (request.alone,) if request.alone else request.parties
    if not parties or study.partition == "horizontal":
        return columns
    named = {study.party_names.index(name) for name in parties}
    if not (kept := tuple(column for column in columns if named.issuperset(column.holders))):
        remedy = "Compare a party that has columns of its own." if request.alone else "Name more --parties."
        raise BadInput(f"No column is held wholly by {' and '.join(parties)}.", remedy)
    return columns if request.alone else kept


def _column_named(name: str, kind: str, columns: Sequence[Column]) -> Column:
    found = [column for column in columns if column_key(column.name) == column_key(name)]
    if not found:
        raise BadInput(f"The model needs the column {quoted(name)}, and the study has none of that name.")
    if found[0].kind != kind:
        raise BadInput(f"The model reads {quoted(name)} as numbers, but the study holds text there.")
    return found[0].model_copy(update={"name": name})


def _selection_for(selection: Selection, study: StudyConfig) -> Selection:
    if not selection.leave_site_out:
        return selection
    if study.partition != "horizontal":
        cause = f"--leave-site-out needs sites that hold whole rows, and this study is {study.partition}."
        raise BadInput(cause, "Use --folds, with --fold-by if a column names the site.")
    if len(study.parties) < 2:
        raise BadInput("--leave-site-out needs two sites.", "Name more --parties, or use --folds.")
    return selection.model_copy(update={"folds": len(study.parties)})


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
