"""What a model remembers of its training file, so that a row is read alike alone and in any other file."""

import re
from collections.abc import Iterable
from typing import Self

from pydantic import Field, NonNegativeInt

from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.tables import Table
from ppsvm_common.tables.column import EITHER_MARK


class FileShape(Schema):
    positions: tuple[NonNegativeInt, NonNegativeInt] | None = None  # The first and the last k of any columns xk.
    separator: str | None = None
    # By column, where a cell such as 1.234 could be misread without the rest of the file.
    decimals: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def of(cls, table: ReadTable, names: Iterable[str]) -> Self:
        """`names` are the raw columns that the model needs."""
        decimals = {}
        for name in names:
            numeric = table.entry(name).kind in ("number", "ignored", None)
            if numeric and (amounts := table.amounts(name)).mark and (amounts.respelled or table.separator == ";"):
                decimals[name] = amounts.mark
        return cls(positions=positions_of(table.names), separator=table.separator, decimals=decimals)

    def applied_to(self, table: Table) -> Table:
        """Give a file of the same kind the training file's decimal marks, where its own cells show none."""
        if not self.decimals or table.separator != self.separator:
            return table
        marks = {column_key(name): mark for name, mark in self.decimals.items()}
        columns = table.columns
        for name, column in columns.items():
            if (mark := marks.get(column_key(name))) and not column.declared:
                columns[name] = column.marked(mark if column.decimal in (mark, None, EITHER_MARK) else EITHER_MARK)
        return table.with_columns(columns)

    def check_positions(self, table: Table) -> None:
        """Refuse a file whose columns go by their place, if that place has shifted."""
        if self.positions is None or (found := positions_of(table.names)) is None:
            return
        (first, last), (its_first, its_last) = self.positions, found
        if table.headless and its_last != last:
            raise BadInput(
                f"{table.source} has no header and {its_last + 1:,} columns, where the model's table had {last + 1:,} "
                "with its label, so they may be shifted.",
                f"Give it a header that names x1 to x{last}.",
            )
        if its_first < first == 1 or (first == 0 and its_first == 1 and its_last == last + 1):
            raise BadInput(
                f"{table.source} counts its columns from {its_first}, and the model's table counted from {first}, so "
                "they are shifted.",
                f"Write it with indices from {first}; in scikit-learn that is zero_based={first == 0}.",
            )


def positions_of(names: Iterable[str]) -> tuple[int, int] | None:
    found = [int(name[1:]) for name in names if re.fullmatch("x[0-9]{1,9}", name)]
    return (min(found), max(found)) if found else None
