"""Which columns a job uses, as what, and who holds them. It rests on headers and kinds, never on cells."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from ppsvm_common.data.encoding import Scale
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_COLUMNS
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.tables import Table

# The options that list columns, and what each does.
COLUMN_LISTS = {
    "drop": "leave these columns out",
    "keep": "use these although they look like ids",
    "categorical": "read these numbers as category codes",
}


class ColumnOptions(Schema):
    """What the analyst says about columns. In a vertical study, `party:column` picks one party's."""

    scale: Scale = "standard"
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weight: str | None = None  # Sample weights, held with the label.


class ColumnInfo(Schema):
    name: str
    kind: Literal["number", "text", "empty"]
    id_like: bool = False
    markers_only: bool = False  # It holds only text such as "None", which means missing if others have numbers.
    fault: str | None = None  # Why it cannot be read as that kind. It matters only if the column is used.
    remedy: str = ""


# The parties that have each column. The key is the column's and, where no column is at two parties, its owner's name.
_Found = dict[tuple[str, str], list[tuple[str, ColumnInfo]]]


class Column(Schema):
    """A column of the pooled table."""

    name: str  # Unique: `party:header` where a vertical study has the header twice.
    header: str
    kind: Literal["number", "text"]
    holders: tuple[NonNegativeInt, ...] = Field(min_length=1)  # Parties, by their place in the study.

    def held_in(self, party: int, headers: set[str]) -> bool:
        """Whether a table of that party, with these column keys, has this column."""
        return party in self.holders and column_key(self.header) in headers


def describe_columns(table: Table, reserved: Sequence[str | None], *, public: bool) -> tuple[ColumnInfo, ...]:
    """Describe the columns that could be features. With `public`, faults are worded so that they may leave a party."""
    skipped = {column_key(name) for name in reserved if name}
    infos = []
    for name in table.names:
        if column_key(name) in skipped:
            continue
        try:
            kind = table.kind(name)
            markers_only = kind == "text" and _holds_only_markers(table, name)
            infos.append(ColumnInfo(name=name, kind=kind, id_like=table.looks_like_id(name), markers_only=markers_only))
        except BadInput as error:
            told = error.for_others() if public else error
            infos.append(ColumnInfo(name=name, kind="number", fault=told.cause, remedy=told.remedy))
    return tuple(infos)


def _holds_only_markers(table: Table, name: str) -> bool:
    try:
        return bool(np.isnan(table.numbers(name)).all())
    except BadInput:
        return False


@dataclass
class Survey:
    columns: list[Column] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    faults: list[BadInput] = field(default_factory=list)

    def result(self) -> tuple[tuple[Column, ...], list[str]]:
        """Return the columns and the notices, or raise the first fault."""
        if self.faults:
            raise self.faults[0]
        return tuple(self.columns), self.notices


def survey_columns(parties: dict[str, list[ColumnInfo]], options: ColumnOptions, *, distinct: bool = False) -> Survey:
    """Choose the job's columns, and list every fault. With `distinct`, one header at two parties is two columns."""
    found: _Found = {}
    for party, infos in parties.items():
        for info in infos:
            found.setdefault((column_key(info.name), party if distinct else ""), []).append((party, info))
    survey, order = Survey(), list(parties)
    drop = _select("--drop", options.drop, found, survey)
    drop |= _select("--weight", [options.weight] if options.weight else [], found, survey)
    keep = _select("--keep", options.keep, found, survey)
    categorical = _select("--categorical", options.categorical, found, survey)
    owners = Counter(key for key, _ in found)

    for (key, owner), seen in found.items():
        header = seen[0][1].name
        name = f"{owner}:{header}" if owners[key] > 1 else header
        if (key, owner) in drop:
            continue
        if all(info.kind == "empty" for _, info in seen):
            survey.notices.append(f'Column "{name}" is empty and is left out.')
        elif (suspects := [party for party, info in seen if info.id_like]) and (key, owner) not in keep:
            where = f" at {suspects[0]}" if len(suspects) < len(seen) else ""
            survey.notices.append(f'Column "{name}" looks like an id{where} and is left out; --keep uses it.')
        else:
            kind = "text" if (key, owner) in categorical else _agreed_kind(name, seen, survey)
            holders = tuple(sorted({order.index(party) for party, _ in seen}))
            survey.columns.append(Column(name=name, header=header, kind=kind, holders=holders))
    if not survey.columns:
        survey.faults.append(BadInput(" ".join(["No column is left to train on.", *survey.notices])))
    if (width := len(survey.columns)) > MAX_COLUMNS:
        survey.faults.append(BadInput(f"The job has {width:,} columns; the limit is {MAX_COLUMNS:,}.", "Use --drop."))
    return survey


def _select(flag: str, names: Sequence[str], found: _Found, survey: Survey) -> set[tuple[str, str]]:
    spellings: dict[str, list[tuple[str, str]]] = {}
    for key, owner in found:
        for spelling in {key, column_key(f"{owner}:{key}")}:
            spellings.setdefault(spelling, []).append((key, owner))
    survey.faults += [
        BadInput(f'{flag} names "{name}", but no table has such a column besides the id and the label.')
        for name in names
        if column_key(name) not in spellings
    ]
    return {column for name in names for column in spellings.get(column_key(name), [])}


def _agreed_kind(name: str, seen: list[tuple[str, ColumnInfo]], survey: Survey) -> Literal["number", "text"]:
    ask = 'Its operator finds the cell with "ppsvm check"; or use --drop.'
    survey.faults += [BadInput(info.fault, info.remedy or ask, member=party) for party, info in seen if info.fault]
    site_of = {info.kind: party for party, info in seen if not (info.fault or info.markers_only)}
    if "number" in site_of and "text" in site_of:
        fault = f'Column "{name}" holds numbers at {site_of["number"]} and text at {site_of["text"]}.'
        survey.faults.append(BadInput(fault, "Have one of them correct it, or pass it to --categorical or --drop."))
    return "number" if "number" in site_of else "text"
