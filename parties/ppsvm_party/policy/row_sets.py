"""Sketches that tell by how many rows two jobs differ, without holding any row."""

import base64
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveInt

from ppsvm_common.arrays import Ring
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_party.alignment import Alignment
from ppsvm_party.pseudonyms import cell_codes, pseudonymise
from ppsvm_party.site import OwnTable

_BUCKETS = 4096
# Each row adds a number to one bucket, both drawn from its keyed digest. Two bytes a bucket, in base64.
Sketch = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/]+=$", min_length=10924, max_length=10924)]


def digest_rows(own: OwnTable, key: bytes) -> Ring:
    """128 keyed bits for each row: AES-CBC-MAC over its cells, for all rows at once.

    The id is left out, as are columns that cannot be read, such as the date of an export.
    """
    skipped = {column_key(own.id_column), *(column_key(info.name) for info in own.info.columns if info.fault)}
    names = sorted({column_key(name) for name in own.table.names} - skipped)
    state = np.zeros((own.table.rows, 2), np.uint64)
    for start in range(0, len(names), 2):
        for half, name in enumerate(names[start : start + 2]):
            state[:, half] ^= cell_codes(own.table, name)
        state = pseudonymise(state, key).copy()
    return state


class RowSet(Schema):
    """What one party can see of a job's rows."""

    pooled: PositiveInt
    own: PositiveInt
    cells: Sketch
    ids: Sketch | None  # A horizontal study uses none.

    @classmethod
    def of(
        cls, alignment: Alignment, tables: Sequence[OwnTable], digests: Sequence[Ring], key: bytes, by_id: bool
    ) -> Self:
        # Several tables may each hold a part of one row.
        cells, ids = np.zeros((2, alignment.rows), np.uint64)
        used = np.zeros(alignment.rows, bool)
        for own, digest, placed in zip(tables, digests, alignment.tables, strict=True):
            if by_id:
                pseudonyms = pseudonymise(own.id_digests, key)
                ids[placed.positions] = pseudonyms[:, 0][placed.picked]
                digest = pseudonymise(digest ^ pseudonyms, key)
            cells[placed.positions] += digest[:, 0][placed.picked]
            used[placed.positions] = True
        return cls(
            pooled=alignment.rows,
            own=int(used.sum()),
            cells=_sketch(cells[used]),
            ids=_sketch(ids[used]) if by_id else None,
        )

    def differences(self, earlier: Self) -> dict[str, int]:
        """The number of rows that differ, by each measure that this party has.

        Rewriting one column changes every row, and would hide an added one. So ids, or else counts, are compared too.
        """
        grown = abs(self.own - earlier.own)
        changed = _rows_apart(self.cells, earlier.cells, grown)
        if not changed:
            return {"pooled row count": abs(self.pooled - earlier.pooled)}
        if self.ids and earlier.ids:
            return {"own rows": changed, "own ids": _rows_apart(self.ids, earlier.ids, grown)}
        return {"own rows": changed, "own row count": grown}

    def share_kept(self, earlier: Self) -> float:
        """At most how much of the earlier rows is still in use. A row that keeps its id or its cells is kept."""
        pairs = [(self.cells, earlier.cells), (self.ids, earlier.ids)]
        apart = min(_rows_apart(now, then, abs(self.own - earlier.own)) for now, then in pairs if now and then)
        return 1 - (apart - max(0, self.own - earlier.own)) / earlier.own


def _sketch(digests: Ring) -> str:
    # Odd terms, so that one row alone always shows.
    sums = np.bincount((digests % _BUCKETS).view(np.int64), (digests >> 48) | 1, _BUCKETS)
    return base64.b64encode(sums.astype(np.uint64).astype("<u2").tobytes()).decode()


def _rows_apart(one: str, other: str, grown: int) -> int:
    """The rows added or those removed, whichever are more, so an edited row counts once.

    Rows that share a bucket count as one. The figure can therefore be too low, which refuses more, but never too high.
    """
    first, second = (np.frombuffer(base64.b64decode(sketch), "<u2") for sketch in (one, other))
    return added_or_removed(int(np.count_nonzero(first != second)), grown)


def added_or_removed(both: int, grown: int) -> int:
    """The larger of two counts, from a floor on their sum and their exact difference."""
    return max(grown, (both + grown + 1) // 2)
