"""The one owner of a simulated study's tables, who hears what each site would say only to its own operator."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from ppsvm.column_roles import ColumnRoles
from ppsvm_common.data.columns import ColumnOptions, describe_columns, job_dictionary, survey_columns
from ppsvm_common.dictionary.entries import Entry
from ppsvm_common.dictionary.file_shape import FileShape
from ppsvm_common.dictionary.interpretation import Interpretation
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import Partition
from ppsvm_common.study.model_file import Header
from ppsvm_common.study.site_comparison import compare_with_pooled
from ppsvm_common.tables import Table
from ppsvm_common.text import quoted

_IGNORED, _ID = Entry.model_construct(kind="ignored"), Entry.model_construct(kind="id")


@dataclass(frozen=True)
class WholeTable:
    """One table, to be cut. Its columns are settled first, since a part might pass for numbers or ids by itself."""

    read: Interpretation
    roles: ColumnRoles  # With a dictionary of every column.
    columns: ColumnOptions
    features: list[str]
    notices: list[str]

    @classmethod
    def settle(cls, table: Table, roles: ColumnRoles, columns: ColumnOptions) -> Self:
        read = roles.read(table)
        planned, notices = roles.plan(read, columns)
        dictionary, features = job_dictionary(read.whole.dictionary, planned), [column.header for column in planned]
        used = {column_key(name) for name in (*features, roles.label, columns.weight) if name}
        needed = set(map(column_key, dictionary.inputs([*used, *dictionary.cohort])))
        entries = {
            name: _vouched_for(entry) if column_key(name) in needed else _IGNORED
            for name, entry in dictionary.columns.items()
        }
        if columns.fold_by:
            entries |= {name: _ID for name in entries if column_key(name) in {column_key(columns.fold_by)} - needed}
        settled = dictionary.with_entries(entries)
        unused = tuple(name for name in read.guesses if column_key(name) not in used)
        drop = (*unused, *columns.drop)
        options = ColumnOptions(scale=columns.scale, weight=columns.weight, fold_by=columns.fold_by, drop=drop)
        return cls(read, roles.model_copy(update={"dictionary": settled}), options, features, notices)

    def check(self, options: SvmOptions, columns: ColumnOptions) -> None:
        self.roles.check_label(self.read, options)
        dealt = (*self.features, self.roles.label, self.columns.weight, self.columns.fold_by)
        if columns.fold_by and column_key(columns.fold_by) not in {column_key(name) for name in dealt if name}:
            self.read.whole.column(columns.fold_by)  # Refuses a column that is not there.
            raise BadInput(f"The parties were not given {quoted(columns.fold_by)}.", "Pass fold_by to simulate too.")

    def file_shape(self, header: Header) -> FileShape | None:
        return FileShape.of(self.read.whole, header.inputs)

    def warnings(self, _header: Header) -> list[str]:
        return []


def _vouched_for(entry: Entry) -> Entry:
    """A value that is not far from the whole column's others could be far from those of one part."""
    return entry.model_copy(update={"missing": entry.missing or ()}) if entry.kind in ("number", "date") else entry


@dataclass(frozen=True)
class SiteTables:
    """Each party's own table, which it reads for itself as in a real study."""

    reads: dict[str, Interpretation]
    roles: ColumnRoles
    columns: ColumnOptions
    partition: Partition

    @classmethod
    def settle(
        cls, tables: Mapping[str, Table], roles: ColumnRoles, columns: ColumnOptions, partition: Partition
    ) -> Self:
        horizontal = partition == "horizontal"
        return cls(
            {name: roles.read(own, cohort=horizontal) for name, own in tables.items()}, roles, columns, partition
        )

    @property
    def notices(self) -> list[str]:
        return [notice for read in self.reads.values() for notice in read.table.notices]

    def check(self, _options: SvmOptions, columns: ColumnOptions) -> None:
        """Raise a column's fault with its cell, and the line that settles it. A party would give only its kind."""
        infos = {name: list(describe_columns(read, public=False)) for name, read in self.reads.items()}
        declared = next(iter(self.reads.values())).declared
        survey_columns(infos, columns, declared, distinct=self.partition == "vertical").result()

    def file_shape(self, header: Header) -> FileShape | None:
        return header.file_shape

    def warnings(self, header: Header) -> list[str]:
        assert header.origin is not None  # A study trained it.
        used, found = {column_key(column.header) for column in header.origin.columns}, []
        for party, read in self.reads.items():
            names = [name for name in read.guesses if column_key(name) in used]
            compared = (warning for _, warning in compare_with_pooled(header, read, party))
            own = read.site_warnings(names, shared=self.partition != "vertical")
            found += [f"At {party}: {text}" for text in (*own, *compared)]
        return found


Owner = WholeTable | SiteTables
