"""Which columns a job uses, as what, and who holds them. It rests on headers and kinds, never on cells."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

from pydantic import Field, NonNegativeInt

from ppsvm_common.data.encoding import Scale
from ppsvm_common.dictionary.entries import NO_DICTIONARY, UNDECLARED, Derived, Dictionary, Entry, FeatureKind
from ppsvm_common.dictionary.inference.guess import plain_entry
from ppsvm_common.dictionary.interpretation import Interpretation, each_column
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_COLUMNS
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.text import quoted

# The options that list columns, and what each does.
COLUMN_LISTS = {
    "drop": "leave these columns out",
    "keep": "use these although they look like ids",
    "categorical": "read these numbers as category codes",
}
_NUMERIC = ("number", "date")
_HOLDS = {"number": "numbers", "date": "dates"}


class ColumnOptions(Schema):
    """What the analyst says about columns. In a vertical study, `party:column` picks one party's."""

    scale: Scale = "standard"
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weight: str | None = None  # Sample weights, held with the label.
    fold_by: str | None = None  # Keeps rows in one fold, and is no feature. It too is held with the label.


class ColumnInfo(Schema):
    name: str
    kind: FeatureKind | Literal["empty"]
    id_like: bool = False
    markers_only: bool = False  # It holds only text such as "None", which means missing if others have numbers.
    binary: bool = False  # It holds only 0 and 1, which are booleans if others have such.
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
    read_as: FeatureKind | None = None  # More exactly than `kind`. A model without a dictionary has none.

    def entry(self, entries: Mapping[str, Entry]) -> Entry:
        """Return how the job reads this column, given the dictionary's `entries`."""
        declared = entries.get(column_key(self.header), UNDECLARED)
        kind = self.read_as if (self.read_as in _NUMERIC) == (self.kind == "number") else None
        kind = kind or ("number" if self.kind == "number" else "category")
        if kind == declared.kind or declared.level_names or isinstance(declared, Derived):
            return declared
        return plain_entry(kind) if declared.missing is None else Entry(kind=kind, missing=declared.missing)

    def held_in(self, party: int, headers: set[str]) -> bool:
        """Whether a table of that party, with these column keys, has this column."""
        return party in self.holders and column_key(self.header) in headers


def describe_columns(read: Interpretation, *, public: bool) -> tuple[ColumnInfo, ...]:
    """Describe the columns that could be features. With `public`, faults are worded so that they may leave a party."""
    names, infos = list(read.guesses), []
    for (name, guess), fault in zip(read.guesses.items(), each_column(read.table, read.fault, names), strict=True):
        told = fault.for_others() if fault and public else fault
        infos.append(
            ColumnInfo(
                name=name,
                kind="empty" if guess.empty else cast(FeatureKind, guess.entry.kind),
                id_like=guess.id_like,
                markers_only=guess.markers_only,
                binary=guess.binary,
                fault=told.cause if told else None,
                remedy=told.remedy if told else "",
            )
        )
    return tuple(infos)


def read_as_agreed(read: Interpretation, columns: Iterable[Column]) -> ReadTable:
    """Read a party's text columns as the job does. Numbers and dates it reads in its own file's manner."""
    declared = read.declared.entries()
    texts = (column for column in columns if column.kind == "text")
    entries = {each.header: each.entry(declared) for each in texts}
    return read.table.with_entries({name: entry for name, entry in entries.items() if not isinstance(entry, Derived)})


def job_dictionary(dictionary: Dictionary, columns: Iterable[Column]) -> Dictionary:
    """Return the dictionary with a kind for each of a job's columns, as its model stores it."""
    declared, entries = dictionary.entries(), {}
    for column in columns:
        entry = column.entry(declared)
        if not isinstance(entry, Derived):
            entries[column.name] = entry
    return dictionary.with_entries(entries)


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


