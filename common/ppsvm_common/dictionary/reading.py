"""A table as a dictionary reads it. Training and scoring both read through this, and nothing here guesses a kind."""

import copy
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.dictionary.booleans import are_booleans, truth_of
from ppsvm_common.dictionary.dates import Dates, read_dates
from ppsvm_common.dictionary.derived import derive_levels, derive_numbers
from ppsvm_common.dictionary.entries import (
    UNDECLARED,
    Bound,
    Derived,
    Dictionary,
    Entry,
    SiteColumn,
    SiteColumns,
    any_date,
    as_number,
)
from ppsvm_common.dictionary.levels import distinct_cells, speller
from ppsvm_common.dictionary.lines import line, unclear
from ppsvm_common.dictionary.numbers import Amounts, as_stored, read_numbers
from ppsvm_common.dictionary.site import localised, written_in
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import cell_text, column_key, is_number
from ppsvm_common.tables import Table
from ppsvm_common.tables.column import RawColumn, matches
from ppsvm_common.tables.options import setting
from ppsvm_common.tables.table import Spelled
from ppsvm_common.text import quoted

CODE = "^[A-Z][^a-z]*[0-9]"  # V57, beside 250.01 in a column of diagnoses.
_FEW_WORDS = 8
_NO_SETTINGS = SiteColumn.model_construct()
_Result = TypeVar("_Result")


