"""Sketches that tell by how many cells a column differs between two jobs, without holding any cell.

A column's pooled figures depend on its cells alone, whatever their order, their ids and the other columns.
"""

import base64
import collections
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from ppsvm_common.arrays import Indices, Ring
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.tables import Table
from ppsvm_party.alignment import Alignment
from ppsvm_party.policy.row_sets import added_or_removed
from ppsvm_party.pseudonyms import MISSING_CODE, cell_codes, pseudonymise

_BUCKETS = 128


class CellSet(Schema):
    """This party's filled cells of one column."""

    count: NonNegativeInt
    # A keyed digest picks each cell's bucket, to which it adds 1 in the low half and 16 of its bits in the high.
    # Four bytes a bucket, in base64.
    sketch: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/]+=$", min_length=684, max_length=684)]

    @classmethod
    def of(cls, codes: Ring, key: bytes) -> Self:
        codes = codes[codes != MISSING_CODE]
        sums = np.zeros(_BUCKETS, "<u4")
        for tile in row_tiles(len(codes), 2, 1 << 13):
            digests = pseudonymise(codes[tile].repeat(2), key).view("<u4")[:, 0]
            np.add.at(sums, digests % _BUCKETS, digests & 0xFFFF0000 | 1)
        return cls(count=len(codes), sketch=base64.b64encode(sums.tobytes()).decode())

    def apart(self, other: Self) -> int:
        """The cells added or those removed, whichever are more. It can be too low, which refuses more."""
        change = self._sums() - other._sums()
        counts = np.abs(change.astype(np.int16).astype(np.int64))
        swaps = np.count_nonzero(change[counts == 0])
        return added_or_removed(int(counts.sum() + 2 * swaps), abs(self.count - other.count))

    def _sums(self) -> NDArray[np.uint32]:
        return np.frombuffer(base64.b64decode(self.sketch), "<u4")


def sketch_columns(alignment: Alignment, label: str | None, key: bytes) -> dict[str, CellSet]:
    """By `column_key`: the job's columns that this party holds, and the label."""
    sources = collections.defaultdict[str, list[tuple[Table, Indices]]](list)
    for placed in alignment.tables:
        rows = np.sort(placed.picked)
        for column in placed.columns.values():
            sources[column_key(column.header)].append((placed.table, rows))
        if label and placed.table.has(label):
            sources[column_key(label)].append((placed.table, rows))
    return {
        name: CellSet.of(np.concatenate([cell_codes(table, name)[rows] for table, rows in sources[name]]), key)
        for name in sorted(sources)
    }
