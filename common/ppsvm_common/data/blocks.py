"""The pooled table as blocks of cells. Horizontal, vertical and arbitrary partitions differ only in the blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Floats, Indices


@dataclass(frozen=True)
class Region:
    """Some rows by some encoded columns of the pooled table. Both are ascending."""

    rows: Indices
    features: Indices

    def within(self, tile: slice) -> slice:
        """Which of this region's rows fall in a run of the pooled table's rows."""
        start, stop = np.searchsorted(self.rows, [tile.start, tile.stop])
        return slice(int(start), int(stop))


@dataclass(frozen=True)
class Block(Region):
    """A region and its encoded cells."""

    values: Floats


@dataclass(frozen=True)
class LocalData:
    """One party's part of the pooled table. It does not know who holds the rest."""

    blocks: list[Block]
    label_rows: Indices  # Ascending; empty for a party without labels.
    targets: Floats  # For those rows: the class index, or the value to fit.
    weights: Floats  # For those rows: the sample weight, 1 where the job has none.
    groups: Indices | None = None  # For those rows, if folds are grouped: a number that rows of one group share.


@dataclass(frozen=True)
class DataLayout:
    """What the coordinator knows of one party's data: where it lies, and no value."""

    regions: list[Region]
    label_rows: Indices


def row_tiles(rows: int, width: int, cells: int = 1 << 19) -> Iterator[slice]:
    """Cut the rows into runs that each hold about `cells` cells of a matrix this wide."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


# A party brings its local data; the coordinator, the layout of every party's.
RoleInput = LocalData | Sequence[DataLayout]


def regions_of(own: RoleInput) -> Sequence[Sequence[Region]]:
    """The regions that this role knows of, in the form that `Engine.input_cells` takes."""
    return [own.blocks] if isinstance(own, LocalData) else [layout.regions for layout in own]
