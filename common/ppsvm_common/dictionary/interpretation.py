"""A table to train on: read by the dictionary, with the rest inferred, and cut down to the cohort."""

import contextlib
import difflib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa

from ppsvm_common.dictionary.checks import check_column, remarks
from ppsvm_common.dictionary.cohort import Cohort, in_cohort, unmatched
from ppsvm_common.dictionary.entries import UNDECLARED, Condition, Derived, Dictionary, Entry, SiteColumns, any_date
from ppsvm_common.dictionary.inference.guess import Guess, plain_entry
from ppsvm_common.dictionary.inference.kinds import guess, label_entry
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_common.tables import Table
from ppsvm_common.text import listed, quoted

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Interpretation:
    table: ReadTable  # The cohort's rows.
    whole: ReadTable
    declared: Dictionary
    guesses: dict[str, Guess]  # For each column that could be a feature, whether declared or inferred.

    @classmethod
    def of(
        cls,
        raw: Table,
        dictionary: Dictionary,
        id_column: str,
        label: str | None,
        site: SiteColumns | None = None,
        *,
        cohort: bool = True,
    ) -> Self:
        """Kinds rest on all rows, so that they tell nothing of who is in the cohort."""
        dictionary = dictionary if cohort else dictionary.model_copy(update={"cohort": {}})
        table = ReadTable(raw, dictionary, site)
        reserved = dictionary.reserved([id_column, label])
        # A derived column hides a raw one of its name.
        names = [name for name in table.names if not isinstance(table.entry(name), Derived)]
        names += [name for name in dictionary.derived if table.has(name)]
        names = [name for name in names if column_key(name) not in reserved and not _is_ignored(table, name)]
        guesses = dict(zip(names, each_column(table, lambda name: _guess(table, name), names), strict=True))
        inferred = {name: each.entry for name, each in guesses.items() if each.entry is not table.entry(name)}
        if label and table.has(label) and table.entry(label).kind is None:
            inferred[label] = label_entry(table, label)
        whole = table.with_entries(inferred)
        whole = whole.with_entries(dict(_date_orders(whole)))
        return cls(_only(whole, dictionary.cohort), whole, dictionary, guesses)

    def under_own_condition(self, name: str) -> ReadTable:
        """Return the rows that meet the cohort's condition on this column, whatever their other cells."""
        cohort = self.declared.cohort
        return _only(self.whole, {each: cohort[each] for each in cohort if column_key(each) == column_key(name)})

    def fault(self, name: str) -> BadInput | None:
        """Return why a column cannot be used as it was declared or inferred.

        All rows count. Otherwise a cohort of one person would turn a fault into an answer about them.
        """
        found = self.guesses[name]
        try:
            if not (found.doubt or found.id_like):
                check_column(self.whole, name)
        except BadInput as error:
            return error
        return found.doubt

    @property
    def cohort_size(self) -> list[str]:
        size = f"The cohort is {self.table.rows:,} of the {self.whole.rows:,} rows of {self.table.source}."
        return [size] if self.declared.cohort else []

    def remarks(self, names: Iterable[str]) -> list[str]:
        """Say what the table's owner should know of these columns, and of the cohort. It may quote cells."""
        said = []
        for name, cells in unmatched(self.whole, self.declared.cohort):
            said.append(
                f"No row has these, which the cohort lists in {quoted(name)}: {listed(list(map(quoted, cells)), 10)}"
            )
        said += self._misspelled()
        for name in names:
            found = self.guesses[name]
            try:
                said += filter(None, [found.note, *(() if found.doubt or found.id_like else remarks(self.whole, name))])
            except BadInput:  # That is its fault, unless --categorical reads it otherwise.
                continue
        return said

    def _misspelled(self) -> Iterator[str]:
        """A column that should be ignored, but is misspelled in the dictionary, would be trained on."""
        entries = self.declared.columns.items()
        absent = [name for name, entry in entries if entry.kind in ("id", "ignored") and not self.whole.has(name)]
        declared = self.declared.entries() if absent else {}
        others = {column_key(name): name for name in self.guesses if column_key(name) not in declared} if absent else {}
        for name in absent[:100]:
            for key in difflib.get_close_matches(column_key(name), others, 1, 0.75):
                yield f"The dictionary leaves out {quoted(name)}, but the column here is {quoted(others[key])}."

    def site_warnings(self, names: Sequence[str], *, shared: bool) -> list[str]:
        """Add to `remarks` what matters to one site of several. With `shared`, others have the same columns."""
        return [*self.remarks(names), *self._idle_columns(names), *(self._unagreed_units(names) if shared else [])]

    def _unagreed_units(self, names: Iterable[str]) -> list[str]:
        """No site tells another its currency, so only a dictionary can hold them to one."""
        declared = self.declared.entries()
        units = {
            name: self.table.entry(name).unit for name in names if not declared.get(column_key(name), UNDECLARED).unit
        }
        found = [f"{quoted(name)} ({unit})" for name, unit in units.items() if unit]
        return (
            [f"Give `unit` in the study's dictionary, so that all sites are held to one: {listed(found, 10)}"]
            if found
            else []
        )

    def _idle_columns(self, names: Iterable[str]) -> list[str]:
        """Name those of these columns that are constant or nearly empty, as where a site never measured one."""
        constant, sparse, table = [], [], self.table
        for name in names if table.rows else ():
            with contextlib.suppress(BadInput):
                if (part := table.filled(name).mean()) < 0.1:
                    sparse.append(f"{quoted(name)} ({part:.0%} filled)")
                elif table.entry(name).kind in ("number", "date"):
                    low, high = np.nanmin(values := table.numbers(name)), np.nanmax(values)
                    constant += [f"{quoted(name)} (always {low:g})"] if math.isclose(low, high, rel_tol=1e-12) else []
                elif len(levels := table.level_counts(name)) == 1:
                    constant.append(f"{quoted(name)} (always {quoted(min(levels))})")
        hint = " If that value means missing, say so with `missing`, in the dictionary or in party.toml."
        return [
            *([f"Constant in {table.source}: {listed(constant, 30).removesuffix('.')}.{hint}"] if constant else []),
            *([f"Nearly empty in {table.source}: {listed(sparse, 30).removesuffix('.')}."] if sparse else []),
        ]