class ReadTable(Table):
    """`names` and `column` are the raw columns, under the study's names. The other methods know derived ones too.

    `stored` marks a model's dictionary, to which no message can advise adding a line.
    """

    def __init__(
        self, raw: Table, dictionary: Dictionary, site: SiteColumns | None = None, *, stored: bool = False
    ) -> None:
        raw = raw.raw if isinstance(raw, ReadTable) else raw
        site = written_in(raw, site or {})
        self._site = {column_key(name): own for name, own in site.items()}
        self._show(localised(raw, site))
        self.dictionary, self._entries = dictionary, dictionary.entries()
        self._declared, self._stored = self._entries, stored

    def _show(self, raw: Table) -> None:
        vars(self).update(vars(raw))  # Its source, names, lines and notices.
        self.raw: Table = raw
        self._remembered: dict[object, Any] = {}

    def with_entries(self, entries: Mapping[str, Entry]) -> Self:
        """Read these columns otherwise. What was read before is not read again."""
        table = copy.copy(self)
        table.dictionary = self.dictionary.with_entries(entries)
        table._entries = table.dictionary.entries()
        return table

    def entry(self, name: str) -> Entry:
        return self._entries.get(name) or self._entries.get(column_key(name), UNDECLARED)

    def settings(self, name: str) -> SiteColumn:
        return self._site.get(column_key(name), _NO_SETTINGS) if self._site else _NO_SETTINGS

    def has(self, name: str) -> bool:
        entry = self.entry(name)
        return all(map(self.has, entry.sources)) if isinstance(entry, Derived) else self.raw.has(name)

    def column(self, name: str) -> RawColumn:
        return self.raw.column(name)

    def numbers(self, name: str, *, among_codes: bool = False) -> Floats:
        """With `among_codes`, a cell such as V57 is missing, and not a fault."""
        entry = self.entry(name)
        if entry.kind == "date":
            return self.dates(name)
        if isinstance(entry, Derived) and not (entry.prefix or entry.bins):
            return self._once((name, "derived"), lambda: derive_numbers(self, entry))
        if isinstance(entry, Derived):
            raise BadInput(f"column {quoted(name)} is derived as a category, so it has no numbers.", public=True)
        return self._once(
            (name, entry.missing or (), entry.unit, among_codes), lambda: self._converted(name, among_codes)
        )

    def _converted(self, name: str, among_codes: bool) -> Floats:
        amounts, own = self.amounts(name), self.settings(name)
        values, words = amounts.values, amounts.words
        if words is not None and among_codes:
            codes, cells = self.column(name).distinct
            words = words & ~matches(cells, CODE)[codes]
        if words is not None and self._stored and len(found := self.words(name)) <= _FEW_WORDS and are_booleans(found):
            # A model that learned a column of 0 and 1 takes True and False.
            codes, cells = self.column(name).distinct
            truths = np.array([cell in found and truth_of(cell) for cell in cells.to_pylist()], float)
            values, words = np.where(words, truths[codes], values), None
        if own.converts:
            values = own.converted(values)
        return self._usable(name, values, words if words is not None and words.any() else None)

    def quantities(self, name: str, *, among_codes: bool = False) -> Floats:
        """Read a column for arithmetic. A date is refused, since sites may differ on whether 20240131 is one."""
        if self.entry(name).kind == "date":
            cause = f"column {quoted(name)} holds dates, but the dictionary works on it as on numbers."
            raise BadInput(cause, "Use `days`, or bounds that are dates, such as 2024-01-31.", public=True)
        return self.numbers(name, among_codes=among_codes)

    def beside(self, name: str, bounds: Sequence[Bound]) -> tuple[Floats, Floats]:
        """Return a column and some bounds, to compare them. A code such as V57 is then missing."""
        numbers = np.array(list(map(as_number, bounds)))
        if any_date(bounds):
            return self.dates(name), numbers
        values = self.quantities(name, among_codes=True)
        return values, numbers if isinstance(self.entry(name), Derived) else as_stored(self.column(name), numbers)

    def amounts(self, name: str) -> Amounts:
        """Read a raw column as numbers, as far as that goes."""
        entry = self.entry(name)
        key = name, "numbers", entry.missing or (), entry.unit
        return self._once(key, lambda: read_numbers(self.column(name), entry))

    def words(self, name: str) -> list[str]:
        """List the first distinct cells of a raw column that are not numbers."""
        (codes, cells), words = self.column(name).distinct, self.amounts(name).words
        return (
            []
            if words is None
            else [cells[code].as_py() for code in np.unique(codes[words])[: _FEW_WORDS + 1].tolist()]
        )

    def parsed_dates(self, name: str) -> Dates:
        """Read a raw column as dates, as far as that goes."""
        site, entry = self.settings(name), self.entry(name)
        # The site's codes are blank already, unless its file spells such a date otherwise.
        missing = site.missing and not site.codes and (*(entry.missing or ()), *site.missing)
        own = {"order": self.date_order, "first_year": site.first_year, "missing": missing}
        entry = entry.model_copy(update={key: value for key, value in own.items() if value})
        key = column_key(name), "dates", entry.missing or (), entry.order, entry.first_year
        return self._once(key, lambda: read_dates(self.column(name), entry))

    def dates(self, name: str) -> Floats:
        if isinstance(self.entry(name), Derived):
            raise BadInput(f"column {quoted(name)} is derived, so it has no dates.", public=True)
        dates = self.parsed_dates(name)
        if dates.words is None:
            return dates.values
        unsettled = [each for each in (dates.either_order, dates.either_century, dates.words) if each is not None]
        place, cell = self.first(name, unsettled[0])
        found = f"holds {quoted(cell)} at {place}"
        if dates.either_order is not None:
            cause = f"column {quoted(name)} {found}, and too few cells show whether the day or the month comes first."
            choices = f", or put this in a dictionary: `{self.line(name, order='dmy')}`"
            remedy = f"Set {setting('date_order')} to dmy or mdy{'' if self._stored else choices}"
            public = f"column {quoted(name)} holds dates that could be in either order. It needs a date_order."
            raise BadInput(cause, remedy, place=place, public=public)
        if dates.either_century is not None:
            choice = {"For years from 1930 to 2029": self.line(name, first_year=1930)}
            doubt = unclear(name, f"{found}, which has no century.", choice, "holds dates without a century", place)
            raise replace(doubt, remedy="Write each year with four digits.") if self._stored else doubt
        order = {"dmy": " with the day first", "mdy": " with the month first", None: ""}[dates.order]
        cause = f"column {quoted(name)} {found}, which is not a date{order}."
        remedy = self._remedy_for_word(name, cell, int(dates.words.sum()))
        remedy = f"If the file has the other order, set {setting('date_order')}. {remedy}" if order else remedy
        raise BadInput(cause, remedy, place=place, public=f"column {quoted(name)} holds a cell that is not a date.")

    def spelled(self, name: str, *, label: bool = False) -> Spelled:
        """Return each row's level, whether or not the dictionary lists it."""
        return self._spelled_as(name, self.entry(name), label)

    def codes(self, name: str) -> Spelled:
        entry = self.entry(name)
        return self._spelled_as(
            name, entry if isinstance(entry, Derived) else entry.model_copy(update={"kind": "code"})
        )

    def filled(self, name: str) -> Flags:
        if self.entry(name).kind in ("number", "date"):
            return ~np.isnan(self.numbers(name))
        codes, levels = self.spelled(name)
        return np.asarray(np.array(list(map(bool, levels)))[codes])

    def level_counts(self, name: str, *, label: bool = False) -> Counter[str]:
        codes, levels = self.spelled(name, label=label)
        counts = Counter[str]()
        for level, rows in zip(levels, np.bincount(codes, minlength=len(levels)).tolist(), strict=True):
            if level and rows:
                counts[level] += rows
        return counts

    def unlisted(self, name: str, *, label: bool = False) -> Counter[str]:
        """Count the rows of each level that the dictionary leaves out of a column's list."""
        listed = set(self.entry(name).level_names)
        counts = self.level_counts(name, label=label) if listed else Counter()
        return Counter({level: rows for level, rows in counts.items() if level not in listed})

    def first(self, name: str, rows: Flags) -> tuple[str, str]:
        """Return the place of the first of these rows, and its cell as it is written."""
        row = int(rows.argmax())
        if isinstance(self.entry(name), Derived):
            number = self.entry(name).kind == "number"
            return self.where(row), cell_text(self.numbers(name)[row]) if number else self._level_at(name, row)
        return self.where(row), self.column(name).cell(row)

    def line(self, name: str, **fields: object) -> str:
        """Return the column's line of the dictionary, with these changes."""
        declared = self._declared.get(column_key(name), UNDECLARED)
        return line(name, "derived" if isinstance(declared, Derived) else "columns", **dict(declared) | fields)

    def missing_line(self, name: str, *cells: object) -> str:
        return self.line(name, missing=[*(self.entry(name).missing or ()), *cells])

    def cells_at(self, name: str, rows: Indices) -> Any:
        """Return some rows for `write_table`.

        Numbers and dates are spelled plainly, since those rows may not show how the whole file writes them.
        """
        kind = self.entry(name).kind
        if kind in ("number", "ignored") and (amounts := self.amounts(name)).respelled and amounts.words is None:
            return amounts.values[rows]
        if kind == "date" and (dates := self.parsed_dates(name)).order and dates.words is None:
            seconds = np.rint(dates.values[rows] * 86_400)
            return np.datetime_as_string(
                np.where(np.isnan(seconds), -(2.0**63), seconds).astype(np.int64).view("M8[s]")
            )
        return self.column(name).take(rows)

    def _spell(self, name: str, *, label: bool) -> Spelled:
        entry = self.entry(name)
        if not (entry.level_names or isinstance(entry, Derived)):
            self._check_distinct(name, label=label)
        codes, levels = self.spelled(name, label=label)
        if label or not (listed := set(entry.level_names)):
            return codes, levels
        return codes, [level if level in listed else "" for level in levels]

    def _spelled_as(self, name: str, entry: Entry, label: bool = False) -> Spelled:
        if isinstance(entry, Derived) and (entry.prefix or entry.bins):
            codes, cells = derive_levels(self, entry)
            if entry.bins:
                return codes, cells
        else:
            derived = isinstance(entry, Derived) or self.settings(name).converts
            column = RawColumn(self.numbers(name)) if derived else self.column(name)
            codes, cells = column.distinct[0], distinct_cells(column, entry)
        return codes, list(map(speller(entry, label=label), cells))

    def _level_at(self, name: str, row: int) -> str:
        codes, levels = self.spelled(name)
        return str(levels[codes[row]])

    def _remedy_for_word(self, name: str, cell: str, count: int) -> str:
        entry = self.entry(name)
        if entry.level_names or (entry.kind == "category" and np.isnan(self.amounts(name).values).all()):
            return "It holds categories, which cannot be computed with. A cohort picks among them with `one_of`."
        if entry.kind != "date" and (unit := entry.unit or self.amounts(name).unit) and re.search("[0-9]", cell):
            return (
                f"Write it as a number in {quoted(unit)} or, if its decimal mark is unclear, set {setting('decimal')}."
            )
        if self._stored or (is_number(cell) and entry.kind != "date"):
            return super()._remedy_for_word(name, "" if entry.kind == "date" else cell, count)
        these = "that cell" if count == 1 else f"all {count:,} such cells"
        if len(words := [cell] if entry.kind == "date" else self.words(name)) > _FEW_WORDS:
            as_levels = self.line(name, kind="category")
            return f"Correct {these}, or read the column as categories with this in a dictionary: `{as_levels}`"
        missing = self.missing_line(name, *words)
        return f"Correct {these} or, if it means missing, put this in a dictionary (--dictionary FILE): `{missing}`"

    def _same_whatever_the_case(self, labels: Sequence[str]) -> bool:
        return are_booleans(labels)

    def _once(self, key: object, read: Callable[[], _Result]) -> _Result:
        if key not in self._remembered:
            self._remembered[key] = read()
        result: _Result = self._remembered[key]
        return result