def survey_columns(
    parties: dict[str, list[ColumnInfo]],
    options: ColumnOptions,
    dictionary: Dictionary = NO_DICTIONARY,
    reserved: Iterable[str | None] | None = None,
    *,
    distinct: bool = False,
) -> Survey:
    """Choose the job's columns, and list every fault. With `distinct`, one header at two parties is two columns.

    With `reserved`, the id and the label, these are all the tables, which must have the dictionary's other columns.
    """
    found: _Found = {}
    for party, infos in parties.items():
        for info in infos:
            found.setdefault((column_key(info.name), party if distinct else ""), []).append((party, info))
    survey, order = Survey(), list(parties)
    entries = dictionary.entries()
    absent = entries.keys() - {key for key, _ in found}
    if reserved is not None:
        survey.faults += _lacking(
            dictionary, absent - dictionary.reserved(reserved) - set(map(column_key, options.drop))
        )
    drop = _select("--drop", [name for name in options.drop if column_key(name) not in absent], found, survey)
    drop |= _select("--weight", [options.weight] if options.weight else [], found, survey)
    drop |= {column for column in found if column[0] == column_key(options.fold_by or "")}  # It may be the id.
    keep = _select("--keep", options.keep, found, survey)
    categorical = _select("--categorical", options.categorical, found, survey)
    owners = Counter(key for key, _ in found)
    sources = {column_key(name) for entry in dictionary.derived.values() for name in entry.sources}
    for key, _ in categorical:
        if key in sources and key in entries and entries[key].kind in _NUMERIC:
            survey.faults.append(
                BadInput(f"--categorical names {quoted(key)}, from which the dictionary derives a column.")
            )

    for (key, owner), seen in found.items():
        header = seen[0][1].name
        name = f"{owner}:{header}" if owners[key] > 1 else header
        if (key, owner) in drop:
            continue
        if name != header and isinstance(entries.get(key), Derived):
            cause = f"Several parties have what {quoted(header)} is derived from."
            survey.faults.append(BadInput(cause, "All but one should rename theirs, under `columns` in party.toml."))
        elif all(info.kind == "empty" for _, info in seen):
            survey.notices.append(f'Column "{name}" is empty and is left out.')
        elif (suspects := [party for party, info in seen if info.id_like]) and (key, owner) not in keep:
            what = "an id or free text" if seen[0][1].kind == "category" else "an id"
            where = f" at {suspects[0]}" if len(suspects) < len(seen) else ""
            survey.notices.append(f'Column "{name}" looks like {what}{where} and is left out; --keep uses it.')
        else:
            # The dictionary's own list of levels is held to, whatever the flags.
            as_levels = (key, owner) in categorical and not entries.get(key, UNDECLARED).level_names
            read_as = _text_kind(seen) if as_levels else _agreed_kind(name, seen, survey)
            kind: Literal["number", "text"] = "number" if read_as in _NUMERIC else "text"
            holders = tuple(sorted({order.index(party) for party, _ in seen}))
            survey.columns.append(Column(name=name, header=header, kind=kind, holders=holders, read_as=read_as))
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
        BadInput(f'{flag} names "{name}", but no table has such a column besides the id, the label and ignored ones.')
        for name in names
        if column_key(name) not in spellings
    ]
    return {column for name in names for column in spellings.get(column_key(name), [])}


def _lacking(dictionary: Dictionary, keys: set[str]) -> list[BadInput]:
    faults = []
    for name, entry in (dictionary.columns | dictionary.derived).items():
        if column_key(name) in keys and entry.kind not in ("id", "ignored"):
            cause = f"The dictionary has column {quoted(name)}, but no table does."
            if isinstance(entry, Derived):
                sources = " and ".join(map(quoted, entry.sources))
                cause = f"The dictionary derives {quoted(name)} from {sources}, but no one table has all of that."
            remedy = "Check its spelling, or use --drop. In a study, a party maps its own name for it in party.toml."
            faults.append(BadInput(cause, remedy))
    return faults


def _text_kind(seen: list[tuple[str, ColumnInfo]]) -> FeatureKind:
    telling = [info for _, info in seen if info.kind != "empty" and not info.markers_only]
    if any(info.kind == "boolean" for info in telling) and all(
        info.kind == "boolean" or info.binary for info in telling
    ):
        return "boolean"
    return "code" if any(info.kind == "code" for info in telling) else "category"


def _agreed_kind(name: str, seen: list[tuple[str, ColumnInfo]], survey: Survey) -> FeatureKind:
    ask = 'Its operator finds the cell, and what settles it, with "ppsvm check"; or use --drop.'
    survey.faults += [BadInput(info.fault, info.remedy or ask, member=party) for party, info in seen if info.fault]
    if (text := _text_kind(seen)) == "boolean":
        return text
    site_of = {
        _HOLDS.get(info.kind, "text"): party
        for party, info in seen
        if not (info.fault or info.markers_only or info.kind == "empty" or (info.binary and info.kind == "boolean"))
    }
    if len(site_of) > 1:
        found = " and ".join(f"{what} at {party}" for what, party in sorted(site_of.items()))
        remedy = (
            "Give its kind in the study's dictionary, map a site's codes in party.toml, or use --categorical or --drop."
        )
        survey.faults.append(BadInput(f'Column "{name}" holds {found}.', remedy))
    return "number" if "numbers" in site_of else "date" if "dates" in site_of else text