def each_column(table: Table, work: Callable[[str], _Result], names: Sequence[str]) -> list[_Result]:
    """Long columns are worked on every core. Parsing is over a quarter of the work of reading a numeric file."""
    if table.rows < 5000:
        return list(map(work, names))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(work, names))


def _only(whole: ReadTable, cohort: Mapping[str, Condition]) -> ReadTable:
    return Cohort(whole, np.flatnonzero(in_cohort(whole, cohort))) if cohort else whole


def _date_orders(table: ReadTable) -> Iterator[tuple[str, Entry]]:
    """Yield the entries of dates whose order only the file shows, with that order, for a model to store."""
    dictionary = table.dictionary
    dates = [name for name, entry in dictionary.columns.items() if entry.kind == "date"]
    dates += [
        name
        for entry in dictionary.derived.values()
        for name in entry.sources
        if entry.days or any_date(entry.edges or ())
    ]
    dates += [name for name, condition in dictionary.cohort.items() if any_date(dict(condition).values())]
    for name in dates:
        entry = table.entry(name)
        settled = entry.order or isinstance(entry, Derived) or entry.kind not in ("date", "ignored", None)
        if not settled and table.has(name) and (order := table.parsed_dates(name).order):
            yield name, entry.model_copy(update={"kind": entry.kind or "ignored", "order": order})


def _is_ignored(table: ReadTable, name: str) -> bool:
    entry = table.entry(name)
    return entry.kind == "ignored" or (entry is UNDECLARED and table.dictionary.other_columns == "ignored")


def _guess(table: ReadTable, name: str) -> Guess:
    kind = table.entry(name).kind
    try:
        if not isinstance(table.entry(name), Derived):
            table.column(name)
    except BadInput as error:  # It holds lists or records.
        return Guess(plain_entry("number"), doubt=error)
    if kind == "id":
        return Guess(guess(table, name).entry, id_like=True)
    if not kind and table.settings(name).converts:
        return Guess(table.entry(name).model_copy(update={"kind": "number"}))
    return Guess(table.entry(name)) if kind else guess(table, name)
