"""Work out derived columns. Each cell comes from cells of its own row alone."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.dictionary.entries import Bound, Derived
from ppsvm_common.tables.table import LARGEST_NUMBER, Spelled


class Sources(Protocol):
    def quantities(self, name: str) -> Floats: ...

    def beside(self, name: str, bounds: Sequence[Bound]) -> tuple[Floats, Floats]: ...

    def dates(self, name: str) -> Floats: ...

    def codes(self, name: str) -> Spelled: ...


def derive_numbers(table: Sources, entry: Derived) -> Floats:
    """A result that is no usable number, such as the logarithm of 0, is missing."""
    cells = [table.dates(name) if entry.days else table.quantities(name) for name in entry.sources]
    with np.errstate(all="ignore"):
        if entry.log:
            values = np.log(cells[0] + (entry.plus or 0))
        elif entry.ratio:
            values = cells[0] / cells[1]
        else:
            values = cells[1] - cells[0] if entry.days else cells[0] - cells[1]
    return np.where(np.abs(values) <= LARGEST_NUMBER, values, np.nan)


def derive_levels(table: Sources, entry: Derived) -> Spelled:
    if entry.prefix:
        codes, cells = table.codes(entry.prefix)
        return codes, [cell[: entry.length] for cell in cells]
    assert entry.bins and entry.edges
    values, edges = table.beside(entry.bins, entry.edges)
    bins = np.searchsorted(edges, values, "right")
    return np.where(np.isnan(values), len(entry.edges) + 1, bins), [*entry.bin_names, ""]
